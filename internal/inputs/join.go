package inputs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// withRows leaves out the files that have no rows, since their types and shapes may be mere defaults.
// It keeps the first if none has rows.
func withRows(files []File) []File {
	kept := slices.DeleteFunc(slices.Clone(files), func(f File) bool {
		if f.Table != nil {
			return f.Table.Rows.Count == 0
		}
		hasRows := func(t *format.Tensor) bool { return len(t.Shape) == 0 || t.Shape[0] > 0 }
		return len(f.Tensors) > 0 && !slices.ContainsFunc(f.Tensors, hasRows)
	})
	if len(kept) == 0 {
		return files[:1]
	}
	return kept
}

// joined is the tensors that become one, in the order of their files.
type joined struct {
	tensors []*lazy.Tensor
	// irregular says why a column is not a tensor once it is joined, as when a later file has a null in it.
	irregular string
	// shared is set for a tensor, such as a coordinate, that is the same in every file, and so is not joined.
	shared bool
}

// join adds the tensors of the other files to d, which has those of the first.
func (o *Opener) join(d *Dataset, files []File) error {
	if d.Join == job.Mean {
		if err := o.checkMean(d, files); err != nil {
			return err
		}
		return o.average(d, files)
	}
	if len(d.Matches) == 1 && d.Matches[0].isWholeSet() {
		return errs.InvalidIn(d.Name(), errors.New("its files are read as one already, so there is nothing to join; "+
			"leave join out, and to concatenate tensors that have different names, use the stage fuse"))
	}
	if err := o.checkPartitions(d, files); err != nil {
		return err
	}
	all, err := o.pairUp(d, files)
	if err != nil {
		return err
	}
	if err := checkRowsLineUp(files, slices.DeleteFunc(slices.Clone(all), func(j joined) bool { return j.shared })); err != nil {
		return err
	}
	stacking := d.Join == job.Stack
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = storage.Display(file.Path)
	}
	for i, j := range all {
		if j.shared {
			continue
		}
		if !stacking {
			if err := o.markSameScales(files, j.tensors); err != nil {
				return err
			}
		}
		if j.irregular != "" {
			d.Tensors[i] = j.asIrregular(stacking)
			if !stacking {
				d.Tensors[i].JoinLists(o.rowReaderOf(d), j.tensors, names)
			}
		} else if d.Tensors[i], err = lazy.Join(j.tensors, stacking); err != nil {
			return &errs.Error{File: d.Name(), Tensor: d.NameForError(j.tensors[0].Name), Err: err}
		}
	}
	if stacking {
		nameStackedAxis(d, all)
	}
	return d.joinTables(files)
}

// pairUp finds each tensor of the first file in the others: by its name, unless it is the only one.
func (o *Opener) pairUp(d *Dataset, files []File) (all []joined, err error) {
	all = make([]joined, len(d.Tensors))
	positions := make(map[string]int, len(d.Tensors))
	for i, t := range d.Tensors {
		positions[t.Name] = i
	}
	rows, err := rowDimension(d)
	if err != nil {
		return nil, err
	}
	for number, file := range files {
		tensors := d.Tensors
		if number > 0 {
			if tensors, err = o.loadFile(d, file); err != nil {
				return nil, err
			}
		}
		mismatch := func(name string, err error) error {
			if number > 0 {
				err = fmt.Errorf("cannot join it to %s: %w", storage.Display(files[0].Path), err)
			}
			return &errs.Error{File: storage.Display(file.Path), Tensor: d.NameForError(name), Err: err}
		}
		if _, joins := d.Header.Native.(format.Joiner); joins {
			if d.Header.Native, err = o.joinNatives(d.Header.Native, file.Native); err != nil {
				return nil, mismatch("", err)
			}
		}
		if len(tensors) != len(d.Tensors) {
			why := cmp.Or(whyNoTensor(file, d.Tensors)+whyNoTensor(files[0], tensors), nameInOne(d.Tensors, tensors))
			return nil, mismatch("", fmt.Errorf("it holds %d tensors, not %d%s", len(tensors), len(d.Tensors), why))
		}
		for _, t := range tensors {
			i, known := positions[t.Name]
			first, j := d.Tensors[i], &all[i]
			hasOwnNames := t.Column != nil && first.Column != nil || d.Join == job.Mean && !file.Format.SingleTensor && !files[0].Format.SingleTensor
			if !known && (len(tensors) > 1 || hasOwnNames) {
				return nil, mismatch(t.Name, errors.New("that file has no tensor of this name"))
			}
			if why := whyIrregular(first, t); why != "" && j.irregular == "" {
				j.irregular = why
				if len(files) > 1 {
					j.irregular += " in " + storage.Display(file.Path)
				}
			}
			j.shared = isShared(d, first, rows)
			if err := o.joinDescriptions(d, first, t, rows); err != nil {
				return nil, mismatch(t.Name, err)
			}
			// The shapes of an irregular column need not agree.
			anyShape := j.irregular != "" && t.Type() == first.Type() && first.Column != nil
			if err := checkPair(d.Join, first, t); err != nil && !anyShape && !j.shared {
				return nil, mismatch(t.Name, err)
			}
			j.tensors = append(j.tensors, t)
		}
	}
	return all, nil
}

func checkPair(join job.Join, first, next *lazy.Tensor) error {
	if join == job.Mean {
		return checkAveraged(first, next)
	}
	return lazy.Joinable(first, next, join == job.Stack)
}

// nameInOne gives an ending for an error, with a name that is only among the longer of two lists of tensors.
func nameInOne(fewer, more []*lazy.Tensor) string {
	if len(fewer) > len(more) {
		fewer, more = more, fewer
	}
	isShared := make(map[string]bool, len(fewer))
	for _, t := range fewer {
		isShared[t.Name] = true
	}
	for _, t := range more {
		if !isShared[t.Name] {
			return fmt.Sprintf("; only one of the two has %q", t.Name)
		}
	}
	return ""
}

// whyNoTensor gives an ending for an error, if one of some tensors is an other column in a file.
func whyNoTensor(file File, tensors []*lazy.Tensor) string {
	if file.Table == nil {
		return ""
	}
	for _, column := range file.Table.OtherColumns {
		if slices.ContainsFunc(tensors, func(t *lazy.Tensor) bool { return t.Name == column.Name }) {
			return fmt.Sprintf("; column %q of %s is no tensor, as %s", column.Name, storage.Display(file.Path), column.Why)
		}
	}
	return ""
}

// checkRowsLineUp refuses two tensors that would have equally many rows only because their differences cancel out.
// They would look paired, as images and labels are, though some labels would be on the wrong rows.
func checkRowsLineUp(files []File, all []joined) error {
	rows := func(t *lazy.Tensor) int64 { return append(t.Shape().Clone(), 1)[0] }
	byTotal := map[int64][]*lazy.Tensor{}
	for _, j := range all {
		total := int64(0)
		for _, t := range j.tensors {
			total += rows(t)
		}
		if byTotal[total] == nil {
			byTotal[total] = j.tensors
		}
		for i, other := range byTotal[total] {
			if t := j.tensors[i]; rows(t) != rows(other) {
				return &errs.Error{File: storage.Display(files[i].Path), Err: fmt.Errorf(
					"%q has %d rows and %q has %d, though the join would give both %d; mend the file, or join them apart with tensors",
					other.Name, rows(other), t.Name, rows(t), total)}
			}
		}
	}
	return nil
}

// whyIrregular says why a later file's column keeps the joined column from being a tensor, or returns "".
func whyIrregular(first, next *lazy.Tensor) string {
	x, y := first.Shape(), next.Shape()
	switch {
	case next.Irregular() != nil:
		return next.Column.Irregular
	case first.Column == nil || next.Column == nil || first.Quantized() || next.Quantized():
		return ""
	case len(x) == len(y) && !x[1:].Equal(y[1:]):
		return fmt.Sprintf("row 0 has shape %v where %v is expected", y[1:], x[1:])
	}
	return ""
}

// asIrregular returns a tensor without elements, which stands for a joined column that has a null or a ragged row.
func (j joined) asIrregular(stacking bool) *lazy.Tensor {
	first := j.tensors[0]
	column := format.Column{Name: first.Name}
	if first.Column != nil {
		column = *first.Column
	}
	column.Irregular = j.irregular
	shape := first.Shape().Clone()
	if stacking {
		shape = append(tensor.Shape{int64(len(j.tensors))}, shape...)
	} else {
		for _, t := range j.tensors[1:] {
			shape[0] += t.Shape()[0]
		}
	}
	t := lazy.NewIrregular(column, first.Type(), shape)
	t.Name = first.Name
	t.Native = first.Native
	return t
}

// joinTables joins the columns that are not tensors. The result is a table only if every file is one.
func (d *Dataset) joinTables(files []File) error {
	var all format.Table
	var firstTable, notTable string // paths
	for _, file := range files {
		table := file.Table
		if table == nil {
			notTable = file.Path
			continue
		}
		if firstTable == "" {
			firstTable = file.Path
			all.Classes = table.Classes
		}
		for _, name := range slices.Sorted(maps.Keys(table.Classes)) {
			if known := all.Classes[name]; known != "" && known != table.Classes[name] {
				return &errs.Error{File: storage.Display(file.Path), Err: fmt.Errorf(
					"cannot join it to %s: column %q has the classes %.100s, not %.100s; "+
						"give the files the same classes, or leave the column out with tensors",
					storage.Display(firstTable), name, table.Classes[name], known)}
			}
		}
		if len(all.OtherColumns) == 0 {
			all.OtherColumns = slices.Clone(table.OtherColumns)
		}
		all.Sources = append(all.Sources, table.Sources...)
		all.Rows = tensor.All(all.Rows.Count + table.Rows.Count)
	}
	switch {
	case notTable != "" && len(all.OtherColumns) > 0:
		return &errs.Error{File: notTable, Err: fmt.Errorf("it has no column %q to join; pick the tensors alone with tensors", all.OtherColumns[0].Name)}
	case notTable != "":
		d.Header.Table = nil
	default:
		d.Header.Table = &all
		if d.Join == job.Stack {
			d.RowsMixedBy = "join: stack"
		}
	}
	return nil
}
