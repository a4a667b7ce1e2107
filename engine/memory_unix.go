//go:build unix

package engine

import "golang.org/x/sys/unix"

// OffHeap reports whether an Engine's memory lies outside the Go heap.
const OffHeap = true

// reserve maps memory that costs nothing until it is touched, and that the collector does not count.
func reserve(size int64) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err == nil {
		preferHugePages(memory)
	}
	return memory, err
}

func release(memory []byte) { _ = unix.Munmap(memory) }
