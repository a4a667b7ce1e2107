package arrow

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// FuzzRead checks that any bytes are refused in one line, or can be copied to a file that reads again.
func FuzzRead(f *testing.F) {
	for i, seed := range seeds(f) {
		f.Add(seed, i%2 == 0)
	}
	f.Fuzz(copyAnything)
}

func TestDamageIsRefusedOrHarmless(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	for _, seed := range seeds(t) {
		for i := range 200 {
			input := slices.Clone(seed)
			for range 1 + i%3 {
				input[random.IntN(len(input))] = []byte{0, 1, 2, 0x7f, 0x80, 0xff, byte(random.Uint32())}[random.IntN(7)]
			}
			copyAnything(t, input, i%2 == 0)
		}
	}
}

var goText = regexp.MustCompile(`runtime error|interface conversion|arrow/ipc|Go (value|struct)|%!`)

func TestDamagedSchemaIsRefusedPlainly(t *testing.T) {
	seed := fixture(t, "tensors.arrows")
	prefix, length := framing(seed)
	for at := range prefix + length {
		input := slices.Clone(seed)
		input[at] ^= 0x54
		copyAnything(t, input, false)
	}
	field := arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int8}
	schema := arrow.NewSchema([]arrow.Field{tables.WithKey(field, quantrecord.Key, `{"version":1,"shape":"wide"}`)}, nil)
	input := append(frame(encodeSchema(schema), 0), endMarker...)
	formattest.WantError(t, readError(t, input, formattest.Options()), `"shape" has an unexpected JSON string`)
}

func seeds(f testing.TB) (list [][]byte) {
	names := []string{"tensors.arrow", "tensors_zstd.arrows", "datasets.arrow", "pandas.arrow", "linked_lz4.arrows", "fortran.tensor"}
	for _, name := range names {
		list = append(list, fixture(f, name))
	}
	view := arrow.BinaryTypes.StringView
	for _, t := range []arrow.DataType{
		arrow.ListViewOf(view), arrow.LargeListOf(arrow.BinaryTypes.String),
		arrow.ListOf(&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Uint8, ValueType: arrow.BinaryTypes.String}),
	} {
		batches := []arrow.RecordBatch{record("x", t, `[["a", null], null, ["longer than twelve bytes"]]`), record("x", t, `[["b"]]`)}
		list = append(list, libraryWrite(f, batches))
		list = append(list, libraryWrite(f, batches, ipc.WithLZ4()))
	}
	short := arrow.PrimitiveTypes.Int16
	for _, t := range []arrow.DataType{
		arrow.ListOf(arrow.ListViewOf(short)), arrow.LargeListViewOf(arrow.FixedSizeListOf(2, short)), arrow.ListOf(arrow.ListOf(short)),
	} {
		list = append(list, libraryWrite(f, []arrow.RecordBatch{record("x", t, `[[[1, 2]], null, [], [[3, 4], [5, 6]]]`)}))
	}
	runs := arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int32, arrow.BinaryTypes.String)
	list = append(list, libraryWrite(f, []arrow.RecordBatch{record("x", runs, `["a", "a", null, "b"]`)}))
	union := arrow.DenseUnionOf([]arrow.Field{{Name: "a", Type: view}, {Name: "b", Type: arrow.FixedWidthTypes.Boolean}}, []int8{0, 1})
	list = append(list, libraryWrite(f, []arrow.RecordBatch{record("x", union, `[[0, "a"], [1, true]]`)}))
	quantized, data := formattest.Quantized()
	for _, codes := range quantized.Tensors[:2] {
		file := &format.File{Tensors: []*format.Tensor{codes}}
		list = append(list, formattest.Encode(f, Stream, file, data, writeOptions("")))
	}
	return list
}

const small = 1 << 20 // the tests hold everything in memory

// refused reports whether there is an error, and checks that it is fit for a user.
func refused(t *testing.T, err error) bool {
	if err == nil {
		return false
	}
	formattest.WantError(t, err, "")
	if goText.MatchString(err.Error()) {
		t.Errorf("the error speaks of Go: %v", err)
	}
	return true
}

func copyAnything(t *testing.T, input []byte, reverse bool) {
	Stream.Sniff(input)
	file, err := File.Read(t.Context(), formattest.Bytes("fuzz", input), formattest.Options())
	if refused(t, err) || file.Table != nil && file.Table.Rows.Count > small {
		return
	}
	if file.Close != nil {
		defer file.Close() //nolint:errcheck // only read
	}
	for _, x := range file.Tensors {
		if x.Bytes() > small {
			return
		}
		if x.Column != nil && x.Column.Irregular == "" {
			_, err := formattest.ReadAll(x) // the members of structs too
			refused(t, err)
		} else if x.Column != nil && x.Column.Ragged != nil {
			checkRagged(t, x.Column)
		}
	}
	copyUnchanged(file)
	for i := 0; file.Table != nil && i < len(file.Table.OtherColumns); i++ {
		count := 0
		for tokens, err := range file.Table.Sources[0].Values(t.Context(), file.Table.OtherColumns[i].Name, 0) {
			count += len(tokens)
			if refused(t, err) || count > small {
				break
			}
		}
	}
	data, err := formattest.Load(file)
	if refused(t, err) {
		return
	}
	if reverse && file.Table != nil {
		rows := file.Table.Rows.Count
		file.Table.Rows = tensor.Range{Start: rows - 1, Step: -1, Count: rows}
	}
	copyIfSmall(t, file, data)
	if file.Table != nil {
		hideFormat(file)
		copyIfSmall(t, file, data)
	}
}

// checkRagged holds a reader to its promise that every span lies within the items.
func checkRagged(t *testing.T, column *format.Column) {
	ragged, err := column.Ragged(t.Context())
	if refused(t, err) || ragged.Items.Bytes() > small {
		return
	}
	spans := make([]format.Span, ragged.Spans.Rows)
	if err := ragged.Spans.Read(spans, 0); err != nil {
		t.Fatal(err)
	}
	for row, s := range spans {
		if s.Start < 0 || s.Length < format.NullRow || s.End() > ragged.Items.Shape[0] {
			t.Errorf("row %d has the span %v of %d items", row, s, ragged.Items.Shape[0])
		}
	}
	_, err = formattest.ReadAll(ragged.Items)
	refused(t, err)
}

func copyIfSmall(t *testing.T, file *format.File, data formattest.Filler) {
	options := writeOptions("")
	options.Measure = true
	layout, err := File.Plan(file, options)
	var out store.Buffer
	if refused(t, err) || layout.Size > small || refused(t, layout.Write(t.Context(), &out, data)) {
		return
	}
	if int64(len(out.Data)) != layout.Size {
		t.Fatalf("wrote %d bytes, planned %d", len(out.Data), layout.Size)
	}
	open(t, "again", out.Data, formattest.Options())
}
