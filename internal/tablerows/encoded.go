package tablerows

import (
	"bufio"
	"encoding/binary"
	"io"
	"slices"
	"unsafe"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// span is where a row's bytes lie.
type span struct{ start, end int64 }

const spanBytes = 16

func spansIn(data []byte) []span {
	return unsafe.Slice((*span)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/spanBytes)
}

func bytesOf(spans []span) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(spans))), len(spans)*spanBytes)
}

// encodedRows is rows in scratch space, in order. There may be gaps between them.
type encodedRows struct {
	count int64
	data  store.Scratch
	size  int64 // of data
	// spans has a span for each row. It is nil if all rows have the same length, as those of numbers do.
	spans store.Scratch
	width int64 // that length
}

// read gives the first of some rows that take up to limit bytes, and at least one. It reuses the memory of spans and data.
func (e *encodedRows) read(rows tensor.Range, limit int64, spans []span, data []byte) (_ []span, _ []byte, err error) {
	if spans, err = e.readSpans(rows, spans); err != nil {
		return nil, nil, err
	}
	total := int64(0)
	for i, s := range spans {
		if total += s.end - s.start; total > limit && i > 0 {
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
		start, at := min(first.start, last.start), len(data)
		length := int(max(first.end, last.end) - start)
		data = slices.Grow(data, length)[:at+length]
		if _, err := e.data.ReadAt(data[at:], start); err != nil {
			return nil, nil, err
		}
		for i := range group {
			group[i].start += int64(at) - start
			group[i].end += int64(at) - start
		}
	}
	return spans, data, nil
}

func (e *encodedRows) readSpans(rows tensor.Range, spans []span) (_ []span, err error) {
	spans = slices.Grow(spans[:0], int(rows.Count))[:rows.Count]
	switch {
	case e.spans != nil && rows.Step == 1:
		_, err = e.spans.ReadAt(bytesOf(spans), rows.Start*spanBytes)
	case e.spans != nil && rows.Step == -1:
		_, err = e.spans.ReadAt(bytesOf(spans), (rows.Start-rows.Count+1)*spanBytes)
		slices.Reverse(spans)
	default:
		for i := 0; i < len(spans) && err == nil; i++ {
			row := rows.Start + int64(i)*rows.Step
			spans[i] = span{row * e.width, (row + 1) * e.width}
			if e.spans != nil {
				_, err = e.spans.ReadAt(bytesOf(spans[i:i+1]), row*spanBytes)
			}
		}
	}
	return spans, err
}

// appender writes a scratch file from its start. Its Flush reports the error of any write.
func appender(to store.Scratch) *bufio.Writer {
	return bufio.NewWriterSize(io.NewOffsetWriter(to, 0), 256<<10)
}

func putSpan(w *bufio.Writer, s span) {
	encoded := binary.LittleEndian.AppendUint64(w.AvailableBuffer(), uint64(s.start))
	_, _ = w.Write(binary.LittleEndian.AppendUint64(encoded, uint64(s.end))) // see appender
}

// rowWriter makes encodedRows.
type rowWriter struct {
	rows        encodedRows
	session     *engine.Session
	data, spans *bufio.Writer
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
		e.spans = w.session.NewScratch()
		w.spans = appender(e.spans)
		for i := range e.count {
			putSpan(w.spans, span{i * e.width, (i + 1) * e.width})
		}
	}
	if e.spans != nil {
		putSpan(w.spans, span{e.size, e.size + length})
	}
	e.count++
	e.size += length
	_, err := w.data.Write(row)
	return err
}

// finish pads the data, so that it can be read in whole cells.
func (w *rowWriter) finish() (*encodedRows, error) {
	_, _ = w.data.Write(make([]byte, maxCell)) // see appender
	if err := w.data.Flush(); err != nil || w.spans == nil {
		return &w.rows, err
	}
	return &w.rows, w.spans.Flush()
}
