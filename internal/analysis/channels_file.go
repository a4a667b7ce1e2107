package analysis

import (
	"context"
	"errors"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// ChannelsFile gives the bytes of a file of statistics, which normalize reads back. It has an array for each list of a
// Channels, under the list's key in JSON. If there are several Channels, the keys start with their names and a dot.
func ChannelsFile(ctx context.Context, all []*Channels, f *format.Format) ([]byte, error) {
	file, data := &format.File{}, inMemory{}
	for _, c := range all {
		prefix := ""
		if len(all) > 1 {
			prefix = c.Name + "."
		}
		add := func(key string, typ tensor.Type, shape tensor.Shape, elements []byte) {
			t := &format.Tensor{Name: prefix + key, Type: typ, Shape: shape}
			file.Tensors = append(file.Tensors, t)
			data[t] = elements
		}
		scalar, shape := tensor.Shape{}, tensor.Shape{}
		if c.Axis != nil {
			shape = tensor.Shape{int64(len(c.Count))}
		}
		add("mean", tensor.Float64, shape, tensor.AsBytes(c.Mean))
		add("std", tensor.Float64, shape, tensor.AsBytes(c.Deviation))
		add("min", tensor.Float64, shape, tensor.AsBytes(c.Min))
		add("max", tensor.Float64, shape, tensor.AsBytes(c.Max))
		add("count", tensor.Int64, shape, tensor.AsBytes(c.Count))
		add("zeros", tensor.Int64, shape, tensor.AsBytes(c.Zeros))
		add("nan", tensor.Int64, shape, tensor.AsBytes(c.NaN))
		add("posinf", tensor.Int64, shape, tensor.AsBytes(c.PosInf))
		add("neginf", tensor.Int64, shape, tensor.AsBytes(c.NegInf))
		if c.Axis != nil {
			add("axis", tensor.Int64, scalar, tensor.AsBytes([]int64{int64(*c.Axis)}))
		}
		add("ndim", tensor.Int64, scalar, tensor.AsBytes([]int64{int64(c.Rank)}))
	}
	layout, err := f.Plan(file, format.WriteOptions{})
	if err != nil {
		return nil, err
	}
	out := &store.Buffer{Sequential: true}
	err = layout.Write(ctx, out, data)
	return out.Data, err
}

// inMemory is the format.Filler of tensors whose bytes exist already, for an output that is written in order.
type inMemory map[*format.Tensor][]byte

func (m inMemory) Stream(_ context.Context, t *format.Tensor, w io.Writer) error {
	_, err := w.Write(m[t])
	return err
}

func (inMemory) Fill(context.Context, []format.Target) error { return errors.ErrUnsupported }

func (inMemory) StreamBox(context.Context, *format.Tensor, format.Box, io.Writer) error {
	return errors.ErrUnsupported
}

func (inMemory) FillChunks(context.Context, format.ChunkedOutput) error { return errors.ErrUnsupported }
