package layout

import (
	"cmp"
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tproc/tproc/kernels/tier"
	"github.com/tproc/tproc/tensor"
)

var (
	sweepSeed  = flag.Uint64("sweep.seed", 1, "seed of the views of BenchmarkSweep")
	sweepBytes = flag.Int("sweep.bytes", 256<<10, "size of the views of BenchmarkSweep")
)

// ready is a copy with its buffers.
type ready struct {
	dst, src tensor.View
	bytes    int
}

func prepare(r copyCase) *ready {
	dst, src, dstSpan, srcSpan := r.views()
	dst.Data, src.Data = make([]byte, dstSpan), make([]byte, max(dstSpan, srcSpan))
	for i := 0; i < len(src.Data); i += 4096 {
		src.Data[i] = 1 // otherwise every page would map to the kernel's single zero page
	}
	return &ready{dst, src, int(dst.Shape.Count()) * r.size}
}

func (c *ready) run()      { Copy(c.dst, c.src) }
func (c *ready) baseline() { copy(c.dst.Data[:c.bytes], c.src.Data) }

// fastest is the best of some runs, in nanoseconds, which a busy machine disturbs least.
func (c *ready) fastest(run func()) float64 {
	repeats := 1 + (64<<10)/c.bytes
	best := time.Duration(math.MaxInt64)
	for range 12 {
		start := time.Now()
		for range repeats {
			run()
		}
		best = min(best, time.Since(start))
	}
	return float64(best) / float64(repeats)
}

// BenchmarkCopy reports GB/s beside that of the built-in copy. TPROC_KERNELS picks the tier.
func BenchmarkCopy(b *testing.B) {
	type shape = tensor.Shape
	flip, swap := []int64{1, -1}, []int{1, 0}
	for _, c := range []struct {
		name string
		copyCase
	}{
		{"tiny", copyCase{size: 4, shape: shape{3, 4}, order: swap}},
		{"small", copyCase{size: 4, shape: shape{20, 20}, order: swap}},
		{"small-rgb", copyCase{size: 1, shape: shape{400, 3}, steps: flip}},
		{"rows-24", copyCase{size: 24, shape: shape{10000}, steps: []int64{2}}},
		{"rows-100", copyCase{size: 100, shape: shape{2600}, steps: []int64{-1}}},
		{"rows-4096", copyCase{size: 4096, shape: shape{64}, steps: []int64{-1}}},
		{"reverse-1", copyCase{size: 1, shape: shape{32, 8192}, steps: flip}},
		{"reverse-2", copyCase{size: 2, shape: shape{131, 1001}, steps: flip}},
		{"reverse-16", copyCase{size: 16, shape: shape{16, 1024}, steps: flip}},
		{"rgb-bgr", copyCase{size: 1, shape: shape{87000, 3}, steps: flip}},
		{"rgb-mirror", copyCase{size: 3, shape: shape{390, 224}, steps: flip}},
		{"step-2", copyCase{size: 2, shape: shape{100000}, steps: []int64{2}}},
		{"split-3x1", copyCase{size: 1, shape: shape{2, 50176, 3}, order: []int{0, 2, 1}}},
		{"split-3x1-bgr", copyCase{size: 1, shape: shape{2, 50176, 3}, steps: []int64{1, 1, -1}, order: []int{0, 2, 1}}},
		{"split-7x4", copyCase{size: 4, shape: shape{9000, 7}, order: swap}},
		{"split-12x1", copyCase{size: 1, shape: shape{21000, 12}, order: swap}},
		{"join-3x1", copyCase{size: 1, shape: shape{3, 87000}, order: swap}},
		{"join-3x4", copyCase{size: 4, shape: shape{3, 21000}, order: swap}},
		{"join-7x2", copyCase{size: 2, shape: shape{7, 18000}, order: swap}},
		{"broadcast-32", copyCase{size: 4, shape: shape{2048, 32}, steps: []int64{1, 0}}},
		{"broadcast-128", copyCase{size: 4, shape: shape{512, 128}, steps: []int64{1, 0}}},
		{"transpose-1", copyCase{size: 1, shape: shape{501, 523}, order: swap}},
		{"transpose-2", copyCase{size: 2, shape: shape{350, 371}, order: swap}},
		{"transpose-3", copyCase{size: 3, shape: shape{300, 291}, order: swap}},
		{"transpose-4", copyCase{size: 4, shape: shape{250, 261}, order: swap}},
		{"transpose-6", copyCase{size: 6, shape: shape{200, 219}, order: swap}},
		{"transpose-8", copyCase{size: 8, shape: shape{180, 183}, order: swap}},
		{"transpose-12", copyCase{size: 12, shape: shape{150, 147}, order: swap}},
		{"transpose-16", copyCase{size: 16, shape: shape{128, 128}, order: swap}},
		{"transpose-1-pow2", copyCase{size: 1, shape: shape{512, 512}, order: swap}},
		{"transpose-1-wide", copyCase{size: 1, shape: shape{64, 4096}, order: swap}},
		{"transpose-1-tall", copyCase{size: 1, shape: shape{4096, 64}, order: swap}},
		{"transpose-2-pow2", copyCase{size: 2, shape: shape{512, 512}, order: swap}},
		{"transpose-4-pow2", copyCase{size: 4, shape: shape{256, 256}, order: swap}},
		{"transpose-4-1MiB", copyCase{size: 4, shape: shape{512, 512}, steps: []int64{-1, 1}, order: swap}},
		{"transpose-4-box", copyCase{size: 4, shape: shape{256, 256}, order: swap, dstPad: []int64{0, 16384 - 256}}},
		{"transpose-4-from-box", copyCase{size: 4, shape: shape{256, 256}, order: swap, srcPad: []int64{0, 8192 - 256}}},
		{"transpose-1-64MB", copyCase{size: 1, shape: shape{8011, 8003}, order: swap}},
		{"transpose-4-64MB", copyCase{size: 4, shape: shape{4096, 4096}, order: swap}},
		{"transpose-rgb-bgr", copyCase{size: 1, shape: shape{300, 291, 3}, steps: []int64{1, 1, -1}, order: []int{1, 0, 2}}},
		{"transpose-step", copyCase{size: 1, shape: shape{400, 400}, steps: []int64{1, 2}, order: swap}},
		{"volume", copyCase{size: 2, shape: shape{60, 8, 280}, order: []int{2, 1, 0}}},
		{"rank-5", copyCase{size: 4, shape: shape{2, 12, 6, 9, 50}, order: []int{3, 0, 4, 2, 1}}},
		{"rank-6", copyCase{size: 1, shape: shape{7, 9, 6, 11, 8, 7}, order: []int{5, 3, 1, 4, 0, 2}}},
	} {
		b.Run(c.name, func(b *testing.B) {
			job := prepare(c.copyCase)
			for b.Loop() {
				job.run()
			}
			b.ReportMetric(float64(job.bytes)/job.fastest(job.run), "GB/s")
			b.ReportMetric(float64(job.bytes)/job.fastest(job.baseline), "copy-GB/s")
		})
	}
}

// BenchmarkSweep ranks random views by their time over that of the built-in copy. Add -v for the whole list.
func BenchmarkSweep(b *testing.B) {
	type result struct {
		copyCase
		ratio, speed float64
	}
	var results []result
	for b.Loop() {
		results = results[:0]
		random := rand.New(rand.NewPCG(*sweepSeed, 0))
		for range 600 {
			r := randomCopyCase(random, *sweepBytes)
			job := prepare(r)
			took := job.fastest(job.run)
			results = append(results, result{r, took / job.fastest(job.baseline), float64(job.bytes) / took})
		}
	}
	slices.SortFunc(results, func(a, b result) int { return cmp.Compare(b.ratio, a.ratio) })
	for _, r := range results {
		var j job
		c := prepare(r.copyCase)
		j.reduce(&c.dst, &c.src)
		b.Logf("%v %5.1fx %5.1f GB/s: width %d, axes %v", tier.Active(), r.ratio, r.speed, j.width, j.axes[:j.rank])
	}
	b.ReportMetric(results[len(results)/2].ratio, "median/copy")
	b.ReportMetric(results[len(results)/10].ratio, "p90/copy")
	b.ReportMetric(results[0].ratio, "worst/copy")
}
