package arrow

import (
	"fmt"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// The members of Arrow's Type union that a Tensor message can have.
const (
	intTag   = 2
	floatTag = 3
)

// axisNames is the Native of a tensor whose axes have names.
type axisNames []string

func (axisNames) FormatName() string { return "arrow-tensor" }

func (n axisNames) MoveAxes(from []int) format.Native {
	if len(from) != len(n) {
		return nil
	}
	return permuted(n, from)
}

// readTensor reads only the head of a pipe.
func readTensor(in store.Input, options format.ReadOptions) *format.File {
	m := readMessage(func(offset, n int64) []byte {
		check(options.Afford(n, "the metadata"))
		data := make([]byte, n)
		check(format.ReadFull(in, data, offset, "the tensor's header"))
		return data
	}, 0)
	t := &format.Tensor{Type: tensorElement(m.header), Shape: tensor.Shape{}}
	var names []string
	m.header.tables(2, func(axis table) {
		if len(t.Shape) == tensor.MaxRank {
			failf("the rank is past the limit of %d", tensor.MaxRank)
		}
		name := axis.vector(1, 1)
		t.Shape, names = append(t.Shape, axis.int(0, 8)), append(names, string(name[:min(len(name), 1<<16)]))
	})
	size, err := t.Shape.Bytes(t.Type)
	check(err)
	t.Native = axisNames(names)
	if !m.header.has(4) {
		damaged("the tensor has no data")
	}
	location := m.header.bytes(m.header.slot(4), 16)
	offset, length := signed(location[:8]), signed(location[8:])
	t.Data = format.Data{Source: in, Offset: m.body + offset}
	if strides := m.header.vector(3, 8); len(strides) > 0 && size > 0 {
		t.Data.Strides, size = tensorStrides(t, strides)
	}
	if offset < 0 || length < size || offset > m.end-m.body-size {
		damaged("the tensor needs %d bytes and has %d", size, min(length, m.end-m.body))
	}
	refuseMessage := func(following []byte) error {
		if len(following) >= 4 && signed(following[:4]) == -1 {
			return fmt.Errorf("more messages follow the tensor at byte %d; give each tensor as its own input", m.end)
		}
		return nil
	}
	t.Data.Source = format.CheckingEnd(in, m.end, refuseMessage)
	if !in.Piped() {
		total, err := in.Size()
		check(err)
		if t.Data.Offset+size > total {
			failf("the file is cut short: the tensor runs to byte %d of %d", t.Data.Offset+size, total)
		}
		var next [4]byte
		n, _ := in.ReadAt(next[:], m.end)
		check(refuseMessage(next[:n]))
	}
	return &format.File{Tensors: []*format.Tensor{t}}
}

func tensorElement(header table) tensor.Type {
	details := header.table(1)
	for _, t := range tensor.Types() {
		if arrowType(t) == nil {
			continue
		}
		switch header.int(0, 1) {
		case intTag:
			if t.IsInteger() && int64(t.Bits()) == details.int(0, 4) && (t.Kind() == tensor.KindInt) == (details.int(1, 1) != 0) {
				return t
			}
		case floatTag:
			if t.IsFloat() && int64(t.Size()/4) == details.int(0, 2) {
				return t
			}
		}
	}
	failf("the tensor's elements are neither integers nor floats")
	return tensor.Type{}
}

// tensorStrides gives the strides of a tensor that is not empty, nil for C order, and the bytes that they reach.
func tensorStrides(t *format.Tensor, encoded []byte) (strides []int64, reach int64) {
	if len(encoded) != 8*len(t.Shape) {
		damaged("the tensor has rank %d and %d strides", len(t.Shape), len(encoded)/8)
	}
	reach = int64(t.Type.Size())
	for axis, extent := range t.Shape {
		stride := signed(encoded[8*axis:][:8])
		if stride < 0 || stride > tensor.MaxBytes/extent {
			damaged("the tensor has a stride of %d bytes", stride)
		}
		strides, reach = append(strides, stride), reach+stride*(extent-1)
	}
	if slices.Equal(strides, t.Shape.Strides(t.Type.Size())) {
		return nil, reach
	}
	return strides, reach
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
	if arrowType(t.Type) == nil || t.Type == tensor.Bool {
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
	b.StartObject(2)
	if t.Type.IsFloat() {
		tag = floatTag
		b.PrependInt16Slot(0, int16(t.Type.Size()/4), 0)
	} else {
		b.PrependInt32Slot(0, int32(t.Type.Bits()), 0)
		b.PrependBoolSlot(1, t.Type.Kind() == tensor.KindInt, false)
	}
	element := b.EndObject()

	names := make([]string, len(t.Shape))
	if native, ok := t.Native.(axisNames); ok && len(native) == len(t.Shape) {
		names = native
	}
	axes := make([]flatbuffers.UOffsetT, len(t.Shape))
	for axis, extent := range t.Shape {
		name := b.CreateString(names[axis])
		b.StartObject(2)
		b.PrependInt64Slot(0, extent, 0)
		b.PrependUOffsetTSlot(1, name, 0)
		axes[axis] = b.EndObject()
	}
	shape, strides := b.CreateVectorOfTables(axes), int64Vector(b, t.Shape.Strides(t.Type.Size()), 1)

	b.StartObject(5)
	b.Prep(8, 16)
	b.PrependInt64(t.Bytes())
	b.PrependInt64(0)
	b.PrependStructSlot(4, b.Offset(), 0)
	b.PrependUOffsetTSlot(3, strides, 0)
	b.PrependUOffsetTSlot(2, shape, 0)
	b.PrependUOffsetTSlot(1, element, 0)
	b.PrependByteSlot(0, tag, 0)
	return finishMessage(b, tensorMessage, b.EndObject(), t.Bytes())
}
