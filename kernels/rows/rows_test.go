package rows

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tproc/tproc/kernels/tier"
)

func orderOf(seed uint64, n int64) []int64 {
	order := make([]int64, n)
	NewPermutation(seed, n).Forward(order, 0)
	return order
}

func TestAnyPartOfAPermutationIsUndoneByItsInverse(t *testing.T) {
	for _, n := range []int64{1, 2, 100, maxSorted, maxSorted + 1, 1 << 16, 1<<17 + 1, 1 << 32, 1<<32 + 1, 1<<40 + 12345, math.MaxInt64} {
		p := NewPermutation(7, n)
		first := max(0, n-200_000)
		indexes, back := make([]int64, n-first), make([]int64, 1)
		p.Forward(indexes, first)
		for i, index := range indexes {
			if index < 0 || index >= n {
				t.Fatalf("%d rows: position %d has row %d", n, first+int64(i), index)
			}
			p.Inverse(back, index)
			if back[0] != first+int64(i) {
				t.Fatalf("%d rows: row %d is at %d, and the inverse says %d", n, index, first+int64(i), back[0])
			}
		}
	}
}

func TestEveryTierGivesTheSameOrder(t *testing.T) {
	const count = 10_007
	for _, n := range []int64{maxSorted + 1, 1_000_003, 1 << 32, 1<<40 + 12345, math.MaxInt64} {
		plain := newPermutation(5, n, tier.Generic)
		for _, each := range tier.Available() {
			for _, direction := range []func(*Permutation, []int64, int64){(*Permutation).Forward, (*Permutation).Inverse} {
				got, want := make([]int64, count), make([]int64, count)
				plain.hashes = nil
				direction(plain, want, n-count)
				direction(newPermutation(5, n, each), got, n-count)
				if !slices.Equal(got, want) {
					t.Errorf("%v differs for %d rows", each, n)
				}
			}
		}
	}
}

// The values are those of the NumPy code in docs/rows.md.
func TestTheOrderNeverChanges(t *testing.T) {
	for n, want := range map[int64][]int64{8: {1, 7, 0, 2, 5, 3, 6, 4}, 1_000_000: {603236, 715217, 303226, 822517}} {
		if got := orderOf(0, n)[:len(want)]; !slices.Equal(got, want) {
			t.Errorf("%d rows start with %v, want %v", n, got, want)
		}
	}
}

// checkUniform fails if counts are too uneven, or too even, to be uniform. The bound is 5 standard deviations of chi-square.
func checkUniform(t *testing.T, what string, counts []int) {
	t.Helper()
	total := 0
	for _, count := range counts {
		total += count
	}
	expected, chiSquare := float64(total)/float64(len(counts)), 0.0
	for _, count := range counts {
		chiSquare += math.Pow(float64(count)-expected, 2) / expected
	}
	if freedom := float64(len(counts) - 1); math.Abs(chiSquare-freedom) > 5*math.Sqrt(2*freedom) {
		t.Errorf("%s: chi-square is %.0f with %.0f degrees of freedom", what, chiSquare, freedom)
	}
}

func TestEveryOrderOfAFewRowsIsEquallyLikely(t *testing.T) {
	for n, orders := int64(2), 2; n <= 6; n, orders = n+1, orders*int(n+1) {
		counts := make([]int, orders)
		for seed := range uint64(100 * orders) {
			order, rank := orderOf(seed, n), 0
			for i, index := range order {
				rank *= len(order) - i
				for _, later := range order[i+1:] {
					if later < index {
						rank++
					}
				}
			}
			counts[rank]++
		}
		checkUniform(t, "orders", counts)
	}
}

func TestPairsOfRowsAreIndependent(t *testing.T) {
	const cells = 32
	for _, n := range []int64{maxSorted + 1, 1 << 15, 1 << 18, 1_000_003} {
		order := orderOf(0, n)
		half := int64(1) << NewPermutation(0, n).lowBits
		others := map[string][]int64{
			"the position": make([]int64, n), "the next row": order[1:], "the row with the same low half": order[half:],
			"the next seed": orderOf(1, n), "one row more": orderOf(0, n+1),
		}
		countFrom(others["the position"], 0)
		for name, other := range others {
			high, low := make([]int, cells*cells), make([]int, cells*cells)
			for i := range min(len(order), len(other)) {
				high[order[i]*cells/(n+1)*cells+other[i]*cells/(n+1)]++
				low[order[i]%cells*cells+other[i]%cells]++
			}
			checkUniform(t, name+", high bits", high)
			checkUniform(t, name+", low bits", low)
		}
	}
}

// Too few rounds of a Feistel network show in the differences of rows that share a half.
func TestDifferencesAreUniformOverSeeds(t *testing.T) {
	const n = maxSorted + 1 // the shortest halves
	for _, distance := range []int64{1, 1 << NewPermutation(0, n).lowBits} {
		differences, firsts := make([]int, n), make([]int, n)
		var a, b [1]int64
		for seed := range uint64(40 * n) {
			p := NewPermutation(seed, n)
			p.hashes = nil // the tables would serve only two rows
			p.Forward(a[:], 0)
			p.Forward(b[:], distance)
			firsts[a[0]]++
			differences[(b[0]-a[0]+n)%n]++
		}
		checkUniform(t, "the first row", firsts)
		checkUniform(t, "differences", differences[1:])
		if kept := differences[distance]; kept > 70 {
			t.Errorf("rows that are %d apart stay so for %d seeds, and chance gives 40", distance, kept)
		}
	}
}

func TestCopiesOfEverySize(t *testing.T) {
	const extent, first = 50, math.MaxUint32 - 20 // the keys wrap round
	random := rand.NewChaCha8([32]byte{})
	for size := 1; size <= 17; size++ {
		src, order := make([]byte, 2*extent*size), orderOf(uint64(size), extent)
		_, _ = random.Read(src)
		var want []byte
		for matrix := range slices.Chunk(src, extent*size) {
			for _, row := range order {
				want = append(want, matrix[int(row)*size:][:size]...)
			}
		}
		got := make([]byte, len(want))
		Take(got, src, order, extent, size)
		if !bytes.Equal(got, want) {
			t.Errorf("Take is wrong for %d bytes", size)
		}

		entries := make([]Entry, extent)
		for position, row := range order {
			entries[row] = Entry{Key: first + uint32(position), Offset: uint32(int(row) * size)}
		}
		records, placed := make([]byte, extent*(KeyBytes+size)), make([]byte, extent*size)
		Pack(records, src, entries, size)
		Place(placed, records, first, size)
		if !bytes.Equal(placed, want[:len(placed)]) {
			t.Errorf("Pack and Place are wrong for %d bytes", size)
		}
	}
}

func BenchmarkForward(b *testing.B) {
	p, indexes := NewPermutation(0, 100_000_000), make([]int64, 1<<15)
	b.SetBytes(int64(len(indexes)))
	for b.Loop() {
		p.Forward(indexes, 0)
	}
}

func BenchmarkInverse(b *testing.B) {
	p, positions := NewPermutation(0, 100_000_000), make([]int64, 1<<15)
	b.SetBytes(int64(len(positions))) // so that MB/s counts millions of rows
	for b.Loop() {
		p.Inverse(positions, 0)
	}
}
