package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func readRuns(file *os.File, p []byte, run int, offsetOf func(i int) int64) error {
	return control(file, func(fd int) error {
		for i := 0; len(p) > 0; i, p = i+1, p[run:] {
			offset := offsetOf(i)
			if n, _ := unix.Pread(fd, p[:run], offset); n == run {
				continue
			}
			// After a short or failed read, os.File retries and gives a proper error.
			if err := readRun(file, p[:run], offset); err != nil {
				return err
			}
		}
		return nil
	})
}

// isCached reports whether the byte at offset can be read without waiting for the disk.
func isCached(file *os.File, offset int64) bool {
	err := control(file, func(fd int) error {
		_, err := unix.Preadv2(fd, [][]byte{{0}}, offset, unix.RWF_NOWAIT)
		return err
	})
	return !errors.Is(err, unix.EAGAIN)
}
