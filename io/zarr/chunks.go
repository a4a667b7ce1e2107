package zarr

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// chunks finds the chunks of an array. It implements store.Frames, whose frames are sections: whole chunks, or
// parts of them; see sectionShape.
type chunks struct {
	*array
	tree    store.Tree
	indexes *indexCache
	grid    *format.Grid
	counts  tensor.Shape // of the sections along each axis of the grid
	codec   decoderKind
	// storedFill is the fill value in the array's own byte order.
	storedFill []byte
}

func newChunks(a *array, tree store.Tree, indexes *indexCache) *chunks {
	grid := &format.Grid{Shape: permuted(a.shape, a.order), Chunk: permuted(a.chunk, a.order), ElementSize: a.typ.Size(), Padded: true}
	if !slices.IsSorted(a.order) {
		grid.Axes = inverse(a.order)
	}
	c := &chunks{
		array: a, tree: tree, indexes: indexes, grid: grid,
		codec: a.decoderKind(), storedFill: slices.Clone(a.fill),
	}
	if !storage.IsRemote(tree.Name()) { // there, each section would take a request
		grid.Chunk = c.sectionShape(grid.Chunk)
	}
	c.counts = grid.Shape.Grid(grid.Chunk)
	if a.fill == nil && isTime(a.typ) {
		c.storedFill = tensor.AsBytes([]int64{notATime}) // as zarr-python has it
	}
	if a.swap > 1 {
		kernels.Swap(c.storedFill, c.storedFill, a.swap)
	}
	return c
}

func (c *chunks) Len() int { return c.grid.Len() }

func (c *chunks) Frame(int) (store.Codec, int64) { return c.codec, c.grid.ChunkBytes() }

// firstElement gives the array's index at which a section starts.
func (c *chunks) firstElement(number int) tensor.Shape {
	element := make(tensor.Shape, len(c.order))
	rest := int64(number)
	for i, axis := range slices.Backward(c.order) {
		element[axis] = rest % c.counts[i] * c.grid.Chunk[i]
		rest /= c.counts[i]
	}
	return element
}

// offsetOf gives where an element lies in its decoded chunk.
func (c *chunks) offsetOf(element tensor.Shape) (offset int64) {
	for _, axis := range c.order {
		offset = offset*c.chunk[axis] + element[axis]%c.chunk[axis]
	}
	return offset * int64(c.typ.Size())
}

func (c *chunks) Open(number int, borrowed store.Decoder) (io.Reader, error) {
	d := borrowed.(*decoder)
	d.chunks, d.element = c, c.firstElement(number)
	part, err := c.openPart(d.element)
	if err == nil {
		err = d.start(part)
	}
	if err != nil {
		return nil, d.fail(err)
	}
	return d, nil
}

// openPart gives the stored bytes of an element's chunk, or nil if it is missing.
func (c *chunks) openPart(element tensor.Shape) (store.OpenPart, error) {
	key := c.keyOf(element)
	if c.index == nil {
		part, err := c.tree.Open(store.WholeFile(key))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		return part, err
	}
	index := c.indexes.get(c.tree, c.array, key)
	wanted, found, err := index.partOf(c.array, key, element)
	if !found {
		return nil, err
	}
	part, err := c.tree.Open(wanted)
	switch {
	case err != nil:
		return nil, err
	case part.Version() != index.version:
		err = store.ErrChanged
	case part.Size() < wanted.Length:
		err = io.ErrUnexpectedEOF
	default:
		return part, nil
	}
	return nil, errors.Join(err, part.Close())
}

// PrefetchFrame implements store.FramePrefetcher. For a chunk of a new shard, only the index is known to be needed.
func (c *chunks) PrefetchFrame(number int) {
	element := c.firstElement(number)
	key := c.keyOf(element)
	if c.index == nil {
		c.tree.Prefetch(store.WholeFile(key))
	} else if index := c.indexes.ifReady(key); index == nil {
		c.tree.Prefetch(c.indexPart(key))
	} else if part, found, _ := index.partOf(c.array, key, element); found { // Open reports any error
		c.tree.Prefetch(part)
	}
}

// nameOf is how a message refers to an element's chunk.
func (c *chunks) nameOf(element tensor.Shape) string {
	if c.index == nil {
		return fmt.Sprintf("chunk %q", c.keyOf(element))
	}
	first := element.Clone()
	for axis := range first {
		first[axis] -= first[axis] % c.chunk[axis]
	}
	return fmt.Sprintf("the chunk at %v in shard %q", first, c.keyOf(element))
}
