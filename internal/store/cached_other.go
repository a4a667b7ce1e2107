//go:build !linux

package store

import "os"

func readRuns(file *os.File, p []byte, run int, offset, stride int64) (err error) {
	for ; len(p) > 0 && err == nil; p, offset = p[run:], offset+stride {
		err = readRun(file, p[:run], offset)
	}
	return err
}

func isCached(*os.File, int64) bool { return true }
