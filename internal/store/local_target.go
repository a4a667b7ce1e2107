package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ErrWriteProtected is the cause of the error for an output that would replace a read-only file.
var ErrWriteProtected = errors.New("it is write-protected; allow writing with chmod, remove it, or write elsewhere")

// target is where the bytes for an output path belong.
type target struct {
	path    string
	old     fileState // of what is there now; zero if nothing is
	special bool      // a device, FIFO or inherited descriptor, which is written and not replaced
}

func (t target) exists() bool       { return t.old != fileState{} }
func (t target) isLink() bool       { return t.old.mode&fs.ModeSymlink != 0 }
func (t target) replacesFile() bool { return t.exists() && t.old.mode.IsRegular() }

// startingMode keeps a new file private until it has the mode of the file that it replaces.
func (t target) startingMode() fs.FileMode {
	if t.replacesFile() {
		return 0o600
	}
	return 0o666
}

func (t target) isWriteProtected() bool {
	return t.replacesFile() && (isReadOnly(t.old.mode) || !mayWrite(t.path))
}

// isReadOnly reports whether a file has no write permission at all. tproc honours that even as root, since somebody
// meant to keep the file.
func isReadOnly(mode fs.FileMode) bool { return mode.IsRegular() && mode&0o222 == 0 }

// locate finds the target of an output path. It follows symbolic links only if path is LocalOptions.WriteThrough, and
// the last link may then point to a file that does not exist yet.
func (l *Local) locate(path string) (target, error) {
	return locateBy(path, path == l.options.WriteThrough, os.Readlink)
}

func locateBy(path string, follow bool, readLink func(string) (string, error)) (target, error) {
	const maxLinks = 40
	for range maxLinks {
		if _, name := filepath.Split(path); name == "" {
			return target{}, errIsFolder
		}
		state, err := stateOfName(path)
		if isMissing(err) {
			return target{path: path}, nil
		}
		if err != nil {
			return target{}, err
		}
		t := target{path: path, old: state, special: state.mode.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0}
		if !t.isLink() {
			return t, nil
		}
		folder, err := filepath.EvalSymlinks(folderOf(path))
		if err != nil {
			return target{}, err
		}
		t.special = strings.HasPrefix(folder, "/proc/") // /dev/stdout and the like are links to an open descriptor
		if t.special || !follow {
			return t, nil
		}
		if path, err = readLink(path); err != nil {
			return target{}, err
		}
		if !filepath.IsAbs(path) {
			path = folder + string(filepath.Separator) + path
		}
	}
	return target{}, errors.New("too many levels of symbolic links")
}

// findTarget is locate for an output that is about to be written.
func (l *Local) findTarget(ctx context.Context, path string) (target, error) {
	if err := context.Cause(ctx); err != nil {
		return target{}, err
	}
	t, err := l.locate(path)
	switch {
	case l.closed.Load():
		err = fs.ErrClosed
	case t.old.mode.IsDir():
		err = errIsFolder
	case t.isWriteProtected():
		err = ErrWriteProtected
	}
	return t, failed("create", path, err)
}

// Existing implements Store.
func (l *Local) Existing(_ context.Context, path string) (found Existing, err error) {
	err = l.try("stat", path, func() error {
		t, err := l.locate(path)
		for err == nil {
			found = t.describe()
			if !t.replacesFile() || found.Label != "" {
				break
			}
			// The label may be missing only because another run replaced the file just before it was read. If so, look
			// again.
			before := t
			if t, err = l.locate(path); t.old.inode == before.old.inode {
				break
			}
		}
		return err
	})
	return found, err
}

func (t target) describe() Existing {
	found := Existing{Entry: t.old.entry(), Special: t.special, WriteProtected: t.isWriteProtected()}
	switch {
	case !t.exists():
		return Existing{}
	case t.isLink():
		found.IsLink = !t.special
		if state, err := stateOfPath(t.path); err == nil { // a dangling link is not an error: it is simply replaced
			found.Entry = state.entry()
		}
	case t.replacesFile():
		found.Label = labelOf(t.path, t.old)
	}
	found.Found = true
	return found
}
