package stages

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// alike reports whether two tensors have one type, and one shape after axis 0.
func alike(a, b *Tensor) bool {
	x, y := a.Shape(), b.Shape()
	return a.Type() == b.Type() && len(x) == len(y) && (len(x) == 0 || x[1:].Equal(y[1:]))
}

// likeness is the same for tensors that are alike, as in "uint8 [n, 32, 32, 3]".
func likeness(t *Tensor) string {
	shape := t.Shape()
	switch {
	case len(shape) == 0:
		return fmt.Sprintf("%v []", t.Type())
	case len(shape) == 1:
		return fmt.Sprintf("%v [n]", t.Type())
	}
	return fmt.Sprintf("%v [n, %s", t.Type(), strings.TrimPrefix(shape[1:].String(), "["))
}

// notAlike refuses a stage among tensors that differ, and gives the only for each group of them.
func notAlike(step Step, stage Stage, tensors []*Tensor) error {
	const mostGroups = 8
	if step.File.Rows == nil && slices.ContainsFunc(tensors, func(t *Tensor) bool { return picksRowsAndMore(step, stage, t) }) {
		// Any only would part the tensors from their labels.
		return errors.New("the tensors are not alike, and it picks their rows as well as other elements; to keep them paired, " +
			"use one stage for axis 0 and another, with only, for the other axes; or take all with only: \"*\"")
	}
	var order []string
	groups := map[string][]*Tensor{}
	for _, t := range tensors {
		key := likeness(t)
		if groups[key] == nil {
			order = append(order, key)
		}
		groups[key] = append(groups[key], t)
	}
	var choices []string
	for i, key := range order[:min(len(order), mostGroups)] {
		option := "only: " + onlyFor(groups[key], tensors)
		if i == 0 {
			option = "{" + strings.Join(append(spellOptions(step.stage), option), ", ") + "}"
		}
		if !slices.ContainsFunc(groups[key], func(t *Tensor) bool { return t.Irregular() == nil }) {
			key = fmt.Sprintf("%v, where %s", groups[key][0].Type(), groups[key][0].Column.Irregular)
		}
		choices = append(choices, option+" for "+key)
	}
	if len(order) > mostGroups {
		choices = append(choices, fmt.Sprintf("tproc inspect shows the other %d groups", len(order)-mostGroups))
	}
	return fmt.Errorf("the tensors are not alike, so say which to take: %s; or only: \"*\" for all", strings.Join(choices, "; "))
}

// picksRowsAndMore tries a stage on a tensor's shape.
func picksRowsAndMore(step Step, stage Stage, t *Tensor) bool {
	if _, picks := stage.(rowPicker); !picks || picksOnlyRows(stage, len(t.Shape())) {
		return false
	}
	step.File, step.effect = &File{}, effect{}
	return stage.Apply(&step, &Tensor{Data: &outlined{typ: t.Type(), shape: t.Shape()}}) == nil && step.rows != nil
}

// onlyFor spells the names of a group, or globs that match just those among all the tensors.
func onlyFor(group, all []*Tensor) string {
	const mostNames = 6
	var globs []string
	for _, t := range group[:min(len(group), mostNames+1)] {
		globs = append(globs, escapeGlob(t.Name))
	}
	if len(group) > mostNames {
		if folded := foldedGlobs(group, mostNames); folded != nil && countMatches(folded, all) == len(group) {
			globs = folded
		}
	}
	items := make([]string, min(len(globs), mostNames))
	for i := range items {
		items[i] = spellText(globs[i])
	}
	if len(globs) > mostNames {
		items = append(items, "...")
	}
	if len(items) == 1 {
		return items[0]
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// foldedGlobs gives the names with * for their numbers, or nil if that leaves more than most.
func foldedGlobs(tensors []*Tensor, most int) (globs []string) {
	numbers := regexp.MustCompile(`[0-9]+`)
	for _, t := range tensors {
		if glob := numbers.ReplaceAllString(escapeGlob(t.Name), "*"); !slices.Contains(globs, glob) {
			globs = append(globs, glob)
		}
		if len(globs) > most {
			return nil
		}
	}
	return globs
}

func countMatches(patterns []string, tensors []*Tensor) (count int) {
	globs, err := NewGlobs(patterns)
	for _, t := range tensors {
		if err == nil && globs.Match(t.Name) {
			count++
		}
	}
	return count
}
