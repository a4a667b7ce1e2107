package kernels

import (
	"math"

	"github.com/tproc/tproc/tensor"
)

// Clip limits elements of the numeric type t, as np.clip does. Each of low and high is one element
// other than NaN, or nil for no limit; high wins if they cross. NaN stays, and dst may be src.
func Clip(t tensor.Type, dst, src, low, high []byte) {
	dst = dst[:len(src)]
	switch e := elementOf(t); e.storage {
	case storedInt8:
		clipNumbers[int8](clipInt8, dst, src, low, high, math.MinInt8, math.MaxInt8)
	case storedInt16:
		clipNumbers[int16](clipInt16, dst, src, low, high, math.MinInt16, math.MaxInt16)
	case storedInt32:
		clipNumbers[int32](clipInt32, dst, src, low, high, math.MinInt32, math.MaxInt32)
	case storedInt64:
		clipNumbers[int64](noKernel, dst, src, low, high, math.MinInt64, math.MaxInt64)
	case storedUint8, storedBool:
		clipNumbers[uint8](clipUint8, dst, src, low, high, 0, math.MaxUint8)
	case storedUint16:
		clipNumbers[uint16](clipUint16, dst, src, low, high, 0, math.MaxUint16)
	case storedUint32:
		clipNumbers[uint32](clipUint32, dst, src, low, high, 0, math.MaxUint32)
	case storedUint64:
		clipNumbers[uint64](noKernel, dst, src, low, high, 0, math.MaxUint64)
	case storedFloat32:
		clipNumbers(clipFloat32, dst, src, low, high, float32(math.Inf(-1)), float32(math.Inf(1)))
	case storedFloat64:
		clipNumbers(clipFloat64, dst, src, low, high, math.Inf(-1), math.Inf(1))
	case storedMini8:
		clipMinifloats[uint8](clipMini8, dst, src, low, high, &e.mini)
	case storedMini16:
		clipMinifloats[uint16](clipMini16, dst, src, low, high, &e.mini)
	}
}

// clamp limits v to [low, high]. A NaN passes through, and a zero keeps its sign even if a limit is the zero of the
// other sign.
func clamp[T number](v, low, high T) T { return lesser(high, greater(low, v)) }

func limitOr[T number](limit []byte, none T) T {
	if len(limit) == 0 {
		return none
	}
	return view[T](limit)[0]
}

// repeated fills a 64-bit kernel constant with copies of v.
func repeated[T number](v T) uint64 {
	var word [1]uint64
	for i := range view[T](word[:]) {
		view[T](word[:])[i] = v
	}
	return word[0]
}

func clipNumbers[T number](k kernel, dst, src, lowLimit, highLimit []byte, least, greatest T) {
	low, high := limitOr(lowLimit, least), limitOr(highLimit, greatest)
	done := 0
	if n := vectorPart(len(src), 4*vectorStep); n > 0 && k != noKernel {
		k.run(&arguments{dst: address(dst), src: address(src), n: n / 4, constants: constants{repeated(low), repeated(high)}})
		done = n
	}
	out := view[T](dst[done:])
	for i, v := range view[T](src[done:]) {
		out[i] = clamp(v, low, high)
	}
}

func clipMinifloats[Code uint8 | uint16](k kernel, dst, src, lowLimit, highLimit []byte, f *minifloat) {
	sign := Code(f.sign())
	top := Code(f.largest)
	if f.hasInfinity {
		top++
	}
	// rank maps a sign-and-magnitude code to an integer that sorts as its value does.
	rank := func(code Code) int32 {
		if code&sign != 0 {
			return -int32(code &^ sign)
		}
		return int32(code)
	}
	low, high := limitOr(lowLimit, sign|top), limitOr(highLimit, top)
	if rank(low) > rank(high) {
		low = high
	}
	in, out := view[Code](src), view[Code](dst)
	done := vectorPart(len(in), vectorStep)
	if done > 0 {
		limits := constants{uint64(low), uint64(high), uint64(rank(low)), uint64(rank(high)), uint64(top)}
		k.run(&arguments{dst: address(dst), src: address(src), n: done, constants: limits})
	}
	for i := done; i < len(in); i++ {
		switch code := in[i]; {
		case code&^sign <= top && rank(code) < rank(low):
			out[i] = low
		case code&^sign <= top && rank(code) > rank(high):
			out[i] = high
		default:
			out[i] = code
		}
	}
}
