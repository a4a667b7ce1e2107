package format

import (
	"errors"
	"io"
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
var ErrTooIrregular = errors.New("only whole rows may be null, and only their first axis may differ in length")

// Span is the items [Start, Start+Length) that make up one row.
type Span struct{ Start, Length int64 }

// NullRow is the Length of a row that is null.
const NullRow = -1

// SpanBytes is the size of a stored Span: two little-endian int64s.
const SpanBytes = 16

// Spans has a Span for each row of a column. It is stored as an int64 tensor of shape [Rows, 2] would be.
type Spans struct {
	Rows   int64
	Source io.ReaderAt // allows concurrent reads
}

// Read fills dst with the spans of the rows from first on.
func (s Spans) Read(dst []Span, first int64) error {
	return ReadFull(s.Source, BytesOf(dst), first*SpanBytes, "the lengths of its rows")
}

// BytesOf gives some spans as they are stored, without copying.
func BytesOf(spans []Span) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(spans))), len(spans)*SpanBytes)
}
