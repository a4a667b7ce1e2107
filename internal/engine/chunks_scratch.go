package engine

import (
	"context"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// This file has the two passes for an input and an output whose chunks line up in no unit that fits in memory. The first
// pass follows the input. It lays each slab out as chunks that suit the second, and writes it to scratch space at once.

// forTwoPasses tries the slabs of a first pass.
func (s *chunkSearch) forTwoPasses() {
	second := s.secondSlab()
	visitCost := float64(readCallCost + chunkVisitCost)
	if !s.engine.fitsCache(int64(s.bytes())) {
		visitCost = diskCallCost
	}
	firstCost := func(slab tensor.Shape) float64 {
		return s.gatheringCost(slab, false) + s.times(overlap(slab, second))*visitCost
	}
	consider := func(unit, slab tensor.Shape) {
		c := s.tilingOf(unit, slab)
		c.chunk = overlap(slab, second)
		c.toScratch = true
		s.keep(c, (firstCost(slab)+s.decodingCost()+s.bytes()*spillByteCost)*s.idling(c)+s.secondCost())
	}
	s.grow(s.input.chunk, s.input.extended(&worker{}).Shape, firstCost, func(slab tensor.Shape) { consider(slab, slab) })
	s.shrink(s.input.chunk, firstCost, func(slab tensor.Shape) { consider(s.input.chunk, slab) })
}

// secondSlab guesses the boxes in which the second pass will write. A disk needs them large, so that it reads long runs.
func (s *chunkSearch) secondSlab() tensor.Shape {
	bytes := int64(sharedCacheBytes)
	if !s.engine.fitsCache(int64(s.bytes())) {
		bytes = s.engine.slabs.size / int64(s.engine.Threads())
	}
	elements := max(1, bytes/int64(s.pass.size))
	all := s.pass.box.Shape
	if s.pass.chunks == nil {
		return s.shrinkSlab(all, elements, true, true)
	}
	visits := func(slab tensor.Shape) float64 { return s.times(overlap(slab, s.input.chunk)) }
	slab := overlap(s.pass.chunks.Chunk, all)
	for next := slab; next != nil; next = doubled(slab, all, elements, visits) {
		slab = next
	}
	return slab
}

// secondCost is the least that the second pass takes, apart from reading.
func (s *chunkSearch) secondCost() float64 {
	sink := s.pass.chunks
	if sink == nil {
		return passCost + s.bytes()*writeByteCost
	}
	files := &chunkTiling{units: grid{box: s.pass.box, chunk: sink.File}, workers: min(sink.Writers, s.engine.Threads())}
	return passCost + s.bytes()*encodedByteCost*s.idling(files)
}

// runThroughScratch runs a pass as two, of which plan is the first.
func (s *Session) runThroughScratch(ctx context.Context, t *tiler, plan tiling) error {
	p, c := t.pass, plan.chunks
	size := p.box.Shape.Count() * int64(p.size)
	var scratch store.Scratch
	if s.forecast != nil {
		s.newScratch(size)
	} else {
		scratch = s.scratch.NewScratch()
		defer func() { _ = scratch.Close() }() // it holds nothing that is still needed
		scratch.Reserve(size)
	}
	inner := append(slices.Clone(c.cuts), c.chunk)
	chunks := &scratchChunks{grid: c.units, inner: inner, size: p.size, source: &source{reader: scratch}, to: scratch}

	first := *p
	first.consume = chunks.putSlab
	first.to = nil
	first.chunks = nil
	first.ordered = false
	t.pass = &first
	if err := s.runPlanned(ctx, t, plan, t.dryRunOfPass()); err != nil {
		return err
	}

	second := *p
	second.produce = chunks.get
	second.readsScratch = true
	return s.run(ctx, &second)
}

// putSlab writes a box that all cuts but the last have made. The view has its bytes, laid out by that last cut.
func (c *scratchChunks) putSlab(w *worker, slab Box, laidOut tensor.View) error {
	if w.isDry() {
		w.dry.writeCalls++
		w.dry.writeBytes += slab.Shape.Count() * int64(c.size)
		return nil
	}
	return c.eachNested(w, slab, c.inner[:len(c.inner)-1], func(_ Box, before int64) error {
		n, err := c.to.WriteAt(laidOut.Bytes(), before*int64(c.size))
		w.bytesWritten += int64(n)
		return err
	})
}
