package lz4

import (
	"slices"
	"testing"

	reference "github.com/pierrec/lz4/v4"

	"github.com/tproc/tproc/internal/must"
)

func BenchmarkCompress(b *testing.B) {
	ours := Compressor{AllowRuns: true}
	theirs := reference.CompressorCCompat{Acceleration: 5} // c-blosc's level 5
	for _, kind := range kinds {
		// With a single plane, the processor would learn its branches.
		data := kind.generate(32 * planeBytes)
		b.Run(kind.name+"/tproc", func(b *testing.B) { measure(b, data, ours.Compress) })
		b.Run(kind.name+"/reference", func(b *testing.B) {
			measure(b, data, func(dst, src []byte) int { return must.Get(theirs.CompressBlock(src, dst)) })
		})
	}
}

func measure(b *testing.B, data []byte, compress func(dst, src []byte) int) {
	dst := make([]byte, 2*planeBytes)
	b.SetBytes(int64(len(data)))
	var size int
	for b.Loop() {
		size = 0
		for plane := range slices.Chunk(data, planeBytes) {
			size += compress(dst, plane)
		}
	}
	b.ReportMetric(100*float64(size)/float64(len(data)), "%size")
}
