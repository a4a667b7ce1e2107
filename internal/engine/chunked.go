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
	return w.eachOffset(offsetOf(touched.Start, counts), touched.Shape, w.viewOf(nil, counts, 1).Strides, func(index int64) error {
		defer w.rewind(w.mark())
		return visit(w.cell(g.box, g.chunk, index), index)
	})
}

// copyFromChunk fills the view of a box with the elements that it shares with a chunk, whose bytes are those of from.
func (w *worker) copyFromChunk(view tensor.View, box, chunk Box, from *stored) error {
	shared := w.intersection(box, chunk)
	inChunk := Box{w.copyOf(shared.Start), shared.Shape}
	for axis, start := range chunk.Start {
		inChunk.Start[axis] -= start
	}
	got, err := from.read(w, inChunk)
	if err == nil {
		layout.Copy(box.within(view, shared), got)
	}
	return err
}

// noteChunkBuffer counts the memory of copyFromChunk, whose reads may include short gaps.
func (w *worker) noteChunkBuffer(shared, chunk tensor.Shape, size int) {
	w.bytes(shared.Count() * int64(size) * min(4, chunk.Count()/shared.Count()))
}

// chunked is an array that a file stores as a grid of separately encoded chunks.
type chunked struct {
	described
	grid   grid
	reader *format.GridReader
	source *source // reads the decoded chunks that have gone to scratch space
	swap   int
}

// chunkedOf gives nil unless data is a grid of exactly these elements. Any other view of a grid is read through its ReadAt.
func chunkedOf(t tensor.Type, shape tensor.Shape, data format.Data) *chunked {
	reader, ok := data.Source.(*format.GridReader)
	if !ok || data.Offset != 0 || data.Strides != nil || data.Check != nil || reader.ElementSize != t.Size() ||
		!reader.Shape.Equal(shape) {
		return nil
	}
	return &chunked{described{t, shape}, grid{Whole(shape), reader.Chunk}, reader, &source{reader: reader.Cache.Spill()}, data.Swap}
}

func (c *chunked) read(w *worker, box Box) (tensor.View, error) {
	result := w.newView(box.Shape, c.typ.Size())
	if w.isDry() {
		c.noteReads(w, box)
		return result, nil
	}
	err := c.grid.each(w, box, func(chunk Box, index int64) error { return c.readChunk(w, result, box, chunk, index) })
	if err == nil && c.swap > 1 {
		kernels.Swap(result.Data, result.Data, c.swap)
	}
	return result, err
}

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
	from := stored{described{c.typ, inChunk.Shape}, c.source, index * c.reader.ChunkBytes(), inChunk.Strides, 0}
	return w.copyFromChunk(result, box, chunk, &from)
}

// noteReads leaves out the decoding itself, which is the same for every tiling: once for each chunk.
// What differs is how many chunks a tile visits, and whether those that it leaves unfinished fit in memory.
func (c *chunked) noteReads(w *worker, box Box) {
	size := c.typ.Size()
	bytes := box.Shape.Count() * int64(size)
	chunks := c.grid.touched(w, box).Shape.Count()
	shared := overlap(box.Shape, c.grid.chunk)
	runs := chunks * runsIn(shared, c.grid.chunk)
	w.dry.noteRead(c.source, 0, chunks, bytes, false)
	w.dry.extraCost += float64(runs) * chunkRunCost
	if max(c.unfinishedBytes(box.Shape), c.reader.ChunkBytes()) > c.reader.Cache.Capacity() {
		w.dry.extraCost += float64(bytes)*chunkSpillByteCost + float64(runs)*keptRunCost
	}
	// Other readers share the pool, so any chunk may have to come from scratch space.
	resultAt := w.dry.lastBuffer
	w.noteChunkBuffer(shared, c.grid.chunk, size)
	w.dry.lastBuffer = resultAt
}

// unfinishedBytes estimates the most bytes of chunks that tiles of a shape have begun to read and not finished.
// If tiles cut the chunks along an axis, a whole layer of chunks across that axis may be waiting for the next tiles.
func (c *chunked) unfinishedBytes(tile tensor.Shape) (most int64) {
	for axis, extent := range c.grid.chunk {
		if tile[axis]%extent != 0 && tile[axis] != c.shape[axis] {
			most = max(most, Bytes(c)/c.shape[axis]*min(extent, c.shape[axis]))
		}
	}
	return most
}
