package format

import (
	"errors"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// Chunks describes a tensor whose elements are stored in separately encoded chunks.
type Chunks struct {
	// Frames decodes the chunks. A frame is package store's word for the bytes of one chunk, whatever its shape.
	// A chunk holds its elements in C order.
	Frames store.Frames
	// Grid says which elements each chunk holds. If it is nil, the chunks hold consecutive ranges of the tensor's
	// bytes, of any lengths, as Arrow's batches, Parquet's pages and a zip member do.
	Grid *Grid
}

// Grid is a tensor cut along every axis into chunks of one shape, as in Zarr. The chunks are numbered in C order.
type Grid struct {
	Shape       tensor.Shape // of the tensor, as it is stored
	Chunk       tensor.Shape // every extent is at least 1
	ElementSize int
	// Padded says that the chunks at the tensor's far edges are stored at full size. Otherwise they are cropped.
	Padded bool
	// Axes is set if the grid holds the tensor transposed, as Fortran order does. The tensor's axis i is the grid's Axes[i].
	Axes []int
}

// TensorLayout gives the tensor's shape, and its strides in the grid's C order. They are nil if that is its own C order.
func (g *Grid) TensorLayout() (shape tensor.Shape, strides []int64) {
	if g.Axes == nil {
		return g.Shape, nil
	}
	stored := g.Shape.Strides(g.ElementSize)
	for _, axis := range g.Axes {
		shape = append(shape, g.Shape[axis])
		strides = append(strides, stored[axis])
	}
	return shape, strides
}

// Len is the number of chunks.
func (g *Grid) Len() int { return int(g.Shape.Grid(g.Chunk).Count()) }

// Box gives the elements that a chunk holds.
func (g *Grid) Box(index int) Box {
	box := Box{Start: g.Shape.Grid(g.Chunk).Unravel(int64(index)), Shape: g.Chunk.Clone()}
	for axis, extent := range g.Chunk {
		box.Start[axis] *= extent
		box.Shape[axis] = min(extent, g.Shape[axis]-box.Start[axis])
	}
	return box
}

// StoredShape gives the shape in which a chunk of the given elements is stored.
func (g *Grid) StoredShape(elements tensor.Shape) tensor.Shape {
	if g.Padded {
		return g.Chunk
	}
	return elements
}

// ChunkBytes is the decoded size of a full chunk.
func (g *Grid) ChunkBytes() int64 { return g.Chunk.Count() * int64(g.ElementSize) }

// OpenChunks gives the Data of a tensor that is stored in chunks, and decodes nothing yet. Decoders and buffers come from
// o.Pool, and what does not fit there goes to o.Scratch; see WithDefaults. The reader's File.Close must call the Closer.
func (o ReadOptions) OpenChunks(chunks Chunks) (Data, io.Closer) {
	if chunks.Grid == nil {
		stream := store.NewFrameStream(chunks.Frames, o.Pool, o.Scratch)
		return Data{Source: stream}, stream
	}
	cache := store.NewFrameCache(chunks.Frames, chunks.Grid.ChunkBytes(), o.Pool, o.Scratch)
	_, strides := chunks.Grid.TensorLayout()
	return Data{Source: &GridReader{Grid: *chunks.Grid, Cache: cache}, Strides: strides}, cache
}

// GridReader is the Data.Source of a tensor that is stored as a Grid. The engine copies whole boxes out of its Cache.
type GridReader struct {
	Grid
	Cache *store.FrameCache
}

// ReadAt reads the tensor's bytes in C order, for callers that know nothing of chunks.
// It is slow, as it takes one row of one chunk at a time.
func (g *GridReader) ReadAt(p []byte, offset int64) (done int, err error) {
	if offset < 0 {
		return 0, errors.New("negative offset")
	}
	for done < len(p) {
		at := offset + int64(done)
		if at >= g.Shape.Count()*int64(g.ElementSize) {
			return done, io.EOF
		}
		n, err := g.readRow(p[done:], at)
		if err != nil {
			return done, err
		}
		done += n
	}
	return done, nil
}

// readRow reads from offset to the end of a chunk's row, or until p is full.
func (g *GridReader) readRow(p []byte, offset int64) (int, error) {
	size := int64(g.ElementSize)
	element := g.Shape.Unravel(offset / size)
	index := 0
	for axis, chunks := range g.Shape.Grid(g.Chunk) {
		index = index*int(chunks) + int(element[axis]/g.Chunk[axis])
	}
	box := g.Box(index)
	inChunk := offset % size
	restOfRow := size
	for axis, stride := range g.StoredShape(box.Shape).Strides(g.ElementSize) {
		skipped := element[axis] - box.Start[axis]
		inChunk += skipped * stride
		restOfRow = (box.Shape[axis] - skipped) * size // the last axis decides
	}
	p = p[:min(int64(len(p)), restOfRow-offset%size)]

	read := store.FrameRead{Index: index, Bytes: int64(len(p)), Total: box.Shape.Count() * size}
	spilled, err := g.Cache.Read(read, func(decoded []byte) { copy(p, decoded[inChunk:]) })
	if spilled {
		return g.Cache.Spill().ReadAt(p, int64(index)*g.ChunkBytes()+inChunk)
	}
	return len(p), err
}
