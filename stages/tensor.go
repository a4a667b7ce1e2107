package stages

import (
	"fmt"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/kernels/ggml"
	"github.com/tproc/tproc/tensor"
)

// File is the tensors of one input on their way through the stages.
type File struct {
	Tensors []*Tensor
	// Rows is set if the tensors are the columns of a table. It says which of the table's rows they hold.
	Rows *tensor.Range
	// OtherColumns are the table's columns that are not tensors.
	OtherColumns []OtherColumn
	// CopiesStructs is set if the struct columns among those are written as they are, so that their members cannot change.
	CopiesStructs bool
	// RowsMixedBy names the first stage after which axis 0 of some column no longer ran over the rows.
	RowsMixedBy string
	// RowsPartedBy names the first stage that, from then on, picked rows of only some columns.
	RowsPartedBy string
	// Sidecar is where the parameters of a lone tensor were looked for, if anywhere.
	Sidecar string
	// BlockTypes gives the type that a GGUF scheme chooses for each tensor that it changes.
	BlockTypes func(scheme Scheme) (map[string]tensor.Type, error)
	// KeepsType, if set, reports that llama.cpp needs a tensor in the type that it has.
	KeepsType func(t *Tensor) bool
	// Notice, if set, takes what the user should know.
	Notice func(text string)

	otherColumns map[string]*OtherColumn   // by ReadAs
	excerpt      bool                      // the tensors are some of several
	usual        map[*Quantize]tensor.Type // the UsualFloat that each scheme found
}

// Tensor is plain values, or codes with their parameters.
type Tensor struct {
	Name string
	// Data has one element for each value or code, 4-bit codes too. In a block type it has one for each block.
	Data   engine.Array
	Quant  *Quant
	Native format.Native
	// BlockedShape is the shape of a tensor of a block type, counted in values.
	BlockedShape tensor.Shape
	// Sealed, if set, says why the elements can only be copied, as in "apart from its scales".
	Sealed string
	// Column is set if the tensor is a column of a table.
	Column *format.Column
}

// Quant says what codes stand for: (code - zero point) * scale, with one pair a block.
type Quant struct {
	Block     tensor.Shape // has the tensor's rank, and no extent past the tensor's
	Scale     engine.Array // a float for each block
	ZeroPoint engine.Array // a code for each block; nil means all zero
	Packed    bool         // 4-bit codes are to be stored two a byte
	Given     bool         // the user gave the parameters, and so has them
	Scheme    Scheme       // the checkpoint layout that the tensor follows, if any
	// Checkpoint says how that layout stores it; see Tensor.Parts.
	Checkpoint *Checkpoint
	// SpansRows and Listed are those of format.Quant.
	SpansRows bool
	Listed    format.ListedParameters
}

// Type is that of the values or codes.
func (t *Tensor) Type() tensor.Type { return t.Data.Type() }

// Shape counts values or codes.
func (t *Tensor) Shape() tensor.Shape {
	if t.inBlocks() {
		return t.BlockedShape
	}
	return t.Data.Shape()
}

func (t *Tensor) inBlocks() bool { return t.Type().BlockValues() > 1 }

// Quantized reports whether the elements are codes.
func (t *Tensor) Quantized() bool { return t.Quant != nil || t.inBlocks() }

// Quantization describes what the codes stand for; it is empty for plain values.
func (t *Tensor) Quantization() string {
	q := t.Quant
	switch {
	case t.inBlocks():
		return fmt.Sprintf("blocks of %d values in %d bytes", t.Type().BlockValues(), t.Type().Size())
	case q == nil:
		return t.Sealed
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
		text = string(q.Scheme) + ", " + text
	}
	return text
}

// SetValues makes t hold plain values.
func (t *Tensor) SetValues(values engine.Array) { t.Data, t.Quant, t.BlockedShape = values, nil, nil }

// Values gives the numbers that t stands for: its elements, or the float32 values of its codes.
func (t *Tensor) Values() (engine.Array, error) {
	if err := t.Irregular(); err != nil {
		return nil, err
	}
	if codec, ok := ggml.Lookup(t.Type()); ok {
		return decodeBlocks(t, codec), nil
	}
	switch {
	case t.Type() == tensor.Opaque("|V1", 1):
		return nil, fmt.Errorf("the file does not say which one-byte type V1 is; set the input's dtype, such as %v", tensor.Float8E4M3)
	case !t.Type().IsNumeric():
		return nil, fmt.Errorf("elements of type %q can be copied, but not computed on", t.Type())
	case t.Quant == nil:
		return t.Data, nil
	}
	return engine.MapBlocks(t.numbers(), engine.Blockwise[float32]{
		Block: t.Quant.Block, First: t.Quant.Scale, Second: t.Quant.ZeroPoint, To: tensor.Float32,
		Kernel: func(dst []byte, codes, scale, zero []float32, group int) int {
			kernels.Dequantize(tensor.As[float32](dst), codes, scale, zero, group)
			return -1
		},
	}), nil
}

// withAxis gives a scalar the one axis that packing needs.
func withAxis(a engine.Array) engine.Array {
	if len(a.Shape()) == 0 {
		return engine.Reshape(a, tensor.Shape{1})
	}
	return a
}

func lastExtent(shape tensor.Shape) int64 { return shape[len(shape)-1] }
