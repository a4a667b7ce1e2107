package vectors

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

const fbinHeaderBytes = 8

// Fbin is the format of .fbin files and their relatives: the number of rows and the number of values per row (the dim),
// each as a uint32, followed by the elements.
var Fbin = format.Format{
	Name: "fbin", Extensions: []string{".fbin", ".ibin", ".u8bin", ".i8bin"}, SingleTensor: true,
	Read: readFbin, Plan: planFbin,
}

var fbinFamily = family{"fbin", []member{
	{".fbin", &tensor.Float32}, {".ibin", &tensor.Int32}, {".u8bin", &tensor.Uint8}, {".i8bin", &tensor.Int8},
}}

func readFbin(_ context.Context, in store.Input, options format.ReadOptions) (*format.File, error) {
	var header [fbinHeaderBytes]byte
	if err := format.ReadFull(in, header[:], 0, "the fbin header"); err != nil {
		return nil, err
	}
	t := &format.Tensor{
		Type:  fbinFamily.readType(in.Name(), options.Type),
		Shape: tensor.Shape{int64(binary.LittleEndian.Uint32(header[:])), int64(binary.LittleEndian.Uint32(header[4:]))},
	}
	need, err := t.Shape.Bytes(t.Type)
	if err != nil {
		return nil, err
	}
	t.Data = format.Data{Source: format.EndingAt(in, fbinHeaderBytes+need), Offset: fbinHeaderBytes}
	file := &format.File{Tensors: []*format.Tensor{t}}
	if in.Piped() {
		return file, nil
	}
	size, err := in.Size()
	if err != nil {
		return nil, err
	}
	switch have := size - fbinHeaderBytes; {
	case have == need:
		return file, nil
	case have < need:
		return nil, fmt.Errorf("the file is cut short: %v of shape %v needs %d bytes of data, and it has %d",
			t.Type, t.Shape, need, have)
	case have == 8*t.Shape.Count():
		return nil, fmt.Errorf("the file has two blocks of shape %v, as ground truth does (ids, then distances); "+
			"read it as raw with dtype int32 or float32, offset 8 and shape [2, %d, %d]",
			t.Shape, t.Shape[0], t.Shape[1])
	default:
		return nil, fmt.Errorf("%v of shape %v takes %d bytes, but the file has %d of data; "+
			"check that the extension names the right type", t.Type, t.Shape, need, have)
	}
}

func planFbin(file *format.File, options format.WriteOptions) (*format.Layout, error) {
	t, err := fbinFamily.matrix(file, options)
	if err != nil {
		return nil, err
	}
	var header []byte
	for _, extent := range t.Shape {
		if extent > math.MaxUint32 {
			return nil, fmt.Errorf("fbin cannot hold shape %v: its extents end at 2^32-1; split the output", t.Shape)
		}
		header = binary.LittleEndian.AppendUint32(header, uint32(extent))
	}
	var pieces format.Pieces
	pieces.Add(header)
	pieces.AddTensor(t)
	return pieces.Layout(), nil
}
