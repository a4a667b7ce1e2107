package stages

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/tensor"
)

// Blocking says which elements share one scale. With no field set, the whole tensor does.
type Blocking struct {
	Axis  *int    `yaml:"axis" help:"one scale for each index of this axis"`
	Group *int64  `yaml:"group" help:"one scale for each run of this many elements along the last axis"`
	Block []int64 `yaml:"block" help:"one scale for each block of these extents, for the last axes"`
}

func (b Blocking) given() (options int) {
	for _, set := range []bool{b.Axis != nil, b.Group != nil, b.Block != nil} {
		if set {
			options++
		}
	}
	return options
}

// blockOf gives the extents of the elements that share a scale.
func (b Blocking) blockOf(shape tensor.Shape) (tensor.Shape, error) {
	block := shape.Clone()
	trailing := b.Block
	switch {
	case b.Axis != nil:
		axis, err := shape.Axis(*b.Axis)
		if err == nil {
			block[axis] = 1
		}
		return block, err
	case b.Group != nil:
		trailing = []int64{*b.Group}
	case b.Block == nil:
		return block, nil
	}
	leading := len(shape) - len(trailing)
	if leading < 0 {
		return nil, fmt.Errorf("a block of %v has more axes than shape %v", tensor.Shape(trailing), shape)
	}
	for axis, extent := range shape {
		block[axis] = 1
		if axis >= leading {
			block[axis] = min(trailing[axis-leading], max(extent, 1))
		}
	}
	return block, nil
}

// spansRows reports whether a block would cover more than one row, given a tensor with enough rows.
func (b Blocking) spansRows(rank int) bool {
	block, err := b.blockOf(slices.Repeat(tensor.Shape{2}, rank))
	return err == nil && rank > 0 && block[0] > 1
}

func checkParameters(scale, zeroPoint Parameter, b Blocking) error {
	switch {
	case b.given() > 1:
		return errors.New("give only one of axis, group and block")
	case b.Group != nil && *b.Group < 1:
		return fmt.Errorf("group is %d; it must be at least 1", *b.Group)
	case b.Block != nil && (len(b.Block) == 0 || slices.Min(b.Block) < 1):
		return fmt.Errorf("block is %v; it needs extents of at least 1", tensor.Shape(b.Block))
	case zeroPoint.Given() && !scale.Given():
		return errors.New("zero_point needs a scale; leave both out to measure them from the data")
	}
	return nil
}

// needsZeroPoint refuses a scale without a zero point for unsigned codes. There is no safe default:
// some tools take zero to be the first code, and others the middle one.
func needsZeroPoint(code tensor.Type) error {
	return fmt.Errorf("a given scale for %v codes needs a zero_point: 0 if no value is negative, or %d for values around zero",
		code, uint64(1)<<(code.Bits()-1))
}

func scaleRule() rule {
	return rule{"scale", tensor.Float32, "positive and finite in float32", func(x float64) bool {
		return float32(x) > 0 && !math.IsInf(float64(float32(x)), 0)
	}}
}

// givenQuant makes quantization parameters from the scale and zero point that the user gave.
func givenQuant(
	step *runner.Step, t *lazy.Tensor, code tensor.Type, scale, zeroPoint Parameter, block tensor.Shape,
) (q *lazy.Quant, err error) {
	q = &lazy.Quant{Block: block, Given: true}
	grid := t.Shape().Grid(block)
	q.Scale, err = scale.array(step, t, grid, scaleRule())
	if err != nil || !zeroPoint.Given() {
		return q, err
	}
	low, high := code.Range()
	allowed := fmt.Sprintf("a whole number from %.0f to %.0f for %v", low, high, code)
	if code.IsFloat() {
		low, high = 0, 0
		allowed = fmt.Sprintf("0 for %v", code)
	}
	q.ZeroPoint, err = zeroPoint.array(step, t, grid, rule{"zero_point", code.Container(), allowed, func(x float64) bool {
		return x >= low && x <= high && x == math.Trunc(x)
	}})
	if zeroPoint.Path == "" && !slices.ContainsFunc(zeroPoint.Values, func(x float64) bool { return x != 0 }) {
		q.ZeroPoint = nil
	}
	return q, err
}
