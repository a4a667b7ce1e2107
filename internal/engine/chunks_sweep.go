package engine

import (
	"context"
	"math"

	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// This file computes one unit of a sweep that has a chunkTiling.

// prefetchedBoxes is how many boxes of the input a worker has an object store fetch ahead.
const prefetchedBoxes = 8

// equip gives a worker its share of the sweep's memory, and its writer.
func (s *sweep) equip(w *worker) {
	c := s.plan.chunks
	bytes := c.workerBytes(s.pass)
	memory := s.slabs[(s.equipped.Add(1)-1)*bytes:][:bytes]
	w.held = c.held.open(memory[:c.held.memory()])
	w.slab = memory[c.held.memory():]
	if s.chunks != nil {
		w.writer = s.chunks.NewWriter()
	}
}

func (w *worker) unequip() {
	w.held.close()
	if w.writer != nil {
		w.writer.Close()
	}
	w.slab, w.writer = nil, nil
}

func (s *sweep) computeChunks(ctx context.Context, w *worker, index int64) error {
	c := s.plan.chunks
	unit := c.units.at(w, index)
	s.prefetchUnits(w, index)
	w.turnReads = math.MaxInt // a pipe is read by one unit after another
	left := unit.Shape.Count()
	return grid{box: unit, chunk: c.cuts[0]}.eachNested(w, unit, c.cuts[1:], func(slab Box, _ int64) error {
		defer s.engine.count(w)
		laidOut, err := s.computeSlab(ctx, w, slab)
		left -= slab.Shape.Count()
		if left == 0 {
			w.releaseTurn()
		}
		switch {
		case err != nil || s.consume == nil:
			return err
		case s.chunks == nil:
			return s.deliver(w, index, slab, laidOut)
		}
		return s.writeChunks(w, slab, laidOut.Bytes())
	})
}

// computeSlab gives a view of the slab's bytes, which are laid out in chunks.
func (s *sweep) computeSlab(ctx context.Context, w *worker, slab Box) (tensor.View, error) {
	c := s.plan.chunks
	laidOut := w.viewOf(w.slab, slab.Shape, s.size)
	chunks := grid{box: slab, chunk: c.chunk}
	if ctx.Err() != nil {
		return laidOut, ctx.Err()
	}
	isOneTile := cellsIn(slab.Shape, s.plan.tile) == 1 && c.input.touched(w, slab).Shape.Count() == 1
	if s.consume != nil && isOneTile && cellsIn(slab.Shape, c.chunk) == 1 {
		view, err := s.produce(w, slab)
		if err != nil || view.IsDense() && !w.isInPlace(view) {
			return view, err
		}
		w.preload(view)
		layout.Copy(laidOut, view)
		return laidOut, nil
	}
	visits := int64(0)
	return laidOut, c.input.each(w, slab, func(input Box, _ int64) error {
		s.prefetchIn(w, slab, visits)
		visits++
		shared := w.intersection(input, slab)
		return grid{box: shared, chunk: s.plan.tile}.each(w, shared, func(tile Box, _ int64) error {
			return s.gatherInChunks(w, chunks, tile)
		})
	})
}

// gatherInChunks computes a tile into the chunks of the worker's slab.
func (s *sweep) gatherInChunks(w *worker, chunks grid, tile Box) error {
	viewOf := func(chunk Box) tensor.View {
		return w.viewOf(w.slab[chunks.elementsBefore(chunk)*int64(s.size):], chunk.Shape, s.size)
	}
	if s.consume != nil && chunks.touched(w, tile).Shape.Count() == 1 {
		return chunks.each(w, tile, func(chunk Box, _ int64) error { return s.gather(w, chunk, viewOf(chunk), tile) })
	}
	view, err := s.produce(w, tile)
	if err != nil || s.consume == nil {
		return err
	}
	w.preload(view)
	return chunks.each(w, tile, func(chunk Box, _ int64) error {
		shared := w.intersection(chunk, tile)
		layout.Copy(chunk.within(viewOf(chunk), shared), tile.within(view, shared))
		return nil
	})
}

// writeChunks hands on the chunks of a slab, file by file.
func (s *sweep) writeChunks(w *worker, slab Box, laidOut []byte) error {
	chunks := grid{box: slab, chunk: s.plan.chunks.chunk}
	return grid{box: slab, chunk: s.chunks.File}.each(w, slab, func(file Box, _ int64) error {
		return chunks.each(w, file, func(chunk Box, _ int64) error {
			return s.consume(w, chunk, w.viewOf(laidOut[chunks.elementsBefore(chunk)*int64(s.size):], chunk.Shape, s.size))
		})
	})
}

// prefetchUnits has the first chunks of the next units fetched, if units have too few to fetch ahead within them.
func (s *sweep) prefetchUnits(w *worker, index int64) {
	c := s.plan.chunks
	if !c.held.remote {
		return
	}
	ahead := max(1, prefetchedBoxes/cellsIn(c.units.chunk, c.input.chunk)) * int64(c.workers)
	for end := min(index+1+ahead, s.units); s.prefetched.Load() < end; {
		if next := s.prefetched.Add(1) - 1; next < s.units {
			s.prefetchBoxes(w, c.units.at(w, next), 0, prefetchedBoxes)
		}
	}
}

// prefetchIn keeps the fetches ahead of a worker that has visited some of the input's boxes in a slab.
func (s *sweep) prefetchIn(w *worker, slab Box, visits int64) {
	switch {
	case !s.plan.chunks.held.remote:
	case visits == 0 && cellsIn(s.plan.chunks.units.chunk, s.plan.chunks.slab()) > 1:
		s.prefetchBoxes(w, slab, 1, prefetchedBoxes+1)
	default:
		s.prefetchBoxes(w, slab, visits+prefetchedBoxes, visits+prefetchedBoxes+1)
	}
}

// prefetchBoxes has the chunks fetched of those of the input's boxes in an outer one that have the numbers [first, end).
func (s *sweep) prefetchBoxes(w *worker, outer Box, first, end int64) {
	input := s.plan.chunks.input
	touched := input.touched(w, outer)
	counts := input.extended(w).Shape.Grid(input.chunk)
	for i := first; i < min(end, touched.Shape.Count()); i++ {
		box := w.intersection(input.at(w, offsetOf(touched.Index(i), counts)), outer)
		scout := &worker{dry: &dryRun{forLoad: true, prefetches: true}}
		_, _ = s.produce(scout, box) // a dry run reads nothing, and so cannot fail
	}
}
