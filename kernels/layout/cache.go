package layout

import "math/bits"

// The shape of a typical L1 data cache. It steers only speed.
const (
	cacheLine = 64
	cacheWay  = 4096
	cacheWays = 8
)

// cacheSets is how many sets of the cache a walk with this stride lands in.
func cacheSets(stride int) int {
	return cacheWay / max(cacheLine, 1<<bits.TrailingZeros(uint(stride|cacheWay)))
}
