package outputs

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tproc/tproc/internal/destination"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
)

// fitColumns decides what becomes of a table's columns that are not tensors.
func (a *Arranger) fitColumns(d *inputs.Dataset, f *format.Format) error {
	if d.Header.Table == nil {
		return checkRegular(d, f) // a table may have been joined to another kind of file
	}
	if err := a.checkColumnsFound(d); err != nil {
		return errs.InvalidIn(d.Name(), err)
	}
	if f.Tabular {
		return a.keepColumns(d)
	}
	return a.dropColumns(d, f)
}

// checkColumnsFound refuses a table that lacks a column which Input.Tensors names, even if other files have it.
func (a *Arranger) checkColumnsFound(d *inputs.Dataset) error {
	if a.TakesAll() || d.Rows.Count == 0 {
		return nil
	}
	found := map[string]bool{}
	for _, t := range d.Tensors {
		found[t.Column.Name] = true
		found[t.Column.Parent] = true
	}
	for _, column := range d.OtherColumns {
		found[column.ReadAs] = true
	}
	for _, name := range a.Input.Tensors {
		if len(found) == 0 || !found[name] && !strings.ContainsAny(name, `*?[{\`) {
			return fmt.Errorf("tensors: %q matches no tensor or other column of this table; tproc inspect lists their names", name)
		}
	}
	return nil
}

// keepColumns prepares a table for a tabular format.
func (a *Arranger) keepColumns(d *inputs.Dataset) error {
	table := *d.Header.Table
	table.OtherColumns = slices.Clone(table.OtherColumns)
	table.Memo = new(format.Native)
	for i, column := range d.OtherColumns {
		table.OtherColumns[i].NewName = column.Name
	}
	var tensors []*lazy.Tensor
	for _, t := range d.Tensors {
		c := t.Column
		switch parent := d.ParentOf(t); {
		case parent != nil && t.Name != parent.Name+strings.TrimPrefix(c.Name, c.Parent):
			return &errs.Error{File: d.Name(), Tensor: c.Name, Invalid: true, Err: lazy.InStructError(c)}
		case parent != nil: // it is copied with its struct
		case t.Irregular() == nil:
			tensors = append(tensors, t)
		default:
			switch packed, err := t.PackForTable(); {
			case err != nil:
				return &errs.Error{File: d.Name(), Tensor: c.Name, Err: err}
			case packed:
				tensors = append(tensors, t)
			case c.Parent != "":
				err := fmt.Errorf("%w; mend the data, or list the whole of %q under tensors", t.Irregular(), c.Parent)
				return &errs.Error{File: d.Name(), Tensor: c.Name, Err: err}
			default:
				table.OtherColumns = append(table.OtherColumns, format.OtherColumn{Name: c.Name, Type: c.Type, NewName: t.Name})
			}
		}
	}
	d.Tensors = tensors
	d.Header.Table = &table

	switch column, found := firstUnstaged(d); {
	case d.RowsMixedBy != "" && found:
		return errs.InvalidIn(d.Name(), fmt.Errorf(
			"after %s, axis 0 no longer runs over the rows of column %q; keep axis 0 first, or take the tensors alone with tensors",
			d.RowsMixedBy, column))
	case d.RowsPartedBy != "" && !a.Destination.Has(destination.Name):
		return partedError(d, "in all columns")
	case d.RowsMixedBy != "":
		d.Header.Table, d.Rows = nil, nil
	}
	return nil
}

// hasParameterColumns reports whether a table stores the parameters of some codes as columns, and not in its metadata.
func hasParameterColumns(t *lazy.Tensor) bool {
	q := t.Quant
	stored := format.Quant{Shape: t.Shape(), Block: q.Block, Packed: q.Packed, SpansRows: q.SpansRows}
	return stored.VariesByRow()
}

// firstUnstaged names a column that no stage changes, and that only follows the table's rows.
func firstUnstaged(d *inputs.Dataset) (name string, found bool) {
	if others := d.Header.Table.OtherColumns; len(others) > 0 {
		return others[0].Name, true
	}
	if i := slices.IndexFunc(d.Tensors, (*lazy.Tensor).NamedOnly); i >= 0 {
		return d.Tensors[i].Name, true
	}
	return "", false
}

func partedError(d *inputs.Dataset, otherwise string) error {
	return errs.InvalidIn(d.Name(), fmt.Errorf(
		"%s picks rows of only some columns, and after %s the others cannot follow; pick the rows first, or %s",
		d.RowsPartedBy, d.RowsMixedBy, otherwise))
}

// checkRegular refuses a column that has a null or a ragged row among those that are to be written.
func checkRegular(d *inputs.Dataset, f *format.Format) error {
	for _, t := range d.Tensors {
		err := t.Mend()
		if err == nil && t.Irregular() != nil {
			err = fmt.Errorf("%w, so it cannot be written as %s; %s, or list the other columns under tensors", t.Irregular(), f.Name, lazy.Remedy)
		}
		if err != nil {
			return &errs.Error{File: d.Name(), Tensor: t.Name, Err: err}
		}
	}
	return nil
}

// dropColumns prepares a table for a format that holds only tensors.
func (a *Arranger) dropColumns(d *inputs.Dataset, f *format.Format) error {
	if err := checkRegular(d, f); err != nil {
		return err
	}
	parents := map[string]bool{}
	for _, t := range d.Tensors {
		parents[t.Column.Parent] = true
	}
	if i := slices.IndexFunc(d.Tensors, (*lazy.Tensor).NamedOnly); i >= 0 && d.RowsPartedBy != "" {
		return partedError(d, fmt.Sprintf("leave %q out with tensors", d.Tensors[i].Name))
	}

	var dropped []string
	for _, column := range d.Header.Table.OtherColumns {
		describe := func() string { return fmt.Sprintf("column %q (%s): %s", column.Name, column.Type, column.Why) }
		switch {
		case column.Covered:
		case column.Name != "" && parents[column.Name]:
			dropped = append(dropped, fmt.Sprintf("the rest of %q", column.Name))
		case len(d.Tensors) == 0:
			return &errs.Error{File: d.Name(), Err: errors.New("no column is a tensor: " + describe())}
		case a.Names(column.Name):
			return errs.InvalidIn(d.Name(), fmt.Errorf("%s cannot hold %s; leave it out of tensors, or write arrow", f.Name, describe()))
		default:
			dropped = append(dropped, strconv.Quote(column.Name))
		}
	}
	if index := d.Header.Table.RangeIndex; index != "" {
		dropped = append(dropped, strconv.Quote(index))
	}
	for _, key := range inputs.VaryingPartitions(d.Files) {
		if a.TakesAll() {
			dropped = append(dropped, strconv.Quote(key))
		}
	}
	if err := a.fates.add(d); err != nil {
		return err
	}
	if dropped != nil {
		a.Report.Notice(fmt.Sprintf("%s has no room for these columns, which are left out: %s", f.Name, strings.Join(dropped, ", ")))
	}
	d.Header.Table, d.Rows = nil, nil
	return nil
}

// columnFates records, for each column, an input from which it is written as a tensor and one from which it is left out.
type columnFates struct {
	mu               sync.Mutex
	written, dropped map[string]string
}

// add refuses a column that is written from one table and left out of another.
// The ids would be written from a file that lacks the vectors, for example, and left out of those that have them.
func (c *columnFates) add(d *inputs.Dataset) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.written == nil {
		c.written, c.dropped = map[string]string{}, map[string]string{}
	}
	input := d.Name()
	var names []string
	for _, t := range d.Tensors {
		c.written[t.Column.Name] = input
		names = append(names, t.Column.Name)
	}
	if d.Rows.Count > 0 {
		for _, column := range d.OtherColumns {
			c.dropped[column.ReadAs] = input
			names = append(names, column.ReadAs)
		}
	}
	for _, name := range names {
		if c.written[name] != "" && c.dropped[name] != "" {
			return errs.Invalidf("column %q would be written from %s and left out of %s, whose schema differs; "+
				"say which columns to write with tensors", name, c.written[name], c.dropped[name])
		}
	}
	return nil
}
