package engine

import (
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// The tile planner's estimates of costs, in nanoseconds with the files in the page cache. Only the ratios matter.
const (
	readCallCost = 800
	readByteCost = 0.08
	// Reading a mapped file has a cost for each huge page, each run, and each byte of the cache lines that are touched.
	// Bytes that are used in place cost less, because the arithmetic overlaps the wait for memory.
	mappedPageCost  = 15_000
	mappedRunCost   = 20
	mappedByteCost  = 0.11
	inPlaceByteCost = 0.05

	writeCallCost = 3000
	writeByteCost = 0.2
	// The page cache holds both ends of a write in small pages, which cost more. A short write is nothing but ends.
	writeEdgeBytes    = 256 << 10
	writeEdgeByteCost = 0.13
	// When a box is many writes, their ends take so long that the other threads wait for the file's lock.
	scatteredEdgeByteCost = 0.3
	scratchRunCost        = 500 // scratch space may be memory or a file
	tileCost              = 4000
	passCost              = 50_000
	// Each byte of a tile's working memory has a cost, which is higher for those beyond the second-level cache.
	cachedByteCost   = 0.02
	uncachedByteCost = 0.08
	cacheBytes       = 1 << 20
	sharedCacheBytes = 4 << 20 // one thread's share of the third-level cache
	// The costs of slabs: for each run and byte that is copied into one, and for filling the first and writing the last,
	// which no other work overlaps.
	ownSlabRunCost          = 6
	sharedSlabRunCost       = 12
	ownSlabByteCost         = 0.015
	ownSlabUncachedByteCost = 0.02 // for each byte beyond half the second-level cache
	sharedSlabByteCost      = 0.06
	slabStartingCost        = 0.4

	// A direct write of a run that does not follow on from another takes a request of its own. A short one goes through the
	// page cache.
	directWriteCallCost   = 20_000
	bufferedWriteByteCost = 0.5
	// What a cold file costs on top: to bring it into the page cache, to pass its data through scratch space, or to read each
	// run from the disk.
	cacheFillByteCost = 0.6
	twoPassByteCost   = 0.4
	diskCallCost      = 100_000

	measureByteCost = 0.07
	spillByteCost   = 0.6

	// A low-rank update has a cost for each element, and one more for each element and rank.
	lowRankElementCost = 0.3
	multiplyAddCost    = 0.02

	dealtRowCost    = 10
	bucketVisitCost = 30 // for each bucket that a tile deals to

	decodedByteCost = 0.5
	encodedByteCost = 1
	// A writer copies shorter parts of a chunk together.
	joinedPartBytes = 256 << 10
	joinedByteCost  = 0.1
	chunkVisitCost  = 200
	chunkRunCost    = 6 // copying one run out of a decoded chunk
	// Only some of the chunks that might not fit in memory do go through scratch space.
	chunkSpillByteCost = spillByteCost / 2

	// An object store reads ahead for a few streams; beyond those, every run is a request.
	remoteStreams  = 4
	remoteCallCost = 2_000_000
	remoteByteCost = 2
)

func readCost(calls, bytes int64) float64 {
	return float64(calls)*readCallCost + float64(bytes)*readByteCost
}

// transfers is the cost of a box's reads and writes.
func (r *dryRun) transfers() float64 {
	cost := float64(r.writeBytes)*writeByteCost + float64(r.parameterRuns)*scratchRunCost + r.extraCost
	edgeBytes := float64(min(r.writeBytes, r.writeCalls*writeEdgeBytes))
	switch {
	case r.outboxBlock > 0:
		cost += float64(r.writeBytes) / float64(r.outboxBlock) * writeCallCost
	case r.directWrites && r.writeCalls > 1 && r.writeBytes/r.writeCalls < 2*store.MinDirectWrite:
		cost += float64(r.writeCalls)*writeCallCost + float64(r.writeBytes)*bufferedWriteByteCost
	case r.directWrites && r.writeCalls > 1:
		cost += float64(r.writeCalls) * directWriteCallCost
	case r.directWrites:
		cost += float64(r.writeCalls) * writeCallCost
	case r.writeCalls > 1:
		cost += float64(r.writeCalls)*writeCallCost + edgeBytes*scatteredEdgeByteCost
	default:
		cost += float64(r.writeCalls)*writeCallCost + edgeBytes*writeEdgeByteCost
	}
	for _, use := range r.sources {
		switch {
		case isLoaded(use.source, r.loaded):
			cost += use.weight * (float64(use.calls)*mappedRunCost + float64(use.bytes+use.calls*cacheLine)*mappedByteCost)
		case !use.source.remote || r.assumesSpilled(use.source):
			cost += use.weight * readCost(use.calls, use.bytes)
		case use.calls > remoteStreams:
			cost += use.weight * (float64(use.bytes)*remoteByteCost + float64(use.calls)*remoteCallCost)
		default:
			cost += use.weight * (float64(use.bytes)*remoteByteCost + readCost(use.calls, 0))
		}
	}
	return cost
}

// work is the cost of a box as a tile, apart from its transfers.
func (r *dryRun) work() float64 {
	touched := r.memory
	if r.revisits {
		touched += r.inPlace
	}
	return tileCost + float64(touched)*cachedByteCost + float64(max(0, touched+r.outboxBlock-cacheBytes))*uncachedByteCost
}

// runsIn counts the contiguous runs that a box of the inner shape makes in a dense array of the outer one.
func runsIn(inner, outer tensor.Shape) int64 { return inner[:outerAxes(inner, outer)].Count() }

// outerAxes counts the leading axes along which such a box is not contiguous.
func outerAxes(inner, outer tensor.Shape) int {
	axis := len(inner) - 1
	for axis > 0 && inner[axis] == outer[axis] {
		axis--
	}
	return max(axis, 0)
}
