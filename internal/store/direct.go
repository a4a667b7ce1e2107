package store

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// Direct I/O moves bytes between memory and the disk without the page cache. That saves a copy and the making of fresh
// pages, and leaves other programs' files in the cache. It is only ever an optimization: whatever it refuses is done
// again through the cache.

// Alignment divides the offset, the length and the memory address of a direct read or write.
var Alignment = int64(max(4096, os.Getpagesize()))

// AlignDown rounds an offset down to a multiple of Alignment.
func AlignDown(offset int64) int64 { return offset &^ (Alignment - 1) }

// AlignUp rounds an offset up to a multiple of Alignment.
func AlignUp(offset int64) int64 { return AlignDown(offset + Alignment - 1) }

// MinDirectFile is the size of the smallest file for direct I/O. Smaller files are faster through the page cache, which
// reads and writes many of them at a time.
const MinDirectFile = 8 << 20

// Disk identifies a file system that takes direct I/O. It is 0 for any other.
type Disk uint64

// DirectReader is a file that can be read without the page cache.
type DirectReader interface {
	io.ReaderAt
	// Disk is 0 if ReadDirect would only use the page cache after all.
	Disk() Disk
	// ReadDirect reads at least the first need bytes of p. The buffer and the offset are aligned, and so the rest of p
	// may lie past the end of the file.
	ReadDirect(p []byte, offset int64, need int) error
}

// directHandle is a second descriptor of a file, for direct I/O.
type directHandle struct {
	handle
	disk    func() Disk
	refused atomic.Bool
}

// init opens nothing yet. The flag is os.O_RDONLY, os.O_WRONLY or os.O_RDWR.
func (d *directHandle) init(buffered *handle, flag int) {
	d.pool = buffered.pool
	d.reopen = func() (direct *os.File, err error) {
		err = buffered.use(func(file *os.File) error {
			direct, err = reopenDirect(file, flag)
			return err
		})
		return direct, err
	}
	d.disk = sync.OnceValue(func() (disk Disk) {
		// If the file cannot be reopened, its next read or write reports that.
		_ = buffered.use(func(file *os.File) error {
			disk = diskOf(file)
			return nil
		})
		return disk
	})
}

// transfer runs a direct read or write. If done is false, the caller must use the page cache instead.
func (d *directHandle) transfer(call func(*os.File) error) (done bool, err error) {
	if d.refused.Load() || d.disk() == 0 {
		return false, nil
	}
	opened := false
	err = d.use(func(file *os.File) error {
		opened = true
		return call(file)
	})
	if !opened || errors.Is(err, syscall.EINVAL) {
		d.refused.Store(true)
		return false, nil
	}
	return true, err
}

// read reports whether a direct read gave the bytes that are needed. If not, an ordinary read will say what is wrong.
func (d *directHandle) read(p []byte, offset int64, need int) (done bool, err error) {
	n := 0
	done, err = d.transfer(func(file *os.File) (err error) {
		n, err = readOnce(file, p, offset)
		return err
	})
	return done && (n >= need || err != nil), err
}

func (d *directHandle) write(p []byte, offset int64) (done bool, err error) {
	return d.transfer(func(file *os.File) error {
		_, err := file.WriteAt(p, offset)
		return err
	})
}

// Disk implements DirectReader.
func (f *fileInput) Disk() Disk {
	if f.state.size < MinDirectFile {
		return 0
	}
	return f.direct().disk()
}

// ReadDirect implements DirectReader.
func (f *fileInput) ReadDirect(p []byte, offset int64, need int) error {
	done := false
	err := f.local.try("read", f.path, func() (err error) {
		if f.Disk() != 0 {
			done, err = f.direct().read(p, offset, need)
		}
		return err
	})
	if err == nil && !done {
		_, err = f.ReadAt(p[:need], offset)
	}
	return err
}

// direct makes the handle on first use, because a join keeps many thousands of small files open.
func (f *fileInput) direct() *directHandle {
	if f.directHandle.Load() == nil {
		made := &directHandle{}
		made.init(&f.handle, os.O_RDONLY)
		f.directHandle.CompareAndSwap(nil, made)
	}
	return f.directHandle.Load()
}
