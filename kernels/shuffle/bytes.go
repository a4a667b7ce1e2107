// Package shuffle regroups the bytes or bits of elements by their place in the element, which makes numbers easier
// to compress. A plane is the same byte, or bit, of all the elements.
//
// In every function dst and src have the same length and do not overlap, and size is that of one element.
// Bytes after the last whole element are copied as they are.
package shuffle

import (
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// SplitBytes writes the first byte of every element, then the second of every element, and so on.
func SplitBytes(dst, src []byte, size int) {
	transpose(dst, src, len(src)/size, size)
}

// JoinBytes undoes SplitBytes.
func JoinBytes(dst, src []byte, size int) {
	transpose(dst, src, size, len(src)/size)
}

// transpose takes src as a matrix of bytes, and copies what follows the matrix.
func transpose(dst, src []byte, rows, columns int) {
	shape := tensor.Shape{int64(columns), int64(rows)}
	layout.Copy(
		tensor.View{Data: dst, Shape: shape, Strides: []int64{int64(rows), 1}, Size: 1},
		tensor.View{Data: src, Shape: shape, Strides: []int64{1, int64(columns)}, Size: 1})
	copy(dst[rows*columns:], src[rows*columns:])
}
