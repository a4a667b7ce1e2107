package pipeline

import (
	"context"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/store/s3"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/sidecar"
)

// forecast plans the passes of an output, counts them by tensor, and gives its size or a guess at it.
func (o *output) forecast(ctx context.Context, passes map[string]int) (size int64, err error) {
	session := o.filler.session
	ordered := o.path == standardStream || s3.IsURL(o.path) || !o.layout.Scattered
	plan := func(t *format.Tensor) {
		if err == nil && t != nil {
			to := engine.Destination{At: nowhere{}}
			if ordered {
				to = engine.Destination{InOrder: nowhere{}}
			}
			err = o.filler.write(ctx, t, to)
			size += t.Bytes()
		}
	}
	for _, t := range o.file.Tensors {
		before := session.Forecast().Passes
		plan(t)
		name := o.filler.payloads[t].family.name
		passes[name] = max(passes[name], session.Forecast().Passes-before)
		if t.Quant != nil {
			plan(t.Quant.Scale)
			plan(t.Quant.ZeroPoint)
		}
	}
	if err != nil {
		return 0, &Error{Invalid: true, Err: err}
	}
	if o.layout.Size < 0 {
		return size, nil
	}
	size = o.layout.Size
	if o.withSidecar {
		layout, err := sidecar.Plan(o.sidecar, o.file.Tensors[0], 0)
		if err != nil {
			return 0, err
		}
		size += layout.Size
	}
	return size, nil
}

// nowhere stands for an output in a forecast, which writes nothing.
type nowhere struct{}

func (nowhere) Write(p []byte) (int, error)            { return len(p), nil }
func (nowhere) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }
