package kernels

import (
	"fmt"
	"math"

	"github.com/tproc/tproc/tensor"
)

// QuantSpec says how values become codes.
type QuantSpec struct {
	Code      tensor.Type     // an integer of 4, 8 or 16 bits, or a float8
	Symmetric bool            // required for float8 codes
	Rounding  tensor.Rounding // even (the default) or away; float8 codes always round to even
	// Divisor, if set, replaces the largest code in a symmetric scale.
	Divisor float32
	// Precision, if set, is the float type that scales and quotients are rounded to. A scale of zero is then replaced
	// with that type's epsilon, instead of with 1.
	Precision tensor.Type
}

// Quantizer finds scales and zero points, and turns values into codes.
type Quantizer struct {
	code            element
	precision       minifloat
	symmetric, away bool
	least, greatest float32 // the range of the codes
	middle          float32 // the symmetric zero point
	divisor         float32
	emptyScale      float32 // replaces a zero scale
	calibrate       kernel
	apply           formatKernels
	counting        groupKernels // for float32s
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

// Container is the type in which the codes are written. It also holds every zero point.
func (q *Quantizer) Container() tensor.Type { return q.code.Container() }

// Apply quantizes each x[i] with scale[i/group] and zero[i/group], and writes the code as an element of the code's
// container type. The scales must be positive and finite. A nil zero means all zeros, and float8 codes ignore it.
//
// Apply returns -1, or the index of the first NaN, in which case dst is unspecified.
func (q *Quantizer) Apply(dst []byte, x, scale, zero []float32, group int) (nan int) {
	return q.ApplyFloats(dst, Float32s(x), scale, zero, group)
}

// Reads reports whether ApplyFloats has a vector kernel for a format. If not, it is faster to cast to float32 first.
func (q *Quantizer) Reads(f FloatFormat) bool { return q.apply[f].shared != noKernel }

// ApplyFloats is Apply for values in any FloatFormat.
func (q *Quantizer) ApplyFloats(dst []byte, x Floats, scale, zero []float32, group int) (nan int) {
	g := groups[float32]{scale, zero, group}
	done, flagged := q.apply[x.format].run(dst, q.code.Size(), x, g, floatConstants(q.least, q.greatest))
	if flagged {
		done = 0
	}
	_, nan = q.applyFrom(done, dst, x, g)
	return nan
}

// ApplyCounting is like Apply, and also counts the values that were clamped. x must have fewer than 2^31 values.
func (q *Quantizer) ApplyCounting(dst []byte, x, scale, zero []float32, group int) (clamped, nan int) {
	g := groups[float32]{scale, zero, group}
	values := Float32s(x)
	var counts laneCounts
	done, flagged := q.counting.runCounting(dst, q.code.Size(), values, g, floatConstants(q.least, q.greatest), &counts)
	if flagged {
		return q.applyFrom(0, dst, values, g)
	}
	clamped, nan = q.applyFrom(done, dst, values, g)
	for _, count := range counts {
		clamped += int(count)
	}
	return clamped, nan
}

// applyFrom quantizes the values from start on, in plain Go.
func (q *Quantizer) applyFrom(start int, dst []byte, x Floats, g groups[float32]) (clamped, nan int) {
	if start == x.Len() {
		return 0, -1
	}
	var strip plainStrip
	for nan = -1; nan < 0 && start < x.Len(); {
		values := x.from(start).widened(&strip)
		var count int
		if q.code.Size() == 1 {
			count, nan = quantizePlain(q, dst, values, g, start)
		} else {
			count, nan = quantizePlain(q, view[uint16](dst), values, g, start)
		}
		clamped += count
		start += len(values)
	}
	return clamped, nan
}

// quantizePlain quantizes x, which holds the values from index start on.
func quantizePlain[Code uint8 | uint16](q *Quantizer, dst []Code, x []float32, g groups[float32], start int) (clamped, nan int) {
	rounded, float8 := q.precision.width != 0, q.code.IsFloat()
	i, n := start, start+len(x)
	for index := i / g.size; i < n; index++ {
		scale, zero, end := g.run(index, i, n)
		for ; i < end; i++ {
			v := x[i-start] / scale
			if rounded {
				v = q.precision.round(v)
			}
			switch {
			case v != v:
				return clamped, i
			case float8:
			case q.away:
				v = float32(roundAway(float64(v))) + zero
			default:
				v = roundEven(v) + zero
			}
			inRange := q.clamp(v)
			if inRange != v {
				clamped++
			}
			if float8 {
				code, _ := q.code.mini.encode(inRange)
				dst[i] = Code(code)
			} else {
				dst[i] = Code(int32(inRange))
			}
		}
	}
	return clamped, -1
}

func (q *Quantizer) clamp(v float32) float32 { return clamp(v, q.least, q.greatest) }

// roundEven rounds to the nearest integer, with ties to even. It is exact below 2^22. Larger values may be slightly
// off, but are outside the range of every code anyway.
func roundEven(v float32) float32 {
	const anchor = 0x1.8p23 // float32 values near this are 1 apart, so adding it rounds to an integer
	return float32(v+anchor) - anchor
}
