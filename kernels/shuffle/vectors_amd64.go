//go:build !purego

package shuffle

import "github.com/tproc/tproc/kernels/tier"

// vectorWidth gives how many of so many columns the kernels take. AVX-512 uses those of AVX2.
func vectorWidth(t tier.Tier, columns int) int {
	if t == tier.Generic {
		return 0
	}
	return columns &^ 31
}

// splitVectors gives the number of elements that it has done. So does joinVectors.
func splitVectors(t tier.Tier, dst, src []byte, size int) int {
	count := len(src) / size
	width := vectorWidth(t, count)
	switch {
	case width == 0:
	case size == 2:
		split2AVX2(&dst[0], &src[0], count, width)
	case size == 4:
		split4AVX2(&dst[0], &src[0], count, width)
	case size == 8:
		split8AVX2(&dst[0], &src[0], count, width)
	default:
		return 0
	}
	return width
}

func joinVectors(t tier.Tier, dst, src []byte, size int) int {
	count := len(src) / size
	width := vectorWidth(t, count)
	switch {
	case width == 0:
	case size == 2:
		join2AVX2(&src[0], &dst[0], count, width)
	case size == 4:
		join4AVX2(&src[0], &dst[0], count, width)
	case size == 8:
		join8AVX2(&src[0], &dst[0], count, width)
	default:
		return 0
	}
	return width
}

// transposeBitVectors gives the number of columns that it has done.
func transposeBitVectors(t tier.Tier, dst, src []byte, dstStride, srcStride, columns int) int {
	width := vectorWidth(t, columns)
	if width > 0 {
		_, _ = dst[7*dstStride+width-1], src[7*srcStride+width-1] // the kernel checks no bounds
		transposeBitsAVX2(&dst[0], &src[0], dstStride, srcStride, width)
	}
	return width
}
