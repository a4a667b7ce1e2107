package kernels

import (
	"math"

	"github.com/tproc/tproc/tensor"
)

// applyPlain casts the elements [start, end) in plain Go, which defines the result. It first widens them to 64 bits,
// which is exact.
func (c *Cast) applyPlain(dst, src []byte, start, end int) (bad int) {
	var buffer [256]uint64
	for ; start < end; start += len(buffer) {
		n := min(len(buffer), end-start)
		in := src[start*c.from.Size():][:n*c.from.Size()]
		out := dst[start*c.to.Size():][:n*c.to.Size()]
		switch {
		case c.from.IsFloat():
			bad = c.fromFloats(out, widenFloats(view[float64](buffer[:n]), in, &c.from))
		case c.from.storage == storedUint64:
			bad = fromIntegers(c, out, view[uint64](in), view[float64](buffer[:n]))
		default:
			bad = fromIntegers(c, out, widenIntegers(view[int64](buffer[:n]), in, &c.from), view[float64](buffer[:n]))
		}
		if bad >= 0 {
			return start + bad
		}
	}
	return -1
}

func convert[To, From number](dst []To, src []From) {
	dst = dst[:len(src)]
	for i, v := range src {
		dst[i] = To(v)
	}
}

func widenFloats(buffer []float64, src []byte, from *element) []float64 {
	switch from.storage {
	case storedMini8:
		decodeMinifloats(buffer, src, &from.mini)
	case storedMini16:
		decodeMinifloats(buffer, view[uint16](src), &from.mini)
	case storedFloat32:
		convert(buffer, view[float32](src))
	default:
		return view[float64](src)
	}
	return buffer
}

func decodeMinifloats[To float, Code uint8 | uint16](dst []To, src []Code, f *minifloat) {
	for i, code := range src {
		dst[i] = To(f.decode(uint32(code)))
	}
}

func widenIntegers(buffer []int64, src []byte, from *element) []int64 {
	switch from.storage {
	case storedBool:
		toBools(buffer, src)
	case storedInt8:
		convert(buffer, view[int8](src))
	case storedInt16:
		convert(buffer, view[int16](src))
	case storedInt32:
		convert(buffer, view[int32](src))
	case storedUint8:
		convert(buffer, src)
	case storedUint16:
		convert(buffer, view[uint16](src))
	case storedUint32:
		convert(buffer, view[uint32](src))
	default:
		return view[int64](src)
	}
	return buffer
}

func toBools[To integer, From number](dst []To, src []From) {
	for i, v := range src {
		var truth To
		if v != 0 {
			truth = 1
		}
		dst[i] = truth
	}
}

// fromIntegers casts widened integers. It may use spare as a buffer, and spare may be the same memory as src.
func fromIntegers[From int64 | uint64](c *Cast, dst []byte, src []From, spare []float64) (bad int) {
	switch c.to.storage {
	case storedBool:
		toBools(dst, src)
	case storedFloat32:
		convert(view[float32](dst), src)
	case storedFloat64:
		convert(view[float64](dst), src)
	case storedMini8, storedMini16:
		for i, v := range src {
			spare[i] = integerToOdd(v)
		}
		return c.fromFloats(dst, spare)
	case storedInt8, storedUint8:
		return narrowIntegers(c, dst, src)
	case storedInt16, storedUint16:
		return narrowIntegers(c, view[uint16](dst), src)
	case storedInt32, storedUint32:
		return narrowIntegers(c, view[uint32](dst), src)
	default:
		return narrowIntegers(c, view[uint64](dst), src)
	}
	return -1
}

// integerToOdd converts an integer to float64, rounding to odd if it does not fit exactly. See narrowToOdd.
func integerToOdd[From int64 | uint64](v From) float64 {
	const lost = 1<<11 - 1
	if math.Abs(float64(v)) >= 1<<53 {
		v = (v | (v&lost + lost)) &^ lost
	}
	return float64(v)
}

func narrowIntegers[To integer, From int64 | uint64](c *Cast, dst []To, src []From) (bad int) {
	least, greatest := c.to.bounds()
	low, high := From(0), From(greatest)
	if signed := ^From(0) < 0; signed {
		low, high = From(least), From(min(greatest, math.MaxInt64))
	}
	dst = dst[:len(src)]
	switch c.options.Overflow {
	case tensor.OverflowWrap:
		convert(dst, src)
	case tensor.OverflowSaturate:
		for i, v := range src {
			dst[i] = To(min(max(v, low), high))
		}
	default:
		for i, v := range src {
			if uint64(v-low) > uint64(high-low) {
				return i
			}
			dst[i] = To(v)
		}
	}
	return -1
}

func (c *Cast) fromFloats(dst []byte, src []float64) (bad int) {
	switch c.to.storage {
	case storedBool:
		toBools(dst, src)
	case storedFloat64:
		copy(view[float64](dst), src)
	case storedFloat32:
		return narrowFloats(view[float32](dst), src, c.options.Overflow)
	case storedMini8:
		return encodeMinifloats(dst, src, &c.to.mini, c.options.Overflow)
	case storedMini16:
		return encodeMinifloats(view[uint16](dst), src, &c.to.mini, c.options.Overflow)
	case storedInt8, storedUint8:
		return roundFloats(c, dst, src)
	case storedInt16, storedUint16:
		return roundFloats(c, view[uint16](dst), src)
	case storedInt32, storedUint32:
		return roundFloats(c, view[uint32](dst), src)
	default:
		return roundFloats(c, view[uint64](dst), src)
	}
	return -1
}

func narrowFloats(dst []float32, src []float64, overflow tensor.Overflow) (bad int) {
	const roundsToInfinity = 0x1.ffffffp127
	for i, v := range src {
		if math.Abs(v) >= roundsToInfinity && !math.IsInf(v, 0) {
			switch overflow {
			case tensor.OverflowSaturate:
				v = math.Copysign(math.MaxFloat32, v)
			case tensor.OverflowInf:
				v = math.Copysign(math.Inf(1), v)
			default:
				return i
			}
		}
		dst[i] = float32(v)
	}
	return -1
}

func encodeMinifloats[Code uint8 | uint16](dst []Code, src []float64, f *minifloat, overflow tensor.Overflow) (bad int) {
	for i, v := range src {
		code, fits := f.encode(narrowToOdd(v))
		if !fits && overflow != tensor.OverflowInf {
			if overflow != tensor.OverflowSaturate {
				return i
			}
			code--
		}
		dst[i] = Code(code)
	}
	return -1
}

func roundFloats[To integer](c *Cast, dst []To, src []float64) (bad int) {
	least, greatest := c.to.bounds()
	low, beyond := float64(least), 2*float64(greatest/2+1)
	even, away := c.options.Rounding == tensor.RoundEven, c.options.Rounding == tensor.RoundAway
	saturate, wrap := c.options.Overflow == tensor.OverflowSaturate, c.options.Overflow == tensor.OverflowWrap
	for i, v := range src {
		switch {
		case even:
			v = math.RoundToEven(v)
		case away:
			v = roundAway(v)
		default:
			v = math.Trunc(v)
		}
		switch {
		case v >= low && v < beyond && v < 0x1p63, wrap && math.Abs(v) < 0x1p63:
			dst[i] = To(int64(v))
		case v >= low && v < beyond:
			dst[i] = To(uint64(v))
		case wrap && v-v == 0:
			dst[i] = To(lowBits(v))
		case !saturate:
			return i
		case v < 0:
			dst[i] = To(least)
		case v > 0:
			dst[i] = To(greatest)
		default:
			dst[i] = 0
		}
	}
	return -1
}

// roundAway is math.Round without branches. It adds just under a half, because adding 0.5 would round up the largest
// float below 0.5.
func roundAway(v float64) float64 { return math.Trunc(v + math.Copysign(0.5-0x1p-54, v)) }

// lowBits gives v modulo 2^64, for a finite v of magnitude 2^53 or more.
func lowBits(v float64) uint64 {
	fraction, exponent := math.Frexp(v)
	return uint64(int64(fraction*(1<<53))) << (exponent - 53)
}
