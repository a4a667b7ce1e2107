package analysis

import (
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Chunking is how a tensor that is cut into a grid of chunks is stored.
type Chunking struct {
	Dimensions []string     `json:"dimensions,omitempty"` // some may be empty
	Chunks     tensor.Shape `json:"chunks,omitempty"`
	Shards     tensor.Shape `json:"shards,omitempty"`
	Codec      string       `json:"codec,omitempty"`
	FillValue  string       `json:"fill_value,omitempty"`
}

// chunkingOf gives the zero value for a tensor of any other kind.
func chunkingOf(t *lazy.Tensor) Chunking {
	describer, ok := t.Native.(format.ChunkDescriber)
	if !ok {
		return Chunking{}
	}
	encoding := describer.DescribeChunks()
	c := Chunking{Codec: encoding.Codec, FillValue: encoding.FillValue}
	axes := t.Axes()
	for i, axis := range axes {
		c.Chunks = append(c.Chunks, axis.Chunk)
		if axis.Shard > 0 {
			c.Shards = append(c.Shards, axis.Shard)
		}
		if axis.Dimension != nil {
			if c.Dimensions == nil {
				c.Dimensions = make([]string, len(axes))
			}
			c.Dimensions[i] = axis.Dimension.Name
		}
	}
	if len(c.Shards) < len(axes) { // a stack has an axis that no file has
		c.Shards = nil
	}
	return c
}
