//go:build !linux

package store

import (
	"context"
	"errors"
	"io"
	"os"
)

func punchHole(*os.File, int64, int64) {}

func enlargePipe(*os.File) {}

func interruptible(ctx context.Context, r io.Reader) io.Reader {
	return &detachedReader{ctx: ctx, r: r}
}

func allocate(file *os.File, size int64) error { return file.Truncate(size) }

func fillHole(*os.File, int64, int64) {}

func startWriteback(*os.File) {}

func swap(_, _ string) error { return errors.ErrUnsupported }

func availableBytes() (int64, error) { return 0, errors.ErrUnsupported }

func dirtyBytes() (int64, error) { return 0, errors.ErrUnsupported }

func syncFileSystem(string) error { return errors.ErrUnsupported }

func cloneRange(*os.File, int64, *os.File, int64, int64) error { return errors.ErrUnsupported }
