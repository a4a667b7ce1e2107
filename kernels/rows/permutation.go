// Package rows has the kernels that reorder the rows of an array: a keyed permutation, and copies of rows by an index.
package rows

import (
	"cmp"
	"slices"
	"sync"

	"github.com/tproc/tproc/kernels/tier"
)

// docs/rows.md defines the permutation for users. It must never change, or a seed would give another order.
const (
	golden = 0x9e3779b97f4a7c15
	mix1   = 0xbf58476d1ce4e5b9
	mix2   = 0x94d049bb133111eb
	// A Feistel network with short halves is measurably biased, so up to maxSorted indexes are sorted by random numbers.
	maxSorted = 1 << 14
)

// Permutation is a random order of the indexes [0, n), any part of which can be computed on its own.
type Permutation struct {
	n        uint64
	*network                                   // nil up to maxSorted
	tables   func() (forward, inverse []int64) // nil above maxSorted
}

// mix is the output function of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * mix1
	x = (x ^ x>>27) * mix2
	return x ^ x>>31
}

// NewPermutation gives the order of n indexes for a seed.
func NewPermutation(seed uint64, n int64) *Permutation { return newPermutation(seed, n, tier.Active()) }

func newPermutation(seed uint64, n int64, t tier.Tier) *Permutation {
	p := &Permutation{n: uint64(n)}
	state := mix(mix(seed+golden) + p.n)
	random := func(i int64) uint64 { return mix(state + uint64(i+1)*golden) }
	if n <= maxSorted {
		p.tables = sync.OnceValues(func() (forward, inverse []int64) { return sortedBy(random, n) })
		return p
	}
	p.network = newNetwork(p.n, random, t)
	return p
}

func sortedBy(random func(int64) uint64, n int64) (forward, inverse []int64) {
	forward, inverse = make([]int64, n), make([]int64, n)
	countFrom(forward, 0)
	slices.SortFunc(forward, func(a, b int64) int { return cmp.Compare(random(a), random(b)) })
	for position, index := range forward {
		inverse[index] = int64(position)
	}
	return forward, inverse
}

func countFrom(dst []int64, first int64) {
	for i := range dst {
		dst[i] = first + int64(i)
	}
}

// Forward fills dst with the indexes at the positions from first on.
func (p *Permutation) Forward(dst []int64, first int64) {
	if p.tables != nil {
		forward, _ := p.tables()
		copy(dst, forward[first:])
		return
	}
	p.walk(dst, first, p.encrypt)
}

// Inverse fills dst with the positions of the indexes from first on.
func (p *Permutation) Inverse(dst []int64, first int64) {
	if p.tables != nil {
		_, inverse := p.tables()
		copy(dst, inverse[first:])
		return
	}
	p.walk(dst, first, p.decrypt)
}

// walk applies the network, whose domain is a little larger than n, until each value is below n.
// It works on strips that stay in the first-level cache.
func (p *Permutation) walk(dst []int64, first int64, apply func([]int64)) {
	const stripLength = 1024
	for strip := range slices.Chunk(dst, stripLength) {
		countFrom(strip, first)
		first += stripLength
		apply(strip)
		for i := range strip {
			for uint64(strip[i]) >= p.n {
				apply(strip[i : i+1])
			}
		}
	}
}
