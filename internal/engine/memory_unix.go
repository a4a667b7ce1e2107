//go:build unix

package engine

import "golang.org/x/sys/unix"

// OffHeap reports whether an Engine's memory lies outside the Go heap.
const OffHeap = true

const (
	hugePage = 2 << 20
	// The first smallStart bytes have small pages, so that a tiny job does not wait for a huge one to be zeroed.
	smallStart = 32 << 10
)

// reserve maps memory that costs nothing until it is touched, and that the collector does not count.
func reserve(size int64) (memory []byte, release func(), err error) {
	mapping, err := unix.Mmap(-1, 0, int(size+2*hugePage)&^(hugePage-1), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, nil, err
	}
	memory = mapping[hugePage-smallStart:][:size]
	preferHugePages(mapping[hugePage : hugePage+size&^(hugePage-1)])
	return memory, func() { _ = unix.Munmap(mapping) }, nil
}
