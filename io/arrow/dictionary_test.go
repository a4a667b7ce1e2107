package arrow

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	arrays "github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

// longWord is so long that largeCount of them make a large dictionary.
var longWord = `"#` + strings.Repeat("x", smallDictionaryBytes/largeCount) + `"`

const largeCount = 2000

// encoded builds a dictionary-encoded column. A negative index stands for a null.
func encoded(values arrow.Array, ordered bool, indices ...int) arrow.RecordBatch {
	builder := arrays.NewUint16Builder(memory.DefaultAllocator)
	for _, index := range indices {
		builder.AppendValues([]uint16{uint16(index)}, []bool{index >= 0})
	}
	t := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Uint16, ValueType: values.DataType(), Ordered: ordered}
	return recordOf("x", arrays.NewDictionaryArray(t, builder.NewArray(), values))
}

// dictionaryIn spells the values of the first column's dictionary.
func dictionaryIn(t *testing.T, written []byte) []string {
	_, batches := libraryRead(t, written)
	return spellValues(batches[0].Column(0).(*arrays.Dictionary).Dictionary())
}

func spellValues(values arrow.Array) []string {
	return rowsOf([]arrow.RecordBatch{recordOf("x", values)})
}

func TestOnlyLargeUnorderedDictionariesAreTrimmed(t *testing.T) {
	large := numbered(arrow.BinaryTypes.String, largeCount, longWord).Column(0)
	small := arrays.NewSlice(large, 0, 1600)
	indices := []int{7, 1599, 512, -1, 511, 1599, 0, 64, 9}
	some, reversed := tensor.Range{Start: 1, Step: 1, Count: 7}, tensor.Range{Start: 8, Step: -1, Count: 9}
	for name, test := range map[string]struct {
		values  arrow.Array
		ordered bool
		rows    tensor.Range
		kept    []int // nil for all
	}{
		"some rows": {large, false, some, []int{0, 64, 511, 512, 1599}},
		"a null":    {large, false, tensor.Range{Start: 3, Step: 1, Count: 1}, []int{}},
		"all rows":  {large, false, reversed, nil},
		"ordered":   {large, true, some, nil},
		"small":     {small, false, some, nil},
	} {
		t.Run(name, func(t *testing.T) {
			batches := []arrow.RecordBatch{encoded(test.values, test.ordered, indices...)}
			want := spellValues(test.values)
			if test.kept != nil {
				all := want
				want = nil
				for _, index := range test.kept {
					want = append(want, all[index])
				}
			}
			file := join(t, libraryWrite(t, batches, ipc.WithZstd()))
			file.Table.Rows = test.rows
			for range 2 {
				written := formattest.Encode(t, File, file, nil, writeOptions(""))
				if schema := wantRows(t, written, rowsOf(batches), test.rows); !schema.Equal(batches[0].Schema()) {
					t.Errorf("the schema is %v", schema)
				}
				if got := dictionaryIn(t, written); !slices.Equal(got, want) {
					t.Errorf("the dictionary has %d values, want %d others", len(got), len(want))
				}
				hideFormat(file)
			}
		})
	}
}

func TestPiecesShareAMergedDictionary(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	words := numbered(arrow.BinaryTypes.String, 2*largeCount, longWord).Column(0)
	var batches []arrow.RecordBatch
	for _, start := range []int64{largeCount / 2, 0, largeCount, 0} {
		batches = append(batches, encoded(arrays.NewSlice(words, start, start+largeCount), false, random.Perm(largeCount)[:150]...))
	}
	file := join(t, libraryWrite(t, batches[:3]), libraryWrite(t, batches[3:]))
	file.Table.Memo = new(format.Native)
	all := rowsOf(batches)
	const rowsEach = 100
	pieces := make([]store.Buffer, len(all)/rowsEach)
	layouts := make([]*format.Layout, len(pieces))
	for i := range pieces {
		file.Table.Rows = tensor.Range{Start: int64(i * rowsEach), Step: 1, Count: rowsEach}
		layouts[i] = must.Get(File.Plan(file, writeOptions("")))
	}
	var writers sync.WaitGroup
	for i, layout := range layouts {
		writers.Go(func() {
			if err := layout.Write(t.Context(), &pieces[i], formattest.Filler{}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	for i := range pieces {
		wantRows(t, pieces[i].Data, all, tensor.Range{Start: int64(i * rowsEach), Step: 1, Count: rowsEach})
		used := slices.Compact(slices.Sorted(slices.Values(all[i*rowsEach:][:rowsEach])))
		if got := dictionaryIn(t, pieces[i].Data); len(got) != len(used) {
			t.Errorf("piece %d uses %d values and has %d", i, len(used), len(got))
		}
	}
}

func TestMergingGivesTheSameUnderAnyBudget(t *testing.T) {
	const count = 600
	random := rand.New(rand.NewPCG(11, 12))
	for _, values := range []arrow.RecordBatch{
		numbered(arrow.BinaryTypes.String, 3*count, `"#"`, `"a value that is too long for a key, #"`, `""`, "null", `"#\u0000"`),
		numbered(arrow.BinaryTypes.StringView, 3*count, `"#"`, `"longer than twelve bytes, #"`),
		numbered(arrow.PrimitiveTypes.Int64, 3*count, "#", "0", "null"),
		numbered(arrow.ListOf(arrow.BinaryTypes.String), 3*count, `["#", ""]`, `["", "#"]`, "[]"),
	} {
		t.Run(values.Column(0).DataType().String(), func(t *testing.T) {
			var batches []arrow.RecordBatch
			var inputs [][]byte
			var want []string
			for _, start := range []int64{count, count / 2, count, 2 * count, count / 2, 0} {
				part := arrays.NewSlice(values.Column(0), start, start+count)
				batch := encoded(part, false, random.Perm(count)...)
				batches = append(batches, batch)
				inputs = append(inputs, libraryWrite(t, []arrow.RecordBatch{batch}))
				for _, value := range spellValues(part) {
					if !slices.Contains(want, value) {
						want = append(want, value)
					}
				}
			}
			file := join(t, inputs...)
			options := writeOptions("")
			written := formattest.Encode(t, File, file, nil, options)
			wantRows(t, written, rowsOf(batches), file.Table.Rows)
			if got := dictionaryIn(t, written); !slices.Equal(got, want) {
				t.Errorf("the dictionary has %d values, want %d others", len(got), len(want))
			}
			options.Memory = 48 << 10 // the table holds about 200 values
			if !bytes.Equal(formattest.Encode(t, File, file, nil, options), written) {
				t.Error("a small budget gives other bytes")
			}
		})
	}
}

func TestEqualDictionariesJoinInLittleMemory(t *testing.T) {
	const count = 20_000
	words := numbered(arrow.BinaryTypes.String, count, `"#"`).Column(0)
	var batches []arrow.RecordBatch
	var inputs [][]byte
	for i, options := range [][]ipc.Option{nil, {ipc.WithLZ4()}, nil} {
		batches = append(batches, encoded(words, true, i, -1, count-1))
		inputs = append(inputs, libraryWrite(t, batches[i:], options...))
	}
	file := join(t, inputs...)
	options := writeOptions("")
	options.Memory = count
	written := formattest.Encode(t, File, file, nil, options)
	wantRows(t, written, rowsOf(batches), file.Table.Rows)
	if !slices.Equal(dictionaryIn(t, written), spellValues(words)) {
		t.Error("the dictionary has changed")
	}
}

func TestTrimmingRefusesAnIndexOutsideTheDictionary(t *testing.T) {
	words := numbered(arrow.BinaryTypes.String, largeCount, longWord).Column(0)
	file := join(t, libraryWrite(t, []arrow.RecordBatch{encoded(words, false, largeCount, 0)}))
	file.Table.Rows = tensor.All(1)
	_, err := File.Plan(file, writeOptions(""))
	formattest.WantError(t, err, "has an index outside its dictionary")
}
