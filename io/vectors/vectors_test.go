package vectors_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tproc/tproc/internal/seeded"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/io/vectors"
	"github.com/tproc/tproc/tensor"
)

func matrix(typ tensor.Type, rows, dim int64) (*format.File, formattest.Filler, []byte) {
	x := &format.Tensor{Type: typ, Shape: tensor.Shape{rows, dim}}
	dense := seeded.Bytes(int(x.Bytes()))
	return &format.File{Tensors: []*format.Tensor{x}}, formattest.Filler{x: dense}, dense
}

func fvecsOf(dense []byte, dim, size int) (file []byte) {
	for row := range slices.Chunk(dense, dim*size) {
		file = append(binary.LittleEndian.AppendUint32(file, uint32(dim)), row...)
	}
	return file
}

func TestFbin(t *testing.T) {
	for extension, typ := range map[string]tensor.Type{
		".fbin": tensor.Float32, ".ibin": tensor.Int32, ".u8bin": tensor.Uint8, ".i8bin": tensor.Int8,
	} {
		file, data, dense := matrix(typ, 2, 3)
		want := append([]byte{2, 0, 0, 0, 3, 0, 0, 0}, dense...)
		if got := formattest.Encode(t, vectors.Fbin, file, data, format.WriteOptions{Extension: extension}); !bytes.Equal(got, want) {
			t.Errorf("%s: wrote % x, want % x", extension, got, want)
		}
		got, gotData := formattest.Read(t, vectors.Fbin, formattest.Bytes("x"+extension, want))
		formattest.WantSame(t, got, gotData, file, data)
		got, gotData, err := formattest.TryRead(t, vectors.Fbin, formattest.Pipe(t, "-", want), format.ReadOptions{Type: typ})
		if err != nil {
			t.Fatal(err)
		}
		formattest.WantSame(t, got, gotData, file, data)
	}
}

func TestFvecs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		extension string
		typ       tensor.Type
		rows, dim int64
	}{
		{".bvecs", tensor.Uint8, 300_000, 1}, {".bvecs", tensor.Uint8, 5, 3}, {".ivecs", tensor.Int32, 3000, 100},
		{".fvecs", tensor.Float32, 100, 1500}, {".fvecs", tensor.Float32, 3, 200_000},
	} {
		file, data, dense := matrix(c.typ, c.rows, c.dim)
		want := fvecsOf(dense, int(c.dim), c.typ.Size())
		if !bytes.Equal(formattest.Encode(t, vectors.Fvecs, file, data, format.WriteOptions{Extension: c.extension}), want) {
			t.Errorf("%v: wrote the wrong bytes", c)
		}
		got, gotData := formattest.Read(t, vectors.Fvecs, formattest.Bytes("x"+c.extension, want))
		formattest.WantSame(t, got, gotData, file, data)
		for range 50 {
			at, piece := random.IntN(len(dense)), make([]byte, random.IntN(len(dense)))
			n, err := got.Tensors[0].Data.Source.ReadAt(piece, int64(at))
			if !bytes.Equal(piece[:n], dense[at:min(len(dense), at+len(piece))]) || (err == io.EOF) != (n < len(piece)) {
				t.Fatalf("%v: reading %d bytes at %d gave %d, %v, or the wrong bytes", c, len(piece), at, n, err)
			}
		}
	}
}

func TestFvecsChecksEveryRowTouched(t *testing.T) {
	const dim = 10_000
	content := fvecsOf(make([]byte, 3*dim), dim, 1)
	content[2*(dim+4)]++
	file, err := vectors.Fvecs.Read(t.Context(), formattest.Bytes("x.bvecs", content), format.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, offset := range []int64{2*dim - 1, 2 * dim, 2*dim + 5, 3*dim - 2} {
		_, err := file.Tensors[0].Data.Source.ReadAt(make([]byte, 2), offset)
		formattest.WantError(t, err, "row 2 has dim 10001 and row 0 has 10000")
	}
}

func TestReadRefusals(t *testing.T) {
	const header = "\x01\x00\x00\x00\x01\x00\x00\x00"
	for _, c := range []struct {
		f             format.Format
		content, want string
	}{
		{vectors.Fbin, header[:7], "cut short inside"},
		{vectors.Fbin, header + "abc", "needs 4 bytes"},
		{vectors.Fbin, header + "abcde", "check that the extension"},
		{vectors.Fbin, header + "abcdefgh", "ground truth"},
		{vectors.Fbin, "\xff\xff\xff\xff\xff\xff\xff\xff", "limit of 4 PiB"},
		{vectors.Fvecs, "\x01", "cut short inside row 0"},
		{vectors.Fvecs, "\xff\xff\xff\xff", "dim -1"},
		{vectors.Fvecs, header + "\x01\x00\x00\x00ab", "cut short in row 1"},
	} {
		_, err := c.f.Read(t.Context(), formattest.Bytes("x", []byte(c.content)), format.ReadOptions{})
		formattest.WantError(t, err, c.want)
	}
}

func TestFbinPipeLongerThanItsHeaderSays(t *testing.T) {
	pipe := formattest.Pipe(t, "-", []byte("\x01\x00\x00\x00\x01\x00\x00\x00abcdefgh"))
	_, _, err := formattest.TryRead(t, vectors.Fbin, pipe, format.ReadOptions{})
	formattest.WantError(t, err, "goes on after the 12 bytes")
}

func TestPlanRefusals(t *testing.T) {
	for _, c := range []struct {
		f               format.Format
		x               format.Tensor
		extension, want string
	}{
		{vectors.Fbin, format.Tensor{Type: tensor.Int8, Shape: tensor.Shape{1, 1}}, ".fbin",
			"add cast: float32, or name the output .i8bin"},
		{vectors.Fvecs, format.Tensor{Type: tensor.Int64, Shape: tensor.Shape{1, 1}}, ".ivecs",
			".ivecs holds int32, not int64; add cast: int32"},
		{vectors.Fvecs, format.Tensor{Type: tensor.Float16, Shape: tensor.Shape{1, 1}}, "", "cannot hold float16"},
		{vectors.Fbin, format.Tensor{Type: tensor.Float32, Shape: tensor.Shape{4}}, "", "reshape"},
		{vectors.Fbin, format.Tensor{Type: tensor.Float32, Shape: tensor.Shape{1 << 32, 1}}, "", "2^32-1"},
		{vectors.Fvecs, format.Tensor{Type: tensor.Float32, Shape: tensor.Shape{1, 0}}, "", "1 to 2^31-1"},
	} {
		_, err := c.f.Plan(&format.File{Tensors: []*format.Tensor{&c.x}}, format.WriteOptions{Extension: c.extension})
		formattest.WantError(t, err, c.want)
	}
}

func FuzzFbin(f *testing.F) {
	formattest.Fuzz(f, vectors.Fbin, []byte("\x02\x00\x00\x00\x01\x00\x00\x00abcdefgh"), make([]byte, 8))
}

func FuzzFvecs(f *testing.F) {
	formattest.Fuzz(f, vectors.Fvecs, fvecsOf(make([]byte, 24), 2, 4), nil)
}

// BenchmarkFvecs compares reading fvecs rows of 128 float32 values with a plain copy of the same bytes.
func BenchmarkFvecs(b *testing.B) {
	_, _, dense := matrix(tensor.Float32, 1<<17, 128)
	file, _ := formattest.Read(b, vectors.Fvecs, formattest.Bytes("x", fvecsOf(dense, 128, 4)))
	for name, source := range map[string]io.ReaderAt{"copy": bytes.NewReader(dense), "rows": file.Tensors[0].Data.Source} {
		b.Run(name, func(b *testing.B) {
			tile := make([]byte, 512<<10)
			b.SetBytes(int64(len(dense)))
			for b.Loop() {
				for at := 0; at < len(dense); at += len(tile) {
					if _, err := source.ReadAt(tile, int64(at)); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
