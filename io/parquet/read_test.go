package parquet

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

// The files in testdata hold one table of so many rows. generate.py has its formulas.
const sampleRows = 70

var samples = []string{"snappy", "plain", "deltas", "version2"}

func sample(t testing.TB, name string) []byte {
	return formattest.Contents(t, "testdata/"+name+".parquet")
}

func open(t testing.TB, data []byte, options format.ReadOptions) *format.File {
	t.Helper()
	opened, err := read(t.Context(), formattest.Bytes("t.parquet", data), options)
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, opened.Close()) })
	return opened
}

// cellsOf spells each value of each row.
func cellsOf(b arrow.RecordBatch) (rows [][]string) {
	for i := range int(b.NumRows()) {
		var cells []string
		for _, column := range b.Columns() {
			cells = append(cells, column.ValueStr(i))
		}
		rows = append(rows, cells)
	}
	return rows
}

// asPyarrowReads gives some rows of the samples.
func asPyarrowReads(t testing.TB, rows tensor.Range) (picked [][]string) {
	reader := must.Get(ipc.NewFileReader(bytes.NewReader(formattest.Contents(t, "testdata/want.arrow"))))
	all := cellsOf(must.Get(reader.RecordBatchAt(0)))
	for i := range rows.Count {
		picked = append(picked, all[rows.Start+i*rows.Step])
	}
	return picked
}

// readRows reads all the columns, and checks that each read can be repeated.
func readRows(t *testing.T, source format.TableSource, rows tensor.Range, limit int64) (got [][]string) {
	t.Helper()
	var positions []int
	for _, column := range source.Columns() {
		positions = append(positions, column.Position)
	}
	reader := must.Get(source.OpenColumns(positions))
	defer func() { must.OK(t, reader.Close()) }()
	for rows.Count > 0 {
		b, err := reader.Read(t.Context(), rows, limit)
		must.OK(t, err)
		for _, column := range b.Columns() {
			must.OK(t, array.ValidateFull(column))
		}
		again, err := reader.Read(t.Context(), rows.Pick(tensor.All(b.NumRows())), limit)
		must.OK(t, err)
		if !array.RecordEqual(b, again) {
			t.Fatalf("rows %v were %v, and then %v", rows, b, again)
		}
		got = append(got, cellsOf(b)...)
		rows = rows.Pick(tensor.Range{Start: b.NumRows(), Step: 1, Count: rows.Count - b.NumRows()})
	}
	return got
}

func wantRows(t *testing.T, got, want [][]string) {
	t.Helper()
	if !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got the rows\n%q, want\n%q", got, want)
	}
}

var someRanges = []tensor.Range{
	tensor.All(sampleRows), {Start: sampleRows - 1, Step: -1, Count: sampleRows},
	{Start: 33, Step: 1, Count: 20}, {Start: 2, Step: 17, Count: 4}, {Start: 60, Step: -9, Count: 7},
}

func TestRowsAreThoseThatPyarrowReads(t *testing.T) {
	for _, name := range samples {
		opened := open(t, sample(t, name), formattest.Options())
		for _, inScratch := range []bool{false, true} {
			if inScratch {
				opened.Native.(*file).options.Memory = 2000 // too little for any leaf to hold a page
			}
			for _, rows := range someRanges {
				for _, limit := range []int64{1, 900, 1 << 20} {
					wantRows(t, readRows(t, opened.Table.Sources[0], rows, limit), asPyarrowReads(t, rows))
				}
			}
		}
	}
}

func TestListsOfOneLengthAreTensors(t *testing.T) {
	var vectors []float32
	var images []int8
	for i := range sampleRows {
		for j := range 3 {
			vectors = append(vectors, float32(i)+float32(j)/4)
			images = append(images, int8(i-3*j), int8(i-3*j-1))
		}
	}
	for _, name := range samples {
		tensors := open(t, sample(t, name), formattest.Options()).Tensors
		tokens, vector, image := tensors[0], tensors[1], tensors[2]
		if why := tokens.Column.Irregular; why != "row 1 has a list of length 1 where 0 is expected" {
			t.Errorf("%s: the tokens are irregular since %q", name, why)
		}
		if got := must.Get(formattest.ReadAll(vector)); !bytes.Equal(got, tensor.AsBytes(vectors)) {
			t.Errorf("%s: got the vectors %v", name, tensor.As[float32](got))
		}
		got := must.Get(formattest.ReadAll(image))
		if !bytes.Equal(got, tensor.AsBytes(images)) || !image.Shape.Equal(tensor.Shape{sampleRows, 3, 2}) {
			t.Errorf("%s: got images of shape %v: %v", name, image.Shape, tensor.As[int8](got))
		}
	}
}

// countingInput counts the bytes that are read before the footer.
type countingInput struct {
	store.Input
	footer, read int64
}

func (c *countingInput) ReadAt(p []byte, offset int64) (int, error) {
	if offset < c.footer {
		c.read += int64(len(p))
	}
	return c.Input.ReadAt(p, offset)
}

func TestTheFooterAloneDescribesFixedSizeLists(t *testing.T) {
	data := sample(t, "snappy")
	in := &countingInput{Input: formattest.Bytes("t.parquet", data), footer: open(t, data, formattest.Options()).Native.(*file).footerStart}
	options := formattest.Options()
	options.Take = func(name string) bool { return name == "vector" }
	opened := must.Get(read(t.Context(), in, options))
	if !opened.Tensors[0].Shape.Equal(tensor.Shape{sampleRows, 3}) || in.read > 0 {
		t.Errorf("read %d bytes of pages to find the shape %v", in.read, opened.Tensors[0].Shape)
	}
}

func TestPublicFilesRead(t *testing.T) {
	for _, path := range formattest.Corpus(t, "parquet/*.parquet") {
		if err := copyAnything(t, formattest.Contents(t, path), false); err != nil && !strings.Contains(path, "int96_from_spark") {
			t.Errorf("%s: %v", path, err)
		}
	}
}
