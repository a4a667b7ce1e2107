// Package format is what the file formats share. A format's reader describes a file's tensors and where their bytes are
// (File, Tensor, Data). Its writer lays out a file (Layout) and asks a Filler for the tensors' bytes. Formats compute
// nothing.
//
// Pieces does most of the work of writing a format whose tensors lie in the file as they are. ReadOptions.OpenChunks and
// Filler.StreamBox serve a format that stores encoded chunks; formattest.Chunked is a small example.
package format

import (
	"io"

	"github.com/tproc/tproc/tensor"
)

// File describes the contents of one file, read or about to be written.
type File struct {
	Tensors  []*Tensor
	Metadata []Pair // text metadata, in file order
	Table    *Table // set if the tensors are columns
	Native   Native // what only the format that read the file understands
	// Held is the bytes of memory that the description takes beyond its tensors, for things such as a schema and a list of
	// batches.
	Held int64
	// Notice, if set, tells the user of something that the file holds and the description leaves out.
	Notice string
	// Following holds the files that come after this one in the same input, if ReadOptions.Joining is set.
	Following []*File
	// Close, if set, releases what reading the tensors holds, such as decompressors and spills.
	Close func() error
}

// Pair is one entry of text metadata.
type Pair struct{ Key, Value string }

// Native is information about a File or Tensor that only one format understands. Writers of other formats ignore it.
type Native interface {
	// FormatName names the format that made the value.
	FormatName() string
}

// Tensor is a tensor as a file stores it.
type Tensor struct {
	// Name is empty in single-tensor formats. A writer never gets an empty name.
	Name string
	// Type is never Int4, Uint4 or Bit: Quant says what such bytes hold.
	Type   tensor.Type
	Shape  tensor.Shape
	Quant  *Quant
	Native Native  // follows the tensor through all stages, whatever becomes of its name, type and shape
	Data   Data    // set by readers; writers use a Filler
	Column *Column // set if the tensor was read from a table
	// Axes is nil, or has an entry for each axis.
	Axes []Axis
	// Coordinate is set for a tensor that only labels the axes of others, as the times of some measurements do.
	Coordinate bool
	Changes    Changes // set for writers
	// CopyOf is set for a writer of tables if the tensor is, but for its name, the column of this name in the Table's sources.
	CopyOf string
	// Spans is set for a writer of tables if the tensor is the Items of a ragged column. Each row's items then start
	// where those of the row before end, and the first row's at 0. That holds for the Start of a null row too.
	Spans *Spans
}

// Bytes is the size of the tensor's elements in C order. Readers have checked it with Shape.Bytes.
func (t *Tensor) Bytes() int64 {
	return t.Shape.Count() / int64(t.Type.BlockValues()) * int64(t.Type.Size())
}

// RowCount is the number of rows that the tensor has as a column. It must not be a scalar.
func (t *Tensor) RowCount() int64 {
	if t.Spans != nil {
		return t.Spans.Rows
	}
	return t.Shape[0]
}

// Data says where a tensor's elements are.
type Data struct {
	// Source must allow concurrent reads. If the bytes lie in the Input as they are, it should be the Input itself, which
	// the engine can then map. ReadOptions.OpenChunks gives the Source for encoded data.
	Source  io.ReaderAt
	Offset  int64   // of the first element
	Strides []int64 // in bytes; nil means C order
	Swap    int     // for big-endian data, the width of the words whose bytes are reversed
	Check   *Check
}

// Check is a CRC-32 (IEEE) that a range of Data.Source must have. A run that uses the tensor verifies it.
type Check struct {
	Offset, Length int64
	CRC            uint32
	Mismatch       error // what to report if it differs
}

// Quant says what a quantized tensor's elements, its codes, stand for: (code - zero point) * scale. Each block of codes
// has its own scale and zero point, which together are called the parameters.
type Quant struct {
	Code   tensor.Type  // Int4 and Uint4 too
	Packed bool         // two codes in each Uint8 along the last axis, low nibble first, rows padded to a byte
	Shape  tensor.Shape // counted in codes; differs from the tensor's only if Packed
	Block  tensor.Shape // has the rank of Shape
	// Scale is a float tensor of shape Shape.Grid(Block); Float32, except in checkpoint layouts.
	Scale *Tensor
	// ZeroPoint has Scale's shape and the type Code.Container(). Nil means all zero.
	ZeroPoint *Tensor
	// Scheme names the checkpoint layout that the tensor follows; empty for tproc's own.
	Scheme string
	// SpansRows is set if a block would cover several rows. Block cannot show that for a tensor of one row, and a table
	// with one row must still store its parameters in the same way as the other files of its dataset.
	SpansRows bool
	// Listed is set if the parameters are written out in the header. A join compares it to tell whether its files have the
	// same ones.
	Listed ListedParameters
}

// ListedParameters is the text of parameters that a header holds.
type ListedParameters struct{ Scales, ZeroPoints string }

// VariesByRow reports whether each row has its own parameters, which a table then stores as columns.
// Packed codes of rank 1 do not, since each row of the column holds two of them.
func (q *Quant) VariesByRow() bool {
	if len(q.Block) == 0 || q.SpansRows && q.Shape[0] <= 1 {
		return false
	}
	return q.Block[0] == 1 && (!q.Packed || len(q.Block) > 1)
}
