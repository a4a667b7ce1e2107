package kernels

import (
	"fmt"
	"math"

	"github.com/tproc/tproc/tensor"
)

// QuantSpec says how values become codes.
type QuantSpec struct {
	Code      tensor.Type     // an integer of 4, 8 or 16 bits, or a float8
	Symmetric bool            // float8 codes must be
	Rounding  tensor.Rounding // even (the default) or away; float8 codes always round to even
	// Divisor, if set, replaces the largest code in a symmetric scale.
	Divisor float32
	// Precision, if set, is the float type that scales and quotients are rounded to.
	// Its epsilon replaces a zero scale.
	Precision tensor.Type
}

// Quantizer finds scales and zero points, and turns values into codes.
type Quantizer struct {
	code            element
	precision       minifloat
	symmetric, away bool
	least, greatest float32 // codes
	middle          float32 // the symmetric zero point
	divisor         float32
	emptyScale      float32 // replaces a zero scale
	calibrate       kernel
	apply           groupKernels
}

// NewQuantizer checks spec and prepares its kernels.
func NewQuantizer(spec QuantSpec) (*Quantizer, error) {
	if err := spec.check(); err != nil {
		return nil, err
	}
	least, greatest := spec.Code.Range()
	q := &Quantizer{
		code: elementOf(spec.Code), precision: minifloatOf(spec.Precision),
		symmetric: spec.Symmetric, away: spec.Rounding == tensor.RoundAway && spec.Code.IsInteger(),
		least: float32(least), greatest: float32(greatest), emptyScale: 1,
	}
	if least == 0 {
		q.middle = (q.greatest + 1) / 2
	}
	switch {
	case spec.Divisor != 0:
		q.divisor = spec.Divisor
	case spec.Symmetric:
		q.divisor = q.greatest - q.middle
	default:
		q.divisor = q.greatest - q.least
	}
	if spec.Precision == tensor.Float32 {
		q.emptyScale = 0x1p-23
	} else if !spec.Precision.IsZero() {
		q.emptyScale = 1 / float32(int(1)<<q.precision.mantissa)
	}
	q.chooseKernels(spec.Precision)
	return q, nil
}

func (s QuantSpec) check() error {
	isCode := s.Code.IsInteger() && s.Code.Size() <= 2 || s.Code.IsFloat() && s.Code.Size() == 1
	switch {
	case !isCode:
		return fmt.Errorf("cannot quantize to %v; codes are integers of 4, 8 or 16 bits, or float8", s.Code)
	case s.Code.IsFloat() && !s.Symmetric:
		return fmt.Errorf("%v codes have no zero point, so they are always symmetric", s.Code)
	case s.Rounding != "" && s.Rounding != tensor.RoundEven && s.Rounding != tensor.RoundAway:
		return fmt.Errorf("cannot quantize with rounding %q; use even or away", s.Rounding)
	case !s.Precision.IsZero() && (!s.Precision.IsFloat() || s.Precision.Size() != 2 && s.Precision.Size() != 4):
		return fmt.Errorf("cannot keep scales as %v; cast to float16, bfloat16 or float32 first", s.Precision)
	case !s.Symmetric && (s.Divisor != 0 || !s.Precision.IsZero()):
		return fmt.Errorf("a divisor or a precision needs symmetric %v codes", s.Code)
	case !(s.Divisor >= 0 && s.Divisor <= math.MaxFloat32):
		return fmt.Errorf("the divisor is %v; it must be positive and finite", s.Divisor)
	}
	return nil
}

// chooseKernels leaves to plain Go the combinations that no checkpoint scheme has.
func (q *Quantizer) chooseKernels(precision tensor.Type) {
	var byPrecision [3]groupKernels
	switch {
	case q.code.Type == tensor.Float8E4M3:
		byPrecision = [3]groupKernels{
			{quantizeE4M3, quantizeE4M3Each},
			{quantizeE4M3Float16, quantizeE4M3Float16Each},
			{quantizeE4M3BFloat16, quantizeE4M3BFloat16Each},
		}
	case q.code.Type == tensor.Float8E5M2:
		byPrecision[0] = groupKernels{quantizeE5M2, quantizeE5M2Each}
	case q.code.Size() == 2 && q.away:
		byPrecision[0] = groupKernels{quantizeInt16Away, quantizeInt16AwayEach}
	case q.code.Size() == 2:
		byPrecision[0] = groupKernels{quantizeInt16, quantizeInt16Each}
	case q.away:
		byPrecision[0] = groupKernels{quantizeInt8Away, quantizeInt8AwayEach}
	default:
		byPrecision = [3]groupKernels{
			{quantizeInt8, quantizeInt8Each},
			{quantizeInt8Float16, quantizeInt8Float16Each},
			{quantizeInt8BFloat16, quantizeInt8BFloat16Each},
		}
	}
	switch {
	case precision == tensor.Float16:
		q.apply, q.calibrate = byPrecision[1], calibrateFloat16
	case precision == tensor.BFloat16:
		q.apply, q.calibrate = byPrecision[2], calibrateBFloat16
	case q.symmetric:
		q.apply, q.calibrate = byPrecision[0], calibrateSymmetric
	default:
		q.apply, q.calibrate = byPrecision[0], calibrateAsymmetric
	}
}

// Apply writes the code of each x[i], by scale[i/group] and zero[i/group], as an element of the code's
// container type. Scales are positive and finite. A nil zero is all zero, and float8 codes ignore it.
// It returns the index of the first NaN, and then dst is unspecified; else -1.
func (q *Quantizer) Apply(dst []byte, x, scale, zero []float32, group int) (nan int) {
	g := groups[float32]{scale, zero, group}
	done, flagged := q.apply.run(dst, q.code.Size(), x, g, floatConstants(q.least, q.greatest))
	if flagged {
		done = 0
	}
	if q.code.Size() == 1 {
		return quantizePlain(q, dst, x, g, done)
	}
	return quantizePlain(q, view[uint16](dst), x, g, done)
}

func quantizePlain[Code uint8 | uint16](q *Quantizer, dst []Code, x []float32, g groups[float32], i int) (nan int) {
	rounded, float8 := q.precision.width != 0, q.code.IsFloat()
	for index := i / g.size; i < len(x); index++ {
		scale, zero, end := g.run(index, i, len(x))
		for ; i < end; i++ {
			v := x[i] / scale
			if rounded {
				v = q.precision.round(v)
			}
			switch {
			case v != v:
				return i
			case float8:
				code, _ := q.code.mini.encode(q.clamp(v))
				dst[i] = Code(code)
			case q.away:
				dst[i] = Code(int32(q.clamp(float32(roundAway(float64(v))) + zero)))
			default:
				dst[i] = Code(int32(q.clamp(roundEven(v) + zero)))
			}
		}
	}
	return -1
}

func (q *Quantizer) clamp(v float32) float32 { return clamp(v, q.least, q.greatest) }

// roundEven is exact below 2^22, and larger values stay beyond every code.
func roundEven(v float32) float32 {
	const anchor = 0x1.8p23 // its last place is 1
	return float32(v+anchor) - anchor
}
