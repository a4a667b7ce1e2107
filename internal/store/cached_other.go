//go:build !linux

package store

import "os"

func readRuns(file *os.File, p []byte, run int, offsetOf func(i int) int64) (err error) {
	for i := 0; len(p) > 0 && err == nil; i, p = i+1, p[run:] {
		err = readRun(file, p[:run], offsetOf(i))
	}
	return err
}

func isCached(*os.File, int64) bool { return true }
