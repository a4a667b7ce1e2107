//go:build unix

package offheap

import "golang.org/x/sys/unix"

// Supported is false where Reserve has to use the Go heap after all.
const Supported = true

const (
	hugePage = 2 << 20
	// The first smallStart bytes have small pages, so that a tiny job does not wait for a huge one to be zeroed.
	smallStart = 32 << 10
)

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
