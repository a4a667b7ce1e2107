package engine

import (
	"context"
	"errors"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// twoPasses is a plan to rearrange data through scratch space. The first pass takes loads whose reads are long, and stores
// the results of each as a chunk. The second takes loads in C order, each of which needs one run from every chunk it meets.
type twoPasses struct {
	chunk tensor.Shape // nil if the pass runs as one
	// shortRuns says that the second pass must read through the page cache, which reads ahead in each chunk.
	shortRuns bool
	// fastDisk is set if one pass would do as well, but for the speed of this disk. If scratch space turns out to be
	// elsewhere, or has little room, the pass is planned again.
	fastDisk store.Disk
}

// twoPasses plans two passes, if they are called for and their runs would be much longer than shortest.
func (t *tiler) twoPasses(ctx context.Context, whole *dryRun, direct []loadedSource, tooLarge bool, shortest int64) (two twoPasses, ok bool) {
	var all []loadedSource
	for _, use := range whole.sources {
		all = append(all, loadedSource{use.source, true})
	}
	two.chunk = t.largestLoad(all, false)
	second := t.shrinkSlab(t.pass.box.Shape, t.engine.slabShare()/int64(t.pass.size), true, true)
	if two.chunk == nil || second == nil || two.chunk.Equal(t.pass.box.Shape) {
		return two, false
	}
	firstRun := t.trafficOf(two.chunk, all).shortestRead
	secondRun := float64(overlap(two.chunk, second).Count() * int64(t.pass.size))
	if min(firstRun, secondRun) < float64(2*shortest) {
		return two, false
	}
	two.shortRuns = secondRun < longRun/2
	if tooLarge {
		return two, true
	}
	const leastRun = 8 << 10
	if secondRun < leastRun || firstRun < longRun || len(direct) == 0 || t.noScratch {
		return two, false
	}
	file := t.cold[direct[0].source]
	two.fastDisk = file.Disk()
	return two, t.engine.isFast(ctx, file)
}

// largestLoad halves the pass's box until two loads fit in memory, in the way that keeps their reads cheapest. It gives nil
// if no load is small enough.
func (t *tiler) largestLoad(sources []loadedSource, ordered bool) tensor.Shape {
	guide := func(shape tensor.Shape) float64 { return t.trafficOf(shape, sources).readCost() * t.times(shape) }
	shape := t.pass.box.Shape
	for shape != nil && t.leastSlots(shape)*t.trafficOf(shape, sources).memory() > t.engine.slabs.size {
		shape = t.halved(shape, ordered, guide)
	}
	return shape
}

var errNoScratch = errors.New("scratch space is not on the fast disk, or is full")

// runInTwo runs a pass as two. If two.fastDisk is set, it may return errNoScratch before it has done anything.
func (s *Session) runInTwo(ctx context.Context, p *pass, two twoPasses) error {
	scratch, err := s.newDiskScratch(p.box.Shape.Count()*int64(p.size), two.fastDisk)
	if err != nil {
		return err
	}
	if scratch != nil {
		defer func() { _ = scratch.Close() }() // it holds nothing that is still needed
	}
	chunks := &scratchChunks{grid: grid{box: p.box, chunk: two.chunk}, size: p.size, source: &source{reader: scratch, onDisk: !two.shortRuns}, to: scratch}

	first := *p
	first.consume = chunks.put
	first.to = nil
	first.ordered = false
	first.directWrites = scratch != nil && scratch.Disk() != 0
	first.load = two.chunk
	if err := s.run(ctx, &first); err != nil {
		return err
	}
	if scratch != nil {
		if err := scratch.Flush(); err != nil {
			return err
		}
	}

	second := *p
	second.produce = chunks.get
	t := &tiler{pass: &second, engine: s.engine}
	if second.load = t.largestLoad([]loadedSource{{chunks.source, chunks.source.onDisk}}, true); second.load == nil {
		second.load = p.box.Shape // memory is too small for any load, so the tiles read for themselves
	}
	return s.run(ctx, &second)
}

// newDiskScratch makes a file of a size, which must be on fastDisk if that is set. In a forecast it counts the size and gives nil.
func (s *Session) newDiskScratch(size int64, fastDisk store.Disk) (store.DiskScratch, error) {
	if s.forecast != nil {
		s.newScratch(size)
		return nil, nil
	}
	scratch, err := s.scratch.NewDiskScratch()
	if err == nil {
		const spare = 4 // outputs that are yet to be written need room too
		if fastDisk != 0 && (scratch.Disk() != fastDisk || scratch.FreeBytes() < spare*size) {
			err = errNoScratch
		} else if err = scratch.Reserve(size); err == nil {
			return scratch, nil
		}
		_ = scratch.Close() // it is empty
	}
	if fastDisk != 0 {
		return nil, errNoScratch
	}
	return nil, err
}

// scratchChunks is a grid in scratch space. The chunks follow one another without gaps, and each is in C order.
type scratchChunks struct {
	grid
	// inner, if set, cuts the chunks again, by one shape after another. The smallest boxes are then those in C order.
	inner  []tensor.Shape
	size   int // of an element
	source *source
	to     io.WriterAt
}

// put writes a box of the first pass, which lies inside one chunk.
func (c *scratchChunks) put(w *worker, box Box, dense tensor.View) error {
	chunk := w.box(len(c.chunk))
	inChunk := Box{w.ints(len(c.chunk)), box.Shape}
	for axis, extent := range c.chunk {
		inChunk.Start[axis] = (box.Start[axis] - c.box.Start[axis]) % extent
		chunk.Start[axis] = box.Start[axis] - inChunk.Start[axis]
		chunk.Shape[axis] = min(extent, c.box.along(axis).end-chunk.Start[axis])
	}
	start := c.elementsBefore(chunk) * int64(c.size)
	return w.scatter(dense, inChunk, chunk.Shape, func(run []byte, offset int64) error {
		n, err := c.to.WriteAt(run, start+offset)
		w.bytesWritten += int64(n)
		return err
	})
}

// get reads a box of the second pass.
func (c *scratchChunks) get(w *worker, box Box) (tensor.View, error) {
	result := w.newView(box.Shape, c.size)
	if w.isDry() && w.dry.load == nil {
		smallest := grid{box: c.box, chunk: c.chunk}
		for _, shape := range c.inner {
			smallest.chunk = overlap(overlap(smallest.chunk, shape), c.box.Shape)
		}
		shared := overlap(box.Shape, smallest.chunk)
		chunks := smallest.touched(w, box).Shape.Count()
		w.countTemporaries(func() { w.noteChunkBuffer(shared, smallest.chunk, c.size) })
		w.dry.noteRead(c.source, 0, chunks*runsIn(shared, smallest.chunk), box.Shape.Count()*int64(c.size), false)
		w.dry.extraCost += float64(chunks) * chunkVisitCost
		return result, nil
	}
	return result, c.eachNested(w, box, c.inner, func(chunk Box, before int64) error {
		from := stored{
			described: described{typ: tensor.Opaque("", c.size), shape: chunk.Shape},
			source:    c.source,
			offset:    before * int64(c.size),
			strides:   w.stridesOf(chunk.Shape, c.size),
		}
		return w.copyFromChunk(result, box, chunk, &from)
	})
}
