package engine

import (
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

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
	counts    tensor.Shape // of the chunks along each axis
	remote    bool
	reader    *format.GridReader
	source    *source // reads the decoded chunks that have gone to scratch space
	swapWidth int     // see stored.swapWidth
}

// chunkedOf gives an array that copies boxes straight out of the chunks, if data is a whole grid of this shape and element
// size, without a checksum. Otherwise it gives nil, and the caller reads the data as plain bytes, which is slower.
func chunkedOf(t tensor.Type, shape tensor.Shape, data format.Data, remote bool) Array {
	reader, ok := data.Source.(*format.GridReader)
	if !ok || data.Offset != 0 || data.Check != nil || reader.ElementSize != t.Size() {
		return nil
	}
	if wholeShape, strides := reader.TensorLayout(); !wholeShape.Equal(shape) || !slices.Equal(strides, data.Strides) {
		return nil
	}
	c := &chunked{
		described: described{typ: t, shape: reader.Shape},
		grid:      grid{box: Whole(reader.Shape), chunk: reader.Chunk},
		counts:    reader.Shape.Grid(reader.Chunk),
		remote:    remote,
		reader:    reader,
		source:    &source{reader: reader.Cache.Spill()},
		swapWidth: data.Swap,
	}
	if reader.Axes != nil {
		return Transpose(c, reader.Axes)
	}
	return c
}

func (c *chunked) read(w *worker, box Box) (tensor.View, error) {
	result := w.newView(box.Shape, c.typ.Size())
	if w.isDry() {
		c.noteReads(w, box)
		return result, nil
	}
	if view, ok, err := c.viewHeld(w, box); ok || err != nil {
		return view, err
	}
	err := c.grid.each(w, box, func(chunk Box, index int64) error { return c.readChunk(w, result, box, chunk, index) })
	if err == nil && c.swapWidth > 1 {
		kernels.Swap(result.Data, result.Data, c.swapWidth)
	}
	return result, err
}

// readChunk copies one chunk's share of box into result, from the worker's slots or else from the run's cache.
func (c *chunked) readChunk(w *worker, result tensor.View, box, chunk Box, index int64) error {
	size := int64(result.Size)
	shared := w.intersection(box, chunk)
	inChunk := w.viewOf(nil, c.reader.StoredShape(chunk.Shape), result.Size)
	read := store.FrameRead{Index: int(index), Bytes: shared.Shape.Count() * size, Total: chunk.Shape.Count() * size}
	fromMemory := func(decoded []byte) {
		inChunk.Data = decoded
		layout.Copy(box.within(result, shared), chunk.within(inChunk, shared))
		w.bytesRead += read.Bytes
	}
	fromScratch := func(scratch *source, offset int64) error {
		from := stored{described: described{typ: c.typ, shape: inChunk.Shape}, source: scratch, offset: offset, strides: inChunk.Strides}
		return w.copyFromChunk(result, box, chunk, &from)
	}
	switch slot, held, err := w.slotFor(c, index); {
	case err != nil:
		return err
	case held && w.held.inScratch:
		return fromScratch(w.held.source, int64(slot)*w.held.slotBytes)
	case held:
		fromMemory(w.held.bytesOf(slot))
		return nil
	}
	spilled, err := c.reader.Cache.Read(read, fromMemory)
	if !spilled {
		return err
	}
	return fromScratch(c.source, index*c.reader.ChunkBytes())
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
	if !w.dry.inParameter {
		w.dry.chunks = append(w.dry.chunks, chunkUse{c, chunks})
	}
	if w.dry.prefetches && !w.dry.inParameter {
		_ = c.grid.each(w, box, func(_ Box, index int64) error {
			c.reader.Cache.Prefetch(int(index))
			return nil
		})
	}
	if !w.dry.holdsChunks && max(c.unfinishedBytes(box.Shape), c.reader.ChunkBytes()) > c.reader.Cache.Capacity() {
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
