package pipeline

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

type column struct {
	name   string
	typ    arrow.DataType
	values string
}

var (
	ids    = column{"id", arrow.PrimitiveTypes.Int32, "[7, 9]"}
	pairs  = column{"v", arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Int32), "[[0, 2], [4, 0]]"}
	ragged = column{"r", arrow.ListOf(arrow.PrimitiveTypes.Float32), "[[1], [2, 3]]"}
)

// putTable writes a stream with arrow-go.
func (w workshop) putTable(name string, columns ...column) {
	var fields []arrow.Field
	var arrays []arrow.Array
	for _, c := range columns {
		values, _, err := array.FromJSON(memory.DefaultAllocator, c.typ, strings.NewReader(c.values))
		w.ok(err)
		fields, arrays = append(fields, arrow.Field{Name: c.name, Type: c.typ, Nullable: true}), append(arrays, values)
	}
	var out bytes.Buffer
	schema := arrow.NewSchema(fields, nil)
	writer := ipc.NewWriter(&out, ipc.WithSchema(schema))
	w.ok(writer.Write(array.NewRecordBatch(schema, arrays, int64(arrays[0].Len()))))
	w.ok(writer.Close())
	w.put(name, out.Bytes())
}

// givesTable runs a pipeline whose output is out/t.arrows, and reads that with arrow-go.
func (w workshop) givesTable(p *Pipeline, want string) *Result {
	w.Helper()
	result := w.run(p, Options{})
	reader, err := ipc.NewReader(bytes.NewReader(w.files("out")["t.arrows"]))
	w.ok(err)
	var got []string
	for reader.Next() {
		for i, c := range reader.RecordBatch().Columns() {
			text, err := json.Marshal(c)
			w.ok(err)
			got = append(got, fmt.Sprintf("%s=%s", reader.Schema().Field(i).Name, text))
		}
	}
	if strings.Join(got, " ") != want {
		w.Errorf("the table is %s, want %s", got, want)
	}
	return result
}

func (w workshop) notes(result *Result, words string) {
	w.Helper()
	if !slices.ContainsFunc(result.Notices, func(text string) bool { return strings.Contains(text, words) }) {
		w.Errorf("the notices are %q, want %q", result.Notices, words)
	}
}

func only(names ...string) stages.Scope { return stages.Scope{Only: names} }

func TestANamedColumnIsATensorOnlyForItsStage(t *testing.T) {
	w := newWorkshop(t)
	w.putTable("t.arrows", ids, pairs)
	from := func(list ...stages.Stage) *Pipeline { return w.pipeline("t.arrows", "out/t.arrows", list...) }
	widen := &stages.Cast{To: tensor.Int64, Scope: only("id")}
	w.givesTable(from(&stages.Normalize{Norm: stages.L2}, widen), "id=[7,9] v=[[0,1],[1,0]]")
	w.givesTable(from(&stages.Normalize{Norm: stages.L2, Scope: only("*")}, widen), "id=[7,9] v=[[0,1],[1,0]]")
	w.givesTable(from(&stages.Cast{To: tensor.Bool}, widen), "id=[7,9] v=[[false,true],[true,false]]")
	w.givesTable(from(&stages.Reverse{}, &stages.Normalize{Mean: stages.Values(1), Scope: only("id")}), "id=[8,6] v=[[0,4],[2,0]]")
	_ = w.refuses(from(&stages.Transpose{}, widen), `rows of column "id"`)
}

func TestTensorsChoosesOnlyWhatIsRead(t *testing.T) {
	w := newWorkshop(t)
	w.putTable("t.arrows", ids, pairs, ragged)
	for _, names := range [][]string{nil, {"*"}, {"id", "v", "r"}} {
		p := w.pipeline("t.arrows", "out/t.arrows", &stages.Normalize{Norm: stages.L2})
		p.Input.Tensors = names
		_ = w.refuses(p, "only: r for float32, where row 1 has a list of length 2")
		p.Stages[0].Selection().Skip = []string{"r"}
		w.givesTable(p, "id=[7,9] v=[[0,1],[1,0]] r=[[1],[2,3]]")
	}
}

func TestMixedRowsAreNotParted(t *testing.T) {
	w := newWorkshop(t)
	w.putTable("t.arrows", pairs, column{"u", pairs.typ, "[[1, 2], [3, 4]]"})
	flip := &stages.Reverse{Axes: []int{0}}
	p := w.pipeline("t.arrows", "out/t.arrows", &stages.Transpose{}, flip)
	w.givesTable(p, "v=[[2,0],[0,4]] u=[[2,4],[1,3]]")
	flip.Only = []string{"v"}
	_ = w.refuses(p, "rows of only some columns")
}

func TestAJoinNamesTheFileWithTheExtraColumn(t *testing.T) {
	w := newWorkshop(t)
	w.putTable("1.arrows", pairs)
	w.putTable("2.arrows", pairs, ids)
	p := w.pipeline("*.arrows", "out/t.arrows")
	p.Input.Join = Concat
	_ = w.refuses(p, `2.arrows" do not join: column "id" is missing from the first`)
}

func TestASavedDatasetKeepsItsSmallFiles(t *testing.T) {
	w := newWorkshop(t)
	w.put("in/dataset_dict.json", []byte(`{"splits": ["train"]}`))
	w.putTable("in/train/data-00000-of-00001.arrow", ids, pairs)
	w.put("in/train/dataset_info.json", []byte(`{"license": "mit", "features": {}}`))
	w.put("in/train/state.json",
		[]byte(`{"_data_files": [{"filename": "data-00000-of-00001.arrow"}], "_fingerprint": "old", "_format_columns": ["id"]}`))
	w.run(w.pipeline("in", "out/", toHalf()), Options{})
	w.holdsOnly("out", "dataset_dict.json", "train/data-00000-of-00001.arrow", "train/dataset_info.json", "train/state.json")
	files := w.files("out/train")
	if state := string(files["state.json"]); strings.Contains(state, "old") || !strings.Contains(state, `"id"`) {
		t.Error(state)
	}
	if info := string(files["dataset_info.json"]); info != "{\n  \"license\": \"mit\"\n}\n" {
		t.Error(info)
	}
	w.notes(w.run(w.pipeline("in", "one.arrow"), Options{}), "Dataset.from_file")
}

func TestAdviceOnQuantizedTensors(t *testing.T) {
	w := newWorkshop(t)
	w.put("in/a.npy", w.noise(1, 0, 4, 8))
	w.put("in/b.npy", w.noise(2, 0, 4))
	w.zip("ab.npz", "in/*.npy")
	w.run(w.pipeline("ab.npz", "q.npz", inGroups(tensor.Int8, 4)), Options{})
	w.notes(w.run(w.pipeline("q.npz", "h.npz", toHalf()), Options{}), "put dequantize first")
	_ = w.refuses(w.pipeline("in/a.npy", "o.npy", &stages.Dequantize{}), "float32 tensor is not quantized")
	_ = w.refuses(w.pipeline("ab.npz", "o.npz", &stages.Dequantize{}), "none is quantized")
	w.notes(w.run(w.pipeline("in/a.npy", "o.safetensors", byScheme("w8a8")), Options{}), "for a model that loads")
	w.putPlainModel("model")
	_ = w.refuses(w.pipeline("model", "out/", &stages.Quantize{To: tensor.Int8}), "fp8-dynamic, fp8-block, w8a8")
}

func TestASplitDoesNotRepeatADictionaryForEveryRow(t *testing.T) {
	const rows = 200
	words := make([]string, rows)
	for i := range words {
		words[i] = fmt.Sprintf("%01000d", i)
	}
	values, err := json.Marshal(words)
	w := newWorkshop(t)
	w.ok(err)
	w.putTable("t.arrows", column{"c", &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: arrow.BinaryTypes.String}, string(values)})
	p := w.pipeline("t.arrows", "out/{index}.arrows")
	p.Output.Split = Split{Bytes: 100_000}
	if _, err := p.Run(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "dictionaries; give a size of at least 1MB") {
		t.Errorf("got %v", err)
	}
	p.Output.Split = Split{Bytes: 1_000_000}
	if outputs := w.run(p, Options{}).Outputs; len(outputs) != 1 {
		t.Errorf("the size that was advised gives %q", outputs)
	}
}
