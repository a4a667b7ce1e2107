package arrow

import (
	"bufio"
	"context"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
)

// This file writes a column whose rows are null, or differ in length, from its items and their spans.

func hasOffsets(t arrow.DataType) bool { return tables.IsList(t) && t.ID() != arrow.FIXED_SIZE_LIST }

// spansOf gives the spans of the body's rows.
func (b *body) spansOf(t *format.Tensor) format.Spans { return t.Spans.Section(b.firstRow, b.rows, 0) }

// addRagged is addTensor for a tensor that has spans.
func (b *body) addRagged(ctx context.Context, f *field, o tables.Output) error {
	t, spans := o.Tensor, b.spansOf(o.Tensor)
	start, end, err := spans.Items(0, b.rows)
	if err != nil {
		return err
	}
	nulls, err := b.addValidity(ctx, spans)
	if err != nil {
		return err
	}
	elements := bodyBuffer{tensor: t, start: start, end: end}
	if !hasOffsets(f.storage) {
		if nulls > 0 {
			elements.nullBytes = o.Row.Count() * int64(t.Type.Size())
		}
		return b.addEven(f, b.rows, o.Row, elements)
	}

	width := offsetWidth(f.storage)
	if err := checkFits(end-start, width); err != nil {
		return err
	}
	if tables.IsListView(f.storage) {
		b.addIntegers(ctx, spans, width, nil, func(s format.Span) int64 { return s.Start - start })
		b.addIntegers(ctx, spans, width, nil, func(s format.Span) int64 { return s.End() - s.Start })
	} else {
		b.addIntegers(ctx, spans, width, zeros[:width], func(s format.Span) int64 { return s.End() - start })
	}
	b.addNode(end-start, 0)
	b.addEmpty()
	return b.addEven(f.children[0], end-start, t.Shape[1:], elements)
}

// addValidity adds the node and the bitmap of an array of rows.
func (b *body) addValidity(ctx context.Context, spans format.Spans) (nulls int64, err error) {
	if spans.HasNulls {
		err = spans.Each(ctx, func(block []format.Span, _ int64) error {
			for _, s := range block {
				if s.Length == format.NullRow {
					nulls++
				}
			}
			return nil
		})
	}
	b.addNode(spans.Rows, nulls)
	if nulls == 0 {
		b.addEmpty()
		return 0, err
	}
	b.add(bodyBuffer{size: (spans.Rows + 7) / 8, write: func(w *bufio.Writer) error {
		bits := &bitWriter{to: w}
		err := spans.Each(ctx, func(block []format.Span, _ int64) (err error) {
			for i := 0; i < len(block) && err == nil; i++ {
				err = bits.put(block[i].Length != format.NullRow)
			}
			return err
		})
		if err != nil {
			return err
		}
		return bits.flush()
	}})
	return nulls, err
}

// addIntegers adds a buffer that has some leading bytes, and then an integer for each row.
func (b *body) addIntegers(ctx context.Context, spans format.Spans, width int64, leading []byte, of func(format.Span) int64) {
	b.add(bodyBuffer{size: int64(len(leading)) + spans.Rows*width, write: func(w *bufio.Writer) error {
		if _, err := w.Write(leading); err != nil {
			return err
		}
		var encoded []byte
		return spans.Each(ctx, func(block []format.Span, _ int64) error {
			encoded = encoded[:0]
			for _, s := range block {
				encoded = integers.Append(encoded, of(s), width)
			}
			_, err := w.Write(encoded)
			return err
		})
	}})
}

// nullSpacer is given the bytes of the rows that are not null, which have one size. It writes zeros for the others.
type nullSpacer struct {
	to       io.Writer
	spans    format.Spans
	rowBytes int64

	buffer []format.Span
	ahead  []format.Span // those that have been read and not yet used
	read   int64         // how many have been read
	left   int64         // the bytes that may be written before the next null row
}

func newNullSpacer(to io.Writer, spans format.Spans, rowBytes int64) *nullSpacer {
	return &nullSpacer{to: to, spans: spans, rowBytes: rowBytes, buffer: make([]format.Span, min(spans.Rows, 1024))}
}

func (s *nullSpacer) Write(p []byte) (done int, err error) {
	for done < len(p) {
		if err := s.nextRows(); err != nil {
			return done, err
		}
		if s.left == 0 {
			return done, errInputChanged
		}
		n, err := s.to.Write(p[done:][:min(s.left, int64(len(p)-done))])
		done += n
		s.left -= int64(n)
		if err != nil {
			return done, err
		}
	}
	return done, nil
}

// nextRows writes the null rows that are due, and makes room for the rows that follow them.
func (s *nullSpacer) nextRows() error {
	for s.left == 0 && (len(s.ahead) > 0 || s.read < s.spans.Rows) {
		if len(s.ahead) == 0 {
			s.ahead = s.buffer[:min(int64(len(s.buffer)), s.spans.Rows-s.read)]
			if err := s.spans.Read(s.ahead, s.read); err != nil {
				return err
			}
			s.read += int64(len(s.ahead))
		}
		for ; len(s.ahead) > 0 && s.ahead[0].Length == format.NullRow; s.ahead = s.ahead[1:] {
			if err := writeZeros(s.to, s.rowBytes); err != nil {
				return err
			}
		}
		for ; len(s.ahead) > 0 && s.ahead[0].Length != format.NullRow; s.ahead = s.ahead[1:] {
			s.left += s.rowBytes
		}
	}
	return nil
}

func writeZeros(w io.Writer, n int64) (err error) {
	for ; n > 0 && err == nil; n -= alignment {
		_, err = w.Write(zeros[:min(n, alignment)])
	}
	return err
}
