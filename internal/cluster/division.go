package cluster

import (
	"math/bits"
	"sort"
)

// A shard takes up to 1/slackDivisor more or less than its share, to keep a file or a tensor whole.
const slackDivisor = 16

// division lays the inputs end to end on a line, each as long as its weight, and gives each shard an equal stretch of the line.
type division struct {
	starts    []int64 // of each input, and then the end of the last
	divisible []bool
	shards    int
}

func newDivision(weights []int64, divisible []bool, shards int) *division {
	d := &division{starts: make([]int64, len(weights)+1), divisible: divisible, shards: shards}
	for i, weight := range weights {
		d.starts[i+1] = d.starts[i] + weight
	}
	return d
}

func (d *division) total() int64 { return d.starts[len(d.divisible)] }
func (d *division) share() int64 { return d.total() / int64(d.shards) }

// border is where a shard's stretch starts: at the nearest edge of an input, unless that is too far and the input can be cut.
func (d *division) border(shard int) int64 {
	at := scaled(d.total(), int64(shard), int64(d.shards))
	i := sort.Search(len(d.divisible), func(i int) bool { return d.starts[i+1] > at })
	if i == len(d.divisible) {
		return at
	}
	edge := d.starts[i]
	if at-edge > d.starts[i+1]-at {
		edge = d.starts[i+1]
	}
	if d.divisible[i] && max(at-edge, edge-at) > d.share()/slackDivisor {
		return at
	}
	return edge
}

// stretch is the interval [from, to) of an input that has a weight.
type stretch struct{ from, to, weight int64 }

func (d *division) stretchOf(shard, input int) stretch {
	start, weight := d.starts[input], d.starts[input+1]-d.starts[input]
	within := func(at int64) int64 { return min(max(at-start, 0), weight) }
	return stretch{within(d.border(shard)), within(d.border(shard + 1)), weight}
}

func (s stretch) empty() bool { return s.from == s.to }

// shardsOf lists the shards that work on an input.
func (d *division) shardsOf(input int) (shards []int) {
	shard := sort.Search(d.shards, func(shard int) bool { return d.border(shard+1) > d.starts[input] })
	for ; shard < d.shards && d.border(shard) < d.starts[input+1]; shard++ {
		if !d.stretchOf(shard, input).empty() {
			shards = append(shards, shard)
		}
	}
	return shards
}

// scaled is x*numerator/denominator without overflow, for 0 <= numerator <= denominator.
func scaled(x, numerator, denominator int64) int64 {
	high, low := bits.Mul64(uint64(x), uint64(numerator))
	quotient, _ := bits.Div64(high, low, uint64(denominator))
	return int64(quotient)
}
