// Package lazy holds the tensors that stages work on. A Tensor is a name, a lazy array of elements and, if it is
// quantized, lazy arrays of scales and zero points. Changing a tensor adds to the graph of lazy arrays and moves no data.
package lazy

import (
	"fmt"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/kernels/ggml"
	"github.com/tproc/tproc/tensor"
)

// Tensor holds plain values, or quantized codes with their parameters.
type Tensor struct {
	Name string
	// Data has one element for each value or code; 4-bit codes take a byte each.
	// If its type is a block type, such as GGUF's q4_k, it has one element for each block.
	Data   engine.Array
	Quant  *Quant        // nil for plain values and for block types
	Native format.Native // what the input's format wants to pass on to its writer
	// BlockedShape is the shape in values of a tensor of a block type, and nil for any other.
	BlockedShape tensor.Shape
	// CopyOnly, if set, says why tproc cannot compute on the elements. It completes "it is ...".
	CopyOnly string
	// Rescaled is set once a stage has shifted or scaled the values, so that figures of the input no longer describe them.
	Rescaled bool
	// Adapted is set once an adapter has been merged into the tensor.
	Adapted bool
	// Column is set if the tensor is a column of a table.
	Column *format.Column
	// Coordinate means what it does in format.Tensor.
	Coordinate bool
	// Sources is set for a placeholder. It has the stored tensors that the stages need to make the real one.
	Sources []*format.Tensor

	packed *packedCodes
	lists  *lists // set if the tensor is an irregular column whose values can be read
	moves  Moves

	axes            []format.Axis
	changedAxes     axisSet
	wasCast         bool
	padding         []float64
	withInputValues engine.Array // equals Data for as long as its values are those of the input
	asStored        engine.Array // equals Data for as long as that is rows of the Column, with nothing else changed
}

// Quant says what codes stand for: (code - zero point) * scale, with one scale and zero point for each block.
type Quant struct {
	Block     tensor.Shape // has the tensor's rank, and no extent larger than the tensor's
	Scale     engine.Array // a float for each block
	ZeroPoint engine.Array // a code for each block; nil means all zero
	Packed    bool         // 4-bit codes are to be stored two to a byte
	Given     bool         // the user supplied the parameters, so an output may leave them out
	Measured  bool         // this run measures the parameters, on this tensor alone
	Scheme    string       // names the checkpoint layout that the codes were made for or read from, if any
	// Checkpoint says how that layout stores the tensor. Read it through Tensor.Checkpoint.
	Checkpoint *Checkpoint
	// SpansRows and Listed mean what they do in format.Quant.
	SpansRows bool
	Listed    format.ListedParameters
}

// Type is the type of the values or codes, as users see it. Codes of a lookup type show as their bit patterns.
func (t *Tensor) Type() tensor.Type { return t.Data.Type().Patterns() }

// Shape counts values or codes, even in a block type.
func (t *Tensor) Shape() tensor.Shape {
	if t.hasBlockType() {
		return t.BlockedShape
	}
	return t.Data.Shape()
}

func (t *Tensor) hasBlockType() bool { return t.Data.Type().BlockValues() > 1 }

// Quantized reports whether the elements are codes.
func (t *Tensor) Quantized() bool { return t.Quant != nil || t.hasBlockType() }

// DecodeOnly reports that the codes have a lookup type. tproc can decode such codes, or copy them in the layout
// that Quant.Scheme names, but has no other way to store them.
func (t *Tensor) DecodeOnly() bool { return t.Data.Type().Kind() == tensor.KindLookup }

// Quantization describes for the user what the codes stand for. It is empty for plain values.
func (t *Tensor) Quantization() string {
	q := t.Quant
	switch {
	case t.hasBlockType():
		return fmt.Sprintf("blocks of %d values in %d bytes", t.Type().BlockValues(), t.Type().Size())
	case q == nil:
		return t.CopyOnly
	}
	text := "one scale"
	if q.ZeroPoint != nil {
		text += " and zero point"
	}
	if q.Scale.Shape().Count() != 1 {
		text += fmt.Sprintf(" per %v", q.Block)
	}
	if q.Packed {
		text += ", packed"
	}
	if t.Checkpoint() != nil {
		text = q.Scheme + ", " + text
	}
	return text
}

// Copy gives a tensor that shares t's lazy arrays, and that can be changed without changing t.
func (t *Tensor) Copy() *Tensor {
	clone := *t
	if t.Quant != nil {
		clone.Quant = new(*t.Quant)
	}
	return &clone
}

// SetValues makes t hold plain values.
func (t *Tensor) SetValues(values engine.Array) {
	t.Data = values
	t.Quant = nil
	t.BlockedShape = nil
}

// Values gives the numbers that t stands for: its elements, or the float32 values of its codes.
func (t *Tensor) Values() (engine.Array, error) {
	if err := t.Irregular(); err != nil {
		return nil, err
	}
	if codec, ok := ggml.Lookup(t.Type()); ok {
		return t.decodeBlocks(codec), nil
	}
	switch {
	case t.Type() == tensor.Opaque("|V1", 1):
		return nil, fmt.Errorf("the file does not say which one-byte type V1 is; set the input's dtype, such as %v", tensor.Float8E4M3)
	case !t.Type().IsNumeric():
		return nil, fmt.Errorf("elements of type %q can be copied, but not computed on", t.Type())
	case t.Quant == nil:
		return t.Data, nil
	}
	return engine.MapBlocks(Decode(t.Data), engine.Blockwise[float32]{
		Block: t.Quant.Block, First: t.Quant.Scale, Second: t.Quant.ZeroPoint, To: tensor.Float32,
		Kernel: func(dst []byte, codes, scale, zero []float32, group int) int {
			kernels.Dequantize(tensor.As[float32](dst), codes, scale, zero, group)
			return -1
		},
	}), nil
}

func (t *Tensor) decodeBlocks(codec ggml.Codec) engine.Array {
	perBlock := int64(t.Type().BlockValues())
	values := engine.Regroup(t.Data, engine.Regrouping{
		In: 1, Out: perBlock, To: tensor.Float32, Length: t.Data.Shape().Last() * perBlock,
		Kernel: func(dst, src []byte, _, _ int) int {
			codec.Decode(tensor.As[float32](dst), src)
			return -1
		},
	})
	// The blocks are one long row if the tensor's own rows do not fill them.
	return engine.Reshape(values, t.BlockedShape)
}

// Decode turns an array of a lookup type into float32 values. It returns any other array as it is.
func Decode(a engine.Array) engine.Array {
	table := a.Type().LookupTable()
	if table == nil {
		return a
	}
	return engine.Map(a, tensor.Float32, func(dst, src []byte) int {
		values := tensor.As[float32](dst)
		if len(table) == 16 { // fits a vector register
			kernels.Lookup(values, src, (*[16]float32)(table))
			return -1
		}
		for i, pattern := range src {
			values[i] = table[pattern]
		}
		return -1
	}, nil)
}

// ScaleCount is the number of scales, or 0 for a tensor without any.
func (t *Tensor) ScaleCount() int64 {
	if t.Quant == nil {
		return 0
	}
	return t.Quant.Scale.Shape().Count()
}

// CheckEmptyScales refuses an operation that gave an empty tensor a huge number of scales, where it had only
// before. A shape like [0, 1<<40] costs its file nothing, so a tiny input could otherwise fill the disk.
func (t *Tensor) CheckEmptyScales(before int64) error {
	if t.Shape().Count() > 0 || t.ScaleCount() <= max(before, tensor.MaxForEmpty) {
		return nil
	}
	return fmt.Errorf("shape %v has no elements and would get %d scales, past the limit of %d; "+
		"use fewer scales, or leave the tensor out",
		t.Shape(), t.ScaleCount(), tensor.MaxForEmpty)
}

// CheckComputable refuses a copy-only tensor.
func (t *Tensor) CheckComputable() error {
	if t.CopyOnly != "" {
		return fmt.Errorf("it is %s", t.CopyOnly)
	}
	return nil
}
