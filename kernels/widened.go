package kernels

import (
	"math"

	"github.com/tproc/tproc/tensor"
)

// Refusal is a result that is not finite in its type, although it came from a finite value.
type Refusal struct {
	Index int
	Value float64 // before it was rounded
}

// widened is float16, bfloat16, float32 or float64, for the kernels that compute in float64 and round once.
type widened struct {
	element
	lowRank, unroundedLowRank         lowRankKernels
	addWeighted, multiplyTo, divideTo kernel
}

func widenedOf(t tensor.Type) widened {
	e := elementOf(t)
	switch t {
	case tensor.Float16:
		return widened{
			e, lowRankKernels{lowRankRowFloat16, lowRankRowsFloat16},
			lowRankKernels{lowRankRowFloat16Unrounded, lowRankRowsFloat16Unrounded},
			addWeightedFloat16, multiplyToFloat16, divideToFloat16,
		}
	case tensor.BFloat16:
		return widened{
			e, lowRankKernels{lowRankRowBFloat16, lowRankRowsBFloat16},
			lowRankKernels{lowRankRowBFloat16Unrounded, lowRankRowsBFloat16Unrounded},
			addWeightedBFloat16, multiplyToBFloat16, divideToBFloat16,
		}
	case tensor.Float32:
		return widened{
			e, lowRankKernels{lowRankRowFloat32, lowRankRowsFloat32},
			lowRankKernels{lowRankRowFloat32Unrounded, lowRankRowsFloat32Unrounded},
			addWeightedFloat32, multiplyToFloat32, divideToFloat32,
		}
	case tensor.Float64:
		lowRank := lowRankKernels{lowRankRowFloat64, lowRankRowsFloat64}
		return widened{e, lowRank, lowRank, addWeightedFloat64, multiplyToFloat64, divideToFloat64}
	}
	panic("kernels: " + t.String() + " is not a float of 16 bits or more")
}

// at gives value i of src.
func (t *widened) at(src []byte, i int) float64 {
	switch t.storage {
	case storedMini16:
		return float64(t.mini.decode(uint32(view[uint16](src)[i])))
	case storedFloat32:
		return float64(view[float32](src)[i])
	}
	return view[float64](src)[i]
}

// put rounds v into value i of dst, and reports whether the result is finite.
func (t *widened) put(dst []byte, i int, v float64) (finite bool) {
	switch t.storage {
	case storedMini16:
		code, _ := t.mini.encode(narrowToOdd(v))
		view[uint16](dst)[i] = uint16(code)
		return code&^t.mini.sign() <= t.mini.largest
	case storedFloat32:
		view[float32](dst)[i] = float32(v)
		return isFinite(float64(float32(v)))
	}
	view[float64](dst)[i] = v
	return isFinite(v)
}

// standardNaN stands in for a NaN that arithmetic gives, since processors differ in its sign and payload.
var standardNaN = float64(math.Float32frombits(infinityBits | quietBit))

// runWith runs a kernel that maps x and one operand to dst. It reports whether all the results are finite.
func (k kernel) runWith(dst []byte, x []float64, operand float64) (finite bool) {
	return !k.run(&arguments{dst: address(dst), src: address(x), n: len(x), constants: constants{math.Float64bits(operand)}})
}
