//go:build !purego

package layout

import (
	"golang.org/x/sys/cpu"

	"github.com/tproc/tproc/kernels/tier"
)

func vectorsOf(t tier.Tier) vectors {
	switch {
	case t == tier.AVX512 && cpu.X86.HasAVX512VBMI:
		return vectors{gather: 64, transpose: 64, prefetches: true}
	case t == tier.AVX512:
		return vectors{gather: 16, transpose: 64, prefetches: true}
	case t == tier.AVX2:
		return vectors{gather: 16, transpose: 32, prefetches: true}
	}
	return plainGo
}

func gatherVectors(size int, dst, src *byte, p *pattern, a, b axis) {
	if size == 64 {
		gather64(dst, src, &p.index[0], a.n, a.to, a.from, b.n, b.to-a.n*a.to, b.from-a.n*a.from)
	} else {
		gather16(dst, src, &p.index[0], a.n, a.to, a.from, b.n, b.to-a.n*a.to, b.from-a.n*a.from)
	}
}

func transposeVectors(size, width int, dst, src *byte, dstRows, srcRows []int, cold, stream bool) {
	switch {
	case stream:
		transposeStreaming(width, dst, src, dstRows, srcRows, cold)
	case size == 64:
		transpose64(width, dst, src, dstRows, srcRows, cold)
	case size == 32:
		transpose32(width, dst, src, dstRows, srcRows, cold)
	case size == 16:
		transpose16(width, dst, src, dstRows, srcRows, cold)
	default:
		transpose8(width, dst, src, dstRows, srcRows, cold)
	}
}
