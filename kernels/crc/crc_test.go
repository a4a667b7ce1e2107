package crc_test

import (
	"hash/crc32"
	"testing"

	"github.com/tproc/tproc/internal/seeded"
	"github.com/tproc/tproc/kernels/crc"
)

func TestCombine(t *testing.T) {
	data := seeded.Bytes(100_003)
	whole := crc32.ChecksumIEEE(data)
	for _, cut := range []int{0, 1, 128, 65536, len(data) - 1, len(data)} {
		first, second, length := crc32.ChecksumIEEE(data[:cut]), crc32.ChecksumIEEE(data[cut:]), int64(len(data)-cut)
		if got := crc.Combine(first, second, length); got != whole {
			t.Errorf("joined at %d: got %08x, want %08x", cut, got, whole)
		}
		if got := crc.Combine(first, whole, length); got != second {
			t.Errorf("parted at %d: got %08x, want %08x", cut, got, second)
		}
	}
}

func TestSum(t *testing.T) {
	data := seeded.Bytes(100_003)
	for start := 0; start < len(data); start += 255 {
		if got, want := crc.Sum(data[start:]), crc32.ChecksumIEEE(data[start:]); got != want {
			t.Fatalf("from %d: got %08x, want %08x", start, got, want)
		}
	}
}

func BenchmarkSum(b *testing.B) {
	data := make([]byte, 256<<10)
	for name, sum := range map[string]func([]byte) uint32{"Sum": crc.Sum, "ChecksumIEEE": crc32.ChecksumIEEE} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				sum(data)
			}
		})
	}
}
