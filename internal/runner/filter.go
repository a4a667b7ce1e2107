package runner

import (
	"fmt"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
)

// Columns is those of a table that a stage with Definition.Filter takes.
type Columns struct {
	Tensors []*lazy.Tensor
	Others  []lazy.OtherColumn
}

// filter runs a stage that keeps some of a table's rows, and reports whether it dropped any.
func (s *selection) filter(step *Step, changed func(*lazy.Tensor)) (dropped bool, err error) {
	file := s.file
	s.rowsOnly = true
	for _, t := range file.Tensors {
		s.names = append(s.names, t.Name)
		s.effects = append(s.effects, effect{unchanged: true})
	}
	if file.Rows == nil {
		return false, nil
	}
	if file.RowsMixedBy != "" {
		return false, step.locate("", fmt.Errorf("after %s, axis 0 no longer runs over the table's rows; put %s first", file.RowsMixedBy, s.name))
	}
	taken := s.takenColumns()
	if len(taken.Tensors)+len(taken.Others) == 0 {
		return false, nil
	}
	s.took.Store(true)
	index, err := step.Index(file.Rows.Count, func(session *engine.Session) (*engine.Index, error) {
		return s.stage.Filter(step, taken, session)
	})
	if err != nil {
		return false, step.locate("", err)
	}
	if index.Len() == file.Rows.Count {
		return false, nil
	}
	rows := lazy.RowsAt(index)
	step.keepTableRows(rows)
	for _, t := range file.Tensors {
		if err := t.KeepRows(rows); err != nil {
			return false, step.locate(t.Name, err)
		}
	}
	for _, t := range taken.Tensors {
		if err := t.Mend(); err != nil {
			return false, step.locate(t.Name, err)
		}
	}
	for _, t := range file.Tensors {
		changed(t)
	}
	return true, nil
}

// takenColumns applies only and skip to all the columns that are read, whether or not they are tensors.
// A struct that is read whole is one column, so a member of it counts only if only singles it out.
func (s *selection) takenColumns() (taken Columns) {
	selects := func(name string) bool {
		named, skipped := s.only.Match(name), s.skip.Match(name)
		return (named || s.only.Empty()) && !skipped
	}
	for _, column := range s.file.OtherColumns {
		if selects(column.Name) {
			taken.Others = append(taken.Others, column)
		}
	}
	for _, t := range s.file.Tensors {
		takes := selects(t.Name)
		if parent := s.file.ParentOf(t); parent != nil {
			singledOut := s.only.Names(t.Name) || !s.only.Empty() && !s.only.Match(parent.Name)
			takes = takes && singledOut && t.Column.Name != t.Column.Parent
		}
		if takes {
			taken.Tensors = append(taken.Tensors, t)
		}
	}
	return taken
}
