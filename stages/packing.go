package stages

import (
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// PackNibbles stores 4-bit codes two a byte along the last axis, low nibble first. Each byte is XORed with flip.
func PackNibbles(codes engine.Array, flip byte) engine.Array {
	codes = withAxis(codes)
	return engine.Regroup(codes, engine.Regrouping{
		In: 2, Out: 1, To: tensor.Uint8, Length: tensor.CeilDiv(lastExtent(codes.Shape()), 2),
		Kernel: func(dst, src []byte, row, _ int) int {
			kernels.PackNibbles(dst, src, row, flip)
			return -1
		},
	})
}

// UnpackNibbles undoes PackNibbles for codes of a type and shape.
func UnpackNibbles(packed engine.Array, code tensor.Type, shape tensor.Shape, flip byte) engine.Array {
	length := int64(1)
	if len(shape) > 0 {
		length = lastExtent(shape)
	}
	return engine.Reshape(engine.Regroup(withAxis(packed), engine.Regrouping{
		In: 1, Out: 2, To: code, Length: length,
		Kernel: func(dst, src []byte, _, row int) int {
			kernels.UnpackNibbles(dst, src, row, code == tensor.Int4, flip)
			return -1
		},
	}), shape)
}

// packSigns is np.packbits(values > 0, axis=-1).
func packSigns(values engine.Array, nan engine.Fault) engine.Array {
	if values.Type() == tensor.Float64 {
		// Rounding to float32 would take the smallest positive values for zero.
		values = engine.Map(values, tensor.Float32, func(dst, src []byte) int {
			const signBit, infinity, one, nan = 1 << 63, 0x7ff << 52, 0x3f80_0000, 0x7fc0_0000
			signs := tensor.As[uint32](dst)
			for i, bits := range tensor.As[uint64](src) {
				// The sign of random data is no branch to take.
				signs[i] = uint32(bits>>63)<<31 | uint32(-int64(bits&^signBit)>>63)&one
				if bits&^signBit > infinity {
					signs[i] = nan
				}
			}
			return -1
		}, nil)
	}
	values = withAxis(engine.Convert(values, tensor.Float32))
	return engine.Regroup(values, engine.Regrouping{
		In: 8, Out: 1, To: tensor.Uint8, Length: tensor.CeilDiv(lastExtent(values.Shape()), 8), Fault: nan,
		Kernel: func(dst, src []byte, row, _ int) int { return kernels.PackSigns(dst, tensor.As[float32](src), row) },
	})
}
