package lazy

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/io/format"
)

// This file finds the rows of tensors whose axes have names, for a join or a split.

// DimensionName gives "" for an axis without a name.
func (t *Tensor) DimensionName(axis int) string {
	if d := t.DimensionOf(axis); d != nil {
		return d.Name
	}
	return ""
}

// RowDimension names axis 0 of the data that has the most axes, or gives "" if that has no name.
// It goes by the name, since each group of a store may have a dimension of its own.
func RowDimension(tensors []*Tensor) (string, error) {
	var leader *Tensor
	for _, t := range tensors {
		if !t.Coordinate && t.DimensionOf(0) != nil && (leader == nil || len(t.Shape()) > len(leader.Shape())) {
			leader = t
		}
	}
	if leader == nil {
		return "", nil
	}
	rows := leader.DimensionName(0)
	for _, t := range tensors {
		switch first := t.DimensionName(0); {
		case first != rows && t.hasDimension(rows):
			return "", fmt.Errorf("the dimension %q is axis 0 of %q and another axis of %q; transpose one first, or leave one out with exclude",
				rows, leader.Name, t.Name)
		case first != rows && first != "" && !t.Coordinate && len(t.Shape()) == len(leader.Shape()):
			return "", fmt.Errorf("axis 0 is the dimension %q in %q and %q in %q; leave one of the two out with exclude",
				rows, leader.Name, first, t.Name)
		}
	}
	return rows, nil
}

func (t *Tensor) hasDimension(name string) bool {
	return slices.ContainsFunc(t.Axes(), func(a format.Axis) bool { return a.Dimension != nil && a.Dimension.Name == name })
}

// LiesAcross reports whether t is known not to vary along a RowDimension, as a land mask does not with time.
func (t *Tensor) LiesAcross(rows string) bool {
	allNamed := t.axes != nil && !slices.ContainsFunc(t.axes, func(a format.Axis) bool { return a.Dimension == nil })
	return rows != "" && !t.hasDimension(rows) && (t.Coordinate || allNamed)
}
