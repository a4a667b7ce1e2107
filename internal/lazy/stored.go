package lazy

import (
	"strings"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// FromStored gives the lazy tensor for one that a format has read, without its name.
// Remote says that the bytes are in an object store, where short reads are costly.
func FromStored(stored *format.Tensor, remote bool) *Tensor {
	if c := stored.Column; c != nil && c.Irregular != "" {
		t := NewIrregular(*c, stored.Type, stored.Shape)
		t.Native = stored.Native
		return t
	}
	t := &Tensor{Data: ArrayOf(stored, remote), Native: stored.Native, Column: stored.Column, Coordinate: stored.Coordinate, axes: stored.Axes}
	defer func() { t.withInputValues = t.Data }()
	if stored.Column != nil && stored.Quant == nil {
		t.asStored = t.Data
	}
	if stored.Type.BlockValues() > 1 {
		t.BlockedShape = stored.Shape
	}
	q := stored.Quant
	if q == nil {
		return t
	}
	if q.Packed {
		t.Unpack(q.Code, q.Shape)
	} else {
		t.Data = engine.Retype(t.Data, q.Code)
	}
	t.Quant = QuantOf(q, remote)
	return t
}

// ArrayOf gives the elements of a stored tensor. For a block type, each element is a block.
func ArrayOf(t *format.Tensor, remote bool) engine.Array {
	shape := t.Shape
	if values := int64(t.Type.BlockValues()); values > 1 {
		if last := len(shape) - 1; last >= 0 && shape[last]%values == 0 {
			shape = append(shape[:last:last], shape[last]/values)
		} else {
			shape = tensor.Shape{shape.Count() / values}
		}
	}
	return engine.Stored(t.Type, shape, t.Data, remote)
}

// QuantOf gives the lazy form of stored quantization parameters.
func QuantOf(q *format.Quant, remote bool) *Quant {
	block := q.Block.Clone()
	for axis, extent := range q.Shape {
		block[axis] = min(block[axis], max(extent, 1))
	}
	quant := &Quant{Block: block, Scale: ArrayOf(q.Scale, remote), Packed: q.Packed, SpansRows: q.SpansRows, Listed: q.Listed}
	if q.ZeroPoint != nil {
		quant.ZeroPoint = ArrayOf(q.ZeroPoint, remote)
	}
	return quant
}

// StoredBytes is the size of t in a file, with its quantization parameters.
func (t *Tensor) StoredBytes() (size int64) {
	if arrays := t.StoredArrays(); arrays != nil {
		for _, array := range arrays {
			size += engine.Bytes(array.Data)
		}
		return size
	}
	q := t.Quant
	size = engine.Bytes(t.Data)
	if t.Type().Packable() && (q == nil || q.Packed) {
		size = engine.Bytes(t.PackedCodes())
	}
	if q != nil {
		size += engine.Bytes(q.Scale)
	}
	if q != nil && q.ZeroPoint != nil {
		size += engine.Bytes(q.ZeroPoint)
	}
	return size
}

// Checkpoint says how a model runtime's layout stores a quantized tensor: as several tensors with related names.
type Checkpoint struct {
	// Codes is the Data that this describes. A stage that moves the codes replaces Data, and so leaves the layout.
	Codes engine.Array
	// New is set if a stage made the codes, and clear if they were read from a checkpoint.
	New bool
	// Runtime names the only programs that need to load new codes. It is empty for all.
	Runtime string
	// NameEnding is how the tensor's name must end for a reader to recognize the layout. It is empty if any name will do.
	NameEnding string
	// Arrays gives what is stored for the tensor, the codes first.
	Arrays func(t *Tensor) []StoredArray
}

// StoredArray is one of the tensors that a checkpoint stores for a quantized tensor.
type StoredArray struct {
	Suffix string // added to the quantized tensor's name
	Data   engine.Array
}

// Checkpoint is nil unless t is still in a model runtime's layout.
func (t *Tensor) Checkpoint() *Checkpoint {
	layout := t.layoutOfCodes()
	if layout == nil || !strings.HasSuffix(t.Name, layout.NameEnding) {
		return nil
	}
	return layout
}

// layoutOfCodes is Checkpoint whatever t's name, which a later stage may still change.
func (t *Tensor) layoutOfCodes() *Checkpoint {
	if t.Quant == nil || t.Quant.Checkpoint == nil || t.Quant.Checkpoint.Codes != t.Data {
		return nil
	}
	return t.Quant.Checkpoint
}

// HasNewLayout reports whether a stage has put t's codes in a model runtime's layout, whatever its name.
func (t *Tensor) HasNewLayout() bool {
	layout := t.layoutOfCodes()
	return layout != nil && layout.New
}

// StoredArrays gives what t's checkpoint layout stores for it, the codes first, or nil if it has no such layout.
func (t *Tensor) StoredArrays() []StoredArray {
	if c := t.Checkpoint(); c != nil {
		return c.Arrays(t)
	}
	return nil
}
