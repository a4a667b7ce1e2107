package vectors

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"runtime"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Fvecs is the format of .fvecs files and their relatives. Each row starts with its number of values (the dim) as an
// int32. There is no header, so the number of rows comes from the file's size.
var Fvecs = format.Format{
	Name: "fvecs", Extensions: []string{".fvecs", ".ivecs", ".bvecs"}, SingleTensor: true, Read: readFvecs, Plan: planFvecs,
}

var fvecsFamily = family{"fvecs", []member{{".fvecs", &tensor.Float32}, {".ivecs", &tensor.Int32}, {".bvecs", &tensor.Uint8}}}

func readFvecs(_ context.Context, in store.Input, options format.ReadOptions) (*format.File, error) {
	size, err := in.Size()
	if err != nil {
		return nil, err
	}
	t := &format.Tensor{
		Type: fvecsFamily.readType(in.Name(), options.Type), Shape: tensor.Shape{0, 0}, Data: format.Data{Source: in},
	}
	file := &format.File{Tensors: []*format.Tensor{t}}
	if size == 0 {
		return file, nil
	}
	var first [dimBytes]byte
	if err := format.ReadFull(in, first[:], 0, "row 0"); err != nil {
		return nil, err
	}
	dim := int64(int32(binary.LittleEndian.Uint32(first[:])))
	if dim <= 0 {
		return nil, fmt.Errorf("not an fvecs file: row 0 has dim %d", dim)
	}
	rows := rowsOf(t.Type, dim)
	t.Shape = tensor.Shape{size / rows.stride(), dim}
	if size%rows.stride() != 0 {
		return nil, fmt.Errorf("%d bytes are not whole rows of %d %v values: "+
			"the file is cut short in row %d, or its rows differ in dim",
			size, dim, t.Type, t.Shape[0])
	}
	length, err := t.Shape.Bytes(t.Type)
	if err != nil {
		return nil, err
	}
	t.Data.Source = &rowReader{rows, in, length}
	return file, nil
}

func planFvecs(file *format.File, options format.WriteOptions) (*format.Layout, error) {
	t, err := fvecsFamily.matrix(file, options)
	if err != nil {
		return nil, err
	}
	if t.Shape[0] > 0 && (t.Shape[1] == 0 || t.Shape[1] > math.MaxInt32) {
		return nil, fmt.Errorf("fvecs cannot hold shape %v: its rows have 1 to 2^31-1 values", t.Shape)
	}
	rows := rowsOf(t.Type, t.Shape[1])
	write := func(ctx context.Context, out store.Output, data format.Filler) error {
		if out.Seekable() {
			return data.Fill(ctx, []format.Target{{Tensor: t, To: &rowWriter{rows, out}}})
		}
		return data.Stream(ctx, t, io.NewOffsetWriter(&rowWriter{rows, inOrder{out}}, 0))
	}
	size := t.Shape[0] * rows.stride()
	return &format.Layout{Size: size, Memory: int64(runtime.GOMAXPROCS(0)) * bufferBytes, Scattered: true, Write: write}, nil
}

// inOrder appends writes that are known to come in order of offset.
type inOrder struct{ io.Writer }

func (w inOrder) WriteAt(p []byte, _ int64) (int, error) { return w.Write(p) }
