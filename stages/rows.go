package stages

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/tensor"
)

// keepRowsTogether gives all the columns of a table the rows that the stage picked in some, and reports whether it did.
// Where they cannot follow, it notes that in the file, since it matters only if they are written together.
func (p *Prepared) keepRowsTogether(step *Step, s *selection, effects []effect, changed func(*Tensor)) (moved bool, err error) {
	file := step.File
	if file.Rows == nil {
		return false, nil
	}
	rows, err := p.pickedRows(step, s, effects)
	if err != nil {
		return false, err
	}
	if file.RowsMixedBy != "" {
		if separatesRows(file, effects) {
			file.RowsPartedBy = cmp.Or(file.RowsPartedBy, p.Name())
		}
		return false, nil
	}
	if rows == nil {
		return false, nil
	}
	if name, found := s.firstSkipped(); found {
		return false, step.Locate(p.Stage, "", fmt.Errorf("it picks rows, and a table's columns keep theirs together, so it cannot skip %q; "+
			"pick the rows in a stage without skip, or leave the column out with tensors", name))
	}
	file.Rows = new(file.Rows.Pick(*rows))
	for i, t := range file.Tensors {
		if effects[i].rows != nil {
			continue
		}
		if err := t.PickRows(*rows); err != nil {
			return false, step.Locate(p.Stage, t.Name, err)
		}
		changed(t)
	}
	return true, nil
}

// pickedRows gives nil if the stage keeps all the rows in their order.
func (p *Prepared) pickedRows(step *Step, s *selection, effects []effect) (rows *tensor.Range, err error) {
	file := step.File
	if s.rowsOnly && s.inRows && p.skip.Empty() && !slices.ContainsFunc(effects, func(e effect) bool { return !e.declined }) {
		// No column is a tensor for the stage to take, so it shows what it picks on one without elements.
		standIn := &Tensor{Data: &outlined{typ: tensor.Uint8, shape: tensor.Shape{file.Rows.Count, 1}}}
		if err := apply(s.stage, step, standIn); err != nil {
			return nil, step.Locate(p.Stage, "", err)
		}
		p.took.Store(true)
		if file.RowsMixedBy != "" {
			file.RowsPartedBy = p.Name()
		}
		return step.rows, nil
	}
	for i, e := range effects {
		if rows != nil && e.rows != nil && *rows != *e.rows {
			return nil, step.Locate(p.Stage, file.Tensors[i].Name, errors.New("the columns would keep different rows"))
		}
		rows = cmp.Or(rows, e.rows)
	}
	return rows, nil
}

// firstSkipped finds a column that the stage is told to leave.
func (s *selection) firstSkipped() (name string, found bool) {
	if i := slices.IndexFunc(s.file.Tensors, s.skips); i >= 0 {
		return s.file.Tensors[i].Name, true
	}
	if i := slices.IndexFunc(s.otherNames, s.skip.Match); i >= 0 {
		return s.otherNames[i], true
	}
	return "", false
}

// separatesRows reports whether a stage may have picked rows in only some columns, when those are no longer on axis 0.
// They could be on any axis then, so any pick may separate the tensors from their ids.
func separatesRows(file *File, effects []effect) bool {
	var pickedRows, picked, left, leftIDs bool
	for i, e := range effects {
		pickedRows = pickedRows || e.rows != nil
		picked = picked || e.picked
		left = left || e.declined
		leftIDs = leftIDs || e.declined && file.Tensors[i].NamedOnly()
	}
	return pickedRows && left || picked && leftIDs
}
