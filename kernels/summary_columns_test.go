package kernels

import (
	"fmt"
	"math"
	"testing"
)

func TestTiersColumns(test *testing.T) {
	t := newTester(test)
	testColumnTiers[float32](t)
	testColumnTiers[float64](t)
}

func testColumnTiers[T float](t *tester) {
	for _, columns := range []int{1, 15, 16, 17, 32, 50} {
		for _, rows := range []int{1, 2, 3, 64, 257} {
			stride := columns + t.IntN(3)
			n := (rows-1)*stride + columns
			for _, x := range [][]T{ordinary[T](t, n), awkward[T](t, n, false), awkward[T](t, n, true), make([]T, n)} {
				same(t, fmt.Sprint("SummarizeColumns ", rows, columns), func() []Summary {
					dst := make([]Summary, columns)
					summarizeColumns(dst, lend(t, x), stride)
					return dst
				})
			}
		}
	}
}

func TestSummarizeColumns(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	got := make([]Summary, 2)
	SummarizeColumns(got, []float32{0, nan, 9, 2, 5, 9, 7, -inf}, 3)
	want := []Summary{
		{Count: 3, Zeros: 1, Min: 0, Max: 7, Sum: 9, SquaredDeviations: 26},
		{Count: 1, NaN: 1, NegInf: 1, Min: 5, Max: 5, Sum: 5},
	}
	if got[0] != want[0] || got[1] != want[1] {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
