package stages

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// rearrange gives t new data and blocks, and moves its parameters by move.
func (t *Tensor) rearrange(data engine.Array, block tensor.Shape, move func(engine.Array) engine.Array) {
	t.Data = data
	if t.Quant == nil {
		return
	}
	q := *t.Quant
	q.Block, q.Scale = block, move(q.Scale)
	if q.ZeroPoint != nil {
		q.ZeroPoint = move(q.ZeroPoint)
	}
	t.Quant = &q
}

func (t *Tensor) checkMovable() error {
	if t.Sealed != "" {
		return fmt.Errorf("it is %s", t.Sealed)
	}
	if t.Quant != nil && t.Quant.Scheme == MXFP4 {
		return fmt.Errorf("values in %s blocks cannot be moved; dequantize first", MXFP4)
	}
	if t.inBlocks() {
		return fmt.Errorf("values in %v blocks cannot be moved; dequantize first", t.Type())
	}
	return nil
}

func misaligned(block tensor.Shape) error {
	return fmt.Errorf("the quantization blocks of %v would no longer line up; do this before quantize, or dequantize first", block)
}

// Pick takes a range along each axis. Parameters go along, unless their blocks would not line up.
func (t *Tensor) Pick(ranges []tensor.Range) error {
	if err := t.checkMovable(); err != nil {
		return err
	}
	block, blocks := make(tensor.Shape, len(ranges)), make([]tensor.Range, len(ranges))
	for axis := 0; t.Quant != nil && axis < len(ranges); axis++ {
		var ok bool
		if block[axis], blocks[axis], ok = pickBlocks(ranges[axis], t.Quant.Block[axis], t.Shape()[axis]); !ok {
			return misaligned(t.Quant.Block)
		}
	}
	spansRows := t.Quant != nil && len(block) > 0 && (t.Quant.SpansRows || t.Quant.Block[0] > 1)
	t.rearrange(engine.Pick(t.Data, ranges), block, func(a engine.Array) engine.Array { return engine.Pick(a, blocks) })
	if spansRows {
		t.Quant.SpansRows = true
	}
	return nil
}

// PickRows is Pick along axis 0.
func (t *Tensor) PickRows(rows tensor.Range) error {
	ranges := engine.AllOf(t.Shape())
	ranges[0] = rows
	return t.Pick(ranges)
}

// pickBlocks gives the block extent after a pick along one axis, and the blocks that are left.
func pickBlocks(picked tensor.Range, block, extent int64) (int64, tensor.Range, bool) {
	switch {
	case extent == 0:
		return block, tensor.All(tensor.Shape{0}.Grid(tensor.Shape{block})[0]), true
	case block >= extent:
		return picked.Count, tensor.All(1), true
	case picked.Count == 0:
		return 1, tensor.All(0), true
	}
	first, into, stride := picked.Start/block, picked.Start%block, max(picked.Step, -picked.Step)
	if picked.Step < 0 {
		into = block - 1 - into
	}
	switch {
	case into+(picked.Count-1)*stride < block:
		return picked.Count, tensor.Range{Start: first, Step: 1, Count: 1}, true
	case stride%block == 0:
		return 1, tensor.Range{Start: first, Step: picked.Step / block, Count: picked.Count}, true
	case block%stride == 0 && into < stride:
		return block / stride, tensor.Range{Start: first, Step: picked.Step / stride, Count: tensor.CeilDiv(picked.Count, block/stride)}, true
	}
	return 0, tensor.Range{}, false
}

// Transpose makes axis axes[i] the new axis i. Parameters go along.
func (t *Tensor) Transpose(axes []int) error {
	if err := t.checkMovable(); err != nil {
		return err
	}
	block := make(tensor.Shape, len(axes))
	for axis := 0; t.Quant != nil && axis < len(axes); axis++ {
		block[axis] = t.Quant.Block[axes[axis]]
	}
	t.moveAxes(axes)
	t.rearrange(engine.Transpose(t.Data, axes), block, func(a engine.Array) engine.Array { return engine.Transpose(a, axes) })
	return nil
}

// Reshape gives t another shape of as many elements. Parameters go along, unless their blocks would not line up.
func (t *Tensor) Reshape(shape tensor.Shape) error {
	if err := t.checkMovable(); err != nil {
		return err
	}
	block, move := shape, func(a engine.Array) engine.Array { return a }
	if q := t.Quant; q != nil && !shape.Equal(t.Shape()) {
		var ok bool
		if block, ok = reshapeBlock(q, t.Shape(), shape); !ok {
			return misaligned(q.Block)
		}
		move = func(a engine.Array) engine.Array { return engine.Reshape(a, shape.Grid(block)) }
	} else if q != nil {
		block = q.Block
	}
	if !shape.Equal(t.Shape()) {
		t.moveAxes(nil)
	}
	t.rearrange(engine.Reshape(t.Data, shape), block, move)
	return nil
}

func (t *Tensor) moveAxes(from []int) {
	if namer, ok := t.Native.(format.AxisNamer); ok {
		t.Native = namer.MoveAxes(from)
	}
}

// reshapeBlock finds the block that holds the same elements in another shape.
func reshapeBlock(q *Quant, from, to tensor.Shape) (tensor.Shape, bool) {
	block := to.Clone()
	if from.Count() == 0 {
		// No code is left to misread, so any blocks will do that are as many.
		for axis := range block {
			if blocks := q.Scale.Shape().Count(); blocks == 0 || to[axis] == blocks && to.Grid(block).Count() == 1 {
				block[axis] = 1
			}
		}
		return block, to.Grid(block).Count() == q.Scale.Shape().Count()
	}
	for _, group := range tensor.GroupAxes(from, to) {
		// In a group's C order, each block must be one run: whole inner axes, a part of one, and single outer indices.
		run, cut := int64(1), false
		for i := len(group.From) - 1; i >= 0; i-- {
			part, extent := q.Block[group.From[i]], from[group.From[i]]
			if cut && part != 1 || i > 0 && extent%part != 0 {
				return nil, false
			}
			run, cut = run*part, cut || part < extent
		}
		for i := len(group.To) - 1; i >= 0; i-- {
			extent := to[group.To[i]]
			part := min(run, extent)
			if run%part != 0 || i > 0 && extent%part != 0 {
				return nil, false
			}
			block[group.To[i]], run = part, run/part
		}
	}
	return block, true
}

// pick is Tensor.Pick that tells the other columns of a table what became of the rows.
func (s *Step) pick(t *Tensor, ranges []tensor.Range) error {
	if len(ranges) > 0 && ranges[0] != tensor.All(t.Shape()[0]) {
		s.rows = &ranges[0]
	}
	s.picked = !slices.Equal(ranges, engine.AllOf(t.Shape()))
	return t.Pick(ranges)
}

// mixRows notes that axis 0 of a column no longer runs over the table's rows.
func (s *Step) mixRows() {
	if s.File.RowsMixedBy == "" {
		s.File.RowsMixedBy = s.stage.Name()
	}
}
