package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

type discard struct{}

func (discard) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }

// residentFile is a file in huge pages of the page cache.
type residentFile struct {
	*fakeDisk
}

func (residentFile) InCache(int64) bool { return true }
func (f residentFile) Mapped() []byte   { return f.data }
func (residentFile) Unload([]byte)      {}

// measurePass reports the gigabytes of a bfloat16 matrix that one thread gets through in a second, in the best run.
func measurePass(b *testing.B, name string, w floats, build func() engine.Array) {
	b.Run(fmt.Sprintf("%dx%d/%s", w.shape[0], w.shape[1], name), func(b *testing.B) {
		e := engine.New(engine.Limits{Threads: 1, Arena: 8 * mib, Slabs: 88 * mib, Window: 8 * mib, Cache: 1 << 40})
		defer e.Close()
		best := time.Hour
		for b.Loop() {
			session := e.NewSession(store.NewScratchSpace(b.TempDir(), 16*mib))
			start := time.Now()
			must.OK(b, session.Write(b.Context(), build(), engine.Destination{At: discard{}}))
			best = min(best, time.Since(start))
			must.OK(b, session.Close())
		}
		b.ReportMetric(float64(2*w.shape.Count())/float64(best.Nanoseconds()), "GB/s")
	})
}

func BenchmarkMerges(b *testing.B) {
	r := newChance(1)
	for _, shape := range []tensor.Shape{{14336, 4096}, {4096, 14336}} {
		w := r.floats(tensor.BFloat16, shape[0], shape[1])
		files := [3]residentFile{{coldFile(w.bytes())}, {coldFile(w.bytes())}, {coldFile(w.bytes())}}
		merge := func(rank int64, dora bool, view func(engine.Array) engine.Array) func() engine.Array {
			viewed := view(w.in(files[0])).Shape()
			update := engine.LowRank{Left: r.floats(tensor.Float32, viewed[0], rank).inMemory(),
				Right: r.floats(tensor.Float32, rank, viewed[1]).inMemory(), Scale: 0.01, Fault: faultAt}
			if dora {
				update.Norms = engine.Reshape(r.floats(tensor.Float32, viewed[0], 1).inMemory(), viewed[:1])
			}
			return func() engine.Array { return view(engine.AddLowRank(view(w.in(files[0])), update)) }
		}
		measurePass(b, "copy", w, func() engine.Array { return w.in(files[0]) })
		measurePass(b, "mean-of-3", w, func() engine.Array {
			return engine.Mean([]engine.Array{w.in(files[0]), w.in(files[1]), w.in(files[2])}, nil, faultAt)
		})
		for _, rank := range []int64{16, 64, 512} {
			measurePass(b, fmt.Sprint("rank", rank), w, merge(rank, false, asItIs))
		}
		measurePass(b, "transposed", w, merge(16, false, flipped))
		measurePass(b, "dora", w, merge(16, true, asItIs))
		measurePass(b, "dora-transposed", w, merge(16, true, flipped))
		merged := merge(16, false, asItIs)
		for _, block := range []tensor.Shape{{1, shape[1]}, {1, 128}, {128, 128}} {
			measurePass(b, fmt.Sprintf("int8-%dx%d", block[0], block[1]), w, func() engine.Array { return quantized(b, merged(), block) })
		}
	}
}
