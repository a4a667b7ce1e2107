package parquet

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
)

// spanWriter writes a span for each row of a column that has null or ragged rows. Parquet stores no value for a null,
// so the items of one row follow straight on from those of the last.
type spanWriter struct {
	to          *bufio.Writer
	rows, items int64
	span        [1]format.Span
}

// add writes the span of a row. In a column of one number a row, it first writes those of the numbers before it.
func (w *spanWriter) add(row, length int64) error {
	if err := w.addNumbers(row); err != nil {
		return err
	}
	w.span[0] = format.Span{Start: w.items, Length: length}
	w.items = w.span[0].End()
	w.rows++
	_, err := w.to.Write(format.BytesOf(w.span[:]))
	return err
}

// addNumbers writes a span of one item for each row before end that has none yet. A shapeScanner does not report those.
func (w *spanWriter) addNumbers(end int64) (err error) {
	for w.rows < end && err == nil {
		err = w.add(w.rows, 1)
	}
	return err
}

// ReadRagged implements tables.RaggedSource.
func (f *file) ReadRagged(ctx context.Context, c *tables.Candidate) (*format.Ragged, error) {
	scratch := f.KeptScratch()
	spans := &spanWriter{to: bufio.NewWriterSize(io.NewOffsetWriter(scratch, 0), stripBytes)}
	lists, l := f.pathTo(c)
	pages, err := f.scanPages(ctx, new(inflater), raggedScanner(c, lists, l, spans), c.Element().Size())
	if found, ok := errors.AsType[*irregularError](err); ok {
		return nil, fmt.Errorf("%s, and %w", found.why, format.ErrTooIrregular)
	}
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(spans.addNumbers(f.rows), spans.to.Flush()); err != nil {
		return nil, err
	}
	items, err := c.Items(spans.items, pages.data())
	return &format.Ragged{Items: items, Spans: format.Spans{Rows: f.rows, Source: scratch}}, err
}

// raggedScanner is tensorScanner, but lets a whole row be null or have any length.
func raggedScanner(c *tables.Candidate, lists []*node, l *leaf, spans *spanWriter) *shapeScanner {
	inside := tensorScanner(c, lists, l)
	return &shapeScanner{
		leaf: l, lists: lists, everyRow: true,
		null: func(depth int, row int64) error {
			if depth > 0 {
				return inside.null(depth, row)
			}
			return spans.add(row, format.NullRow)
		},
		list: func(depth int, length, row int64) error {
			switch {
			case depth > 0:
				return inside.list(depth, length, row)
			case lists[0].fixedLength() < 0:
				return spans.add(row, length)
			}
			// The one list of a fixed-shape tensor holds the values of all its items.
			return cmp.Or(lists[0].checkFixed(length, row), spans.add(row, c.FixedLength()))
		},
	}
}
