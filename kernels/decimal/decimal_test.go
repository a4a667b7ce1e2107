package decimal

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// printAll gives the text of each element. The printer gets no more room than it asks for.
func printAll(t *testing.T, typ tensor.Type, elements []byte) []string {
	printer, ok := For(typ)
	if !ok {
		t.Fatalf("%v has no printer", typ)
	}
	texts := make([]string, len(elements)/typ.Size())
	room := make([]byte, printer.Width+Slack)
	for i := range texts {
		n := printer.Print(room, elements[i*typ.Size():][:typ.Size()], Position{Columns: 2})
		if n > printer.Width || room[n-1] != ',' {
			t.Fatalf("%v: got %q, want up to %d bytes that end in a comma", typ, room[:n], printer.Width)
		}
		texts[i] = string(room[:n-1])
	}
	room = make([]byte, len(texts)*printer.Width+Slack)
	if n := printer.Print(room, elements, Position{Column: 3, Columns: int64(len(texts)) + 3}); string(room[:n]) != strings.Join(texts, ",")+"\n" {
		t.Fatalf("%v: the elements are printed differently together", typ)
	}
	return texts
}

// plainText is what kernels.FormatValue, which is built on strconv, makes of an element, in this package's spelling.
func plainText(typ tensor.Type, element []byte) string {
	text := kernels.FormatValue(typ, element)
	switch {
	case text == "true":
		return "1"
	case text == "false":
		return "0"
	case text == "nan" && element[typ.Size()-1] >= 0x80:
		return "-NaN"
	case text == "nan":
		return "NaN"
	case typ.IsFloat() && !strings.ContainsAny(text, ".ei"):
		return text + ".0"
	}
	return text
}

// samples gives every element of a narrow type. For a wide one it gives random ones, and those around each edge.
func samples(typ tensor.Type) (elements []byte) {
	add := func(pattern uint64) {
		elements = append(elements, binary.LittleEndian.AppendUint64(nil, pattern)[:typ.Size()]...)
	}
	if typ.Size() <= 2 {
		for pattern := range uint64(1) << (8 * typ.Size()) {
			add(pattern)
		}
		return elements
	}
	around := func(pattern uint64) {
		for step := range uint64(5) {
			add(pattern + step - 2)
			add(-(pattern + step - 2))
		}
	}
	patternOf := func(v float64) uint64 {
		switch typ {
		case tensor.Float32:
			return uint64(math.Float32bits(float32(v)))
		case tensor.Float64:
			return math.Float64bits(v)
		}
		return uint64(min(math.Abs(v), 1e19))
	}
	for exponent := -1074; exponent <= 1024; exponent++ {
		around(patternOf(math.Ldexp(1, exponent)))
	}
	for exponent := -323; exponent <= 307; exponent++ {
		for digit := 1; digit <= 9; digit++ {
			around(patternOf(must.Get(strconv.ParseFloat(strconv.Itoa(digit)+"e"+strconv.Itoa(exponent), 64))))
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		add(random.Uint64())
		add(random.Uint64() >> random.IntN(64))
		add(patternOf(random.NormFloat64() * math.Pow10(random.IntN(50)-8)))
		add(patternOf(math.Ldexp(float64(random.IntN(1<<20)), random.IntN(160)-60))) // few bits, which make ties
	}
	return elements
}

// readsBack reports whether text gives an element through float64, even by a parser that is two steps off, and through float32.
func readsBack(typ tensor.Type, text string, element []byte) bool {
	parsed := must.Get(strconv.ParseFloat(text, 64))
	cast := func(from tensor.Type, value []byte) bool {
		got := make([]byte, typ.Size())
		must.Get(kernels.NewCast(from, typ, kernels.CastOptions{})).Apply(got, value)
		return string(got) == string(element)
	}
	pattern := math.Float64bits(parsed)
	return cast(tensor.Float64, tensor.AsBytes([]uint64{pattern - 2})) && cast(tensor.Float64, tensor.AsBytes([]uint64{pattern + 2})) &&
		cast(tensor.Float32, tensor.AsBytes([]float32{float32(parsed)}))
}

func TestTextIsThatOfStrconv(t *testing.T) {
	for _, typ := range tensor.Types() {
		if typ.Bits() < 8 {
			continue
		}
		elements := samples(typ)
		others := 0 // the few that keep away from a midpoint, or are as near as the text of strconv
		for i, got := range printAll(t, typ, elements) {
			element := elements[i*typ.Size():][:typ.Size()]
			want := plainText(typ, element)
			isNarrow := typ.IsFloat() && typ != tensor.Float64
			if isNarrow && !strings.HasSuffix(got, ".0") && !strings.ContainsAny(got, "Ni") && !readsBack(typ, got, element) {
				t.Fatalf("%v %x: %s does not read back", typ, element, got)
			}
			if got == want {
				continue
			}
			others++
			if !isNarrow || len(got) > len(want)+1 || others > 16 {
				t.Fatalf("%v %x: got %s, want %s", typ, element, got, want)
			}
			t.Logf("%v %x: %s in place of %s", typ, element, got, want)
		}
	}
}

func TestSpelling(t *testing.T) {
	values := []float64{0, math.Copysign(0, -1), 1, -2.5, 0.1, 1e-4, 1e-5, 1234567890.5, 1e15, 1e16, 1e23, 5e-324, math.Inf(-1), math.NaN()}
	want := "0.0 -0.0 1.0 -2.5 0.1 0.0001 1e-05 1234567890.5 1000000000000000.0 1e+16 1e+23 5e-324 -inf NaN"
	if got := strings.Join(printAll(t, tensor.Float64, tensor.AsBytes(values)), " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// The shortest text of this float32, 7.038531e-26, gives its neighbour when it is read through float64.
func TestFloat32SurvivesTwoRoundings(t *testing.T) {
	const pattern = 0x15ae43fd
	text := printAll(t, tensor.Float32, tensor.AsBytes([]uint32{pattern}))[0]
	if got := math.Float32bits(float32(must.Get(strconv.ParseFloat(text, 64)))); got != pattern {
		t.Errorf("%s reads back as %#x, want %#x", text, got, pattern)
	}
}

func BenchmarkPrint(b *testing.B) {
	const count = 1 << 16
	random := rand.New(rand.NewPCG(1, 2))
	for _, typ := range []tensor.Type{tensor.Float16, tensor.Float32, tensor.Float64, tensor.Int8, tensor.Int32} {
		values := make([]float64, count)
		for i := range values {
			values[i] = random.NormFloat64()
			if typ.IsInteger() {
				values[i] = math.Round(20 * values[i])
			}
		}
		elements := make([]byte, count*typ.Size())
		must.Get(kernels.NewCast(tensor.Float64, typ, kernels.CastOptions{})).Apply(elements, tensor.AsBytes(values))
		printer, _ := For(typ)
		text := make([]byte, count*printer.Width+Slack)
		b.Run(typ.String(), func(b *testing.B) {
			for b.Loop() {
				printer.Print(text, elements, Position{Columns: 256})
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/count, "ns/element")
		})
	}
}
