package kernels

import "math"

// SummarizeColumns describes the first len(dst) columns of x, whose rows start every stride values. The last row need
// hold only those columns. Each column is accumulated in float64, from its first value to its last.
func SummarizeColumns(dst []Summary, x []float32, stride int) { summarizeColumns(dst, x, stride) }

// SummarizeColumns64 is SummarizeColumns for float64.
func SummarizeColumns64(dst []Summary, x []float64, stride int) { summarizeColumns(dst, x, stride) }

func summarizeColumns[T float](dst []Summary, x []T, stride int) {
	rows := (len(x) + stride - len(dst)) / stride
	if rows == 0 || vectorPart(len(dst), sumLanes) == 0 {
		for i := range dst {
			dst[i] = summarizeColumn(x, i, rows, stride)
		}
		return
	}
	var totals struct{ sum, low, high, zeros, squares partialSums }
	for next := 0; next < len(dst); next += sumLanes {
		first := min(next, len(dst)-sumLanes) // the last step may repeat some columns
		byWidth[T](summarizeColumnsFloat32, summarizeColumnsFloat64).run(&arguments{
			dst: address(totals.sum[:]), src: address(x[first:]), n: rows, group: stride,
			constants: constants{math.Float64bits(float64(rows))},
		})
		for lane, sum := range totals.sum {
			if !isFinite(sum) {
				dst[first+lane] = summarizeColumn(x, first+lane, rows, stride)
				continue
			}
			dst[first+lane] = Summary{
				Count: int64(rows), Zeros: int64(totals.zeros[lane]), Sum: sum, SquaredDeviations: totals.squares[lane],
				Min: unsignedZero(totals.low[lane]), Max: unsignedZero(totals.high[lane]),
			}
		}
	}
}

func summarizeColumn[T float](x []T, column, rows, stride int) Summary {
	s := Summary{Min: math.Inf(1), Max: math.Inf(-1)}
	for row := range rows {
		s.Sum += s.include(float64(x[row*stride+column]))
	}
	s.NaN = int64(rows) - s.Count - s.PosInf - s.NegInf
	s.Min, s.Max = unsignedZero(s.Min), unsignedZero(s.Max)
	mean := s.Sum / float64(s.Count)
	for row := range rows {
		if v := float64(x[row*stride+column]); isFinite(v) {
			s.SquaredDeviations += square(v - mean)
		}
	}
	return s
}
