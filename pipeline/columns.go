package pipeline

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/stages"
)

// readsScalarColumns reports whether the columns of one number a row, such as ids, are wanted as tensors beside
// the lists. A table copies them as they are, and a format of one tensor has no room for them.
func (r *run) readsScalarColumns(input *format.Format) bool {
	out := r.formatWritten(input)
	switch {
	case holdsTables(out):
		return false
	case r.comparing || !r.taken.Empty():
		return true
	}
	return out != nil && (!out.Lone || r.destination.has("name"))
}

// settleTable decides what becomes of the columns that are not tensors, once the stages have run.
func (r *run) settleTable(w *work, f *format.Format) error {
	switch {
	case w.header.Table == nil:
		return nil
	case len(w.Tensors)+len(w.OtherColumns) == 0 && !r.taken.Empty():
		return invalidIn(w.name(), errors.New("tensors matches none of its columns; tproc inspect lists their names"))
	case holdsTables(f):
		return r.keepColumns(w)
	}
	return r.dropColumns(w, f)
}

// keepColumns prepares a table for a format that holds one.
func (r *run) keepColumns(w *work) error {
	table := *w.header.Table
	table.Riders, table.Memo = slices.Clone(table.Riders), new(format.Native)
	for i, column := range w.OtherColumns {
		table.Riders[i].NewName = column.Name
	}
	var tensors []*stages.Tensor
	for _, t := range w.Tensors {
		c := t.Column
		switch parent := w.ParentOf(t); {
		case parent != nil && t.Name != parent.Name+strings.TrimPrefix(c.Name, c.Parent):
			return &Error{File: w.name(), Tensor: c.Name, Invalid: true, Err: stages.InStructError(c)}
		case parent != nil:
		case t.Irregular() == nil:
			tensors = append(tensors, t)
		case c.Parent != "":
			return &Error{File: w.name(), Tensor: c.Name, Err: fmt.Errorf("%w; mend the data, or list the whole of %q under tensors", t.Irregular(), c.Parent)}
		default:
			table.Riders = append(table.Riders, format.Rider{Name: c.Name, Type: c.Type, NewName: t.Name})
		}
	}
	w.Tensors, w.header.Table = tensors, &table

	switch follower := w.firstFollower(); {
	case w.RowsMixedBy != "" && follower != nil:
		return invalidIn(w.name(), fmt.Errorf("after %s, axis 0 no longer runs over the rows of column %q; keep axis 0 first, or take the tensors alone with tensors",
			w.RowsMixedBy, *follower))
	case w.RowsPartedBy != "" && !r.destination.has("name"):
		return w.partedError("in all columns")
	case w.RowsMixedBy != "":
		w.header.Table, w.Rows = nil, nil
	}
	return nil
}

// dropColumns prepares a table for a format that holds only tensors.
func (r *run) dropColumns(w *work, f *format.Format) error {
	for _, t := range w.Tensors {
		if err := t.Irregular(); err != nil {
			return &Error{File: w.name(), Tensor: t.Name, Err: fmt.Errorf("%w, which %s cannot hold; mend the data, or list the other columns under tensors", err, f.Name)}
		}
	}
	if i := slices.IndexFunc(w.Tensors, (*stages.Tensor).NamedOnly); i >= 0 && w.RowsPartedBy != "" {
		return w.partedError(fmt.Sprintf("leave %q out with tensors", w.Tensors[i].Name))
	}
	var dropped []string
	for _, rider := range w.header.Table.Riders {
		described := fmt.Sprintf("column %q (%s): %s", rider.Name, rider.Type, rider.Why)
		hasMembers := slices.ContainsFunc(w.Tensors, func(t *stages.Tensor) bool { return t.Column.Parent == rider.Name })
		switch {
		case rider.Covered:
		case hasMembers:
			dropped = append(dropped, fmt.Sprintf("the rest of %q", rider.Name))
		case len(w.Tensors) == 0:
			return &Error{File: w.name(), Err: errors.New("no column is a tensor: " + described)}
		case r.taken.Names(rider.Name):
			return invalidIn(w.name(), fmt.Errorf("%s cannot hold %s; leave it out of tensors, or write arrow", f.Name, described))
		default:
			dropped = append(dropped, strconv.Quote(rider.Name))
		}
	}
	if index := w.header.Table.RangeIndex; index != "" {
		dropped = append(dropped, strconv.Quote(index))
	}
	if dropped != nil {
		r.notice(fmt.Sprintf("%s has no room for these columns, which are left out: %s", f.Name, strings.Join(dropped, ", ")))
	}
	w.header.Table, w.Rows = nil, nil
	return nil
}

func (w *work) partedError(otherwise string) error {
	return invalidIn(w.name(), fmt.Errorf("%s picks rows of only some columns, and after %s the others cannot follow; pick the rows first, or %s",
		w.RowsPartedBy, w.RowsMixedBy, otherwise))
}

// firstFollower names a column that follows the rows and not the stages, if there is one.
func (w *work) firstFollower() *string {
	if riders := w.header.Table.Riders; len(riders) > 0 {
		return &riders[0].Name
	}
	if i := slices.IndexFunc(w.Tensors, (*stages.Tensor).NamedOnly); i >= 0 {
		return &w.Tensors[i].Name
	}
	return nil
}
