package shuffle

import (
	"bytes"
	"testing"

	"github.com/tproc/tproc/internal/seeded"
	"github.com/tproc/tproc/kernels/tier"
)

type kernel func(t tier.Tier, dst, src []byte, size int)

// planesOf moves one bit at a time. A plane has so many bits of each element.
func planesOf(src []byte, size, planeBits int) []byte {
	count := len(src) / size
	dst := make([]byte, count*size)
	for from := range 8 * len(dst) {
		element, bit := from/(8*size), from%(8*size)
		to := (bit/planeBits*count+element)*planeBits + bit%planeBits
		dst[to/8] |= src[from/8] >> (from % 8) & 1 << (to % 8)
	}
	return append(dst, src[len(dst):]...)
}

// checkKernel gives every tier a destination that is not aligned and lies between guard bytes.
func checkKernel(t *testing.T, run kernel, src, want []byte, size int) {
	t.Helper()
	margin := bytes.Repeat([]byte{0xa5}, 67)
	for _, tier := range tier.Available() {
		got := bytes.Repeat(margin[:1], len(src)+2*len(margin))
		run(tier, got[len(margin):][:len(src)], src, size)
		if !bytes.Equal(got, bytes.Join([][]byte{margin, want, margin}, nil)) {
			t.Errorf("%v: wrong result for %d bytes in elements of %d", tier, len(src), size)
		}
	}
}

func checkPair(t *testing.T, split, join kernel, planeBits int, counts []int) {
	for _, size := range []int{1, 2, 3, 4, 8, 12, 16, 17, 255} {
		for i, count := range counts {
			elements := seeded.Bytes(1 + count*size + i%size)[1:] // not aligned, and often with a partial element
			planes := planesOf(elements, size, planeBits)
			checkKernel(t, split, elements, planes, size)
			checkKernel(t, join, planes, elements, size)
		}
	}
}

func TestBytes(t *testing.T) {
	checkPair(t, splitBytes, joinBytes, 8, []int{0, 1, 0, 31, 32, 33, 64, 95, 1000, 1024})
}

func TestBits(t *testing.T) {
	checkPair(t, splitBits, joinBits, 1, []int{0, 8, 0, 56, 64, 72, 256, 328, 1024, tileBytes + 8})
}
