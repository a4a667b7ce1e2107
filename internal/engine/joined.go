package engine

import (
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// joinedOf gives an array that reads boxes straight from the parts, if data is all of a format.Joined of this type and
// shape, in C order. Otherwise it gives nil, and the caller reads the data as plain bytes, which is slower.
func joinedOf(t tensor.Type, shape tensor.Shape, data format.Data, remote bool) Array {
	joined, ok := data.Source.(*format.Joined)
	if !ok || data.Offset != 0 || data.Strides != nil || joined.Type != t || !joined.Shape.Equal(shape) {
		return nil
	}
	parts := make([]Array, len(joined.Parts))
	for i, part := range joined.Parts {
		parts[i] = Stored(t, part.Shape, part.Data, remote)
	}
	return Concat(parts, joined.Axis)
}
