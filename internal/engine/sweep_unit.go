package engine

import (
	"context"

	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// This file computes one unit of a sweep, and hands it on.

// computeUnit computes one tile, or one slab that this worker fills alone.
func (s *sweep) computeUnit(ctx context.Context, w *worker, index int64, endsStretch bool) (err error) {
	defer w.window.catchFault(&err)
	w.reset()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if s.plan.chunks != nil {
		return s.computeChunks(ctx, w, index)
	}
	groupIndex, inGroup := index/s.unitsPerGroup, index%s.unitsPerGroup
	if s.loader != nil {
		if w.load, err = s.loader.await(groupIndex); w.load == nil {
			return err
		}
		defer s.loader.release(groupIndex)
	}
	group := w.cell(s.box, s.group, groupIndex)
	if s.plan.shared {
		return s.gatherTile(w, groupIndex, group, inGroup)
	}
	if inGroup >= cellsIn(group.Shape, s.unit) {
		return s.skipUnit(w, index, endsStretch)
	}
	box := w.cell(group, s.unit, inGroup)
	switch {
	case s.plan.outboxBlock > 0:
		return s.computeInOutbox(w, box, endsStretch)
	case s.plan.slab == nil:
		return s.computeTile(w, index, box)
	}
	gathered := w.newView(box.Shape, s.size)
	if err := s.gatherAll(w, box, gathered); err != nil {
		return err
	}
	return s.deliver(w, index, box, gathered)
}

// skipUnit stands in for a unit that a group at an edge lacks. It passes the turn on, and flushes the outbox if it is last.
func (s *sweep) skipUnit(w *worker, index int64, endsStretch bool) error {
	w.releaseTurn()
	if s.plan.outboxBlock > 0 && endsStretch {
		return w.sendOutbox(true)
	}
	return s.inOrder(index, func() error { return nil })
}

func (s *sweep) computeTile(w *worker, index int64, box Box) error {
	view, err := s.produce(w, box)
	w.releaseTurn()
	if err != nil || s.consume == nil {
		return err
	}
	return s.deliver(w, index, box, w.detached(view))
}

// computeInOutbox computes a run of the output in the worker's outbox.
func (s *sweep) computeInOutbox(w *worker, box Box, endsStretch bool) error {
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
		if err := s.gather(w, slab, gathered, w.cell(slab, s.plan.tile, i)); err != nil {
			return err
		}
		w.rewind(start)
	}
	w.releaseTurn()
	return nil
}

// gather computes one tile of a slab into its place there. If that place is contiguous, it is offered as the tile's result
// buffer, which saves a copy.
func (s *sweep) gather(w *worker, slab Box, gathered tensor.View, box Box) error {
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

// deliver hands a finished tile or slab to the consumer.
func (s *sweep) deliver(w *worker, index int64, box Box, dense tensor.View) error {
	return s.inOrder(index, func() error { return s.consume(w, box, dense) })
}

// inOrder calls consume, after waiting for the earlier indexes if the pass is ordered.
func (s *sweep) inOrder(index int64, consume func() error) error {
	if !s.ordered {
		return consume()
	}
	if !s.await(func() bool { return s.consumed == index }) {
		return nil
	}
	err := consume()
	if err == nil {
		s.update(func() { s.consumed++ })
	}
	return err
}

// gatherTile computes one tile of a shared slab, and delivers the slab if that was the last one missing.
func (s *sweep) gatherTile(w *worker, slab int64, slabBox Box, inSlab int64) error {
	buffer := &s.filling[slab%slabsInFlight]
	if !s.await(func() bool { return buffer.slab == slab }) {
		return nil
	}
	gathered := w.viewOf(s.slabs[slab%slabsInFlight*slabBytes(s.plan.slab, s.size):], slabBox.Shape, s.size)
	if inSlab < cellsIn(slabBox.Shape, s.plan.tile) { // a slab at an edge has fewer tiles
		if err := s.gather(w, slabBox, gathered, w.cell(slabBox, s.plan.tile, inSlab)); err != nil {
			return err
		}
	}
	w.releaseTurn()

	s.mu.Lock()
	buffer.tiles++
	full := buffer.tiles == s.unitsPerGroup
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
