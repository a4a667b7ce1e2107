package lazy

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// rearrange gives t new data and a new block shape, and applies move to its scales and zero points.
func (t *Tensor) rearrange(data engine.Array, block tensor.Shape, move func(engine.Array) engine.Array) {
	t.setData(data)
	if t.Quant == nil {
		return
	}
	q := *t.Quant
	q.Block = block
	q.Scale = move(q.Scale)
	if q.ZeroPoint != nil {
		q.ZeroPoint = move(q.ZeroPoint)
	}
	t.Quant = &q
}

func (t *Tensor) checkMovable() error {
	const inBlocks = "values in %v blocks cannot be moved; dequantize first"
	switch {
	case t.CopyOnly != "":
		return t.CheckComputable()
	case t.DecodeOnly():
		return fmt.Errorf(inBlocks, t.Quant.Scheme)
	case t.hasBlockType():
		return fmt.Errorf(inBlocks, t.Type())
	}
	return nil
}

func misaligned(block tensor.Shape) error {
	return fmt.Errorf("the quantization blocks of %v would no longer line up; do this before quantize, or dequantize first", block)
}

// Pick takes a range along each axis. Scales and zero points follow their codes; it fails if their blocks would be uneven.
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
	if t.HasLists() {
		if err := t.pickRangeOfLists(ranges[0]); err != nil {
			return err
		}
	}
	t.recordPick(ranges)
	t.markPicked(ranges)
	spansRows := t.Quant != nil && len(block) > 0 && (t.Quant.SpansRows || t.Quant.Block[0] > 1)
	before := t.Data
	t.rearrange(engine.Pick(before, ranges), block, func(a engine.Array) engine.Array { return engine.Pick(a, blocks) })
	if len(ranges) > 0 && slices.Equal(ranges[1:], engine.AllOf(before.Shape())[1:]) {
		t.keepStored(before)
	}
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

// pickBlocks works out a pick along one axis for the quantization blocks. It gives the new block extent and the range of
// blocks that remain, or false if the picked indices do not fall evenly into blocks.
func pickBlocks(picked tensor.Range, block, extent int64) (int64, tensor.Range, bool) {
	switch {
	case extent == 0:
		return block, tensor.All(tensor.Shape{0}.Grid(tensor.Shape{block})[0]), true
	case block >= extent:
		return picked.Count, tensor.All(1), true
	case picked.Count == 0:
		return 1, tensor.All(0), true
	}
	first := picked.Start / block
	stride := max(picked.Step, -picked.Step)
	into := picked.Start % block // how far into its block the pick starts, in the direction of travel
	if picked.Step < 0 {
		into = block - 1 - into
	}
	switch {
	case into+(picked.Count-1)*stride < block: // it stays inside one block
		return picked.Count, tensor.Range{Start: first, Step: 1, Count: 1}, true
	case stride%block == 0: // each index is in a block of its own
		return 1, tensor.Range{Start: first, Step: picked.Step / block, Count: picked.Count}, true
	case block%stride == 0 && into < stride: // each block keeps equally many
		kept := block / stride
		return kept, tensor.Range{Start: first, Step: picked.Step / stride, Count: tensor.CeilDiv(picked.Count, kept)}, true
	}
	return 0, tensor.Range{}, false
}

// Transpose makes axis axes[i] the new axis i. Scales and zero points follow their codes.
func (t *Tensor) Transpose(axes []int) error {
	if err := t.checkMovable(); err != nil {
		return err
	}
	block := make(tensor.Shape, len(axes))
	for axis := 0; t.Quant != nil && axis < len(axes); axis++ {
		block[axis] = t.Quant.Block[axes[axis]]
	}
	if len(axes) > 0 && axes[0] != 0 {
		t.MarkRowsMixed()
	}
	t.moveAxes(axes)
	t.axes = t.axesFrom(axes)
	t.markTransposed(axes)
	t.rearrange(engine.Transpose(t.Data, axes), block, func(a engine.Array) engine.Array { return engine.Transpose(a, axes) })
	return nil
}

// Reshape gives t another shape with as many elements. Scales and zero points follow their codes;
// it fails if their blocks have no equivalent in the new shape.
func (t *Tensor) Reshape(shape tensor.Shape) error {
	if err := t.checkMovable(); err != nil {
		return err
	}
	if t.HasLists() && !shape.Equal(t.Shape()) {
		return t.Irregular() // its spans could not follow
	}
	block := shape
	move := func(a engine.Array) engine.Array { return a }
	if q := t.Quant; q != nil && !shape.Equal(t.Shape()) {
		var ok bool
		if block, ok = reshapeBlock(q, t.Shape(), shape); !ok {
			return misaligned(q.Block)
		}
		move = func(a engine.Array) engine.Array { return engine.Reshape(a, shape.Grid(block)) }
	} else if q != nil {
		block = q.Block
	}
	if old := t.Shape(); len(old) > 0 && (len(shape) == 0 || shape[0] != old[0]) {
		t.MarkRowsMixed()
	}
	if !shape.Equal(t.Shape()) {
		t.moveAxes(nil)
		t.axes = t.axesFrom(keptByReshape(t.Shape(), shape))
		t.markReshaped(shape)
	}
	t.rearrange(engine.Reshape(t.Data, shape), block, move)
	return nil
}

// moveAxes keeps the names that a format gives the axes in step with a transpose, or with a reshape if from is nil.
func (t *Tensor) moveAxes(from []int) {
	if namer, ok := t.Native.(format.AxisNamer); ok {
		t.Native = namer.MoveAxes(from)
	}
}

// reshapeBlock finds the block that holds the same elements in another shape.
func reshapeBlock(q *Quant, from, to tensor.Shape) (tensor.Shape, bool) {
	block := to.Clone()
	if from.Count() == 0 {
		// There are no codes, so any block shape will do that gives the same number of scales.
		for axis := range block {
			if blocks := q.Scale.Shape().Count(); blocks == 0 || to[axis] == blocks && to.Grid(block).Count() == 1 {
				block[axis] = 1
			}
		}
		return block, to.Grid(block).Count() == q.Scale.Shape().Count()
	}
	for _, group := range tensor.GroupAxes(from, to) {
		// Within a group of axes, each block must be contiguous in C order: it covers the inner axes whole,
		// then a range of one axis, and a single index of each outer axis.
		run, cut := int64(1), false
		for i := len(group.From) - 1; i >= 0; i-- {
			span, extent := q.Block[group.From[i]], from[group.From[i]]
			if cut && span != 1 || i > 0 && extent%span != 0 {
				return nil, false
			}
			run *= span
			cut = cut || span < extent
		}
		for i := len(group.To) - 1; i >= 0; i-- {
			extent := to[group.To[i]]
			span := min(run, extent)
			if run%span != 0 || i > 0 && extent%span != 0 {
				return nil, false
			}
			block[group.To[i]] = span
			run /= span
		}
	}
	return block, true
}

// Broadcast repeats an array along its axes of extent 1, up to a shape of the same rank.
func Broadcast(a engine.Array, shape tensor.Shape) engine.Array {
	ranges := engine.AllOf(shape)
	for axis, extent := range a.Shape() {
		if extent != shape[axis] {
			ranges[axis].Step = 0
		}
	}
	return engine.Pick(a, ranges)
}
