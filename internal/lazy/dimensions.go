package lazy

import (
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// This file keeps what the input said about each axis with that axis, and records what a writer must know to keep the
// rest of a tensor's description true.

// DimensionPick is the indexes that a stage kept along a named axis.
type DimensionPick struct {
	Dimension *format.Dimension
	Extent    int64 // before the pick
	Kept      Rows
	Dropped   bool // the axis is gone, as after NumPy's x[3]
}

// Axes gives what the input said about each axis, or nil if it said nothing. Do not modify it.
func (t *Tensor) Axes() []format.Axis {
	if len(t.axes) != len(t.Shape()) {
		return nil
	}
	return t.axes
}

// DimensionOf gives nil for an axis without a name.
func (t *Tensor) DimensionOf(axis int) *format.Dimension {
	if axes := t.Axes(); axis < len(axes) {
		return axes[axis].Dimension
	}
	return nil
}

// SetDimension names an axis of a tensor that has Axes.
func (t *Tensor) SetDimension(axis int, d *format.Dimension) {
	t.axes = slices.Clone(t.axes)
	t.axes[axis].Dimension = d
}

// KeepAlong is KeepRows for any axis.
func (t *Tensor) KeepAlong(axis int, kept Rows) error {
	if kept.Index != nil {
		return t.Take(kept.Index, axis)
	}
	ranges := engine.AllOf(t.Shape())
	ranges[axis] = kept.Range
	return t.Pick(ranges)
}

// Follow repeats along an axis what a stage did to another tensor.
func (t *Tensor) Follow(axis int, pick DimensionPick) error {
	if err := t.KeepAlong(axis, pick.Kept); err != nil || !pick.Dropped {
		return err
	}
	return t.DropAxis(axis)
}

// DropAxis removes an axis of extent 1.
func (t *Tensor) DropAxis(axis int) error {
	var from []int
	for other := range t.Shape() {
		if other != axis {
			from = append(from, other)
		}
	}
	return t.DropAndAddAxes(slices.Delete(t.Shape().Clone(), axis, axis+1), from)
}

// recordKept is called just before t's arrays change.
func (t *Tensor) recordKept(axis int, kept Rows) {
	if d := t.DimensionOf(axis); d != nil {
		t.moves.Dimensions = append(slices.Clip(t.moves.Dimensions), DimensionPick{Dimension: d, Extent: t.Shape()[axis], Kept: kept})
		t.axes = slices.Clone(t.axes)
		t.axes[axis].Picked = true
	}
}

// recordDropped notes that an axis of extent 1 is about to go. It may have had that extent all along.
func (t *Tensor) recordDropped(axis int) {
	d := t.DimensionOf(axis)
	if d == nil {
		return
	}
	isOpen := func(pick DimensionPick) bool { return pick.Dimension == d && !pick.Dropped }
	if !slices.ContainsFunc(t.moves.Dimensions, isOpen) {
		t.recordKept(axis, Rows{Range: tensor.All(1)})
	}
	picks := slices.Clone(t.moves.Dimensions)
	picks[slices.IndexFunc(picks, isOpen)].Dropped = true
	t.moves.Dimensions = picks
}

// axesFrom gives the axes of a tensor whose axis i was axis from[i] of t, or is new if that is negative.
func (t *Tensor) axesFrom(from []int) []format.Axis {
	old := t.Axes()
	if old == nil {
		return nil
	}
	axes := make([]format.Axis, len(from))
	for axis, source := range from {
		if source >= 0 {
			axes[axis] = old[source]
		}
	}
	return axes
}

// keptByReshape gives, for axesFrom, the axes that a reshape neither splits nor merges.
func keptByReshape(old, shape tensor.Shape) []int {
	from := slices.Repeat([]int{-1}, len(shape))
	if old.Count() > 0 {
		for _, group := range tensor.GroupAxes(old, shape) {
			if len(group.From) == 1 && len(group.To) == 1 {
				from[group.To[0]] = group.From[0]
			}
		}
	}
	for axis := 0; axis < min(len(old), len(shape)) && old[axis] == shape[axis]; axis++ {
		from[axis] = axis
	}
	return from
}

// DropAndAddAxes is Reshape where only axes of extent 1 come and go. Axis i was axis from[i], or is new if that is negative.
func (t *Tensor) DropAndAddAxes(shape tensor.Shape, from []int) error {
	for axis := range t.Shape() {
		if !slices.Contains(from, axis) {
			t.recordDropped(axis)
		}
	}
	axes := t.axesFrom(from)
	err := t.Reshape(shape)
	t.axes = axes
	return err
}

// KeepingValues runs a cast. Only the first leaves the values those of the input: after a second, the last type no longer
// tells how they were rounded.
func (t *Tensor) KeepingValues(cast func() error) error {
	isFirst := !t.ValuesChanged() && !t.wasCast
	from := t.Type()
	err := cast()
	t.wasCast = t.wasCast || t.Type() != from
	if isFirst {
		t.withInputValues = t.Data
	}
	return err
}

// setData replaces t's elements with the same ones, in other places.
func (t *Tensor) setData(data engine.Array) {
	if !t.ValuesChanged() {
		t.withInputValues = data
	}
	t.Data = data
}

// ValuesChanged reports whether a stage has done more to the input's values than to move them, and to cast them once.
func (t *Tensor) ValuesChanged() bool { return t.withInputValues != t.Data }

// Changes sums up what the stages did.
func (t *Tensor) Changes() format.Changes {
	return format.Changes{Values: t.ValuesChanged(), Scale: t.Rescaled, Positions: t.changedAxes != 0, Padding: t.padding}
}
