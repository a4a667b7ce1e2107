package outputs

import (
	"context"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/sidecar"
)

// Forecast plans the passes of a file in a dry run, and returns its size, which leaves out any compression.
// It raises the count in passes for each tensor, by name.
func (f *File) Forecast(ctx context.Context, passes map[string]int) (size int64, err error) {
	to := engine.Destination{At: nowhere{}}
	if f.Path == storage.Standard || storage.SchemeOf(f.Path).WritesInOrder || !f.Layout.Scattered {
		to = engine.Destination{InOrder: nowhere{}}
	}
	grids := map[*format.Tensor]*format.ChunkedOutput{}
	for _, grid := range f.Layout.Grids {
		grids[grid.Tensor] = &format.ChunkedOutput{TensorGrid: grid}
	}
	plan := func(t *format.Tensor) {
		if grids[t] != nil {
			to = engine.Destination{Chunks: grids[t]}
		}
		if err == nil && t != nil {
			err = f.Filler.Compute(ctx, t, to)
			size += t.Bytes()
		}
	}
	session := f.Filler.Session
	for _, t := range f.Header.Tensors {
		before := session.Forecast().Passes
		plan(t)
		name := f.Filler.payloads[t].Family.Name
		passes[name] = max(passes[name], session.Forecast().Passes-before)
		if t.Quant != nil {
			plan(t.Quant.Scale)
			plan(t.Quant.ZeroPoint)
		}
	}
	switch {
	case err != nil:
		return 0, &errs.Error{Invalid: true, Err: err}
	case f.Layout.Size < 0:
		return max(size, f.Layout.Uncompressed), nil
	case !f.HasSidecar:
		return f.Layout.Size, nil
	}
	layout, err := sidecar.Plan(f.Sidecar, f.Header.Tensors[0], 0)
	if err != nil {
		return 0, err
	}
	return f.Layout.Size + layout.Size, nil
}

// GuessSize is about the most that a file of unknown size takes.
func (f *File) GuessSize() (size int64) {
	for _, t := range f.Header.Tensors {
		size += t.Bytes()
	}
	return max(size, f.Layout.Uncompressed)
}

// nowhere stands for an output in a dry run, which writes nothing.
type nowhere struct{}

func (nowhere) Write(p []byte) (int, error)            { return len(p), nil }
func (nowhere) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }
