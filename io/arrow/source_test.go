package arrow_test

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tproc/tproc/internal/must"
	arrowio "github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

// These tests are outside the package, to show that another format needs only what io/format declares.

var toyFields = []arrow.Field{
	{Name: "text", Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: "tags", Type: arrow.ListOf(arrow.BinaryTypes.String), Nullable: true},
	{Name: "label", Type: &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}},
}

// toyTable is a table in a format that Arrow's writer has never heard of. It computes each row from its number.
type toyTable struct {
	name     string
	rows     int64
	textSize int
	// labelsVary breaks the contract, with another dictionary for each batch.
	labelsVary bool

	openReaders int
	largest     int64 // the most text in one batch
}

func (t *toyTable) Name() string { return t.name }
func (t *toyTable) Rows() int64  { return t.rows }

func (t *toyTable) Columns() (columns []format.SourceColumn) {
	for i, f := range toyFields {
		columns = append(columns, format.SourceColumn{Field: f, Position: i, Other: true})
	}
	return columns
}

func (t *toyTable) OpenColumns(positions []int) (format.ColumnReader, error) {
	t.openReaders++
	return toyReader{t, positions}, nil
}

func (t *toyTable) Values(ctx context.Context, name string, index int) iter.Seq2[[]format.Token, error] {
	return arrowio.Values(ctx, t, name, index)
}

// column builds the values of one column in some rows.
func (t *toyTable) column(position int, rows tensor.Range) arrow.Array {
	builder := array.NewBuilder(memory.DefaultAllocator, toyFields[position].Type)
	labels := []string{"common", "only in " + t.name}
	if dictionary, ok := builder.(*array.BinaryDictionaryBuilder); ok && !t.labelsVary {
		values := array.NewStringBuilder(memory.DefaultAllocator)
		values.AppendValues(labels, nil)
		_ = dictionary.InsertStringDictValues(values.NewStringArray()) // strings are always accepted
	}
	for i := range rows.Count {
		row := rows.Start + i*rows.Step
		switch b := builder.(type) {
		case *array.StringBuilder:
			b.AppendValues([]string{fmt.Sprint(t.name, row, strings.Repeat(".", t.textSize))}, []bool{row%5 != 3})
		case *array.ListBuilder:
			b.Append(row%7 != 2)
			for item := int64(0); row%7 != 2 && item < row%4; item++ {
				b.ValueBuilder().(*array.StringBuilder).AppendValues([]string{fmt.Sprint(row, "/", item)}, []bool{item != 1})
			}
		case *array.BinaryDictionaryBuilder:
			_ = b.AppendString(labels[row%2]) // likewise
		}
	}
	return builder.NewArray()
}

type toyReader struct {
	*toyTable
	positions []int
}

func (r toyReader) Read(_ context.Context, rows tensor.Range, limit int64) (arrow.RecordBatch, error) {
	rows.Count = min(rows.Count, max(1, limit/int64(r.textSize+64)))
	r.largest = max(r.largest, rows.Count*int64(r.textSize))
	var fields []arrow.Field
	var columns []arrow.Array
	for _, position := range r.positions {
		fields = append(fields, toyFields[position])
		columns = append(columns, r.column(position, rows))
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, rows.Count), nil
}

func (r toyReader) Close() error {
	r.openReaders--
	return nil
}

// joined describes the rows of some sources, one after another, as a join does.
func joined(sources ...format.TableSource) *format.File {
	table := &format.Table{Sources: sources, Rows: tensor.All(0)}
	for _, source := range sources {
		table.Rows.Count += source.Rows()
	}
	for _, f := range toyFields {
		table.OtherColumns = append(table.OtherColumns, format.OtherColumn{Name: f.Name})
	}
	return &format.File{Table: table}
}

func writeTable(t *testing.T, file *format.File, data formattest.Filler, compression string) []byte {
	options := format.WriteOptions{Compression: compression, Scratch: formattest.Options().Scratch, Memory: 32 << 20}
	return formattest.Encode(t, arrowio.File, file, data, options)
}

// asIPC writes a source as an Arrow file, and opens that.
func asIPC(t *testing.T, source format.TableSource) format.TableSource {
	written := writeTable(t, joined(source), nil, "zstd")
	file := must.Get(arrowio.File.Read(t.Context(), formattest.Bytes(source.Name(), written), formattest.Options()))
	t.Cleanup(func() { _ = file.Close() })
	return file.Table.Sources[0]
}

// spell gives each row of a batch as text.
func spell(batch arrow.RecordBatch) (rows []string) {
	for i := range int(batch.NumRows()) {
		var cells []string
		for _, column := range batch.Columns() {
			cells = append(cells, column.ValueStr(i))
		}
		rows = append(rows, strings.Join(cells, "|"))
	}
	return rows
}

// readRows spells some rows of a source, which it reads in batches of about limit bytes.
func readRows(t *testing.T, source format.TableSource, rows tensor.Range, limit int64) (spelled []string, batches int) {
	reader := must.Get(source.OpenColumns([]int{0, 1, 2}))
	for ; rows.Count > 0; batches++ {
		batch := must.Get(reader.Read(t.Context(), rows, limit))
		spelled = append(spelled, spell(batch)...)
		rows = rows.Pick(tensor.Range{Start: batch.NumRows(), Step: 1, Count: rows.Count - batch.NumRows()})
	}
	must.OK(t, reader.Close())
	return spelled, batches
}

func TestAnotherFormatFeedsTheWriter(t *testing.T) {
	// The first takes several batches. The second is joined as an IPC file, between sources of the other format.
	toys := []*toyTable{{name: "a", rows: 2500, textSize: 2000}, {name: "b", rows: 40}, {name: "empty"}, {name: "c", rows: 60}}
	sources := []format.TableSource{toys[0], asIPC(t, toys[1]), toys[2], toys[3]}
	var all []string
	for _, toy := range toys {
		rows, _ := readRows(t, toy, tensor.All(toy.rows), 1<<20)
		all = append(all, rows...)
	}
	for name, test := range map[string]struct {
		sources     int
		rows        tensor.Range
		compression string
	}{
		"reverse":       {1, tensor.Range{Start: 2499, Step: -1, Count: 2500}, ""},
		"slice":         {1, tensor.Range{Start: 7, Step: 3, Count: 500}, "zstd"},
		"no rows":       {1, tensor.All(0), ""},
		"join":          {4, tensor.All(2600), "lz4"},
		"reversed join": {4, tensor.Range{Start: 2599, Step: -2, Count: 1300}, ""},
	} {
		var numbers []int64
		var want, got []string
		for i := range test.rows.Count {
			row := test.rows.Start + i*test.rows.Step
			numbers = append(numbers, row)
			want = append(want, fmt.Sprint(all[row], "|", row))
		}
		file := joined(sources[:test.sources]...)
		file.Table.Rows = test.rows
		file.Tensors = []*format.Tensor{{Name: "number", Type: tensor.Int64, Shape: tensor.Shape{test.rows.Count}}}
		written := writeTable(t, file, formattest.Filler{file.Tensors[0]: tensor.AsBytes(numbers)}, test.compression)

		reader := must.Get(ipc.NewFileReader(bytes.NewReader(written)))
		for i := range reader.NumRecords() {
			batch := must.Get(reader.RecordBatchAt(i))
			for _, column := range batch.Columns() {
				must.OK(t, array.ValidateFull(column))
			}
			got = append(got, spell(batch)...)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: the %d rows differ from the %d wanted", name, len(got), len(want))
		}
	}
	for _, toy := range toys {
		if toy.openReaders != 0 || toy.largest > 2<<20 {
			t.Errorf("%s has %d open readers, and was asked for %d bytes at once", toy.name, toy.openReaders, toy.largest)
		}
	}
}

func TestAnotherFormatReadsTheColumns(t *testing.T) {
	toy := &toyTable{name: "a", rows: 3000, textSize: 1000}
	source := asIPC(t, toy)
	for _, rows := range []tensor.Range{tensor.All(3000), {Start: 2999, Step: -1, Count: 3000}, {Start: 5, Step: 7, Count: 400}} {
		const limit = 64 << 10
		want, _ := readRows(t, toy, rows, limit)
		got, batches := readRows(t, source, rows, limit)
		if text := rows.Count * 800; !slices.Equal(got, want) || int64(batches) < text/(limit+limit/8) {
			t.Errorf("rows %+v differ, or came in only %d batches", rows, batches)
		}
	}
	_, err := must.Get(source.OpenColumns([]int{0})).Read(t.Context(), tensor.All(3001), 1<<20)
	formattest.WantError(t, err, "of a table that has 3000")
}

func TestTokensAreTheSameInAnyFormat(t *testing.T) {
	toy := &toyTable{name: "a", rows: 1000, textSize: 5000}
	stored := asIPC(t, toy)
	tokensOf := func(source format.TableSource, name string) (list []string) {
		for tokens, err := range source.Values(t.Context(), name, 0) {
			must.OK(t, err)
			for _, token := range tokens {
				list = append(list, fmt.Sprint(token.Kind, token.Length, string(token.Data)))
			}
		}
		return list
	}
	for _, f := range toyFields {
		if got := tokensOf(toy, f.Name); len(got) < 2000 || !slices.Equal(got, tokensOf(stored, f.Name)) {
			t.Errorf("column %q has other tokens once it is stored", f.Name)
		}
	}
}

func TestDictionariesThatVaryAreRefused(t *testing.T) {
	_, err := arrowio.File.Plan(joined(&toyTable{name: "a", rows: 10, labelsVary: true}), format.WriteOptions{Measure: true})
	formattest.WantError(t, err, `the reader of "a" gave batches whose types or dictionaries differ`)
}
