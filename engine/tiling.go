package engine

import (
	"math"
	"math/bits"

	"github.com/tproc/tproc/tensor"
)

// tiling is how a pass cuts its box. A tile is what one worker computes at once, small enough for its cache.
// Where tiles would be short runs on the output side, they are gathered into slabs, and those are written.
type tiling struct {
	tile tensor.Shape
	slab tensor.Shape // nil if tiles are written as they are
	cost float64      // infinite if no tile fits a worker
}

// leastTile is the working memory below which smaller tiles are not worth trying.
const leastTile = 128 << 10

// tiler searches for the cheapest tiling, by halving one axis at a time.
type tiler struct {
	pass    *pass
	engine  *Engine
	assumed storable
	worker  worker
}

// rehearse works out what the pass's first box of a shape would take.
func (t *tiler) rehearse(shape tensor.Shape, consume, worstCase bool) *rehearsal {
	r := &rehearsal{worstCase: worstCase, assumed: t.assumed, keeps: !t.pass.alone}
	w := &t.worker
	w.reset()
	w.rehearsal = r
	box := Box{t.pass.box.Start, shape}
	view, _ := t.pass.produce(w, box) // a rehearsal reads nothing, and so cannot fail
	if consume && t.pass.consume != nil {
		_ = t.pass.consume(w, box, w.dense(view))
	}
	r.memory = w.used
	return r
}

// times is how many boxes of a shape the pass holds.
func (t *tiler) times(shape tensor.Shape) float64 {
	return float64(t.pass.box.Shape.Count()) / float64(shape.Count())
}

func (t *tiler) best(whole *rehearsal) tiling {
	shape := t.pass.box.Shape
	if t.pass.slab != nil {
		return t.tiles(t.pass.slab)
	}
	if !whole.impossible && whole.memory <= min(cacheBytes, t.engine.arenaSize) {
		return tiling{tile: shape, cost: whole.transfers() + whole.work()}
	}
	best := t.tiles(nil)
	if t.pass.consume == nil || best.cost < 1.25*(whole.transfers()+float64(whole.memory)*cachedByteCost) {
		return best
	}
	slab := shape
	for most := t.engine.slabShare(); most >= 2*cacheBytes || most == t.engine.slabShare(); most /= 2 {
		slab = t.shrinkSlab(slab, most/int64(t.pass.size), t.pass.ordered, true)
		if slab == nil {
			break
		}
		if gathered := t.tiles(slab); gathered.cost < best.cost {
			best = gathered
		}
		if most == 0 {
			break
		}
	}
	return best
}

// shrinkSlab cuts a slab down to a number of elements, keeping its reads, and its writes if they count, as long as it can.
func (t *tiler) shrinkSlab(slab tensor.Shape, most int64, ordered, writes bool) tensor.Shape {
	for slab != nil && slab.Count() > most {
		slab = t.halved(slab, ordered, func(shape tensor.Shape) float64 {
			return t.rehearse(shape, writes, true).transfers() * t.times(shape)
		})
	}
	return slab
}

// tiles finds the best tile for a slab, which may be nil.
func (t *tiler) tiles(slab tensor.Shape) tiling {
	best := tiling{cost: math.Inf(1)}
	shape, fixed := t.pass.box.Shape, 0.0
	if slab != nil {
		r, bytes := t.rehearse(slab, true, true), float64(slab.Count()*int64(t.pass.size))
		r.sources, r.keptRuns = nil, 0
		shape, fixed = slab, (r.transfers()+bytes*slabByteCost)*t.times(slab)+bytes*slabStartingCost
	}
	transfers := func(r *rehearsal, shape tensor.Shape) float64 {
		if slab == nil {
			return r.transfers()
		}
		return r.transfers() + float64(runsIn(shape, slab))*slabRunCost
	}
	for shape != nil {
		r := t.rehearse(shape, slab == nil, true)
		if r.impossible {
			break
		}
		if cost := fixed + (transfers(r, shape)+r.work())*t.times(shape); r.memory <= t.engine.arenaSize && cost < best.cost {
			best = tiling{shape, slab, cost}
		}
		if r.memory <= min(leastTile, t.engine.arenaSize) {
			break
		}
		shape = t.halved(shape, t.pass.ordered && slab == nil, func(shape tensor.Shape) float64 {
			r := t.rehearse(shape, slab == nil, true)
			return (transfers(r, shape) + float64(r.memory)*cachedByteCost) * t.times(shape)
		})
	}
	return best
}

// halved halves the axis for which that costs least, the outermost of equals; nil if none is left.
// Boxes that must follow one another in C order can only lose their outermost axis.
func (t *tiler) halved(shape tensor.Shape, ordered bool, cost func(tensor.Shape) float64) tensor.Shape {
	var best tensor.Shape
	least := math.Inf(1)
	for axis, extent := range shape {
		if extent == 1 {
			continue
		}
		candidate := shape.Clone()
		candidate[axis] = halve(extent)
		if ordered {
			return candidate
		}
		if c := cost(candidate); c < least*(1-1e-9) {
			best, least = candidate, c
		}
	}
	return best
}

// halve gives the largest power of two below an extent, so that tiles line up with pages and usual blocks.
func halve(extent int64) int64 { return 1 << (bits.Len64(uint64(extent-1)) - 1) }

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
