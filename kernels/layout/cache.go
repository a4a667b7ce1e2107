package layout

import "math/bits"

// The shape of a typical L1 data cache. It steers only speed.
const (
	cacheLine = 64
	cacheWay  = 4096
	cacheWays = 8
)

// coldSpan is the size of input past which it is taken to be outside the caches. Prefetching nearly
// doubles the speed of a transposition there, and slows one that is in the L2 cache.
const coldSpan = 2 << 20

// prefetchBytes is about how much is on its way from memory at any time.
const prefetchBytes = 4096

// streamSpan is the size of output from which it is taken to leave the caches before it is read.
const streamSpan = 12 << 20

// cacheSets is how many sets of the cache a short walk with this stride lands in. Strides at or near a
// multiple of a large power of two land in few.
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
