//go:build !linux

package store

import (
	"context"
	"io"
	"os"
)

func punchHole(*os.File, int64, int64) {}

func enlargePipe(*os.File) {}

func interruptible(ctx context.Context, r io.Reader) io.Reader {
	return &detachedReader{ctx: ctx, r: r}
}
