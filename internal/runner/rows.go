package runner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/tensor"
)

// keepRowsTogether gives every column of a table the rows that the stage picked in some, and reports whether it did.
// If the rows are no longer on axis 0 that is impossible. It then makes a note in the file and does not fail,
// since the columns may yet be written to separate files.
func (s *selection) keepRowsTogether(step *Step, changed func(*lazy.Tensor)) (moved bool, err error) {
	file := step.File
	if file.Rows == nil {
		return false, nil
	}
	rows, err := s.pickedRows(step)
	if err != nil {
		return false, err
	}
	if file.RowsMixedBy != "" {
		if s.separatesRows() {
			file.RowsPartedBy = cmp.Or(file.RowsPartedBy, s.name)
		}
		return false, nil
	}
	if rows == nil {
		return false, nil
	}
	if name, found := s.firstSkipped(); found {
		return false, step.locate("", fmt.Errorf("it picks rows, and a table's columns keep theirs together, so it cannot skip %q; "+
			"pick the rows in a stage without skip, or leave the column out with tensors", name))
	}
	step.keepTableRows(*rows)
	for i, t := range file.Tensors {
		if s.effects[i].Rows != nil {
			continue
		}
		if err := t.KeepRows(*rows); err != nil {
			return false, step.locate(t.Name, err)
		}
		changed(t)
	}
	return true, nil
}

// pickedRows gives the rows that the stage picked, or nil if it kept them all in their order.
func (s *selection) pickedRows(step *Step) (rows *lazy.Rows, err error) {
	file := step.File
	if s.rowsOnly && s.inRows && s.skip.Empty() && !slices.ContainsFunc(s.effects, func(e effect) bool { return !e.declined }) {
		// The table has no tensor for the stage to take, so a placeholder shows which rows it picks.
		standIn := lazy.Placeholder(tensor.Uint8, tensor.Shape{file.Rows.Count, 1})
		if err := s.apply(step, standIn); err != nil {
			return nil, step.locate("", err)
		}
		s.took.Store(true)
		if file.RowsMixedBy != "" {
			file.RowsPartedBy = s.name
		}
		return step.Rows, nil
	}
	for i, e := range s.effects {
		if rows != nil && e.Rows != nil && *rows != *e.Rows {
			return nil, step.locate(file.Tensors[i].Name, errors.New("the columns would keep different rows"))
		}
		rows = cmp.Or(rows, e.Rows)
	}
	return rows, nil
}

// firstSkipped finds a column that matches skip.
func (s *selection) firstSkipped() (name string, found bool) {
	if i := slices.IndexFunc(s.file.Tensors, s.skips); i >= 0 {
		return s.file.Tensors[i].Name, true
	}
	if i := slices.IndexFunc(s.otherNames, s.skip.Match); i >= 0 {
		return s.otherNames[i], true
	}
	return "", false
}

// separatesRows reports whether the stage may have picked rows in only some columns, once the rows are no longer on
// axis 0. They could be on any axis then, so a pick along any axis may separate the tensors from their ids.
func (s *selection) separatesRows() bool {
	var pickedRows, picked, left, leftIDs bool
	for i, e := range s.effects {
		pickedRows = pickedRows || e.Rows != nil
		picked = picked || e.Picked
		left = left || e.declined
		leftIDs = leftIDs || e.declined && s.file.Tensors[i].NamedOnly()
	}
	return pickedRows && left || picked && leftIDs
}
