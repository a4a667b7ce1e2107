package engine

import (
	"context"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/tproc/tproc/tensor"
)

const (
	// slabsInFlight lets one slab fill while another is written.
	slabsInFlight = 2
	// A stretch is consecutive tiles that one worker claims at once. longStretch is enough elements to make the unaligned
	// writes at its ends negligible.
	longStretch = 8 << 20
	// Workers that share loads or write buffers must stay near each other, and so claim only stretchBytes.
	stretchBytes = 1 << 20
)

// slabShare is the most bytes of one shared slab.
func (e *Engine) slabShare() int64 { return e.slabs.size / slabsInFlight &^ (cacheLine - 1) }

// slabBytes is the memory of a shared slab. Each starts on a cache line, which lets stores bypass the cache.
func slabBytes(slab tensor.Shape, size int) int64 {
	return roundUpToCacheLine(slab.Count() * int64(size))
}

// sweep runs the tiles of a pass. There is no dispatcher: each worker claims the next stretch of units. With shared slabs
// it claims one at a time, and the worker that completes a slab writes it.
//
// The pass's box is cut into groups, and each group into units. A group is a load or a shared slab, or else the whole
// box. A unit is a tile, or a slab that one worker fills alone. All groups have as many indexes for their units, so a group
// at an edge leaves some unused.
type sweep struct {
	*pass
	plan          tiling
	engine        *Engine
	workers       int
	group, unit   tensor.Shape
	units         int64
	unitsPerGroup int64
	slabs         []byte
	loader        *loader // nil if tiles read for themselves
	next          atomic.Int64
	stretch       int64        // the most units that a worker claims at once
	stopAt        atomic.Int64 // the index of the earliest unit that has failed, or else the number of units
	forwardOnly   int          // how many sources must be read in order
	turn          sync.Mutex   // held from claiming a unit until it has read those sources
	// For a chunkTiling: how many workers have taken their memory, and how many units have been prefetched.
	equipped, prefetched atomic.Int64

	mu       sync.Mutex
	changed  sync.Cond
	consumed int64 // how many units or shared slabs an ordered pass has consumed
	filling  [slabsInFlight]struct{ slab, tiles int64 }
	err      error
}

func (e *Engine) newSweep(p *pass, plan tiling, sequential bool, forwardOnly int) *sweep {
	s := &sweep{pass: p, plan: plan, engine: e, forwardOnly: forwardOnly, group: p.box.Shape, unit: plan.unit(), stretch: 1}
	s.changed.L = &s.mu
	if plan.shared {
		s.group, s.unit = plan.slab, plan.tile
	} else if plan.load.shape != nil {
		s.group = plan.load.shape
	}
	s.unitsPerGroup = cellsIn(s.group, s.unit)
	s.units = cellsIn(p.box.Shape, s.group) * s.unitsPerGroup
	s.workers = e.Threads()
	if c := plan.chunks; c != nil {
		s.unit, s.units, s.workers = c.units.chunk, c.units.len(), c.workers
		sequential = sequential || c.held.remote
	}
	s.workers = int(min(int64(s.workers), s.units))
	s.stopAt.Store(s.units)
	for i := range s.filling {
		s.filling[i].slab = int64(i)
	}
	if !sequential && !p.ordered && !plan.shared {
		s.stretch = max(1, s.stretchElements()/s.unit.Count())
	}
	return s
}

// stretchElements is how many elements a worker should claim at once.
func (s *sweep) stretchElements() int64 {
	elements := int64(longStretch)
	if s.directWrites {
		elements = stretchBytes / int64(s.size)
	}
	if load := s.plan.load; load.shape != nil {
		stretchesPerLoad := max(1, load.bytes/stretchBytes)
		elements = min(elements, load.shape.Count()/stretchesPerLoad, load.share(s.engine.Threads()))
	}
	return elements
}

func (e *Engine) sweep(ctx context.Context, p *pass, plan tiling, sequential bool, forwardOnly int) error {
	s := e.newSweep(p, plan, sequential, forwardOnly)
	forLoads := plan.load.slots * plan.load.bytes
	forSlabs := int64(0)
	if plan.shared {
		forSlabs = slabsInFlight * slabBytes(plan.slab, p.size)
	} else if plan.chunks != nil {
		forSlabs = int64(s.workers) * plan.chunks.workerBytes(p)
	}
	need := forLoads + forSlabs
	if plan.streamed.takenRows != nil { // such a pass has neither loads nor shared slabs
		need = e.slabs.size
	}
	memory, giveBack, err := e.slabs.take(ctx, need)
	if err != nil {
		return err
	}
	defer giveBack()
	if plan.streamed.takenRows != nil {
		plan.streamed.openWindow(ctx, e, memory)
		defer plan.streamed.closeWindow()
	}
	s.slabs = memory[forLoads:]

	var helpers sync.WaitGroup
	if plan.load.shape != nil {
		// The loads begin while this pass may still be waiting for the workers of the one before.
		s.loader = newLoader(s, memory[:forLoads])
		helpers.Go(func() { s.loader.run(ctx) })
	}
	claimed := make(chan struct{})
	if first, err := e.workers.take(ctx, nil); err != nil {
		s.fail(0, err)
	} else {
		for range s.workers - 1 {
			helpers.Go(func() {
				// A helper that gets no worker only leaves the tiles to the others.
				if w, _ := e.workers.take(ctx, claimed); w != nil {
					s.work(ctx, w)
				}
			})
		}
		s.work(ctx, first)
	}
	close(claimed)
	helpers.Wait()
	return s.err
}

func (s *sweep) work(ctx context.Context, w *worker) {
	defer s.engine.workers.give(w)
	w.window.size = s.engine.windowSize
	defer w.window.close()
	if s.plan.outboxBlock > 0 {
		w.openOutbox(s.to, s.plan.outboxBlock, s.plan.unit().Count()*int64(s.size))
		defer w.closeOutbox()
	}
	if s.plan.chunks != nil {
		s.equip(w)
		defer w.unequip()
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	for {
		if s.forwardOnly > 0 {
			s.turn.Lock()
			w.endTurn = s.turn.Unlock
			w.turnReads = s.forwardOnly
		}
		index, end := s.claim()
		if index >= min(end, s.stopAt.Load()) {
			w.releaseTurn()
			return
		}
		for ; index < min(end, s.stopAt.Load()); index++ {
			err := s.computeUnit(ctx, w, index, index == end-1)
			w.releaseTurn()
			s.engine.count(w)
			if err != nil {
				s.fail(index, err)
			}
		}
	}
}

// claim gives the next stretch, [first, end). Stretches get shorter towards the end, so that the workers finish together.
func (s *sweep) claim() (first, end int64) {
	left := s.units - s.next.Load()
	halfShare := left / int64(2*s.engine.Threads()) // half of one worker's share of what is left
	shortest := max(1, s.stretch/16)                // shorter stretches would have too many unaligned writes
	length := max(shortest, min(s.stretch, halfShare))
	end = s.next.Add(length)
	return end - length, min(end, s.units)
}

// fail stops the sweep. Earlier tiles still run unless they are waiting, so that the error reported does not depend on
// timing.
func (s *sweep) fail(index int64, err error) {
	s.update(func() {
		if index < s.stopAt.Load() {
			s.err = err
			s.stopAt.Store(index)
		}
	})
}

func (s *sweep) update(change func()) {
	s.mu.Lock()
	change()
	s.mu.Unlock()
	s.changed.Broadcast()
}

// await waits for a condition, and reports false if the sweep failed first.
func (s *sweep) await(ready func() bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !ready() && s.err == nil {
		s.changed.Wait()
	}
	return ready()
}
