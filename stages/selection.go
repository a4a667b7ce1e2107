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
	// kind describes the tensors, if the stage takes them all without having a default of its own.
	kind string
}

// selectIn refuses a file in which the stage could be meant for some tensors or for all.
func (p *Prepared) selectIn(file *File, stage Stage) (*selection, error) {
	s := &selection{Prepared: p, stage: stage, file: file, lone: file.lone(), inRows: file.Rows != nil && file.RowsMixedBy == ""}
	for _, name := range file.OtherColumns {
		p.skip.Match(name) // skipping a column that no stage could take is no mistake
	}
	tensors := slices.DeleteFunc(slices.Clone(file.Tensors), (*Tensor).NamedOnly)
	s.rowsOnly = p.only.Empty() && !slices.ContainsFunc(tensors, func(t *Tensor) bool { return !picksOnlyRows(stage, len(t.Shape())) })
	if len(tensors) == 0 {
		// With no tensor to go by, the stage must mean the rows whatever the rank.
		s.rowsOnly = s.rowsOnly && picksOnlyRows(stage, 1) && picksOnlyRows(stage, 2)
		return s, nil
	}
	_, chooses := stage.(chooser)
	_, describes := stage.(describer)
	if chooses || describes || s.rowsOnly || file.excerpt || !p.only.Empty() || !p.skip.Empty() {
		return s, nil
	}
	if slices.ContainsFunc(tensors, func(t *Tensor) bool { return !alike(t, tensors[0]) }) {
		return nil, notAlike(p.Stage, tensors)
	}
	if tensors[0].Shape().Count() > 0 {
		s.kind = kindOf(tensors[0])
	}
	return s, nil
}

func picksOnlyRows(stage Stage, rank int) bool {
	picker, ok := stage.(rowPicker)
	return ok && picker.picksOnlyRows(rank)
}

func (s *selection) takes(t *Tensor) bool {
	if t.NamedOnly() {
		return s.takesColumn(t)
	}
	named, skipped := s.only.Match(t.Name), s.skip.Match(t.Name)
	switch {
	case skipped || !s.only.Empty():
		return named && !skipped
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
	named, skipped := s.only.Names(t.Name) && s.only.Match(t.Name), s.skip.Match(t.Name)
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
		switch {
		case t.Column == nil:
			continue
		case s.rowsOnly:
		case !effects[i].declined:
			c.taken = append(c.taken, names[i])
		case t.NamedOnly():
			c.passed = append(c.passed, names[i])
		}
		parents[t.Column.Parent] = true
	}
	for _, name := range s.file.OtherColumns {
		if name != "" && parents[name] {
			continue // its members stand for it
		}
		add(name, false)
		if !s.rowsOnly && s.file.Rows != nil && s.file.Rows.Count > 0 {
			c.passed = append(c.passed, name)
		}
	}
	return c
}
