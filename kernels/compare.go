package kernels

import (
	"math"
	"slices"
)

// Difference describes how one slice differs from another.
type Difference struct {
	Outside   int64 // pairs that are not close
	First     int   // the first of them, or -1
	NotFinite bool  // some value is NaN or infinite
	// The remaining fields cover only the pairs in which both values are finite.
	MaxError      float64
	MaxAt         int     // the first pair with MaxError, or -1 if that is zero
	SquaredError  float64 // the sum of (a-b)²
	SquaredSignal float64 // the sum of b²
}

// Compare compares a with b in float64, as np.isclose(a, b, rtol, atol, equal_nan=True) does. The tolerances must not
// be negative.
func Compare(a, b []float32, atol, rtol float64) Difference {
	return compare(a, b, tolerance{atol, rtol})
}

// Compare64 is Compare for float64.
func Compare64(a, b []float64, atol, rtol float64) Difference {
	return compare(a, b, tolerance{atol, rtol})
}

type tolerance struct{ absolute, relative float64 }

func (t tolerance) close(a, b float64) bool {
	if isFinite(a) && isFinite(b) && math.Abs(a-b) <= t.absolute+float64(t.relative*math.Abs(b)) {
		return true
	}
	return a == b || a != a && b != b
}

// The compare kernels write their partial sums to an array with these rows.
const (
	rowSquaredError = iota
	rowSquaredSignal
	rowMaxError
	rowClose
	comparisonRows
)

// compare works in chunks, because the kernels report no indices. Finding one then means searching only a single chunk.
func compare[T float](a, b []T, t tolerance) Difference {
	d := Difference{First: -1, MaxAt: -1}
	for start := 0; start < len(a); start += SumChunk {
		end := min(start+SumChunk, len(a))
		chunk := compareChunk(a[start:end], b[start:end], t)
		if chunk.Outside > 0 && d.First < 0 {
			for d.First = start; t.close(float64(a[d.First]), float64(b[d.First])); {
				d.First++
			}
		}
		if chunk.MaxError > d.MaxError {
			d.MaxError, d.MaxAt = chunk.MaxError, start
		}
		d.Outside += chunk.Outside
		d.NotFinite = d.NotFinite || chunk.NotFinite
		d.SquaredError += chunk.SquaredError
		d.SquaredSignal += chunk.SquaredSignal
	}
	for ; d.MaxAt >= 0; d.MaxAt++ {
		if x, y := float64(a[d.MaxAt]), float64(b[d.MaxAt]); math.Abs(x-y) == d.MaxError && isFinite(x) && isFinite(y) {
			break
		}
	}
	return d
}

// compareChunk fills in all of a Difference but First and MaxAt.
func compareChunk[T float](a, b []T, t tolerance) (d Difference) {
	var rows [comparisonRows]partialSums
	done := vectorPart(len(a), sumLanes)
	if done > 0 {
		args := arguments{
			dst: address(rows[0][:]), first: address(a), second: address(b), n: done,
			constants: constants{math.Float64bits(t.absolute), math.Float64bits(t.relative)},
		}
		// Try the faster kernel, which assumes finite values. A sum that is not finite shows that the assumption was
		// wrong.
		byWidth[T](compareFiniteFloat32, compareFiniteFloat64).run(&args)
		if !isFinite(rows[rowSquaredError].total()) {
			byWidth[T](compareFloat32, compareFloat64).run(&args)
			d.NotFinite = anyNotFinite(a[:done]) || anyNotFinite(b[:done])
		}
		d.Outside = int64(done) - int64(rows[rowClose].total())
		for _, v := range rows[rowMaxError] {
			d.MaxError = greater(v, d.MaxError)
		}
	}
	for i := done; i < len(a); i++ {
		x, y := float64(a[i]), float64(b[i])
		if !t.close(x, y) {
			d.Outside++
		}
		if isFinite(x) && isFinite(y) {
			d.MaxError = greater(math.Abs(x-y), d.MaxError)
			rows[rowSquaredError][uint(i)%sumLanes] += square(x - y)
			rows[rowSquaredSignal][uint(i)%sumLanes] += square(y)
		} else {
			d.NotFinite = true
		}
	}
	d.SquaredError = rows[rowSquaredError].total()
	d.SquaredSignal = rows[rowSquaredSignal].total()
	return d
}

func anyNotFinite[T float](x []T) bool {
	return slices.ContainsFunc(x, func(v T) bool { return !isFinite(float64(v)) })
}
