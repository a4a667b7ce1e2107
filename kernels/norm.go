package kernels

import "math"

// SumChunk fixes the order in which SumSquares adds. It sums each run of SumChunk values, and then adds those sums from
// first to last. A caller that cannot hold a whole row gets the same bits by doing likewise.
const SumChunk = 4096

// partialSums makes the order of additions the same on every tier: value i is added to lane i%sumLanes, and total adds
// the lanes in a fixed order.
type partialSums [sumLanes]float64

func (p *partialSums) total() float64 {
	quarter := func(i int) float64 { return (p[i] + p[i+8]) + (p[i+4] + p[i+12]) }
	return (quarter(0) + quarter(2)) + (quarter(1) + quarter(3))
}

// square returns v*v. The conversion forces a rounding, so that the compiler cannot fuse the product with a later
// addition.
func square(v float64) float64 { return float64(v * v) }

// SumSquares adds the squares of x in float64, in one fixed order.
func SumSquares(x []float32) float64 { return sumSquares(x) }

// SumSquares64 is SumSquares for float64.
func SumSquares64(x []float64) float64 { return sumSquares(x) }

func sumSquares[T float](x []T) (sum float64) {
	for len(x) > 0 {
		if len(x) < sumLanes {
			return sum + sumFewSquares(x)
		}
		chunk := x[:min(len(x), SumChunk)]
		var sums partialSums
		done := vectorPart(len(chunk), sumLanes)
		if done > 0 {
			byWidth[T](sumSquaresFloat32, sumSquaresFloat64).run(&arguments{dst: address(sums[:]), src: address(chunk), n: done})
		}
		for i, v := range chunk[done:] {
			sums[uint(i)%sumLanes] += square(float64(v))
		}
		sum += sums.total()
		x = x[len(chunk):]
	}
	return sum
}

// sumFewSquares adds from first to last.
func sumFewSquares[T float](x []T) (sum float64) {
	for _, v := range x {
		sum += square(float64(v))
	}
	return sum
}

// UnitRows divides each run of row values by its Euclidean norm, as DivideByNorm64 does. dst must not overlap x.
func UnitRows(dst, x []float32, row int) { unitRows(dst, x, row) }

// UnitRows64 is UnitRows for float64.
func UnitRows64(dst, x []float64, row int) { unitRows(dst, x, row) }

func unitRows[T float](dst, x []T, row int) {
	const batchValues = 4096 // few enough to stay in the L1 cache between being summed and being divided
	var sums [256]float64
	// The kernels may read and write up to one vector step past the end of a row, so the last rows are left to
	// unitEachRow.
	for row <= batchValues/sumLanes && vectorPart(len(x)-sumLanes, 1) >= row {
		rows := min(len(sums), batchValues/row&^(sumLanes-1), (len(x)-sumLanes)/row)
		sumRows(sums[:rows], x, row)
		if norms.run(&arguments{dst: address(sums[:]), src: address(sums[:]), n: rows}) {
			unitEachRow(dst, x[:rows*row], row)
			clear(sums[:])
		} else {
			a := arguments{dst: address(dst[:len(x)]), src: address(x), first: address(sums[:]), n: rows, group: row}
			byWidth[T](divideRowsFloat32, divideRowsFloat64).run(&a)
		}
		dst, x = dst[rows*row:], x[rows*row:]
	}
	unitEachRow(dst, x, row)
}

// sumRows computes sumSquares for each short row of x. After those rows, x must have at least sumLanes more values.
func sumRows[T float](sums []float64, x []T, row int) {
	if row < sumLanes {
		// Summing four rows at a time hides the latency of each addition.
		i := 0
		for ; i+4 <= len(sums); i += 4 {
			a, b, c, d := x[i*row:][:row], x[(i+1)*row:][:row], x[(i+2)*row:][:row], x[(i+3)*row:][:row]
			var sumA, sumB, sumC, sumD float64
			for k := range a {
				sumA, sumB = sumA+square(float64(a[k])), sumB+square(float64(b[k]))
				sumC, sumD = sumC+square(float64(c[k])), sumD+square(float64(d[k]))
			}
			sums[i], sums[i+1], sums[i+2], sums[i+3] = sumA, sumB, sumC, sumD
		}
		for ; i < len(sums); i++ {
			sums[i] = sumFewSquares(x[i*row:][:row])
		}
		return
	}
	var masks [sumLanes]uint64
	whole := max(sumLanes, (row-1)&^(sumLanes-1))
	for lane := range row - whole {
		masks[lane] = math.MaxUint64
	}
	a := arguments{dst: address(sums), src: address(x), first: address(masks[:]), n: len(sums), group: row, step: whole}
	byWidth[T](sumRowSquaresFloat32, sumRowSquaresFloat64).run(&a)
}

func unitEachRow[T float](dst, x []T, row int) {
	for start := 0; start < len(x); start += row {
		values := x[start : start+row]
		divideByNorm(dst[start:], values, sumSquares(values))
	}
}

// DivideByNorm64 writes x / sqrt(sumSquares). If the sum is zero, it copies x. dst may be x.
func DivideByNorm64(dst, x []float64, sumSquares float64) { divideByNorm(dst, x, sumSquares) }

// divideByNorm divides in float64, and then rounds to T.
func divideByNorm[T float](dst, x []T, sumSquares float64) {
	dst = dst[:len(x)]
	norm := math.Sqrt(sumSquares)
	switch {
	case norm == 0:
		copy(dst, x)
	case norm <= math.MaxFloat64:
		done := vectorPart(len(x), sumLanes)
		if done > 0 {
			a := arguments{dst: address(dst), src: address(x), n: done, constants: constants{math.Float64bits(norm)}}
			byWidth[T](divideFloat32, divideFloat64).run(&a)
		}
		for i := done; i < len(x); i++ {
			dst[i] = T(float64(x[i]) / norm)
		}
	default:
		// Processors differ in the sign and payload of the NaNs that this division gives, so store a standard one.
		for i, v := range x {
			if dst[i] = T(float64(v) / norm); dst[i] != dst[i] {
				dst[i] = T(math.Float32frombits(infinityBits | quietBit))
			}
		}
	}
}
