package runner

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
)

// Run applies the stage to the tensors of step.File that it takes, and calls changed for each, and for each new one.
// Its errors have been through step.Locate.
func (p *Prepared) Run(step Step, changed func(*lazy.Tensor)) (*Choice, error) {
	step.stage = p
	s, err := p.selectIn(&step)
	if err != nil {
		return nil, step.locate("", err)
	}
	if s.stage.Filter != nil {
		dropped, err := s.filter(&step, changed)
		return s.choice(dropped), err
	}
	applyStage := s.applyToEach
	if s.stage.ApplyToAll != nil {
		applyStage = s.applyToAll
	}
	if err := applyStage(&step, changed); err != nil {
		return nil, err
	}
	renamed := s.renameOtherColumns()
	rowsMoved, err := s.keepRowsTogether(&step, changed)
	if err != nil {
		return nil, err
	}
	if err := s.keepDimensionsTogether(&step, changed); err != nil {
		return nil, err
	}
	if renamed || s.hasNewNames() {
		if err := checkNames(step.File); err != nil {
			return nil, step.locate("", err)
		}
	}
	return s.choice(rowsMoved), nil
}

func (s *selection) applyToEach(step *Step, changed func(*lazy.Tensor)) error {
	s.names = make([]string, len(s.file.Tensors))
	s.effects = make([]effect, len(s.file.Tensors))
	for i, t := range s.file.Tensors {
		s.names[i] = t.Name
		step.effect = effect{declined: true}
		if s.takes(t) {
			if err := s.apply(step, t); err != nil {
				return step.locate(s.names[i], err)
			}
			s.noteApplied(s.names[i], step.effect)
		} else {
			s.noteLeft(t)
		}
		s.effects[i] = step.effect
		if !step.declined {
			s.took.Store(true)
			changed(t)
		}
	}
	return nil
}

// apply runs the stage on one tensor, and leaves its effect in step.
func (s *selection) apply(step *Step, t *lazy.Tensor) error {
	step.effect = effect{}
	if s.stage.IgnoresElements {
		return s.stage.Apply(step, t)
	}
	if err := s.admit(t); err != nil {
		return err
	}
	scales := t.ScaleCount()
	if err := s.stage.Apply(step, t); err != nil {
		return err
	}
	step.Moves = s.takeMoves(t)
	if _, err := t.Shape().Bytes(t.Type()); err != nil {
		return err
	}
	return t.CheckEmptyScales(scales)
}

// admit refuses a tensor whose elements the stage cannot work on, and otherwise starts the record of its moves.
func (s *selection) admit(t *lazy.Tensor) error {
	if err := t.CheckComputable(); err != nil {
		return err
	}
	if stack := hf.StackOf(t); stack != "" && !s.stage.IgnoresAxes {
		return fmt.Errorf("it is cut from %q for the scheme, so the stage could mean the axes of either; run the stage first, by itself", stack)
	}
	t.TakeMoves() // those of loading or of earlier stages
	if s.stage.picksOnlyRows(len(t.Shape())) {
		return nil
	}
	if s.stage.TakesLists && t.HasLists() {
		return s.file.CheckOutsideStruct(t)
	}
	return s.file.CheckChangeable(t)
}

// takeMoves collects what the stage did to t's elements, and notes in the file if it was the first to mix the rows.
func (s *selection) takeMoves(t *lazy.Tensor) lazy.Moves {
	moves := t.TakeMoves()
	if moves.RowsMixed && s.file.RowsMixedBy == "" {
		s.file.RowsMixedBy = s.name
	}
	return moves
}

// applyToAll runs a stage that sees all its tensors at once, and puts its results in their place in the file.
func (s *selection) applyToAll(step *Step, changed func(*lazy.Tensor)) error {
	var taken []*lazy.Tensor
	before := map[*lazy.Tensor]lazy.Tensor{}
	for _, t := range s.file.Tensors {
		if !s.takes(t) {
			s.noteLeft(t)
			continue
		}
		if err := s.admit(t); err != nil {
			return step.locate(t.Name, err)
		}
		taken = append(taken, t)
		before[t] = *t
	}
	var results [][]*lazy.Tensor
	if len(taken) > 0 {
		s.took.Store(true)
		var err error
		if results, err = s.stage.ApplyToAll(step, taken); err != nil {
			return step.locate("", err)
		}
	}

	var tensors []*lazy.Tensor
	added := false
	keep := func(t *lazy.Tensor, name string, e effect) {
		tensors = append(tensors, t)
		s.names = append(s.names, name)
		s.effects = append(s.effects, e)
	}
	for _, t := range s.file.Tensors {
		old, isTaken := before[t]
		if !isTaken {
			keep(t, t.Name, effect{declined: true})
			continue
		}
		if !slices.Contains(results[0], t) {
			s.removed = append(s.removed, old.Name)
		}
		for _, result := range results[0] {
			if _, err := result.Shape().Bytes(result.Type()); err != nil {
				return step.locate(result.Name, err)
			}
			e := effect{Moves: s.takeMoves(result)}
			if result == t {
				e.unchanged = t.Data == old.Data && t.Name == old.Name
				keep(t, old.Name, e)
			} else {
				keep(result, result.Name, e)
				added = true
			}
			changed(result)
		}
		results = results[1:]
	}
	s.file.Tensors = tensors
	if s.file.Rows != nil && added && s.pickedSomeRows(taken) {
		return step.locate("", errors.New("it both picks rows and adds columns, so it is not clear which rows the other columns should keep; "+
			"pick the rows in a stage of their own"))
	}
	return nil
}

// pickedSomeRows reports whether the stage picked rows in one of its results, or in a tensor that it took and then dropped.
func (s *selection) pickedSomeRows(taken []*lazy.Tensor) bool {
	return slices.ContainsFunc(s.effects, func(e effect) bool { return e.Rows != nil }) ||
		slices.ContainsFunc(taken, func(t *lazy.Tensor) bool { return t.TakeMoves().Rows != nil })
}
