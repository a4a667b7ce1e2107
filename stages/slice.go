package stages

import (
	"fmt"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/tensor"
)

// Slice picks elements as NumPy's basic indexing does.
type Slice struct {
	Index string `yaml:"index" short:"yes" syntax:"index" help:"an index as in NumPy, such as \"[:1000, ::2, 3]\""`
	Scope `yaml:",inline"`
}

// Name is "slice".
func (*Slice) Name() string { return "slice" }

func (s *Slice) define() (runner.Definition, error) {
	items, err := parseIndex(s.Index)
	return runner.Definition{
		Apply:         func(_ *runner.Step, t *lazy.Tensor) error { return s.apply(items, t) },
		PicksOnlyRows: func(rank int) bool { return picksOnlyRows(items, rank) },
		ReadsOnce:     true,
	}, err
}

func picksOnlyRows(items []indexItem, rank int) bool {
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

// spareAxes counts the axes that an index does not mention, which its ellipsis stands for.
func spareAxes(items []indexItem, rank int) int {
	for _, item := range items {
		if item.kind == oneIndex || item.kind == rangeOfIndices {
			rank--
		}
	}
	return rank
}

func (s *Slice) apply(items []indexItem, t *lazy.Tensor) error {
	old := t.Shape()
	spare := spareAxes(items, len(old))
	if spare < 0 {
		return fmt.Errorf("index %q has %d axes, and shape %v has %d", s.Index, len(old)-spare, old, len(old))
	}

	ranges := engine.AllOf(old)
	shape := tensor.Shape{}
	var from []int // the old axis of each new one
	axis := 0
	keep := func(count int) {
		for range count {
			shape = append(shape, ranges[axis].Count)
			from = append(from, axis)
			axis++
		}
	}
	for _, item := range items {
		if axis == 0 && (item.kind == newAxis || item.kind == oneIndex) {
			t.MarkRowsMixed()
		}
		switch item.kind {
		case newAxis:
			shape = append(shape, 1)
			from = append(from, -1)
		case ellipsis:
			keep(spare)
		case rangeOfIndices:
			ranges[axis] = item.within(old[axis])
			keep(1)
		case oneIndex:
			index, extent := *item.start, old[axis]
			if index < -extent || index >= extent {
				return fmt.Errorf("index %d is out of range for axis %d of shape %v", index, axis, old)
			}
			ranges[axis] = tensor.Range{Start: (index + extent) % extent, Step: 1, Count: 1}
			axis++
		}
	}
	if err := t.Pick(ranges); err != nil {
		return err
	}
	keep(len(old) - axis)
	if t.HasLists() && len(shape) < len(old) { // one row of ragged lists is a tensor
		if err := t.CheckRegular(); err != nil {
			return err
		}
		shape = t.Shape()[1:]
	}
	return t.DropAndAddAxes(shape, from)
}
