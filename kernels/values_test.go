package kernels

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/tproc/tproc/tensor"
)

func TestRanges(t *testing.T) {
	onEveryTier(func() {
		x := long(1, nan32, -3, 4, 5, inf32)
		low, high := long[float32](0, 0), long[float32](2, 2)
		RangeGroups(low, high, Float32s(x), 3)
		expect(t, "group lows", low, long[float32](-3, 0))
		expect(t, "group highs", high, long(2, inf32))
		low, high = []float32{0, 9, 9}, []float32{0, 0, 0}
		RangeRows(low, high, Float32s(x))
		expect(t, "columns", append(low, high...), []float32{0, 5, -3, 4, 5, inf32})
	})
}

func TestDequantizeAndNormalize(t *testing.T) {
	onEveryTier(func() {
		codes, got := long[float32](1, 2, 3, 4), long[float32](0, 0, 0, 0)
		Dequantize(got, codes, long[float32](0.5, 4), long[float32](8, -1), 2)
		expect(t, "Dequantize", got, long[float32](-3.5, -3, 16, 20))
		Normalize(got, codes, long[float32](1, 5), long[float32](3, 4), 2)
		expect(t, "Normalize", got, long[float32](0, 1.0/3, -0.5, -0.25))
		wide := []float64{1, 2, 3}
		Normalize64(wide, wide, []float64{1, 5}, []float64{3, 4}, 2)
		expect(t, "Normalize64", wide, []float64{0, 1.0 / 3, -0.5})
	})
}

func TestUnitRows(t *testing.T) {
	onEveryTier(func() {
		// The squares of the last row overflow float32.
		x := slices.Repeat([]float32{3, -4, 0, 0, 0x3p100, 0x4p100}, 400)
		got := make([]float32, len(x))
		UnitRows(got, x, 2)
		expect(t, "UnitRows", got, slices.Repeat([]float32{0.6, -0.8, 0, 0, 0.6, 0.8}, 400))
		wide := make([]float64, 2)
		UnitRows64(wide, []float64{5, 12}, 2)
		expect(t, "UnitRows64", wide, []float64{5.0 / 13, 12.0 / 13})
	})
}

func TestSumSquaresCanBeTakenInChunks(test *testing.T) {
	x := ordinary[float32](newTester(test), 3*SumChunk+7)
	var chunked, naive float64
	for chunk := range slices.Chunk(x, SumChunk) {
		chunked += SumSquares(chunk)
	}
	for _, v := range x {
		naive += float64(v) * float64(v)
	}
	if got := SumSquares(x); got != chunked || math.Abs(got/naive-1) > 1e-12 {
		test.Errorf("got %v; in chunks %v, one by one %v", got, chunked, naive)
	}
	whole, pieces := make([]float32, len(x)), make([]float32, len(x))
	UnitRows(whole, x, len(x))
	divideByNorm(pieces, x, chunked)
	expect(test, "divideByNorm", pieces, whole)
}

func TestSummarize(t *testing.T) {
	onEveryTier(func() {
		const n = vectorStep + 1
		got := Summarize(long(nan32, inf32, -inf32, -inf32, 0, -2, 8))
		want := Summary{Count: 3 * n, Zeros: n, NaN: n, PosInf: n, NegInf: 2 * n, Min: -2, Max: 8, Sum: 6 * n, SquaredDeviations: 56 * n}
		expect(t, "mixed", []Summary{got}, []Summary{want})
		expect(t, "far from zero", []float64{Summarize64(long(1e12-1, 1e12+1)).SquaredDeviations}, []float64{2 * n})
		expect(t, "empty", []Summary{Summarize(nil)}, []Summary{{Min: math.Inf(1), Max: math.Inf(-1)}})
	})
}

func TestCompare(t *testing.T) {
	onEveryTier(func() {
		const n = vectorStep + 1
		// The relative tolerance scales with b: 3 is close to 4, and 4 is not close to 3.
		got := Compare(long(nan32, inf32, 3, 4, 1, nan32, 9), long(nan32, inf32, 4, 3, inf32, 1, 1), 0, 0.25)
		want := Difference{NotFinite: true, Outside: 4 * n, First: 3, MaxError: 8, MaxAt: 6, SquaredError: 66 * n, SquaredSignal: 26 * n}
		expect(t, "mixed", []Difference{got}, []Difference{want})
		a, b := make([]float64, 3*SumChunk), make([]float64, 3*SumChunk)
		expect(t, "equal", []Difference{Compare64(a, b, 0, 0)}, []Difference{{First: -1, MaxAt: -1}})
		a[5], a[SumChunk+1], a[2*SumChunk+2] = 1, 2, 3
		expect(t, "late", []Difference{Compare64(a, b, 1, 0)}, []Difference{{2, SumChunk + 1, false, 3, 2*SumChunk + 2, 14, 0}})
	})
}

func TestClip(t *testing.T) {
	for _, of := range numericTypes()[1:] {
		as := func(values ...float32) []byte {
			data := make([]byte, len(values)*of.Size())
			mustCast(t, tensor.Float32, of, CastOptions{Overflow: tensor.OverflowSaturate}).Apply(data, view[byte](values))
			return data
		}
		src := as(long(-3, -1, 2, 7, inf32)...)
		onEveryTier(func() {
			check := func(low, high []byte, want ...float32) {
				got := make([]byte, len(src))
				Clip(of, got, src, low, high)
				expect(t, fmt.Sprintf("%v to %x..%x", of, low, high), got, as(long(want...)...))
			}
			check(as(-2), as(5), -2, -1, 2, 5, 5)
			check(as(1), nil, 1, 1, 2, 7, inf32)
			check(nil, as(1), -3, -1, 1, 1, 1)
			check(as(5), as(3), 3, 3, 3, 3, 3)
			nans := as(long(nan32)...)
			if of.IsFloat() {
				Clip(of, nans, nans, as(0), as(1))
				expect(t, fmt.Sprint(of, " NaN"), nans, as(long(nan32)...))
			}
		})
	}
}

func TestSwapPackAndLookup(t *testing.T) {
	onEveryTier(func() {
		data := long[byte](1, 2, 3, 4, 5, 6, 7, 8)
		Swap(data, data, 4)
		expect(t, "Swap", data, long[byte](4, 3, 2, 1, 8, 7, 6, 5))

		codes, packed := long[byte](1, 0xfe, 0xf8), long[byte](0, 0)
		PackNibbles(packed, codes, 3, 0)
		expect(t, "PackNibbles", packed, long[byte](0xe1, 0x08))
		UnpackNibbles(codes, packed, 3, false, 0)
		expect(t, "unsigned", codes, long[byte](1, 14, 8))
		PackNibbles(packed, codes, 3, 0x88)
		expect(t, "offset binary", packed, long[byte](0x69, 0x80))
		UnpackNibbles(codes, packed, 3, true, 0x88)
		expect(t, "signed", codes, long[byte](1, 0xfe, 0xf8))

		x := long(1, 0, -1, 0x1p-149, inf32, -inf32, 0, 0, 2, -2)
		nan := PackSigns(packed, x, 10)
		expect(t, "PackSigns", packed, long[byte](0x98, 0x80))
		x[17] = nan32
		expect(t, "PackSigns NaN", []int{nan, PackSigns(packed, x, 10)}, []int{-1, 17})

		values := long[float32](0, 0, 0)
		Lookup(values, codes, &[16]float32{1: 0.5, 8: -1, 14: 6})
		expect(t, "Lookup", values, long[float32](0.5, 6, -1))
	})
}

func TestFormatValue(t *testing.T) {
	for _, c := range []struct {
		of   tensor.Type
		bits uint64
		want string
	}{
		{tensor.Bool, 2, "true"}, {tensor.Int4, 0xf8, "-8"}, {tensor.Uint64, math.MaxUint64, "18446744073709551615"},
		{tensor.Float16, 0x2e66, "0.1"}, {tensor.Float16, 0x7bff, "65504"},
		{tensor.Float16, 1, "6e-08"}, {tensor.Float16, 0xfc00, "-inf"},
		{tensor.BFloat16, 0x4049, "3.14"}, {tensor.Float8E4M3, 0x7f, "nan"}, {tensor.Float32, 0x3dcccccd, "0.1"},
		{tensor.Float32, 0x4788b800, "70000"}, {tensor.Float64, math.Float64bits(1e300), "1e+300"},
		{tensor.Opaque("|S2", 2), 0x6261, "0x6162"},
	} {
		if got := FormatValue(c.of, appendBits(nil, c.of.Size(), c.bits)); got != c.want {
			t.Errorf("%v %#x: got %s, want %s", c.of, c.bits, got, c.want)
		}
	}
	for _, of := range []tensor.Type{tensor.Float8E4M3, tensor.Float8E5M2, tensor.Float16, tensor.BFloat16} {
		for bits := range uint64(1) << of.Bits() {
			text := FormatValue(of, appendBits(nil, of.Size(), bits))
			v, err := strconv.ParseFloat(text, 64)
			if back, _ := exactOf(tensor.Float64, math.Float64bits(v)).as(of, CastOptions{}); err != nil || back != bits && v == v {
				t.Fatalf("%v %#x is shown as %s, which reads as %#x", of, bits, text, back)
			}
		}
	}
}

func TestSpread(test *testing.T) {
	t := newTester(test)
	parameters := generate(3000, t.Float32)
	for range 500 {
		s := Spreading{Rows: 1 + t.IntN(9), Columns: 1 + t.IntN(200), Group: 1 + t.IntN(1<<t.IntN(9)), Step: t.IntN(3) * 100}
		s.Lead = 1 + t.IntN(s.Group)
		var want []float32
		for i := range s.Rows * s.Columns {
			want = append(want, parameters[i/s.Columns*s.Step+(i%s.Columns+s.Group-s.Lead)/s.Group])
		}
		room := len(want) + t.IntN(300)
		onEveryTier(func() {
			buffer := make([]float32, room+1)
			expect(test, fmt.Sprint("Spread ", s), Spread(buffer[:room], parameters, s), want)
			expect(test, "the value past the buffer", buffer[room:], []float32{0})
		})
	}
}
