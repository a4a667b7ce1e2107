package npz_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	npyio "codeberg.org/sbinet/npyio/npz"
	"go.uber.org/goleak"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/io/npz"
	"github.com/tproc/tproc/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func quantized(t testing.TB, compression string) []byte {
	file, data := formattest.Quantized()
	return formattest.Encode(t, npz.Format, file, data, format.WriteOptions{Compression: compression})
}

// unzip reads an archive with the standard library, which checks CRCs and descriptors.
func unzip(t *testing.T, archive []byte) (names []string, contents [][]byte) {
	t.Helper()
	reader, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		t.Fatal(err)
	}
	for _, member := range reader.File {
		r, err := member.Open()
		if err != nil {
			t.Fatal(err)
		}
		content, err := io.ReadAll(r)
		if err != nil {
			t.Fatalf("%s: %v", member.Name, err)
		}
		names, contents = append(names, member.Name), append(contents, content)
	}
	return names, contents
}

// compressible gives uint8 tensors of these lengths.
func compressible(lengths ...int) (*format.File, formattest.Filler) {
	file, data, random := &format.File{}, formattest.Filler{}, rand.New(rand.NewPCG(1, 2))
	for i, length := range lengths {
		x := &format.Tensor{Name: strconv.Itoa(i), Type: tensor.Uint8, Shape: tensor.Shape{int64(length)}}
		file.Tensors, data[x] = append(file.Tensors, x), make([]byte, length)
		for at := range data[x] {
			data[x][at] = byte(random.IntN(8))
		}
	}
	return file, data
}

func TestReadsWhatNumPySaves(t *testing.T) {
	matrix := &format.Tensor{Name: "layer/é", Type: tensor.Int16, Shape: tensor.Shape{2, 3}}
	scalar := &format.Tensor{Name: "scalar", Type: tensor.Uint8}
	empty := &format.Tensor{Name: "empty", Type: tensor.Float32, Shape: tensor.Shape{0, 2}}
	want := formattest.Filler{matrix: tensor.AsBytes([]int16{0, 1, 2, 3, 4, 5}), scalar: {7}}
	for _, path := range []string{"testdata/stored.npz", "testdata/deflated.npz"} {
		given := formattest.Contents(t, path)
		if !npz.Format.Sniff(given) {
			t.Errorf("%s is not recognised", path)
		}
		file, data := formattest.Read(t, npz.Format, store.NewPipeInput(t.Context(), path, bytes.NewReader(given),
			formattest.Options().Scratch))
		formattest.WantSame(t, file, data, &format.File{Tensors: []*format.Tensor{matrix, scalar, empty}}, want)
	}
}

func TestQuantizationAndTypesSurvive(t *testing.T) {
	want, wantData := formattest.Quantized()
	e4m3 := &format.Tensor{Name: "e4m3", Type: tensor.Float8E4M3}
	want.Tensors, wantData[e4m3] = append(want.Tensors, e4m3), []byte{0x38}
	for _, compression := range []string{"none", "deflate"} {
		written := formattest.Encode(t, npz.Format, want, wantData, format.WriteOptions{Compression: compression})
		got, gotData := formattest.Read(t, npz.Format, formattest.Bytes(compression, written))
		formattest.WantSame(t, got, gotData, want, wantData)

		names, _ := unzip(t, written)
		if got := strings.ReplaceAll(strings.Join(names, " "), ".npy",
			""); got != "packed packed_scale packed_zero_point fp8 fp8_scale scalar scalar_scale plain e4m3" {
			t.Errorf("the members are %s", got)
		}
		theirs, err := npyio.NewReader(bytes.NewReader(written), int64(len(written)))
		if err != nil {
			t.Fatal(err)
		}
		var scales []float32
		err = theirs.Read("packed_scale.npy", &scales)
		if !slices.Equal(scales, []float32{0.5, 1, 2, 4}) {
			t.Errorf("npyio read the scales %v, %v", scales, err)
		}
	}
}

func TestTake(t *testing.T) {
	options := formattest.Options()
	options.Take = func(name string) bool { return name == "x" || name == "packed" || name == "fp8_scale" }
	for name, content := range map[string][]byte{"x": formattest.Contents(t, "testdata/mixed.npz"), "packed": quantized(t, "")} {
		file, _, err := formattest.TryRead(t, npz.Format, formattest.Bytes(name, content), options)
		if err != nil || len(file.Tensors) != 1 || file.Tensors[0].Name != name ||
			(file.Tensors[0].Quant != nil) != (name == "packed") {
			t.Errorf("taking %s gave %v, %v", name, file, err)
		}
	}
}

func TestDeflateDoesNotDependOnParallelism(t *testing.T) {
	file, data := compressible(1_300_000, 0, 512<<10-128, 5)
	serial := formattest.Encode(t, npz.Format, file, data, format.WriteOptions{Compression: "deflate", Memory: 1})
	if !bytes.Equal(serial, formattest.Encode(t, npz.Format, file, data, format.WriteOptions{Compression: "deflate"})) {
		t.Error("the bytes differ")
	}
	if len(serial) > 1_000_000 {
		t.Errorf("three random bits a byte took %d bytes", len(serial))
	}
	_, contents := unzip(t, serial)
	for i, x := range file.Tensors {
		if !bytes.Equal(contents[i][128:], data[x]) {
			t.Errorf("member %d differs", i)
		}
	}
}

func TestDeflateShrinksWeights(t *testing.T) {
	weights, random := make([]float32, 100_000), rand.New(rand.NewPCG(1, 2))
	for i := range weights {
		weights[i] = float32(random.NormFloat64())
	}
	x := &format.Tensor{Name: "w", Type: tensor.Float32, Shape: tensor.Shape{100_000}}
	file, data := &format.File{Tensors: []*format.Tensor{x}}, formattest.Filler{x: tensor.AsBytes(weights)}
	if size := len(formattest.Encode(t, npz.Format, file, data, format.WriteOptions{Compression: "deflate"})); size > 376_000 {
		t.Errorf("400000 bytes became %d; zlib leaves 93%% of them", size)
	}
}

func TestDeflatedMemberStreamsWithoutScratch(t *testing.T) {
	file, data := compressible(700_000)
	written := formattest.Encode(t, npz.Format, file, data, format.WriteOptions{Compression: "deflate"})
	got, err := npz.Format.Read(t.Context(), formattest.Bytes("x", written), format.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	where, content := got.Tensors[0].Data, make([]byte, 700_000)
	if _, err := where.Source.(store.OnceReader).ReadOnceAt(content, where.Offset); err != nil ||
		!bytes.Equal(content, data[file.Tensors[0]]) {
		t.Errorf("read the wrong bytes, or failed: %v", err)
	}
	if where.Check.Offset != where.Offset || where.Check.Length != 700_000 {
		t.Errorf("the check %+v is not of the tensor's bytes", where.Check)
	}
	if err := got.Close(); err != nil {
		t.Error(err)
	}
}

// failingOutput fails one write.
type failingOutput struct {
	store.Buffer
	left int
}

var errFull = errors.New("disk full")

func (f *failingOutput) Write(p []byte) (int, error) { return f.WriteAt(p, 0) }

func (f *failingOutput) WriteAt(p []byte, _ int64) (int, error) {
	f.left--
	if f.left == -1 {
		return 0, errFull
	}
	return len(p), nil
}

func TestEveryFailedWriteIsReported(t *testing.T) {
	file, data := compressible(10, 600_000, 0, 1, 2, 3, 4)
	for _, c := range []struct {
		compression string
		pipe        bool
	}{{"none", false}, {"none", true}, {"deflate", true}} {
		layout, err := npz.Format.Plan(file, format.WriteOptions{Compression: c.compression})
		if err != nil {
			t.Fatal(err)
		}
		for good := 0; ; good++ {
			out := &failingOutput{Buffer: store.Buffer{Sequential: c.pipe}, left: good}
			err := layout.Write(t.Context(), out, data)
			if out.left >= 0 {
				break
			} else if !errors.Is(err, errFull) {
				t.Errorf("%v: failing write %d gave %v", c, good, err)
			}
		}
	}
}

func TestMoreMembersThanPlainZipCounts(t *testing.T) {
	file, data := compressible(make([]int, 1<<16+1)...)
	written := formattest.Encode(t, npz.Format, file, data, format.WriteOptions{})
	theirs, err := zip.NewReader(bytes.NewReader(written), int64(len(written)))
	if err != nil || len(theirs.File) != len(file.Tensors) {
		t.Fatalf("archive/zip: %v", err)
	}
	ours, err := npz.Format.Read(t.Context(), formattest.Bytes("x", written), format.ReadOptions{})
	if err != nil || len(ours.Tensors) != len(file.Tensors) {
		t.Fatalf("reading back: %v", err)
	}
	_, err = npz.Format.Read(t.Context(), formattest.Bytes("x", written), formattest.Options())
	formattest.WantError(t, err, "raise memory")
}

func TestReadRefusals(t *testing.T) {
	stored, deflated := formattest.Contents(t, "testdata/stored.npz"), formattest.Contents(t, "testdata/deflated.npz")
	patched := func(archive []byte, landmark string, offset int, patch string) []byte {
		archive = bytes.Clone(archive)
		copy(archive[bytes.Index(archive, []byte(landmark))+offset:], patch)
		return archive
	}
	const local, central, end = "PK\x03\x04", "PK\x01\x02", "PK\x05\x06"
	zipOf := func(names ...string) []byte {
		var archive bytes.Buffer
		w := zip.NewWriter(&archive)
		for _, name := range names {
			member, _ := w.Create(name)
			_, _ = member.Write([]byte("some text"))
		}
		_ = w.Close()
		return archive.Bytes()
	}
	firstData := 30 + int(binary.LittleEndian.Uint16(deflated[26:])+binary.LittleEndian.Uint16(deflated[28:]))
	for _, c := range []struct {
		input []byte
		want  string
	}{
		{formattest.Contents(t, "testdata/mixed.npz"), `member "objects.npy": dtype "|O": the array holds pickled`},
		{formattest.Contents(t, "testdata/mixed.npz"), "pick the other members with --tensors"},
		{zipOf("model/data.pkl"), "PyTorch"},
		{zipOf("folder/", "notes.txt"), `member "notes.txt": not an npy file`},
		{zipOf("a.npy", "a"), `two members are named "a"`},
		{patched(stored, "\x93NUMPY", 130, "!"), "CRC-32"},
		{patched(stored, ">i2", 0, "<"), "CRC-32"},
		{patched(deflated, central, 16, "!"), "CRC-32"},
		{patched(deflated, local, firstData, "\x07"), "compressed data is damaged"},
		{patched(deflated, central, 24, "\xff\xff\xff\x7f"), "cannot hold the 2147483647 declared"},
		{patched(deflated, central, 20, "\xff"), "runs into what follows"},
		{patched(stored, central, 8, "\x01"), "encrypted"},
		{patched(stored, central, 10, "\x0c"), "method 12"},
		{patched(stored, central, 42, "\x01"), "not where the zip directory says"},
		{patched(stored, central, 28, "\xff\xff"), "directory is damaged"},
		{patched(stored, end, 10, "\xf0\xff"), "directory is damaged"},
		{patched(stored, end, 12, "\xff\xff\xff\xff"), "directory is damaged"},
		{patched(quantized(t, ""), `"version":1`, 10, "2"), "use a newer tproc"},
	} {
		_, _, err := formattest.TryRead(t, npz.Format, formattest.Bytes("x", c.input), formattest.Options())
		formattest.WantError(t, err, c.want)
	}
	for length := range stored {
		_, err := npz.Format.Read(t.Context(), formattest.Bytes("x", stored[:length]), format.ReadOptions{})
		formattest.WantError(t, err, "cut short")
	}
}

func TestPlanRefusals(t *testing.T) {
	for want, extra := range map[string]format.Tensor{
		`need the name "packed_scale"`: {Name: "packed_scale", Type: tensor.Int8},
		"without NUL":                  {Name: "a\x00b", Type: tensor.Int8},
		"no type for F8_E8M0":          {Name: "e", Type: tensor.Opaque("F8_E8M0", 1)},
	} {
		file, _ := formattest.Quantized()
		file.Tensors = append(file.Tensors, &extra)
		_, err := npz.Format.Plan(file, format.WriteOptions{})
		formattest.WantError(t, err, want)
	}
	_, err := npz.Format.Plan(&format.File{}, format.WriteOptions{Compression: "zstd"})
	formattest.WantError(t, err, "use deflate or none")
}

func TestCorpus(t *testing.T) {
	for _, path := range formattest.Corpus(t, "n*/*.npz") {
		file, data, err := formattest.TryRead(t, npz.Format, formattest.Bytes(path, formattest.Contents(t, path)), formattest.Options())
		if strings.Contains(path, "objarr") {
			formattest.WantError(t, err, "pickled")
			continue
		} else if err != nil || len(file.Tensors) != 2 {
			t.Fatalf("%s: %v, %v", path, file, err)
		}
		for _, x := range file.Tensors {
			want := []float64{0, 1, 2, 3, 4, 5}
			if strings.Contains(path, "forder") && x.Shape.Equal(tensor.Shape{2, 3}) {
				want = []float64{0, 2, 4, 1, 3, 5}
			}
			if got := tensor.As[float64](data[x]); !slices.Equal(got, want) {
				t.Errorf("%s: %q is %v, want %v", path, x.Name, got, want)
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	formattest.Fuzz(f, npz.Format, formattest.Contents(f, "testdata/stored.npz"), formattest.Contents(f, "testdata/deflated.npz"),
		quantized(f, "none"), quantized(f, "deflate"))
}
