package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// withRows leaves out the files without rows, whose types and shapes may be mere defaults. It keeps one if all are so.
func withRows(parts []part) []part {
	kept := slices.DeleteFunc(slices.Clone(parts), func(p part) bool {
		if table := p.file.Table; table != nil {
			return table.Rows.Count == 0
		}
		hasRows := func(t *format.Tensor) bool { return len(t.Shape) == 0 || t.Shape[0] > 0 }
		return len(p.file.Tensors) > 0 && !slices.ContainsFunc(p.file.Tensors, hasRows)
	})
	if len(kept) == 0 {
		return parts[:1]
	}
	return kept
}

// joinParts adds the other parts to the tensors of the first. Tensors pair up by name, or by being alone.
func (r *run) joinParts(w *work, parts []part) error {
	stacking := w.join == Stack
	pieces := make([][]*stages.Tensor, len(w.Tensors))
	irregular := make([]string, len(w.Tensors))
	positions := make(map[string]int, len(w.Tensors))
	for i, t := range w.Tensors {
		positions[t.Name] = i
	}
	for number, p := range parts {
		tensors := w.Tensors
		if number > 0 {
			var err error
			if tensors, err = r.loadPart(w, p); err != nil {
				return err
			}
		}
		mismatch := func(name string, err error) error {
			return &Error{File: displayed(p.path), Tensor: w.shown(name), Err: fmt.Errorf("cannot join it to %s: %w", displayed(parts[0].path), err)}
		}
		if len(tensors) != len(w.Tensors) {
			return mismatch("", fmt.Errorf("it holds %d tensors, not %d", len(tensors), len(w.Tensors)))
		}
		for _, t := range tensors {
			i, known := positions[t.Name]
			first := w.Tensors[i]
			if !known && (len(tensors) > 1 || t.Column != nil && first.Column != nil) {
				return mismatch(t.Name, errors.New("that file has no tensor of this name"))
			}
			if why := irregularIn(first, t); why != "" && irregular[i] == "" {
				irregular[i] = why
				if len(parts) > 1 {
					irregular[i] += " in " + displayed(p.path)
				}
			}
			if err := stages.Joinable(first, t, stacking); err != nil && (irregular[i] == "" || t.Type() != first.Type() || first.Column == nil) {
				return mismatch(t.Name, err)
			}
			pieces[i] = append(pieces[i], t)
		}
	}
	if err := checkRowsLineUp(parts, pieces); err != nil {
		return err
	}
	for i, first := range w.Tensors {
		var err error
		if irregular[i] != "" {
			w.Tensors[i] = joinIrregular(pieces[i], irregular[i], stacking)
		} else if w.Tensors[i], err = stages.Join(pieces[i], stacking); err != nil {
			return &Error{File: w.name(), Tensor: w.shown(first.Name), Err: err}
		}
	}
	return w.joinTables(parts, stacking)
}

// checkRowsLineUp refuses tensors that would have equally many rows only because their differences cancel out.
// They would look paired, as images and labels are, with the labels on other rows.
func checkRowsLineUp(parts []part, pieces [][]*stages.Tensor) error {
	rows := func(t *stages.Tensor) int64 { return append(t.Shape().Clone(), 1)[0] }
	byTotal := map[int64][]*stages.Tensor{}
	for _, tensors := range pieces {
		total := int64(0)
		for _, t := range tensors {
			total += rows(t)
		}
		if byTotal[total] == nil {
			byTotal[total] = tensors
		}
		for i, other := range byTotal[total] {
			if t := tensors[i]; rows(t) != rows(other) {
				return &Error{File: displayed(parts[i].path), Err: fmt.Errorf("%q has %d rows and %q has %d, though the join would give both %d; "+
					"mend the file, or join them apart with tensors", other.Name, rows(other), t.Name, rows(t), total)}
			}
		}
	}
	return nil
}

// irregularIn says why a later file's column makes the joined one no tensor, if it does.
func irregularIn(first, next *stages.Tensor) string {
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

// joinIrregular gives the tensor without elements that stands for a joined column with a null or a ragged row.
func joinIrregular(pieces []*stages.Tensor, why string, stacking bool) *stages.Tensor {
	first := pieces[0]
	column := format.Column{Name: first.Name}
	if first.Column != nil {
		column = *first.Column
	}
	column.Irregular = why
	shape := first.Shape().Clone()
	if stacking {
		shape = append(tensor.Shape{int64(len(pieces))}, shape...)
	} else {
		for _, piece := range pieces[1:] {
			shape[0] += piece.Shape()[0]
		}
	}
	joined := stages.NewIrregular(column, first.Type(), shape)
	joined.Name = first.Name
	return joined
}

func (w *work) joinTables(parts []part, stacking bool) error {
	var joined format.Table
	var first, plain string
	for _, p := range parts {
		table := p.file.Table
		if table == nil {
			plain = p.path
			continue
		}
		if joined.Sources == nil {
			joined.Classes, first = table.Classes, p.path
		}
		for _, name := range slices.Sorted(maps.Keys(table.Classes)) {
			if known := joined.Classes[name]; known != "" && known != table.Classes[name] {
				return &Error{File: displayed(p.path), Err: fmt.Errorf("cannot join it to %s: column %q has the classes %.100s, not %.100s; "+
					"give the files the same classes, or leave the column out with tensors", displayed(first), name, table.Classes[name], known)}
			}
		}
		if len(joined.OtherColumns) == 0 {
			joined.OtherColumns = slices.Clone(table.OtherColumns)
		}
		joined.Sources = append(joined.Sources, table.Sources...)
		joined.Rows = tensor.All(joined.Rows.Count + table.Rows.Count)
	}
	switch {
	case plain != "" && len(joined.OtherColumns) > 0:
		return &Error{File: plain, Err: fmt.Errorf("it has no column %q to join; pick the tensors alone with tensors", joined.OtherColumns[0].Name)}
	case plain != "":
		w.header.Table = nil
	default:
		if w.header.Table = &joined; stacking {
			w.RowsMixedBy = "join: stack"
		}
	}
	return nil
}
