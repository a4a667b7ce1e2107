package engine

import (
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// grid is a box cut into chunks of one shape, numbered in C order. Those at the far edges may be smaller.
type grid struct {
	box   Box
	chunk tensor.Shape
}

// touched gives the chunks that hold a box, as a box of chunk indices.
func (g grid) touched(w *worker, box Box) Box {
	touched := w.box(len(g.chunk))
	for axis, extent := range g.chunk {
		start := box.Start[axis] - g.box.Start[axis]
		touched.Start[axis], touched.Shape[axis] = w.cover(start, box.Shape[axis], extent, g.box.Shape[axis])
	}
	return touched
}

// each visits the chunks that hold a box. The memory that one visit takes is reused for the next.
func (g grid) each(w *worker, box Box, visit func(chunk Box, index int64) error) error {
	counts := w.ints(len(g.chunk))
	for axis, extent := range g.chunk {
		counts[axis] = tensor.CeilDiv(g.box.Shape[axis], extent)
	}
	touched := g.touched(w, box)
	// A chunk's number is its offset in a C-order array that has one byte for each chunk.
	firstNumber := offsetOf(touched.Start, counts)
	numberSteps := w.stridesOf(counts, 1)
	return w.eachOffset(firstNumber, touched.Shape, numberSteps, func(index int64) error {
		defer w.rewind(w.mark())
		return visit(w.cell(g.box, g.chunk, index), index)
	})
}

// copyFromChunk copies the elements that box and chunk share into view, which holds box. The array from holds the chunk.
func (w *worker) copyFromChunk(view tensor.View, box, chunk Box, from *stored) error {
	shared := w.intersection(box, chunk)
	inChunk := Box{w.copyOf(shared.Start), shared.Shape}
	for axis, start := range chunk.Start {
		inChunk.Start[axis] -= start
	}
	got, err := from.read(w, inChunk)
	if err == nil && !w.isDry() {
		layout.Copy(box.within(view, shared), got)
	}
	return err
}

// noteChunkBuffer counts the memory that copyFromChunk takes to read a box of the shape shared. Its reads include short
// gaps, so the buffer is larger than the box, but never larger than the chunk.
func (w *worker) noteChunkBuffer(shared, chunk tensor.Shape, size int) {
	const maxGrowth = 4 // an estimate; stored.read drops the gaps as it goes where they are most of the bytes
	growth := min(maxGrowth, chunk.Count()/shared.Count())
	w.bytes(shared.Count() * int64(size) * growth)
}

// chunked is an array that a file stores as a grid of separately encoded chunks. Package store decodes and caches them. It
// knows nothing of shapes, and calls the bytes of one chunk a frame.
type chunked struct {
	described
	grid      grid
	reader    *format.GridReader
	source    *source // reads the decoded chunks that have gone to scratch space
	swapWidth int     // see stored.swapWidth
}

// chunkedOf gives an array that copies boxes straight out of the chunks, if data is a whole grid of this shape and element
// size, in C order and without a checksum. Otherwise it gives nil, and the caller reads the data as plain bytes, which is
// slower.
func chunkedOf(t tensor.Type, shape tensor.Shape, data format.Data) *chunked {
	reader, ok := data.Source.(*format.GridReader)
	if !ok || data.Offset != 0 || data.Strides != nil || data.Check != nil || reader.ElementSize != t.Size() ||
		!reader.Shape.Equal(shape) {
		return nil
	}
	return &chunked{
		described: described{typ: t, shape: shape},
		grid:      grid{box: Whole(shape), chunk: reader.Chunk},
		reader:    reader,
		source:    &source{reader: reader.Cache.Spill()},
		swapWidth: data.Swap,
	}
}

func (c *chunked) read(w *worker, box Box) (tensor.View, error) {
	result := w.newView(box.Shape, c.typ.Size())
	if w.isDry() {
		c.noteReads(w, box)
		return result, nil
	}
	err := c.grid.each(w, box, func(chunk Box, index int64) error { return c.readChunk(w, result, box, chunk, index) })
	if err == nil && c.swapWidth > 1 {
		kernels.Swap(result.Data, result.Data, c.swapWidth)
	}
	return result, err
}

// readChunk copies one chunk's share of box into result, from the cache of decoded chunks or else from scratch space.
func (c *chunked) readChunk(w *worker, result tensor.View, box, chunk Box, index int64) error {
	size := int64(result.Size)
	shared := w.intersection(box, chunk)
	inChunk := w.viewOf(nil, c.reader.StoredShape(chunk.Shape), result.Size)
	read := store.FrameRead{Index: int(index), Bytes: shared.Shape.Count() * size, Total: chunk.Shape.Count() * size}
	spilled, err := c.reader.Cache.Read(read, func(decoded []byte) {
		inChunk.Data = decoded
		layout.Copy(box.within(result, shared), chunk.within(inChunk, shared))
		w.bytesRead += read.Bytes
	})
	if !spilled {
		return err
	}
	from := stored{
		described: described{typ: c.typ, shape: inChunk.Shape},
		source:    c.source,
		offset:    index * c.reader.ChunkBytes(),
		strides:   inChunk.Strides,
	}
	return w.copyFromChunk(result, box, chunk, &from)
}

// noteReads is the dry run of read. It leaves out the decoding, which happens once for each chunk whatever the tiles are.
// What differs is how many chunks a tile visits, and whether the partly read chunks fit in memory.
func (c *chunked) noteReads(w *worker, box Box) {
	size := c.typ.Size()
	bytes := box.Shape.Count() * int64(size)
	chunks := c.grid.touched(w, box).Shape.Count()
	shared := overlap(box.Shape, c.grid.chunk)
	runs := chunks * runsIn(shared, c.grid.chunk)
	w.dry.noteRead(c.source, 0, chunks, bytes, false)
	w.dry.extraCost += float64(runs) * chunkRunCost
	if max(c.unfinishedBytes(box.Shape), c.reader.ChunkBytes()) > c.reader.Cache.Capacity() {
		w.dry.extraCost += float64(bytes)*chunkSpillByteCost + float64(runs)*scratchRunCost
	}
	// Other readers share the pool, so any chunk may have to come from scratch space.
	w.countTemporaries(func() { w.noteChunkBuffer(shared, c.grid.chunk, size) })
}

// unfinishedBytes estimates the most bytes of chunks that tiles of a shape have begun to read and not finished.
// If tiles cut the chunks along an axis, a whole layer of chunks across that axis may be waiting for the next tiles.
func (c *chunked) unfinishedBytes(tile tensor.Shape) (peak int64) {
	for axis, extent := range c.grid.chunk {
		if tile[axis]%extent != 0 && tile[axis] != c.shape[axis] {
			peak = max(peak, Bytes(c)/c.shape[axis]*min(extent, c.shape[axis]))
		}
	}
	return peak
}

// overlap gives the shape that two boxes share if they start at the same index.
func overlap(a, b tensor.Shape) tensor.Shape {
	both := a.Clone()
	for axis := range both {
		both[axis] = min(a[axis], b[axis])
	}
	return both
}
