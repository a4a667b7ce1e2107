package store

import (
	"context"
	"io"
	"os"
	"sync"
	"sync/atomic"
)

// Open implements Store. For a FIFO it waits for a writer.
func (l *Local) Open(ctx context.Context, path string) (OpenInput, error) {
	state, err := stateOfPath(path)
	switch {
	case err != nil:
		return nil, failed("open", path, err)
	case state.mode.IsDir():
		return nil, failed("open", path, errIsFolder)
	case !state.mode.IsRegular():
		file, err := l.openSpecial(ctx, path, os.O_RDONLY)
		if err != nil {
			return nil, err
		}
		return &specialInput{newPipeInput(ctx, path, file, l.options.Scratch), file}, nil
	}
	in := &fileInput{local: l, path: path}
	in.handle.pool = &l.descriptors
	in.handle.reopen = in.open
	err = in.handle.use(func(file *os.File) (err error) {
		if l.options.Settle {
			in.checksum, err = settle(file, in.state)
		}
		return err
	})
	if err != nil {
		_ = in.Close()
		return nil, failed("open", path, err)
	}
	return in, nil
}

// fileInput is a regular file.
type fileInput struct {
	local    *Local
	path     string
	state    fileState // as first opened
	checksum string    // set only if a change might not show in state; see settle
	handle   handle

	directHandle atomic.Pointer[directHandle]

	probed  sync.Once
	mapping []byte
}

func (f *fileInput) open() (file *os.File, err error) {
	err = f.local.try("open", f.path, func() error {
		file, err = f.state.reopen(func() (*os.File, error) { return openToRead(f.path) }, isChanged)
		return err
	})
	return file, err
}

func openToRead(path string) (*os.File, error) { return os.OpenFile(path, os.O_RDONLY|unpolled, 0) }

func (f *fileInput) Name() string         { return f.path }
func (f *fileInput) Size() (int64, error) { return f.state.size, nil }
func (f *fileInput) Piped() bool          { return false }

func (f *fileInput) Entry() Entry {
	entry := f.state.entry()
	entry.Version += f.checksum
	return entry
}

func (f *fileInput) Verify() error {
	now, err := stateOfPath(f.path)
	if err := f.state.compare(now, err, isChanged); err != nil {
		return failed("read", f.path, err)
	}
	return failed("read", f.path, verifyChecksum(f, f.state.size, f.checksum))
}

func (f *fileInput) Close() error {
	f.unmap()
	if direct := f.directHandle.Load(); direct != nil {
		_ = direct.close() // only read
	}
	_ = f.handle.close() // only read
	return nil
}

func (f *fileInput) ReadAt(p []byte, offset int64) (int, error) {
	return f.local.readAt(&f.handle, f.path, f.state.size, p, offset)
}

// readAt reads from a file that should have size bytes.
func (l *Local) readAt(h *handle, path string, size int64, p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, failed("read", path, errNegativeOffset)
	}
	within := p[:min(int64(len(p)), max(size-offset, 0))]
	err = l.try("read", path, func() error {
		return h.use(func(file *os.File) (err error) {
			if n, err = file.ReadAt(within, offset); err == io.EOF {
				return ErrChanged
			}
			return err
		})
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}
