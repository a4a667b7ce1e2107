package stages

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/tensor"
)

// Pad lengthens axes at their end, as np.pad does with a constant. It makes a tensor of ragged lists.
type Pad struct {
	Shape    []int64 `yaml:"shape" short:"yes" help:"the new extents; -1 leaves an axis as it is"`
	Value    Number  `yaml:"value" help:"what to pad with; 0 by default"`
	Truncate bool    `yaml:"truncate" help:"cut what is longer, instead of failing"`
	Scope    `yaml:",inline"`
}

// Name is "pad".
func (*Pad) Name() string { return "pad" }

func (p *Pad) define() (runner.Definition, error) {
	return runner.Definition{Apply: p.apply, Check: p.checkColumns, TakesLists: true, ReadsOnce: true}, p.check()
}

func (p *Pad) check() error {
	if len(p.Shape) == 0 {
		return errors.New("needs a shape, such as [-1, 512]")
	}
	return errors.Join(checkExtents(p.Shape), p.Value.check())
}

// checkColumns refuses to guess that a value is for several tensors. The id of a padding token would spoil an attention mask.
func (p *Pad) checkColumns(selected []*lazy.Tensor, hasOnly bool) error {
	if value, _ := p.Value.float(); hasOnly || value == 0 || len(selected) < 2 || !selected[0].Type().IsInteger() {
		return nil
	}
	return fmt.Errorf("value %s may not be meant for both %q and %q; give each a pad of its own with only, or take all with only: \"*\"",
		p.Value, selected[0].Name, selected[1].Name)
}

func (p *Pad) apply(step *runner.Step, t *lazy.Tensor) error {
	switch rank := len(t.Shape()); {
	case len(p.Shape) != rank:
		return fmt.Errorf("shape %v has %d axes, and the tensor has %d; give each an extent, or -1 to leave it", tensor.Shape(p.Shape), len(p.Shape), rank)
	case t.Quantized():
		return errors.New("it is quantized, and the padding would have no scale; pad before quantize, or dequantize first")
	}
	element, err := p.Value.element(t.Type(), "value")
	if err != nil {
		return err
	}
	if t.HasLists() {
		return p.padLists(t, element)
	}
	if p.resultFor(t.Shape()).Equal(t.Shape()) {
		step.Unchanged()
	}
	return p.padTensor(t, element)
}

// resultFor replaces each -1 of the stage's shape.
func (p *Pad) resultFor(old tensor.Shape) tensor.Shape {
	shape := old.Clone()
	for axis, extent := range p.Shape {
		if extent >= 0 {
			shape[axis] = extent
		}
	}
	return shape
}

// checkAxis refuses to shorten an axis without truncate.
func (p *Pad) checkAxis(old tensor.Shape, axis int) error {
	switch limit := p.Shape[axis]; {
	case p.Truncate || limit < 0 || old[axis] <= limit:
		return nil
	case axis == 1 && old[0] > 0:
		return &lazy.TooLongError{Length: old[axis], Limit: limit}
	default:
		return fmt.Errorf("axis %d has length %d, which is more than %d; set truncate: true to cut it", axis, old[axis], limit)
	}
}

func (p *Pad) padTensor(t *lazy.Tensor, element []byte) error {
	old := t.Shape()
	shape := p.resultFor(old)
	if _, err := shape.Bytes(t.Type()); err != nil {
		return err
	}
	for axis := range old {
		if err := p.checkAxis(old, axis); err != nil {
			return err
		}
	}
	if err := t.Pick(lazy.Leading(old, shape)); err != nil {
		return err
	}
	t.Pad(shape, element)
	return nil
}

// padLists cuts the rows first, then resizes each item, and then pads each row. New rows come last.
func (p *Pad) padLists(t *lazy.Tensor, element []byte) error {
	if err := p.checkAxis(t.Shape(), 0); err != nil {
		return err
	}
	if err := t.PickRows(lazy.Leading(t.Shape(), p.resultFor(t.Shape()))[0]); err != nil {
		return err
	}
	if _, err := t.ReadLists(); err != nil {
		return err
	}
	old := t.Shape()
	shape := p.resultFor(old)
	if _, err := shape.Bytes(t.Type()); err != nil {
		return err
	}
	for axis := 2; axis < len(old); axis++ {
		if err := p.checkAxis(old, axis); err != nil {
			return err
		}
	}
	t.ResizeItems(shape[min(2, len(shape)):], element)

	if len(shape) > 1 && p.Shape[1] >= 0 {
		if err := t.PadLists(shape[1], element, p.Truncate); err != nil {
			return err
		}
	} else if shape[0] == old[0] {
		return nil // the rows keep their lengths
	} else if err := t.CheckRegular(); err != nil {
		return err
	}
	return p.padTensor(t, element)
}

// checkExtents refuses a negative extent other than -1.
func checkExtents(shape tensor.Shape) error {
	if slices.ContainsFunc(shape, func(extent int64) bool { return extent < -1 }) {
		return fmt.Errorf("shape %v has a negative extent; only -1 is allowed", shape)
	}
	return nil
}
