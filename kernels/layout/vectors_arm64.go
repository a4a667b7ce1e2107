//go:build !purego

package layout

import "github.com/tproc/tproc/kernels/tier"

func vectorsOf(t tier.Tier) vectors {
	if t == tier.NEON {
		return vectors{gather: 16, transpose: 16}
	}
	return plainGo
}

func gatherVectors(_ int, dst, src *byte, p *pattern, a, b axis) {
	gather16(dst, src, &p.index[0], a.n, a.to, a.from, b.n, b.to-a.n*a.to, b.from-a.n*a.from)
}

func transposeVectors(size, width int, dst, src *byte, dstRows, srcRows []int, cold, _ bool) {
	if size == 16 {
		transpose16(width, dst, src, dstRows, srcRows, cold)
	} else {
		transpose8(width, dst, src, dstRows, srcRows, cold)
	}
}
