package engine

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// slabsInFlight lets one slab fill while another is written.
const slabsInFlight = 2

// slabShare is the most bytes of one slab. Each starts on a cache line, which lets stores bypass the cache.
func (e *Engine) slabShare() int64 { return e.slabSize / slabsInFlight &^ 63 }

// sweep runs the tiles of a pass. There is no dispatcher: each worker claims the next tile,
// and the one that completes a slab writes it.
type sweep struct {
	*pass
	plan         tiling
	engine       *Engine
	tiles        int64
	tilesPerSlab int64
	slabs        []byte
	next         atomic.Int64
	forwardOnly  int        // how many sources want their reads in order
	turn         sync.Mutex // held by a tile until it has read those

	mu       sync.Mutex
	changed  sync.Cond
	consumed int64 // how many tiles or slabs an ordered pass has consumed
	filling  [slabsInFlight]struct{ slab, tiles int64 }
	err      error
	failedAt int64
}

func (e *Engine) sweep(ctx context.Context, p *pass, plan tiling, forwardOnly int) error {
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
		s.slabs, s.tilesPerSlab = slabs.arena, cellsIn(plan.slab, plan.tile)
		s.tiles = cellsIn(p.box.Shape, plan.slab) * s.tilesPerSlab
		for i := range s.filling {
			s.filling[i].slab = int64(i)
		}
	}

	first, err := e.workers.take(ctx, nil)
	if err != nil {
		return err
	}
	var helpers sync.WaitGroup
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
	for {
		if s.forwardOnly > 0 {
			s.turn.Lock()
			w.endTurn, w.turnReads = s.turn.Unlock, s.forwardOnly
		}
		index := s.next.Add(1) - 1
		if index >= s.tiles {
			w.passTurn()
			return
		}
		w.reset()
		err := ctx.Err()
		switch {
		case err != nil:
		case s.plan.slab == nil:
			err = s.passTile(w, index)
		case s.plan.shared:
			err = s.gatherTile(w, index)
		default:
			err = s.passSlab(w, index)
		}
		w.passTurn()
		s.engine.count(w)
		if err != nil {
			s.fail(index, err)
		}
	}
}

// fail stops the sweep. The earliest tile's error wins, so that it does not depend on timing.
func (s *sweep) fail(index int64, err error) {
	s.next.Store(s.tiles)
	s.update(func() {
		if s.err == nil || index < s.failedAt {
			s.err, s.failedAt = err, index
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

func (s *sweep) passTile(w *worker, index int64) error {
	box := w.cell(s.box, s.plan.tile, index)
	view, err := s.produce(w, box)
	w.passTurn()
	if err != nil || s.consume == nil {
		return err
	}
	return s.deliver(w, index, box, w.dense(view))
}

// passSlab takes all the tiles of a small slab.
func (s *sweep) passSlab(w *worker, index int64) error {
	slab := w.cell(s.box, s.plan.slab, index)
	gathered, tiles := w.newView(slab.Shape, s.size), cellsIn(slab.Shape, s.plan.tile)
	w.turnReads *= int(tiles)
	for i := range tiles {
		used, counted := w.used, w.counted
		if err := s.gather(w, slab, gathered, i); err != nil {
			return err
		}
		w.used, w.memos = used, w.memos[:0]
		w.forgetInts(counted)
	}
	w.passTurn()
	return s.deliver(w, index, slab, gathered)
}

func (s *sweep) gather(w *worker, slab Box, gathered tensor.View, index int64) error {
	box := w.cell(slab, s.plan.tile, index)
	to := slab.within(gathered, box)
	if !s.plan.shared && to.IsDense() {
		w.offered, w.offeredAt = to.Bytes(), w.used+s.plan.resultAt
	}
	view, err := s.produce(w, box)
	if w.offered = nil; err != nil {
		return err
	}
	if &view.Data[0] == &to.Data[to.Offset] {
		if view.IsDense() && view.Offset == 0 {
			return nil
		}
		// A tile at an edge took the offer for another buffer.
		apart := w.newView(view.Shape, view.Size)
		layout.Copy(apart, view)
		view = apart
	}
	layout.Copy(to, view)
	return nil
}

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

func (s *sweep) gatherTile(w *worker, index int64) error {
	slab, inSlab := index/s.tilesPerSlab, index%s.tilesPerSlab
	if inSlab == 0 && s.slab != nil {
		s.prefetch(slab)
	}
	buffer := &s.filling[slab%slabsInFlight]
	if !s.await(func() bool { return buffer.slab == slab }) {
		return nil
	}
	slabBox := w.cell(s.box, s.plan.slab, slab)
	gathered := w.viewOf(s.slabs[slab%slabsInFlight*s.engine.slabShare():], slabBox.Shape, s.size)
	if inSlab < cellsIn(slabBox.Shape, s.plan.tile) { // a slab at an edge has fewer tiles
		if err := s.gather(w, slabBox, gathered, inSlab); err != nil {
			return err
		}
	}
	w.passTurn()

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
			buffer.slab, buffer.tiles = slab+slabsInFlight, 0
		}
	})
	return err
}

// prefetch has the disk read the slab after this one, in long runs, before its tiles ask for short ones.
func (s *sweep) prefetch(slab int64) {
	next := slab + 1
	if slab == 0 {
		next = 0
	}
	for ; next <= slab+1 && next < s.tiles/s.tilesPerSlab; next++ {
		w := &worker{rehearsal: &rehearsal{prefetching: true}}
		_, _ = s.produce(w, w.cell(s.box, s.plan.slab, next)) // a rehearsal cannot fail
	}
}
