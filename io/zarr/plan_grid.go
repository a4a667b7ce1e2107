package zarr

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// This file chooses the shapes of an output's chunks and shards.

// defaultChunkBytes bounds the chunks of a tensor that had none.
const defaultChunkBytes = 2 << 20

// checkGridOptions refuses chunks and shards that are meant for no tensor.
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

// noteOtherRanks tells of the data that the user's chunks do not fit, if it has several chunks.
func (p *planner) noteOtherRanks() {
	var names []string
	for _, o := range p.outputs {
		isData := !o.isParameter && !o.tensor.Coordinate
		if len(p.options.Chunks) > 0 && isData && !o.takes(p.options.Chunks) && o.shape.Grid(o.chunk).Count() > 1 {
			names = append(names, o.path)
		}
	}
	if names != nil {
		p.notices = append(p.notices, "these arrays have another number of axes than chunks, and are not rechunked: "+errs.SomeOf(names))
	}
}

func (p *planner) chooseChunks(o *output, inherited tensor.Shape) (chunks tensor.Shape) {
	// A slice should not be padded to the size of the chunks that it came from.
	shrinks := o.tensor.Changes.Positions && !o.takes(p.options.Chunks) && !o.takes(p.options.Shards)
	switch {
	case o.takes(p.options.Chunks):
		chunks = p.options.Chunks.Clone()
	case inherited == nil:
		chunks = defaultChunks(o.shape, o.typ)
	default:
		chunks = inherited
	}
	for axis, extent := range o.shape {
		if chunks[axis] == -1 || shrinks && chunks[axis] > extent {
			chunks[axis] = max(extent, 1)
		}
	}
	return chunks
}

// chooseShards gives nil for none.
func (p *planner) chooseShards(o *output, chunks, inherited tensor.Shape) tensor.Shape {
	shards := inherited
	isGiven := o.takes(p.options.Shards)
	wantsNone := p.options.Shards != nil && len(p.options.Shards) == 0
	switch {
	case p.version == 2 || wantsNone:
		return nil
	case isGiven:
		shards = p.options.Shards.Clone()
	}
	for axis, shard := range shards {
		extent := max(o.shape[axis], 1)
		// An inherited shard that covers its axis can be fitted to it, and still be one file.
		isRefitted := !isGiven && shard >= extent && (o.tensor.Changes.Positions || shard%chunks[axis] != 0)
		if shard == -1 || isRefitted {
			shards[axis] = tensor.CeilDiv(extent, chunks[axis]) * chunks[axis]
		}
	}
	return shards
}

// takes reports whether the user's chunks or shards are meant for an output. They are for data, and not for what describes it.
func (o *output) takes(given tensor.Shape) bool {
	return !o.isParameter && !o.tensor.Coordinate && len(given) > 0 && len(given) == len(o.shape)
}

func (p *planner) chooseGrid(o *output) error {
	chunks, shards := inheritedGrid(o.tensor)
	chunks = p.chooseChunks(o, chunks)
	shards = p.chooseShards(o, chunks, shards)
	o.chunk, o.file = chunks, chunks
	if shards == nil {
		return o.checkGrid()
	}
	o.file = shards
	o.index = &indexLayout{order: o.order, checksum: true}
	for axis, extent := range shards {
		switch {
		case extent%chunks[axis] == 0:
		case o.takes(p.options.Shards):
			return fmt.Errorf("shards of %v do not hold whole chunks of %v; give both chunks and shards, or shards: none", shards, chunks)
		default:
			return fmt.Errorf("the input's shards, of %v, do not hold whole chunks of %v; give shards too, or shards: none", shards, chunks)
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
