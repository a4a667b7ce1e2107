package hf

import (
	"encoding/binary"
	"slices"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// This file works out, for each layout, what the codes are and which of them share a scale.

// mxfp4 names the layout of gpt-oss: 4-bit floats stored as [..., groups, 16] bytes, with a power-of-two scale for each group.
const mxfp4 = "mxfp4"

// describeBytes is for int8 or float8 codes, which have the shape of the weight.
func (r *recognizer) describeBytes(q *format.Quant, _ *candidate) (bool, error) {
	isCode := q.Code == tensor.Int8 || q.Code.IsFloat() && q.Code.Size() == 1
	return isCode && r.describeScales(q), nil
}

// describeScaledFP8 takes only one scale for the whole tensor. Other tools use the same name for other kinds.
func (r *recognizer) describeScaledFP8(q *format.Quant, c *candidate) (bool, error) {
	if !isFloat8(q.Code) || q.Scale.Shape.Count() != 1 {
		return false, nil
	}
	return r.describeBytes(q, c)
}

// describeMXFP4 fills in q and reports true if the shapes and types are those of MXFP4.
func (*recognizer) describeMXFP4(q *format.Quant, c *candidate) (bool, error) {
	const groupBytes = 16
	blocks := c.codes()
	last := len(blocks.Shape) - 2
	if last < 0 || blocks.Shape[last+1] != groupBytes || q.Scale.Type != tensor.Uint8 || !q.Scale.Shape.Equal(blocks.Shape[:last+1]) {
		return false, nil
	}
	q.Scheme = mxfp4
	q.Code = tensor.Float4E2M1
	q.Packed = true
	q.Scale = new(*q.Scale) // the original keeps its stored type, in case it is copied
	q.Scale.Type = tensor.Float8E8M0
	q.Shape = q.Scale.Shape.Clone()
	q.Shape[last] *= 2 * groupBytes
	q.Block = slices.Repeat(tensor.Shape{1}, last+1)
	q.Block[last] = 2 * groupBytes
	return true, nil
}

// describePacked finds the width of the codes in int32 words, from the config or from the shape that is stored beside them.
func (r *recognizer) describePacked(q *format.Quant, c *candidate) (bool, error) {
	words, shape := c.codes(), c.find("_shape")
	if words.Type != tensor.Int32 || shape == nil || len(words.Shape) != 2 || !shape.Shape.Equal(tensor.Shape{2}) || q.ZeroPoint != nil ||
		shape.Type != tensor.Int64 && shape.Type != tensor.Int32 || shape.Data.Strides != nil || shape.Data.Swap > 1 {
		return false, nil
	}
	var stored [16]byte
	size := shape.Type.Size()
	if err := format.ReadFull(shape.Data.Source, stored[:2*size], shape.Data.Offset, "its shape"); err != nil {
		return false, err
	}
	q.Shape = make(tensor.Shape, 2)
	for axis := range q.Shape {
		var extent [8]byte
		copy(extent[:], stored[axis*size:][:size])
		q.Shape[axis] = int64(binary.LittleEndian.Uint64(extent[:]))
	}
	if q.Shape[0] != words.Shape[0] || q.Shape[1] < 0 || q.Shape[1] > tensor.MaxBytes {
		return false, nil
	}
	for _, code := range []tensor.Type{tensor.Int8, tensor.Int4} {
		allowed := len(r.described) == 0 || slices.ContainsFunc(r.described, func(a arguments) bool { return a.Bits == code.Bits() })
		if allowed && tensor.CeilDiv(q.Shape[1], int64(32/code.Bits())) == words.Shape[1] {
			q.Code = code
			q.Packed = code.Packable()
			return r.describeScales(q), nil
		}
	}
	return false, nil
}

// usualBlock is the side of the square blocks that DeepSeek and fp8-block use.
const usualBlock = 128

// describeScales finds the block that one scale covers, from the config or else from the shapes,
// and reports false if they leave it unclear.
func (r *recognizer) describeScales(q *format.Quant) bool {
	rank, grid := len(q.Shape), q.Scale.Shape
	if !q.Scale.Type.IsFloat() || q.ZeroPoint != nil && (q.ZeroPoint.Type != q.Code || !q.ZeroPoint.Shape.Equal(grid)) {
		return false
	}
	switch {
	case grid.Count() == 1:
		grid = slices.Repeat(tensor.Shape{1}, rank)
	case rank > 1 && grid.Equal(q.Shape[:rank-1]):
		grid = append(grid.Clone(), 1)
	case len(grid) != rank:
		return false
	}
	blocked := false
	for _, described := range r.described {
		trailing := described.Block
		if described.Group > 0 {
			trailing = tensor.Shape{1, described.Group}
		}
		if len(trailing) != 2 || rank < 2 || slices.Min(trailing) < 1 || slices.Max(trailing) > tensor.MaxBytes {
			continue
		}
		blocked = true
		q.Block = append(slices.Repeat(tensor.Shape{1}, rank-2), trailing...)
		if q.Shape.Grid(q.Block).Equal(grid) {
			return true
		}
	}
	q.Block = make(tensor.Shape, rank)
	for axis, extent := range q.Shape {
		switch count := grid[axis]; {
		case count == extent:
			q.Block[axis] = 1
		case count == 1 && extent > 0:
			q.Block[axis] = extent
		case blocked || count == 0 || extent == 0:
			return false
		case count == tensor.CeilDiv(extent, usualBlock):
			q.Block[axis] = usualBlock
		case extent%count == 0 && extent/count&(extent/count-1) == 0:
			q.Block[axis] = extent / count
		default:
			return false
		}
	}
	return true
}
