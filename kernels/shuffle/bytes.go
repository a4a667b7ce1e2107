// Package shuffle regroups the bytes or bits of elements by their place in the element, which makes numbers easier
// to compress. A plane is the same byte, or bit, of all the elements.
//
// In every function dst and src have the same length and do not overlap, and size is that of one element.
// Bytes after the last whole element are copied as they are.
package shuffle

import (
	"sync"

	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/kernels/tier"
	"github.com/tproc/tproc/tensor"
)

//go:generate go run -C ../_generate ./shuffle -out ../shuffle/kernels_amd64.s -stubs ../shuffle/kernels_amd64.go -pkg shuffle

// SplitBytes writes the first byte of every element, then the second of every element, and so on.
func SplitBytes(dst, src []byte, size int) { splitBytes(tier.Active(), dst, src, size) }

// JoinBytes undoes SplitBytes.
func JoinBytes(dst, src []byte, size int) { joinBytes(tier.Active(), dst, src, size) }

// Package layout can do all of this. The usual sizes have kernels here because those need no planning, which takes
// longer than shuffling a few KiB.
func splitBytes(t tier.Tier, dst, src []byte, size int) {
	count := len(src) / size
	copy(dst[count*size:len(src)], src[count*size:])
	if done := splitVectors(t, dst, src, size); done < count {
		transpose(dst[done:], src[done*size:], count, size, count-done, size)
	}
}

func joinBytes(t tier.Tier, dst, src []byte, size int) {
	count := len(src) / size
	copy(dst[count*size:len(src)], src[count*size:])
	if done := joinVectors(t, dst, src, size); done < count {
		transpose(dst[done*size:], src[done:], size, count, size, count-done)
	}
}

// matrices holds shapes and strides. What layout.Copy is given escapes, so new ones would be allocated each time.
var matrices = sync.Pool{New: func() any { return new(matrix) }}

type matrix struct{ shape, dstStrides, srcStrides [2]int64 }

// transpose copies a matrix of bytes with so many rows and columns in src.
func transpose(dst, src []byte, dstStride, srcStride, rows, columns int) {
	m := matrices.Get().(*matrix)
	defer matrices.Put(m)
	m.shape = [2]int64{int64(columns), int64(rows)}
	m.dstStrides = [2]int64{int64(dstStride), 1}
	m.srcStrides = [2]int64{1, int64(srcStride)}
	layout.Copy(
		tensor.View{Data: dst, Shape: m.shape[:], Strides: m.dstStrides[:], Size: 1},
		tensor.View{Data: src, Shape: m.shape[:], Strides: m.srcStrides[:], Size: 1})
}
