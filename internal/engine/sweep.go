package engine

import (
	"context"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

const (
	// slabsInFlight lets one slab fill while another is written.
	slabsInFlight = 2
	// A stretch is consecutive tiles that one worker claims at once. stretchElements is enough to make the unaligned
	// writes at its ends negligible.
	stretchElements = 8 << 20
)

// slabShare is the most bytes of one slab. Each starts on a cache line, which lets stores bypass the cache.
func (e *Engine) slabShare() int64 { return e.slabSize / slabsInFlight &^ (cacheLine - 1) }

// sweep runs the tiles of a pass. There is no dispatcher: each worker claims the next stretch of tiles. With shared slabs
// it claims one tile at a time, and the worker that completes a slab writes it.
type sweep struct {
	*pass
	plan         tiling
	engine       *Engine
	tiles        int64
	tilesPerSlab int64
	slabs        []byte
	next         atomic.Int64
	stretch      int64        // the most tiles, or unshared slabs, that a worker claims at once
	stopAt       atomic.Int64 // the index of the earliest tile that has failed, or else the number of tiles
	forwardOnly  int          // how many sources must be read in order
	turn         sync.Mutex   // held from claiming a tile until it has read those sources

	mu       sync.Mutex
	changed  sync.Cond
	consumed int64 // how many tiles or slabs an ordered pass has consumed
	loaded   int64 // how many slabs have their input in the page cache; see loadAhead
	filling  [slabsInFlight]struct{ slab, tiles int64 }
	err      error
}

func (e *Engine) sweep(ctx context.Context, p *pass, plan tiling, sequential bool, forwardOnly int) error {
	s := &sweep{pass: p, plan: plan, engine: e, forwardOnly: forwardOnly, tiles: cellsIn(p.box.Shape, plan.tile)}
	s.changed.L = &s.mu
	if plan.slab != nil && !plan.shared {
		s.tiles = cellsIn(p.box.Shape, plan.slab)
	} else if plan.slab != nil {
		slabs, err := e.slabs.take(ctx, nil)
		if err != nil {
			return err
		}
		defer e.slabs.give(slabs)
		s.slabs = slabs.arena
		s.tilesPerSlab = cellsIn(plan.slab, plan.tile)
		s.tiles = cellsIn(p.box.Shape, plan.slab) * s.tilesPerSlab
		for i := range s.filling {
			s.filling[i].slab = int64(i)
		}
	}

	s.stopAt.Store(s.tiles)
	s.stretch = 1
	if !sequential && !p.ordered && !plan.shared {
		s.stretch = max(1, stretchElements/plan.unit().Count())
	}

	first, err := e.workers.take(ctx, nil)
	if err != nil {
		return err
	}
	var helpers sync.WaitGroup
	if p.diskSlab != nil {
		helpers.Go(func() { s.loadAhead(ctx) })
	}
	claimed := make(chan struct{})
	for range min(int64(e.Threads()), s.tiles) - 1 {
		helpers.Go(func() {
			// A helper that gets no worker only leaves the tiles to the others.
			if w, _ := e.workers.take(ctx, claimed); w != nil {
				s.work(ctx, w)
			}
		})
	}
	s.work(ctx, first)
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
	left := s.tiles - s.next.Load()
	halfShare := left / int64(2*s.engine.Threads()) // half of one worker's share of what is left
	shortest := max(1, s.stretch/16)                // shorter stretches would have too many unaligned writes
	length := max(shortest, min(s.stretch, halfShare))
	end = s.next.Add(length)
	return end - length, min(end, s.tiles)
}

// computeUnit computes one tile, or one slab that this worker fills alone.
func (s *sweep) computeUnit(ctx context.Context, w *worker, index int64, endsStretch bool) (err error) {
	defer w.window.catchFault(&err)
	w.reset()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case s.plan.shared:
		return s.gatherTile(w, index)
	case s.plan.outboxBlock > 0:
		return s.computeInOutbox(w, index, endsStretch)
	case s.plan.slab == nil:
		return s.computeTile(w, index)
	}
	slab := w.cell(s.box, s.plan.slab, index)
	gathered := w.newView(slab.Shape, s.size)
	if err := s.gatherAll(w, slab, gathered); err != nil {
		return err
	}
	return s.deliver(w, index, slab, gathered)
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

func (s *sweep) computeTile(w *worker, index int64) error {
	box := w.cell(s.box, s.plan.tile, index)
	view, err := s.produce(w, box)
	w.releaseTurn()
	if err != nil || s.consume == nil {
		return err
	}
	return s.deliver(w, index, box, w.detached(view))
}

// computeInOutbox computes a run of the output in the worker's outbox.
func (s *sweep) computeInOutbox(w *worker, index int64, endsStretch bool) error {
	box := w.cell(s.box, s.plan.unit(), index)
	size := int64(s.size)
	room, err := w.extendOutbox(offsetOf(box.Start, s.to.shape)*size, box.Shape.Count()*size)
	if err == nil {
		err = s.gatherAll(w, box, w.viewOf(room, box.Shape, s.size))
	}
	if err != nil {
		return err
	}
	return w.sendOutbox(endsStretch)
}

// gatherAll computes all the tiles of a slab that is not shared.
func (s *sweep) gatherAll(w *worker, slab Box, gathered tensor.View) error {
	tiles := cellsIn(slab.Shape, s.plan.tile)
	start := w.mark()
	w.turnReads *= int(tiles)
	for i := range tiles {
		if err := s.gather(w, slab, gathered, i); err != nil {
			return err
		}
		w.rewind(start)
	}
	w.releaseTurn()
	return nil
}

// gather computes one tile of a slab into its place there. If that place is contiguous, it is offered as the tile's result
// buffer, which saves a copy.
func (s *sweep) gather(w *worker, slab Box, gathered tensor.View, index int64) error {
	box := w.cell(slab, s.plan.tile, index)
	to := slab.within(gathered, box)
	if !s.plan.shared && to.IsDense() {
		w.offered, w.offeredAt = to.Bytes(), w.used+s.plan.resultAt
	}
	view, err := s.produce(w, box)
	w.offered = nil
	if err != nil {
		return err
	}
	if &view.Data[0] == &to.Data[to.Offset] {
		if view.IsDense() && view.Offset == 0 {
			return nil
		}
		// A smaller tile at an edge has other buffer sizes, and used the offered memory for something other than its
		// result.
		view = w.copied(view)
	}
	w.preload(view)
	layout.Copy(to, view)
	return nil
}

// deliver hands a finished tile or slab to the consumer, after waiting for the earlier ones if the pass is ordered.
func (s *sweep) deliver(w *worker, index int64, box Box, dense tensor.View) error {
	if !s.ordered {
		return s.consume(w, box, dense)
	}
	if !s.await(func() bool { return s.consumed == index }) {
		return nil
	}
	err := s.consume(w, box, dense)
	if err == nil {
		s.update(func() { s.consumed++ })
	}
	return err
}

// gatherTile computes one tile of a shared slab, and delivers the slab if that was the last one missing.
func (s *sweep) gatherTile(w *worker, index int64) error {
	slab, inSlab := index/s.tilesPerSlab, index%s.tilesPerSlab
	buffer := &s.filling[slab%slabsInFlight]
	if !s.await(func() bool { return buffer.slab == slab && (s.diskSlab == nil || slab < s.loaded) }) {
		return nil
	}
	slabBox := w.cell(s.box, s.plan.slab, slab)
	gathered := w.viewOf(s.slabs[slab%slabsInFlight*s.engine.slabShare():], slabBox.Shape, s.size)
	if inSlab < cellsIn(slabBox.Shape, s.plan.tile) { // a slab at an edge has fewer tiles
		if err := s.gather(w, slabBox, gathered, inSlab); err != nil {
			return err
		}
	}
	w.releaseTurn()

	s.mu.Lock()
	buffer.tiles++
	full := buffer.tiles == s.tilesPerSlab
	s.mu.Unlock()
	if !full {
		return nil
	}
	err := s.deliver(w, slab, slabBox, gathered)
	s.update(func() {
		if err == nil && s.err == nil {
			buffer.slab = slab + slabsInFlight
			buffer.tiles = 0
		}
	})
	return err
}
