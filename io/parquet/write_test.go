package parquet

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go/encoding/rle"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

func writeOptions(compression string) format.WriteOptions {
	return format.WriteOptions{Compression: compression, Scratch: formattest.Options().Scratch, Memory: 16 << 20}
}

// asOtherColumns makes a table whose columns are all copied from its source.
func asOtherColumns(opened *format.File, rows tensor.Range) *format.File {
	table := &format.Table{Sources: opened.Table.Sources, Rows: rows}
	for _, column := range table.Sources[0].Columns() {
		table.OtherColumns = append(table.OtherColumns, format.OtherColumn{Name: column.Field.Name})
	}
	return &format.File{Table: table}
}

func TestOtherColumnsKeepTheirRows(t *testing.T) {
	for i, name := range samples {
		opened := open(t, sample(t, name), formattest.Options())
		for _, rows := range someRanges {
			options := writeOptions([]string{"", "snappy", "zstd", "none"}[i])
			options.Measure = true
			layout := must.Get(plan(asOtherColumns(opened, rows), options))
			written := formattest.Write(t, layout, formattest.Filler{})
			if size := int64(len(written)); options.Compression == "none" && (size > layout.Uncompressed || size < layout.Uncompressed*4/5) {
				t.Errorf("%s, rows %v: measured %d bytes and wrote %d", name, rows, layout.Uncompressed, size)
			}
			source := open(t, written, formattest.Options()).Table.Sources[0]
			wantRows(t, readRows(t, source, tensor.All(rows.Count), 1<<20), asPyarrowReads(t, rows))
		}
	}
}

func TestWholeGroupsAreCopiedAsStored(t *testing.T) {
	data := sample(t, "version2")
	opened := open(t, data, formattest.Options())
	written := formattest.Encode(t, Format, asOtherColumns(opened, tensor.All(sampleRows)), formattest.Filler{}, writeOptions(""))
	if pages := data[:opened.Native.(*file).footerStart]; !bytes.HasPrefix(written, pages) {
		t.Error("the pages of the copy differ")
	}
}

func TestTensorsComeBack(t *testing.T) {
	for _, element := range []tensor.Type{tensor.Bool, tensor.Int8, tensor.Uint16, tensor.BFloat16, tensor.Float32, tensor.Uint64} {
		for _, shape := range []tensor.Shape{{5}, {3, 1}, {2, 3, 1, 9}, {0, 3}, {4, 0}, {3, 2, 0, 2}, {700, 801}} {
			x := &format.Tensor{Name: "x", Type: element, Shape: shape}
			data := formattest.Filler{x: seeded.Bytes(int(x.Bytes()))}
			for i := 0; element == tensor.Bool && i < len(data[x]); i++ {
				data[x][i] &= 1
			}
			want := &format.File{Tensors: []*format.Tensor{x}}
			got := open(t, formattest.Encode(t, Format, want, data, writeOptions("")), formattest.Options())
			formattest.WantSame(t, got, must.Get(formattest.Load(got)), want, data)
		}
	}
}

func TestALongRowIsCutIntoPages(t *testing.T) {
	x := &format.Tensor{Name: "x", Type: tensor.Float64, Shape: tensor.Shape{2, 1001, 601}}
	data := formattest.Filler{x: seeded.Bytes(int(x.Bytes()))}
	want := &format.File{Tensors: []*format.Tensor{x}}
	got := open(t, formattest.Encode(t, Format, want, data, writeOptions("none")), formattest.Options())
	formattest.WantSame(t, got, must.Get(formattest.Load(got)), want, data)
	f := got.Native.(*file)
	pages := f.walkPages(f.leaves[0], &f.groups[0])
	if first := must.Get(pages.next()); first.size > 2*pageBytes {
		t.Errorf("a page has %d bytes", first.size)
	}
}

func TestQuantizationComesBack(t *testing.T) {
	quantized, data := formattest.Quantized()
	for _, codes := range quantized.Tensors[:2] {
		want := &format.File{Tensors: []*format.Tensor{codes}}
		got := open(t, formattest.Encode(t, Format, want, data, writeOptions("")), formattest.Options())
		formattest.WantSame(t, got, must.Get(formattest.Load(got)), want, data)
	}
}

type fullDisk struct{ store.Output }

var errFull = errors.New("the disk is full")

func (fullDisk) Write([]byte) (int, error) { return 0, errFull }

func TestAFailedWriteStopsTheFile(t *testing.T) {
	x := &format.Tensor{Name: "x", Type: tensor.Float32, Shape: tensor.Shape{4000, 1000}}
	layout := must.Get(plan(&format.File{Tensors: []*format.Tensor{x}}, writeOptions("")))
	if err := layout.Write(t.Context(), fullDisk{}, formattest.Filler{x: seeded.Bytes(int(x.Bytes()))}); !errors.Is(err, errFull) {
		t.Errorf("got %v", err)
	}
}

func TestHybridEncodingAgreesWithParquetGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		w := hybridWriter{width: 1 + random.IntN(31)}
		var want []int32
		for range random.IntN(400) {
			value, count := random.Int32()>>(31-w.width), []int{0, 1, 1, 1, 2, 7, 8, 15, 100}[random.IntN(9)]
			w.add(value, count)
			want = append(want, slices.Repeat([]int32{value}, count)...)
		}
		library := rle.Encoding{BitWidth: w.width}
		if got := must.Get(library.DecodeInt32(nil, w.finish())); !slices.Equal(got[:len(want)], want) {
			t.Fatalf("width %d: wrote %v for %v", w.width, got, want)
		}
		var r hybridReader
		r.reset(&cursor{more: bytes.NewReader(must.Get(library.EncodeInt32(nil, want)))}, w.width)
		var got []int32
		for len(got) < len(want) {
			value, count, err := r.run(len(want) - len(got))
			must.OK(t, err)
			got = append(got, slices.Repeat([]int32{value}, count)...)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("width %d: read %v for %v", w.width, got, want)
		}
	}
}
