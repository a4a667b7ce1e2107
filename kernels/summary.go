package kernels

import "math"

// Summary describes a slice of values.
type Summary struct {
	// Count is of the finite values, Zeros among them. Count, NaN, PosInf and NegInf add up to the length.
	Count, Zeros, NaN, PosInf, NegInf int64
	// These cover the finite values. With none, Min is +Inf and Max is -Inf.
	// SquaredDeviations is about the slice's own mean.
	Min, Max, Sum, SquaredDeviations float64
}

// Summarize describes x, accumulating in float64 in one fixed order.
func Summarize(x []float32) Summary { return summarize(x) }

// Summarize64 is Summarize for float64.
func Summarize64(x []float64) Summary { return summarize(x) }

// The rows that the summarize kernels write. They fill as many lanes as the tier has, and all of rowSum.
const (
	rowSum = iota
	rowMin
	rowMax
	rowFinite
	rowZeros
	rowPosInf
	rowNegInf
	summaryRows
)

func summarize[T float](x []T) Summary {
	s := Summary{Min: math.Inf(1), Max: math.Inf(-1)}
	var rows [summaryRows]partialSums
	done := vectorPart(len(x), sumLanes)
	if done > 0 {
		for i := range sumLanes {
			rows[rowMin][i], rows[rowMax][i] = s.Min, s.Max
		}
		a := arguments{dst: address(rows[0][:]), src: address(x), n: done}
		byWidth[T](summarizeFiniteFloat32, summarizeFiniteFloat64).run(&a)
		if isFinite(rows[rowSum].total()) {
			rows[rowFinite][0] = float64(done)
		} else {
			byWidth[T](summarizeFloat32, summarizeFloat64).run(&a)
		}
		for i := range sumLanes {
			s.Min, s.Max = lesser(rows[rowMin][i], s.Min), greater(rows[rowMax][i], s.Max)
		}
		s.Count, s.Zeros = int64(rows[rowFinite].total()), int64(rows[rowZeros].total())
		s.PosInf, s.NegInf = int64(rows[rowPosInf].total()), int64(rows[rowNegInf].total())
	}
	for i, value := range x[done:] {
		switch v := float64(value); {
		case isFinite(v):
			s.Count++
			if v == 0 {
				s.Zeros++
			}
			s.Min, s.Max = lesser(v, s.Min), greater(v, s.Max)
			rows[rowSum][uint(i)%sumLanes] += v
		case v > 0:
			s.PosInf++
		case v < 0:
			s.NegInf++
		}
	}
	s.NaN = int64(len(x)) - s.Count - s.PosInf - s.NegInf
	s.Min, s.Max, s.Sum = unsignedZero(s.Min), unsignedZero(s.Max), rows[rowSum].total()
	if s.Count > 0 {
		s.SquaredDeviations = squaredDeviations(x, s.Sum/float64(s.Count))
	}
	return s
}

func squaredDeviations[T float](x []T, mean float64) float64 {
	var sums partialSums
	done := vectorPart(len(x), sumLanes)
	if done > 0 {
		a := arguments{dst: address(sums[:]), src: address(x), n: done, constants: constants{math.Float64bits(mean)}}
		byWidth[T](deviateFloat32, deviateFloat64).run(&a)
	}
	for i, v := range x[done:] {
		if isFinite(float64(v)) {
			sums[uint(i)%sumLanes] += square(float64(v) - mean)
		}
	}
	return sums.total()
}

func isFinite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }
