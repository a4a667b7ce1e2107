package kernels

import "math"

// SumChunk fixes the order of SumSquares: the sum of a long row equals the sums of its runs of SumChunk values,
// added from first to last. A caller that cannot hold a row gets the same bits that way.
const SumChunk = 4096

// partialSums fixes the order of a sum on every tier: value i goes to lane i%sumLanes.
type partialSums [sumLanes]float64

func (p *partialSums) total() float64 {
	quarter := func(i int) float64 { return (p[i] + p[i+8]) + (p[i+4] + p[i+12]) }
	return (quarter(0) + quarter(2)) + (quarter(1) + quarter(3))
}

// square is rounded before it is used, so that no processor fuses it with an addition.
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

// UnitRows divides each run of row values by its Euclidean norm, as DivideByNorm does. dst may be x.
func UnitRows(dst, x []float32, row int) { unitRows(dst, x, row) }

// UnitRows64 is UnitRows for float64.
func UnitRows64(dst, x []float64, row int) { unitRows(dst, x, row) }

func unitRows[T float](dst, x []T, row int) {
	if row < 2*sumLanes && vectorPart(len(x), sumLanes) > 0 {
		done := unitShortRows(dst, x, row)
		dst, x = dst[done:], x[done:]
	}
	for start := 0; start < len(x); start += row {
		values := x[start : start+row]
		divideByNorm(dst[start:], values, sumSquares(values))
	}
}

// unitShortRows gives each value its row's sum, so that vectors can span rows. It returns how many it did.
func unitShortRows[T float](dst, x []T, row int) (done int) {
	var buffer [stripLength / 2]float64
	batch := len(buffer) / (row * sumLanes) * row * sumLanes
	for ; done+batch <= len(x); done += batch {
		in, out, ordinary := x[done:done+batch], dst[done:done+batch], true
		for start := 0; start < batch; start += row {
			var sum float64
			if row < sumLanes {
				sum = sumFewSquares(in[start : start+row])
			} else {
				sum = sumSquares(in[start : start+row])
			}
			if sum == 0 {
				sum = 1
			}
			ordinary = ordinary && sum <= math.MaxFloat64
			for i := range buffer[start : start+row] {
				buffer[start+i] = sum
			}
		}
		if ordinary {
			a := arguments{dst: address(out), src: address(in), first: address(buffer[:]), n: batch}
			byWidth[T](divideByRootsFloat32, divideByRootsFloat64).run(&a)
			continue
		}
		for start := 0; start < batch; start += row {
			divideByNorm(out[start:], in[start:start+row], buffer[start])
		}
	}
	return done
}

// DivideByNorm writes x / sqrt(sumSquares), computed in float64 and then rounded.
// A zero sum copies x. dst may be x.
func DivideByNorm(dst, x []float32, sumSquares float64) { divideByNorm(dst, x, sumSquares) }

// DivideByNorm64 is DivideByNorm for float64.
func DivideByNorm64(dst, x []float64, sumSquares float64) { divideByNorm(dst, x, sumSquares) }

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
		// Processors disagree on the sign and payload of the NaNs that arise here.
		for i, v := range x {
			if dst[i] = T(float64(v) / norm); dst[i] != dst[i] {
				dst[i] = T(math.Float32frombits(infinityBits | quietBit))
			}
		}
	}
}
