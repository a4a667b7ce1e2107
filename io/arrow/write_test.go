package arrow

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	arrays "github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

func TestCopiesTheCorpus(t *testing.T) {
	for _, path := range slices.Concat(formattest.Corpus(t, "arrow/*/*.arrow_file"), formattest.Corpus(t, "arrow/*/*.stream")) {
		t.Run(filepath.Base(filepath.Dir(path))+"/"+filepath.Base(path), func(t *testing.T) {
			checkCopies(t, formattest.Contents(t, path))
		})
	}
}

func TestEveryLayoutIsCopied(t *testing.T) {
	text, number := arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int16
	members := []arrow.Field{{Name: "n", Type: number, Nullable: true}, {Name: "s", Type: text, Nullable: true}}
	const words = `["a", "a", null, "longer than twelve bytes", "", "twelve bytes", "thirteen bytes", "b", "b", "b"]`
	const lists = `[["a"], null, [], ["b", null, "longer than twelve bytes"], ["d"], ["d"], ["e", "f"]]`
	const unions = `[[3, 1], [7, "a"], [7, null], [3, 2], [3, 3], [7, "b"]]`
	for _, test := range []struct {
		t      arrow.DataType
		values string
	}{
		{arrow.Null, `[null, null, null]`},
		{arrow.FixedWidthTypes.Boolean, `[true, false, null, true, true, false, true, false, false, true]`},
		{&arrow.Decimal128Type{Precision: 9, Scale: 2}, `["1.25", null, "-3.50"]`},
		{arrow.FixedWidthTypes.Date32, `["2020-01-02", null, "1999-12-31"]`},
		{text, words},
		{arrow.BinaryTypes.LargeString, words},
		{arrow.BinaryTypes.StringView, words},
		{arrow.RunEndEncodedOf(number, text), words},
		{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: text}, words},
		{arrow.ListOf(text), lists},
		{arrow.LargeListOf(arrow.BinaryTypes.StringView), lists},
		{arrow.ListViewOf(text), lists},
		{arrow.LargeListViewOf(text), lists},
		{arrow.ListOf(&arrow.DictionaryType{IndexType: number, ValueType: text}), lists},
		{arrow.FixedSizeListOf(2, text), `[["a", "b"], null, [null, "c"], ["d", "e"]]`},
		{arrow.StructOf(members...), `[{"n": 1, "s": "a"}, null, {"n": null, "s": "b"}, {"n": 3, "s": null}]`},
		{arrow.MapOf(text, number),
			`[[{"key": "a", "value": 1}, {"key": "b", "value": null}], null, [], [{"key": "c", "value": 3}]]`},
		{arrow.SparseUnionOf(members, []int8{3, 7}), unions},
		{arrow.DenseUnionOf(members, []int8{3, 7}), unions},
	} {
		t.Run(test.t.String(), func(t *testing.T) {
			batches := []arrow.RecordBatch{record("x", test.t, test.values), record("x", test.t, test.values)}
			checkCopies(t, libraryWrite(t, batches))
			checkCopies(t, libraryWrite(t, batches, ipc.WithLZ4()))
		})
	}
}

func TestOtherColumnsComeOutOfALargeBatch(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	builder := arrays.NewStringBuilder(memory.DefaultAllocator)
	for i := range 3000 {
		size := random.IntN(1000)
		if i == 1000 {
			size = spoolBytes + 1000
		}
		builder.Append(fmt.Sprint(i, strings.Repeat("x", size), i))
	}
	batches := []arrow.RecordBatch{recordOf("x", builder.NewArray())}
	checkCopies(t, libraryWrite(t, batches, ipc.WithZstd()))

	file, data := open(t, "in", libraryWrite(t, batches), formattest.Options())
	_, written := libraryRead(t, formattest.Encode(t, File, file, data, writeOptions("lz4")))
	for _, b := range written {
		if size := len(b.Column(0).(*arrays.String).ValueBytes()); size > spoolBytes && b.NumRows() > 1 {
			t.Errorf("a batch of %d rows has %d bytes", b.NumRows(), size)
		}
	}
}

func join(t *testing.T, inputs ...[]byte) *format.File {
	var joined *format.File
	for i, input := range inputs {
		file, _ := open(t, fmt.Sprint("file", i), input, formattest.Options())
		if joined == nil {
			joined = file
			continue
		}
		joined.Table.Sources = append(joined.Table.Sources, file.Table.Sources...)
		joined.Table.Rows.Count += file.Table.Rows.Count
	}
	return joined
}

func TestDictionariesAreMerged(t *testing.T) {
	labels := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}
	batches := func(values ...string) (list []arrow.RecordBatch) {
		for _, v := range values {
			list = append(list, record("x", labels, v))
		}
		return list
	}
	replaced, extended := batches(`["a", "b", null]`, `["c", "a"]`), batches(`["d", "b"]`, `["d", "b", "e", null]`)
	file := join(t, libraryWrite(t, replaced), libraryWrite(t, extended, ipc.WithDictionaryDeltas(true)))
	file.Table.Rows = tensor.Range{Start: 10, Step: -1, Count: 11}
	written := formattest.Encode(t, File, file, nil, writeOptions(""))
	wantRows(t, written, rowsOf(slices.Concat(replaced, extended)), file.Table.Rows)
	_, got := libraryRead(t, written)
	if values := got[0].Column(0).(*arrays.Dictionary).Dictionary().String(); values != `["a" "b" "c" "d" "e"]` {
		t.Errorf("the dictionary is %s", values)
	}

	var many []string
	for i := range 129 {
		many = append(many, fmt.Sprintf(`["%d"]`, i))
	}
	_, err := File.Plan(join(t, libraryWrite(t, batches(many...))), writeOptions(""))
	formattest.WantError(t, err, "129 dictionary values in all, too many for its int8 indices")

	labels.Ordered = true
	_, err = File.Plan(join(t, libraryWrite(t, batches(`["a", "b"]`, `["b", "a"]`))), writeOptions(""))
	formattest.WantError(t, err, "ordered dictionaries that differ")
}

func TestFilesThatDifferDoNotJoin(t *testing.T) {
	table := func(name string, dataType arrow.DataType) []byte {
		return libraryWrite(t, []arrow.RecordBatch{record(name, dataType, `["a"]`)})
	}
	first := table("x", arrow.BinaryTypes.String)
	for want, second := range map[string][]byte{
		"is utf8 in one and large_utf8 in the other": table("x", arrow.BinaryTypes.LargeString),
		"is missing from the second":                 table("y", arrow.BinaryTypes.String),
	} {
		_, err := File.Plan(join(t, first, second), writeOptions(""))
		formattest.WantError(t, err, `"file0" and "file1" do not join: column "x" `+want)
	}
}

func TestEveryTypeSurvives(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	data := formattest.Filler{}
	for _, element := range append(tensor.Types(), tensor.Opaque("<c8", 8)) {
		if element.Bits() == 4 || element == tensor.Bit {
			continue
		}
		for _, shape := range []tensor.Shape{{7, 3, 5}, {7, 0}} {
			made := &format.Tensor{Name: fmt.Sprint(element, shape), Type: element, Shape: shape}
			data[made] = make([]byte, made.Bytes())
			for i := range data[made] {
				data[made][i] = byte(random.Uint32())
				if element == tensor.Bool {
					data[made][i] &= 1
				}
			}
		}
	}
	for _, compression := range []string{"none", "lz4", "zstd"} {
		written := formattest.Encode(t, File, fileOf(data), data, writeOptions(compression))
		libraryRead(t, written)
		// pyarrow forgets the extension of a tensor's items.
		forgotten := written
		for _, name := range []string{"lance.bfloat16", "tproc.opaque", "tproc.float8_e5m2"} {
			forgotten = bytes.ReplaceAll(forgotten, append(integers.Append(nil, int64(len(name)), 4), name...), make([]byte, 4+len(name)))
		}
		for _, input := range [][]byte{written, forgotten} {
			got, gotData := open(t, "out", input, formattest.Options())
			formattest.WantSame(t, got, gotData, fileOf(data), data)
		}
	}
}

func TestManyBatchesAreTheSameUnderAnyBudget(t *testing.T) {
	x := &format.Tensor{Name: "x", Type: tensor.Int32, Shape: tensor.Shape{4300, 1000}}
	data := formattest.Filler{x: counting[int32](4300 * 1000)}
	for _, compression := range []string{"", "lz4"} {
		options := writeOptions(compression)
		layout := must.Get(Stream.Plan(fileOf(data), options))
		if layout.Scattered != (compression == "") || layout.Memory > options.Memory {
			t.Errorf("%q: layout %+v", compression, layout)
		}
		written := formattest.Write(t, layout, data)
		_, batches := libraryRead(t, written)
		var got []byte
		for _, b := range batches {
			got = append(got, tensor.AsBytes(b.Column(0).(*arrays.FixedSizeList).ListValues().(*arrays.Int32).Int32Values())...)
		}
		if len(batches) < 2 || !bytes.Equal(got, data[x]) {
			t.Errorf("%q: the %d batches have other values", compression, len(batches))
		}
		options.Memory = 1 << 20
		var small store.Buffer
		err := must.Get(Stream.Plan(fileOf(data), options)).Write(t.Context(), &small, data)
		if err != nil || !bytes.Equal(small.Data, written) {
			t.Errorf("%q: a small budget gives other bytes (%v)", compression, err)
		}
	}
}

func TestRefusesWhatIsNoTable(t *testing.T) {
	of := func(name string, shape ...int64) *format.Tensor {
		return &format.Tensor{Name: name, Type: tensor.Int8, Shape: shape}
	}
	table := join(t, fixture(t, "tensors.arrow")).Table
	for want, file := range map[string]*format.File{
		`"b" has 3 rows and tensor "a" has 2`:  {Tensors: []*format.Tensor{of("a", 2), of("b", 3)}},
		`"a" has 2 rows and column "id" has 5`: {Tensors: []*format.Tensor{of("a", 2)}, Table: table},
		"has the name of another column":       {Tensors: []*format.Tensor{of("text", 5)}, Table: table},
		"is a scalar":                          {Tensors: []*format.Tensor{of("a")}},
		"past a column's limit":                {Tensors: []*format.Tensor{of("a", 1, 1<<16, 1<<15)}},
		"raise memory":                         {Tensors: []*format.Tensor{of("a", 1<<50)}},
	} {
		_, err := File.Plan(file, writeOptions(""))
		formattest.WantError(t, err, want)
	}
	_, err := File.Plan(&format.File{}, writeOptions("gzip"))
	formattest.WantError(t, err, "use lz4, zstd or none")
}

func TestQuantizationSurvives(t *testing.T) {
	all, data := formattest.Quantized()
	columns := &format.Tensor{Name: "columns", Type: tensor.Int8, Shape: tensor.Shape{3, 2}}
	scale := &format.Tensor{Type: tensor.Float32, Shape: tensor.Shape{1, 2}}
	zero := &format.Tensor{Type: tensor.Int8, Shape: tensor.Shape{1, 2}}
	columns.Quant = &format.Quant{Code: tensor.Int8, Shape: columns.Shape, Block: tensor.Shape{3, 1}, Scale: scale, ZeroPoint: zero}
	data[columns] = counting[int8](6)
	data[scale] = tensor.AsBytes([]float32{1.0 / 3, -1e-45})
	data[zero] = []byte{0x80, 5}
	for codes, want := range map[*format.Tensor]string{
		all.Tensors[0]: "packed packed_scale packed_zero_point", all.Tensors[1]: "fp8", columns: "columns",
	} {
		file := &format.File{Tensors: []*format.Tensor{codes}}
		written := formattest.Encode(t, File, file, data, writeOptions(""))
		schema, _ := libraryRead(t, written)
		var names []string
		for _, f := range schema.Fields() {
			names = append(names, f.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("the columns are %q, want %q", got, want)
		}
		options := formattest.Options()
		options.Take = oneOf(codes.Name)
		got, gotData := open(t, "out", written, options)
		formattest.WantSame(t, got, gotData, file, data)

		got.Tensors[0].Quant = nil
		if plain := formattest.Encode(t, File, got, gotData, writeOptions("")); bytes.Contains(plain, []byte("tproc.quant")) {
			t.Errorf("plain %q keeps its record", codes.Name)
		}
	}
}

func TestRowsOfCodesMayBeDroppedByOthers(t *testing.T) {
	all, data := formattest.Quantized()
	for _, codes := range all.Tensors[:2] {
		file := &format.File{Tensors: []*format.Tensor{codes}}
		_, batches := libraryRead(t, formattest.Encode(t, File, file, data, writeOptions("")))
		got, gotData := open(t, "sliced", libraryWrite(t, []arrow.RecordBatch{batches[0].NewSlice(1, 2)}), formattest.Options())
		if q := got.Tensors[0].Quant; q.Shape[0] != 1 || !bytes.HasSuffix(data[codes.Quant.Scale], gotData[q.Scale]) {
			t.Errorf("%q: got %+v", codes.Name, q)
		}
	}
}

func TestMetadataFollowsTheColumns(t *testing.T) {
	change := func(x *format.Tensor, data formattest.Filler, name string, element tensor.Type, row ...int64) {
		x.Name, x.Type, x.Shape = name, element, append(x.Shape[:1:1], row...)
		data[x] = make([]byte, x.Bytes())
	}
	for _, test := range []struct {
		fixture string
		edit    func(*format.File, formattest.Filler)
		want    []string
	}{
		{"tensors.arrow", func(*format.File, formattest.Filler) {}, []string{
			`{"shape":[4,2,3],"dim_names":["c","h","w"]}`, "even: type=large_list<item: list<item: int32",
			"id plain permuted text fixed even ragged mask",
		}},
		{"datasets.arrow", func(file *format.File, data formattest.Filler) {
			change(file.Tensors[0], data, "picture", tensor.Float16, 3, 1, 2)
			change(file.Tensors[1], data, "tokens", tensor.Int8, 4)
		}, []string{
			`"picture":{"shape":[3,1,2],"dtype":"float16","_type":"Array3D"}`, `Array3DExtensionType [[3, 1, 2], "float16"]`,
			`"tokens":{"feature":{"dtype":"int8","_type":"Value"}`, `"label":{"names":["no","yes"]`,
		}},
		{"pandas.arrow", func(file *format.File, data formattest.Filler) {
			pickRows(file, data, tensor.Range{Start: 4, Step: -2, Count: 2})
			change(file.Tensors[0], data, "f", tensor.Int8, 2)
		}, []string{
			`{"name":"f","field_name":"f","pandas_type":"list[int8]","numpy_type":"object","metadata":null}`,
			`"start":4,"stop":0,"step":-2`,
		}},
	} {
		file, data := open(t, "in", fixture(t, test.fixture), formattest.Options())
		test.edit(file, data)
		schema, _ := libraryRead(t, formattest.Encode(t, File, file, data, writeOptions("")))
		var names []string
		got := fmt.Sprint(schema, schema.Metadata().Values())
		for _, f := range schema.Fields() {
			names = append(names, f.Name)
			got += fmt.Sprint(f.Metadata.Values())
		}
		for _, want := range test.want {
			if !strings.Contains(got+strings.Join(names, " "), want) {
				t.Errorf("%s: no %s in\n%s", test.fixture, want, got)
			}
		}
	}
}
