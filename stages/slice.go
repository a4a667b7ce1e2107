package stages

import (
	"fmt"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/tensor"
)

// Slice picks elements as NumPy's basic indexing does.
type Slice struct {
	Index string `yaml:"index" short:"yes" help:"an index as in NumPy, such as \"[:1000, ::2, 3]\""`
	Scope `yaml:",inline"`
}

// Name is "slice".
func (*Slice) Name() string { return "slice" }

func (s *Slice) check() error {
	_, err := parseIndex(s.Index)
	return err
}

func (s *Slice) picksOnlyRows(rank int) bool {
	items, _ := parseIndex(s.Index) // check has seen it
	spare := spareAxes(items, rank)
	axis := 0
	for _, item := range items {
		switch {
		case item.kind == ellipsis:
			axis += max(spare, 0)
		case item.kind == newAxis || axis > 0 && item != (indexItem{}):
			return false
		default:
			axis++
		}
	}
	return spare >= 0
}

// spareAxes counts the axes that an index leaves to its ellipsis.
func spareAxes(items []indexItem, rank int) int {
	for _, item := range items {
		if item.kind == oneIndex || item.kind == rangeOfIndices {
			rank--
		}
	}
	return rank
}

// Apply indexes t.
func (s *Slice) Apply(step *Step, t *Tensor) error {
	items, err := parseIndex(s.Index)
	if err != nil {
		return err
	}
	old := t.Shape()
	spare := spareAxes(items, len(old))
	if spare < 0 {
		return fmt.Errorf("index %q has %d axes, and shape %v has %d", s.Index, len(old)-spare, old, len(old))
	}

	ranges, shape, axis := engine.AllOf(old), tensor.Shape{}, 0
	for _, item := range items {
		if axis == 0 && (item.kind == newAxis || item.kind == oneIndex) {
			step.mixRows()
		}
		switch item.kind {
		case newAxis:
			shape = append(shape, 1)
		case ellipsis:
			shape, axis = append(shape, old[axis:axis+spare]...), axis+spare
		case rangeOfIndices:
			ranges[axis] = item.within(old[axis])
			shape, axis = append(shape, ranges[axis].Count), axis+1
		case oneIndex:
			index, extent := *item.start, old[axis]
			if index < -extent || index >= extent {
				return fmt.Errorf("index %d is out of range for axis %d of shape %v", index, axis, old)
			}
			ranges[axis], axis = tensor.Range{Start: (index + extent) % extent, Step: 1, Count: 1}, axis+1
		}
	}
	if err := step.pick(t, ranges); err != nil {
		return err
	}
	return t.Reshape(append(shape, old[axis:]...))
}
