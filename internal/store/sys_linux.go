package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// punchHole gives back disk space, where the file system can.
func punchHole(file *os.File, offset, size int64) {
	_ = control(file, func(fd int) error {
		return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size)
	})
}

// fillHole allocates disk space before it is written, where the file system can. If the disk is full, the writes report
// it.
func fillHole(file *os.File, offset, size int64) {
	_ = control(file, func(fd int) error { return unix.Fallocate(fd, 0, offset, size) })
}

// enlargePipe saves context switches. It fails, harmlessly, on anything but a pipe.
func enlargePipe(file *os.File) {
	_ = control(file, func(fd int) error {
		_, err := unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, pipeChunk)
		return err
	})
}

// interruptible returns r with reads that end when ctx does.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	file, ok := r.(*os.File)
	if !ok {
		return &detachedReader{ctx: ctx, r: r}
	}
	enlargePipe(file)
	return polledReader{ctx, file}
}

// polledReader polls before each read, so that the read never blocks and can be cancelled. Non-blocking mode would do
// the same, but it would also affect the shell and any other process that shares the descriptor.
type polledReader struct {
	ctx  context.Context
	file *os.File
}

func (r polledReader) Read(p []byte) (int, error) {
	const milliseconds = 50
	for r.ctx.Err() == nil {
		var ready int
		err := control(r.file, func(fd int) (err error) {
			ready, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, milliseconds)
			if err == unix.EINTR {
				return nil // look at ctx before waiting anew
			}
			return err
		})
		if err != nil {
			return 0, err
		}
		if ready > 0 {
			return r.file.Read(p)
		}
	}
	return 0, context.Cause(r.ctx)
}

// allocate sets the size of file and, where the file system can, allocates its blocks.
func allocate(file *os.File, size int64) error {
	err := control(file, func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
	if errors.Is(err, errors.ErrUnsupported) {
		return file.Truncate(size)
	}
	return err
}

// startWriteback asks the kernel to start writing the file's dirty pages. The later sync reports any failure.
func startWriteback(file *os.File) {
	_ = control(file, func(fd int) error { return unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE) })
}

// swap exchanges two files atomically. Renaming a file over another makes ext4 flush the new one, and this does not.
func swap(a, b string) error {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
}

// dirtyBytes is how much the whole machine has yet to start writing to disk.
func dirtyBytes() (int64, error) { return memoryFigure("Dirty") }

// availableBytes is the memory that is free or could be freed, which includes the page cache.
func availableBytes() (int64, error) { return memoryFigure("MemAvailable") }

func memoryFigure(name string) (int64, error) {
	text, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return 0, err
	}
	_, line, _ := strings.Cut(string(text), "\n"+name+":")
	var kibibytes int64
	_, err = fmt.Sscan(line, &kibibytes)
	return kibibytes << 10, err
}

// syncFileSystem syncs the whole file system that holds folder. It returns errors.ErrUnsupported unless the file system
// is of a type on which that is as safe as syncing each file.
func syncFileSystem(folder string) error {
	dir, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer dir.Close() //nolint:errcheck // only read
	switch uint32(fileSystemOf(dir).Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return control(dir, unix.Syncfs)
	}
	return errors.ErrUnsupported
}

// fileSystemOf gives zeros after an error.
func fileSystemOf(file *os.File) (st unix.Statfs_t) {
	_ = control(file, func(fd int) error { return unix.Fstatfs(fd, &st) })
	return st
}

func cloneRange(file *os.File, offset int64, source *os.File, sourceOffset, length int64) error {
	return control(file, func(fd int) error {
		return control(source, func(sourceFd int) error {
			return unix.IoctlFileCloneRange(fd, &unix.FileCloneRange{
				Src_fd: int64(sourceFd), Src_offset: uint64(sourceOffset), Src_length: uint64(length), Dest_offset: uint64(offset),
			})
		})
	})
}
