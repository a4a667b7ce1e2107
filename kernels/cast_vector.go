package kernels

import (
	"math"

	"github.com/tproc/tproc/tensor"
)

// vectorRoute is a cast done by two vector kernels: decode converts to float32, and encode converts from it. If the
// source or the target is float32, that kernel is left out. A kernel flags a strip that it may have got wrong, and
// plain Go then redoes that strip.
type vectorRoute struct{ decode, encode leg }

// leg is one of the two kernels of a vectorRoute.
type leg struct {
	kernel    kernel
	constants constants
	// final means that the kernel's result is right even when it flags a strip, so the flag is ignored.
	final bool
}

func (r *vectorRoute) exists() bool {
	return r.decode.kernel != noKernel || r.encode.kernel != noKernel
}

func (l *leg) run(dst, src []byte, n int) (ok bool) {
	if l.kernel == noKernel {
		return true
	}
	return !l.kernel.run(&arguments{dst: address(dst), src: address(src), n: n, constants: l.constants}) || l.final
}

func (c *Cast) applyVector(dst, src []byte, n int) (bad int) {
	var strip []byte
	if c.route.decode.kernel != noKernel && c.route.encode.kernel != noKernel {
		var buffer [stripLength + cacheLineSlack]float32
		strip = view[byte](onCacheLine(buffer[:]))
	}
	for start := 0; start < n; start += stripLength {
		count := min(stripLength, n-start)
		in := src[start*c.from.Size():]
		middle := strip
		out := dst[start*c.to.Size():]
		if c.route.decode.kernel == noKernel {
			middle = in
		} else if c.route.encode.kernel == noKernel {
			middle = out
		}
		if c.route.decode.run(middle, in, count) && c.route.encode.run(out, middle, count) {
			continue
		}
		if bad := c.applyPlain(dst, src, start, start+count); bad >= 0 {
			return bad
		}
	}
	return -1
}

func (c *Cast) planRoute() vectorRoute {
	if c.from.storage == storedFloat64 && c.to.storage == storedBool {
		return vectorRoute{} // the smallest float64s would become 0 in float32, and so false
	}
	return vectorRoute{c.planDecode(), c.planEncode()}
}

func (c *Cast) planDecode() leg {
	switch c.from.Container() {
	case tensor.Bool:
		return leg{kernel: decodeBool}
	case tensor.Int8:
		return leg{kernel: decodeInt8}
	case tensor.Uint8:
		return leg{kernel: decodeUint8}
	case tensor.Int16:
		return leg{kernel: decodeInt16}
	case tensor.Uint16:
		return leg{kernel: decodeUint16}
	case tensor.Int32, tensor.Uint32:
		return leg{kernel: decodeInt32, constants: c.decodableIntegers()}
	case tensor.Int64, tensor.Uint64:
		return leg{kernel: decodeInt64, constants: c.decodableIntegers()}
	case tensor.Float8E4M3:
		return leg{kernel: decodeE4M3}
	case tensor.Float8E5M2:
		return leg{kernel: decodeE5M2}
	case tensor.Float16:
		return leg{kernel: decodeFloat16}
	case tensor.BFloat16:
		return leg{kernel: decodeBFloat16}
	case tensor.Float64:
		return leg{kernel: decodeFloat64, constants: constants{c.stickyBits()}}
	}
	return leg{}
}

// decodableIntegers returns the range of 32- and 64-bit integers that can go through float32 and still give the right
// result. The kernel flags any others.
func (c *Cast) decodableIntegers() constants {
	high := int64(1 << 24)
	if c.to.storage == storedFloat32 || c.to.storage == storedBool {
		high = min(1<<50, int64(math.MaxInt64)>>(64-c.from.Bits())) // up to here, the kernels round only once
	}
	if c.from.Kind() == tensor.KindUint {
		return constants{0, uint64(high)}
	}
	return constants{uint64(-high), uint64(high)}
}

// stickyBits returns a mask of the low bits of a float64. The kernel clears them, and sets the next higher bit if any
// was set. That rounds to odd: see narrowToOdd.
func (c *Cast) stickyBits() uint64 {
	switch {
	case c.to.storage == storedFloat32:
		return 0
	case c.to.IsFloat():
		return 1<<(53-16) - 1 // keep 16 bits, which float32 holds exactly even near the smallest bfloat16
	}
	return 1<<(53-24) - 1
}

func (c *Cast) planEncode() leg {
	var k kernel
	switch c.to.Type {
	case tensor.Bool:
		return leg{kernel: encodeBool}
	case tensor.Float32:
		return leg{}
	case tensor.Float64:
		return leg{kernel: encodeFloat64}
	case tensor.Float16:
		if c.alwaysFits() {
			return leg{kernel: encodeFittingFloat16}
		}
		k = encodeFloat16
	case tensor.BFloat16:
		if c.alwaysFits() {
			return leg{kernel: encodeFittingBFloat16}
		}
		k = encodeBFloat16
	case tensor.Float8E4M3:
		k = encodeE4M3
	case tensor.Float8E5M2:
		k = encodeE5M2
	default:
		return c.planEncodeInteger()
	}
	// The kernel replaces a magnitude that overflows with a constant: the largest finite value when saturating, and
	// otherwise the next step above it, which encodes as infinity or NaN.
	f := &c.to.mini
	saturate := c.options.Overflow == tensor.OverflowSaturate
	replacement := math.Float32bits(f.decode(f.largest))
	if !saturate {
		replacement += 1 << (23 - f.mantissa)
	}
	return leg{k, constants{uint64(replacement)}, saturate || c.options.Overflow == tensor.OverflowInf}
}

// alwaysFits reports whether a cast to a float can meet neither NaN nor overflow.
func (c *Cast) alwaysFits() bool {
	low, high := c.from.Range()
	_, largest := c.to.Range()
	return !c.from.IsFloat() && max(-low, high) <= largest
}

func (c *Cast) planEncodeInteger() leg {
	byRounding := [9][3]kernel{
		1: {encodeInt8Zero, encodeInt8Even, encodeInt8Away},
		2: {encodeInt16Zero, encodeInt16Even, encodeInt16Away},
		4: {encodeInt32Zero, encodeInt32Even, encodeInt32Away},
		8: {encodeInt64Zero, encodeInt64Even, encodeInt64Away},
	}[c.to.Size()]
	k := byRounding[0]
	switch c.options.Rounding {
	case tensor.RoundEven:
		k = byRounding[1]
	case tensor.RoundAway:
		k = byRounding[2]
	}
	limit := 0x1.fffffep30 // the kernels convert through int32
	if c.from.storage == storedFloat64 {
		limit = 1 << 21 // rounding to odd is safe only while float32 keeps two bits after the binary point
	}
	low, high := c.to.Range()
	if c.options.Overflow == tensor.OverflowWrap {
		low, high = -limit, limit // the store keeps the low bits
	}
	bounds := floatConstants(float32(max(low, -limit)), float32(min(high, limit)))
	return leg{k, bounds, c.options.Overflow == tensor.OverflowSaturate && high <= limit}
}

func floatConstants(values ...float32) (k constants) {
	for i, v := range values {
		k[i] = uint64(math.Float32bits(v))
	}
	return k
}
