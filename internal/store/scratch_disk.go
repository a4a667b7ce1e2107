package store

import (
	"errors"
	"io"
	"os"
)

// DiskScratch is a temporary file that is written whole and then read, both without the page cache if that is possible.
// It leaves nothing behind.
type DiskScratch interface {
	DirectReader
	io.WriterAt
	io.Closer
	// FreeBytes is the free space of its file system. It may be 0 if Disk is.
	FreeBytes() int64
	// Reserve allocates the file's space. It comes before the first write.
	Reserve(size int64) error
	// WriteDirect writes whole pages straight from p, and waits for the disk. The buffer and the offset are aligned.
	WriteDirect(p []byte, offset int64) error
	// Flush comes between the last write and the first read.
	Flush() error
}

type diskScratch struct {
	space    *ScratchFolder
	buffered handle
	direct   directHandle
	behind   *writeBehind // nil if the file uses the page cache
}

// NewDiskScratch implements ScratchSpace.
func (s *ScratchFolder) NewDiskScratch() (DiskScratch, error) {
	f := &diskScratch{space: s}
	// A file without a name cannot be reopened. A pool of its own is never full, and so never closes it.
	f.buffered.pool = &descriptors{}
	f.buffered.reopen = s.createFile
	f.direct.init(&f.buffered, os.O_RDWR)
	return f, s.failed(f.buffered.open())
}

func (f *diskScratch) Disk() Disk {
	if !f.space.Buffers.usable() {
		return 0
	}
	return f.direct.disk()
}

func (f *diskScratch) FreeBytes() (free int64) {
	_ = f.buffered.use(func(file *os.File) error { // it fails only once the file is closed
		free = freeBytes(file)
		return nil
	})
	return free
}

func (f *diskScratch) Reserve(size int64) error {
	if f.Disk() != 0 {
		f.behind = newWriteBehind(f.space.Buffers, size, f.write)
	}
	return f.space.failed(f.buffered.use(func(file *os.File) error { return allocate(file, size) }))
}

func (f *diskScratch) WriteAt(p []byte, offset int64) (int, error) {
	if f.behind != nil {
		return f.behind.WriteAt(p, offset)
	}
	if err := f.write(p, offset, false); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *diskScratch) WriteDirect(p []byte, offset int64) error {
	return f.write(p, offset, f.behind != nil)
}

func (f *diskScratch) write(p []byte, offset int64, aligned bool) error {
	if aligned {
		if done, err := f.direct.write(p, offset); done {
			return f.space.failed(err)
		}
	}
	return f.space.failed(f.buffered.use(func(file *os.File) error {
		_, err := file.WriteAt(p, offset)
		return err
	}))
}

func (f *diskScratch) Flush() error {
	if f.behind == nil {
		return nil
	}
	return f.behind.flush()
}

func (f *diskScratch) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.buffered.use(func(file *os.File) error {
		n, err = file.ReadAt(p, offset)
		return err
	})
	return n, f.space.failed(err)
}

func (f *diskScratch) ReadDirect(p []byte, offset int64, need int) error {
	if f.behind != nil {
		if done, err := f.direct.read(p, offset, need); done {
			return f.space.failed(err)
		}
	}
	_, err := f.ReadAt(p[:need], offset)
	return err
}

func (f *diskScratch) Close() error {
	if f.behind != nil {
		f.behind.discard()
	}
	return f.space.failed(errors.Join(f.direct.close(), f.buffered.close()))
}
