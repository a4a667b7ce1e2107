package engine

import (
	"math"
	"slices"

	"github.com/tproc/tproc/tensor"
)

// tileSearch compares the tiles of one slab, or of a pass without slabs.
type tileSearch struct {
	*tiler
	best    tiling
	fixed   float64 // what the slabs cost, whatever their tiles
	runCost float64 // of moving a run of a tile into its slab
	room    int64   // bytes of the arena that are left for a tile
	// slabBlock is the outboxBlock of a slab that goes through an outbox.
	slabBlock int64
}

func (t *tiler) searchIn(slab tensor.Shape, shared bool) *tileSearch {
	s := &tileSearch{tiler: t, best: tiling{slab: slab, shared: shared, cost: math.Inf(1)}, room: t.engine.arenaSize}
	if slab == nil {
		return s
	}
	r := t.dryRun(slab, true, true)
	bytes := float64(slab.Count() * int64(t.pass.size))
	// Only the slab's writes count here. Its tiles do the reading.
	r.sources = nil
	r.parameterRuns = 0
	r.extraCost = 0
	perSlab := bytes * sharedSlabByteCost
	s.runCost = sharedSlabRunCost
	if !shared {
		perSlab = bytes*ownSlabByteCost + max(0, bytes-cacheBytes/2)*ownSlabUncachedByteCost
		s.runCost = ownSlabRunCost
		s.slabBlock = r.outboxBlock
		s.room -= outboxBytes(s.slabBlock, int64(bytes))
	}
	s.fixed = (r.transfers()+perSlab)*t.times(slab) + bytes*slabStartingCost
	return s
}

// moving is the cost of a tile's transfers, and of its way into the slab.
func (s *tileSearch) moving(r *dryRun, tile tensor.Shape) float64 {
	if s.best.slab == nil {
		return r.transfers()
	}
	return r.transfers() + float64(cellsIn(tile, s.best.slab)*runsIn(overlap(tile, s.best.slab), s.best.slab))*s.runCost
}

// consider costs a tile, and keeps it if it fits and is the cheapest so far.
func (s *tileSearch) consider(tile tensor.Shape) *dryRun {
	r := s.dryRun(tile, s.best.slab == nil, true)
	if r.memory+outboxBytes(r.outboxBlock, r.writeBytes) > s.room {
		r.outboxBlock = 0
	}
	cost := s.fixed + (s.moving(r, tile)+r.work())*s.times(tile)
	cost *= s.idling(tile)
	if !r.impossible && r.memory <= s.room && cost < s.best.cost {
		s.best.tile = tile
		s.best.outboxBlock = max(s.slabBlock, r.outboxBlock)
		s.best.resultAt = r.resultAt
		s.best.cost = cost
	}
	return r
}

// idling is how many times longer a pass takes because its units are too few to keep all the workers busy.
func (s *tileSearch) idling(tile tensor.Shape) float64 {
	if s.maxUnit == 0 {
		return 1
	}
	unit := tile
	if s.best.slab != nil && !s.best.shared {
		unit = s.best.slab
	}
	return max(1, float64(unit.Count())/float64(s.maxUnit))
}

// guide is the cost by which the search picks an axis to halve or double. It depends on a tile's proportions, and not on
// its size.
func (s *tileSearch) guide(tile tensor.Shape) float64 {
	r := s.dryRun(tile, s.best.slab == nil, true)
	return (s.moving(r, tile) + float64(r.memory+r.inPlace)*cachedByteCost) * s.times(tile)
}

// tiles finds the best tile for a slab, which may be nil, by halving.
func (t *tiler) tiles(slab tensor.Shape, shared bool) tiling {
	s := t.searchIn(slab, shared)
	tile := slab
	if slab == nil {
		tile = t.pass.box.Shape
	}
	s.halveFrom(tile)
	return s.best
}

// halveFrom considers a tile and its halves.
func (s *tileSearch) halveFrom(tile tensor.Shape) {
	for ; tile != nil; tile = s.halved(tile, s.pass.ordered && s.best.slab == nil, s.guide) {
		if r := s.consider(tile); r.impossible || r.memory+r.inPlace <= min(minTileBytes, s.room) {
			return
		}
	}
}

// grown builds a shared slab and its tile by doubling, from one element up. When there are many short axes, this keeps the
// innermost ones of both the input and the output whole, which halving may cut too early.
func (t *tiler) grown() tiling {
	one := slices.Repeat(tensor.Shape{1}, len(t.pass.box.Shape))
	slab := one
	maxElements := t.engine.slabShare() / int64(t.pass.size)
	if maxElements == 0 {
		return tiling{cost: math.Inf(1)}
	}
	transfers := func(shape tensor.Shape) float64 { return t.transfers(shape, true) }
	for next := one; next != nil; next = doubled(slab, t.pass.box.Shape, maxElements, transfers) {
		slab = next
	}
	s := t.searchIn(slab, true)
	for tile := one; tile != nil && s.consider(tile).memory <= s.room; {
		tile = doubled(tile, slab, maxElements, s.guide)
	}
	return s.best
}

// doubled doubles the axis that saves most for its growth, within bounds and maxElements. A tie goes to the innermost.
// It gives nil if no axis can grow.
func doubled(shape, bounds tensor.Shape, maxElements int64, cost func(tensor.Shape) float64) (best tensor.Shape) {
	before := cost(shape)
	bestGain := math.Inf(-1)
	for axis, extent := range shape {
		candidate := shape.Clone()
		candidate[axis] = min(2*extent, bounds[axis])
		if candidate[axis] == extent || candidate.Count() > maxElements {
			continue
		}
		if gain := math.Log(before/cost(candidate)) / math.Log(float64(candidate[axis])/float64(extent)); gain >= bestGain {
			best, bestGain = candidate, gain
		}
	}
	return best
}
