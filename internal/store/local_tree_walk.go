package store

import (
	"context"
	"io"
	"io/fs"
	"os"
)

// walk visits all that lies below a folder, in no fixed order. It holds one descriptor and one batch of names for each
// level, however many files there are.
type walk struct {
	ctx   context.Context
	local *Local
	path  string // of the tree, for errors
	// follow makes the walk see what links lead to, and pass over tproc's own files, as a reader of the tree does.
	follow bool
	// visit gets a folder before the files in it. It may return fs.SkipDir for a folder, or fs.SkipAll.
	visit func(found walked) error
}

// walked is a file or folder that a walk has reached.
type walked struct {
	dir       *os.File // the folder that holds it, which is open only during the visit
	name, key string
	state     fileState
}

// keyPath is the path of a key as the user would write it.
func keyPath(tree, key string) string {
	if key == "" || os.IsPathSeparator(tree[len(tree)-1]) {
		return tree + key
	}
	return tree + "/" + key
}

// all walks the whole tree that lies at root.
func (w walk) all(root string) error {
	dir, err := openToRead(root)
	if err != nil {
		return failed("list", w.path, err)
	}
	defer dir.Close() //nolint:errcheck // only read
	return w.below(dir, "")
}

// below walks an open folder, whose key is "" or ends in a slash.
func (w walk) below(dir *os.File, folder string) error {
	for more := true; more; {
		if err := context.Cause(w.ctx); err != nil {
			return err
		}
		var names []string
		err := w.local.try("list", keyPath(w.path, folder), func() (err error) {
			if names, err = dir.Readdirnames(1024); err == io.EOF {
				more = false
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
		for _, name := range names {
			if err := w.reach(walked{dir: dir, name: name, key: folder + name}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w walk) reach(found walked) (err error) {
	if w.follow && IsOwnName(found.name) {
		return nil
	}
	found.state, err = w.stateOf(found)
	if isMissing(err) { // it has gone since the folder was listed
		return nil
	}
	if err != nil {
		return failed("stat", keyPath(w.path, found.key), err)
	}
	err = w.visit(found)
	if err == fs.SkipDir {
		return nil
	}
	if err != nil || !found.state.mode.IsDir() {
		return err
	}
	return w.enter(found.dir, found.name, found.key+"/")
}

// enter walks the folder called name in parent. One that is not there has no files.
func (w walk) enter(parent *os.File, name, folder string) error {
	dir, err := openIn(parent, name, os.O_RDONLY|unpolled)
	if isMissing(err) {
		return nil
	}
	if err != nil {
		return failed("list", keyPath(w.path, folder), err)
	}
	defer dir.Close() //nolint:errcheck // only read
	return w.below(dir, folder)
}

// stateOf describes a link itself if it is not followed, leads nowhere, or leads back to a folder above it.
func (w walk) stateOf(found walked) (fileState, error) {
	own, err := stateOfNameIn(found.dir, found.name)
	if err != nil || !w.follow || own.mode&fs.ModeSymlink == 0 {
		return own, err
	}
	state, err := stateOfPathIn(found.dir, found.name)
	if isMissing(err) {
		return own, nil
	}
	if err == nil && state.mode.IsDir() && (globFS{folder: w.path + "/"}).loops("./"+parentKey(found.key), found.name) {
		return own, nil
	}
	return state, err
}

// listWritten sums up a tree that tproc may have written, which lies at root. It leaves out the ctimes, because a hard
// link changes those.
func (l *Local) listWritten(ctx context.Context, path, root string) (listing Listing, err error) {
	w := walk{ctx: ctx, local: l, path: path, visit: func(found walked) error {
		listing.addWritten(found)
		return nil
	}}
	err = w.all(root)
	return listing, err
}

func (l *Listing) addWritten(found walked) {
	if !found.state.mode.IsDir() {
		l.Add(found.key, found.state.size, uint64(found.state.modified))
	}
}
