package stages_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// These tests write stages as a caller would, with the public packages alone.

// matrices are float32 tensors by name, each with rows of two values.
type matrices map[string][]float32

type safetensorsEntry struct {
	Type    string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets [2]int `json:"data_offsets"`
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (m matrices) write(t *testing.T, path string) {
	entries := map[string]safetensorsEntry{}
	var data []byte
	for _, name := range slices.Sorted(maps.Keys(m)) {
		start := len(data)
		data = append(data, tensor.AsBytes(m[name])...)
		entries[name] = safetensorsEntry{"F32", []int{len(m[name]) / 2, 2}, [2]int{start, len(data)}}
	}
	header, err := json.Marshal(entries)
	check(t, err)
	check(t, os.MkdirAll(filepath.Dir(path), 0o777))
	check(t, os.WriteFile(path, slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, data), 0o666))
}

func (m matrices) expectIn(t *testing.T, path string) {
	t.Helper()
	file, err := os.ReadFile(path)
	check(t, err)
	end := 8 + binary.LittleEndian.Uint64(file)
	var entries map[string]safetensorsEntry
	check(t, json.Unmarshal(file[8:end], &entries))
	delete(entries, "__metadata__")
	got := matrices{}
	for name, entry := range entries {
		got[name] = tensor.As[float32](slices.Clone(file[end:][entry.Offsets[0]:entry.Offsets[1]]))
	}
	if !maps.EqualFunc(got, m, slices.Equal) {
		t.Errorf("%s holds %.200s, want %.200s", path, fmt.Sprint(got), fmt.Sprint(m))
	}
}

func job(input, output string, list ...stages.Stage) *pipeline.Pipeline {
	return &pipeline.Pipeline{Input: pipeline.Input{Paths: []string{input}}, Output: pipeline.Output{Path: output}, Stages: list}
}

func convert(t *testing.T, input, output string, list ...stages.Stage) error {
	_, err := job(input, output, list...).Run(t.Context(), pipeline.Options{NoSync: true})
	return err
}

// restructure runs stages that give a model other tensors, which needs the output's Config.
func restructure(t *testing.T, model string, list ...stages.Stage) error {
	p := job(model, "out/", list...)
	p.Output.Config = []byte("{}")
	_, err := p.Run(t.Context(), pipeline.Options{NoSync: true})
	return err
}

// writeModel makes a model folder of two weights files, whose q and k lie in different ones.
func writeModel(t *testing.T) {
	matrices{"a.weight": {1, 2}, "q.weight": {3, 4}}.write(t, "model/model-00001-of-00002.safetensors")
	matrices{"k.weight": {5, 6, 7, 8}, "z.weight": {9, 10}}.write(t, "model/model-00002-of-00002.safetensors")
	index := `{"weight_map": {"a.weight": "%[1]s", "q.weight": "%[1]s", "k.weight": "%[2]s", "z.weight": "%[2]s"}}`
	index = fmt.Sprintf(index, "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")
	check(t, os.WriteFile("model/model.safetensors.index.json", []byte(index), 0o666))
	check(t, os.WriteFile("model/config.json", []byte(`{"model_type": "llama"}`), 0o666))
}

func add(dst, x, y []float32) {
	for i := range dst {
		dst[i] = x[i] + y[i]
	}
}

// addFrom adds to each tensor the one of the same name in a second input.
func addFrom(path string) stages.Stage {
	return stages.EachTensor("add", func(step *stages.Step, t *stages.Tensor) error {
		second, err := step.Open(path)
		if err != nil {
			return err
		}
		other, err := second.Tensor(t.Name())
		if err != nil {
			return err
		}
		return t.MapWith(other, add)
	})
}

// fuse joins q and k into one tensor.
func fuse() stages.Stage {
	stage := stages.AllTensors("fuse", func(_ *stages.Step, tensors []*stages.Tensor) ([]*stages.Tensor, error) {
		fused, err := stages.Concat(tensors...)
		if err != nil {
			return nil, err
		}
		return []*stages.Tensor{fused}, fused.Rename("qk.weight")
	})
	stage.Selection().Only = []string{"q.*", "k.*"}
	return stage
}

func TestAStageWithTwoInputs(t *testing.T) {
	t.Chdir(t.TempDir())
	writeModel(t)
	matrices{"a.weight": {10, 20}, "q.weight": {30, 40}, "k.weight": {50, 60}, "z.weight": {0, 1}}.write(t, "delta.safetensors")
	check(t, convert(t, "model", "out/", addFrom("delta.safetensors")))
	matrices{"a.weight": {11, 22}, "q.weight": {33, 44}}.expectIn(t, "out/model-00001-of-00002.safetensors")
	matrices{"k.weight": {55, 66, 57, 68}, "z.weight": {9, 11}}.expectIn(t, "out/model-00002-of-00002.safetensors")

	matrices{"b": {1, 2}}.write(t, "b.safetensors")
	for want, err := range map[string]error{
		`delta.safetensors has no tensor "b"`: convert(t, "b.safetensors", "c.safetensors", addFrom("delta.safetensors")),
		"is also":                             convert(t, "model", "delta.safetensors", addFrom("delta.safetensors")),
	} {
		if !errors.Is(err, pipeline.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestASecondInputComesWithItsScales(t *testing.T) {
	t.Chdir(t.TempDir())
	const name = "model.layers.0.self_attn.q_proj.weight"
	delta := matrices{name: {254, -2, 4, 508}}
	delta.write(t, "delta/model.safetensors")
	check(t, os.WriteFile("delta/config.json", []byte(`{"model_type": "llama"}`), 0o666))
	matrices{name: {1, 1, 1, 1}}.write(t, "in.safetensors")

	check(t, convert(t, "delta", "w8a8/", &stages.Quantize{Scheme: "w8a8"}))
	check(t, convert(t, "delta", name+".npy", &stages.Quantize{To: tensor.Int8, Scale: stages.Parameter{Values: []float64{2}}}))
	check(t, convert(t, "w8a8/model.safetensors", "plain.safetensors", &stages.Dequantize{To: tensor.Float32}))

	check(t, convert(t, "in.safetensors", "got.safetensors", addFrom(name+".npy")))
	matrices{name: {255, -1, 5, 255}}.expectIn(t, "got.safetensors") // a scale of 2 clamps 508
	check(t, convert(t, "in.safetensors", "got.safetensors", addFrom("w8a8/model.safetensors")))
	check(t, convert(t, "in.safetensors", "want.safetensors", addFrom("plain.safetensors")))
	if !bytes.Equal(must.Get(os.ReadFile("got.safetensors")), must.Get(os.ReadFile("want.safetensors"))) {
		t.Error("a weights file gave other values than it does when it is dequantized first")
	}

	// The same holds for the parameter of a built-in stage.
	subtract := &stages.Normalize{Mean: stages.Parameter{Path: "mean.npy"}}
	matrices{"m": {6, 6}}.write(t, "m.safetensors")
	check(t, convert(t, "m.safetensors", "mean.npy",
		&stages.Slice{Index: "0, :1"}, &stages.Quantize{To: tensor.Int8, Scale: stages.Parameter{Values: []float64{2}}}))
	check(t, convert(t, "in.safetensors", "got.safetensors", subtract))
	matrices{name: {-5, -5, -5, -5}}.expectIn(t, "got.safetensors")
}

func TestCodesKeepTheirMeaningUnderAnyName(t *testing.T) {
	t.Chdir(t.TempDir())
	const q, k = "layers.0.self_attn.q_proj.weight", "layers.0.self_attn.k_proj.weight"
	matrices{q: {255, -255, 510, -510}, k: {1, 2, 3, 4}}.write(t, "plain/model.safetensors")
	check(t, os.WriteFile("plain/config.json", []byte(`{"model_type": "llama"}`), 0o666))
	quantize := &stages.Quantize{Scheme: "w8a8", Runtime: "transformers"}
	quantize.Only = []string{q}
	check(t, convert(t, "plain", "w8a8/", quantize))
	dequantize := &stages.Dequantize{To: tensor.Float32}

	// w8a8 divides a row's largest magnitude by 127.5, so the scales are 2 and 4, and the codes 127 and -128.
	check(t, convert(t, "w8a8", "renamed.safetensors", &stages.Rename{From: "weight$", To: new("kernel")}))
	check(t, convert(t, "renamed.safetensors", "back.safetensors", dequantize))
	matrices{"layers.0.self_attn.q_proj.kernel": {254, -256, 508, -512}, "layers.0.self_attn.k_proj.kernel": {1, 2, 3, 4}}.expectIn(t, "back.safetensors")

	// Only the last name counts.
	check(t, convert(t, "w8a8", "twice/", &stages.Rename{From: "weight$", To: new("tmp")}, &stages.Rename{From: "tmp$", To: new("weight")}))
	check(t, convert(t, "twice", "twice.safetensors", dequantize))
	matrices{q: {254, -256, 508, -512}, k: {1, 2, 3, 4}}.expectIn(t, "twice.safetensors")

	takeCodes := stages.AllTensors("take", func(step *stages.Step, _ []*stages.Tensor) ([]*stages.Tensor, error) {
		return []*stages.Tensor{must.Get(must.Get(step.Open("w8a8/model.safetensors")).Tensor(q))}, nil
	})
	for want, err := range map[string]error{
		"no model loader knows": convert(t, "w8a8", "out/", &stages.Rename{From: "weight$", To: new("kernel")}),
		"the config says that it is not quantized": restructure(t, "w8a8",
			&stages.Rename{From: "k_proj", To: new("v_proj")}, &stages.Rename{From: "q_proj", To: new("k_proj")}),
		"codes from another file": restructure(t, "plain", takeCodes),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestColumnsWithDifferentRowsAreNotCombined(t *testing.T) {
	t.Chdir(t.TempDir())
	writeTable(t, "in.arrows")
	double := stages.AllTensors("double", func(_ *stages.Step, all []*stages.Tensor) ([]*stages.Tensor, error) {
		y := all[0].Copy()
		return append(all, y), y.Rename("y")
	})
	mix := stages.AllTensors("mix", func(_ *stages.Step, all []*stages.Tensor) ([]*stages.Tensor, error) {
		return all, errors.Join(all[0].Pick(0, tensor.Range{Start: 3, Step: -1, Count: 4}), all[1].MapWith(all[0], add))
	})
	if err := convert(t, "in.arrows", "out.arrows", double, mix); err == nil || !strings.Contains(err.Error(), "hold different rows") {
		t.Errorf("got %v", err)
	}
}

// A run never resumes past a caller's stage, whose code may have changed. But the shards of a cluster run compare
// the same digest of their inputs, so they show that it covers the second input.
func TestASecondInputCountsInTheDigest(t *testing.T) {
	t.Chdir(t.TempDir())
	matrices{"a": make([]float32, 1<<20)}.write(t, "in.safetensors")
	for _, changes := range []bool{false, true} {
		p := job("in.safetensors", fmt.Sprint(changes, "/out.safetensors"), addFrom("delta.safetensors"))
		matrices{"a": {1, 2}}.write(t, "delta.safetensors")
		for index := range 2 {
			if changes && index == 1 {
				matrices{"a": {3, 4}, "b": {5, 6}}.write(t, "delta.safetensors")
			}
			_, err := p.Run(t.Context(), pipeline.Options{NoSync: true, Shard: pipeline.Shard{Index: index, Count: 2}})
			check(t, err)
		}
		if _, err := p.Finish(t.Context(), pipeline.Options{NoSync: true}); (err != nil) != changes {
			t.Errorf("second input changed: %v; finishing gave %v", changes, err)
		}
	}
}

func TestAStageThatFusesTensorsAcrossWeightsFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	writeModel(t)
	check(t, restructure(t, "model", fuse()))
	matrices{"a.weight": {1, 2}, "qk.weight": {3, 4, 5, 6, 7, 8}}.expectIn(t, "out/model-00001-of-00002.safetensors")
	matrices{"z.weight": {9, 10}}.expectIn(t, "out/model-00002-of-00002.safetensors")
	index, err := os.ReadFile("out/model.safetensors.index.json")
	check(t, err)
	if text := string(index); !strings.Contains(text, `"qk.weight": "model-00001`) || strings.Contains(text, `"k.weight"`) {
		t.Errorf("the index is %s", text)
	}
}

func TestAStageThatAddsTensors(t *testing.T) {
	t.Chdir(t.TempDir())
	writeModel(t)
	matrices{"new.weight": {127, 0}}.write(t, "extra.safetensors")
	more := stages.AllTensors("more", func(step *stages.Step, tensors []*stages.Tensor) ([]*stages.Tensor, error) {
		second, err := step.Open("extra.safetensors")
		if err != nil {
			return nil, err
		}
		extra, err := second.Tensor(second.Names()[0])
		double := tensors[0].Copy()
		return append(tensors, extra, double), errors.Join(err, double.MapWith(tensors[0], add), double.Rename("double.weight"))
	})
	check(t, restructure(t, "model", more))
	matrices{"a.weight": {1, 2}, "double.weight": {2, 4}, "q.weight": {3, 4}}.expectIn(t, "out/model-00001-of-00002.safetensors")
	matrices{"k.weight": {5, 6, 7, 8}, "z.weight": {9, 10}, "new.weight": {127, 0}}.expectIn(t,
		"out/model-00002-of-00002.safetensors")

	// Both results need the scales that quantize measures.
	large := slices.Repeat([]float32{127, -3}, 1<<19)
	matrices{"w": large}.write(t, "large.safetensors")
	check(t, convert(t, "large.safetensors", "codes.safetensors", &stages.Quantize{To: tensor.Int8}, more))
	check(t, convert(t, "codes.safetensors", "values.safetensors", &stages.Dequantize{}))
	doubled := slices.Repeat([]float32{254, -6}, 1<<19)
	matrices{"w": large, "double.weight": doubled, "new.weight": {127, 0}}.expectIn(t, "values.safetensors")

	twice := stages.AllTensors("twice", func(_ *stages.Step, tensors []*stages.Tensor) ([]*stages.Tensor, error) {
		return append(tensors, tensors[0].Copy()), nil
	})
	err := convert(t, "model", "twice/", twice)
	if err == nil || !strings.Contains(err.Error(), `two tensors would be named "a.weight"`) {
		t.Errorf("got %v", err)
	}
}

func TestMapWithPairsTheElementsInAnyLayout(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, rows := range []int{1, 3, 37, 300_001} {
		x := make([]float32, 2*rows)
		want := make([]float32, 2*rows)
		for i := range x {
			x[i] = float32(i)
			want[i%2*rows+i/2] = float32(2*i + i%2 + i/2*2) // x + x + x[:1] + x[:, :1], transposed
		}
		sum := stages.EachTensor("sum", func(_ *stages.Step, t *stages.Tensor) error {
			same, row, column := t.Copy(), t.Copy(), t.Copy()
			return errors.Join(
				row.Pick(0, tensor.All(1)), column.Pick(1, tensor.All(1)), row.Transpose(), column.Reshape(-1), t.Transpose(),
				t.MapWith(row, add), t.MapWith(column, add), same.Transpose(), t.MapWith(same, add))
		})
		matrices{"x": x}.write(t, "in.safetensors")
		check(t, convert(t, "in.safetensors", "out.safetensors", sum))
		matrices{"x": want}.expectIn(t, "out.safetensors")
	}
}

func writeTable(t *testing.T, path string) {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "text", Type: arrow.BinaryTypes.String},
		{Name: "x", Type: arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32)},
	}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[
		{"id": 0, "text": "a", "x": [0, 1]}, {"id": 1, "text": "b", "x": [2, 3]},
		{"id": 2, "text": "c", "x": [4, 5]}, {"id": 3, "text": "d", "x": [6, 7]}]`))
	check(t, err)
	file, err := os.Create(path)
	check(t, err)
	writer := ipc.NewWriter(file, ipc.WithSchema(schema))
	check(t, errors.Join(writer.Write(batch), writer.Close(), file.Close()))
}

// rowsOf gives a table's rows as JSON.
func rowsOf(t *testing.T, path string) (text string) {
	file, err := os.Open(path)
	check(t, err)
	reader, err := ipc.NewReader(file)
	check(t, err)
	for reader.Next() {
		rows, err := json.Marshal(reader.RecordBatch())
		check(t, err)
		text += string(rows)
	}
	check(t, errors.Join(reader.Err(), file.Close()))
	return text
}

func TestOtherColumnsFollowACallersStage(t *testing.T) {
	t.Chdir(t.TempDir())
	writeTable(t, "in.arrows")
	each := func(change func(x *stages.Tensor) error) stages.Stage {
		return stages.EachTensor("mine", func(_ *stages.Step, x *stages.Tensor) error { return change(x) })
	}
	backwards := tensor.Range{Start: 3, Step: -1, Count: 4}
	const mixed = `after mine, axis 0 no longer runs over the rows of column`
	for _, c := range []struct {
		stage stages.Stage
		want  string
	}{
		{each(func(x *stages.Tensor) error {
			return errors.Join(x.Pick(0, backwards), x.Pick(0, tensor.Range{Step: 2, Count: 2}))
		}), `[{"id":3,"text":"d","x":[6,7]},{"id":1,"text":"b","x":[2,3]}]`},
		{each(func(x *stages.Tensor) error {
			return errors.Join(x.Reshape(4, 1, 2), x.Transpose(0, 2, 1), x.Pick(0, tensor.All(1)), x.Reshape(1, 2))
		}), `[{"id":0,"text":"a","x":[0,1]}]`},
		{stages.AllTensors("mine", func(_ *stages.Step, tensors []*stages.Tensor) ([]*stages.Tensor, error) {
			y := tensors[0].Copy()
			return append(tensors, y), errors.Join(y.Rename("y"), y.Pick(0, tensor.Range{Start: 2, Count: 1}))
		}), "both picks rows and adds columns"},
		{stages.AllTensors("mine", func(step *stages.Step, tensors []*stages.Tensor) ([]*stages.Tensor, error) {
			y := must.Get(must.Get(step.Open("in.arrows")).Tensor("x"))
			return []*stages.Tensor{y}, errors.Join(tensors[0].Pick(0, backwards), y.Pick(0, backwards))
		}), "both picks rows and adds columns"},
		{stages.AllTensors("mine", func(_ *stages.Step, tensors []*stages.Tensor) ([]*stages.Tensor, error) {
			y := tensors[0].Copy()
			return append(tensors, y), y.Rename("y")
		}), `{"id":2,"text":"c","x":[4,5],"y":[4,5]}`},
		{stages.AllTensors("mine", func(_ *stages.Step, tensors []*stages.Tensor) ([]*stages.Tensor, error) {
			return tensors, tensors[0].Pick(0, tensor.Range{Start: 2, Count: 1})
		}), `[{"id":2,"text":"c","x":[4,5]}]`},
		{each(func(x *stages.Tensor) error { return x.Transpose() }), mixed},
		{each(func(x *stages.Tensor) error { return x.Reshape(2, 4) }), mixed},
		{stages.AllTensors("mine", func(_ *stages.Step, tensors []*stages.Tensor) ([]*stages.Tensor, error) {
			joined, err := stages.Concat(tensors[0], tensors[0])
			return []*stages.Tensor{joined}, err
		}), mixed},
		{each(func(x *stages.Tensor) error { return x.Pick(1, backwards) }), "4 indices from 3 in steps of -1 do not fit axis 1"},
	} {
		var got string
		if err := convert(t, "in.arrows", "out.arrows", c.stage); err != nil {
			got = err.Error()
		} else {
			got = rowsOf(t, "out.arrows")
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestAnOutputThatCannotHoldTheResultsIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	writeModel(t)
	writeTable(t, "in.arrows")
	matrices{"a": {1, 2}}.write(t, "in.safetensors")
	none := stages.AllTensors("none", func(*stages.Step, []*stages.Tensor) ([]*stages.Tensor, error) { return nil, nil })
	more := stages.AllTensors("more", func(step *stages.Step, tensors []*stages.Tensor) ([]*stages.Tensor, error) {
		second, err := step.Open("in.safetensors")
		if err != nil {
			return nil, err
		}
		extra, err := second.Tensor("a")
		return append(tensors, extra), errors.Join(err, extra.Rename("b"))
	})
	for _, c := range []struct {
		input, output string
		stage         stages.Stage
	}{
		{"model", "out/", none}, {"in.safetensors", "out.npy", none}, {"in.safetensors", "out.fvecs", none},
		{"in.safetensors", "out.npy", more}, {"in.arrows", "out.arrows", more},
	} {
		if err := convert(t, c.input, c.output, c.stage); !errors.Is(err, pipeline.ErrInvalid) {
			t.Errorf("%s from %s to %s gave %v", c.stage.Name(), c.input, c.output, err)
		}
	}
	check(t, convert(t, "in.arrows", "out.arrows", none))
	if rows := rowsOf(t, "out.arrows"); !strings.HasPrefix(rows, `[{"id":0,"text":"a"},`) {
		t.Errorf("the table without its tensors is %s", rows)
	}
}

func TestATensorCanBeReadTwice(t *testing.T) {
	t.Chdir(t.TempDir())
	x := make([]float32, 6<<20)
	doubled := make([]float32, len(x))
	for i := range x {
		x[i] = float32(i % 1000)
		doubled[i] = 2 * x[i]
	}
	matrices{"x": x}.write(t, "in.safetensors")
	check(t, convert(t, "in.safetensors", "in.npz"))
	double := stages.AllTensors("double", func(_ *stages.Step, tensors []*stages.Tensor) ([]*stages.Tensor, error) {
		y := tensors[0].Copy()
		return append(tensors, y), errors.Join(y.MapWith(y, add), y.Rename("y"))
	})
	want := matrices{"x": x, "y": doubled}

	check(t, convert(t, "in.npz", "checksummed.safetensors", double))
	want.expectIn(t, "checksummed.safetensors")

	data, err := os.ReadFile("in.safetensors")
	check(t, err)
	piped := job("-", "piped.safetensors", double)
	piped.Input.Reader = bytes.NewBuffer(data)
	_, err = piped.Run(t.Context(), pipeline.Options{NoSync: true})
	check(t, err)
	want.expectIn(t, "piped.safetensors")

	// One tensor reads the pipe forwards and backwards, and two tensors read one compressed tensor of a second input.
	mirror := stages.EachTensor("mirror", func(_ *stages.Step, x *stages.Tensor) error {
		rows, flipped := x.Shape()[0], x.Copy()
		backwards := tensor.Range{Start: rows - 1, Step: -1, Count: rows}
		return errors.Join(flipped.Pick(0, backwards), flipped.MapWith(flipped, add), flipped.Pick(0, backwards),
			x.MapWith(flipped, func(dst, _, y []float32) { copy(dst, y) }))
	})
	piped = job("-", "mirrored.safetensors", mirror)
	piped.Input.Reader = bytes.NewBuffer(data)
	_, err = piped.Run(t.Context(), pipeline.Options{NoSync: true})
	check(t, err)
	matrices{"x": doubled}.expectIn(t, "mirrored.safetensors")

	compress := job("in.safetensors", "deflated.npz")
	compress.Output.Compression = "deflate"
	_, err = compress.Run(t.Context(), pipeline.Options{NoSync: true})
	check(t, err)
	matrices{"a": x, "b": x}.write(t, "two.safetensors")
	check(t, convert(t, "two.safetensors", "sums.safetensors", stages.EachTensor("add", func(step *stages.Step, t *stages.Tensor) error {
		second, err := step.Open("deflated.npz")
		if err != nil {
			return err
		}
		other, err := second.Tensor("x")
		return errors.Join(err, t.MapWith(other, add))
	})))
	matrices{"a": doubled, "b": doubled}.expectIn(t, "sums.safetensors")

	shared := job("in.safetensors", "shared.safetensors", double)
	for index := range 3 {
		_, err = shared.Run(t.Context(), pipeline.Options{NoSync: true, Shard: pipeline.Shard{Index: index, Count: 3}})
		check(t, err)
	}
	_, err = shared.Finish(t.Context(), pipeline.Options{NoSync: true})
	check(t, err)
	want.expectIn(t, "shared.safetensors")

	forecast, err := shared.Plan(t.Context(), pipeline.Options{})
	check(t, err)
	if tensors := forecast.Files[0].Tensors; len(tensors) != 2 || tensors[1].States[0].Name != "y" {
		t.Errorf("the plan lists %+v", tensors)
	}
}
