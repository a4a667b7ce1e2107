package lz4

import (
	"math/bits"

	"github.com/tproc/tproc/kernels/tier"
)

// trialBytes is the length of the piece that a trial compresses.
const trialBytes = 8 << 10

// strategy says how to look for matches. Its numbers were chosen by measuring many kinds of data.
type strategy struct {
	keyBytes int  // how many bytes are hashed
	step     int  // how far the search moves after a miss, at least
	onlyRuns bool // search only the last few bytes
}

// shortKeys suits most inputs that have few runs.
var shortKeys = strategy{keyBytes: 6, step: 1}

// chooseStrategy guesses from a sample. Where a wrong guess would cost much room, it checks the guess with a trial.
func (c *Compressor) chooseStrategy(t tier.Tier, src []byte) strategy {
	s := takeSample(src)
	how := s.searchStrategy(len(src))
	if len(src) < ShortInput {
		return how
	}
	trial := func(how strategy) int { return c.writeBlock(t, c.trial[:], src[len(src)/2:][:trialBytes], how) }
	runs := how
	runs.onlyRuns = true
	switch {
	case c.AllowRuns && s.suitsRuns():
		// A search does much better if rows repeat.
		if 2*trial(runs) <= 3*trial(how) {
			return runs
		}
	case how.keyBytes > shortKeys.keyBytes && s.changing > s.words*2/3:
		// Long keys fail if the bytes change seldom but take many values.
		if trial(how) > trial(shortKeys) {
			return shortKeys
		}
	}
	return how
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
func (s sample) searchStrategy(length int) strategy {
	// The reference compressor looks for shorter matches in inputs up to this length, and blocks should not outgrow its own.
	const referenceLimit = 1<<16 + 10
	switch percent := 100 * s.changes / max(8*s.changing, 1); {
	case percent <= 30:
		return strategy{keyBytes: 12, step: 2}
	case percent <= 50:
		return strategy{keyBytes: 8, step: 4}
	case percent <= 67:
		return strategy{keyBytes: 8, step: 2}
	case percent <= 90 && length <= referenceLimit:
		return strategy{keyBytes: 4, step: 4}
	case percent <= 77:
		return strategy{keyBytes: 6, step: 3}
	}
	return shortKeys
}
