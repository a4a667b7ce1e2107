package layout

import "math/bits"

// The geometry of a typical L1 data cache. These values affect only speed, not results.
const (
	cacheLine = 64
	cacheWay  = 4096
	cacheWays = 8
)

// coldSpan is the size above which an input is assumed not to be in the caches. Prefetching nearly doubles the speed of
// transposing such an input, but slows down one that is in the L2 cache.
const coldSpan = 2 << 20

// prefetchBytes is roughly how far ahead to prefetch.
const prefetchBytes = 4096

// streamSpan is the size from which an output is assumed to be evicted from the caches before anything reads it.
const streamSpan = 12 << 20

// cacheSets returns how many different cache sets a short walk with this stride touches. A stride at or near a multiple
// of a large power of two touches few, so its lines evict each other.
func cacheSets(stride int) int {
	const sets = cacheWay / cacheLine
	if abs(stride) <= 4*cacheLine {
		return sets
	}
	var seen uint64
	for i := range sets / 2 {
		seen |= 1 << (uint(i*stride) / cacheLine % sets)
	}
	return bits.OnesCount64(seen)
}
