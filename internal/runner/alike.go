package runner

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/globs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/tensor"
)

// alike reports whether two tensors have one type, and one shape after axis 0.
func (d *Definition) alike(a, b *lazy.Tensor) bool {
	return a.Type() == b.Type() && len(a.Shape()) == len(b.Shape()) && d.rowShape(a).Equal(d.rowShape(b))
}

// rowShape is the shape after axis 0. For a stage that takes lists it has -1 where the schema leaves their length free,
// so that a file whose lists happen to be even is treated like the other files of its dataset.
func (d *Definition) rowShape(t *lazy.Tensor) tensor.Shape {
	row := t.Shape()[min(1, len(t.Shape())):]
	if !d.TakesLists || t.Column == nil || len(t.Column.RowShape) != len(row) {
		return row
	}
	row = row.Clone()
	for axis, extent := range t.Column.RowShape {
		if extent < 0 {
			row[axis] = -1
		}
	}
	return row
}

// likeness describes a tensor in a way that is the same for all that are alike, as in "uint8 [n, 32, 32, 3]".
func (d *Definition) likeness(t *lazy.Tensor) string {
	switch len(t.Shape()) {
	case 0:
		return fmt.Sprintf("%v []", t.Type())
	case 1:
		return fmt.Sprintf("%v [n]", t.Type())
	}
	return fmt.Sprintf("%v [n, %s", t.Type(), strings.TrimPrefix(d.rowShape(t).String(), "["))
}

// notAlike refuses a stage among tensors that differ, and suggests an only for each group of alike ones.
func (s *selection) notAlike(step Step, tensors []*lazy.Tensor) error {
	const mostGroups = 8
	if step.File.Rows == nil && slices.ContainsFunc(tensors, func(t *lazy.Tensor) bool { return s.picksRowsAndMore(step, t) }) {
		// Suggesting an only would separate the images from their labels.
		return errors.New("the tensors are not alike, and it picks their rows as well as other elements; to keep them paired, " +
			"use one stage for axis 0 and another, with only, for the other axes; or take all with only: \"*\"")
	}
	var order []string
	groups := map[string][]*lazy.Tensor{}
	for _, t := range tensors {
		key := s.stage.likeness(t)
		if groups[key] == nil {
			order = append(order, key)
		}
		groups[key] = append(groups[key], t)
	}
	var choices []string
	for i, key := range order[:min(len(order), mostGroups)] {
		option := "only: " + onlyFor(groups[key], tensors)
		if i == 0 {
			option = "{" + strings.Join(append(s.declared.Options(), option), ", ") + "}"
		}
		if !s.stage.TakesLists && !slices.ContainsFunc(groups[key], func(t *lazy.Tensor) bool { return t.Irregular() == nil }) {
			key = fmt.Sprintf("%v, where %s", groups[key][0].Type(), groups[key][0].Column.Irregular)
		}
		choices = append(choices, option+" for "+key)
	}
	if len(order) > mostGroups {
		choices = append(choices, fmt.Sprintf("tproc inspect shows the other %d groups", len(order)-mostGroups))
	}
	return fmt.Errorf("the tensors are not alike, so say which to take: %s; or only: \"*\" for all", strings.Join(choices, "; "))
}

// picksRowsAndMore reports whether the stage picks along axis 0 of t and also changes other axes.
// It finds out by trying the stage on a placeholder.
func (s *selection) picksRowsAndMore(step Step, t *lazy.Tensor) bool {
	if s.stage.PicksOnlyRows == nil || s.stage.PicksOnlyRows(len(t.Shape())) {
		return false
	}
	trial := lazy.Placeholder(t.Type(), t.Shape())
	return s.stage.Apply(&step, trial) == nil && trial.TakeMoves().Rows != nil
}

// onlyFor writes a value for only that selects a group among all the tensors: its names, or globs if they are many.
func onlyFor(group, all []*lazy.Tensor) string {
	const mostItems = 6
	names := make([]string, len(group))
	for i, t := range group {
		names[i] = t.Name
	}
	var items []string
	for _, name := range names[:min(len(names), mostItems+1)] {
		items = append(items, globs.Escape(name))
	}
	if len(items) > mostItems {
		folded := globs.Fold(names, globs.AllDigits, mostItems+1)
		if len(folded) <= mostItems && countMatches(folded, all) == len(group) {
			items = folded
		}
	}
	for i, item := range items {
		items[i] = Quote(item)
	}
	if len(items) > mostItems {
		items[mostItems] = "..."
	}
	if len(items) == 1 {
		return items[0]
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func countMatches(patterns []string, tensors []*lazy.Tensor) (count int) {
	set, err := globs.New(patterns)
	for _, t := range tensors {
		if err == nil && set.Match(t.Name) {
			count++
		}
	}
	return count
}
