// Package layout copies strided views: the work of reverse, transpose and slice.
package layout

import "github.com/tproc/tproc/tensor"

// Copy copies src to dst. The views have the same Shape and Size and do not overlap.
// The strides of src are arbitrary. Those of dst are positive and in C order: it is dense, or a box
// of a larger dense buffer. Copy allocates nothing and writes only the elements of dst.
func Copy(dst, src tensor.View) {
	if dst.Shape.Count() > 0 {
		copyFrom(0, &dst, &src, dst.Offset, src.Offset)
	}
}

func copyFrom(axis int, dst, src *tensor.View, to, from int64) {
	if axis == len(dst.Shape) {
		copy(dst.Data[to:to+int64(dst.Size)], src.Data[from:])
		return
	}
	for i := range dst.Shape[axis] {
		copyFrom(axis+1, dst, src, to+i*dst.Strides[axis], from+i*src.Strides[axis])
	}
}
