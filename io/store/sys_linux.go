package store

import (
	"context"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// punchHole gives back disk space, where the file system can.
func punchHole(file *os.File, offset, size int64) {
	_ = control(file, func(fd int) error {
		return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size)
	})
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

// polledReader reads only once that cannot block. Non-blocking mode would do the same, but would
// also change the descriptor for the shell and whoever else shares it.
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
			return err
		})
		if err != nil && err != unix.EINTR {
			return 0, err
		}
		if ready > 0 {
			return r.file.Read(p)
		}
	}
	return 0, context.Cause(r.ctx)
}
