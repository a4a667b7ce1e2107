package format_test

import (
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"github.com/tproc/tproc/io/format"
)

func TestCombineCRC(t *testing.T) {
	data := make([]byte, 100_003)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	whole := crc32.ChecksumIEEE(data)
	for _, cut := range []int{0, 1, 128, 65536, len(data) - 1, len(data)} {
		first, second, length := crc32.ChecksumIEEE(data[:cut]), crc32.ChecksumIEEE(data[cut:]), int64(len(data)-cut)
		if got := format.CombineCRC(first, second, length); got != whole {
			t.Errorf("joined at %d: got %08x, want %08x", cut, got, whole)
		}
		if got := format.CombineCRC(first, whole, length); got != second {
			t.Errorf("parted at %d: got %08x, want %08x", cut, got, second)
		}
	}
}
