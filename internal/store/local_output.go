package store

import (
	"context"
	"os"
	"sync"
)

// writebackStride is how many bytes are written before the kernel is asked to start writing them to disk. That shortens
// the final sync.
const writebackStride = 8 << 20

// localPending is a Pending made by a Local.
type localPending interface {
	Pending
	// finish ends the writing, and reports any failure of it.
	finish() error
	// drop releases the resources of an output that will not be published.
	drop()
}

func (l *Local) track(output localPending) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uncommitted[output] = struct{}{}
}

// untrack removes output from the uncommitted ones. It returns false if it was already committed or discarded.
func (l *Local) untrack(output localPending) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, ok := l.uncommitted[output]
	delete(l.uncommitted, output)
	return ok
}

func (l *Local) discard(output localPending) {
	if l.untrack(output) {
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
	l.track(out)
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
	shared   bool // other processes fill it too
	created  bool // there is a file at staging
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

func (f *fileOutput) Write(p []byte) (int, error) {
	n, err := f.WriteAt(p, f.appended)
	f.appended += int64(n)
	return n, err
}

func (f *fileOutput) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.local.try("write", f.path, func() error {
		return f.handle.use(func(file *os.File) (err error) {
			if n, err = file.WriteAt(p, offset); n > 0 && f.wrote(offset, int64(n)) && f.local.options.Sync {
				startWriteback(file)
			}
			return err
		})
	})
	if err != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.err == nil {
			f.err = err
		}
	}
	return n, err
}

// wrote records a write, and reports whether another writebackStride bytes have been written.
func (f *fileOutput) wrote(offset, length int64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.end = max(f.end, offset+length)
	f.unflushed += length
	if f.unflushed < writebackStride {
		return false
	}
	f.unflushed = 0
	return true
}

func (f *fileOutput) finish() error {
	f.mu.Lock()
	end, err := f.end, f.err
	f.mu.Unlock()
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
	_ = f.handle.close() // nobody wants its content
	if f.created {
		f.local.dispose(doomed{f.staging, f.path, 0})
	}
}
