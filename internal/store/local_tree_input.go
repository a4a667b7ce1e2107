package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
)

var (
	errNotFolder  = errors.New("is not a folder")
	errNotRegular = errors.New("is not a regular file")
	errBrokenLink = errors.New("a symbolic link leads to nothing; with git-annex or DataLad, get the content first")
)

var _ TreeReader = (*Local)(nil)

// OpenTree implements TreeReader. It fails if there is no folder at path.
func (l *Local) OpenTree(ctx context.Context, path string) (Tree, error) {
	t := &treeInput{ctx: ctx, local: l, path: path}
	t.root.pool = &l.descriptors
	t.root.reopen = t.openRoot
	if err := t.root.use(func(*os.File) error { return nil }); err != nil {
		_ = t.Close()
		return nil, err
	}
	t.Watcher = NewWatcher(path, t.state.identity(), t.list)
	return t, nil
}

// treeInput is a folder that is read as a tree.
type treeInput struct {
	*Watcher
	ctx   context.Context
	local *Local
	path  string
	root  handle
	state fileState // of the folder, as first opened
}

func (t *treeInput) openRoot() (root *os.File, err error) {
	err = t.local.try("open", t.path, func() error {
		root, err = t.state.reopen(func() (*os.File, error) { return openToRead(t.path) }, isReplaced)
		if err != nil || t.state.mode.IsDir() {
			return err
		}
		_ = root.Close() // only read
		return errNotFolder
	})
	return root, err
}

// checkRoot returns ErrChanged if the folder has gone or been replaced.
func (t *treeInput) checkRoot() error {
	now, err := stateOfPath(t.path)
	return t.state.compare(now, err, isReplaced)
}

// Prefetch does nothing: opening a file twice would cost more than it saves.
func (t *treeInput) Prefetch(Part) {}

func (t *treeInput) Close() error {
	_ = t.root.close() // only read
	return nil
}

// List fails at a link that leads to nothing, because that may stand for a folder.
func (t *treeInput) List(folder string) (folders, files []string, err error) {
	err = t.walkFolder(folder, func(found walked) error {
		if found.state.mode.IsDir() {
			folders = append(folders, found.name)
			return fs.SkipDir
		}
		if found.state.mode&fs.ModeSymlink == 0 {
			files = append(files, found.name)
			return nil
		}
		if _, err := stateOfPathIn(found.dir, found.name); isMissing(err) {
			return failed("list", keyPath(t.path, found.key), errBrokenLink)
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	slices.SortFunc(folders, NaturalCompare)
	slices.SortFunc(files, NaturalCompare)
	return folders, files, nil
}

// list sums up the files below some folders, and some other files, as they are now.
func (t *treeInput) list(folders, files []string) (Listing, error) {
	var listing Listing
	add := func(found walked) error {
		if found.state.mode.IsDir() {
			return nil
		}
		if t.local.options.Settle {
			awaitNextTick(found.state)
		}
		listing.Add(found.key, found.state.size, found.state.version())
		return nil
	}
	for _, folder := range folders {
		if err := t.walkFolder(folder, add); err != nil {
			return Listing{}, err
		}
	}
	w := walk{ctx: t.ctx, local: t.local, path: t.path, follow: true, visit: add}
	for _, key := range files {
		err := t.root.use(func(root *os.File) error { return w.reach(walked{dir: root, name: key, key: key}) })
		if err != nil {
			return Listing{}, err
		}
	}
	return listing, failed("read", t.path, t.checkRoot())
}

// walkFolder visits what a reader sees below a folder. One that is not there has no files.
func (t *treeInput) walkFolder(folder string, visit func(walked) error) error {
	path := keyPath(t.path, folder)
	if err := CheckFolder(folder); err != nil {
		return failed("list", path, err)
	}
	key := strings.TrimSuffix(folder, "/")
	if key == "" {
		key = "."
	}
	dir, err := t.open(key)
	if isMissing(err) {
		return nil
	}
	if err != nil {
		return failed("list", path, err)
	}
	defer dir.Close() //nolint:errcheck // only read
	return walk{ctx: t.ctx, local: t.local, path: t.path, follow: true, visit: visit}.below(dir, folder)
}

// open gives an error that is fs.ErrNotExist only if there truly is nothing at key.
func (t *treeInput) open(key string) (file *os.File, err error) {
	if err := context.Cause(t.ctx); err != nil {
		return nil, NeverMissing(err)
	}
	err = t.root.use(func(root *os.File) error {
		if file, err = openIn(root, key, os.O_RDONLY|unpolled); isMissing(err) {
			return t.whyMissing(root, key)
		}
		return err
	})
	return file, err
}

// whyMissing tells a file that is not there from one that cannot be reached. The system says "not found" of both.
func (t *treeInput) whyMissing(root *os.File, key string) error {
	for above := key; above != ""; above = parentKey(above) {
		state, err := stateOfNameIn(root, above)
		if isMissing(err) {
			continue
		}
		if err == nil && state.mode&fs.ModeSymlink != 0 {
			state, err = stateOfPathIn(root, above)
		}
		switch {
		case isMissing(err):
			return errBrokenLink
		case err != nil:
			return err
		case above == key: // it has just appeared
			return ErrChanged
		case !state.mode.IsDir():
			return errors.New("a file is in the place of one of its folders")
		}
		break
	}
	// The files of a tree that has been replaced vanish one by one.
	if err := t.checkRoot(); err != nil {
		return err
	}
	return fs.ErrNotExist
}

func (t *treeInput) Open(part Part) (OpenPart, error) {
	p := &filePart{tree: t, key: part.Key, path: keyPath(t.path, part.Key)}
	if err := CheckKey(part.Key); err != nil {
		return nil, failed("open", p.path, err)
	}
	p.handle.pool = &t.local.descriptors
	p.handle.reopen = p.open
	if err := p.handle.use(func(*os.File) error { return nil }); err != nil {
		_ = p.Close()
		return nil, err
	}
	p.offset, p.length = part.Within(p.state.size)
	return p, nil
}

// filePart is a range of one file of a tree.
type filePart struct {
	tree           *treeInput
	key, path      string
	state          fileState // as first opened
	offset, length int64
	handle         handle
}

func (p *filePart) open() (file *os.File, err error) {
	err = p.tree.local.try("open", p.path, func() error {
		file, err = p.state.reopen(func() (*os.File, error) { return p.tree.open(p.key) }, isChanged)
		if err != nil || p.state.mode.IsRegular() {
			return err
		}
		_ = file.Close() // only read
		if p.state.mode.IsDir() {
			return errIsFolder
		}
		return errNotRegular
	})
	return file, err
}

func (p *filePart) Size() int64     { return p.length }
func (p *filePart) Version() uint64 { return p.state.version() }

func (p *filePart) ReadAt(b []byte, offset int64) (int, error) {
	if offset >= 0 {
		offset = p.offset + min(offset, p.length)
	}
	return p.tree.local.readAt(&p.handle, p.path, p.offset+p.length, b, offset)
}

func (p *filePart) Close() error {
	_ = p.handle.close() // only read
	return nil
}
