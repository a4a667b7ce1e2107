package kernels

import (
	"math"

	"github.com/tproc/tproc/tensor"
)

// Factor is one factor of a low-rank update: Rank rows of Length values, which start Stride values apart. The update at
// [i, j] is the dot product of one factor's column i and the other's column j. So swapping the factors transposes it.
type Factor struct {
	Values               []float64
	Rank, Length, Stride int
}

// LowRank adds a scaled product of two factors to a matrix of float16, bfloat16, float32 or float64.
//
// It computes in float64. Each dot product starts from zero, and takes one fused multiply-add for each row of the
// factors, in order. It is multiplied by the scale and then added to the matrix, each with a rounding to float64, and
// the sum is rounded once to the result's type. A value of the matrix that is not finite stays as it is.
type LowRank struct {
	from, to widened
	vector   lowRankKernels
	options  LowRankOptions
}

// LowRankOptions are the settings of a LowRank.
type LowRankOptions struct {
	Scale float64
	// Unrounded makes the results float64s. Otherwise they have the type of the matrix.
	Unrounded bool
	// NarrowFactors promises that float32 holds every value of the factors. Their products are then exact, so plain Go can
	// do without math.FMA, which is very slow on a processor that lacks the instruction.
	NarrowFactors bool
}

// LowRankColumns is the fewest columns for which a LowRank uses vector instructions.
const LowRankColumns = vectorStep

// lowRankKernels take one row, and lowRankRows rows.
type lowRankKernels struct{ row, rows kernel }

// NewLowRank prepares for matrices of type t.
func NewLowRank(t tensor.Type, o LowRankOptions) *LowRank {
	from := widenedOf(t)
	if o.Unrounded {
		return &LowRank{from, widenedOf(tensor.Float64), from.unroundedLowRank, o}
	}
	return &LowRank{from, from, from.lowRank, o}
}

// Apply writes w + Scale * (left.T @ right), where w has left.Length rows of right.Length values. If it refuses a value,
// it returns the first, and dst is unspecified.
func (l *LowRank) Apply(dst, w []byte, left, right Factor) *Refusal {
	count := left.Length * right.Length
	dst, w = dst[:count*l.to.Size()], w[:count*l.from.Size()]
	first, end := 0, left.Length
	if vectorPart(right.Length, vectorStep) > 0 && left.Rank > 0 && count > 0 {
		first, end = l.applyVector(dst, w, left, right)
	}
	for row := first; row < end; row++ {
		if refusal := l.applyPlain(dst, w, left, right, row); refusal != nil {
			return refusal
		}
	}
	return nil
}

// lowRankStrip is how many columns the assembly takes down all the rows, while their part of the right factor is in the
// first-level cache.
const lowRankStrip = 256

// applyVector returns the rows [first, end) that plain Go must redo. There are no tails: a block that would pass an edge
// is moved back, and computes some values again.
func (l *LowRank) applyVector(dst, w []byte, left, right Factor) (first, end int) {
	k, height := l.vector.rows, lowRankRows
	if left.Length < lowRankRows {
		k, height = l.vector.row, 1
	}
	lefts, rights := left.span(), right.span()
	toSize, fromSize := l.to.Size(), l.from.Size()
	a := arguments{group: left.Rank, step: right.Length}
	a.constants = constants{math.Float64bits(l.options.Scale), uint64(left.Stride), uint64(right.Stride)}
	first = left.Length
	for column := 0; column < right.Length; column += a.n {
		column = min(column, right.Length-vectorStep)
		a.n = vectorPart(min(lowRankStrip, right.Length-column), vectorStep)
		a.second = address(rights[column:])
		for row := 0; row < left.Length; row += height {
			row = min(row, left.Length-height)
			at := row*right.Length + column
			a.dst, a.src, a.first = address(dst[at*toSize:]), address(w[at*fromSize:]), address(lefts[row:])
			if k.run(&a) {
				first, end = min(first, row), max(end, row+height)
			}
		}
	}
	return first, end
}

// span gives the values from the factor's first to its last.
func (f Factor) span() []float64 { return f.Values[:(f.Rank-1)*f.Stride+f.Length] }

func (l *LowRank) applyPlain(dst, w []byte, left, right Factor, row int) *Refusal {
	var strip [lowRankStrip]float64
	for column := 0; column < right.Length; column += len(strip) {
		products := strip[:min(len(strip), right.Length-column)]
		clear(products)
		for k := range left.Rank {
			l.addProducts(products, left.Values[k*left.Stride+row], right.Values[k*right.Stride+column:])
		}
		for j, product := range products {
			at := row*right.Length + column + j
			x := l.from.at(w, at)
			sum := x + float64(l.options.Scale*product) // the conversion keeps the compiler from fusing the two
			if !isFinite(x) {
				l.carryOver(dst, w, at)
			} else if !l.to.put(dst, at, sum) {
				return &Refusal{at, sum}
			}
		}
	}
	return nil
}

func (l *LowRank) addProducts(sums []float64, left float64, rights []float64) {
	rights = rights[:len(sums)]
	if l.options.NarrowFactors {
		for j, right := range rights {
			sums[j] += left * right
		}
		return
	}
	for j, right := range rights {
		sums[j] = math.FMA(left, right, sums[j])
	}
}

// carryOver copies a value, and keeps even the bits of a signalling NaN if the type stays the same.
func (l *LowRank) carryOver(dst, w []byte, at int) {
	if size := l.to.Size(); size == l.from.Size() {
		copy(dst[at*size:], w[at*size:][:size])
	} else {
		l.to.put(dst, at, l.from.at(w, at))
	}
}
