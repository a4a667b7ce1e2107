package runner

// Choice is what a stage did with the tensors and columns of one file, by the names that they had before it.
type Choice struct {
	Changed, Left []string

	// For Prepared.Remember:
	taken  []string // the columns that the stage was meant for
	passed []string // the columns that it was not meant for
	left   omissions
	kind   string // kindOf the tensors, if the stage took them without being told to
}

// choice sums up the stage's effects. If rowsMoved, every column has changed.
func (s *selection) choice(rowsMoved bool) *Choice {
	c := &Choice{Changed: s.removed, kind: s.kind, left: s.left}
	add := func(name string, changed bool) {
		if changed || rowsMoved {
			c.Changed = append(c.Changed, name)
		} else {
			c.Left = append(c.Left, name)
		}
	}
	parents := map[string]bool{}
	for i, t := range s.file.Tensors {
		name, declined := s.names[i], s.effects[i].declined
		add(name, !declined && !s.effects[i].unchanged || s.effects[i].followed)
		switch {
		case t.Column == nil:
			continue
		case s.rowsOnly:
		case declined:
			c.passed = append(c.passed, name)
		default:
			c.taken = append(c.taken, name)
		}
		parents[t.Column.Parent] = true
	}
	for i, column := range s.file.OtherColumns {
		name := s.otherNames[i]
		if column.ReadAs != "" && parents[column.ReadAs] {
			continue // a struct whose members are listed above
		}
		add(name, name != column.Name)
		if name == column.Name && !s.rowsOnly && s.file.Rows != nil && s.file.Rows.Count > 0 {
			c.passed = append(c.passed, name)
		}
	}
	return c
}
