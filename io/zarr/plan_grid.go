package zarr

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// This file chooses the shapes of an output's chunks and shards.

// defaultChunkBytes bounds the chunks of a tensor that had none.
const defaultChunkBytes = 2 << 20

// checkGridOptions refuses chunks and shards that are meant for no tensor, or that could be meant in two ways.
func (p *planner) checkGridOptions(tensors []*format.Tensor) error {
	if p.version == 2 && len(p.options.Shards) > 0 {
		return errors.New("version 2 has no shards; leave them out, or write the format zarr")
	}
	for _, option := range []struct {
		key   string
		shape tensor.Shape
	}{{"chunks", p.options.Chunks}, {"shards", p.options.Shards}} {
		if len(option.shape) == 0 || len(tensors) == 0 {
			continue
		}
		if slices.ContainsFunc(option.shape, func(extent int64) bool { return extent < 1 && extent != -1 }) {
			return fmt.Errorf("%s is %v, and each extent must be at least 1, or -1 for a whole axis", option.key, option.shape)
		}
		data := slices.DeleteFunc(slices.Clone(tensors), func(t *format.Tensor) bool { return t.Coordinate })
		meant := slices.DeleteFunc(slices.Clone(data), func(t *format.Tensor) bool { return len(t.Shape) != len(option.shape) })
		if len(meant) == 0 && len(data) > 0 {
			return fmt.Errorf("%s has %d extents, and the output has the shape %v; give one for each axis", option.key, len(option.shape), data[0].Shape)
		}
	}
	return nil
}

// chooseGrid gives the user's chunks and shards only to data, and not to what describes it.
func (p *planner) chooseGrid(o *output) error {
	isData := !o.isParameter && !o.tensor.Coordinate
	chunks, shards := inheritedGrid(o.tensor)
	fits := func(given tensor.Shape) bool { return isData && len(given) > 0 && len(given) == len(o.shape) }
	if p.version == 2 || p.options.Shards != nil && len(p.options.Shards) == 0 {
		shards = nil
	}
	switch {
	case fits(p.options.Chunks):
		chunks = p.options.Chunks.Clone()
	case chunks == nil:
		chunks = defaultChunks(o.shape, o.typ)
	}
	if fits(p.options.Shards) {
		shards = p.options.Shards.Clone()
	}
	for axis, extent := range o.shape {
		extent = max(extent, 1)
		// A slice should not be padded to the size of the chunks that it came from.
		shrinks := o.tensor.Changes.Positions
		if chunks[axis] == -1 || shrinks && !fits(p.options.Chunks) && !fits(p.options.Shards) && chunks[axis] > extent {
			chunks[axis] = extent
		}
		if shards != nil && (shards[axis] == -1 || !fits(p.options.Shards) && shards[axis] >= extent && (shrinks || shards[axis]%chunks[axis] != 0)) {
			shards[axis] = tensor.CeilDiv(extent, chunks[axis]) * chunks[axis]
		}
	}
	o.chunk, o.file = chunks, chunks
	if shards == nil {
		return o.checkGrid()
	}
	o.file = shards
	o.index = &indexLayout{order: o.order, checksum: true}
	for axis, extent := range shards {
		if extent%chunks[axis] != 0 {
			return fmt.Errorf("shards of %v do not hold whole chunks of %v; give both chunks and shards, or shards: none", shards, chunks)
		}
	}
	return o.checkGrid()
}

// inheritedGrid gives the chunks and shards that a tensor's axes had in the input. Either may be nil.
func inheritedGrid(t *format.Tensor) (chunks, shards tensor.Shape) {
	if len(t.Axes) == 0 {
		return nil, nil
	}
	for axis, a := range t.Axes {
		if a.Chunk == 0 && t.Shape[axis] > 1 { // a reshape has made this axis
			return nil, nil
		}
		chunks = append(chunks, max(a.Chunk, 1))
		shards = append(shards, max(a.Shard, a.Chunk, 1))
	}
	if !slices.ContainsFunc(t.Axes, func(a format.Axis) bool { return a.Shard > 0 }) {
		shards = nil
	}
	return chunks, shards
}

// defaultChunks keeps the inner axes whole, so that a chunk is a range of a file in C order. It cuts one axis evenly.
func defaultChunks(shape tensor.Shape, t tensor.Type) tensor.Shape {
	chunks := make(tensor.Shape, len(shape))
	room := max(1, defaultChunkBytes/int64(t.Size()))
	for axis, extent := range slices.Backward(shape) {
		extent = max(extent, 1)
		chunks[axis] = tensor.CeilDiv(extent, tensor.CeilDiv(extent, room))
		room = max(1, room/extent)
	}
	return chunks
}
