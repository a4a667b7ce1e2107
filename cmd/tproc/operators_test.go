package main

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
)

// These tests check tproc against the behaviour of five frameworks' operators.

// convert runs stages on an array, and leaves the result in out.npy.
func (w workspace) convert(in array, stages ...string) {
	w.Helper()
	w.write("in.npy", in.encode())
	w.tproc(append([]string{"convert", "in.npy", "-o", "out.npy"}, stages...)...)
}

func (w workspace) gives(in, want array, stages ...string) {
	w.Helper()
	w.convert(in, stages...)
	w.holds("out.npy", want.encode())
}

func (w workspace) refuses(in array, words []string, stages ...string) {
	w.Helper()
	w.write("in.npy", in.encode())
	status, text := w.try(append([]string{"convert", "in.npy", "-o", "refused/out.npy"}, stages...)...)
	if files := filesIn(filepath.Join(w.dir, "refused")); status != statusInvalid || files != nil {
		w.Errorf("%q: exit status %d, files %q: %s", stages, status, files, text)
	}
	for _, word := range words {
		if !strings.Contains(text, word) {
			w.Errorf("%q: %q lacks %q", stages, text, word)
		}
	}
}

// codes is a quantized type with its parameters.
type codes struct {
	name      string
	scale     float32
	zeroPoint float64
}

func (c codes) flag() string {
	return fmt.Sprintf("--quantize={to: %s, scale: %v, zero_point: %v, pack: false}", c.name, c.scale, c.zeroPoint)
}

// quantized writes a's codes and their parameters as name.
func (w workspace) quantized(name string, a array, c codes) {
	w.Helper()
	w.write("values.npy", a.dequantized(c.scale, c.zeroPoint).encode())
	w.tproc("convert", "values.npy", "-o", name, c.flag())
	w.holds(name, a.encode())
}

// holdsCodes checks the codes, and that the parameters saved with them are c's.
func (w workspace) holdsCodes(name string, want array, c codes) {
	w.Helper()
	w.holds(name, want.encode())
	w.tproc("convert", name, "-o", "back.npy", "--dequantize")
	w.holds("back.npy", want.dequantized(c.scale, c.zeroPoint).encode())
}

func TestNNAPIReverse(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	for _, row := range []struct{ shape, in, axis, want string }{
		{"3", "6 7 8", "0", "8 7 6"},
		{"2,3,4", "0..23", "0", "12..23 0..11"},
		{"2,3,4", "0..23", "1", "8..11 4..7 0..3 20..23 16..19 12..15"},
		{"2,3,4", "0..23", "2", "3..0 7..4 11..8 15..12 19..16 23..20"},
	} {
		for _, descr := range []string{"f4", "f2", "i4"} {
			w.gives(newArray(descr, row.shape, row.in), newArray(descr, row.shape, row.want), "--reverse", row.axis)
		}
		for descr, c := range map[string]codes{"u1": {"uint8", 0.5, 4}, "i1": {"int8", 0.25, -9}} {
			w.quantized("codes.npy", newArray(descr, row.shape, row.in), c)
			w.tproc("convert", "codes.npy", "-o", "out.npy", "--reverse", row.axis)
			w.holdsCodes("out.npy", newArray(descr, row.shape, row.want), c)
		}
	}
}

func TestArmComputeReverse(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	in := newArray("i2", "2,3,4", "0..23")
	const axis0, axis2, axes02 = "12..23 0..11", "3..0 7..4 11..8 15..12 19..16 23..20", "15..12 19..16 23..20 3..0 7..4 11..8"
	for value, want := range map[string]string{
		"0,2": axes02, "-3,-1": axes02, "0,1,2": "23..0", "-1": axis2, "2,2": axis2, "2,-1": axis2,
		"{axes: 0, innermost_first: true}":       axis2,
		"{axes: -1, innermost_first: true}":      axis0,
		"{axes: [-3, 2], innermost_first: true}": axes02,
	} {
		w.gives(in, newArray("i2", "2,3,4", want), "--reverse", value)
	}
	for _, value := range []string{"3", "-4", "0,3", "{axes: 3, innermost_first: true}"} {
		w.refuses(in, []string{"axis"}, "--reverse", value)
	}

	c := codes{"uint8", 0.5, 4}
	w.quantized("codes.npy", newArray("u1", "2,3,4", "0..23"), c)
	w.tproc("convert", "codes.npy", "-o", "out.npy", "--reverse", "0,-1")
	w.holdsCodes("out.npy", newArray("u1", "2,3,4", axes02), c)

	large, want := newArray("i4", "1100,1000", "0..1099999"), newArray("i4", "1100,1000", "1099999..0")
	for _, threads := range []string{"1", "4"} {
		w.gives(large, want, "--reverse", "0,1", "--threads", threads)
	}
}

func TestArmComputeTranspose(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	random := rand.New(rand.NewPCG(1, 2))
	for _, descr := range []string{"i1", "u1", "i2", "u2", "i4", "u4", "f2", "f4"} {
		for _, size := range [][2]int{{7, 5}, {257, 389}} {
			rows, columns := size[0], size[1]
			in := array{descr: descr, shape: fmt.Sprint(rows, ",", columns), values: make([]float64, rows*columns)}
			want := array{descr: descr, shape: fmt.Sprint(columns, ",", rows), values: make([]float64, rows*columns)}
			for i := range in.values {
				in.values[i] = float64(random.IntN(2048))
				want.values[i%columns*rows+i/columns] = in.values[i]
			}
			w.gives(in, want, "--transpose")
			in.shape = fmt.Sprint(rows * columns)
			w.gives(in, in, "--transpose")
		}
	}
}

func TestArmComputeTransposeValidation(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.refuses(newArray("u2", "21,13", "1..273"), []string{"[21, 13]", "[13, 21]"},
		"--transpose", "--expect", "{shape: [21, 13], dtype: uint16}")
	w.refuses(newArray("u1", "20,13", "1..260"), []string{"[31, 20]", "[13, 20]", "uint16", "uint8"},
		"--transpose", "--expect", "{shape: [31, 20], dtype: uint16}")
	w.convert(newArray("u4", "20,16", "1..320"), "--transpose", "--expect", "{shape: [16, 20], dtype: uint32}")
	w.convert(newArray("u1", "21,13", "1..273"), "--transpose", "--expect", "{shape: [13, 21], dtype: uint8}")
	w.convert(newArray("u4", "20,13", "1..260"), "--transpose", "--expect", "{shape: [13, 20], dtype: uint32}")
}

func TestMIGraphXReverse(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	// With every extent 2, flipping an axis flips one bit of an element's position.
	const shape = "2,2,2,2,2,2"
	for axes, bits := range map[string]int{"0": 0b100000, "-1,1": 0b010001, "4,-6,2,3": 0b101110, "[]": 0} {
		want := array{descr: "i4", shape: shape}
		for i := range 64 {
			want.values = append(want.values, float64(i^bits))
		}
		w.gives(newArray("i4", shape, "0..63"), want, "--reverse", axes)
	}

	fortran := newArray("f4", "2,3", "0 3 1 4 2 5")
	fortran.fortran = true
	w.gives(fortran, newArray("f4", "2,3", "2..0 5..3"), "--reverse", "1")
	w.gives(newArray("f4", "2,3", "0..5"), newArray("f4", "3,2", "2 5 1 4 0 3"), "--transpose", "--reverse", "0")
	w.gives(newArray("f4", "2,3", "0..5"), newArray("f4", "2,2", "2 0 5 3"), "--slice", ":, ::2", "--reverse", "-1")

	status, plan := w.try("convert", "in.npy", "-o", "planned/out.npy", "--reverse", "1", "--dry-run")
	if status != 0 || strings.Count(plan, "[2, 3]") != 2 || filesIn(filepath.Join(w.dir, "planned")) != nil {
		t.Errorf("exit status %d: %s", status, plan)
	}
}

func TestMegEngineTypeCvt(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	uint4, uint8, int4 := codes{"uint4", 0.1, 8}, codes{"uint8", 0.1, 8}, codes{"int4", 0.1, 0}
	// holdsCodes wants float32(code - zero point) * 0.1 exactly, which is within 1e-6 of the tenths.
	unsigned, signed := newArray("u1", "16", "1..15 0"), newArray("i1", "16", "-8..7")
	w.quantized("u4.npy", unsigned, uint4)
	w.holdsCodes("u4.npy", unsigned, uint4)
	w.tproc("convert", "u4.npy", "-o", "u8.npy", uint8.flag())
	w.holdsCodes("u8.npy", unsigned, uint8)
	w.tproc("convert", "u8.npy", "-o", "out.npy", uint4.flag())
	w.holdsCodes("out.npy", unsigned, uint4)
	w.gives(newArray("f4", "6", "-1.2 -0.8 0 0.7 0.8 1.2"), newArray("u1", "6", "0 0 8 15 15 15"), uint4.flag())

	w.quantized("i4.npy", signed, int4)
	w.holdsCodes("i4.npy", signed, int4)
	w.quantized("u8.npy", newArray("u1", "16", "0..15"), uint8)
	w.tproc("convert", "u8.npy", "-o", "out.npy", int4.flag())
	w.holdsCodes("out.npy", signed, int4)
	w.gives(newArray("f4", "6", "-0.9 -0.8 0 0.7 0.8 1.0"), newArray("i1", "6", "-8 -8 0 7 7 7"), int4.flag())

	// The same codes, two to a byte with the low nibble first.
	w.tproc("convert", "i4.npy", "-o", "packed.npy", "--quantize", "{to: int4, scale: 0.1}")
	w.holds("packed.npy", newArray("u1", "8", "0x98 0xba 0xdc 0xfe 0x10 0x32 0x54 0x76").encode())
	w.tproc("convert", "packed.npy", "-o", "out.npy", "--cast", "float32")
	w.holds("out.npy", signed.dequantized(0.1, 0).encode())
}

func TestMegEngineBFloat16(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	bits := newArray("u4", "12", `0x3E4C0000 0x3E4C8000 0x3E4C8100 0x3E4C7F00 0x3E4D0000 0x3E4D8000 0x3E4D8100 0x3E4D7F00
		0xC7F12000 0xC7F18000 0xC7F08000 0xC7F28000`)
	want := newArray("V2", "12", "0x3E4C 0x3E4C 0x3E4D 0x3E4C 0x3E4D 0x3E4E 0x3E4E 0x3E4D 0xC7F1 0xC7F2 0xC7F0 0xC7F2")
	w.write("in.npy", []byte(strings.Replace(string(bits.encode()), "<u4", "<f4", 1)))
	w.tproc("convert", "in.npy", "-o", "out.npy", "--cast", "bfloat16")
	w.holds("out.npy", want.encode())
}
