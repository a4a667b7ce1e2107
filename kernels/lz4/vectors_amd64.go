//go:build !purego

package lz4

import "github.com/tproc/tproc/kernels/tier"

// AVX-512 uses the kernels of AVX2.

// compareBytes is how many bytes the assembly compares at once.
const compareBytes = 64

// mostGrowth bounds how much more the kernels write than they read before their last match, since they do not check for
// room. That is one extra byte for every 255, the few bytes of that match, and a vector.
func mostGrowth(src []byte) int { return len(src)/255 + 64 }

// writeMatchVectors starts a block, and leaves its end to plain Go.
func writeMatchVectors(t tier.Tier, w *blockWriter, s *search) {
	lastCompare := len(w.src) - lastLiterals - compareBytes
	lastTry := min(lastCompare, len(w.dst)-mostGrowth(w.src))
	if t == tier.Generic || lastTry < s.position {
		return
	}
	w.written, w.read, s.position, s.skip = writeMatchesAVX2(&w.dst[0], &w.src[0], &s.table[0], s.low, s.high,
		s.minSkip, lastTry, lastCompare)
}

func findEdgeVectors(t tier.Tier, edges []uint32, src []byte, from, to int) (count int, done bool) {
	if t == tier.Generic {
		return 0, false
	}
	return findEdgesAVX2(&edges[0], &src[0], from, to), true
}

// writeRunVectors writes all the runs, or none if dst may be too short.
func writeRunVectors(t tier.Tier, w *blockWriter, edges []uint32) (done bool) {
	if t == tier.Generic || len(edges) == 0 {
		return false
	}
	start, end := runStart(edges[len(edges)-2]), int(edges[len(edges)-1])
	if start-w.read+mostGrowth(w.src) > len(w.dst)-w.written {
		return false
	}
	w.written += writeRunsAVX2(&w.dst[w.written], &w.src[0], &edges[0], len(edges)/2, w.read)
	w.read = end
	return true
}
