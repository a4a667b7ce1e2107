package lz4

import (
	"math/bits"

	"github.com/tproc/tproc/kernels/tier"
)

// trialBytes is the length of the piece that is compressed both with and without a search.
const trialBytes = 8 << 10

// strategy says how to look for matches. Its numbers were chosen by measuring many kinds of data.
type strategy struct {
	keyBytes int // how many bytes are hashed
	step     int // how far the search moves after a miss, at least
	onlyRuns bool
}

func (c *Compressor) chooseStrategy(t tier.Tier, src []byte) strategy {
	s := takeSample(src)
	how := s.searchStrategy()
	how.onlyRuns = c.AllowRuns && len(src) >= 4*trialBytes && s.suitsRuns() && !c.searchPays(t, src, how)
	return how
}

// searchPays reports whether a search does much better than runs alone in the middle of src, as it does if rows repeat.
func (c *Compressor) searchPays(t tier.Tier, src []byte, how strategy) bool {
	piece := src[len(src)/2:][:trialBytes]
	searched := c.writeBlock(t, c.trial[:], piece, how)
	how.onlyRuns = true
	runs := c.writeBlock(t, c.trial[:], piece, how)
	return runs == 0 || runs > searched+searched/2
}

// sample counts how often a byte differs from the next, in words of 8 bytes from all over an input.
type sample struct {
	words    int
	changing int // words with any change
	busy     int // words with more than one
	changes  int
}

func takeSample(src []byte) sample {
	s := sample{words: min(512, len(src)/32)}
	for i := range s.words {
		// Multiples of the golden ratio spread evenly, and do not keep to one column of an image.
		fraction := uint32(i) * 0x9e3779b9
		at := int(uint64(fraction) * uint64(len(src)-8) >> 32)
		changes := 8 - bits.OnesCount64(zeroBytes(load64(src, at)^load64(src, at+1)))
		s.changing += oneIf(changes > 0)
		s.busy += oneIf(changes > 1)
		s.changes += changes
	}
	return s
}

// suitsRuns reports whether the input is many runs with little between them. A search is faster for very few runs.
func (s sample) suitsRuns() bool {
	return s.changing > s.words/100 && s.changing <= s.words/4 && s.busy <= s.words/16
}

// searchStrategy gives longer keys to inputs with fewer changes. Those have fewer different keys, so a long one is still
// likely to be in the table, and it leads to a long match. Runs are left out, since any key finds them.
func (s sample) searchStrategy() strategy {
	switch percent := 100 * s.changes / max(8*s.changing, 1); {
	case percent <= 30:
		return strategy{keyBytes: 12, step: 2}
	case percent <= 50:
		return strategy{keyBytes: 10, step: 2}
	case percent <= 67:
		return strategy{keyBytes: 8, step: 2}
	case percent <= 77:
		return strategy{keyBytes: 6, step: 3}
	}
	return strategy{keyBytes: 6, step: 1}
}
