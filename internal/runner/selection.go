package runner

import (
	"slices"

	"github.com/tproc/tproc/internal/globs"
	"github.com/tproc/tproc/internal/lazy"
)

// selection is one stage applied to one file: which tensors it takes, and what it has done to them.
type selection struct {
	*Prepared
	stage     Definition // for this file
	file      *lazy.File
	oneTensor bool
	// rowsOnly is set if the stage has no only, and does nothing but pick the rows of every tensor.
	rowsOnly bool
	// inRows is set if the file is a table whose rows are still axis 0 of every tensor when the stage starts.
	inRows bool
	// kind is kindOf the tensors, if the stage takes them all without being told to.
	kind string
	// otherNames are the names of File.OtherColumns when the stage starts.
	otherNames []string

	// Once the stage has been applied, these have an entry for each of File.Tensors.
	names   []string // from before the stage
	effects []effect
	// removed names the tensors that the stage took out of the file.
	removed []string
	left    omissions
}

// selectIn refuses a file in which it is unclear whether the stage is meant for all the tensors or only some.
func (p *Prepared) selectIn(step *Step) (*selection, error) {
	file := step.File
	s := &selection{
		Prepared: p, stage: p.declared.Definition, file: file,
		oneTensor: file.HasOneTensor(), inRows: file.Rows != nil && file.RowsMixedBy == "",
	}
	if s.stage.ForFile != nil {
		var err error
		if s.stage, err = p.decide(step); err != nil {
			return nil, err
		}
	}
	s.left.tookNothing = s.stage.TookNothing
	if err := s.check(); err != nil {
		return nil, err
	}
	for _, column := range file.OtherColumns {
		p.skip.Match(column.Name) // marks the glob as used: to skip a column that no stage could take is no mistake
		s.otherNames = append(s.otherNames, column.Name)
	}
	tensors := slices.DeleteFunc(slices.Clone(file.Tensors), (*lazy.Tensor).NamedOnly)
	s.rowsOnly = p.only.Empty() && s.stage.picksOnlyRowsOfAll(tensors)
	// In a table, a skip that matches only the ids does not say which of the tensors are meant.
	skips := !p.skip.Empty() && (file.Rows == nil || slices.ContainsFunc(tensors, s.skips))
	takesAnyMix := s.stage.IgnoresElements || s.stage.ApplyToAll != nil || s.rowsOnly
	if takesAnyMix || !p.only.Empty() || skips || len(tensors) == 0 || file.IsExcerpt() {
		return s, nil
	}
	chooses := s.stage.Prefers != nil
	if !chooses && slices.ContainsFunc(tensors, func(t *lazy.Tensor) bool { return !s.stage.alike(t, tensors[0]) }) {
		return nil, s.notAlike(*step, tensors)
	}
	if first := tensors[0]; first.Shape().Count() > 0 && (!chooses || s.oneTensor) {
		s.kind = kindOf(first, chooses)
	}
	return s, nil
}

// decide calls the stage's ForFile. An excerpt gets the answer that its whole file got.
func (p *Prepared) decide(step *Step) (Definition, error) {
	if step.File.IsExcerpt() {
		return step.Decisions[p], nil
	}
	definition, err := p.declared.ForFile(step)
	if step.Decisions != nil {
		step.Decisions[p] = definition
	}
	return definition, err
}

// check calls the stage's Check. An excerpt needs none, since its whole file has had one.
func (s *selection) check() error {
	if s.stage.Check == nil || s.file.IsExcerpt() {
		return nil
	}
	selected := slices.DeleteFunc(slices.Clone(s.file.Tensors), func(t *lazy.Tensor) bool {
		return t.NamedOnly() || s.skips(t) || !s.only.Empty() && !s.matches(s.only, t)
	})
	return s.stage.Check(selected, !s.only.Empty())
}

func (d *Definition) spares(file *lazy.File, t *lazy.Tensor) (reason string) {
	if d.Spares == nil {
		return ""
	}
	return d.Spares(file, t)
}

func (d *Definition) picksOnlyRows(rank int) bool {
	return d.PicksOnlyRows != nil && d.PicksOnlyRows(rank)
}

// picksOnlyRowsOfAll ignores scalars, which have no rows. In a table with no tensors there is no rank to go by,
// so the stage must mean the rows whatever the rank.
func (d *Definition) picksOnlyRowsOfAll(tensors []*lazy.Tensor) bool {
	if len(tensors) == 0 {
		return d.picksOnlyRows(1) && d.picksOnlyRows(2)
	}
	found := false
	for _, t := range tensors {
		rank := len(t.Shape())
		if rank > 0 && !d.picksOnlyRows(rank) {
			return false
		}
		found = found || rank > 0
	}
	return found
}

// matches reports whether the patterns match a tensor, or the struct column that it is a member of.
func (s *selection) matches(patterns *globs.Set, t *lazy.Tensor) bool {
	matched := patterns.Match(t.Name)
	if parent := s.file.ParentOf(t); parent != nil {
		return patterns.Match(parent.Name) || matched
	}
	return matched
}

func (s *selection) skips(t *lazy.Tensor) bool { return s.matches(s.skip, t) }

func (s *selection) takes(t *lazy.Tensor) bool {
	if t.NamedOnly() {
		return s.takesColumn(t)
	}
	named, skipped := s.matches(s.only, t), s.skips(t)
	switch {
	case s.stage.Concerns != nil && !s.stage.Concerns(t):
		return false
	case skipped || !s.only.Empty():
		return named && !skipped
	case s.rowsOnly:
		return len(t.Shape()) > 0
	case s.oneTensor:
		return true
	}
	if reason := s.stage.spares(s.file, t); reason != "" {
		if s.file.Notice != nil {
			s.file.Notice(reason)
		}
		return false
	}
	return s.stage.Prefers == nil || s.stage.Prefers(t)
}

// takesColumn decides for a column such as an id, which must be named exactly: wildcards do not match it.
func (s *selection) takesColumn(t *lazy.Tensor) bool {
	named, skipped := s.only.Names(t.Name), s.skips(t)
	if skipped || !s.only.Empty() {
		return named && !skipped
	}
	if s.stage.NamesColumn != nil {
		return s.stage.NamesColumn(t.Name, t.Quantized())
	}
	// The ids would follow a range of rows anyway. They are taken so that a single index, as in slice: 3,
	// drops their axis 0 as it does that of the tensors.
	return s.rowsOnly && s.inRows && s.stage.picksOnlyRows(len(t.Shape()))
}
