package tables

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// pandas stores each NaN in a list as a null. This file copies such lists to scratch space, with NaN in place of the nulls.

// nanWriter writes the values of a column, and a span for each row.
type nanWriter struct {
	*Candidate
	values, spans *bufio.Writer // each keeps its first error for Flush
	row, items    int64
	patched       []byte
}

// readNullsAsNaN implements format.Column.RaggedWithNaN.
func (c *Candidate) readNullsAsNaN(ctx context.Context, source RaggedSource) (*format.Ragged, error) {
	const batchBytes, bufferBytes = 1 << 20, 256 << 10
	reader, err := source.OpenColumns([]int{c.position})
	if err != nil {
		return nil, err
	}
	defer reader.Close() //nolint:errcheck // it was only read
	values, spans := source.KeptScratch(), source.KeptScratch()
	w := &nanWriter{
		Candidate: c,
		values:    bufio.NewWriterSize(io.NewOffsetWriter(values, 0), bufferBytes),
		spans:     bufio.NewWriterSize(io.NewOffsetWriter(spans, 0), bufferBytes),
	}
	for w.row < source.Rows() {
		batch, err := reader.Read(ctx, tensor.Range{Start: w.row, Step: 1, Count: source.Rows() - w.row}, batchBytes)
		if err != nil {
			return nil, err
		}
		why := w.addRows(batch.Column(0))
		batch.Release()
		if why != "" {
			return nil, fmt.Errorf("%s, and %w", why, format.ErrTooIrregular)
		}
		if err := cmp.Or(w.values.Flush(), w.spans.Flush()); err != nil {
			return nil, err
		}
	}
	items, err := c.Items(w.items, format.Data{Source: values})
	return &format.Ragged{Items: items, Spans: format.Spans{Rows: w.row, Source: spans}}, err
}

func (w *nanWriter) addRows(column arrow.Array) (why string) {
	span := make([]format.Span, 1)
	for i := range column.Len() {
		span[0].Start = w.items
		if span[0].Length, why = w.addRow(column, i); why != "" {
			return why
		}
		_, _ = w.spans.Write(format.BytesOf(span))
		w.items = span[0].End()
		w.row++
	}
	return ""
}

// addRow writes the values of a row, and counts its items.
func (w *nanWriter) addRow(a arrow.Array, i int) (length int64, why string) {
	path := w.Path
	for ; !a.IsNull(i) && path[0] != IntoList; path = path[1:] {
		a = storageOf(a).(*array.Struct).Field(path[0])
	}
	if a.IsNull(i) {
		return format.NullRow, ""
	}
	list := storageOf(a).(array.ListLike)
	start, end := list.ValueOffsets(i)
	length = end - start
	if w.style == fixedShapeTensor {
		length = w.FixedLength()
	}
	return length, w.add(list.ListValues(), path[1:], 1, int(start), int(end))
}

// add writes the values below the elements [start, end) of a, which lies inside depth levels of lists.
func (w *nanWriter) add(a arrow.Array, path []int, depth, start, end int) (why string) {
	a = storageOf(a)
	if len(path) == 0 {
		w.addFloats(a, start, end)
		return ""
	}
	for i := start; i < end && why == ""; i++ {
		switch {
		case a.IsNull(i):
			why = NullIn(w.row, depth)
		case path[0] != IntoList:
			why = w.add(a.(*array.Struct).Field(path[0]), path[1:], depth, i, i+1)
		default:
			list := a.(array.ListLike)
			first, last := list.ValueOffsets(i)
			if why = w.CheckLength(depth, last-first, w.row); why == "" {
				why = w.add(list.ListValues(), path[1:], depth+1, int(first), int(last))
			}
		}
	}
	return why
}

func (w *nanWriter) addFloats(a arrow.Array, start, end int) {
	if start == end {
		return
	}
	size := w.element.Size()
	stored := a.Data().Buffers()[1].Bytes()[a.Data().Offset()*size:]
	w.patched = append(w.patched[:0], stored[start*size:end*size]...)
	if a.NullN() > 0 {
		for i := range end - start {
			if a.IsNull(start + i) {
				copy(w.patched[i*size:][:size], anyNaN)
			}
		}
	}
	_, _ = w.values.Write(w.patched)
}

// anyNaN is NaN in every float type, when cut to its size.
const anyNaN = "\xff\xff\xff\xff\xff\xff\xff\xff"

func storageOf(a arrow.Array) arrow.Array {
	if extension, ok := a.(array.ExtensionArray); ok {
		return extension.Storage()
	}
	return a
}
