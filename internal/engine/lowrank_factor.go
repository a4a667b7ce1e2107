package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// This file gives tiles the factors of a low-rank update. Many tiles need the same part of a factor, so a pass first
// converts it whole into the memory of the slabs. Only if there is no room does each tile read its own part.

const float64Size = 8

// factor is float64s of shape [rank, length]; see kernels.Factor.
type factor struct {
	values Array

	// For the length of one pass, and of those that it starts:
	decided bool // whether to keep it
	kept    bool
	memory  []byte // nil in a forecast
}

func newFactor(a Array) *factor { return &factor{values: Reusable(Convert(a, tensor.Float64))} }

func (f *factor) rank() int64 { return f.values.Shape()[0] }

// stride is the bytes from one row to the next of a kept factor. An odd number of cache lines spreads the rows over the
// cache's sets.
func (f *factor) stride() int64 {
	return roundUpToCacheLine(f.values.Shape()[1]*float64Size) | cacheLine
}

func (f *factor) bytes() int64 { return f.rank() * f.stride() }

// read gives the part of the factor that belongs to some rows, or some columns, of the matrix.
func (f *factor) read(w *worker, part interval) (kernels.Factor, error) {
	result := kernels.Factor{Rank: int(f.rank()), Length: int(part.length()), Stride: int(part.length())}
	if result.Rank == 0 {
		return result, nil
	}
	if f.kept {
		if w.isDry() {
			// Every tile pulls its part through the CPU's cache, so tiles that are nearer to square cost less.
			w.dry.extraCost += float64(f.rank()*part.length()*float64Size) * cachedByteCost
		} else {
			result.Values = tensor.As[float64](f.memory)[part.start:]
			result.Stride = int(f.stride() / float64Size)
		}
		return result, nil
	}
	if w.isDry() && !f.decided && !slices.Contains(w.dry.factors, f) {
		w.dry.factors = append(w.dry.factors, f)
	}
	box := w.box(2)
	box.Start[1] = part.start
	box.Shape[0], box.Shape[1] = f.rank(), part.length()
	var err error
	result.Values, err = w.readFloat64s(f.values, box)
	return result, err
}

// readFloat64s reads a box of parameters in C order. It gives nil in a dry run.
func (w *worker) readFloat64s(parameters Array, box Box) ([]float64, error) {
	view, err := w.readParameter(parameters, box)
	if err != nil {
		return nil, err
	}
	return w.float64sOf(view), nil
}

// float64sOf gives a view's elements in C order, or nil in a dry run.
func (w *worker) float64sOf(view tensor.View) []float64 {
	view = w.dense(view)
	if w.isDry() {
		return nil
	}
	return tensor.As[float64](view.Bytes())
}

// gainsByKeepingFactors reports whether a pass, of which whole is the exact dry run, should go through runWithFactors.
// One whose buckets or loads were sized for all the slabs cannot spare any.
func (t *tiler) gainsByKeepingFactors(whole *dryRun) bool {
	return len(whole.factors) > 0 && !t.isOneTile(whole) && len(whole.takes) == 0 && t.pass.load == nil
}

// runWithFactors runs a pass, and meanwhile keeps in memory as many of its factors as fit in half the slabs.
func (s *Session) runWithFactors(ctx context.Context, p *pass, factors []*factor) error {
	defer func() {
		for _, f := range factors {
			f.decided, f.kept = false, false
			f.memory = nil
		}
	}()
	slabs := s.engine.slabs.size
	slices.SortStableFunc(factors, func(a, b *factor) int { return cmp.Compare(a.bytes(), b.bytes()) })
	var fitting []*factor
	var bytes int64
	for _, f := range factors {
		f.decided = true
		if store.AlignUp(bytes+f.bytes()) <= slabs/2 {
			fitting = append(fitting, f)
			bytes += f.bytes()
		}
	}
	if len(fitting) == 0 {
		return s.run(ctx, p)
	}
	// The pass takes enough for its loads, and leaves room for the next tensors to get ready while it runs.
	bytes = store.AlignUp(bytes)
	total := min(slabs, bytes+store.AlignDown(max(slabs/4, 2*readAhead)))
	return s.withMemoryOf(ctx, total, bytes, func(s *Session, memory []byte) error {
		for _, f := range fitting {
			if memory != nil {
				f.memory, memory = memory[:f.bytes()], memory[f.bytes():]
			}
			if err := f.keep(ctx, s); err != nil {
				return err
			}
		}
		return s.run(ctx, p)
	})
}

// keep fills f.memory.
func (f *factor) keep(ctx context.Context, s *Session) error {
	whole := Whole(f.values.Shape())
	kept := tensor.View{Data: f.memory, Shape: whole.Shape, Strides: []int64{f.stride(), float64Size}, Size: float64Size}
	err := s.run(ctx, &pass{box: whole, readsFactor: true, produce: func(w *worker, box Box) (tensor.View, error) {
		view, err := f.values.read(w, box)
		if err == nil && !w.isDry() {
			layout.Copy(whole.within(kept, box), view)
		}
		return view, err
	}})
	f.kept = err == nil
	return err
}
