package engine

import (
	"context"
	"io"
	"math"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// The tile planner's costs assume that files are in the page cache, where short runs are cheap. On a disk short runs are
// slow. So a file that fits the cache is first read in order, and a larger file is rearranged in two passes of long runs.

const (
	// diskRun is the length from which a run costs a disk little more than its bytes do.
	diskRun = 256 << 10
	// minBytesForDisk is the size below which a file is read as planned, cached or not.
	minBytesForDisk = 16 << 20
)

// fitsCache reports whether an input fits in half the page cache. The rest is for the output and for other programs.
func (e *Engine) fitsCache(bytes int64) bool {
	return bytes < (e.cacheBytes()-e.slabSize)/2
}

// warm reads a file in order, if it is not in the page cache and the pass would read most of it in short runs. passUse is
// how the whole pass reads the file, and tileUse is how one tile does.
func (s *Session) warm(ctx context.Context, passUse, tileUse sourceUse) error {
	src := passUse.source
	file, local := src.reader.(store.CachedFile)
	span := src.high - src.low
	if !local || s.forecast != nil || span < minBytesForDisk {
		return nil
	}
	const readAround = 16 << 10 // about how much more than it is asked for the system reads from the disk
	shortRuns := tileUse.calls >= 2 && tileUse.bytes/tileUse.calls < diskRun
	readsMost := passUse.bytes+passUse.calls*readAround >= span/2
	if !shortRuns || !readsMost || file.InCache(src.low, span) || !s.engine.fitsCache(span) {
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
	r := t.dryRun(unit, true, true)
	calls := int64(0)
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
	maxElements := t.engine.slabShare() / size
	reading = t.shrinkSlab(t.pass.box.Shape, maxElements, false, false)
	writing = t.shrinkSlab(t.pass.box.Shape, maxElements, true, true)
	if reading == nil || overlap(reading, writing).Count()*size < 2*shortest {
		return nil, nil
	}
	return reading, writing
}

// overlap gives the shape that two boxes share if they start at the same index.
func overlap(a, b tensor.Shape) tensor.Shape {
	both := a.Clone()
	for axis := range both {
		both[axis] = min(a[axis], b[axis])
	}
	return both
}

// runInTwo runs a pass as two. The first reads long runs and writes chunks to scratch space,
// and the second reads the chunks and writes long runs. A chunk is the overlap of a slab of each pass.
func (s *Session) runInTwo(ctx context.Context, p *pass, reading, writing tensor.Shape) error {
	scratch := s.newFullScratch(p.box.Shape.Count() * int64(p.size))
	defer s.dropScratch(scratch)
	c := &scratchChunks{grid: grid{p.box, overlap(reading, writing)}, size: p.size, source: &source{reader: scratch}, to: scratch}

	first := *p
	first.consume = c.put
	first.to = nil
	first.ordered = false
	first.diskSlab = reading
	if err := s.run(ctx, &first); err != nil {
		return err
	}
	second := *p
	second.produce = c.get
	second.diskSlab = writing
	return s.run(ctx, &second)
}

// scratchChunks is a grid in scratch space. Each chunk is one range of bytes, in C order.
type scratchChunks struct {
	grid
	size   int // of an element
	source *source
	to     io.WriterAt
}

func (c *scratchChunks) chunkBytes() int64 { return c.chunk.Count() * int64(c.size) }

// put writes a slab of the first pass, in which every chunk is one run.
func (c *scratchChunks) put(w *worker, slab Box, dense tensor.View) error {
	if w.isDry() {
		w.dry.writeCalls += cellsIn(slab.Shape, c.chunk)
		w.dry.writeBytes += slab.Shape.Count() * int64(c.size)
		return nil
	}
	return c.each(w, slab, func(chunk Box, index int64) error {
		n, err := c.to.WriteAt(slab.within(dense, chunk).Bytes(), index*c.chunkBytes())
		w.bytesWritten += int64(n)
		return err
	})
}

// get reads a tile of the second pass.
func (c *scratchChunks) get(w *worker, box Box) (tensor.View, error) {
	result := w.newView(box.Shape, c.size)
	if w.isDry() {
		shared := overlap(box.Shape, c.chunk)
		w.noteChunkBuffer(shared, c.chunk, c.size)
		w.dry.noteRead(c.source, 0, cellsIn(box.Shape, c.chunk)*runsIn(shared, c.chunk), box.Shape.Count()*int64(c.size), false)
		if w.dry.load == nil {
			return result, nil
		}
		return result, c.each(w, box, func(_ Box, index int64) error {
			w.dry.load(c.source.reader, index*c.chunkBytes(), c.chunkBytes())
			return nil
		})
	}
	return result, c.each(w, box, func(chunk Box, index int64) error {
		strides := w.stridesOf(chunk.Shape, c.size)
		from := stored{
			described: described{typ: tensor.Opaque("", c.size), shape: chunk.Shape},
			source:    c.source,
			offset:    index * c.chunkBytes(),
			strides:   strides,
		}
		return w.copyFromChunk(result, box, chunk, &from)
	})
}
