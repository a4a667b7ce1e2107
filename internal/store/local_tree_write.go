package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
)

// writebackFile is the size from which a file of a tree is sent to the disk as soon as it is written. Smaller ones are
// left to the kernel, which writes many of them together.
const writebackFile = 256 << 10

// folderWriter fills the hidden folder staging, which lies beside its target.
type folderWriter struct {
	ctx     context.Context
	local   *Local
	path    string // as the user wrote it
	target  target
	staging string
	root    handle

	mu           sync.Mutex
	files, bytes int64 // of the files that are complete
	err          error // of the first file that failed
}

// newFolderWriter makes the hidden folder.
func (l *Local) newFolderWriter(ctx context.Context, path string, t target) (*folderWriter, error) {
	staging, err := l.folders.temporaryTreeIn(folderOf(t.path))
	if err != nil {
		return nil, failed("create", path, err)
	}
	w := &folderWriter{ctx: ctx, local: l, path: path, target: t, staging: staging}
	w.root.pool = &l.descriptors
	w.root.reopen = func() (*os.File, error) { return openToRead(staging) }
	err = l.try("open", path, func() error {
		if err := os.Mkdir(staging, 0o777); err != nil || !t.exists() {
			return err
		}
		return w.root.use(w.takeAccess)
	})
	if err != nil {
		w.drop()
		return nil, err
	}
	return w, nil
}

// takeAccess gives the folder the permissions of the one that it replaces.
func (w *folderWriter) takeAccess(root *os.File) error {
	if err := copyAccess(root, w.target.path, w.target.old); err != nil {
		return err
	}
	// The setgid bit is what gives the new files the folder's group.
	old, err := os.Stat(w.target.path)
	if err != nil || old.Mode()&fs.ModeSetgid == 0 {
		return nil //nolint:nilerr // the old folder may just have been replaced
	}
	now, err := root.Stat()
	if err == nil {
		_ = root.Chmod(now.Mode() | fs.ModeSetgid) // only members of the group may set it
	}
	return err
}

// add calls create to make a file. The folders above the file are made only when that fails for lack of them, so none
// need be remembered.
func (w *folderWriter) add(key string, create func(root *os.File) error) error {
	if err := context.Cause(w.ctx); err != nil {
		return err
	}
	if err := CheckKey(key); err != nil {
		return err
	}
	return w.root.use(func(root *os.File) error {
		return withParents(root, key, func() error { return create(root) })
	})
}

func withParents(root *os.File, key string, create func() error) error {
	err := create()
	parent := parentKey(key)
	if !isMissing(err) || parent == "" {
		return err
	}
	err = withParents(root, parent, func() error { return makeFolderIn(root, parent) })
	if err != nil && !errors.Is(err, fs.ErrExist) { // another goroutine may have made it
		return err
	}
	return create()
}

// record notes the outcome of a file, and returns err.
func (w *folderWriter) record(size int64, err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		w.files++
		w.bytes += size
	} else if w.err == nil {
		w.err = err
	}
	return err
}

func (w *folderWriter) Put(key string, content []byte) error {
	file, err := w.Create(key)
	if err != nil {
		return err
	}
	_, _ = file.WriteAt(content, 0) // Close returns the error
	return file.Close()
}

func (w *folderWriter) Create(key string) (TreeFile, error) {
	f := &folderFile{writer: w, key: key, path: keyPath(w.path, key)}
	f.handle.pool = &w.local.descriptors
	f.handle.reopen = f.open
	if f.err = f.handle.use(func(*os.File) error { return nil }); f.err != nil {
		return nil, f.Close()
	}
	return f, nil
}

// complete ends the writing, and checks that all that was written is still there. A run that took this one for dead
// may have removed some of it.
func (w *folderWriter) complete() (Listing, error) {
	_ = w.root.close() // only read
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return Listing{}, w.err
	}
	listing, err := w.local.listWritten(w.ctx, w.path, w.staging)
	if err != nil {
		return Listing{}, err
	}
	return listing, failed("write", w.path, listing.Check(w.files, w.bytes))
}

func (w *folderWriter) drop() {
	_ = w.root.close() // only read
	w.local.dispose(doomed{temporary: w.staging, path: w.path})
}

// folderFile is a new file in a folderWriter.
type folderFile struct {
	writer          *folderWriter
	key, path       string
	handle          handle
	created, closed bool
	end, unflushed  int64
	err             error // of the first call that failed
}

func (f *folderFile) open() (file *os.File, err error) {
	flags := os.O_WRONLY
	if !f.created {
		flags |= os.O_CREATE | os.O_EXCL
	}
	err = f.writer.local.try("open", f.path, func() error {
		return f.writer.add(f.key, func(root *os.File) (err error) {
			file, err = openIn(root, f.key, flags)
			return err
		})
	})
	f.created = f.created || err == nil
	return file, err
}

func (f *folderFile) WriteAt(p []byte, offset int64) (int, error) {
	if f.err != nil || len(p) == 0 {
		return 0, f.err
	}
	f.err = f.writer.local.try("write", f.path, func() error {
		return f.handle.use(func(file *os.File) error {
			_, err := file.WriteAt(p, offset)
			return err
		})
	})
	if f.err != nil {
		return 0, f.err
	}
	f.end = max(f.end, offset+int64(len(p)))
	f.unflushed += int64(len(p))
	f.flushFrom(writebackStride)
	return len(p), nil
}

// flushFrom has the kernel start to write the file to the disk, if at least so many bytes wait for that.
func (f *folderFile) flushFrom(bytes int64) {
	if f.unflushed < bytes || !f.writer.local.options.Sync {
		return
	}
	f.unflushed = 0
	_ = f.handle.use(func(file *os.File) error { // the final sync reports any failure
		startWriteback(file)
		return nil
	})
}

func (f *folderFile) Close() error {
	if f.closed {
		return f.err
	}
	f.closed = true
	f.flushFrom(writebackFile)
	err := f.handle.close()
	if f.err == nil {
		f.err = failed("write", f.path, err)
	}
	return f.writer.record(f.end, f.err)
}
