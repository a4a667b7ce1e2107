package engine

import (
	"math"
	"slices"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// chunkTiling is the rest of the tiling of a pass that decodes or encodes chunks.
//
// Each unit has whole chunks of the input and whole files of the output, so one worker decodes and encodes them, once.
// It computes the unit a slab at a time, in slab memory of its own.
type chunkTiling struct {
	units grid
	// cuts divide a unit, one after another. The last is the slab.
	cuts []tensor.Shape
	// chunk is the shape of the boxes in which a slab is laid out, one after another.
	chunk tensor.Shape
	// input is the boxes that need the same chunks. No tile crosses their edges.
	input   grid
	held    holding
	workers int
	// toScratch is set for the first of two passes; see runThroughScratch.
	toScratch bool
}

// chunkSearch compares the units and slabs of a pass.
type chunkSearch struct {
	*tiler
	// input is a grid of single elements if the input has no chunks, since any box will then do.
	input  grid
	held   holding
	onDisk bool // the reads are too many bytes for the page cache
	best   tiling
}

// chooseForChunks is choose for a pass that reads or writes chunks. It reports false if the usual tiles are to serve.
func (t *tiler) chooseForChunks(whole *dryRun) (plan tiling, ok bool) {
	p := t.pass
	if p.chunks == nil && (!p.anyTiles || p.load != nil || len(whole.takes) > 0) {
		return plan, false
	}
	s := &chunkSearch{tiler: t, onDisk: !t.engine.fitsCache(whole.readBytes())}
	if s.input, s.held, ok = t.inputGrid(whole); !ok {
		s.input, s.held = grid{box: p.box, chunk: slices.Repeat(tensor.Shape{1}, len(p.box.Shape))}, holding{}
	}
	if !ok && p.chunks == nil {
		return plan, false
	}
	t.holdsChunks = ok
	plan = s.search()
	for s.widenInput() {
		plan = cheaper(plan, s.search())
	}
	t.holdsChunks = false
	return plan, p.chunks != nil || plan.chunks != nil
}

// widenInput doubles the input's boxes along the last axis, if they are too narrow there for tiles to transpose well.
// A worker then holds twice as many chunks.
func (s *chunkSearch) widenInput() bool {
	last := len(s.input.chunk) - 1
	if last < 0 || s.held.slots == 0 || s.held.inScratch || s.pass.consume == nil {
		return false
	}
	if extent := s.input.chunk[last]; extent*int64(s.pass.size) >= cacheLine || extent >= s.pass.box.Shape[last] {
		return false
	}
	s.input.chunk = withExtent(s.input.chunk, last, 2*s.input.chunk[last])
	s.held.slots *= 2
	return true
}

func (s *chunkSearch) search() tiling {
	p := s.pass
	s.best = tiling{cost: math.Inf(1)}
	switch {
	case p.chunks != nil:
		s.forChunks(overlap(p.chunks.File, p.box.Shape), overlap(p.chunks.Chunk, p.box.Shape))
	case p.consume != nil:
		s.forRuns()
	default:
		s.consider(s.input.chunk, s.input.chunk)
	}
	if p.consume != nil && !p.readsScratch {
		s.forTwoPasses()
	}
	return s.withTile()
}

// forRuns tries the slabs for an output that takes any box. Their runs should be long.
func (s *chunkSearch) forRuns() {
	all := s.input.extended(&worker{}).Shape
	if s.pass.ordered {
		least := contiguous(s.input.chunk, slices.Repeat(tensor.Shape{1}, len(all)), all)
		s.growInOrder(least, all, func(slab tensor.Shape) { s.consider(slab, slab) })
		return
	}
	s.grow(s.input.chunk, all, s.slabCost, func(slab tensor.Shape) { s.consider(slab, slab) })
	s.shrink(s.input.chunk, s.slabCost, func(slab tensor.Shape) { s.consider(s.input.chunk, slab) })
}

// forChunks tries the slabs for an output of files that hold chunks. A slab is whole files, or the next chunks of a file,
// or the next elements of a large chunk.
func (s *chunkSearch) forChunks(file, chunk tensor.Shape) {
	unit := s.input.alignedWith(file)
	s.grow(unit, s.pass.box.Shape, s.slabCost, func(slab tensor.Shape) { s.consider(slab, slab) })

	inUnit := func(slab tensor.Shape) { s.consider(unit, slab) }
	s.forInterleaved(unit, chunk)
	one := slices.Repeat(tensor.Shape{1}, len(unit))
	input := s.input
	if unit.Equal(input.chunk) && input.len() == cellsIn(s.pass.box.Shape, unit) {
		// The worker holds all that the unit needs, so its slabs may cut the input anywhere.
		input = grid{box: s.pass.box, chunk: one}
		s.grow(file, unit, s.slabCost, inUnit)
	} else if !unit.Equal(file) {
		return
	}
	aligned := overlap(input.alignedWith(chunk), file)
	s.growInOrder(contiguous(aligned, chunk, file), file, inUnit)
	if aligned.Equal(chunk) && s.pass.chunks.Chunk.Count()*int64(s.pass.size) > format.MaxWholeChunk {
		s.growInOrder(contiguous(overlap(input.chunk, chunk), one, chunk), chunk, inUnit)
	}
}

// forInterleaved tries layers of a unit, each of which has the next elements of all its chunks.
func (s *chunkSearch) forInterleaved(unit, chunk tensor.Shape) {
	axis := slices.IndexFunc(chunk, func(extent int64) bool { return extent > 1 })
	if s.pass.chunks.Interleaved == 0 || axis < 0 || s.input.missing != nil && s.input.missing[axis] != 0 {
		return
	}
	// Without chunks in the input, a wider unit gives longer reads.
	readCost := func(wider tensor.Shape) float64 { return s.slabCost(withExtent(wider, axis, 1)) }
	widest := withExtent(s.pass.box.Shape, axis, chunk[axis])
	most := s.pass.chunks.Interleaved * chunk.Count()
	for ; unit != nil && unit[axis] == chunk[axis]; unit = doubled(unit, widest, most, readCost) {
		for extent := s.input.chunk[axis]; extent < chunk[axis] && !unit.Equal(chunk); extent *= 2 {
			s.consider(unit, withExtent(unit, axis, extent))
		}
	}
}

func withExtent(shape tensor.Shape, axis int, extent int64) tensor.Shape {
	shape = shape.Clone()
	shape[axis] = extent
	return shape
}

// contiguous widens a box of whole cells until such boxes, taken in order, visit the cells of an outer box in C order.
func contiguous(box, cell, outer tensor.Shape) tensor.Shape {
	for axis, extent := range box {
		if extent > cell[axis] {
			return slices.Concat(box[:axis+1], outer[axis+1:])
		}
	}
	return box
}

// mostElements is the largest slab for which one worker has memory.
func (s *chunkSearch) mostElements() int64 {
	return (s.engine.slabs.size - s.held.memory()) / int64(max(s.pass.size, 1))
}

// grow tries a slab, and then its doubles within bounds, each time along the axis that makes it cheapest.
func (s *chunkSearch) grow(slab, bounds tensor.Shape, cost func(tensor.Shape) float64, try func(tensor.Shape)) {
	for ; slab != nil && slab.Count() <= s.mostElements(); slab = doubled(slab, bounds, s.mostElements(), cost) {
		try(slab)
	}
}

// growInOrder is grow for a slab that must stay contiguous.
func (s *chunkSearch) growInOrder(slab, bounds tensor.Shape, try func(tensor.Shape)) {
	for axis := len(slab) - 1; slab.Count() <= s.mostElements(); {
		try(slab)
		for axis >= 0 && slab[axis] >= bounds[axis] {
			axis--
		}
		if axis < 0 {
			return
		}
		slab = slab.Clone()
		slab[axis] = min(2*slab[axis], bounds[axis])
	}
}

// shrink tries the halves of a slab, for as long as a smaller one could be faster.
func (s *chunkSearch) shrink(slab tensor.Shape, cost func(tensor.Shape) float64, try func(tensor.Shape)) {
	for slab.Count() > max(1, min(minTileBytes/int64(s.pass.size), s.mostElements())) {
		slab = s.halved(slab, false, cost)
		try(slab)
	}
}

// slabCost is what the pass spends on reading, gathering and writing, in slabs of a shape.
func (s *chunkSearch) slabCost(slab tensor.Shape) float64 {
	return s.gatheringCost(slab, s.pass.chunks == nil)
}

func (s *chunkSearch) gatheringCost(slab tensor.Shape, writes bool) float64 {
	slab = overlap(slab, s.pass.box.Shape)
	r := s.dryRun(slab, writes, true)
	r.outboxBlock = 0
	bytes := float64(slab.Count() * int64(s.pass.size))
	cost := r.transfers() + tileCost + max(0, bytes-cacheBytes)*ownSlabUncachedByteCost + max(0, bytes-sharedCacheBytes)*uncachedByteCost
	if s.onDisk && s.held.slots == 0 {
		for _, use := range r.sources {
			cost += use.weight * float64(use.calls) * diskCallCost
		}
	}
	return cost * s.times(slab)
}

// consider keeps a unit and a slab if they fit in memory, and are the cheapest so far.
func (s *chunkSearch) consider(unit, slab tensor.Shape) {
	c := s.tilingOf(unit, slab)
	cost := s.slabCost(slab) + s.decodingCost()
	if sink := s.pass.chunks; sink != nil {
		c.units.missing = nil
		c.cuts = []tensor.Shape{covering(slab, sink.File), covering(slab, sink.Chunk), slab}
		c.chunk = overlap(slab, sink.Chunk)
		c.workers = min(c.workers, sink.Writers)
		cost += s.bytes()*encodedByteCost + s.times(overlap(c.chunk, s.pass.box.Shape))*writeCallCost
		if open := cellsIn(slab, c.chunk); open > 1 && !overlap(c.chunk, unit).Equal(overlap(sink.Chunk, unit)) {
			c.workers = int(min(int64(c.workers), sink.Interleaved/open))
			if c.chunk.Count()*int64(s.pass.size) < joinedPartBytes {
				cost += s.bytes() * joinedByteCost
			}
		}
	}
	s.keep(c, cost*s.idling(c))
}

func (s *chunkSearch) tilingOf(unit, slab tensor.Shape) *chunkTiling {
	c := &chunkTiling{
		units: grid{box: s.pass.box, chunk: unit, missing: s.input.missing},
		cuts:  []tensor.Shape{slab}, chunk: slab, input: s.input, held: s.held, workers: s.engine.Threads(),
	}
	if s.held.slots == 0 {
		c.input = grid{box: s.pass.box, chunk: s.pass.box.Shape}
	}
	if memory := c.workerBytes(s.pass); memory > 0 {
		c.workers = int(min(int64(c.workers), s.engine.slabs.size/memory))
	}
	return c
}

func (c *chunkTiling) slab() tensor.Shape { return c.cuts[len(c.cuts)-1] }

// workerBytes is the slab memory that each worker takes.
func (c *chunkTiling) workerBytes(p *pass) int64 {
	return c.held.memory() + slabBytes(overlap(c.slab(), p.box.Shape), p.size)
}

func (s *chunkSearch) bytes() float64 { return float64(s.pass.box.Shape.Count() * int64(s.pass.size)) }

func (s *chunkSearch) decodingCost() float64 {
	decoded := float64(s.input.len()) * float64(s.held.slots) * float64(s.held.slotBytes)
	if s.held.inScratch {
		return decoded * (decodedByteCost + spillByteCost)
	}
	return decoded * decodedByteCost
}

// idling is how many times longer the pass takes because not all threads have a unit, or the memory for one.
func (s *chunkSearch) idling(c *chunkTiling) float64 {
	if c.workers == 0 {
		return math.Inf(1)
	}
	units := c.units.len()
	rounds := tensor.CeilDiv(units, int64(c.workers))
	return float64(rounds*int64(s.engine.Threads())) / float64(units)
}

func (s *chunkSearch) keep(c *chunkTiling, cost float64) {
	if cost < s.best.cost {
		s.best = tiling{chunks: c, cost: cost}
	}
}

// withTile gives the best tiling, with the tile that suits it.
func (s *chunkSearch) withTile() tiling {
	c := s.best.chunks
	if c == nil {
		return s.best
	}
	search := &tileSearch{tiler: s.tiler, fixed: s.best.cost, runCost: ownSlabRunCost, room: s.engine.arenaSize}
	search.best = tiling{chunks: c, slab: overlap(c.chunk, s.pass.box.Shape), cost: math.Inf(1)}
	search.halveFrom(overlap(overlap(c.slab(), c.input.chunk), s.pass.box.Shape))
	return search.best
}
