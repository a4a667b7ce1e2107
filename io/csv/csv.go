// Package csv writes a matrix as lines of comma-separated numbers, which read back to the same bits. It reads nothing.
package csv

import (
	"context"
	"errors"
	"fmt"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels/decimal"
	"github.com/tproc/tproc/tensor"
)

const name = "csv"

// Format has a line for each row, and no header. A vector has one value on each line, as np.savetxt writes it.
var Format = format.Format{
	Name: name, Extensions: []string{".csv"}, SingleTensor: true, Plan: plan,
	NoRead: "make it Arrow with pyarrow.feather.write_feather(pyarrow.csv.read_csv(IN), OUT)",
}

func plan(file *format.File, options format.WriteOptions) (*format.Layout, error) {
	if err := options.Uncompressed(name); err != nil {
		return nil, err
	}
	t, err := file.OnlyTensor(name)
	if err != nil {
		return nil, err
	}
	printer, err := printerFor(t)
	if err != nil {
		return nil, err
	}
	columns, err := columnsOf(t.Shape)
	if err != nil {
		return nil, err
	}
	text := lines{printer: printer, size: t.Type.Size(), columns: columns}
	limit := text.chunksAtOnce(t.Shape.Count(), options.Memory)
	write := func(ctx context.Context, out store.Output, data format.Filler) error {
		w := &writer{lines: text, out: out, limit: limit}
		defer w.release()
		if err := data.Stream(ctx, t, w); err != nil {
			return err
		}
		return w.flush()
	}
	longest := t.Shape.Count() * int64(printer.Width)
	return &format.Layout{Size: -1, Uncompressed: longest, Memory: int64(limit) * chunkMemory, Write: write}, nil
}

const noScales = "csv has no room for the scales of quantized codes; " +
	"add dequantize for the values, or dequantize: {scale: 1, zero_point: 0} for the codes"

func printerFor(t *format.Tensor) (decimal.Printer, error) {
	printer, isNumber := decimal.For(t.Type)
	switch {
	case t.Quant != nil && t.Quant.Code.Packable(): // plain 4-bit integers come with a scale of 1
		return printer, fmt.Errorf("%s; for 4-bit integers that have no scales, add cast: %v", noScales, t.Quant.Code.Container())
	case t.Quant != nil:
		return printer, errors.New(noScales)
	case t.Type.BlockValues() > 1:
		return printer, fmt.Errorf("csv cannot hold %v blocks; add dequantize", t.Type)
	case !isNumber:
		return printer, fmt.Errorf("csv holds booleans, integers and floats, not %v; write npy or safetensors", t.Type)
	}
	return printer, nil
}

// columnsOf gives the number of values on a line.
func columnsOf(shape tensor.Shape) (int64, error) {
	switch len(shape) {
	case 0, 1:
		return 1, nil
	case 2:
		return shape[1], nil
	}
	return 0, fmt.Errorf("csv holds up to two axes, not shape %v; add reshape: [%d, %d] for a line for each index of the first axis, "+
		"or reshape: [%d, %d] for a column for each index of the last",
		shape, shape[0], shape[1:].Count(), shape[:len(shape)-1].Count(), shape[len(shape)-1])
}
