package kernels

import (
	"math"

	"github.com/tproc/tproc/tensor"
)

const (
	signBit      = 1 << 31
	infinityBits = 0x7f800000
	quietBit     = 0x00400000
)

// minifloat describes a float of 8 or 16 bits.
type minifloat struct {
	width, mantissa, bias uint32
	largest               uint32 // the largest finite code; the next code is infinity, or NaN in a type that has no infinity
	hasInfinity           bool
}

// minifloatOf describes t, or returns the zero minifloat if t is not a float of 8 or 16 bits.
func minifloatOf(t tensor.Type) minifloat {
	switch t {
	case tensor.Float16:
		return minifloat{16, 10, 15, 0x7bff, true}
	case tensor.BFloat16:
		return minifloat{16, 7, 127, 0x7f7f, true}
	case tensor.Float8E4M3:
		return minifloat{8, 3, 7, 0x7e, false}
	case tensor.Float8E5M2:
		return minifloat{8, 2, 15, 0x7b, true}
	}
	return minifloat{}
}

func (f *minifloat) sign() uint32 { return 1 << (f.width - 1) }

// decode converts a code to float32, which is exact. A NaN becomes a quiet NaN.
func (f *minifloat) decode(code uint32) float32 {
	magnitude := code & (f.sign() - 1)
	shift := 23 - f.mantissa
	bits := magnitude<<shift + (127-f.bias)<<23
	switch {
	case magnitude > f.largest && !f.hasInfinity:
		bits = infinityBits | quietBit
	case magnitude == f.largest+1:
		bits = infinityBits
	case magnitude > f.largest:
		bits = infinityBits | quietBit | magnitude<<shift
	case magnitude < 1<<f.mantissa && f.bias != 127:
		bits = math.Float32bits(float32(magnitude) * math.Float32frombits((128-f.bias-f.mantissa)<<23))
	}
	return math.Float32frombits(bits | code&f.sign()<<(32-f.width))
}

// encode rounds to nearest even. What does not fit becomes infinity, or NaN if there is none.
func (f *minifloat) encode(x float32) (code uint32, fits bool) {
	bits := math.Float32bits(x)
	shift := 23 - f.mantissa
	sign, magnitude := bits&signBit>>(32-f.width), bits&^signBit
	switch {
	case magnitude > infinityBits:
		return sign | (f.largest + 1) | (magnitude|quietBit)>>shift&(1<<f.mantissa-1), true
	case magnitude == infinityBits:
		return sign | (f.largest + 1), f.hasInfinity
	case magnitude < (128-f.bias)<<23 && f.bias != 127:
		// The result is subnormal. Add a power of two whose last mantissa bit is worth the smallest subnormal: the
		// addition then does the rounding, and leaves the code in the low bits.
		anchor := (128 - f.bias + shift) << 23
		return sign | (math.Float32bits(math.Float32frombits(magnitude)+math.Float32frombits(anchor)) - anchor), true
	}
	code = (magnitude - (127-f.bias)<<23 + 1<<(shift-1) - 1 + magnitude>>shift&1) >> shift
	return sign | min(code, f.largest+1), code <= f.largest
}

// round gives the nearest value of the type. The zero minifloat leaves x as it is.
func (f *minifloat) round(x float32) float32 {
	if f.width == 0 {
		return x
	}
	code, _ := f.encode(x)
	return f.decode(code)
}

// narrowToOdd converts x to float32 by rounding to odd: it truncates, and sets the last bit if anything was lost.
// Rounding that result to a shorter float gives the same as rounding x directly, which avoids the error of rounding
// twice.
func narrowToOdd(x float64) float32 {
	near := float32(x)
	if float64(near) == x || x != x {
		return near
	}
	bits := math.Float32bits(near)
	if math.Abs(float64(near)) > math.Abs(x) {
		bits--
	}
	return math.Float32frombits(bits | 1)
}
