package stages

import (
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// packSigns is np.packbits(values > 0, axis=-1).
func packSigns(values engine.Array, nan engine.Fault) engine.Array {
	if values.Type() == tensor.Float64 {
		// Rounding to float32 would take the smallest positive values for zero.
		values = engine.Map(values, tensor.Float32, func(dst, src []byte) int {
			const signBit, infinity, one, nan = 1 << 63, 0x7ff << 52, 0x3f80_0000, 0x7fc0_0000
			signs := tensor.As[uint32](dst)
			for i, bits := range tensor.As[uint64](src) {
				// This avoids a branch on the sign, which random data would mispredict.
				signs[i] = uint32(bits>>63)<<31 | uint32(-int64(bits&^signBit)>>63)&one
				if bits&^signBit > infinity {
					signs[i] = nan
				}
			}
			return -1
		}, nil)
	}
	values = lazy.AtLeast1D(engine.Convert(values, tensor.Float32))
	return engine.Regroup(values, engine.Regrouping{
		In: 8, Out: 1, To: tensor.Uint8, Length: tensor.CeilDiv(values.Shape().Last(), 8), Fault: nan,
		Kernel: func(dst, src []byte, row, _ int) int { return kernels.PackSigns(dst, tensor.As[float32](src), row) },
	})
}
