package lazy

import (
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// packedCodes remembers the stored bytes that an array of 4-bit codes was unpacked from.
type packedCodes struct{ codes, bytes engine.Array }

// Unpack reads t's bytes as 4-bit codes, two to a byte. The shape counts the codes.
func (t *Tensor) Unpack(code tensor.Type, shape tensor.Shape) {
	bytes := engine.Retype(t.Data, tensor.Uint8)
	t.Data = UnpackNibbles(bytes, code, shape)
	if len(shape) > 0 {
		t.packed = &packedCodes{codes: t.Data, bytes: bytes}
	}
}

// PackedCodes gives t's 4-bit codes two to a byte along the last axis, low nibble first.
// Codes that no stage has touched are not unpacked and packed again.
func (t *Tensor) PackedCodes() engine.Array {
	if t.packed != nil && t.packed.codes == t.Data {
		return t.packed.bytes
	}
	return engine.Regroup(AtLeast1D(t.Data), engine.Regrouping{
		In: 2, Out: 1, To: tensor.Uint8, Length: tensor.CeilDiv(t.Data.Shape().Last(), 2),
		Kernel: func(dst, src []byte, row, _ int) int {
			kernels.PackNibbles(dst, src, row, 0)
			return -1
		},
	})
}

// UnpackNibbles is the inverse of PackedCodes, for codes of the given type and shape.
func UnpackNibbles(packed engine.Array, code tensor.Type, shape tensor.Shape) engine.Array {
	signed := code.Kind() == tensor.KindInt
	return engine.Reshape(engine.Regroup(AtLeast1D(packed), engine.Regrouping{
		In: 1, Out: 2, To: code, Length: shape.Last(),
		Kernel: func(dst, src []byte, _, row int) int {
			kernels.UnpackNibbles(dst, src, row, signed, 0)
			return -1
		},
	}), shape)
}

// AtLeast1D gives a scalar one axis, as np.atleast_1d does, since packing works along the last axis.
func AtLeast1D(a engine.Array) engine.Array {
	if len(a.Shape()) == 0 {
		return engine.Reshape(a, tensor.Shape{1})
	}
	return a
}
