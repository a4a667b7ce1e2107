package analysis

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/tensor"
)

func TestExactSumDoesNotRound(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 300 {
		var sum exactSum
		want := new(big.Rat)
		for range 20 {
			factors, term := make([]float64, 1+random.IntN(3)), big.NewRat(1, 1)
			for i := range factors {
				factors[i] = []float64{
					math.Ldexp(random.NormFloat64(), random.IntN(1+round*7)%2090-1074), 0x1p53 - 1, -math.MaxFloat64, 5e-324, 0,
				}[max(0, random.IntN(10)-5)]
				term.Mul(term, new(big.Rat).SetFloat64(factors[i]))
			}
			sum.add(factors...)
			want.Add(want, term)
		}
		if got, _ := sum.value().Rat(nil); got.Cmp(want) != 0 {
			t.Fatalf("round %d: got %v, want %v", round, got, want)
		}
	}
}

func TestChannelsKeepTheirDigitsOnAnyThreads(t *testing.T) {
	const offset = 1e9
	for _, test := range []struct {
		shape tensor.Shape
		axis  int
	}{
		{tensor.Shape{7, 130, 150, 3}, 3}, {tensor.Shape{7, 3, 130, 150}, 1}, {tensor.Shape{1100, 770}, 1},
		{tensor.Shape{300, 2100}, 1}, {tensor.Shape{40, 9001}, 0}, {tensor.Shape{333, 300, 5}, 1},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		channels, inner := test.shape[test.axis], test.shape[test.axis+1:].Count()
		values := make([]float64, test.shape.Count())
		sums, squares := make([]float64, channels), make([]float64, channels)
		for i := range values {
			channel := int64(i) / inner % channels
			values[i] = offset + float64(channel) + random.NormFloat64()
			deviation := values[i] - offset - float64(channel) // exact
			sums[channel] += deviation
			squares[channel] += deviation * deviation
		}
		measure := func(threads int) *Channels {
			return must.Get(ChannelStats(t.Context(), piped(t, threads, tensor.Float64, test.shape, values), &test.axis))[0]
		}
		got, again := measure(1), measure(7)
		count := test.shape.Count() / channels
		for i := range channels {
			mean := sums[i] / float64(count)
			std := math.Sqrt(squares[i]/float64(count) - mean*mean)
			mean += offset + float64(i)
			if got.Count[i] != count || math.Abs(float64(got.Mean[i])/mean-1) > 1e-14 || math.Abs(float64(got.Deviation[i])/std-1) > 1e-6 {
				t.Fatalf("%v, channel %d: got %v, %v and %v, want %v, %v and %v",
					test, i, got.Count[i], float64(got.Mean[i]), float64(got.Deviation[i]), count, mean, std)
			}
			if again.Mean[i] != got.Mean[i] || again.Deviation[i] != got.Deviation[i] {
				t.Fatalf("%v, channel %d: other threads and memory give other bits", test, i)
			}
		}
	}
}
