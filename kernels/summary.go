package kernels

import "math"

// Summary describes a slice of values.
type Summary struct {
	// Count is the number of finite values, including Zeros. Count, NaN, PosInf and NegInf add up to the slice's
	// length.
	Count, Zeros, NaN, PosInf, NegInf int64
	// These fields cover only the finite values. If there are none, Min is +Inf and Max is -Inf. SquaredDeviations is
	// the sum of (x - mean)², with the mean of this slice.
	Min, Max, Sum, SquaredDeviations float64
}

// Summarize describes x, accumulating in float64 in one fixed order.
func Summarize(x []float32) Summary { return summarize(x) }

// Summarize64 is Summarize for float64.
func Summarize64(x []float64) Summary { return summarize(x) }

// The summarize kernels write their partial results to an array with these rows. They fill every lane of rowSum, and as
// many lanes of the other rows as the tier's vectors have.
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
		// Try the faster kernel, which assumes finite values. A sum that is not finite shows that the assumption was
		// wrong.
		byWidth[T](summarizeFiniteFloat32, summarizeFiniteFloat64).run(&a)
		if isFinite(rows[rowSum].total()) {
			rows[rowFinite][0] = float64(done)
		} else {
			byWidth[T](summarizeFloat32, summarizeFloat64).run(&a)
		}
		for i := range sumLanes {
			s.Min, s.Max = lesser(rows[rowMin][i], s.Min), greater(rows[rowMax][i], s.Max)
		}
		s.Count = int64(rows[rowFinite].total())
		s.Zeros = int64(rows[rowZeros].total())
		s.PosInf = int64(rows[rowPosInf].total())
		s.NegInf = int64(rows[rowNegInf].total())
	}
	for i, value := range x[done:] {
		rows[rowSum][uint(i)%sumLanes] += s.include(float64(value))
	}
	s.NaN = int64(len(x)) - s.Count - s.PosInf - s.NegInf
	s.Min = unsignedZero(s.Min)
	s.Max = unsignedZero(s.Max)
	s.Sum = rows[rowSum].total()
	if s.Count > 0 {
		s.SquaredDeviations = squaredDeviations(x, s.Sum/float64(s.Count))
	}
	return s
}

// include updates the extremes and all the counts but NaN. It returns what v adds to the sum.
func (s *Summary) include(v float64) float64 {
	switch {
	case isFinite(v):
		s.Count++
		if v == 0 {
			s.Zeros++
		}
		s.Min, s.Max = lesser(v, s.Min), greater(v, s.Max)
		return v
	case v > 0:
		s.PosInf++
	case v < 0:
		s.NegInf++
	}
	return 0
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
