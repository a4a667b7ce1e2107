package lazy

import (
	"errors"
	"fmt"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// This file lays the rows of lists end to end, to make a tensor of them.

// pack gives the items of t's rows, with up to limit from each, after all that the stages have done to them.
func (t *Tensor) pack(limit int64) (items engine.Array, packed *engine.Packed, err error) {
	spans, err := t.ReadLists()
	if err != nil {
		return nil, nil, err
	}
	l := t.lists
	if packed, err = l.reader.Session.Pack(l.reader.Context, l.items, spans, limit); err != nil {
		return nil, nil, failedRead(err)
	}
	items = packed.Items
	for _, apply := range l.mappings {
		items = apply(items, packed)
	}
	_, err = items.Shape().Bytes(items.Type())
	return items, packed, err
}

// setTensor makes t a tensor like any other.
func (t *Tensor) setTensor(data engine.Array) {
	t.Data = data
	t.lists = nil
	t.setIrregular("")
}

func (t *Tensor) setIrregular(why string) {
	t.Column = new(*t.Column)
	t.Column.Irregular = why
}

func isNull(s format.Span) bool { return s.Length == format.NullRow }

// refuseNulls is for a stage that cannot tell what a null row should become.
func (t *Tensor) refuseNulls(packed *engine.Packed) error {
	if !packed.HasNulls {
		return nil
	}
	row, _, err := findRow(t.lists.reader.Context, t.lists.spans, isNull)
	if err != nil {
		return failedRead(err)
	}
	return fmt.Errorf("%w; put drop_nulls first", &IrregularError{Why: fmt.Sprintf("row %d is null", row)})
}

// Mend makes a tensor of an irregular column if its null and ragged rows are no longer among its rows.
// If some still are, Irregular names one of those from then on.
func (t *Tensor) Mend() error {
	if t.lists == nil || !t.lists.mayBeRegular {
		return nil
	}
	items, packed, err := t.pack(engine.NoLimit)
	if irregular, ok := errors.AsType[*IrregularError](err); ok {
		t.setIrregular(irregular.Why)
		return nil
	}
	switch {
	case err != nil:
		return err
	case packed.HasNulls || packed.Shortest < packed.Longest:
		return t.explainIrregular()
	}
	shape := t.Shape().Clone()
	if len(shape) > 1 {
		shape[1] = packed.Longest
		if shape[0] == 0 {
			shape[1] = max(0, t.fixedLength())
		}
	}
	t.setTensor(engine.Reshape(items, shape))
	return nil
}

// fixedLength gives the length that the column's type fixes for its rows, or -1.
func (t *Tensor) fixedLength() int64 {
	if len(t.Column.RowShape) == 0 {
		return -1
	}
	return t.Column.RowShape[0]
}

// explainIrregular finds the first row that is null, or has another length than row 0.
func (t *Tensor) explainIrregular() error {
	l := *t.lists
	first, err := l.spans.At(0)
	if err != nil {
		return failedRead(err)
	}
	row, span, err := findRow(l.reader.Context, l.spans, func(s format.Span) bool { return isNull(s) || s.Length != first.Length })
	if err != nil {
		return failedRead(err)
	}
	why := fmt.Sprintf("has a list of length %d where %d is expected", span.Length, first.Length)
	if isNull(span) {
		why = "is null"
	}
	t.setIrregular(fmt.Sprintf("of the rows that are left, row %d %s", row, why))
	l.mayBeRegular = false
	t.lists = &l
	return nil
}

// Flatten makes a tensor of lists by laying their rows end to end along axis 0.
func (t *Tensor) Flatten() error {
	items, packed, err := t.pack(engine.NoLimit)
	if err != nil {
		return err
	}
	if err := t.refuseNulls(packed); err != nil {
		return err
	}
	if len(t.Shape()) > 1 {
		t.MarkRowsMixed()
	}
	t.moveAxes(nil)
	t.setTensor(items)
	return nil
}

// TooLongError refuses a row that has more items than it is to be padded to.
type TooLongError struct{ Row, Length, Limit int64 }

func (e *TooLongError) Error() string {
	return fmt.Sprintf("row %d has length %d, which is more than %d; set truncate: true to cut it", e.Row, e.Length, e.Limit)
}

// PadLists makes a tensor of lists by filling each row up to a length with an element.
func (t *Tensor) PadLists(length int64, element []byte, truncate bool) error {
	items, packed, err := t.pack(length)
	if err != nil {
		return err
	}
	if err := t.refuseNulls(packed); err != nil {
		return err
	}
	reader := t.lists.reader
	if packed.Longest > length && !truncate {
		row, span, err := findRow(reader.Context, t.lists.spans, func(s format.Span) bool { return s.Length > length })
		if err != nil {
			return failedRead(err)
		}
		return fmt.Errorf("%w, or pad to the longest row, which has %d", &TooLongError{row, span.Length, length}, packed.Longest)
	}
	spans, err := reader.Session.SpansOf(reader.Context, packed)
	if err != nil {
		return failedRead(err)
	}
	t.setTensor(engine.PadLists(items, spans, length, element))
	return nil
}

// ResizeItems cuts or pads each item of lists to a shape. The lists must have been read.
func (t *Tensor) ResizeItems(item tensor.Shape, element []byte) {
	if item.Equal(t.itemShape()) {
		return
	}
	t.addMapping(t.Type(), item, func(items engine.Array, _ *engine.Packed) engine.Array {
		shape := append(tensor.Shape{items.Shape()[0]}, item...)
		return engine.Pad(engine.Pick(items, Leading(items.Shape(), shape)), shape, element)
	})
}

// Leading gives the ranges that cut a shape down to another, along the axes where it is longer.
func Leading(shape, most tensor.Shape) []tensor.Range {
	ranges := make([]tensor.Range, len(shape))
	for axis, extent := range shape {
		ranges[axis] = tensor.All(min(extent, most[axis]))
	}
	return ranges
}
