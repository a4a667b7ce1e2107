//go:build unix

package lz4

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/kernels/tier"
)

// fenced gives size bytes, a multiple of the page size, between two pages that fault when touched.
func fenced(t *testing.T, size int) []byte {
	page := os.Getpagesize()
	memory := must.Get(unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE))
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	inside := memory[page : page+size : page+size]
	if err := unix.Mprotect(inside, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	return inside
}

func TestStaysInBounds(t *testing.T) {
	const size = 64 << 10
	input, output := fenced(t, size), fenced(t, size)
	random := newRandom()
	var c Compressor
	for _, kind := range kinds {
		copy(input, kind.generate(size))
		for range 50 {
			length := runMargin + random.IntN(1<<(6+random.IntN(10)))
			dst := output[size-random.IntN(2*length)%size:]
			for _, how := range strategies {
				c.writeBlock(tier.Active(), dst, input[:length], how)
				c.writeBlock(tier.Active(), dst, input[size-length:], how)
			}
		}
	}
}
