package kernels

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"testing"

	"github.com/tproc/tproc/tensor"
)

var widenedTypes = []tensor.Type{tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Float64}

// roundedTo and valuesOf go through Cast, which other tests hold to math/big.
func roundedTo(t testing.TB, to tensor.Type, x []float64) []byte {
	data := make([]byte, len(x)*to.Size())
	mustCast(t, tensor.Float64, to, CastOptions{Overflow: tensor.OverflowInf}).Apply(data, view[byte](x))
	return data
}

func valuesOf(t testing.TB, from tensor.Type, data []byte) []float64 {
	x := make([]float64, len(data)/from.Size())
	mustCast(t, from, tensor.Float64, CastOptions{}).Apply(view[byte](x), data)
	return x
}

// outcome describes a refusal, and clears the destination that it leaves unspecified.
func outcome(refusal *Refusal, dst []byte) string {
	if refusal == nil {
		return "accepted"
	}
	clear(dst)
	return fmt.Sprint(*refusal)
}

// factor gives values of a type, in rows with a gap between them.
func (t *tester) factor(of tensor.Type, rank, length int) Factor {
	stride := length + t.IntN(3)
	values := ordinary[float64](t, max(0, (rank-1)*stride+length))
	return Factor{valuesOf(t, of, roundedTo(t, of, values)), rank, length, stride}
}

func lendFactor(t *tester, f Factor) Factor {
	f.Values = lend(t, f.Values)
	return f
}

// exactLowRank rounds each step to 53 bits in math/big, where nothing can be fused by accident.
func exactLowRank(w []float64, left, right Factor, scale float64) []float64 {
	sums := make([]float64, len(w))
	for at, x := range w {
		sum := big.NewFloat(0)
		for k := range left.Rank {
			l, r := left.Values[k*left.Stride+at/right.Length], right.Values[k*right.Stride+at%right.Length]
			sum.Add(sum, new(big.Float).SetPrec(106).Mul(big.NewFloat(l), big.NewFloat(r)))
		}
		sum.Mul(sum, big.NewFloat(scale))
		sums[at], _ = sum.Add(sum, big.NewFloat(x)).Float64()
	}
	return sums
}

func TestLowRankEqualsExactArithmetic(t *testing.T) {
	tt := newTester(t)
	for _, typ := range widenedTypes {
		for _, size := range [][3]int{
			{0, 40, 2}, {3, 0, 2}, {5, 40, 0}, {1, 1, 1}, {1, 70, 3}, {3, 32, 1}, {4, 31, 5}, {4, 64, 16}, {7, 33, 7},
			{9, lowRankStrip + 5, 2}, {6, 2*lowRankStrip + 47, 3}, {5, 35, 65},
		} {
			rows, columns, rank := size[0], size[1], size[2]
			factorType := widenedTypes[tt.IntN(len(widenedTypes))]
			left, right := tt.factor(factorType, rank, rows), tt.factor(factorType, rank, columns)
			w := roundedTo(t, typ, ordinary[float64](tt, rows*columns))
			o := LowRankOptions{Scale: tt.NormFloat64(), NarrowFactors: factorType != tensor.Float64}
			sums := exactLowRank(valuesOf(t, typ, w), left, right, o.Scale)
			for unrounded, want := range map[bool][]byte{false: roundedTo(t, typ, sums), true: view[byte](sums)} {
				o.Unrounded = unrounded
				name := fmt.Sprintf("%v %v with %v factors, %+v", typ, size, factorType, o)
				sameMemory(tt, name, func() {
					dst := blank[byte](tt, len(want))
					refusal := NewLowRank(typ, o).Apply(dst, lend(tt, w), lendFactor(tt, left), lendFactor(tt, right))
					if refusal != nil || !bytes.Equal(dst, want) {
						t.Fatalf("%s on %v: refusal %v, first difference at byte %d", name, active, refusal, firstDifference(dst, want))
					}
				})
			}
		}
	}
}

// nearTies gives values on and just beside the midpoints of a type, from its subnormals up to where it overflows.
func nearTies(t *tester, typ tensor.Type, n int) []float64 {
	lower := valuesOf(t, typ, t.bytes(n*typ.Size()))
	_, largest := typ.Range()
	for i, v := range lower {
		if !(math.Abs(v) < largest) {
			lower[i] = 0
		}
	}
	codes := roundedTo(t, typ, lower)
	for i := range n {
		codes[i*typ.Size()] ^= 1
	}
	for i, neighbour := range valuesOf(t, typ, codes) {
		middle := lower[i]/2 + neighbour/2
		lower[i] = math.Nextafter(middle, []float64{middle, lower[i], neighbour}[t.IntN(3)])
	}
	return lower
}

func TestMergesRoundOnce(t *testing.T) {
	const n = 8192
	tt := newTester(t)
	for _, typ := range widenedTypes {
		x := nearTies(tt, typ, n)
		want, got := roundedTo(t, typ, x), make([]byte, n*typ.Size())
		one := Factor{[]float64{1}, 1, 1, 1}
		onEveryTier(func() {
			refusal := NewLowRank(typ, LowRankOptions{Scale: 1}).Apply(got, make([]byte, len(got)), one, Factor{x, 1, n, n})
			if refusal != nil || !bytes.Equal(got, want) {
				t.Errorf("LowRank to %v on %v: refusal %v, first difference at byte %d", typ, active, refusal, firstDifference(got, want))
			}
			refusal = NewRescale(typ).Apply(got, x, 3, 9)
			if refusal != nil || !bytes.Equal(got, want) {
				t.Errorf("Rescale to %v on %v: refusal %v, first difference at byte %d", typ, active, refusal, firstDifference(got, want))
			}
		})
	}
}

func TestLowRankRefusesTheFirstOverflowAndKeepsWhatIsNotFinite(t *testing.T) {
	const rows, columns = 9, lowRankStrip + 40
	tt := newTester(t)
	for _, typ := range widenedTypes {
		_, largest := typ.Range()
		left, right := tt.factor(typ, 1, rows), tt.factor(typ, 1, columns)
		values := ordinary[float64](tt, rows*columns)
		values[5], values[4*columns+7] = math.Inf(-1), math.NaN()
		w := roundedTo(t, typ, values)
		w[(4*columns+7)*typ.Size()] ^= 1
		dst := make([]byte, len(w))
		onEveryTier(func() {
			if refusal := NewLowRank(typ, LowRankOptions{}).Apply(dst, w, left, right); refusal != nil || !bytes.Equal(dst, w) {
				t.Errorf("%v on %v: a scale of 0 gives refusal %v, a difference at %d", typ, active, refusal, firstDifference(dst, w))
			}
		})
		// The assembly meets the later of these first.
		const first, later = 2*columns + lowRankStrip + 3, 7*columns + 1
		values[first], values[later] = largest, largest
		left.Values[2], left.Values[7] = 1, 1
		right.Values[first%columns], right.Values[later%columns] = 1, 1
		w = roundedTo(t, typ, values)
		onEveryTier(func() {
			refusal := NewLowRank(typ, LowRankOptions{Scale: largest / 200}).Apply(dst, w, left, right)
			if want := (Refusal{first, largest + largest/200}); refusal == nil || *refusal != want {
				t.Errorf("%v on %v: got %v, want %v", typ, active, refusal, want)
			}
		})
	}
}

func TestRescale(t *testing.T) {
	tt := newTester(t)
	for _, typ := range widenedTypes {
		for _, n := range lengths {
			for _, x := range [][]float64{ordinary[float64](tt, n), awkward[float64](tt, n, true)} {
				same(tt, fmt.Sprintf("%d to %v", n, typ), func() string {
					dst := blank[byte](tt, n*typ.Size())
					return outcome(NewRescale(typ).Apply(dst, lend(tt, x), 0.7, 5), dst)
				})
			}
		}
		x := ordinary[float64](tt, 40)
		for _, sumSquares := range []float64{0, math.Inf(1), math.NaN()} {
			if refusal := NewRescale(typ).Apply(make([]byte, 40*typ.Size()), x, 1, sumSquares); refusal == nil || refusal.Index != 0 {
				t.Errorf("a sum of %v to %v gives %v", sumSquares, typ, refusal)
			}
		}
	}
}

// meanInBatches averages inputs in calls that each take up to batch of them.
func meanInBatches(m *Mean, dst []byte, sums []float64, inputs [][]byte, batch int) (refusal *Refusal) {
	for first := 0; first < len(inputs) && refusal == nil; first += batch {
		refusal = m.Add(dst, sums, first, inputs[first:min(first+batch, len(inputs))])
	}
	return refusal
}

func TestMeanEqualsALoop(t *testing.T) {
	tt := newTester(t)
	for _, typ := range widenedTypes {
		for _, n := range lengths {
			for _, weights := range [][]float64{{1, 1}, {1, 1, 1}, {0.3, -0.1, 0.7, 1.9, 0}} {
				want := make([]float64, n)
				var inputs [][]byte
				for _, weight := range weights {
					values := ordinary[float64](tt, n)
					if n > 0 {
						values[tt.IntN(n)] = []float64{0, 0x1p-24, math.Inf(1), math.Inf(-1), math.NaN()}[tt.IntN(5)]
					}
					inputs = append(inputs, roundedTo(t, typ, values))
					for i, v := range valuesOf(t, typ, inputs[len(inputs)-1]) {
						want[i] += float64(v * weight)
					}
				}
				for i := range want {
					want[i] = standardized(want[i] / SumWeights(weights))
				}
				batch := 1 + tt.IntN(len(weights))
				name := fmt.Sprintf("%d of %v by %v, %d at a time", n, typ, weights, batch)
				sameMemory(tt, name, func() {
					dst := blank[byte](tt, n*typ.Size())
					lent := append([][]byte{lend(tt, inputs[0])}, inputs[1:]...)
					refusal := meanInBatches(NewMean(typ, weights), dst, blank[float64](tt, n), lent, batch)
					if refusal != nil || !bytes.Equal(dst, roundedTo(t, typ, want)) {
						t.Fatalf("%s on %v: refusal %v, or the means differ", name, active, refusal)
					}
				})
			}
		}
	}
}

func TestMeanRefusesOverflow(t *testing.T) {
	const n, at = 100, 37
	for _, typ := range widenedTypes {
		_, largest := typ.Range()
		values := make([]float64, n)
		values[at] = largest
		inputs := [][]byte{roundedTo(t, typ, values), make([]byte, n*typ.Size())}
		for _, batch := range []int{1, 2} {
			onEveryTier(func() {
				refusal := meanInBatches(NewMean(typ, []float64{2, -1}), make([]byte, n*typ.Size()), make([]float64, n), inputs, batch)
				if want := (Refusal{at, 2 * largest}); refusal == nil || *refusal != want {
					t.Errorf("%v on %v: got %v, want %v", typ, active, refusal, want)
				}
			})
		}
	}
}

func TestWeightsAreAddedAsNumPyDoes(t *testing.T) {
	// From np.average(x, axis=0, weights=1 / np.arange(3, count+3), returned=True), in NumPy 2.5.
	for count, want := range map[int]float64{
		7: 0x1.5437437437437p+0, 8: 0x1.6dd0dd0dd0dd0p+0, 21: 0x1.1dfd43a4ec986p+1, 128: 0x1.f96b70e38f84dp+1, 300: 0x1.3283d93b7feebp+2,
	} {
		weights := make([]float64, count)
		for i := range weights {
			weights[i] = 1 / float64(i+3)
		}
		if got := SumWeights(weights); got != want {
			t.Errorf("%d weights: got %x, want %x", count, got, want)
		}
	}
}
