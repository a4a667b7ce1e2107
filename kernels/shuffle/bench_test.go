package shuffle

import (
	"fmt"
	"testing"

	"github.com/tproc/tproc/internal/seeded"
)

func BenchmarkShuffles(b *testing.B) {
	src := seeded.Bytes(128 << 10)
	dst := make([]byte, len(src))
	for _, kernel := range []struct {
		name string
		run  func(dst, src []byte, size int)
	}{{"SplitBytes", SplitBytes}, {"JoinBytes", JoinBytes}, {"SplitBits", SplitBits}, {"JoinBits", JoinBits}} {
		for _, size := range []int{1, 2, 4, 8, 16} {
			b.Run(fmt.Sprint(kernel.name, "/", size), func(b *testing.B) {
				b.SetBytes(int64(len(src)))
				for b.Loop() {
					kernel.run(dst, src, size)
				}
			})
		}
	}
}
