package sidecar

import (
	"context"
	"hash/crc32"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
)

// Plan lays out the sidecar of the quantized tensor t, whose bytes have the CRC-32 crc. Its size does not depend on crc.
// The Filler is asked for t.Quant.Scale, and for t.Quant.ZeroPoint unless that is nil.
func Plan(name Name, t *format.Tensor, crc uint32) (*format.Layout, error) {
	q := t.Quant
	scale := &format.Tensor{Name: scaleName, Type: q.Scale.Type, Shape: q.Scale.Shape}
	zeroPoint := &format.Tensor{Name: zeroPointName, Type: q.Code.Container(), Shape: q.Scale.Shape}
	layout, err := record{Fingerprint: fingerprintOf(crc), Quant: new(quantrecord.Of(q))}.layout(name, scale, zeroPoint)
	if err != nil {
		return nil, err
	}
	write := layout.Write
	known := map[*format.Tensor]*format.Tensor{scale: q.Scale, zeroPoint: q.ZeroPoint}
	layout.Write = func(ctx context.Context, out store.Output, data format.Filler) error {
		return write(ctx, out, renamed{data, known})
	}
	return layout, nil
}

// renamed is the Filler of a sidecar. It maps the sidecar's tensors to those that the caller's Filler knows, and writes
// zeros for one that maps to nil, which is a missing zero point.
type renamed struct {
	format.Filler
	known map[*format.Tensor]*format.Tensor
}

func (r renamed) Fill(ctx context.Context, targets []format.Target) error {
	var asked []format.Target
	for _, target := range targets {
		if t := r.known[target.Tensor]; t != nil {
			target.Tensor = t
			asked = append(asked, target)
			continue
		}
		sum := crc32.NewIEEE()
		if err := writeZeros(ctx, io.MultiWriter(sum, io.NewOffsetWriter(target.To, 0)), target.Tensor.Bytes()); err != nil {
			return err
		}
		*target.CRC = sum.Sum32()
	}
	return r.Filler.Fill(ctx, asked)
}

func (r renamed) Stream(ctx context.Context, t *format.Tensor, w io.Writer) error {
	if known := r.known[t]; known != nil {
		return r.Filler.Stream(ctx, known, w)
	}
	return writeZeros(ctx, w, t.Bytes())
}

func writeZeros(ctx context.Context, w io.Writer, count int64) error {
	zeros := make([]byte, min(count, 256<<10))
	for ; count > 0 && ctx.Err() == nil; count -= int64(len(zeros)) {
		if _, err := w.Write(zeros[:min(count, int64(len(zeros)))]); err != nil {
			return err
		}
	}
	return ctx.Err()
}
