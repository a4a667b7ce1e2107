package lazy

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Joinable says why next cannot be concatenated to first along axis 0, or stacked with it along a new axis 0.
func Joinable(first, next *Tensor, stacking bool) error {
	fixed := 1 // the first axis whose extents must agree
	if stacking {
		fixed = 0
	}
	shape, other := first.Shape(), next.Shape()
	switch {
	case len(shape) < fixed:
		return fmt.Errorf("a scalar has no axis 0; use join: stack")
	case next.Type() != first.Type():
		return fmt.Errorf("its type is %v, not %v", next.Type(), first.Type())
	case len(other) != len(shape) || !other[fixed:].Equal(shape[fixed:]):
		return fmt.Errorf("its shape is %v, which does not go with %v", other, shape)
	case (first.Quant == nil) != (next.Quant == nil):
		return fmt.Errorf("only one of the two is quantized")
	case first.Quant != nil && !first.Quant.Block[fixed:].Equal(next.Quant.Block[fixed:]):
		return fmt.Errorf("its quantization blocks are %v, which do not go with %v", next.Quant.Block, first.Quant.Block)
	}
	return next.checkMovable()
}

// Join concatenates or stacks tensors that are Joinable, with their scales and zero points.
func Join(tensors []*Tensor, stacking bool) (*Tensor, error) {
	joined := *tensors[0]
	shape := append(tensor.Shape{int64(len(tensors))}, joined.Shape()...)
	if !stacking {
		shape = shape[1:]
		for _, t := range tensors[1:] {
			shape[0] = min(shape[0]+t.Shape()[0], tensor.MaxBytes+1)
		}
	}
	if _, err := shape.Bytes(joined.Type()); err != nil {
		return nil, err
	}
	data := make([]engine.Array, len(tensors))
	for i, t := range tensors {
		data[i] = t.Data
	}
	if axes := joined.Axes(); stacking && axes != nil {
		joined.axes = append([]format.Axis{{Chunk: 1}}, axes...)
	}
	joined.setData(engine.Join(data, shape))
	if stacking || len(tensors) > 1 {
		joined.MarkRowsMixed()
	}
	if !stacking && !slices.ContainsFunc(tensors, func(t *Tensor) bool { return t.asStored != t.Data }) {
		joined.asStored = joined.Data
	}
	if joined.Quant == nil {
		return &joined, nil
	}

	if !stacking && shareParameters(tensors) {
		q := *joined.Quant
		q.Block = q.Block.Clone()
		q.Block[0] = max(shape[0], 1)
		joined.Quant = &q
		return &joined, nil
	}
	q := Quant{Packed: joined.Quant.Packed, Block: append(tensor.Shape{1}, joined.Quant.Block...)}
	if !stacking {
		q.Block = q.Block[1:]
		q.Block[0] = commonBlock(tensors)
	}
	var scales, zeros []engine.Array
	var hasZeros bool
	var scalesRead int64
	container := joined.Type().Container()
	for _, t := range tensors {
		scale := engine.Convert(t.Quant.Scale, tensor.Float32)
		zero := t.Quant.ZeroPoint
		hasZeros = hasZeros || zero != nil
		if zero == nil {
			zero = engine.FromBytes(container, scale.Shape(), make([]byte, container.Size()))
		}
		if !stacking {
			scale, zero = recut(scale, t, q.Block[0]), recut(zero, t, q.Block[0])
		}
		scales, zeros = append(scales, scale), append(zeros, zero)
		scalesRead += t.ScaleCount()
	}
	q.Scale = engine.Join(scales, shape.Grid(q.Block))
	if hasZeros {
		q.ZeroPoint = engine.Join(zeros, shape.Grid(q.Block))
	}
	joined.Quant = &q
	return &joined, joined.CheckEmptyScales(scalesRead)
}

// shareParameters reports whether one set of scales covers every row of every tensor, as in the files of one quantized dataset.
func shareParameters(tensors []*Tensor) bool {
	listed := tensors[0].Quant.Listed
	return listed.Scales != "" && !slices.ContainsFunc(tensors, func(t *Tensor) bool {
		return t.Quant.Listed != listed || t.Quant.Block[0] < t.Shape()[0]
	})
}

// commonBlock gives the largest number of rows for a block of the joined tensor such that no block straddles
// two of the inputs, or two blocks of one input.
func commonBlock(tensors []*Tensor) int64 {
	common := int64(0)
	divide := func(rows int64) {
		for rows != 0 {
			common, rows = rows, common%rows
		}
	}
	for i, t := range tensors {
		if rows := t.Shape()[0]; rows > 0 && i < len(tensors)-1 {
			divide(rows)
		}
		if t.Quant.Block[0] < t.Shape()[0] || t.Quant.Block[0] > common {
			divide(t.Quant.Block[0])
		}
	}
	return max(common, 1)
}

// recut repeats the scales or zero points of t along axis 0, to suit blocks of fewer rows.
func recut(parameters engine.Array, t *Tensor, block int64) engine.Array {
	grid := parameters.Shape()
	repeats := tensor.CeilDiv(t.Quant.Block[0], block)
	if repeats > 1 {
		single := append(tensor.Shape{grid[0], 1}, grid[1:]...)
		repeated := append(tensor.Shape{grid[0], repeats}, grid[1:]...)
		merged := append(tensor.Shape{grid[0] * repeats}, grid[1:]...)
		parameters = engine.Reshape(Broadcast(engine.Reshape(parameters, single), repeated), merged)
	}
	return engine.Rows(parameters, tensor.All(tensor.CeilDiv(t.Shape()[0], block)))
}
