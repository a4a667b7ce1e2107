package kernels

import (
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/x448/float16"

	"github.com/tproc/tproc/tensor"
)

func mustCast(t testing.TB, from, to tensor.Type, o CastOptions) *Cast {
	t.Helper()
	c, err := NewCast(from, to, o)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// everyMode yields a cast for each combination of options that can change the result for this pair of types.
func everyMode(from, to tensor.Type) iter.Seq2[CastOptions, *Cast] {
	roundings := []tensor.Rounding{""}
	if from.IsFloat() && to.IsInteger() {
		roundings = append(roundings, tensor.RoundEven, tensor.RoundAway)
	}
	return func(yield func(CastOptions, *Cast) bool) {
		for _, overflow := range []tensor.Overflow{"", tensor.OverflowSaturate, tensor.OverflowWrap, tensor.OverflowInf} {
			for _, rounding := range roundings {
				o := CastOptions{overflow, rounding}
				if c, err := NewCast(from, to, o); err == nil && !yield(o, c) {
					return
				}
			}
		}
	}
}

// checkCast compares every tier with the oracle in oracle_test.go. Each bit pattern is cast copies times in a row.
func checkCast(t *testing.T, from, to tensor.Type, o CastOptions, patterns []uint64, copies int) {
	c := mustCast(t, from, to, o)
	var src, want []byte
	var refused []uint64
	for _, pattern := range patterns {
		bits, fits := exactOf(from, pattern).as(to, o)
		if !fits {
			refused = append(refused, pattern)
			continue
		}
		for range copies {
			src, want = appendBits(src, from.Size(), pattern), appendBits(want, to.Size(), bits)
		}
	}
	got, probe := make([]byte, max(len(want), 8*vectorStep)), make([]byte, vectorStep*from.Size())
	onEveryTier(func() {
		// Cast all the patterns at once, or each by itself, so that a flagged neighbour cannot make plain Go redo it.
		piece := copies
		if copies == 1 {
			piece = len(patterns)
		}
		for i := 0; i*from.Size() < len(src); i += piece {
			in := src[i*from.Size() : min(len(src), (i+piece)*from.Size())]
			if bad := c.Apply(got[i*to.Size():], in); bad >= 0 {
				t.Fatalf("%v to %v %v on %v: refused %#x", from, to, o, active, bitsAt(in, from.Size(), bad))
			}
		}
		if i := firstDifference(got[:len(want)], want); i >= 0 {
			i /= to.Size()
			t.Fatalf("%v to %v %v on %v: %#x gave %#x, want %#x", from, to, o, active,
				bitsAt(src, from.Size(), i), bitsAt(got, to.Size(), i), bitsAt(want, to.Size(), i))
		}
		for i, pattern := range refused {
			clear(probe)
			copy(probe[i%vectorStep*from.Size():], appendBits(nil, from.Size(), pattern))
			if bad := c.Apply(got, probe); bad != i%vectorStep {
				t.Fatalf("%v to %v %v on %v: %#x at %d gave index %d", from, to, o, active, pattern, i%vectorStep, bad)
			}
		}
	})
}

func TestCastEveryShortPattern(t *testing.T) {
	for _, from := range numericTypes() {
		if from.Size() > 2 {
			continue
		}
		var patterns []uint64
		for pattern := range uint64(1) << from.Bits() {
			if from == tensor.Int4 {
				pattern = (pattern - 8) & 0xff
			}
			patterns = append(patterns, pattern)
		}
		for _, to := range numericTypes() {
			for o := range everyMode(from, to) {
				// The edge test gives the 16-bit types their other modes.
				if from != to && (from.Size() == 1 || o == CastOptions{Overflow: tensor.OverflowSaturate}) {
					checkCast(t, from, to, o, patterns, 1)
				}
			}
		}
	}
}

// edges returns bit patterns of one type that lie on and next to the limits and rounding ties of another.
func edges(of, to tensor.Type, r *rand.Rand) (patterns []uint64) {
	low, high := to.Range()
	values := []float64{0, 0.5, 1.5, 2.5, -low, high, high + 0.5, 0.5 - low,
		1<<21 + 0.5, 1<<23 + 0.5, 1 << 24, 1 << 31, 1 << 53, 1 << 63, 0x1.8p64, 1e-300, math.Inf(1)}
	if f, isFloat := floatFormats[to]; isFloat && to != tensor.Float64 {
		value := func(bits uint64) float64 { v, _ := exactOf(to, bits).Float64(); return v }
		largest, _ := exactOf(tensor.Float64, math.Float64bits(high)).as(to, CastOptions{})
		values = append(values, high+(high-value(largest-1))/2)
		for _, code := range []uint64{0, 1, 1<<f.mantissaBits - 1, 1 << f.mantissaBits, r.Uint64N(largest), r.Uint64N(largest)} {
			values = append(values, (value(code)+value(code+1))/2)
		}
		for _, exponent := range []int{12, 24, 30, 52, 62, 63} { // where rounding twice goes wrong for integers
			half := math.Ldexp(1, exponent-f.mantissaBits-1)
			values = append(values, math.Ldexp(1, exponent)+half, math.Ldexp(1, exponent)+3*half)
		}
	}
	mask := uint64(math.MaxUint64) >> (64 - of.Bits())
	for _, v := range values {
		for _, signed := range []float64{v, -v} {
			bits, _ := exactOf(tensor.Float64, math.Float64bits(signed)).as(of, CastOptions{Overflow: tensor.OverflowSaturate})
			patterns = append(patterns, (bits-1)&mask, bits, (bits+1)&mask, r.Uint64()&mask)
		}
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

func TestCastEdges(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for _, from := range numericTypes() {
		for _, to := range numericTypes() {
			if from.Size() == 1 || from == to {
				continue
			}
			patterns := edges(from, to, r)
			for o := range everyMode(from, to) {
				checkCast(t, from, to, o, patterns, vectorStep)
			}
		}
	}
}

func TestCastFloat16AsAnotherLibraryDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	src := generate(1<<16, func() float32 { return math.Float32frombits(r.Uint32() &^ uint32(r.IntN(2)*0xfff)) })
	c, got := mustCast(t, tensor.Float32, tensor.Float16, CastOptions{Overflow: tensor.OverflowInf}), make([]uint16, len(src))
	onEveryTier(func() {
		c.Apply(view[byte](got), view[byte](src))
		for i, v := range src {
			if want := float16.Fromfloat32(v).Bits(); got[i] != want {
				t.Fatalf("%#x on %v: got %#x, want %#x", math.Float32bits(v), active, got[i], want)
			}
		}
	})
}

func TestCastBFloat16AsMegEngineDoes(t *testing.T) {
	src := []uint32{0x3e4c0000, 0x3e4c8000, 0x3e4c8100, 0x3e4c7f00, 0x3e4d0000, 0x3e4d8000,
		0x3e4d8100, 0x3e4d7f00, 0xc7f12000, 0xc7f18000, 0xc7f08000, 0xc7f28000}
	want := []uint16{0x3e4c, 0x3e4c, 0x3e4d, 0x3e4c, 0x3e4d, 0x3e4e, 0x3e4e, 0x3e4d, 0xc7f1, 0xc7f2, 0xc7f0, 0xc7f2}
	src, want = slices.Repeat(src, 4), slices.Repeat(want, 4)
	onEveryTier(func() {
		got := make([]uint16, len(src))
		mustCast(t, tensor.Float32, tensor.BFloat16, CastOptions{}).Apply(view[byte](got), view[byte](src))
		if !slices.Equal(got, want) {
			t.Errorf("on %v: got %x", active, got)
		}
	})
}

func TestCastRefusesMisleadingModes(t *testing.T) {
	for _, c := range []struct {
		from, to tensor.Type
		CastOptions
		want string
	}{
		{tensor.Int32, tensor.Float16, CastOptions{Overflow: tensor.OverflowWrap}, "wrap is for integers"},
		{tensor.Float32, tensor.Int8, CastOptions{Overflow: tensor.OverflowInf}, "inf is for floats"},
		{tensor.Float32, tensor.Float16, CastOptions{Rounding: tensor.RoundZero}, "nearest even"},
		{tensor.Float32, tensor.Bool, CastOptions{Rounding: tensor.RoundEven}, "every value but zero"},
		{tensor.Float32, tensor.Int8, CastOptions{Overflow: "clamp"}, "unknown overflow"},
		{tensor.Float32, tensor.Int8, CastOptions{Rounding: "up"}, "unknown rounding"},
		{tensor.Float32, tensor.Bit, CastOptions{}, "quantize"},
		{tensor.Opaque("<c8", 8), tensor.Float32, CastOptions{}, "<c8"},
	} {
		if _, err := NewCast(c.from, c.to, c.CastOptions); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v to %v %v: got %v, want an error with %q", c.from, c.to, c.CastOptions, err, c.want)
		}
	}
}
