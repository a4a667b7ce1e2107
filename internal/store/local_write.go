package store

import (
	"cmp"
	"os"
)

// This file gets the bytes of an output into its file: at once or through write buffers, directly or through the page cache.

// writebackStride is how many bytes are written before the kernel is asked to start writing them to disk. That shortens
// the final sync.
const writebackStride = 8 << 20

// Expect implements Estimator. A large file that must reach the disk anyway gains nothing from the page cache. A shared
// file keeps it, because direct writes are not safe beside other processes' buffered writes to the same pages.
func (f *fileOutput) Expect(bytes int64) {
	options := &f.local.options
	if bytes < MinDirectFile || !options.Sync || !options.Buffers.usable() || f.shared {
		return
	}
	direct := &directHandle{}
	direct.init(&f.handle, os.O_WRONLY)
	if direct.disk() != 0 {
		f.direct = direct
		f.behind = newWriteBehind(options.Buffers, f.reserved, f.write)
	}
}

// JoinWrites implements Joiner. The page cache takes long, aligned writes in large pages, which is about twice as fast.
func (f *fileOutput) JoinWrites() {
	if buffers := f.local.options.Buffers; f.behind == nil && f.reserved >= MinDirectFile && buffers.usable() {
		f.behind = newWriteBehind(buffers, f.reserved, f.write)
	}
}

// WritesDirectly implements DirectWriter.
func (f *fileOutput) WritesDirectly() bool { return f.direct != nil }

func (f *fileOutput) Write(p []byte) (int, error) {
	n, err := f.WriteAt(p, f.appended)
	f.appended += int64(n)
	return n, err
}

func (f *fileOutput) WriteAt(p []byte, offset int64) (int, error) {
	var err error
	if f.behind != nil {
		_, err = f.behind.WriteAt(p, offset)
	} else {
		err = f.write(p, offset, false)
	}
	if err := f.record(offset, int64(len(p)), err); err != nil {
		return 0, err
	}
	return len(p), nil
}

// write may bypass the page cache if aligned is set.
func (f *fileOutput) write(p []byte, offset int64, aligned bool) error {
	return f.local.try("write", f.path, func() error {
		if aligned && f.direct != nil {
			if done, err := f.direct.write(p, offset); done {
				return err
			}
		}
		return f.handle.use(func(file *os.File) error {
			_, err := file.WriteAt(p, offset)
			f.dirtied(file, int64(len(p)))
			return err
		})
	})
}

// record notes the outcome of a write for finish, and returns its error with the output's path.
func (f *fileOutput) record(offset, length int64, err error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil && length > 0 {
		f.end = max(f.end, offset+length)
	}
	err = failed("write", f.path, err)
	f.err = cmp.Or(f.err, err)
	return err
}

// dirtied counts bytes that went to the page cache, and now and then has the kernel start to write them to the disk.
func (f *fileOutput) dirtied(file *os.File, length int64) {
	if f.local.options.Sync && f.endsStride(length) {
		startWriteback(file)
	}
}

// endsStride reports whether length more bytes complete another writebackStride.
func (f *fileOutput) endsStride(length int64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unflushed += length
	if f.unflushed < writebackStride {
		return false
	}
	f.unflushed = 0
	return true
}
