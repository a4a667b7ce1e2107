package lazy

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// JoinLists gives t, which is from NewIrregular, the rows of some columns in turn. Those may be tensors or have lists.
// names has the file of each.
func (t *Tensor) JoinLists(reader *RowReader, columns []*Tensor, names []string) {
	unfit := func(c *Tensor) bool {
		return c.Irregular() != nil && !c.HasLists() || c.Quantized() || len(c.Shape()) != len(t.Shape())
	}
	if slices.ContainsFunc(columns, unfit) {
		return
	}
	typ, rows := t.Type(), t.Shape()[0]
	typesDiffer := slices.ContainsFunc(columns, func(c *Tensor) bool { return c.Column == nil || c.Column.Type != t.Column.Type })
	t.lists = &lists{reader: reader, rewrite: typesDiffer, find: func(nullsAsNaN bool) (engine.Array, format.Spans, error) {
		var arrays []engine.Array
		var spans format.Segments
		var shape tensor.Shape
		for i, c := range columns {
			items, own, err := c.itemsAndSpans(nullsAsNaN)
			if err == nil {
				shape, err = withItems(shape, items.Shape())
			}
			if err != nil {
				return nil, format.Spans{}, fmt.Errorf("in %s: %w", names[i], err)
			}
			before := shape[0] - items.Shape()[0]
			spans.Add(format.Segment{From: own.Section(0, own.Rows, before).Source, Length: own.Rows * format.SpanBytes})
			if items.Shape().Count() > 0 {
				arrays = append(arrays, items)
			}
		}
		joined := format.Spans{Rows: rows, Source: &spans}
		if _, err := shape.Bytes(typ); err != nil || arrays == nil {
			return engine.FromBytes(typ, shape, nil), joined, err
		}
		return engine.Join(arrays, shape), joined, nil
	}}
}

// withItems gives the shape of some items once more follow them. Lists without items do not show what shape those would have.
func withItems(shape, more tensor.Shape) (tensor.Shape, error) {
	switch {
	case shape == nil || shape[0] == 0 && more[0] > 0:
		return more.Clone(), nil
	case more[0] > 0 && !more[1:].Equal(shape[1:]):
		return nil, fmt.Errorf("the items have shape %v where %v is expected, and %w", more[1:], shape[1:], format.ErrTooIrregular)
	}
	shape[0] = min(shape[0]+more[0], tensor.MaxBytes+1)
	return shape, nil
}

// itemsAndSpans gives a column that no stage has seen as lists, even if they all have one length.
func (t *Tensor) itemsAndSpans(nullsAsNaN bool) (engine.Array, format.Spans, error) {
	if t.HasLists() {
		return t.lists.find(nullsAsNaN)
	}
	shape, length := t.Shape(), int64(1)
	if len(shape) > 1 {
		length = shape[1]
	}
	spans := format.ComputedSpans(shape[0], func(dst []format.Span, first int64) error {
		for i := range dst {
			dst[i] = format.Span{Start: (first + int64(i)) * length, Length: length}
		}
		return nil
	})
	return engine.Reshape(t.Data, append(tensor.Shape{shape[0] * length}, t.itemShape()...)), spans, checkRowsHoldData(t)
}
