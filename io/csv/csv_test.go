package csv

import (
	"bytes"
	"errors"
	"strconv"
	"testing"

	"go.uber.org/goleak"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/kernels/decimal"
	"github.com/tproc/tproc/tensor"
)

func fileOf(typ tensor.Type, shape ...int64) *format.File {
	return &format.File{Tensors: []*format.Tensor{{Name: "x", Type: typ, Shape: shape}}}
}

// counting is a file of the int32 values from -7 up.
func counting(shape ...int64) (*format.File, formattest.Filler) {
	file := fileOf(tensor.Int32, shape...)
	values := make([]int32, tensor.Shape(shape).Count())
	for i := range values {
		values[i] = int32(i) - 7
	}
	return file, formattest.Filler{file.Tensors[0]: tensor.AsBytes(values)}
}

func TestLinesEndWhereRowsDo(t *testing.T) {
	printer, _ := decimal.For(tensor.Int32)
	chunk := int64(lines{printer: printer}.chunkLength())
	for _, shape := range []tensor.Shape{
		{}, {1}, {5}, {0}, {0, 3}, {3, 0}, {1 << 40, 0}, {1, 1}, {2, 3}, {3*chunk + 1},
		{3, chunk - 1}, {3, chunk}, {3, chunk + 1}, {2, 3*chunk + 5}, {chunk, 7},
	} {
		var want []byte
		for i := range shape.Count() {
			want = strconv.AppendInt(want, i-7, 10)
			if len(shape) == 2 && (i+1)%shape[1] != 0 {
				want = append(want, ',')
			} else {
				want = append(want, '\n')
			}
		}
		file, data := counting(shape...)
		for _, memory := range []int64{0, 1, 2 * chunkMemory} {
			layout := must.Get(Format.Plan(file, format.WriteOptions{Memory: memory}))
			if got := formattest.Write(t, layout, data); !bytes.Equal(got, want) {
				t.Errorf("shape %v with memory %d: got %.60q, want %.60q", shape, memory, got, want)
			}
			if layout.Uncompressed < int64(len(want)) || memory > 0 && layout.Memory > max(memory, chunkMemory) {
				t.Errorf("shape %v with memory %d: planned %+v for %d bytes", shape, memory, layout, len(want))
			}
		}
	}
}

func TestEveryTypeFitsInAChunk(t *testing.T) {
	for _, typ := range tensor.Types() {
		if printer, ok := decimal.For(typ); ok && (lines{printer: printer}).chunkLength()*typ.Size() > chunkMemory-textBytes {
			t.Errorf("the elements of a chunk of %v take more than their share", typ)
		}
	}
}

func TestRefusals(t *testing.T) {
	codes := func(code tensor.Type) *format.File {
		file := fileOf(tensor.Int8, 2, 2)
		file.Tensors[0].Quant = &format.Quant{Code: code}
		return file
	}
	two := fileOf(tensor.Int8, 2)
	two.Tensors = append(two.Tensors, two.Tensors[0])
	for want, file := range map[string]*format.File{
		"reshape: [2, 12] for a line":   fileOf(tensor.Float32, 2, 3, 4),
		"reshape: [0, 4] for a column":  fileOf(tensor.Float32, 0, 3, 4),
		"add dequantize for the values": codes(tensor.Int8),
		"add cast: uint8":               codes(tensor.Uint4),
		"q8_0 blocks; add dequantize":   fileOf(tensor.Blocks("q8_0", 32, 34), 2, 32),
		"not <c8":                       fileOf(tensor.Opaque("<c8", 8), 2),
		"put {name} in the output path": two,
	} {
		_, err := Format.Plan(file, format.WriteOptions{})
		formattest.WantError(t, err, want)
	}
	_, err := Format.Plan(fileOf(tensor.Int8, 2), format.WriteOptions{Compression: "zstd"})
	formattest.WantError(t, err, "no compression")
}

var errFull = errors.New("the disk is full")

type fullDisk struct{ store.Buffer }

func (*fullDisk) Write([]byte) (int, error) { return 0, errFull }

func TestAFailedWriteLeavesNoWorkBehind(t *testing.T) {
	defer goleak.VerifyNone(t)
	for _, rows := range []int64{1, 1000} {
		file, data := counting(rows, 1000)
		layout := must.Get(Format.Plan(file, format.WriteOptions{}))
		if err := layout.Write(t.Context(), &fullDisk{}, data); !errors.Is(err, errFull) {
			t.Errorf("%d rows: got the error %v", rows, err)
		}
	}
}
