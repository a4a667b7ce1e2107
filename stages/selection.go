package stages

import "slices"

// selection decides which tensors of one file a stage takes.
type selection struct {
	*Prepared
	stage Stage // as planned for the file
	file  *File
	lone  bool
	// rowsOnly is set if the stage only picks the rows of every tensor, and has no Only.
	rowsOnly bool
	// inRows is set if axis 0 of every tensor runs over a table's rows when the stage starts.
	inRows bool
	// kind describes the tensors, if the stage takes them all without being told to.
	kind string
	// otherNames are those of File.OtherColumns when the stage starts.
	otherNames []string
}

// selectIn refuses a file in which the stage could be meant for some tensors or for all.
func (p *Prepared) selectIn(step *Step, stage Stage) (*selection, error) {
	file := step.File
	s := &selection{Prepared: p, stage: stage, file: file, lone: file.lone(), inRows: file.Rows != nil && file.RowsMixedBy == ""}
	for _, column := range file.OtherColumns {
		p.skip.Match(column.Name) // skipping a column that no stage could take is no mistake
		s.otherNames = append(s.otherNames, column.Name)
	}
	tensors := slices.DeleteFunc(slices.Clone(file.Tensors), (*Tensor).NamedOnly)
	s.rowsOnly = p.only.Empty() && picksOnlyRowsOfAll(stage, tensors)
	// In a table, a skip of the ids does not say which of the lists are meant.
	skips := !p.skip.Empty() && (file.Rows == nil || slices.ContainsFunc(tensors, s.skips))
	if _, describes := stage.(describer); describes || s.rowsOnly || len(tensors) == 0 || file.excerpt || !p.only.Empty() || skips {
		return s, nil
	}
	_, chooses := stage.(chooser)
	if !chooses && slices.ContainsFunc(tensors, func(t *Tensor) bool { return !alike(t, tensors[0]) }) {
		return nil, notAlike(*step, stage, tensors)
	}
	if first := tensors[0]; first.Shape().Count() > 0 && (!chooses || s.lone) {
		s.kind = kindOf(first, chooses)
	}
	return s, nil
}

// picksOnlyRowsOfAll passes over scalars, which have no rows. With no other tensor, the stage must mean the rows at any rank.
func picksOnlyRowsOfAll(stage Stage, tensors []*Tensor) bool {
	if len(tensors) == 0 {
		return picksOnlyRows(stage, 1) && picksOnlyRows(stage, 2)
	}
	found := false
	for _, t := range tensors {
		if rank := len(t.Shape()); rank > 0 && !picksOnlyRows(stage, rank) {
			return false
		}
		found = found || len(t.Shape()) > 0
	}
	return found
}

// matches reports whether globs match a tensor, or the struct that it lies in.
func (s *selection) matches(globs *Globs, t *Tensor) bool {
	matched := globs.Match(t.Name)
	if parent := s.file.ParentOf(t); parent != nil {
		return globs.Match(parent.Name) || matched
	}
	return matched
}

func (s *selection) skips(t *Tensor) bool { return s.matches(s.skip, t) }

func picksOnlyRows(stage Stage, rank int) bool {
	picker, ok := stage.(rowPicker)
	return ok && picker.picksOnlyRows(rank)
}

func (s *selection) takes(t *Tensor) bool {
	if t.NamedOnly() {
		return s.takesColumn(t)
	}
	named, skipped := s.matches(s.only, t), s.skips(t)
	switch {
	case skipped || !s.only.Empty():
		return named && !skipped
	case s.rowsOnly:
		return len(t.Shape()) > 0
	case s.lone:
		return true
	}
	if cast, ok := s.stage.(*Cast); ok {
		if why := cast.spares(s.file, t); why != "" {
			if s.file.Notice != nil {
				s.file.Notice(why)
			}
			return false
		}
	}
	choice, chooses := s.stage.(chooser)
	return !chooses || choice.prefers(t)
}

// takesColumn is takes for a column such as an id, which no wildcard matches.
func (s *selection) takesColumn(t *Tensor) bool {
	named, skipped := s.only.Names(t.Name), s.skips(t)
	if skipped || !s.only.Empty() {
		return named && !skipped
	}
	if single, ok := s.stage.(singler); ok {
		return single.singlesOut(t.Name, t.Quantized())
	}
	// The ids would follow a range of rows anyway. One index, as in slice: 3, drops their axis 0 too.
	return s.rowsOnly && s.inRows && picksOnlyRows(s.stage, len(t.Shape()))
}

// choice sums up the effects on the tensors that had these names. If rowsMoved, every column has changed.
func (s *selection) choice(names []string, effects []effect, rowsMoved bool) *Choice {
	c := &Choice{kind: s.kind}
	add := func(name string, changed bool) {
		if changed || rowsMoved {
			c.Changed = append(c.Changed, name)
		} else {
			c.Left = append(c.Left, name)
		}
	}
	parents := map[string]bool{}
	for i, t := range s.file.Tensors {
		add(names[i], !effects[i].declined && !effects[i].unchanged)
		if _, chooses := s.stage.(chooser); chooses && c.spared == "" && effects[i].declined && s.only.Empty() && !t.NamedOnly() && !s.skips(t) {
			c.spared = names[i]
		}
		switch {
		case t.Column == nil:
			continue
		case s.rowsOnly:
		case !effects[i].declined:
			c.taken = append(c.taken, names[i])
		default:
			c.passed = append(c.passed, names[i])
		}
		parents[t.Column.Parent] = true
	}
	for i, column := range s.file.OtherColumns {
		name := s.otherNames[i]
		if column.ReadAs != "" && parents[column.ReadAs] {
			continue // its members stand for it
		}
		add(name, name != column.Name)
		if name == column.Name && !s.rowsOnly && s.file.Rows != nil && s.file.Rows.Count > 0 {
			c.passed = append(c.passed, name)
		}
	}
	return c
}
