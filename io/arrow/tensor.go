package arrow

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/io/tables"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// This file reads and writes a Tensor message, which is a format of its own and has no table.

// axisNames is the Native of a tensor whose axes have names.
type axisNames []string

func (axisNames) FormatName() string { return "arrow-tensor" }

func (n axisNames) MoveAxes(from []int) format.Native {
	if len(from) != len(n) {
		return nil
	}
	return tables.Permuted(n, from)
}

// readTensor reads only the metadata, so that a pipe can stream the data.
func readTensor(in store.Input, options format.ReadOptions) (*format.File, error) {
	fetch := func(offset, n int64) ([]byte, error) {
		if err := options.Afford(n, "the metadata"); err != nil {
			return nil, err
		}
		data := make([]byte, n)
		return data, format.ReadFull(in, data, offset, "the tensor's header")
	}
	m, err := readMessage(fetch, 0, &flatbuffer{})
	if err != nil {
		return nil, err
	}
	if m.kind != tensorTag {
		return nil, errInputChanged
	}
	t, size, err := parseTensor(m)
	if err := cmp.Or(m.header.err, err); err != nil {
		return nil, err
	}
	refuseMessage := func(following []byte) error {
		if len(following) >= 4 && integers.Signed(following[:4]) == continuationMarker {
			return fmt.Errorf("more messages follow the tensor at byte %d; give each tensor as its own input", m.end)
		}
		return nil
	}
	if !in.Piped() {
		total, err := in.Size()
		if err != nil {
			return nil, err
		}
		if t.Data.Offset+size > total {
			return nil, fmt.Errorf("the file is cut short: the tensor runs to byte %d of %d", t.Data.Offset+size, total)
		}
	}
	if t.Data.Source, err = format.CheckTrailing(in, m.end, refuseMessage); err != nil {
		return nil, err
	}
	return &format.File{Tensors: []*format.Tensor{t}}, nil
}

// parseTensor describes the tensor of a message, and gives how many bytes its data spans.
func parseTensor(m message) (t *format.Tensor, size int64, err error) {
	t = &format.Tensor{Type: tensorElement(m.header), Shape: tensor.Shape{}}
	if t.Type.IsZero() {
		return nil, 0, errors.New("the tensor's elements are neither integers nor floats")
	}
	var names axisNames
	for axis := range m.header.tables(tensorShapeSlot) {
		if len(t.Shape) == tensor.MaxRank {
			return nil, 0, fmt.Errorf("the rank is past the limit of %d", tensor.MaxRank)
		}
		name := axis.text(axisNameSlot)
		names = append(names, string(name[:min(len(name), 1<<16)]))
		t.Shape = append(t.Shape, axis.int64(axisSizeSlot))
	}
	t.Native = names
	if size, err = t.Shape.Bytes(t.Type); err != nil {
		return nil, 0, err
	}
	location := m.header.inline(tensorDataSlot, rangeBytes)
	if location == nil {
		return nil, 0, tables.Damaged("the tensor has no data")
	}
	offset, length := integers.Signed(location[:8]), integers.Signed(location[8:])
	t.Data.Offset = m.body + offset
	if strides := m.header.vector(tensorStridesSlot, 8); len(strides) > 0 && size > 0 {
		if t.Data.Strides, size, err = tensorStrides(t, strides); err != nil {
			return nil, 0, err
		}
	}
	if offset < 0 || length < size || offset > m.end-m.body-size {
		return nil, 0, tables.Damaged("the tensor needs %d bytes and has %d", size, min(length, m.end-m.body))
	}
	return t, size, nil
}

// precision gives the value of Arrow's Precision for a float type: 0 for half, 1 for single and 2 for double.
func precision(t tensor.Type) int64 { return int64(t.Size() / 4) }

// tensorElement gives the zero Type if the elements are neither integers nor floats.
func tensorElement(header flatTable) tensor.Type {
	tag := header.int8(tensorTypeTagSlot)
	details := header.table(tensorTypeSlot)
	for _, t := range tensor.Types() {
		switch {
		case tables.ArrowType(t) == nil:
		case tag == intTag && t.IsInteger():
			if int64(t.Bits()) == details.int32(intBitWidthSlot) && (t.Kind() == tensor.KindInt) == details.bool(intIsSignedSlot) {
				return t
			}
		case tag == floatTag && t.IsFloat():
			if precision(t) == details.int16(floatPrecisionSlot) {
				return t
			}
		}
	}
	return tensor.Type{}
}

// tensorStrides decodes the strides of a tensor that is not empty, and gives how many bytes they span. They are nil for C order.
func tensorStrides(t *format.Tensor, encoded []byte) (strides []int64, size int64, err error) {
	if len(encoded) != 8*len(t.Shape) {
		return nil, 0, tables.Damaged("the tensor has rank %d and %d strides", len(t.Shape), len(encoded)/8)
	}
	size = int64(t.Type.Size())
	for axis, extent := range t.Shape {
		stride := integers.Signed(encoded[8*axis:][:8])
		if stride < 0 || stride > tensor.MaxBytes/extent {
			return nil, 0, tables.Damaged("the tensor has a stride of %d bytes", stride)
		}
		strides = append(strides, stride)
		size += stride * (extent - 1)
	}
	if slices.Equal(strides, t.Shape.Strides(t.Type.Size())) {
		return nil, size, nil
	}
	return strides, size, nil
}

func planTensor(file *format.File, options format.WriteOptions) (*format.Layout, error) {
	const name = "arrow-tensor"
	t, err := file.OnlyTensor(name)
	if err != nil {
		return nil, err
	}
	if err := options.Uncompressed(name); err != nil {
		return nil, err
	}
	if tables.ArrowType(t.Type) == nil || t.Type == tensor.Bool {
		return nil, fmt.Errorf("%s cannot hold %v; cast it, or write arrow", name, t.Type)
	}
	var pieces format.Pieces
	pieces.Add(frame(encodeTensor(t), 0))
	pieces.AddTensor(t)
	return pieces.Layout(), nil
}

func encodeTensor(t *format.Tensor) []byte {
	b := flatbuffers.NewBuilder(256)
	tag := byte(intTag)
	b.StartObject(intIsSignedSlot + 1)
	if t.Type.IsFloat() {
		tag = floatTag
		b.PrependInt16Slot(floatPrecisionSlot, int16(precision(t.Type)), 0)
	} else {
		b.PrependInt32Slot(intBitWidthSlot, int32(t.Type.Bits()), 0)
		b.PrependBoolSlot(intIsSignedSlot, t.Type.Kind() == tensor.KindInt, false)
	}
	element := b.EndObject()

	names := make([]string, len(t.Shape))
	if native, ok := t.Native.(axisNames); ok && len(native) == len(t.Shape) {
		names = native
	}
	axes := make([]flatbuffers.UOffsetT, len(t.Shape))
	for axis, extent := range t.Shape {
		name := b.CreateString(names[axis])
		b.StartObject(axisNameSlot + 1)
		b.PrependInt64Slot(axisSizeSlot, extent, 0)
		b.PrependUOffsetTSlot(axisNameSlot, name, 0)
		axes[axis] = b.EndObject()
	}
	shape := b.CreateVectorOfTables(axes)
	strides := int64Vector(b, t.Shape.Strides(t.Type.Size()), 8)

	b.StartObject(tensorDataSlot + 1)
	b.Prep(8, rangeBytes) // a builder works backwards, so the length comes before the offset
	b.PrependInt64(t.Bytes())
	b.PrependInt64(0)
	b.PrependStructSlot(tensorDataSlot, b.Offset(), 0)
	b.PrependUOffsetTSlot(tensorStridesSlot, strides, 0)
	b.PrependUOffsetTSlot(tensorShapeSlot, shape, 0)
	b.PrependUOffsetTSlot(tensorTypeSlot, element, 0)
	b.PrependByteSlot(tensorTypeTagSlot, tag, 0)
	return finishMessage(b, tensorTag, b.EndObject(), t.Bytes())
}
