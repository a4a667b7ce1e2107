package engine

import (
	"math"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

const (
	// longRun is the length from which a run costs a disk about as much for its bytes as for the request.
	longRun = 128 << 10
	// readAhead is how many bytes of loads a pass keeps in flight. Each thread gets a little more, to work on.
	readAhead = 9 << 20
)

// loading is how a pass reads its input ahead. Its box is cut into loads of one shape, and those into tiles.
type loading struct {
	shape   tensor.Shape // nil if tiles read for themselves
	sources []loadedSource
	bytes   int64 // the memory of one load
	slots   int64 // how many are in memory at once
}

// share is the most elements that a worker may claim, if all the workers are to find work in half of the slots.
func (l loading) share(threads int) int64 { return max(1, l.shape.Count()*l.slots/int64(2*threads)) }

// loadedSource is a source that loads hold. If direct is set, they read it without the page cache.
type loadedSource struct {
	*source
	direct bool
}

func isLoaded(s *source, loaded []loadedSource) bool {
	return slices.ContainsFunc(loaded, func(l loadedSource) bool { return l.source == s })
}

// traffic is the reads and writes of one load.
type traffic struct {
	reads, readBytes   float64
	directReads        float64
	writes, writeBytes float64
	shortestRead       float64 // of the sources that take several reads
}

func (t *tiler) trafficOf(shape tensor.Shape, sources []loadedSource) traffic {
	r := t.dryRunFrom(&dryRun{worstCase: true, forLoad: true}, shape, true)
	total := traffic{writes: float64(r.writeCalls), writeBytes: float64(r.writeBytes), shortestRead: math.Inf(1)}
	for _, use := range r.sources {
		i := slices.IndexFunc(sources, func(l loadedSource) bool { return l.source == use.source })
		if i < 0 {
			continue
		}
		if sources[i].direct {
			total.directReads += use.weight * float64(use.calls)
		}
		total.reads += use.weight * float64(use.calls)
		total.readBytes += use.weight * float64(use.bytes)
		if use.calls > 1 {
			total.shortestRead = min(total.shortestRead, float64(use.bytes/use.calls))
		}
	}
	return total
}

// memory is what the load takes. Each direct read is padded at both ends, and a source that lies in pieces takes more reads than
// the dry run shows.
func (f traffic) memory() int64 {
	const piecesShare = 1.0 / 16
	return store.AlignUp(int64(f.readBytes*(1+piecesShare) + math.Ceil(f.directReads)*2*float64(store.Alignment)))
}

func (f traffic) hasLongRuns() bool {
	return f.shortestRead >= longRun && (f.writes <= 1 || f.writeBytes/f.writes >= 2*longRun)
}

// readCost and cost are in bytes that the disk could move in the same time.
func (f traffic) readCost() float64 {
	return f.readBytes + max(f.reads, f.readBytes/requestBytes)*longRun
}

func (f traffic) cost() float64 {
	if f.writes <= 1 {
		return f.readCost() // one load's write follows on from another's
	}
	return f.readCost() + f.writes*longRun
}

// loadShape gives the cheapest load that fits in memory, reads and writes long runs, and holds a whole box of the shape
// least, if that is given. It returns nil if there is none.
func (t *tiler) loadShape(sources []loadedSource, least tensor.Shape) (best tensor.Shape) {
	guide := func(shape tensor.Shape) float64 { return t.trafficOf(shape, sources).cost() * t.times(shape) }
	shape := t.pass.box.Shape
	allBytes := t.trafficOf(shape, sources).readBytes
	bestCost := math.Inf(1)
	for ; shape != nil; shape = t.halved(shape, t.pass.ordered, guide) {
		f := t.trafficOf(shape, sources)
		rereads := f.readBytes*t.times(shape) > 1.25*allBytes
		if !f.hasLongRuns() || rereads || least != nil && !overlap(shape, least).Equal(least) {
			break
		}
		// Nothing overlaps the reading of the first load, or the computing of the last.
		cost := f.cost()*t.times(shape) + 2*f.readBytes
		if t.leastSlots(shape)*f.memory() <= t.engine.slabs.size && cost < bestCost {
			best, bestCost = shape, cost
		}
		if f.readBytes <= requestBytes && best != nil {
			break
		}
	}
	return best
}

// leastSlots lets one load be read while another is used.
func (t *tiler) leastSlots(shape tensor.Shape) int64 { return min(2, cellsIn(t.pass.box.Shape, shape)) }

// loadingOf divides room bytes into slots.
func (t *tiler) loadingOf(shape tensor.Shape, sources []loadedSource, room int64) loading {
	least := t.leastSlots(shape)
	bytes := min(t.trafficOf(shape, sources).memory(), store.AlignDown(room/least))
	const smallLoads = 4 // so many are in memory, even if each is a little over one request
	ahead := max(readAhead, smallLoads*min(bytes, 2*requestBytes)) + int64(t.engine.Threads())*stretchBytes/4
	// A pass leaves room for others, so that the next tensor is being read when this one ends.
	ahead = min(ahead, room/2)
	slots := min(ahead/max(bytes, 1), cellsIn(t.pass.box.Shape, shape))
	return loading{shape: shape, sources: sources, bytes: bytes, slots: max(least, slots)}
}

// inLoads finds the best tiling of a pass that reads loads of a shape.
func (t *tiler) inLoads(shape tensor.Shape, sources []loadedSource) tiling {
	first := *t.pass
	first.box = Box{t.pass.box.Start, shape}
	inner := &tiler{pass: &first, engine: t.engine, assumedSpilled: t.assumedSpilled, concatenations: t.concatenations, loaded: sources}
	room := t.engine.slabs.size
	if load := t.loadingOf(shape, sources, room); cellsIn(t.pass.box.Shape, shape) > load.slots {
		inner.maxUnit = load.share(t.engine.Threads())
	}
	best := inner.unshared(inner.tiles(nil, false))

	// If there is room, the workers may gather each load's results in a shared slab.
	slabs := slabsInFlight * slabBytes(shape, t.pass.size)
	loads := t.leastSlots(shape) * t.trafficOf(shape, sources).memory()
	if t.pass.consume != nil && slabs+loads <= room {
		if shared := inner.tiles(shape, true); shared.cost < best.cost {
			best = shared
			room -= slabs
		}
	}
	best.cost *= t.times(shape)
	best.load = t.loadingOf(shape, sources, room)
	return best
}
