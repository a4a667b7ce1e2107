package decimal

import (
	"math/bits"
	"sync"

	"github.com/tproc/tproc/tensor"
)

// floatType describes the bits of a floating-point type.
type floatType struct {
	sign          uint   // the position of the sign bit
	mantissa      uint   // how many bits it has
	leastExponent int    // the least subnormal is 2 to this power
	largest       uint64 // the bits of the largest finite value
	// guard keeps a decimal away from the midpoint between two floats, by 2^-guard of the midpoint's distance.
	// Readers round text to a wider float first, which could land on the midpoint, and then round the wrong way.
	guard uint

	prepare sync.Once
	scales  []scale
	// For the types of 8 and 16 bits:
	tabulate sync.Once
	texts    []entry
}

const (
	// Types narrower than float32 may be read through float32, as PyTorch and ml_dtypes convert them.
	// Their guard is this less their mantissa.
	throughSingle = 23
	// A float32 is read through float64. This leaves four of its steps, since pandas' default parser can be a few off.
	throughDouble = 52 - 23 - 3
	noGuard       = 63
)

var (
	float8E4M3 = floatType{sign: 7, mantissa: 3, leastExponent: -9, largest: 0x7e, guard: throughSingle - 3}
	float8E5M2 = floatType{sign: 7, mantissa: 2, leastExponent: -16, largest: 0x7b, guard: throughSingle - 2}
	float16    = floatType{sign: 15, mantissa: 10, leastExponent: -24, largest: 0x7bff, guard: throughSingle - 10}
	bfloat16   = floatType{sign: 15, mantissa: 7, leastExponent: -133, largest: 0x7f7f, guard: throughSingle - 7}
	single     = floatType{sign: 31, mantissa: 23, leastExponent: -149, largest: 0x7f7fffff, guard: throughDouble}
	double     = floatType{sign: 63, mantissa: 52, leastExponent: -1074, largest: 0x7fefffffffffffff, guard: noGuard}
)

// stripLength is how many floats go through each step of printing before the next step starts. Each step is a long
// chain of multiplications, and in a short loop the processor overlaps those of several floats.
const stripLength = 64

func (f *floatType) print32(text, elements []byte, at Position) int {
	return printFloats(f, text, tensor.As[uint32](elements), at)
}

func (f *floatType) print64(text, elements []byte, at Position) int {
	return printFloats(f, text, tensor.As[uint64](elements), at)
}

// printFloats is Printer.Print for the bits of some floats.
func printFloats[T unsigned](f *floatType, text []byte, patterns []T, at Position) (n int) {
	f.prepare.Do(func() { f.scales = f.newScales() })
	var room [stripLength]number
	for len(patterns) > 0 {
		strip := room[:min(len(patterns), stripLength)]
		decode(f, strip, patterns)
		shorten(strip)
		spell(strip)
		var length int
		length, at = putNumbers(text[n:], strip, at)
		n += length
		patterns = patterns[len(strip):]
	}
	return n
}

// number is a float on its way to text.
type number struct {
	negative uint8 // 0 or 1
	class    class
	// digits is the float's significand after decode, and its value in units of the scale after shorten.
	digits uint64
	scale  *scale
	spelling
}

// class says how a number is written.
type class uint8

const (
	general class = iota
	whole         // its digits are its value
	infinite
	notANumber
)

// decode fills in numbers from the bits of floats.
func decode[T unsigned](f *floatType, strip []number, patterns []T) {
	sign, mantissa := f.sign&63, f.mantissa&63 // the masks spare the shifts a check
	powerOfTwo, magnitudes := uint64(1)<<mantissa, uint64(1)<<sign-1
	for i, signed := range patterns[:len(strip)] {
		x := &strip[i]
		pattern := uint64(signed) & magnitudes
		x.negative = uint8(oneIf(pattern != uint64(signed)))
		// Subnormals have no implicit bit, and the same exponent as the least normal floats.
		steps := max(pattern>>mantissa, 1) - 1
		digits, exponent := pattern-steps<<mantissa, f.leastExponent+int(steps)
		if pattern > f.largest || bits.TrailingZeros64(digits)+exponent >= 0 || pattern == 0 {
			x.digits, x.class = f.classify(pattern, digits, exponent)
			if x.class != general {
				continue
			}
		}
		x.digits, x.class = digits, general
		x.scale = &f.scales[2*int(steps)+oneIf(digits == powerOfTwo)]
	}
}

// classify gives the class of a float that has no fraction, digits * 2^exponent, and its value if that is whole.
func (f *floatType) classify(pattern, digits uint64, exponent int) (uint64, class) {
	switch {
	case pattern > f.largest && digits == 1<<f.mantissa:
		return 0, infinite
	case pattern > f.largest:
		return 0, notANumber
	case exponent < 0:
		return digits >> -exponent, whole
	case bits.Len64(digits)+exponent < 64 && digits<<exponent < 1e16:
		return digits << exponent, whole
	}
	return 0, general
}
