package pipeline

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// weight is a tensor of a safetensors file, which these tests write and read without tproc.
type weight struct {
	Dtype   string   `json:"dtype"`
	Shape   []int64  `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
	data    []byte
}

type weights map[string]weight

func floatWeight(values []float32, shape ...int64) weight {
	return weight{Dtype: "F32", Shape: shape, data: tensor.AsBytes(values)}
}

func rawWeight(dtype string, data []byte, shape ...int64) weight {
	return weight{Dtype: dtype, Shape: shape, data: data}
}

func (w workshop) putWeights(name string, all weights) {
	var data []byte
	header := weights{}
	for key, each := range all {
		each.Offsets = [2]int64{int64(len(data)), int64(len(data) + len(each.data))}
		header[key], data = each, append(data, each.data...)
	}
	text, err := json.Marshal(header)
	w.ok(err)
	w.put(name, slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, data))
}

func (w workshop) putModel(folder, config string, files ...weights) {
	index := map[string]string{}
	for i, file := range files {
		name := fmt.Sprintf("model-%05d-of-%05d.safetensors", i+1, len(files))
		w.putWeights(folder+"/"+name, file)
		for key := range file {
			index[key] = name
		}
	}
	text, err := json.Marshal(index)
	w.ok(err)
	w.put(folder+"/model.safetensors.index.json", fmt.Appendf(nil, `{"metadata":{"kept":1},"weight_map":%s}`, text))
	w.put(folder+"/config.json", []byte(config))
	w.put(folder+"/tokenizer.json", []byte("words"))
}

// holdsModel checks the tensors of all the weights files in a folder, and that any index matches them.
func (w workshop) holdsModel(folder string, want weights) {
	w.Helper()
	files, places, size := w.files(folder), map[string]string{}, 0
	for name, file := range files {
		if !strings.HasSuffix(name, ".safetensors") {
			continue
		}
		var header weights
		start := 8 + binary.LittleEndian.Uint64(file)
		w.ok(json.Unmarshal(file[8:start], &header))
		for key, got := range header {
			got.data = file[start:][got.Offsets[0]:got.Offsets[1]]
			expected := want[key]
			if got.Dtype != expected.Dtype || !slices.Equal(got.Shape, expected.Shape) || !bytes.Equal(got.data, expected.data) {
				w.Errorf("%s in %s is %v, want %v", key, name, got, expected)
			}
			places[key], size = name, size+len(got.data)
		}
	}
	if len(places) != len(want) {
		w.Errorf("the tensors are %v, want %d", places, len(want))
	}
	if _, whole := files["model.safetensors"]; !whole {
		var index struct {
			Metadata  map[string]int
			WeightMap map[string]string `json:"weight_map"`
		}
		w.ok(json.Unmarshal(files["model.safetensors.index.json"], &index))
		if !maps.Equal(index.WeightMap, places) || index.Metadata["total_size"] != size {
			w.Errorf("the index is %v, and the weights files hold %v of %d bytes", index, places, size)
		}
	}
}

func (w workshop) hasConfig(folder, want string) {
	w.Helper()
	if got := strings.Join(strings.Fields(string(w.files(folder)["config.json"])), ""); !strings.Contains(got, want) {
		w.Errorf("the config is %s, want %s", got, want)
	}
}

func byScheme(name stages.Scheme) stages.Stage { return &stages.Quantize{Scheme: name} }

// allByScheme is for a model whose architecture is not known.
func allByScheme(name stages.Scheme) stages.Stage {
	return &stages.Quantize{Scheme: name, Scope: stages.Scope{Only: []string{"*"}}}
}

func TestSchemesThereAndBack(t *testing.T) {
	one, embedding := floatWeight([]float32{1}, 1, 1), floatWeight([]float32{1, 2}, 1, 2)
	shapeOf := func(columns int64) weight { return rawWeight("I64", tensor.AsBytes([]int64{1, columns}), 2) }
	// Each row's absmax is the scheme's divisor, so that its scale is 1.
	for _, c := range []struct {
		scheme       stages.Scheme
		values, back []float32
		codes        weights
	}{
		{"fp8-dynamic", []float32{448, -1, 17}, []float32{448, -1, 16},
			weights{"l.weight": rawWeight("F8_E4M3", []byte{0x7e, 0xb8, 0x58}, 1, 3)}},
		{"w8a8", []float32{127.5, -127.5, 2.5}, []float32{127, -128, 2},
			weights{"l.weight": rawWeight("I8", []byte{127, 128, 2}, 1, 3)}},
		{"w8a16", []float32{127.5, -127.5, 2.5, 0, -1}, []float32{127, -128, 2, 0, -1}, weights{
			"l.weight_packed": rawWeight("I32", []byte{255, 0, 130, 128, 127, 0, 0, 0}, 1, 2), "l.weight_shape": shapeOf(5),
		}},
		{"w4a16", slices.Repeat([]float32{7.5, -7.5, 0.5, 1.5}, 32), slices.Repeat([]float32{7, -8, 0, 2}, 32), weights{
			"l.weight_packed": rawWeight("I32", bytes.Repeat([]byte{0x0f, 0xa8}, 32), 1, 16), "l.weight_shape": shapeOf(128),
		}},
	} {
		t.Run(string(c.scheme), func(t *testing.T) {
			w, columns := newWorkshop(t), int64(len(c.values))
			others := weights{"embed_tokens.weight": embedding, "mlp.gate.weight": embedding}
			with := func(more weights) weights {
				maps.Copy(more, others)
				return more
			}
			w.putModel("in", `{"dtype":"float32"}`, weights{"l.weight": floatWeight(c.values, 1, columns)}, others)
			w.run(w.pipeline("in", "codes/", allByScheme(c.scheme)), Options{})
			c.codes["l.weight_scale"] = one
			w.holdsModel("codes", with(c.codes))
			w.hasConfig("codes", `"ignore":["embed_tokens","lm_head","mlp.gate"],"config_groups":{"group_0":{"targets":["l"]`)

			plain := with(weights{"l.weight": floatWeight(c.back, 1, columns)})
			w.run(w.pipeline("codes", "back/", &stages.Dequantize{}), Options{})
			w.holdsModel("back", plain)
			w.hasConfig("back", `{"dtype":"float32"}`)

			// The layout is known without its config, and through a file of another format.
			w.run(w.pipeline("codes", "single.safetensors"), Options{})
			w.run(w.pipeline("single.safetensors", "own.npz"), Options{})
			w.run(w.pipeline("own.npz", "file/model.safetensors", &stages.Dequantize{}), Options{})
			w.holdsModel("file", plain)
		})
	}
}

const blockFP8 = `{"dtype":"bfloat16","quantization_config":{"quant_method":"fp8","weight_block_size":[1,2]}}`

func (w workshop) putBlockFP8(folder string) {
	codes := rawWeight("F8_E4M3", []byte{0x38, 0x40, 0xb8}, 1, 3) // 1, 2, -1
	scales := floatWeight([]float32{3, 5}, 1, 2)
	w.putModel(folder, blockFP8,
		weights{"a.weight": codes, "b.weight": codes},
		weights{"a.weight_scale_inv": scales, "b.weight_scale_inv": scales})
}

func TestCastUsesScalesInAnotherWeightsFile(t *testing.T) {
	w, values := newWorkshop(t), floatWeight([]float32{3, 6, -5}, 1, 3)
	w.putBlockFP8("in")
	w.run(w.pipeline("in/model.safetensors.index.json", "out/", &stages.Cast{To: tensor.Float32}), Options{})
	w.holdsModel("out", weights{"a.weight": values, "b.weight": values})
	w.hasConfig("out", `{"dtype":"float32"}`)

	w.run(w.pipeline("in", "half/", &stages.Cast{To: tensor.Float32, Scope: stages.Scope{Only: []string{"a.*"}}}), Options{})
	w.holdsModel("half", weights{
		"a.weight":           values,
		"b.weight":           rawWeight("F8_E4M3", []byte{0x38, 0x40, 0xb8}, 1, 3),
		"b.weight_scale_inv": floatWeight([]float32{3, 5}, 1, 2),
	})
	w.hasConfig("half", `"modules_to_not_convert":["lm_head","a"]`)
}

func TestMXFP4(t *testing.T) {
	w, want := newWorkshop(t), make([]float32, 0, 64)
	for range 16 {
		want = append(want, 0.5*2, 3*0.25, -6*2, -1*0.25)
	}
	stored := weights{
		"e.down_proj_blocks": rawWeight("U8",
			slices.Concat(bytes.Repeat([]byte{0xf1}, 16), bytes.Repeat([]byte{0xa5}, 16)), 1, 2, 1, 16),
		"e.down_proj_scales": rawWeight("U8", []byte{128, 125}, 1, 2, 1),
	}
	w.putModel("in", `{"quantization_config":{"quant_method":"mxfp4"}}`, stored)
	w.run(w.pipeline("in", "out/", &stages.Dequantize{}), Options{})
	w.holdsModel("out", weights{"e.down_proj": floatWeight(want, 1, 32, 2)})

	w.run(w.pipeline("in", "copy/"), Options{})
	w.holdsModel("copy", stored)

	w.run(w.pipeline("in", "renamed/", &stages.Rename{From: "down", To: new("up")}), Options{})
	w.run(w.pipeline("renamed", "back/", &stages.Dequantize{}), Options{})
	w.holdsModel("back", weights{"e.up_proj": floatWeight(want, 1, 32, 2)})
}

func (w workshop) putPlainModel(folder string) weights {
	a, b := floatWeight(make([]float32, 300), 2, 150), floatWeight([]float32{1, 2}, 1, 2)
	w.putModel(folder, `{}`, weights{"layers.0.a.weight": a}, weights{"b.weight": b})
	return weights{"layers.0.a.weight": a, "b.weight": b}
}

func TestAModelReplacesAnEarlierOne(t *testing.T) {
	w := newWorkshop(t)
	want := w.putPlainModel("in")
	w.put("in/stray.safetensors", []byte("not in the index"))
	for _, split := range []int64{1 << 20, 1000, 1 << 20, 0} {
		p := w.pipeline("in", "out/")
		p.Output.Split.Bytes = split
		w.run(p, Options{})
		w.holdsModel("out", want)
		files := w.files("out")
		_, indexed := files["model.safetensors.index.json"]
		if indexed == (split == 1<<20) || string(files["tokenizer.json"]) != "words" {
			t.Errorf("a split of %d left %q", split, slices.Sorted(maps.Keys(files)))
		}
	}
}

func TestAFailedCommitLeavesTheEarlierModel(t *testing.T) {
	w := newWorkshop(t)
	w.putPlainModel("in")
	w.run(w.pipeline("in", "out/"), Options{})
	before := w.files("out")
	_, err := w.pipeline("in", "out/", toHalf()).Run(t.Context(), Options{NoSync: true, fault: func(op, path string) error {
		if op != "rename" || !strings.HasSuffix(path, "00002-of-00002.safetensors") {
			return nil
		}
		if _, err := os.Stat(w.path("out/model.safetensors.index.json")); err == nil {
			t.Error("the folder has an index while its weights files are replaced")
		}
		return errors.New("broken")
	}})
	if err == nil {
		t.Fatal("the run succeeded")
	}
	w.same(w.files("out"), before)
}

func TestShardsShareAScheme(t *testing.T) {
	w, values := newWorkshop(t), make([]float32, 384*256)
	for i := range values {
		values[i] = float32(i*7919%1009) - 500
	}
	w.putModel("in", `{}`, weights{"a.weight": floatWeight(values, 384, 256)}, weights{"b.weight": floatWeight(values, 256, 384)})
	for _, scheme := range []stages.Scheme{"w4a16", "fp8-block"} {
		w.run(w.pipeline("in", "whole/", allByScheme(scheme)), Options{})
		for i := range 3 {
			w.run(w.pipeline("in", "shared/", allByScheme(scheme)), Options{Shard: Shard{i, 3}})
		}
		_, err := w.pipeline("in", "shared/", allByScheme(scheme)).Finish(t.Context(), Options{NoSync: true})
		w.ok(err)
		w.same(w.files("shared"), w.files("whole"))
	}
}

func TestModelsThatThePlanRefuses(t *testing.T) {
	w := newWorkshop(t)
	for _, folder := range []string{"in", "missing", "lacking", "extra", "unindexed"} {
		w.putPlainModel(folder)
	}
	const second = "/model-00002-of-00002.safetensors"
	w.ok(os.Remove(w.path("missing" + second)))
	w.ok(os.Remove(w.path("unindexed/model.safetensors.index.json")))
	w.putWeights("lacking"+second, weights{})
	w.putWeights("extra"+second, weights{"c": floatWeight([]float32{1}, 1)})
	w.put("pickle/config.json", []byte("{}"))
	w.put("pickle/pytorch_model.bin", []byte("PK"))
	w.putModel("awq", `{"quantization_config":{"quant_method":"awq"}}`, weights{"l.scales": floatWeight([]float32{1}, 1)})
	w.putBlockFP8("fp8")
	some := &stages.Quantize{Scheme: "w8a8", Scope: stages.Scope{Only: []string{"b.*"}}}
	for want, p := range map[string]*Pipeline{
		`shard "model-00002-of-00002.safetensors", which is missing`: w.pipeline("missing", "out/"),
		`tensor "b.weight" in "model-00002-of-00002.safetensors"`:    w.pipeline("lacking", "out/"),
		`holds tensor "c"`:       w.pipeline("extra", "out/"),
		"shards but no":          w.pipeline("unindexed", "out/"),
		"files of torch.save do": w.pipeline("pickle", "out/"),
		"AWQ":                    w.pipeline("awq", "out/", &stages.Dequantize{}),
		`skip: ["layers.*.a.weight", "b.weight"]`:   w.pipeline("in", "out/", allByScheme("w4a16")),
		"apart from its scales":                     w.pipeline("fp8/*.safetensors", "out/", toHalf()),
		"no model loader knows":                     w.pipeline("in", "out/", inGroups(tensor.Int8, 2)),
		"a layout that no model loader":             w.pipeline("fp8", "out/", &stages.Transpose{}),
		"dequantize first, and quantize once":       w.pipeline("fp8", "out/", some),
		"does not make a GGUF model":                w.pipeline("in", "out.gguf"),
		"convert_hf_to_gguf.py":                     w.pipeline("in", "out/", byScheme("q8_0")),
		"is also the input, and an input is never ": w.pipeline("in", "in/"),
	} {
		if _, err := p.Plan(t.Context(), Options{Threads: 1}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestModelInAHubCache(t *testing.T) {
	w := newWorkshop(t)
	want := w.putPlainModel("blobs")
	w.ok(os.MkdirAll(w.path("snapshots/main"), 0o777))
	for name := range w.files("blobs") {
		if err := os.Symlink("../../blobs/"+name, w.path("snapshots/main/"+name)); err != nil {
			t.Skip(err)
		}
	}
	p := w.pipeline("snapshots/main", "out/")
	p.Input.Paths = append(p.Input.Paths, "blobs")
	w.run(p, Options{})
	w.holdsModel("out/main", want)
	w.same(w.files("out/main"), w.files("out/blobs"))
}

func TestModelInABucket(t *testing.T) {
	b := newBucket(t)
	b.putBlockFP8("in")
	for name, data := range b.files("in") {
		b.Put("in/"+name, data)
	}
	whole := b.pipeline("in", "out/")
	whole.Output.Split.Bytes = 1 << 30
	b.matchesDisk(whole)
	b.matchesDisk(b.pipeline("in", "out/", allByScheme("w8a16")))
	b.matchesDisk(b.pipeline("out/", "back/", &stages.Dequantize{}))
}

func TestResumeSkipsAModel(t *testing.T) {
	w := newWorkshop(t)
	w.putPlainModel("in")
	for i, want := range []int{0, 1, 0} {
		if i == 2 {
			w.put("in/tokenizer.json", []byte("other words"))
		}
		if got := w.run(w.pipeline("in", "out/", toHalf()), Options{Resume: true}).Skipped; got != want {
			t.Errorf("run %d skipped %d, want %d", i, got, want)
		}
	}
}
