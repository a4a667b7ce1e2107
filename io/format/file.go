// Package format is what the file formats share: how they describe a file's tensors,
// and how they ask for the bytes of the tensors that they write. Formats compute nothing.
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
	// Held is the memory that the description takes beyond its tensors, such as a schema and a list of batches.
	Held int64
	// Following are the files that come after this one in the same input, under ReadOptions.Joining.
	Following []*File
	// Close, if set, releases what reading the tensors holds, such as decompressors and spills.
	Close func() error
}

// Pair is one entry of text metadata.
type Pair struct{ Key, Value string }

// Native is a format's own part of a File or Tensor, which a writer of another format ignores.
type Native interface {
	// FormatName names the format that made the value.
	FormatName() string
}

// Tensor is a tensor as a file stores it.
type Tensor struct {
	// Name is empty in formats that hold one nameless tensor. A writer never gets an empty name.
	Name string
	// Type is never Int4, Uint4 or Bit: Quant says what such bytes hold.
	Type   tensor.Type
	Shape  tensor.Shape
	Quant  *Quant
	Native Native  // follows the tensor through all stages, whatever becomes of its name, type and shape
	Data   Data    // set by readers; writers use a Filler
	Column *Column // set if the tensor was read from a table
}

// Bytes is the size of the tensor's elements in C order. Readers have checked it with Shape.Bytes.
func (t *Tensor) Bytes() int64 {
	return t.Shape.Count() / int64(t.Type.BlockValues()) * int64(t.Type.Size())
}

// Data says where a tensor's elements are.
type Data struct {
	// Source takes concurrent reads. It is the Input itself wherever the bytes lie there as they are.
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

// Quant says what a tensor's codes stand for: (code - zero point) * scale, with one pair a block.
type Quant struct {
	Code   tensor.Type  // Int4 and Uint4 too
	Packed bool         // two codes a Uint8 along the last axis, low nibble first, rows padded to a byte
	Shape  tensor.Shape // counted in codes; differs from the tensor's only if Packed
	Block  tensor.Shape // has the rank of Shape
	// Scale is a float tensor of shape Shape.Grid(Block); Float32, except in checkpoint layouts.
	Scale *Tensor
	// ZeroPoint has Scale's shape and the type Code.Container(). Nil means all zero.
	ZeroPoint *Tensor
	// Scheme names the checkpoint layout that the tensor follows; empty for tproc's own.
	Scheme string
	// SpansRows is set if a block would cover several rows. With one row, Block cannot show that,
	// and a table must store the parameters as its dataset's other files do.
	SpansRows bool
	// Listed is set if the header lists the parameters. By it a join tells that its files have the same ones.
	Listed ListedParameters
}

// ListedParameters is the text of parameters that a header holds.
type ListedParameters struct{ Scales, ZeroPoints string }
