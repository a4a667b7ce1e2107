package kernels

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tproc/tproc/tensor"
)

// tileValues makes a tile of the size that the engine uses, which stays in the L2 cache.
const tileValues = 64 << 10

// measure reports, for each tier, the gigabytes of input that f gets through in a second.
// It takes the best run, which other work on the machine disturbs least.
func measure(b *testing.B, name string, inputBytes int, f func()) {
	onEveryTier(func() {
		b.Run(name+"/"+active.String(), func(b *testing.B) {
			best := time.Hour
			for b.Loop() {
				start := time.Now()
				f()
				best = min(best, time.Since(start))
			}
			b.ReportMetric(float64(inputBytes)/float64(best.Nanoseconds()), "GB/s")
		})
	})
}

// tileOf gives values between 0 and 100.
func tileOf(b *testing.B, t tensor.Type) []byte {
	r, tile := rand.New(rand.NewPCG(7, 8)), make([]byte, tileValues*t.Size())
	values := generate(tileValues, func() float32 { return 100 * r.Float32() })
	mustCast(b, tensor.Float32, t, CastOptions{}).Apply(tile, view[byte](values))
	return tile
}

func floatTile(b *testing.B) []float32 { return view[float32](tileOf(b, tensor.Float32)) }

func BenchmarkCopy(b *testing.B) {
	dst, src := floatTile(b), floatTile(b)
	measure(b, "float32", 4*tileValues, func() { copy(dst, src) })
}

func BenchmarkCast(b *testing.B) {
	pairs := [][2]tensor.Type{
		{tensor.Uint8, tensor.Float16}, {tensor.BFloat16, tensor.Float16}, {tensor.Float64, tensor.BFloat16},
		{tensor.Int64, tensor.Int32}, {tensor.Int32, tensor.Uint16}, {tensor.Float64, tensor.Int64},
	}
	for _, t := range numericTypes() {
		if t.Bits() > 4 && t != tensor.Float32 {
			pairs = append(pairs, [2]tensor.Type{tensor.Float32, t}, [2]tensor.Type{t, tensor.Float32})
		}
	}
	for _, pair := range pairs {
		c, src, dst := mustCast(b, pair[0], pair[1], CastOptions{}), tileOf(b, pair[0]), tileOf(b, pair[1])
		measure(b, fmt.Sprintf("%v-%v", pair[0], pair[1]), len(src), func() { c.Apply(dst, src) })
	}
	// Integers that float32 cannot hold.
	large, dst := slices.Repeat([]int64{1<<30 + 1}, tileValues), tileOf(b, tensor.Int64)
	for _, to := range []tensor.Type{tensor.Int32, tensor.Float64} {
		c := mustCast(b, tensor.Int64, to, CastOptions{})
		measure(b, fmt.Sprint("large-int64-", to), 8*tileValues, func() { c.Apply(dst, view[byte](large)) })
	}
}

// BenchmarkQuantize times every step: ranges, scales, codes and packing.
func BenchmarkQuantize(b *testing.B) {
	for _, job := range []struct {
		from  tensor.Type
		spec  QuantSpec
		group int
	}{
		{tensor.Float32, QuantSpec{Code: tensor.Int8, Symmetric: true}, 8192},
		{tensor.Float32, QuantSpec{Code: tensor.Uint8}, 32},
		{tensor.Float32, QuantSpec{Code: tensor.Uint8}, 100},
		{tensor.Float32, QuantSpec{Code: tensor.Uint8}, 3},
		{tensor.Float16, QuantSpec{Code: tensor.Uint4}, 16},
		{tensor.Float16, QuantSpec{Code: tensor.Uint4}, 32},
		{tensor.Float16, QuantSpec{Code: tensor.Int4, Symmetric: true}, 128},
		{tensor.BFloat16, QuantSpec{Code: tensor.Int4, Symmetric: true, Divisor: 7.5, Precision: tensor.BFloat16}, 128},
		{tensor.BFloat16, QuantSpec{Code: tensor.Float8E4M3, Symmetric: true}, 128},
		{tensor.BFloat16, QuantSpec{Code: tensor.Int8, Symmetric: true}, 4096},
	} {
		q := mustQuantizer(b, job.spec)
		format, _ := FloatFormatOf(job.from)
		src, codes, packed := tileOf(b, job.from), make([]byte, tileValues), make([]byte, tileValues/2)
		blank := func() []float32 { return make([]float32, groupsIn(tileValues, job.group)) }
		low, high, scale, zero := blank(), blank(), blank(), blank()
		measure(b, fmt.Sprintf("%v-%v%v-group%d", job.from, job.spec.Code, job.spec.Precision, job.group), len(src), func() {
			x := format.Floats(src)
			RangeGroups(low, high, x, job.group)
			q.Calibrate(scale, zero, low, high)
			q.ApplyFloats(codes, x, scale, zero, job.group)
			if job.spec.Code.Bits() == 4 {
				PackNibbles(packed, codes, job.group, 0)
			}
		})
	}
}

func BenchmarkGroups(b *testing.B) {
	x, dst, first, second := floatTile(b), floatTile(b), floatTile(b), floatTile(b)
	codes := make([]byte, tileValues)
	for _, size := range []int{1, 2, 3, 7, 20, 32, 50, 100, 128, 768, 1001, tileValues} {
		rows := x[:tileValues/size*size]
		for _, k := range []struct {
			name string
			run  func()
		}{
			{"RangeGroups", func() { RangeGroups(first, second, Float32s(x), size) }},
			{"RangeRows", func() { RangeRows(first[:size], second[:size], Float32s(rows)) }},
			{"Dequantize", func() { Dequantize(dst, x, second, first, size) }},
			{"Normalize", func() { Normalize(dst, x, first, second, size) }},
			{"UnitRows", func() { UnitRows(dst, rows, size) }},
			{"PackSigns", func() { PackSigns(codes, rows, size) }},
		} {
			measure(b, fmt.Sprint(k.name, size), 4*tileValues, k.run)
		}
	}
}

func BenchmarkOthers(b *testing.B) {
	x, y, wide := floatTile(b), floatTile(b), view[float64](tileOf(b, tensor.Float64))
	src, dst, n := view[byte](x), tileOf(b, tensor.Float64), 4*tileValues
	measure(b, "SumSquares", n, func() { SumSquares(x) })
	measure(b, "Summarize", n, func() { Summarize(x) })
	measure(b, "Summarize64", 2*n, func() { Summarize64(wide) })
	measure(b, "Compare", n, func() { Compare(x, y, 1e-8, 1e-5) })
	measure(b, "Normalize64", 2*n, func() { Normalize64(view[float64](dst), wide, wide, wide, 128) })
	for _, t := range []tensor.Type{tensor.Uint8, tensor.Float16, tensor.Float32, tensor.Int64} {
		tile := tileOf(b, t)
		measure(b, fmt.Sprint("Clip-", t), len(tile), func() { Clip(t, dst, tile, tile[:t.Size()], nil) })
	}
	measure(b, "Swap", n, func() { Swap(dst, src, 4) })
	for _, row := range []int{3, 101, 128} {
		measure(b, fmt.Sprint("PackNibbles", row), n, func() { PackNibbles(dst, src[:n/row*row], row, 0) })
		packed := (row + 1) / 2
		measure(b, fmt.Sprint("UnpackNibbles", row), n, func() { UnpackNibbles(dst, src[:n/packed*packed], row, true, 0) })
	}
	measure(b, "Lookup", tileValues, func() { Lookup(y, src[:tileValues], (*[16]float32)(x)) })
}

func BenchmarkLowRank(b *testing.B) {
	const rows, columns = 16, tileValues / 16
	for _, t := range []tensor.Type{tensor.BFloat16, tensor.Float16, tensor.Float32} {
		for _, rank := range []int{1, 16, 128} {
			factor := func(length int) Factor {
				stride := length + 8
				return Factor{slices.Repeat([]float64{0.25}, rank*stride), rank, length, stride}
			}
			l, left, right := NewLowRank(t, LowRankOptions{Scale: 2, NarrowFactors: true}), factor(rows), factor(columns)
			dst, w := tileOf(b, t), tileOf(b, t)
			measure(b, fmt.Sprintf("%v-rank%d", t, rank), len(w), func() { l.Apply(dst, w, left, right) })
		}
	}
}

func BenchmarkMeanOfThree(b *testing.B) {
	for _, t := range widenedTypes {
		m, dst, inputs := NewMean(t, []float64{1, 1, 1}), tileOf(b, t), [][]byte{tileOf(b, t), tileOf(b, t), tileOf(b, t)}
		measure(b, t.String(), 3*len(dst), func() { m.Add(dst, nil, 0, inputs) })
	}
}
