package kernels

import (
	"math"

	"github.com/tproc/tproc/tensor"
)

// Replacements are the elements that take the place of the values that are not finite.
type Replacements struct{ NaN, PosInf, NegInf []byte }

// NanToNum replaces NaN and the infinities among elements of the float type t, as np.nan_to_num does. dst may be src.
func NanToNum(t tensor.Type, dst, src []byte, with Replacements) {
	dst = dst[:len(src)]
	e := elementOf(t)
	top := e.mini.largest
	if e.mini.hasInfinity {
		top++
	}
	switch e.storage {
	case storedMini8:
		replaceNonfinite(nanToNum8, dst, src, with, uint8(e.mini.largest), uint8(top))
	case storedMini16:
		replaceNonfinite(nanToNum16, dst, src, with, uint16(e.mini.largest), uint16(top))
	case storedFloat32:
		replaceNonfinite[uint32](nanToNum32, dst, src, with, infinityBits-1, infinityBits)
	case storedFloat64:
		infinity := math.Float64bits(math.Inf(1))
		replaceNonfinite(nanToNum64, dst, src, with, infinity-1, infinity)
	}
}

// replaceNonfinite works on the bits of floats. Without its sign, a code above largest is not finite, and one above top is NaN.
func replaceNonfinite[Code uint8 | uint16 | uint32 | uint64](k kernel, dst, src []byte, with Replacements, largest, top Code) {
	nan, positive, negative := view[Code](with.NaN)[0], view[Code](with.PosInf)[0], view[Code](with.NegInf)[0]
	in, out := view[Code](src), view[Code](dst)
	done := vectorPart(len(in), vectorStep)
	if done > 0 {
		codes := constants{uint64(nan), uint64(positive), uint64(negative), uint64(largest), uint64(top)}
		k.run(&arguments{dst: address(dst), src: address(src), n: done, constants: codes})
	}
	allButSign := ^Code(0) >> 1
	for i := done; i < len(in); i++ {
		switch code := in[i]; {
		case code&allButSign <= largest:
			out[i] = code
		case code&allButSign > top:
			out[i] = nan
		case code <= allButSign:
			out[i] = positive
		default:
			out[i] = negative
		}
	}
}
