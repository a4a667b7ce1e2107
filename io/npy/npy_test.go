package npy_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	npyio "codeberg.org/sbinet/npyio/npy"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/io/npy"
	"github.com/tproc/tproc/tensor"
)

func withHeader(text string) []byte {
	start := binary.LittleEndian.AppendUint32([]byte("\x93NUMPY\x02\x00"), uint32(len(text)))
	return append(append(start, text...), make([]byte, 64)...)
}

// withData changes a file from withHeader to have the given number of data bytes.
func withData(file []byte, size int) []byte { return file[:len(file)-64+size] }

func withDescr(descr string) []byte {
	return withHeader("{'descr': " + descr + ", 'fortran_order': False, 'shape': (1,), }")
}

func withShape(shape string) []byte {
	return withHeader("{'descr': '<f4', 'fortran_order': False, 'shape': " + shape + ", }")
}

func TestCopyIsWhatNumPySaves(t *testing.T) {
	for _, path := range formattest.Glob(t, "testdata/*.npy") {
		given := formattest.Contents(t, path)
		want, err := os.ReadFile(strings.TrimSuffix(path, ".npy") + ".want")
		if err != nil {
			want = given
		}
		if !npy.Format.Sniff(given) {
			t.Errorf("%s is not recognised", path)
		}
		for _, in := range []store.Input{formattest.Bytes(path, given), formattest.Pipe(t, path, given)} {
			file, data := formattest.Read(t, npy.Format, in)
			if got := formattest.Encode(t, npy.Format, file, data, format.WriteOptions{}); !bytes.Equal(got, want) {
				t.Errorf("%s:\n got %q\nwant %q", path, got, want)
			}
		}
	}
}

func TestTypes(t *testing.T) {
	for descr, want := range map[string]tensor.Type{
		"'|b1'": tensor.Bool, "'<i1'": tensor.Int8, "'=f2'": tensor.Float16, "'u8'": tensor.Uint64,
		"'<f'": tensor.Float32, "'>d'": tensor.Float64, "'?'": tensor.Bool,
		"'float32'": tensor.Float32, "'b'": tensor.Int8, "'<Q'": tensor.Uint64,
		"'<V2'": tensor.BFloat16, "'|V2'": tensor.BFloat16, "'<f1'": tensor.Float8E5M2, "'<V1'": tensor.Opaque("|V1", 1),
		"'>c16'": tensor.Opaque("<c16", 16), "'<U3'": tensor.Opaque("<U3", 12), "'<m8'": tensor.Opaque("<m8", 8),
		"[(u'a',\n'>i2',(2L,),),]": tensor.Opaque("[('a', '>i2', (2,))]", 4),
	} {
		file, _ := formattest.Read(t, npy.Format, formattest.Bytes(descr, withData(withDescr(descr), want.Size())))
		if file.Tensors[0].Type != want {
			t.Errorf("%s gave %v, want %v", descr, file.Tensors[0].Type, want)
		}
	}
	for typ, want := range map[tensor.Type]string{tensor.Float8E4M3: "'<V1'", tensor.Float8E5M2: "'|V1'"} {
		if header, err := npy.Header(typ, nil); !bytes.Contains(header, []byte(want)) {
			t.Errorf("%v gave %q, %v; want %s", typ, header, err, want)
		}
	}
}

func TestHeaderSpellings(t *testing.T) {
	header := withHeader(`{"shape":(2L,3L),"fortran_order":True,"descr":"<i2"}`)
	file, _ := formattest.Read(t, npy.Format, formattest.Bytes("x", withData(header, 12)))
	if x := file.Tensors[0]; !x.Shape.Equal(tensor.Shape{2, 3}) || !slices.Equal(x.Data.Strides, []int64{2, 4}) {
		t.Errorf("got shape %v and strides %v", x.Shape, x.Data.Strides)
	}
}

func TestLongHeaderIsVersion2(t *testing.T) {
	fields := make([]string, 5000)
	for i := range fields {
		fields[i] = fmt.Sprintf("('f%d', '|u1')", i)
	}
	record := tensor.Opaque("["+strings.Join(fields, ", ")+"]", len(fields))
	header, err := npy.Header(record, tensor.Shape{0})
	if err != nil || header[6] != 2 || len(header)%64 != 0 {
		t.Fatalf("got %d bytes that start %.8q, %v", len(header), header, err)
	}
	if file, _ := formattest.Read(t, npy.Format, formattest.Bytes("x", header)); file.Tensors[0].Type != record {
		t.Error("the record type changed")
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		input []byte
		want  string
	}{
		{nil, "empty"},
		{[]byte("a,b\n1,2\n"), "not an npy file"},
		{[]byte("\x93NUMPY\x04\x00\x00\x00\x00\x00"), "version 4.0"},
		{[]byte("\x93NUMPY\x02\x00\xff\xff\xff\xff"), "limit of 1 MiB"},
		{[]byte("\x93NUMPY\x03\x00\x01\x00\x00\x00\xff"), "not UTF-8"},
		{withDescr("'|O'"), "pickled"},
		{withDescr("[('a', [('b', '|O')])]"), "pickled"},
		{withDescr("'<i3'"), `"<i3": not a NumPy type`},
		{withDescr("''"), "not a NumPy type"},
		{withDescr("'|S0'"), "no bytes"},
		{withDescr("'<U999999999999'"), "limit of 2 GiB"},
		{withDescr("[('a', '<f8', (65536, 65536))]"), "limit of 2 GiB"},
		{withDescr("[('\x1b[2J', '<f8')]"), "expected a string"},
		{withDescr(strings.Repeat("[('a', ", 10000)), "nested past the limit of 32"},
		{withShape("(-1,)"), "expected an extent"},
		{withShape("(99999999999999999999,)"), "expected an extent"},
		{withShape("(4294967296, 4294967296)"), "limit of 4 PiB"},
		{withShape("(" + strings.Repeat("1,", 33) + ")"), "limit of 32"},
		{withShape("(17,)"), "needs 68 bytes of data, and it has 64"},
		{withShape("(), 'shape': ()"), `repeated key "shape"`},
		{withHeader("{'descr': '<f4', 'shape': ()}"), "lacks"},
		{withHeader("{'descr': '<f4', 'shape': (), 'fortran_order': False}\x00"), "expected the end"},
	} {
		_, err := npy.Format.Read(t.Context(), formattest.Bytes("x", c.input), format.ReadOptions{})
		formattest.WantError(t, err, c.want)
	}
	whole := formattest.Contents(t, "testdata/rank32.npy")
	for length := 1; length < len(whole); length++ {
		_, err := npy.Format.Read(t.Context(), formattest.Bytes("x", whole[:length]), format.ReadOptions{})
		formattest.WantError(t, err, "cut short")
	}
}

func TestPlanRefusals(t *testing.T) {
	x := &format.Tensor{Type: tensor.Int8}
	_, err := npy.Format.Plan(&format.File{Tensors: []*format.Tensor{x, x}}, format.WriteOptions{})
	formattest.WantError(t, err, "one tensor, not 2")
	_, err = npy.Format.Plan(&format.File{Tensors: []*format.Tensor{x}}, format.WriteOptions{Compression: "zstd"})
	formattest.WantError(t, err, `no compression "zstd"`)
	for _, typ := range []tensor.Type{
		tensor.Opaque("F8_E8M0", 1), tensor.Blocks("q4_0", 32, 18), tensor.Opaque("|S5", 4), tensor.Int4,
	} {
		_, err = npy.Header(typ, nil)
		formattest.WantError(t, err, "no type for "+typ.String())
	}
	_, err = npy.Header(tensor.Blocks("q4_0", 32, 18), nil)
	formattest.WantError(t, err, "add the dequantize stage")
}

func TestWithNpyio(t *testing.T) {
	want := []float32{1.5, -2, 3}
	var theirs bytes.Buffer
	if err := npyio.Write(&theirs, want); err != nil {
		t.Fatal(err)
	}
	file, data := formattest.Read(t, npy.Format, formattest.Bytes("x", theirs.Bytes()))
	var got []float32
	err := npyio.Read(bytes.NewReader(formattest.Encode(t, npy.Format, file, data, format.WriteOptions{})), &got)
	if !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestCorpus(t *testing.T) {
	for _, path := range formattest.Corpus(t, "n*/*.npy") {
		given := formattest.Contents(t, path)
		file, data, err := formattest.TryRead(t, npy.Format, formattest.Bytes(path, given), formattest.Options())
		if name := filepath.Base(path); strings.Contains(name, "objarr") || strings.Contains(name, "ragged") {
			formattest.WantError(t, err, "pickled")
			continue
		} else if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		x := file.Tensors[0]
		if strings.Contains(path, "python") {
			if !slices.Equal(tensor.As[float64](data[x]), []float64{1, 1}) {
				t.Errorf("%s: got % x, want two ones", path, data[x])
			}
			continue
		}
		theirs, err := npyio.NewReader(bytes.NewReader(given))
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		want, size := given[len(given)-len(data[x]):], x.Type.Size()
		if theirs.Header.Descr.Fortran && x.Shape.Equal(tensor.Shape{2, 3}) {
			e := slices.Collect(slices.Chunk(want, size))
			want = slices.Concat(e[0], e[2], e[4], e[1], e[3], e[5])
		}
		sameShape := fmt.Sprint([]int64(x.Shape)) == fmt.Sprint(theirs.Header.Descr.Shape)
		if !sameShape || npyio.TypeFrom(strings.Trim(theirs.Header.Descr.Type, "'")).Name() != x.Type.String() ||
			!bytes.Equal(data[x], want) {
			t.Errorf("%s: got %v %v % x, want %v % x", path, x.Type, x.Shape, data[x], theirs.Header, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	var seeds [][]byte
	for _, path := range formattest.Glob(f, "testdata/*.npy") {
		seeds = append(seeds, formattest.Contents(f, path))
	}
	const e5m2 = "{'descr': '<f1', 'fortran_order': False, 'shape': (1,)}"
	seeds = append(seeds, []byte("\x93NUMPY\x01\x00"+string(rune(len(e5m2)))+"\x00"+e5m2+"\x3c"))
	formattest.Fuzz(f, npy.Format, seeds...)
}

func BenchmarkReadAndPlan(b *testing.B) {
	in := formattest.Bytes("x", formattest.Contents(b, "testdata/float16.npy"))
	b.ReportAllocs()
	for b.Loop() {
		file, err := npy.Format.Read(b.Context(), in, format.ReadOptions{})
		if err != nil {
			b.Fatal(err)
		}
		if _, err := npy.Format.Plan(file, format.WriteOptions{}); err != nil {
			b.Fatal(err)
		}
	}
}
