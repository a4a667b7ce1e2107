package lazy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// RowReader reads what the shapes of an input's tensors depend on, such as the lengths of its rows, while the stages are planned.
type RowReader struct {
	Context context.Context
	// Session is a real one even in a forecast. It keeps what was read until the input is closed.
	Session *engine.Session
}

// lists is the values of an irregular column: the items of all its rows, and a span of them for each row.
// Copies of a tensor share it, so it is replaced and never changed.
//
// The picks and the mappings are put off until the values are needed. So a column that is only copied costs nothing,
// and a mapping never sees the items of a row that is dropped.
type lists struct {
	reader *RowReader
	// find gives items and spans. It is nil once they are set.
	find       func(nullsAsNaN bool) (engine.Array, format.Spans, error)
	nullsAsNaN bool
	items      engine.Array
	spans      format.Spans

	picks    []func(rows engine.Array) engine.Array // that spans has yet to go through
	mappings []mapping
	// mayBeRegular is set if some rows or nulls may have gone since the column was found to be irregular.
	mayBeRegular bool
	// rewrite is set if a table should get the values and not a copy of the column. That is faster after a pick by an index,
	// and the only way for joined columns whose types differ.
	rewrite bool
	packed  bool // it is ready for a writer: the spans are consecutive, and nothing is put off
}

// mapping changes each item of packed lists.
type mapping func(items engine.Array, packed *engine.Packed) engine.Array

// OpenLists lets the stages reach the values of a column from NewIrregular, if its format can give them.
func (t *Tensor) OpenLists(reader *RowReader, stored *format.Column, remote bool) {
	if stored == nil || stored.Ragged == nil {
		return
	}
	tooMany := checkRowsHoldData(t)
	t.lists = &lists{reader: reader, find: func(nullsAsNaN bool) (engine.Array, format.Spans, error) {
		if tooMany != nil {
			return nil, format.Spans{}, tooMany
		}
		found, err := readOnce(reader.Context, &stored.Ragged)
		if errors.Is(err, format.ErrTooIrregular) && nullsAsNaN && stored.RaggedWithNaN != nil {
			if found, err = readOnce(reader.Context, &stored.RaggedWithNaN); err == nil {
				return ArrayOf(found.Items, false), found.Spans, nil // they lie in scratch space
			}
		}
		if err != nil {
			return nil, format.Spans{}, err
		}
		return ArrayOf(found.Items, remote), found.Spans, nil
	}}
}

// readOnce calls a function and makes it remember its result, since a run loads an open file twice, to plan and to write.
func readOnce(ctx context.Context, read *func(context.Context) (*format.Ragged, error)) (*format.Ragged, error) {
	found, err := (*read)(ctx)
	if err == nil || errors.Is(err, format.ErrTooIrregular) {
		*read = func(context.Context) (*format.Ragged, error) { return found, err }
	}
	return found, err
}

// ReadNullsAsNaN makes each null among the floats of t's lists a NaN, as NumPy would get it from Arrow.
func (t *Tensor) ReadNullsAsNaN() {
	if t.lists == nil || t.lists.find == nil {
		return
	}
	l := *t.lists
	l.nullsAsNaN = true
	l.mayBeRegular = true
	t.lists = &l
}

// checkRowsHoldData refuses rows that cost their file nothing, if they are too many to list.
func checkRowsHoldData(t *Tensor) error {
	holdsNone := t.Column == nil && t.Shape().Count() == 0 || t.Column != nil && slices.Contains(t.Column.RowShape, 0)
	if rows := t.Shape()[0]; holdsNone && rows > tensor.MaxForEmpty {
		return fmt.Errorf("%d rows that hold no data are past the limit of %d", rows, tensor.MaxForEmpty)
	}
	return nil
}

// HasLists reports whether t is an irregular column whose values can be read.
func (t *Tensor) HasLists() bool { return t.lists != nil }

// pickLists has t's lists follow a pick of its rows.
func (t *Tensor) pickLists(pick func(rows engine.Array) engine.Array) {
	l := *t.lists
	l.picks = append(slices.Clip(l.picks), pick)
	l.mayBeRegular = true
	l.packed = false
	t.lists = &l
}

// takeOfLists is pickLists for an index.
func (t *Tensor) takeOfLists(index *engine.Index) {
	t.pickLists(func(spans engine.Array) engine.Array { return engine.Take(spans, index, 0) })
	t.lists.rewrite = true
}

// pickRangeOfLists is pickLists for a range. The pieces of a split take their rows without a pass over them.
func (t *Tensor) pickRangeOfLists(rows tensor.Range) error {
	if rows == tensor.All(t.Shape()[0]) {
		return nil
	}
	if !t.lists.packed || rows.Step != 1 {
		t.pickLists(func(spans engine.Array) engine.Array { return engine.Rows(spans, rows) })
		return nil
	}
	l := *t.lists
	start, end, err := l.spans.Items(rows.Start, rows.Count)
	l.items = engine.Rows(l.items, tensor.Range{Start: start, Step: 1, Count: end - start})
	l.spans = l.spans.Section(rows.Start, rows.Count, -start)
	t.lists = &l
	return err
}

// ReadLists finds the spans of the rows that t now has. Afterwards, the axes of its shape that follow axis 1 are exact.
func (t *Tensor) ReadLists() (spans format.Spans, err error) {
	l := *t.lists
	if l.find != nil {
		if l.items, l.spans, err = l.find(l.nullsAsNaN); err != nil {
			return spans, failedRead(err)
		}
		l.find = nil
		t.setItems(t.Type(), l.items.Shape()[1:])
	}
	if l.picks != nil {
		rows := engine.SpansArray(l.spans)
		for _, pick := range l.picks {
			rows = pick(rows)
		}
		if l.spans, err = l.reader.Session.StoreSpans(l.reader.Context, rows); err != nil {
			return spans, failedRead(err)
		}
		l.picks = nil
	}
	t.lists = &l
	return l.spans, nil
}

// failedRead marks an error as the fault of the data or of the system, and not of the job.
func failedRead(err error) error {
	if errors.Is(err, format.ErrTooIrregular) {
		return &IrregularError{Why: err.Error()}
	}
	return &errs.Error{Err: err}
}

// setItems gives the placeholder of lists the type and the shape of their items.
func (t *Tensor) setItems(typ tensor.Type, item tensor.Shape) {
	shape := t.Shape().Clone()
	copy(shape[len(shape)-len(item):], item)
	if _, err := shape.Bytes(typ); err != nil && len(shape) > 1 {
		shape[1] = 0 // it is only the first row's length
	}
	t.Data = &placeholder{typ: typ, shape: shape}
}

// addMapping changes the type or the shape of each item. The lists must have been read.
func (t *Tensor) addMapping(typ tensor.Type, item tensor.Shape, m mapping) {
	l := *t.lists
	l.mappings = append(slices.Clip(l.mappings), m)
	t.lists = &l
	t.setItems(typ, item)
}

// itemShape is that of one item of a row.
func (t *Tensor) itemShape() tensor.Shape { return t.Shape()[min(2, len(t.Shape())):] }

// ValueType is the type of what Values gives, or of the items of lists.
func (t *Tensor) ValueType() (tensor.Type, error) {
	plain := t
	if t.HasLists() {
		plain = Placeholder(t.Type(), nil)
	}
	values, err := plain.Values()
	if err != nil {
		return tensor.Type{}, err
	}
	return values.Type(), nil
}

// MapValues applies a kernel to each of t's Values, or to those of its lists. Fault is as for engine.Map.
func (t *Tensor) MapValues(to tensor.Type, kernel engine.Kernel, fault engine.Fault) error {
	if !t.HasLists() {
		values, err := t.Values()
		if err == nil {
			t.SetValues(engine.Map(values, to, kernel, fault))
		}
		return err
	}
	spans, err := t.ReadLists()
	if err != nil {
		return err
	}
	ctx, rank := t.lists.reader.Context, len(t.Shape())
	t.addMapping(to, t.itemShape(), func(items engine.Array, packed *engine.Packed) engine.Array {
		return engine.Map(items, to, kernel, func(index tensor.Shape, value string) error {
			// The rows may have moved since. The error names the row as the kernel's stage got it.
			item, err := packed.Origin(index[0])
			if err != nil {
				return err
			}
			row, span, err := findRow(ctx, spans, func(s format.Span) bool { return s.Start <= item && item < s.End() })
			if err != nil {
				return err
			}
			return fault(append(tensor.Shape{row, item - span.Start}, index[1:]...)[:rank], value)
		})
	})
	return nil
}

var errFound = errors.New("found")

// findRow gives the first row that matches. There must be one.
func findRow(ctx context.Context, spans format.Spans, matches func(format.Span) bool) (row int64, span format.Span, err error) {
	err = spans.Each(ctx, func(block []format.Span, first int64) error {
		i := slices.IndexFunc(block, matches)
		if i < 0 {
			return nil
		}
		row, span = first+int64(i), block[i]
		return errFound
	})
	if errors.Is(err, errFound) {
		err = nil
	}
	return row, span, err
}

// Outline gives the shape to show for t, and its size. An irregular column has -1 for the length of its rows, unless its
// type fixes that. Finding the size of lists takes a pass over their spans.
func (t *Tensor) Outline() (shape tensor.Shape, bytes int64) {
	if !t.HasLists() {
		return t.Shape(), t.StoredBytes()
	}
	items := int64(0)
	if spans, err := t.ReadLists(); err == nil { // otherwise a stage that needs the lists reports the error
		_ = spans.Each(t.lists.reader.Context, func(block []format.Span, _ int64) error {
			for _, s := range block {
				items += s.End() - s.Start
			}
			return nil
		})
	}
	shape = t.Shape().Clone()
	if len(shape) > 1 {
		shape[1] = t.fixedLength()
	}
	return shape, items * t.itemShape().Count() * int64(t.Type().Size())
}
