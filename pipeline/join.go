package pipeline

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// join adds the other parts of a source to the tensors of the first. Tensors pair up by name, or by being alone.
func (r *run) join(w *work) error {
	stacking := r.Input.Join == Stack
	pieces := make([][]*stages.Tensor, len(w.Tensors))
	positions := make(map[string]int, len(w.Tensors))
	for i, t := range w.Tensors {
		positions[t.Name] = i
	}
	for number, p := range w.parts {
		tensors := w.Tensors
		if number > 0 {
			var err error
			if tensors, err = r.loadPart(w, p); err != nil {
				return err
			}
		}
		mismatch := func(name string, err error) error {
			return &Error{File: displayed(p.path), Tensor: w.shown(name), Err: fmt.Errorf("cannot join it to %s: %w", displayed(w.parts[0].path), err)}
		}
		if len(tensors) != len(w.Tensors) {
			return mismatch("", fmt.Errorf("it holds %d tensors, not %d", len(tensors), len(w.Tensors)))
		}
		for _, t := range tensors {
			i, known := positions[t.Name]
			if !known && len(tensors) > 1 {
				return mismatch(t.Name, errors.New("that file has no tensor of this name"))
			}
			if err := stages.Joinable(w.Tensors[i], t, stacking); err != nil {
				return mismatch(t.Name, err)
			}
			pieces[i] = append(pieces[i], t)
		}
	}
	for i := range pieces {
		var err error
		if w.Tensors[i], err = stages.Join(pieces[i], stacking); err != nil {
			return &Error{File: w.name(), Err: err}
		}
	}
	return w.joinTables(stacking)
}

func (w *work) joinTables(stacking bool) error {
	var joined format.Table
	plain := ""
	for _, p := range w.parts {
		table := p.file.Table
		if table == nil {
			plain = p.path
			continue
		}
		if len(joined.Riders) == 0 {
			joined.Riders = slices.Clone(table.Riders)
		}
		joined.Parts = append(joined.Parts, table.Parts...)
		joined.Rows = tensor.All(joined.Rows.Count + table.Rows.Count)
	}
	switch {
	case plain != "" && len(joined.Riders) > 0:
		return &Error{File: plain, Err: fmt.Errorf("it has no column %q to join; pick the tensors alone with tensors", joined.Riders[0].Name)}
	case plain != "":
		w.header.Table = nil
	default:
		if w.header.Table = &joined; stacking {
			w.RowsMixedBy = "join: stack"
		}
	}
	return nil
}
