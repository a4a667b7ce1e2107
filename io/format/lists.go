package format

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"unsafe"
)

// Ragged is a column whose rows differ in length along their first axis, or are null.
type Ragged struct {
	// Items holds the items of all the rows along axis 0. Its other axes are those of an item, and have no nulls.
	// In a column of one number a row, that number is the row's one item. Some items may belong to no row.
	Items *Tensor
	Spans Spans
}

// ErrTooIrregular says that a column has a null inside a row, or items that differ in shape.
var ErrTooIrregular = errors.New(
	"only whole rows may be null, unless nan_to_num has replaced null floats first, and only their first axis may differ in length")

// Span is the items [Start, Start+Length) that make up one row.
type Span struct{ Start, Length int64 }

// End is the item after the row's last.
func (s Span) End() int64 { return s.Start + max(s.Length, 0) }

// NullRow is the Length of a row that is null.
const NullRow = -1

// SpanBytes is the size of a stored Span: two little-endian int64s.
const SpanBytes = 16

// Spans has a Span for each row of a column. It is stored as an int64 tensor of shape [Rows, 2] would be.
type Spans struct {
	Rows   int64
	Source io.ReaderAt // allows concurrent reads
	// These are set for a writer, and describe the whole column even if the file gets only some of its rows.
	// Uneven says that a length which the input's type fixed no longer holds for every row, as after a join.
	Uneven, HasNulls bool
}

// ComputedSpans gives spans that are not stored. fill gets a buffer for the rows from first on, from many goroutines.
func ComputedSpans(rows int64, fill func(dst []Span, first int64) error) Spans {
	return Spans{Rows: rows, Source: spanFunc(fill)}
}

type spanFunc func(dst []Span, first int64) error

func (fill spanFunc) ReadAt(p []byte, offset int64) (done int, err error) {
	block := spanBlocks.Get().(*spanBlock)
	defer spanBlocks.Put(block)
	for done < len(p) {
		at := offset + int64(done)
		spans := block[:min(len(block), (int(at%SpanBytes)+len(p)-done+SpanBytes-1)/SpanBytes)]
		if err := fill(spans, at/SpanBytes); err != nil {
			return done, err
		}
		done += copy(p[done:], BytesOf(spans)[at%SpanBytes:])
	}
	return done, nil
}

type spanBlock [4096]Span

var spanBlocks = sync.Pool{New: func() any { return new(spanBlock) }}

// Each shows visit all the spans in order, a block at a time. visit may change a block, and must not keep it.
func (s Spans) Each(ctx context.Context, visit func(block []Span, first int64) error) error {
	block := spanBlocks.Get().(*spanBlock)
	defer spanBlocks.Put(block)
	for first := int64(0); first < s.Rows; first += int64(len(block)) {
		spans := block[:min(int64(len(block)), s.Rows-first)]
		if err := cmp.Or(ctx.Err(), s.Read(spans, first)); err != nil {
			return err
		}
		if err := visit(spans, first); err != nil {
			return err
		}
	}
	return nil
}

// Section gives the spans of count rows from first on, with shift added to each Start.
func (s Spans) Section(first, count, shift int64) Spans {
	section := s
	section.Rows = count
	if shift == 0 {
		section.Source = io.NewSectionReader(s.Source, first*SpanBytes, count*SpanBytes)
		return section
	}
	section.Source = spanFunc(func(dst []Span, row int64) error {
		err := s.Read(dst, first+row)
		for i := range dst {
			dst[i].Start += shift
		}
		return err
	})
	return section
}

// At gives the span of one row.
func (s Spans) At(row int64) (Span, error) {
	var one [1]Span
	err := s.Read(one[:], row)
	return one[0], err
}

// Items gives the items [start, end) that count rows from first on hold. The spans must be consecutive.
func (s Spans) Items(first, count int64) (start, end int64, err error) {
	if count == 0 {
		return 0, 0, nil
	}
	low, lowErr := s.At(first)
	high, highErr := s.At(first + count - 1)
	return low.Start, high.End(), cmp.Or(lowErr, highErr)
}

// Read fills dst with the spans of the rows from first on.
func (s Spans) Read(dst []Span, first int64) error {
	return ReadFull(s.Source, BytesOf(dst), first*SpanBytes, "the lengths of its rows")
}

// BytesOf gives some spans as they are stored, without copying.
func BytesOf(spans []Span) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(spans))), len(spans)*SpanBytes)
}
