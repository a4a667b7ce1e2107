package store

import (
	"context"
	"os"
	"sync"
)

// localPending is a Pending made by a Local.
type localPending interface {
	Pending
	// finish ends the writing, and reports any failure of it.
	finish() error
	// drop releases the resources of an output that will not be published.
	drop()
}

func (l *Local) discard(output localPending) {
	if l.uncommitted.Take(output) {
		output.drop()
	}
}

// Create implements Store. A device or FIFO is written directly. A file that is shorter than the size reserved for it
// is truncated after the last byte written.
func (l *Local) Create(ctx context.Context, path string, size int64) (Pending, error) {
	target, err := l.findTarget(ctx, path)
	if err != nil {
		return nil, err
	}
	if target.special {
		return l.createSpecial(ctx, path)
	}
	temporary, err := l.folders.temporaryIn(folderOf(target.path))
	if err != nil {
		return nil, failed("create", path, err)
	}
	out := l.newFileOutput(path, target, temporary, size)
	if err := out.start(); err != nil {
		out.drop()
		return nil, err
	}
	out.Expect(size)
	l.uncommitted.Add(out)
	return out, nil
}

// fileOutput is a regular file. It is written at the temporary path staging, in the same folder as its target.
type fileOutput struct {
	local    *Local
	path     string // as the user wrote it
	target   target
	staging  string
	reserved int64
	handle   handle
	direct   *directHandle // nil if the file is written through the page cache
	behind   *writeBehind  // nil if each write goes to the file at once
	shared   bool          // other processes fill it too
	created  bool          // there is a file at staging
	appended int64
	label    string
	// accessOf is the file whose mode and group were copied to this one, and accessState is its state at that time.
	accessOf    string
	accessState fileState
	// stamped is the text for the label file. It is set only if the label could not go in an extended attribute.
	stamped string

	mu        sync.Mutex
	end       int64
	unflushed int64
	err       error // of the first write that failed
}

func (l *Local) newFileOutput(path string, target target, staging string, size int64) *fileOutput {
	out := &fileOutput{local: l, path: path, target: target, staging: staging, reserved: size}
	out.handle.pool = &l.descriptors
	out.handle.reopen = out.open
	return out
}

// open opens the file write-only. With read access, an NFS client may read and write back whole pages, and so overwrite
// bytes that other machines have written to a shared file.
func (f *fileOutput) open() (file *os.File, err error) {
	flags := os.O_WRONLY | unpolled
	if !f.created {
		flags |= os.O_CREATE | os.O_EXCL
	}
	err = f.local.try("open", f.path, func() error {
		file, err = os.OpenFile(f.staging, flags, f.target.startingMode())
		return err
	})
	f.created = f.created || err == nil
	return file, err
}

// start gives a new file the permissions of the file that it replaces, and reserves its space.
func (f *fileOutput) start() error {
	var err error
	if f.target.replacesFile() {
		err = f.takeAccess(f.target.path, f.target.old)
	} else if f.target.isLink() {
		err = f.inheritAccess(f.target.path)
	}
	if err != nil {
		return err
	}
	return failed("create", f.path, f.handle.use(func(file *os.File) error {
		if f.reserved <= 0 {
			return nil
		}
		return f.local.try("allocate", f.path, func() error { return allocate(file, f.reserved) })
	}))
}

func (f *fileOutput) replacesFile() bool { return f.target.replacesFile() }

// inheritAccess copies the permissions of the file at path. It follows a symbolic link, whose own mode means nothing.
func (f *fileOutput) inheritAccess(path string) error {
	state, err := stateOfPath(path)
	if err != nil && !isMissing(err) && !f.target.isLink() {
		return failed("stat", path, err)
	}
	if err != nil || !state.mode.IsRegular() {
		return nil
	}
	return f.takeAccess(path, state)
}

func (f *fileOutput) takeAccess(path string, state fileState) error {
	if path == f.accessOf && state == f.accessState {
		return nil
	}
	f.accessOf = path
	f.accessState = state
	return failed("create", f.path, f.handle.use(func(file *os.File) error { return copyAccess(file, path, state) }))
}

func (f *fileOutput) Seekable() bool { return true }
func (f *fileOutput) Discard()       { f.local.discard(f) }

func (f *fileOutput) finish() error {
	f.mu.Lock()
	end, err := f.end, f.err
	f.mu.Unlock()
	if err == nil && f.behind != nil {
		err = f.behind.flush()
	}
	if err == nil && f.direct != nil {
		err = f.direct.close()
	}
	if err == nil && !f.shared && end < f.reserved {
		err = f.handle.use(func(file *os.File) error { return file.Truncate(end) })
	}
	if err == nil && f.accessOf != "" {
		err = f.inheritAccess(f.accessOf) // it may have changed during the run
	}
	if err == nil && f.label != "" {
		err = f.handle.use(f.stamp)
	}
	if err == nil {
		err = f.handle.rest()
	}
	return failed("write", f.path, err)
}

func (f *fileOutput) sync() error {
	return f.local.try("sync", f.path, func() error { return f.handle.use((*os.File).Sync) })
}

func (f *fileOutput) drop() {
	if f.behind != nil {
		f.behind.discard()
	}
	if f.direct != nil {
		_ = f.direct.close() // nobody wants its content
	}
	_ = f.handle.close() // nobody wants its content
	if f.created {
		f.local.dispose(doomed{f.staging, f.path, 0})
	}
}
