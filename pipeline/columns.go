package pipeline

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
)

// readsScalarColumns reports whether the columns of one number a row, such as ids, are wanted as tensors beside
// the lists. A table copies them as they are, and a format of one tensor has no room for them.
func (r *run) readsScalarColumns(input *format.Format) bool {
	out := r.formatWritten(input)
	if out == nil {
		return r.comparing || !r.taken.Empty()
	}
	return !holdsTables(out) && (!out.SingleTensor || r.destination.has("name"))
}

// settleTable decides what becomes of the columns that are not tensors, once the stages have run.
func (r *run) settleTable(w *work, f *format.Format) error {
	if w.header.Table == nil {
		return nil
	}
	if err := r.checkColumnsFound(w); err != nil {
		return invalidIn(w.name(), err)
	}
	if holdsTables(f) {
		return r.keepColumns(w)
	}
	return r.dropColumns(w, f)
}

// checkColumnsFound refuses a table that lacks what Input.Tensors names, though other files may have it.
func (r *run) checkColumnsFound(w *work) error {
	if r.taken.Empty() || w.Rows.Count == 0 {
		return nil
	}
	found := map[string]bool{}
	for _, t := range w.Tensors {
		found[t.Column.Name], found[t.Column.Parent] = true, true
	}
	for _, column := range w.OtherColumns {
		found[column.ReadAs] = true
	}
	for _, name := range r.Input.Tensors {
		if len(found) == 0 || !found[name] && !strings.ContainsAny(name, `*?[{\`) {
			return fmt.Errorf("tensors: %q matches no tensor or other column of this table; tproc inspect lists their names", name)
		}
	}
	return nil
}

// keepColumns prepares a table for a format that holds one.
func (r *run) keepColumns(w *work) error {
	table := *w.header.Table
	table.OtherColumns, table.Memo = slices.Clone(table.OtherColumns), new(format.Native)
	for i, column := range w.OtherColumns {
		table.OtherColumns[i].NewName = column.Name
	}
	var tensors []*lazy.Tensor
	for _, t := range w.Tensors {
		c := t.Column
		switch parent := w.ParentOf(t); {
		case parent != nil && t.Name != parent.Name+strings.TrimPrefix(c.Name, c.Parent):
			return &Error{File: w.name(), Tensor: c.Name, Invalid: true, Err: lazy.InStructError(c)}
		case parent != nil:
		case t.Irregular() == nil:
			tensors = append(tensors, t)
		case c.Parent != "":
			return &Error{File: w.name(), Tensor: c.Name, Err: fmt.Errorf("%w; mend the data, or list the whole of %q under tensors", t.Irregular(), c.Parent)}
		default:
			table.OtherColumns = append(table.OtherColumns, format.OtherColumn{Name: c.Name, Type: c.Type, NewName: t.Name})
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
	parents := map[string]bool{}
	for _, t := range w.Tensors {
		if err := t.Irregular(); err != nil {
			return &Error{File: w.name(), Tensor: t.Name, Err: fmt.Errorf("%w, so it cannot be written as %s; mend the data, or list the other columns under tensors", err, f.Name)}
		}
		parents[t.Column.Parent] = true
	}
	if i := slices.IndexFunc(w.Tensors, (*lazy.Tensor).NamedOnly); i >= 0 && w.RowsPartedBy != "" {
		return w.partedError(fmt.Sprintf("leave %q out with tensors", w.Tensors[i].Name))
	}
	var dropped []string
	for _, rider := range w.header.Table.OtherColumns {
		describe := func() string { return fmt.Sprintf("column %q (%s): %s", rider.Name, rider.Type, rider.Why) }
		switch {
		case rider.Covered:
		case rider.Name != "" && parents[rider.Name]:
			dropped = append(dropped, fmt.Sprintf("the rest of %q", rider.Name))
		case len(w.Tensors) == 0:
			return &Error{File: w.name(), Err: errors.New("no column is a tensor: " + describe())}
		case r.taken.Names(rider.Name):
			return invalidIn(w.name(), fmt.Errorf("%s cannot hold %s; leave it out of tensors, or write arrow", f.Name, describe()))
		default:
			dropped = append(dropped, strconv.Quote(rider.Name))
		}
	}
	if index := w.header.Table.RangeIndex; index != "" {
		dropped = append(dropped, strconv.Quote(index))
	}
	if err := r.columnFates.add(w); err != nil {
		return err
	}
	if dropped != nil {
		r.notice(fmt.Sprintf("%s has no room for these columns, which are left out: %s", f.Name, strings.Join(dropped, ", ")))
	}
	w.header.Table, w.Rows = nil, nil
	return nil
}

// columnFates has a file in which each column is written as a tensor, and one in which it is left out.
type columnFates struct {
	mu               sync.Mutex
	written, dropped map[string]string
}

// add refuses a column that one table gives and another leaves out, as the ids would be in a shard without its vectors.
func (c *columnFates) add(w *work) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.written == nil {
		c.written, c.dropped = map[string]string{}, map[string]string{}
	}
	file := w.name()
	var names []string
	for _, t := range w.Tensors {
		c.written[t.Column.Name] = file
		names = append(names, t.Column.Name)
	}
	if w.Rows.Count > 0 {
		for _, column := range w.OtherColumns {
			c.dropped[column.ReadAs] = file
			names = append(names, column.ReadAs)
		}
	}
	for _, name := range names {
		if c.written[name] != "" && c.dropped[name] != "" {
			return invalidf("column %q would be written from %s and left out of %s, whose schema differs; say which columns to write with tensors",
				name, c.written[name], c.dropped[name])
		}
	}
	return nil
}

func (w *work) partedError(otherwise string) error {
	return invalidIn(w.name(), fmt.Errorf("%s picks rows of only some columns, and after %s the others cannot follow; pick the rows first, or %s",
		w.RowsPartedBy, w.RowsMixedBy, otherwise))
}

// firstFollower names a column that follows the rows and not the stages, if there is one.
func (w *work) firstFollower() *string {
	if riders := w.header.Table.OtherColumns; len(riders) > 0 {
		return &riders[0].Name
	}
	if i := slices.IndexFunc(w.Tensors, (*lazy.Tensor).NamedOnly); i >= 0 {
		return &w.Tensors[i].Name
	}
	return nil
}
