package kernels

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/tensor"
)

var nan32, inf32 = float32(math.NaN()), float32(math.Inf(1))

func mustQuantizer(t testing.TB, spec QuantSpec) *Quantizer {
	t.Helper()
	q, err := NewQuantizer(spec)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

// long repeats values until there are enough of them for the vector kernels to run.
func long[T any](values ...T) []T { return slices.Repeat(values, vectorStep+1) }

func expect[T comparable](t *testing.T, name string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s on %v: got %v, want %v", name, active, got[:min(len(got), 16)], want[:min(len(want), 16)])
	}
}

func TestQuantizeKnownCodes(t *testing.T) {
	ties := []float32{-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, inf32}
	for name, c := range map[string]struct {
		spec        QuantSpec
		scale, zero float32
		x, want     []float32
	}{
		"MegEngine uint4": {QuantSpec{Code: tensor.Uint4}, 0.1, 8,
			[]float32{-1.2, -0.8, 0, 0.7, 0.8, 1.2}, []float32{0, 0, 8, 15, 15, 15}},
		"MegEngine int4":  {QuantSpec{Code: tensor.Int4}, 0.1, 0, []float32{-0.9, -0.8, 0, 0.7, 0.8, 1}, []float32{-8, -8, 0, 7, 7, 7}},
		"even, then zero": {QuantSpec{Code: tensor.Int8}, 1, 1, ties, []float32{-1, -1, 1, 1, 1, 3, 3, 127}},
		"away": {QuantSpec{Code: tensor.Int16, Rounding: tensor.RoundAway}, 1, 0,
			ties, []float32{-3, -2, -1, 0, 1, 2, 3, 32767}},
		"float8": {QuantSpec{Code: tensor.Float8E4M3, Symmetric: true}, 2, 0,
			[]float32{1, 34, 38, 1e5, -inf32}, []float32{0.5, 16, 20, 448, -448}},
		// 100.7 is 100.5 as a bfloat16, which then ties to even.
		"rounded quotient": {QuantSpec{Code: tensor.Int8, Symmetric: true, Precision: tensor.BFloat16}, 1, 0,
			[]float32{100.7, 100.8}, []float32{100, 101}},
	} {
		onEveryTier(func() {
			x := long(c.x...)
			codes, got := make([]byte, len(x)*c.spec.Code.Size()), make([]float32, len(x))
			q := mustQuantizer(t, c.spec)
			nan := q.Apply(codes, x, []float32{c.scale}, []float32{c.zero}, len(x))
			mustCast(t, c.spec.Code, tensor.Float32, CastOptions{}).Apply(view[byte](got), codes)
			expect(t, name, got, long(c.want...))
			x[40], x[50] = nan32, nan32
			expect(t, name+" NaN", []int{nan, q.Apply(codes, x, []float32{c.scale}, nil, len(x))}, []int{-1, 40})
		})
	}
}

func TestQuantizeCountsClampedValues(t *testing.T) {
	for name, c := range map[string]struct {
		spec         QuantSpec
		zero         float32
		fit, clamped []float32
	}{
		"int8":   {QuantSpec{Code: tensor.Int8}, 0, []float32{-128.5, 0, 127.4}, []float32{-128.6, 127.5, 1e30}},
		"away":   {QuantSpec{Code: tensor.Int16, Rounding: tensor.RoundAway}, 0, []float32{-32768.4, 32767}, []float32{-32768.5, inf32}},
		"uint4":  {QuantSpec{Code: tensor.Uint4}, 8, []float32{-8, 7}, []float32{-9, 8, inf32, -inf32}},
		"float8": {QuantSpec{Code: tensor.Float8E4M3, Symmetric: true}, 0, []float32{-448, 448}, []float32{-449, 1e9}},
	} {
		onEveryTier(func() {
			x := long(slices.Concat(c.fit, c.clamped)...)
			codes, want := make([]byte, len(x)*c.spec.Code.Size()), make([]byte, len(x)*c.spec.Code.Size())
			q := mustQuantizer(t, c.spec)
			q.Apply(want, x, []float32{1}, []float32{c.zero}, len(x))
			clamped, nan := q.ApplyCounting(codes, x, []float32{1}, []float32{c.zero}, len(x))
			expect(t, name, []int{clamped, nan}, []int{len(long(c.clamped...)), -1})
			expect(t, name+" codes", codes, want)
		})
	}
}

func TestCalibrateKnownScales(t *testing.T) {
	for name, c := range map[string]struct {
		spec                   QuantSpec
		low, high, scale, zero float32
	}{
		"symmetric":          {QuantSpec{Code: tensor.Int8, Symmetric: true}, -254, 3, 2, 0},
		"symmetric unsigned": {QuantSpec{Code: tensor.Uint4, Symmetric: true}, -1, 14, 2, 8},
		"asymmetric":         {QuantSpec{Code: tensor.Uint8}, -5, 505, 2, 2},
		"asymmetric signed":  {QuantSpec{Code: tensor.Int4}, -3, 12, 1, -5},
		"all zero":           {QuantSpec{Code: tensor.Int8}, 0, 0, 1, -128},
		"underflow":          {QuantSpec{Code: tensor.Int8, Symmetric: true}, 0, 0x1p-149, 1, 0},
		"span overflows":     {QuantSpec{Code: tensor.Uint8}, -255 * 0x1p120, 255 * 0x1p120, 0x1p121, 128},
		"rounded scale": {QuantSpec{Code: tensor.Int4, Symmetric: true, Divisor: 7.5, Precision: tensor.BFloat16},
			-1, 0, 137.0 / 1024, 0},
		"epsilon": {QuantSpec{Code: tensor.Int8, Symmetric: true, Divisor: 127.5, Precision: tensor.Float16},
			0, 1e-7, 0x1p-10, 0},
	} {
		onEveryTier(func() {
			q, scale, zero, high := mustQuantizer(t, c.spec), long[float32](0), long[float32](0), long(c.high)
			bad := q.Calibrate(scale, zero, long(c.low), high)
			expect(t, name+" scale", scale, long(c.scale))
			expect(t, name+" zero", zero, long(c.zero))
			high[9] = inf32
			expect(t, name+" infinity", []int{bad, q.Calibrate(scale, nil, long(c.low), high)}, []int{-1, 9})
		})
	}
}

func TestQuantizerRefusals(t *testing.T) {
	for want, spec := range map[string]QuantSpec{
		"cannot quantize to int32": {Code: tensor.Int32},
		"always symmetric":         {Code: tensor.Float8E5M2},
		"use even or away":         {Code: tensor.Int8, Rounding: tensor.RoundZero},
		"scales as float64":        {Code: tensor.Int8, Symmetric: true, Precision: tensor.Float64},
		"needs symmetric":          {Code: tensor.Int8, Divisor: 127.5},
		"positive and finite":      {Code: tensor.Int8, Symmetric: true, Divisor: -1},
	} {
		if _, err := NewQuantizer(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want an error with %q", spec, err, want)
		}
	}
}
