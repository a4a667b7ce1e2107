package arrow

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	arrays "github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

func fixture(t testing.TB, name string) []byte {
	return formattest.Contents(t, filepath.Join("testdata", name))
}

func writeOptions(compression string) format.WriteOptions {
	return format.WriteOptions{Compression: compression, Scratch: formattest.Options().Scratch, Memory: 32 << 20}
}

// open reads a file and its tensors. Its other columns stay readable.
func open(t testing.TB, name string, data []byte, options format.ReadOptions) (*format.File, formattest.Filler) {
	t.Helper()
	file, err := File.Read(t.Context(), formattest.Bytes(name, data), options)
	if err != nil {
		t.Fatal(err)
	}
	if file.Close != nil {
		t.Cleanup(func() { _ = file.Close() })
	}
	copyUnchanged(file)
	filler, err := formattest.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	return file, filler
}

// copyUnchanged does what a run without stages does: it copies structs whole, and columns with nulls or ragged rows.
func copyUnchanged(file *format.File) {
	file.Tensors = slices.DeleteFunc(file.Tensors, func(x *format.Tensor) bool {
		c := x.Column
		if c != nil && c.Irregular != "" && c.Parent == "" {
			other := format.OtherColumn{Name: c.Name, Type: c.Type, Why: c.Irregular}
			file.Table.OtherColumns = append(file.Table.OtherColumns, other)
		}
		return c != nil && (c.Irregular != "" || c.Parent != "")
	})
}

func readError(t testing.TB, data []byte, options format.ReadOptions) error {
	_, _, err := formattest.TryRead(t, File, formattest.Bytes("bad", data), options)
	return err
}

func oneOf(names ...string) func(string) bool {
	return func(name string) bool { return slices.Contains(names, name) }
}

func counting[T tensor.Number](n int) []byte {
	values := make([]T, n)
	for i := range values {
		values[i] = T(i)
	}
	return tensor.AsBytes(values)
}

// pickRows does to a file what a stage on axis 0 does.
func pickRows(file *format.File, data formattest.Filler, rows tensor.Range) {
	file.Table.Rows = file.Table.Rows.Pick(rows)
	for t, all := range data {
		var picked []byte
		for i := range rows.Count {
			size := int64(len(all)) / t.Shape[0]
			picked = append(picked, all[(rows.Start+i*rows.Step)*size:][:size]...)
		}
		data[t] = picked
		t.Shape[0] = rows.Count
	}
}

// record builds a batch of one column with arrow-go.
func record(name string, t arrow.DataType, values string) arrow.RecordBatch {
	column, _, err := arrays.FromJSON(memory.DefaultAllocator, t, strings.NewReader(values))
	return recordOf(name, must.Get(column, err))
}

func recordOf(name string, column arrow.Array) arrow.RecordBatch {
	schema := arrow.NewSchema([]arrow.Field{{Name: name, Type: column.DataType(), Nullable: true}}, nil)
	return arrays.NewRecordBatch(schema, []arrow.Array{column}, int64(column.Len()))
}

// libraryWrite writes a stream with arrow-go.
func libraryWrite(t testing.TB, batches []arrow.RecordBatch, options ...ipc.Option) []byte {
	t.Helper()
	var out bytes.Buffer
	w := ipc.NewWriter(&out, append(options, ipc.WithSchema(batches[0].Schema()))...)
	for _, b := range batches {
		if err := w.Write(b); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// libraryRead reads a file or stream with arrow-go, and validates it.
func libraryRead(t testing.TB, data []byte) (schema *arrow.Schema, batches []arrow.RecordBatch) {
	t.Helper()
	if File.Sniff(data) {
		r := must.Get(ipc.NewFileReader(bytes.NewReader(data)))
		schema = r.Schema()
		for i := range r.NumRecords() {
			batches = append(batches, must.Get(r.RecordBatchAt(i)))
		}
	} else {
		r := must.Get(ipc.NewReader(bytes.NewReader(data)))
		schema = r.Schema()
		for r.Next() {
			r.RecordBatch().Retain()
			batches = append(batches, r.RecordBatch())
		}
		if r.Err() != nil {
			t.Fatal(r.Err())
		}
	}
	for _, b := range batches {
		for _, column := range b.Columns() {
			// arrow-go's validator refuses the null arrays that its reader makes.
			if err := arrays.ValidateFull(column); err != nil && column.DataType().ID() != arrow.NULL {
				t.Fatal(err)
			}
		}
	}
	return schema, batches
}

// rowsOf spells each row.
func rowsOf(batches []arrow.RecordBatch) (rows []string) {
	for _, b := range batches {
		for i := range int(b.NumRows()) {
			var cells []string
			for _, column := range b.Columns() {
				cells = append(cells, column.ValueStr(i))
			}
			rows = append(rows, strings.Join(cells, "|"))
		}
	}
	return rows
}

// wantRows checks that written holds the given rows of all.
func wantRows(t testing.TB, written []byte, all []string, rows tensor.Range) *arrow.Schema {
	t.Helper()
	schema, batches := libraryRead(t, written)
	got := rowsOf(batches)
	if int64(len(got)) != rows.Count {
		t.Fatalf("rows %+v: got %d", rows, len(got))
	}
	for i := range rows.Count {
		if want := all[rows.Start+i*rows.Step]; got[i] != want {
			t.Fatalf("rows %+v: row %d is\n%.500s\nwant\n%.500s", rows, i, got[i], want)
		}
	}
	return schema
}

// hideFormat makes the writer take a table's sources for those of another format, so that it reads them through OpenColumns.
func hideFormat(file *format.File) {
	for i, source := range file.Table.Sources {
		file.Table.Sources[i] = struct{ format.TableSource }{source}
	}
}

// checkCopies copies a table whole, reversed and in steps, and has arrow-go compare each copy with it.
// It makes each copy twice: page by page, and through in-memory arrays.
func checkCopies(t *testing.T, input []byte) {
	t.Helper()
	schema, batches := libraryRead(t, input)
	options := formattest.Options()
	all := rowsOf(batches)
	n := int64(len(all))
	for i, rows := range []tensor.Range{
		tensor.All(n), {Start: n - 1, Step: -1, Count: n}, {Start: 1, Step: 3, Count: (n + 1) / 3},
		{Start: n / 3, Step: 1, Count: n / 2}, {Start: n - 1, Step: -2, Count: n / 2}, {Step: 1},
	} {
		file, data := open(t, "in", input, options)
		pickRows(file, data, rows)
		compression := []string{"", "lz4", "zstd"}[i%3]
		written := formattest.Encode(t, []format.Format{File, Stream}[i%2], file, data, writeOptions(compression))
		if got := wantRows(t, written, all, rows); !got.Equal(schema) || !got.Metadata().Equal(schema.Metadata()) {
			t.Fatalf("got the schema\n%v\nwant\n%v", got, schema)
		}
		hideFormat(file)
		wantRows(t, formattest.Encode(t, File, file, data, writeOptions("")), all, rows)
	}
}
