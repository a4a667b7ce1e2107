package stages

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/tensor"
)

// Joinable reports why next cannot follow first along axis 0, or along a new axis 0 if stacking.
func Joinable(first, next *Tensor, stacking bool) error {
	fixed := 1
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

// Join makes one tensor of Joinable ones, with their parameters.
func Join(parts []*Tensor, stacking bool) (*Tensor, error) {
	joined := *parts[0]
	shape := append(tensor.Shape{int64(len(parts))}, joined.Shape()...)
	if !stacking {
		shape = shape[1:]
		for _, part := range parts[1:] {
			shape[0] = min(shape[0]+part.Shape()[0], tensor.MaxBytes+1)
		}
	}
	if _, err := shape.Bytes(joined.Type()); err != nil {
		return nil, err
	}
	data := make([]engine.Array, len(parts))
	for i, part := range parts {
		data[i] = part.Data
	}
	joined.Data = engine.Join(data, shape)
	if joined.Quant == nil {
		return &joined, nil
	}

	if !stacking && shareParameters(parts) {
		q := *joined.Quant
		q.Block = q.Block.Clone()
		q.Block[0] = max(shape[0], 1)
		joined.Quant = &q
		return &joined, nil
	}
	q := Quant{Packed: joined.Quant.Packed, Block: append(tensor.Shape{1}, joined.Quant.Block...)}
	if !stacking {
		q.Block = q.Block[1:]
		q.Block[0] = commonBlock(parts)
	}
	var scales, zeros []engine.Array
	hasZeros, scalesRead := false, int64(0)
	container := joined.Type().Container()
	for _, part := range parts {
		scale, zero := engine.Convert(part.Quant.Scale, tensor.Float32), part.Quant.ZeroPoint
		if hasZeros = hasZeros || zero != nil; zero == nil {
			zero = engine.FromBytes(container, scale.Shape(), make([]byte, container.Size()))
		}
		if !stacking {
			scale, zero = recut(scale, part, q.Block[0]), recut(zero, part, q.Block[0])
		}
		scales, zeros = append(scales, scale), append(zeros, zero)
		scalesRead += part.scaleCount()
	}
	if q.Scale = engine.Join(scales, shape.Grid(q.Block)); hasZeros {
		q.ZeroPoint = engine.Join(zeros, shape.Grid(q.Block))
	}
	joined.Quant = &q
	return &joined, joined.checkEmptyScales(scalesRead)
}

// shareParameters reports that the same parameters cover all the rows of every part, as in the files of one quantized dataset.
func shareParameters(parts []*Tensor) bool {
	listed := parts[0].Quant.Listed
	return listed.Scales != "" && !slices.ContainsFunc(parts, func(part *Tensor) bool {
		return part.Quant.Listed != listed || part.Quant.Block[0] < part.Shape()[0]
	})
}

// commonBlock gives the most rows that divide every part's blocks, and every part but the last.
func commonBlock(parts []*Tensor) int64 {
	common := int64(0)
	divide := func(rows int64) {
		for rows != 0 {
			common, rows = rows, common%rows
		}
	}
	for i, part := range parts {
		if rows := part.Shape()[0]; rows > 0 && i < len(parts)-1 {
			divide(rows)
		}
		if part.Quant.Block[0] < part.Shape()[0] || part.Quant.Block[0] > common {
			divide(part.Quant.Block[0])
		}
	}
	return max(common, 1)
}

// recut repeats a part's parameters along axis 0, for blocks of fewer rows.
func recut(parameters engine.Array, part *Tensor, block int64) engine.Array {
	grid, repeats := parameters.Shape(), tensor.CeilDiv(part.Quant.Block[0], block)
	if repeats > 1 {
		single := append(tensor.Shape{grid[0], 1}, grid[1:]...)
		repeated := append(tensor.Shape{grid[0], repeats}, grid[1:]...)
		parameters = engine.Reshape(Broadcast(engine.Reshape(parameters, single), repeated), append(tensor.Shape{grid[0] * repeats}, grid[1:]...))
	}
	return engine.Rows(parameters, tensor.All(tensor.CeilDiv(part.Shape()[0], block)))
}
