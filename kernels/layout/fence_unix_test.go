//go:build unix

package layout

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// fenced gives whole pages of memory between two pages that fault when read.
func fenced(t *testing.T, size int) []byte {
	page := os.Getpagesize()
	all, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(all) })
	if err := errors.Join(unix.Mprotect(all[:page], unix.PROT_NONE), unix.Mprotect(all[page+size:], unix.PROT_NONE)); err != nil {
		t.Fatal(err)
	}
	return all[page : page+size]
}
