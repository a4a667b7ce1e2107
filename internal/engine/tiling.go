package engine

import (
	"math"
	"math/bits"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// tiling is how a pass cuts its box. A tile is what one worker computes at once, small enough for its CPU cache. If
// writing tiles would take many short writes, they are gathered into larger boxes, called slabs, and those are written.
type tiling struct {
	tile tensor.Shape
	slab tensor.Shape // nil if tiles are written as they are
	// All workers fill a shared slab together. Otherwise each worker fills small slabs alone.
	shared bool
	// outboxBlock is set if each slab, or tile without one, is one run of a file: see outbox.
	outboxBlock int64
	resultAt    int64   // see dryRun.resultAt
	cost        float64 // infinite if no tile fits a worker
	diskCost    float64 // the part of the cost that is due to cold input
	load        loading
	streamed    takeUse // set if the pass sorts the buckets of a take as it goes
	two         twoPasses
	chunks      *chunkTiling // set if the pass decodes or encodes chunks in units of its own
}

// unit is what is written at once.
func (t tiling) unit() tensor.Shape {
	if t.slab != nil {
		return t.slab
	}
	return t.tile
}

const (
	// minTileBytes is the working memory below which smaller tiles are not worth trying.
	minTileBytes = 128 << 10
	// ownSlabBytes is the length from which a longer write is no faster.
	ownSlabBytes = 2 << 20
)

// tiler is the tile planner. It searches for the cheapest tiling, by halving or doubling one axis at a time.
type tiler struct {
	pass           *pass
	engine         *Engine
	assumedSpilled spillable
	worker         worker
	// concatenations is recorded by the exact dry run of the whole pass, and used by the worst-case dry runs of tiles.
	concatenations map[*concatenated]interval

	prepared    []*takenRows // see prepareTakes
	forecast    bool
	cold        map[*source]store.CachedFile // see coldFile
	noScratch   bool                         // two passes are not to be chosen freely
	loaded      []loadedSource               // set while the tiles of one load are planned
	holdsChunks bool                         // see dryRun.holdsChunks
	maxUnit     int64                        // if set, a unit of more elements leaves some workers idle
}

// dryRun works out what the pass's first box of a shape would take, including its writes if consume is set.
func (t *tiler) dryRun(shape tensor.Shape, consume, worstCase bool) *dryRun {
	return t.dryRunFrom(&dryRun{worstCase: worstCase}, shape, consume)
}

// dryRunOfPass is the exact dry run of the pass's whole box.
func (t *tiler) dryRunOfPass() *dryRun { return t.dryRun(t.pass.box.Shape, true, false) }

// dryRunFrom is dryRun for any kind of dry run, which r says.
func (t *tiler) dryRunFrom(r *dryRun, shape tensor.Shape, consume bool) *dryRun {
	return t.dryRunOfBox(r, Box{t.pass.box.Start, shape}, consume)
}

// dryRunOfBox is dryRunFrom for a box that may lie anywhere.
func (t *tiler) dryRunOfBox(r *dryRun, box Box, consume bool) *dryRun {
	r.holdsChunks = t.holdsChunks
	r.assumedSpilled = t.assumedSpilled
	r.keepsParameters = !t.pass.discardScales
	r.directWrites = t.pass.directWrites
	r.loaded = t.loaded
	if r.worstCase {
		r.concatenations = t.concatenations
	}
	w := &t.worker
	w.reset()
	w.dry = r
	if !t.pass.reproducibleTiles && t.loaded == nil {
		w.window.size = t.engine.windowSize
	}
	view, _ := t.pass.produce(w, box) // a dry run reads nothing, and so cannot fail
	w.preload(view)
	r.resultAt = -1
	if view.IsDense() {
		r.resultAt = r.lastBuffer
	}
	if consume && t.pass.consume != nil {
		_ = t.pass.consume(w, box, w.detached(view))
		if r.writeCalls == 1 && t.pass.to != nil && !t.pass.directWrites && !r.sequential() {
			r.outboxBlock = t.engine.outboxBlock()
		}
	}
	r.memory = max(r.memory, w.used)
	return r
}

// times is how many boxes of a shape the pass holds.
func (t *tiler) times(shape tensor.Shape) float64 {
	return float64(t.pass.box.Shape.Count()) / float64(shape.Count())
}

// best gives the cheapest of three tilings: plain tiles, shared slabs and unshared slabs. The argument is the exact dry
// run of the whole box.
func (t *tiler) best(whole *dryRun) tiling {
	shape := t.pass.box.Shape
	if t.isOneTile(whole) {
		return tiling{tile: shape, cost: whole.transfers() + whole.work()}
	}
	best := t.tiles(nil, false)
	// Slabs cannot gain much if plain tiles cost at most half as much again as moving the whole box at once.
	nearlyIdeal := best.cost <= 1.5*(whole.transfers()+float64(whole.memory+whole.inPlace)*cachedByteCost)
	if t.pass.consume == nil || nearlyIdeal && (best.outboxBlock > 0 || whole.remoteBytes() > 0) {
		return best
	}
	if !nearlyIdeal && !t.pass.sortsBuckets {
		best = t.shared(best)
	}
	return t.unshared(best)
}

// isOneTile reports whether the pass, of which whole is the exact dry run, is too small to cut.
func (t *tiler) isOneTile(whole *dryRun) bool {
	return !whole.impossible && whole.memory+whole.inPlace <= min(cacheBytes, t.engine.arenaSize)
}

// cheaper prefers a on a tie.
func cheaper(a, b tiling) tiling {
	if b.cost < a.cost {
		return b
	}
	return a
}

// shared tries to improve on a tiling with shared slabs of several sizes.
func (t *tiler) shared(best tiling) tiling {
	slab := t.pass.box.Shape
	for maxBytes := t.engine.slabShare(); ; maxBytes /= 2 {
		slab = t.shrinkSlab(slab, maxBytes/int64(t.pass.size), t.pass.ordered, true)
		if slab == nil {
			break
		}
		best = cheaper(best, t.tiles(t.widened(slab, maxBytes), true))
		if maxBytes <= 2*ownSlabBytes {
			break
		}
	}
	if !t.pass.ordered && len(t.pass.box.Shape) > 3 {
		best = cheaper(best, t.grown())
	}
	return best
}

// unshared tries to improve on a tiling with slabs that each worker fills alone.
func (t *tiler) unshared(best tiling) tiling {
	slab := t.pass.box.Shape
	own := min(ownSlabBytes, t.engine.arenaSize/2)
	for maxBytes := own; t.pass.consume != nil && maxBytes >= own/4; maxBytes /= 2 {
		slab = t.shrinkSlab(slab, maxBytes/int64(t.pass.size), t.pass.ordered, true)
		if slab == nil {
			break
		}
		best = cheaper(best, t.tiles(slab, false))
	}
	return best
}

// widened grows a shared slab into the room that halving has left, by up to three quarters, along the axis that gains
// most.
func (t *tiler) widened(slab tensor.Shape, maxBytes int64) tensor.Shape {
	const maxQuarters = 7 // the widest slab is 7/4 of the given one
	const minExtent = 256 // shorter axes stay as they are
	quarters := min(maxQuarters, 4*maxBytes/(slab.Count()*int64(t.pass.size)))
	best, bestCost := slab, t.transfers(slab, true)
	for axis, extent := range slab {
		if extent < minExtent || extent == t.pass.box.Shape[axis] {
			continue
		}
		wider := slab.Clone()
		wider[axis] = min(extent/4*quarters, t.pass.box.Shape[axis])
		if cost := t.transfers(wider, true); cost < bestCost {
			best, bestCost = wider, cost
		}
	}
	return best
}

// transfers is what the whole pass would spend on reads, and on writes if they count, in boxes of a shape.
func (t *tiler) transfers(shape tensor.Shape, writes bool) float64 {
	return t.dryRun(shape, writes, true).transfers() * t.times(shape)
}

// shrinkSlab halves a slab until it has no more than maxElements, in the way that keeps its reads cheapest, and its writes
// too if writes is set. It gives nil if no slab is small enough.
func (t *tiler) shrinkSlab(slab tensor.Shape, maxElements int64, ordered, writes bool) tensor.Shape {
	for slab != nil && slab.Count() > maxElements {
		slab = t.halved(slab, ordered, func(shape tensor.Shape) float64 { return t.transfers(shape, writes) })
	}
	return slab
}

// halved halves the axis for which that costs least; a tie goes to the outermost. It gives nil for a single element. Boxes
// that must follow one another in C order can be halved only along their outermost axis that is longer than 1.
func (t *tiler) halved(shape tensor.Shape, ordered bool, cost func(tensor.Shape) float64) tensor.Shape {
	var best tensor.Shape
	bestCost := math.Inf(1)
	for axis, extent := range shape {
		if extent == 1 {
			continue
		}
		candidate := shape.Clone()
		candidate[axis] = halve(extent)
		if ordered {
			return candidate
		}
		if c := cost(candidate); c < bestCost*(1-1e-9) {
			best, bestCost = candidate, c
		}
	}
	return best
}

// halve gives the largest power of two below an extent, so that tiles line up with pages and usual blocks.
func halve(extent int64) int64 { return 1 << (bits.Len64(uint64(extent-1)) - 1) }

// cellsIn counts the boxes of a shape that cut an outer one.
func cellsIn(outer, cell tensor.Shape) int64 {
	cells := int64(1)
	for axis, extent := range outer {
		cells *= tensor.CeilDiv(extent, cell[axis])
	}
	return cells
}

// cell gives one of the boxes of a shape that cut an outer box, counted in C order.
func (w *worker) cell(outer Box, shape tensor.Shape, index int64) Box {
	cell := w.box(len(shape))
	for axis := len(shape) - 1; axis >= 0; axis-- {
		cells := tensor.CeilDiv(outer.Shape[axis], shape[axis])
		start := index % cells * shape[axis]
		cell.Start[axis], cell.Shape[axis] = outer.Start[axis]+start, min(shape[axis], outer.Shape[axis]-start)
		index /= cells
	}
	return cell
}
