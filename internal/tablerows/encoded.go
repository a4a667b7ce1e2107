package tablerows

import (
	"bufio"
	"io"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// encodedRows is rows in scratch space, end to end.
type encodedRows struct {
	count int64
	data  store.Scratch
	size  int64 // of data
	// spans has a format.Span of bytes for each row. It is nil if all rows have the same length, as those of numbers do.
	spans io.ReaderAt
	width int64 // that length
}

// array gives the data as bytes of some shape.
func (e *encodedRows) array(shape ...int64) engine.Array {
	return engine.Stored(tensor.Uint8, shape, format.Data{Source: e.data}, false)
}

// read gives the first of some rows that take up to limit bytes, and at least one, as spans of data.
// It reuses the memory of spans and data.
func (e *encodedRows) read(rows tensor.Range, limit int64, spans []format.Span, data []byte) (_ []format.Span, _ []byte, err error) {
	if spans, err = e.readSpans(rows, spans); err != nil {
		return nil, nil, err
	}
	total := int64(0)
	for i, s := range spans {
		total += s.Length
		if total > limit && i > 0 {
			spans = spans[:i]
			break
		}
	}
	together := 1 // how many rows one read takes
	if rows.Step == 1 || rows.Step == -1 {
		together = len(spans)
	}
	data = data[:0]
	for group := range slices.Chunk(spans, together) {
		first, last := group[0], group[len(group)-1]
		start, at := min(first.Start, last.Start), len(data)
		length := int(max(first.End(), last.End()) - start)
		data = slices.Grow(data, length)[:at+length]
		if _, err := e.data.ReadAt(data[at:], start); err != nil {
			return nil, nil, err
		}
		for i := range group {
			group[i].Start += int64(at) - start
		}
	}
	return spans, data, nil
}

func (e *encodedRows) readSpans(rows tensor.Range, spans []format.Span) (_ []format.Span, err error) {
	spans = slices.Grow(spans[:0], int(rows.Count))[:rows.Count]
	stored := format.Spans{Source: e.spans}
	switch {
	case e.spans != nil && rows.Step == 1:
		err = stored.Read(spans, rows.Start)
	case e.spans != nil && rows.Step == -1:
		err = stored.Read(spans, rows.Start-rows.Count+1)
		slices.Reverse(spans)
	default:
		for i := 0; i < len(spans) && err == nil; i++ {
			row := rows.Start + int64(i)*rows.Step
			spans[i] = format.Span{Start: row * e.width, Length: e.width}
			if e.spans != nil {
				err = stored.Read(spans[i:i+1], row)
			}
		}
	}
	return spans, err
}

// appender writes a scratch file from its start. Its Flush reports the error of any write.
func appender(to store.Scratch) *bufio.Writer {
	return bufio.NewWriterSize(io.NewOffsetWriter(to, 0), 256<<10)
}

// rowWriter makes encodedRows.
type rowWriter struct {
	rows        encodedRows
	session     *engine.Session
	data, spans *bufio.Writer
	span        [1]format.Span
}

func newRowWriter(session *engine.Session) *rowWriter {
	data := session.NewScratch()
	return &rowWriter{rows: encodedRows{data: data}, session: session, data: appender(data)}
}

func (w *rowWriter) add(row []byte) error {
	e, length := &w.rows, int64(len(row))
	if e.count == 0 {
		e.width = length
	}
	if e.spans == nil && length != e.width {
		spans := w.session.NewScratch()
		e.spans, w.spans = spans, appender(spans)
		for i := range e.count {
			w.addSpan(i*e.width, e.width)
		}
	}
	if e.spans != nil {
		w.addSpan(e.size, length)
	}
	e.count++
	e.size += length
	_, err := w.data.Write(row)
	return err
}

func (w *rowWriter) addSpan(start, length int64) {
	w.span[0] = format.Span{Start: start, Length: length}
	_, _ = w.spans.Write(format.BytesOf(w.span[:])) // see appender
}

func (w *rowWriter) finish() (*encodedRows, error) {
	if err := w.data.Flush(); err != nil || w.spans == nil {
		return &w.rows, err
	}
	return &w.rows, w.spans.Flush()
}
