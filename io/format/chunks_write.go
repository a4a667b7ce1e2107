package format

import (
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// MaxWholeChunk is the size up to which a ChunkWriter gets each chunk in one call.
const MaxWholeChunk = 4 << 20

// TensorGrid says that a tensor is written as a grid of files, each of which holds a grid of chunks.
type TensorGrid struct {
	Tensor *Tensor
	// File is a multiple of Chunk along each axis.
	File, Chunk tensor.Shape
	// Writers is the most writers that may be open at once.
	Writers int
	// Interleaved is the most chunks that the writers together may have open, if each may have several. Chunks of any size
	// may then come in parts, and in turns.
	Interleaved int64
}

// ChunkedOutput is where such a tensor goes.
type ChunkedOutput struct {
	TensorGrid
	NewWriter func() ChunkWriter
}

// ChunkWriter writes whole files, for one goroutine.
type ChunkWriter interface {
	// Write gets the elements of a box in C order, and must neither change nor keep them. The box is the part of a chunk
	// that lies inside the tensor, or the next elements of a chunk that is above MaxWholeChunk or interleaved.
	// A file's chunks come in C order.
	Write(box Box, elements []byte) error
	// Close gives up any file that is not complete.
	Close()
}

// TreeOutput is the store.Output that a format of trees gets. See store.PendingTree.
type TreeOutput interface {
	store.Output
	store.TreeWriter
	PutLast(key string, content []byte) error
}
