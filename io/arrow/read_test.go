package arrow

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	arrays "github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

func fileOf(data formattest.Filler) *format.File {
	file := &format.File{}
	for t := range data {
		file.Tensors = append(file.Tensors, t)
	}
	slices.SortFunc(file.Tensors, func(a, b *format.Tensor) int { return strings.Compare(a.Name, b.Name) })
	return file
}

func TestReadsWhatPyarrowWrites(t *testing.T) {
	var permuted []int16 // np.arange(120).reshape(5, 2, 3, 4).transpose(0, 3, 1, 2)
	for i := range int16(120) {
		row, c, h, w := i/24, i/6%4, i/3%2, i%3
		permuted = append(permuted, row*24+h*12+w*4+c)
	}
	mask := make([]byte, 55)
	for i := 0; i < len(mask); i += 3 {
		mask[i] = 1
	}
	want := formattest.Filler{
		{Name: "plain", Type: tensor.Float32, Shape: tensor.Shape{5, 2, 3}}:     counting[float32](30),
		{Name: "permuted", Type: tensor.Int16, Shape: tensor.Shape{5, 4, 2, 3}}: tensor.AsBytes(permuted),
		{Name: "fixed", Type: tensor.Uint8, Shape: tensor.Shape{5, 4}}:          counting[uint8](20),
		{Name: "even", Type: tensor.Int32, Shape: tensor.Shape{5, 2, 3}}:        counting[int32](30),
		{Name: "mask", Type: tensor.Bool, Shape: tensor.Shape{5, 11}}:           mask,
	}
	for _, name := range []string{"tensors.arrow", "tensors.arrows", "tensors_lz4.arrow", "tensors_zstd.arrows"} {
		for _, budget := range []int64{1 << 20, 1 << 30} {
			options := formattest.Options()
			options.Memory = budget
			file, data := open(t, name, fixture(t, name), options)
			formattest.WantSame(t, file, data, fileOf(want), want)
			others := file.Table.OtherColumns
			if len(others) != 3 || others[0].Type != "int64" || others[2].Why != "row 4 has a list of length 2 where 1 is expected" {
				t.Errorf("%s: others %+v", name, others)
			}
			if !slices.Equal(file.Metadata, []format.Pair{{Key: "source", Value: "fixture"}}) {
				t.Errorf("%s: metadata %v", name, file.Metadata)
			}
		}
	}
}

func TestSniffTellsTheFormatsApart(t *testing.T) {
	for name, want := range map[string]string{
		"tensors.arrow": "arrow", "tensors.arrows": "arrow-stream", "datasets.arrow": "arrow-stream",
		"fortran.tensor": "arrow-tensor", "generate.py": "",
	} {
		data, got := fixture(t, name), ""
		for _, f := range []format.Format{File, Stream, Tensor} {
			if f.Sniff(data[:min(len(data), format.SniffBytes)]) {
				got += f.Name
			}
			if f.Sniff(data[:3]) {
				t.Errorf("%s knows three bytes of %s", f.Name, name)
			}
		}
		if got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestTakeAndNamedChooseTheTensors(t *testing.T) {
	for _, test := range []struct {
		take, named func(string) bool
		want        string
	}{
		{oneOf("id", "text", "fixed"), nil, "fixed, other id text"},
		{oneOf("id", "text", "fixed"), oneOf("id", "text"), "id fixed, other text"},
		{oneOf("id", "text", "ragged"), nil, ", other id text ragged"},
		{oneOf("id", "text"), nil, "id, other text"},
		{oneOf("text"), nil, ", other text"},
	} {
		options := formattest.Options()
		options.Take, options.NamedByInput = test.take, test.named
		file, _ := open(t, "in", fixture(t, "tensors.arrow"), options)
		var tensors, others []string
		for _, tensor := range file.Tensors {
			tensors = append(tensors, tensor.Name)
		}
		for _, other := range file.Table.OtherColumns {
			others = append(others, other.Name)
		}
		got := strings.Join(tensors, " ") + ", other " + strings.Join(others, " ")
		if got != test.want || file.Table.Rows.Count != 5 {
			t.Errorf("got %q with rows %+v, want %q", got, file.Table.Rows, test.want)
		}
	}
}

func TestRaggedRowsAndNullsNameTheRow(t *testing.T) {
	pair, list := arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Int8), arrow.ListOf(arrow.PrimitiveTypes.Int8)
	for _, test := range []struct {
		t             arrow.DataType
		first, second string
		want          string
	}{
		{pair, "[[1,2]]", "[[1,2],null]", "row 2 is null"},
		{pair, "[[1,2]]", "[[1,2],[3,4],[5,null]]", "row 3 holds a null"},
		{list, "[[1,2]]", "[[1],[2]]", "row 1 has a list of length 1 where 2 is expected"},
		{arrow.ListOf(list), "[[[1],[2]]]", "[[[1],[2]],[[3],[]]]", "row 2 has a list of length 0 where 1 is expected"},
		{arrow.PrimitiveTypes.Int8, "[1]", "[null]", "row 1 is null"},
		{arrow.ListViewOf(arrow.PrimitiveTypes.Int8), "[[1,2]]", "[[1,2],[3]]", "row 2 has a list of length 1 where 2 is expected"},
		{arrow.StructOf(arrow.Field{Name: "v", Type: pair}), `[{"v":[1,2]}]`, `[{"v":[1,2]},null]`, "row 2 is null"},
	} {
		input := libraryWrite(t, []arrow.RecordBatch{record("x", test.t, test.first), record("x", test.t, test.second)})
		file := must.Get(File.Read(t.Context(), formattest.Bytes("in", input), formattest.Options()))
		if x := file.Tensors[0]; x.Column.Irregular != test.want || x.Data.Source != nil {
			t.Errorf("%v: got %q, want %q", test.t, x.Column.Irregular, test.want)
		}
	}
}

func TestListViewsInAnyOrderAreTensors(t *testing.T) {
	const rows, length = 3000, 4
	var offsets, sizes, want []int32
	for _, row := range rand.New(rand.NewPCG(5, 6)).Perm(rows) {
		start := int32(row / 2 * 3) // views overlap, and some repeat
		offsets = append(offsets, start)
		sizes = append(sizes, length)
		want = append(want, start, start+1, start+2, start+3)
	}
	buffer := func(values []int32) *memory.Buffer { return memory.NewBufferBytes(tensor.AsBytes(values)) }
	items := arrays.NewData(arrow.PrimitiveTypes.Int32, 2*rows,
		[]*memory.Buffer{nil, memory.NewBufferBytes(counting[int32](2 * rows))}, nil, 0, 0)
	views := arrays.NewData(arrow.ListViewOf(items.DataType()), rows,
		[]*memory.Buffer{nil, buffer(offsets), buffer(sizes)}, []arrow.ArrayData{items}, 0, 0)
	batches := []arrow.RecordBatch{recordOf("x", arrays.MakeFromData(views))}
	expected := formattest.Filler{{Name: "x", Type: tensor.Int32, Shape: tensor.Shape{rows, length}}: tensor.AsBytes(want)}
	for _, options := range [][]ipc.Option{nil, {ipc.WithZstd()}} {
		input := libraryWrite(t, batches, options...)
		file, data := open(t, "in", input, formattest.Options())
		formattest.WantSame(t, file, data, fileOf(expected), expected)
		checkCopies(t, input)
	}
}

func TestMembersOfStructsHaveDottedNames(t *testing.T) {
	point := arrow.StructOf(arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int8},
		arrow.Field{Name: "tag", Type: arrow.BinaryTypes.String})
	outer := arrow.StructOf(arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int8},
		arrow.Field{Name: "points", Type: arrow.ListOf(point)})
	input := libraryWrite(t, []arrow.RecordBatch{record("s", outer, `[
		{"n": 7, "points": [{"x": 0, "tag": "a"}, {"x": 1, "tag": "b"}]},
		{"n": 8, "points": [{"x": 2, "tag": "c"}, {"x": 3, "tag": "d"}]}]`)})
	options := formattest.Options()
	options.ScalarColumns = true
	file := must.Get(File.Read(t.Context(), formattest.Bytes("in", input), options))
	data := must.Get(formattest.Load(file))
	want := formattest.Filler{
		{Name: "s.n", Type: tensor.Int8, Shape: tensor.Shape{2}}:           {7, 8},
		{Name: "s.points.x", Type: tensor.Int8, Shape: tensor.Shape{2, 2}}: {0, 1, 2, 3},
	}
	formattest.WantSame(t, file, data, fileOf(want), want)
	if !file.Tensors[0].Column.NamedOnly || file.Tensors[1].Column.NamedOnly || file.Table.OtherColumns[0].Covered {
		t.Errorf("got %+v, %+v and %+v", file.Tensors[0].Column, file.Tensors[1].Column, file.Table.OtherColumns)
	}
}

func TestEveryCutIsAnError(t *testing.T) {
	for _, name := range []string{"tensors.arrow", "tensors.arrows", "fortran.tensor"} {
		whole := fixture(t, name)
		for n := 0; n < len(whole); n += 4 {
			formattest.WantError(t, readError(t, whole[:n], formattest.Options()), "cut short")
		}
	}
	stream := fixture(t, "tensors.arrows")
	formattest.WantError(t, readError(t, slices.Concat(stream, stream), formattest.Options()), "more data follows")
}

func TestReadsAnyRangeOfManyBatches(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var batches []arrow.RecordBatch
	count := 0
	for range 1500 {
		var values []string
		for range []int{0, 1, 1, 5, 9, 40}[random.IntN(6)] + 3000*(random.IntN(100)/99) {
			values = append(values, fmt.Sprint(count))
			count++
		}
		batches = append(batches, record("x", arrow.PrimitiveTypes.Int32, "["+strings.Join(values, ",")+"]"))
	}
	want := counting[int32](count)
	someCompressed := libraryWrite(t, batches[:200], ipc.WithLZ4(), ipc.WithMinSpaceSavings(0.01))
	for _, input := range [][]byte{libraryWrite(t, batches), someCompressed} {
		file, _ := open(t, "in", input, formattest.Options())
		x := file.Tensors[0]
		for range 200 {
			start := random.Int64N(x.Bytes())
			got := make([]byte, random.Int64N(x.Bytes()-start)+1)
			if _, err := x.Data.Source.ReadAt(got, x.Data.Offset+start); err != nil || !bytes.Equal(got, want[start:][:len(got)]) {
				t.Fatalf("%d bytes at %d differ (%v)", len(got), start, err)
			}
			if scattered, ok := x.Data.Source.(store.Scattered); ok {
				_, at, length := scattered.Locate(start)
				if length == 0 || !bytes.Equal(input[at:][:length], want[start:][:length]) {
					t.Fatalf("%d bytes at %d are located at %d", length, start, at)
				}
			}
		}
	}
	options := formattest.Options()
	options.Memory = 32 << 10
	formattest.WantError(t, readError(t, libraryWrite(t, batches), options), "raise memory")
}

func TestLargeCompressedBatchesAreStreamed(t *testing.T) {
	const count = 1 << 20
	want := counting[int64](count)
	values := arrays.NewData(arrow.PrimitiveTypes.Int64, count, []*memory.Buffer{nil, memory.NewBufferBytes(want)}, nil, 0, 0)
	whole := recordOf("x", arrays.MakeFromData(values))
	input := libraryWrite(t, []arrow.RecordBatch{whole.NewSlice(0, 5), whole.NewSlice(5, count)}, ipc.WithLZ4())
	// The first pool grants one decoder at a time, and the second has room to read ahead.
	for _, limit := range []int64{1, 1 << 30} {
		options := formattest.Options()
		options.Pool = store.NewPool(limit)
		halfRead := must.Get(Stream.Read(t.Context(), formattest.Bytes("in", input), options))
		must.Get(halfRead.Tensors[0].Data.Source.ReadAt(make([]byte, 100), 0))
		file, data := open(t, "in", input, options)
		if got, err := formattest.ReadAll(halfRead.Tensors[0]); err != nil || !bytes.Equal(got, want) || halfRead.Close() != nil {
			t.Errorf("pool of %d: the values differ after another file was read (%v)", limit, err)
		}
		if _, once := file.Tensors[0].Data.Source.(store.OnceReader); !once || !bytes.Equal(data[file.Tensors[0]], want) {
			t.Errorf("pool of %d: the values differ, or are no stream", limit)
		}
		if counts := options.Pool.Counts(); counts.InUse != 0 || (counts.Evictions > 0) != (limit == 1) {
			t.Errorf("pool of %d: %+v", limit, counts)
		}
	}
}

func TestLinkedBlocksReferBack(t *testing.T) {
	input := fixture(t, "linked_lz4.arrows")
	want := make([]int32, 100_000)
	for i := range want {
		want[i] = int32(i % 251)
	}
	file, data := open(t, "in", input, formattest.Options())
	if !bytes.Contains(input, []byte(linkedHeader)) || !bytes.Equal(data[file.Tensors[0]], tensor.AsBytes(want)) {
		t.Error("the values differ, or the blocks are not linked")
	}
}

func TestOneBatchIsReadInPlace(t *testing.T) {
	in := formattest.Bytes("in", fixture(t, "datasets.arrow"))
	file, data := formattest.Read(t, Stream, in)
	want := formattest.Filler{
		{Name: "image", Type: tensor.Float32, Shape: tensor.Shape{5, 2, 3}}: counting[float32](30),
		{Name: "tokens", Type: tensor.Int32, Shape: tensor.Shape{5, 4}}:     counting[int32](20),
	}
	formattest.WantSame(t, file, data, fileOf(want), want)
	if file.Tensors[0].Data.Source != in {
		t.Errorf("the source is a %T", file.Tensors[0].Data.Source)
	}
}

// nestedSchema is a stream whose field has fanOut copies of one struct for children, depth levels down.
func nestedSchema(depth, fanOut int) []byte {
	const structTag = 13
	b := flatbuffers.NewBuilder(0)
	var children []flatbuffers.UOffsetT
	for range depth {
		vector := b.CreateVectorOfTables(children)
		b.StartObject(0)
		details := b.EndObject()
		b.StartObject(fieldMetadataSlot + 1)
		b.PrependByteSlot(fieldTypeTagSlot, structTag, 0)
		b.PrependUOffsetTSlot(fieldTypeSlot, details, 0)
		b.PrependUOffsetTSlot(fieldChildrenSlot, vector, 0)
		children = slices.Repeat([]flatbuffers.UOffsetT{b.EndObject()}, fanOut)
	}
	fields := b.CreateVectorOfTables(children)
	b.StartObject(schemaMetadataSlot + 1)
	b.PrependUOffsetTSlot(schemaFieldsSlot, fields, 0)
	return append(frame(finishMessage(b, schemaTag, b.EndObject(), 0), 0), endMarker...)
}

func TestLimits(t *testing.T) {
	if err := readError(t, nestedSchema(64, 1), formattest.Options()); err != nil {
		t.Error(err)
	}
	inflated := libraryWrite(t, []arrow.RecordBatch{record("x", arrow.PrimitiveTypes.Int64, "[1,2,3]")}, ipc.WithZstd())
	prefix := bytes.Index(inflated, []byte("\x28\xb5\x2f\xfd")) - 8
	declaring := func(size int64) []byte {
		return slices.Concat(integers.Append(slices.Clone(inflated[:prefix]), size, 8), inflated[prefix+8:])
	}
	for want, input := range map[string][]byte{
		"64 levels":                  nestedSchema(65, 1),
		"the schema needs at least":  nestedSchema(40, 2),
		"limit of 64 MiB":            []byte("\xff\xff\xff\xff\xf8\xff\xff\x7f"),
		"cannot inflate":             declaring(1 << 40),
		"does not inflate":           declaring(32),
		"shorter than its array":     declaring(16),
		"Feather version 1":          []byte("FEA1\x00\x00\x00\x00"),
		"not an Arrow file":          []byte("id,name\n1,a\n"),
		"which does not describe it": bytes.ReplaceAll(fixture(t, "tensors.arrows"), []byte("[2,0,1]"), []byte("[2,0,0]")),
	} {
		formattest.WantError(t, readError(t, input, formattest.Options()), want)
	}
}
