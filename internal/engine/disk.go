package engine

import (
	"context"
	"io"
	"math"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// The planner's costs are those of the page cache. This file keeps short runs away from the disk behind it:
// a file that fits the cache is first read in order, and a larger one is rearranged in two passes of long runs.

const (
	// diskRun is the length from which runs cost a disk little more than their bytes.
	diskRun = 256 << 10
	// leastForDisk is the size below which a file is not worth the thought.
	leastForDisk = 16 << 20
)

// fitsCache leaves room for the output, and for other programs.
func (e *Engine) fitsCache(bytes int64) bool {
	return bytes < (e.cacheBytes()-e.slabSize)/2
}

// warm reads a file in order, if it is not in the cache and the pass would read most of it in short runs.
func (s *Session) warm(ctx context.Context, use, each sourceUse) error {
	src := use.source
	file, local := src.reader.(store.CachedFile)
	span := src.high - src.low
	const readAround = 16 << 10
	if !local || s.forecast != nil || span < leastForDisk || each.calls < 2 || each.bytes/each.calls >= diskRun ||
		use.bytes+use.calls*readAround < span/2 || file.InCache(src.low, span) || !s.engine.fitsCache(span) {
		return nil
	}
	bytes := byteRange(src.reader, src.low, span, src.remote)
	bytes.source.uncounted = true
	return s.scan(ctx, false, func(Tile) error { return nil }, bytes)
}

// diskSlabs gives the slabs of two passes, the first long on the input side and the second on the output side.
// They are nil if the input fits the cache, or one pass does about as well.
func (t *tiler) diskSlabs(plan tiling, whole *dryRun) (reading, writing tensor.Shape) {
	read := int64(0)
	for _, use := range whole.sources {
		read += use.bytes
	}
	if t.pass.consume == nil || t.pass.diskSlab != nil || read <= t.engine.slabSize {
		return nil, nil
	}
	unit := plan.unit()
	r, calls := t.dryRun(unit, true, true), int64(0)
	for _, use := range r.sources {
		if !use.reread {
			calls += int64(math.Ceil(float64(use.calls) * use.weight))
		}
	}
	size := int64(t.pass.size)
	shortest := unit.Count() * size / max(calls, r.writeCalls, 1)
	if shortest >= diskRun/2 || max(calls, r.writeCalls) < 2 || t.engine.fitsCache(read) {
		return nil, nil
	}
	most := t.engine.slabShare() / size
	reading, writing = t.shrinkSlab(t.pass.box.Shape, most, false, false), t.shrinkSlab(t.pass.box.Shape, most, true, true)
	if reading == nil || overlap(reading, writing).Count()*size < 2*shortest {
		return nil, nil
	}
	return reading, writing
}

func overlap(a, b tensor.Shape) tensor.Shape {
	both := a.Clone()
	for axis := range both {
		both[axis] = min(a[axis], b[axis])
	}
	return both
}

func (s *Session) runInTwo(ctx context.Context, p *pass, reading, writing tensor.Shape) error {
	c := &chunks{box: p.box, chunk: overlap(reading, writing), size: p.size}
	scratch := s.newFullScratch(p.box.Shape.Count() * int64(p.size))
	c.source, c.to = &source{reader: scratch}, scratch
	first, second := *p, *p
	first.consume, first.to, first.ordered, first.diskSlab = c.put, nil, false, reading
	second.produce, second.diskSlab = c.get, writing
	if err := s.run(ctx, &first); err != nil {
		return err
	}
	err := s.run(ctx, &second)
	s.dropScratch(scratch)
	return err
}

// chunks is a box in scratch space, cut into chunks that each lie in one piece, in C order.
type chunks struct {
	box    Box
	chunk  tensor.Shape
	size   int
	source *source
	to     io.WriterAt
}

// each visits the chunks that a box touches, with their offsets.
func (c *chunks) each(w *worker, box Box, visit func(chunk Box, offset int64) error) error {
	grid, touched := c.box.Shape.Grid(c.chunk), w.box(len(c.chunk))
	strides, first := w.viewOf(nil, grid, 1).Strides, int64(0)
	for axis, extent := range c.chunk {
		touched.Start[axis], touched.Shape[axis] = w.cover(box.Start[axis]-c.box.Start[axis], box.Shape[axis], extent, c.box.Shape[axis])
		first += touched.Start[axis] * strides[axis]
	}
	return w.eachOffset(first, touched.Shape, strides, func(index int64) error {
		defer w.rewind(w.mark())
		return visit(w.cell(c.box, c.chunk, index), index*c.chunk.Count()*int64(c.size))
	})
}

// put stores a slab of the first pass, in which every chunk is one run.
func (c *chunks) put(w *worker, slab Box, dense tensor.View) error {
	if w.isDry() {
		w.dry.writeCalls += cellsIn(slab.Shape, c.chunk)
		w.dry.writeBytes += slab.Shape.Count() * int64(c.size)
		return nil
	}
	return c.each(w, slab, func(chunk Box, offset int64) error {
		n, err := c.to.WriteAt(slab.within(dense, chunk).Bytes(), offset)
		w.bytesWritten += int64(n)
		return err
	})
}

func (c *chunks) get(w *worker, box Box) (tensor.View, error) {
	result := w.newView(box.Shape, c.size)
	if w.isDry() {
		part := overlap(box.Shape, c.chunk)
		w.bytes(part.Count() * int64(c.size) * min(4, c.chunk.Count()/part.Count()))
		w.dry.noteRead(c.source, cellsIn(box.Shape, c.chunk)*runsIn(part, c.chunk), box.Shape.Count()*int64(c.size), false)
		if w.dry.load == nil {
			return result, nil
		}
		return result, c.each(w, box, func(_ Box, offset int64) error {
			w.dry.load(c.source.reader, offset, c.chunk.Count()*int64(c.size))
			return nil
		})
	}
	return result, c.each(w, box, func(chunk Box, offset int64) error {
		both, inChunk := w.box(len(c.chunk)), w.box(len(c.chunk))
		for axis := range c.chunk {
			both.Start[axis] = max(box.Start[axis], chunk.Start[axis])
			both.Shape[axis] = min(box.Start[axis]+box.Shape[axis], chunk.Start[axis]+chunk.Shape[axis]) - both.Start[axis]
			inChunk.Start[axis], inChunk.Shape[axis] = both.Start[axis]-chunk.Start[axis], both.Shape[axis]
		}
		in := stored{described{tensor.Opaque("", c.size), chunk.Shape}, c.source, offset, w.viewOf(nil, chunk.Shape, c.size).Strides, 0}
		part, err := in.read(w, inChunk)
		if err == nil {
			layout.Copy(box.within(result, both), part)
		}
		return err
	})
}
