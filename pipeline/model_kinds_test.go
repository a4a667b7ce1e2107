package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

const (
	unetConfig  = `{"_class_name": "UNet2DModel"}`
	denseConfig = `{"in_features": 2, "out_features": 1}`
	bertConfig  = `{"model_type": "bert", "dtype": "float32"}`
	unetFile    = "unet/diffusion_pytorch_model.safetensors"
)

// pair is a float32 tensor of 1 and 2, and halfPair the same in float16.
func pair(name string) weights { return weights{name: floatWeight([]float32{1, 2}, 1, 2)} }

var halfPair = []byte{0x00, 0x3c, 0x00, 0x40}

func (w workshop) putTexts(folder string, texts map[string]string) {
	for name, text := range texts {
		w.put(folder+"/"+name, []byte(text))
	}
}

// putShards writes an index, and a shard of one tensor for each name.
func (w workshop) putShards(index string, shards ...string) {
	var entries []string
	for i, shard := range shards {
		name := fmt.Sprintf("layer%d.weight", i)
		w.putWeights(path.Dir(index)+"/"+shard, pair(name))
		entries = append(entries, fmt.Sprintf("%q: %q", name, shard))
	}
	w.put(index, []byte(`{"weight_map": {`+strings.Join(entries, ", ")+`}}`))
}

func (w workshop) putPipeline(folder string) {
	w.putTexts(folder, map[string]string{
		"model_index.json": `{"_class_name": "Any", "unet": ["diffusers", "UNet2DModel"], "vae": ["diffusers", "AutoencoderKL"],
			"text_encoder": ["transformers", "BertModel"], "tokenizer": ["transformers", "Any"], "safety_checker": [null, null]}`,
		"unet/config.json":                unetConfig,
		"vae/config.json":                 unetConfig,
		"text_encoder/config.json":        bertConfig,
		"tokenizer/vocab.json":            "words",
		"scheduler/scheduler_config.json": "{}",
	})
	w.putWeights(folder+"/"+unetFile, weights{"a.weight": floatWeight(make([]float32, 300), 2, 150), "b.weight": pair("b")["b"]})
	w.putWeights(folder+"/unet/diffusion_pytorch_model.fp16.safetensors", pair("a.weight"))
	w.putWeights(folder+"/text_encoder/model.safetensors", pair("a.weight"))
	w.putWeights(folder+"/whole-v1.5.safetensors", pair("a.weight"))
	w.putShards(folder+"/vae/diffusion_pytorch_model.safetensors.index.json",
		"diffusion_pytorch_model-00001-of-00002.safetensors", "diffusion_pytorch_model-00002-of-00002.safetensors")
}

func (w workshop) putSentenceModel(folder string) {
	w.putTexts(folder, map[string]string{
		"modules.json": `[{"path": "", "type": "Transformer"}, {"path": "1_Pooling", "type": "Pooling"},
			{"path": "2_Dense", "type": "Dense"}, {"path": "3_Normalize", "type": "Normalize"}]`,
		"config.json":           bertConfig,
		"1_Pooling/config.json": "{}",
		"2_Dense/config.json":   denseConfig,
	})
	w.putWeights(folder+"/model.safetensors", pair("encoder.layer.0.output.dense.weight"))
	w.putWeights(folder+"/2_Dense/model.safetensors", pair("linear.weight"))
}

func (w workshop) putAdapter(folder string) {
	w.put(folder+"/adapter_config.json", []byte(`{"peft_type": "LORA"}`))
	w.putWeights(folder+"/adapter_model.safetensors", pair("q.lora_A.weight"))
}

// putKinds writes a folder of each kind, and returns their names.
func (w workshop) putKinds() []string {
	w.putPipeline("pipeline")
	w.putSentenceModel("sentence")
	for _, folder := range []string{"adapter", "adapter/other", "named/first", "named/second"} {
		w.putAdapter(folder)
	}
	w.put("named/README.md", []byte("text"))
	w.put("variant/config.json", []byte(bertConfig))
	w.putShards("variant/model.safetensors.index.bf16.json", "model.bf16-00001-of-00001.safetensors")
	w.put("legacy/config.json", []byte(unetConfig))
	w.putShards("legacy/diffusion_pytorch_model.safetensors.bf16.index.json", "diffusion_pytorch_model-00001-of-00001.bf16.safetensors")
	return []string{"pipeline", "pipeline/unet", "pipeline/vae", "sentence", "adapter", "named", "variant", "legacy"}
}

func (w workshop) namesIn(folder string) []string { return slices.Sorted(maps.Keys(w.files(folder))) }

func (w workshop) hasNames(folder string, want []string) {
	w.Helper()
	if got := w.namesIn(folder); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		w.Fatalf("%s holds %q, want %q", folder, got, want)
	}
}

// The folders go to one output in turn, so each also replaces a folder of another kind.
func TestEachKindOfFolderKeepsItsFiles(t *testing.T) {
	w := newWorkshop(t)
	for _, folder := range w.putKinds() {
		w.run(w.pipeline(folder, "out/", toHalf()), Options{})
		w.hasNames("out", w.namesIn(folder))
		before := w.files(folder)
		for name, data := range w.files("out") {
			switch text := string(data); {
			case path.Ext(name) == ".safetensors":
				if strings.Contains(text, "F32") || !strings.Contains(text, string(halfPair)) {
					t.Errorf("%s of %s is not in float16", name, folder)
				}
			case string(before[name]) == bertConfig:
				w.hasConfig(path.Join("out", path.Dir(name)), `"dtype":"float16"`)
			case !strings.Contains(name, ".index") && text != string(before[name]):
				t.Errorf("%s of %s has become %s", name, folder, text)
			}
		}
	}
}

func TestOnlyTwinsOfTheWeightsAreLeftOut(t *testing.T) {
	w := newWorkshop(t)
	w.putPipeline("in")
	for _, name := range []string{"learned_embeds.bin", "other.ckpt", "extra/face_detector.onnx", "eval/scores.h5"} {
		w.put("in/"+name, []byte("kept"))
	}
	want := w.namesIn("in")
	for _, name := range []string{
		"whole-v1.5.ckpt", "unet/diffusion_pytorch_model.bin", "unet/diffusion_pytorch_model.non_ema.bin", "unet/model.onnx",
		"unet/openvino_model.xml", "unet/openvino_model.bin", "vae/diffusion_flax_model.msgpack", "text_encoder/pytorch_model.bin.index.json",
		"vae_decoder/model.onnx", "vae_decoder/config.json",
		"vae/diffusion_pytorch_model.safetensors",       // diffusers prefers the index
		"text_encoder/model-00001-of-00009.safetensors", // of an earlier save
	} {
		w.put("in/"+name, []byte("twin"))
	}
	w.put("in/vae/diffusion_pytorch_model.safetensors.index.fp16.json", []byte(`{"weight_map": {"a": "not-downloaded.safetensors"}}`))
	result := w.run(w.pipeline("in", "out/", toHalf()), Options{})
	w.hasNames("out", want)
	if len(result.Notices) != 2 {
		t.Errorf("the notices are %q, want one for the files left out and one for those copied", result.Notices)
	}
}

func TestGlobsNeedMatchInOneSetOnly(t *testing.T) {
	w := newWorkshop(t)
	w.putSentenceModel("in")
	w.run(w.pipeline("in", "out/", &stages.Cast{To: tensor.Float16, Scope: stages.Scope{Only: []string{"linear.*"}}}), Options{})
	w.holdsModel("out/2_Dense", weights{"linear.weight": rawWeight("F16", halfPair, 1, 2)})
	w.hasConfig("out", `"dtype":"float32"`)

	w.run(w.pipeline("in", "out/", &stages.Cast{To: tensor.Float16, Scope: stages.Scope{Skip: []string{"linear.*"}}}), Options{})
	w.holdsModel("out/2_Dense", pair("linear.weight"))
	w.hasConfig("out", `"dtype":"float16"`)
}

func TestSplitNamesShardsAsTheLoadersDo(t *testing.T) {
	w := newWorkshop(t)
	w.put("in/config.json", []byte(unetConfig))
	two := weights{"a": floatWeight(make([]float32, 300), 300), "b": floatWeight(make([]float32, 300), 300)}
	w.putWeights("in/diffusion_pytorch_model.safetensors", two)
	w.putWeights("in/diffusion_pytorch_model.fp16.safetensors", two)
	p := w.pipeline("in", "out/")
	p.Output.Split.Bytes = 2000
	w.run(p, Options{})
	w.hasNames("out", []string{
		"config.json", "diffusion_pytorch_model.safetensors.index.json", "diffusion_pytorch_model.safetensors.index.fp16.json",
		"diffusion_pytorch_model-00001-of-00002.safetensors", "diffusion_pytorch_model-00002-of-00002.safetensors",
		"diffusion_pytorch_model.fp16-00001-of-00002.safetensors", "diffusion_pytorch_model.fp16-00002-of-00002.safetensors",
	})
	w.run(w.pipeline("in", "out/"), Options{})
	w.hasNames("out", w.namesIn("in"))
}

func TestFoldersOfOtherKindsThatThePlanRefuses(t *testing.T) {
	w := newWorkshop(t)
	w.putKinds()
	for _, folder := range []string{"pickle", "onnx", "unindexed", "parent/sd"} {
		w.putPipeline(folder)
	}
	w.ok(os.Rename(w.path("pickle/text_encoder/model.safetensors"), w.path("pickle/text_encoder/pytorch_model.bin")))
	w.ok(os.Rename(w.path("onnx/text_encoder/model.safetensors"), w.path("onnx/text_encoder/model.onnx")))
	w.ok(os.Remove(w.path("unindexed/vae/diffusion_pytorch_model.safetensors.index.json")))
	w.putPipeline("partial")
	w.ok(os.Remove(w.path("partial/vae/diffusion_pytorch_model-00002-of-00002.safetensors")))
	w.putAdapter("old")
	w.putTexts("old", map[string]string{"other/adapter_config.json": "{}", "other/adapter_model.bin": "PK"})
	w.putSentenceModel("damaged")
	w.put("damaged/modules.json", []byte("[{"))
	w.putAdapter("large")
	w.putWeights("large/adapter_model.safetensors", weights{"a": floatWeight(make([]float32, 300_000), 300_000), "b": pair("b")["b"]})

	split := w.pipeline("large", "out/")
	split.Output.Split.Bytes = 1000
	some := w.pipeline("pipeline", "out/")
	some.Input.Tensors = []string{"layer*"}
	nowhere := &stages.Cast{To: tensor.Float16, Scope: stages.Scope{Only: []string{"nowhere"}}}
	for want, p := range map[string]*Pipeline{
		"text_encoder/pytorch_model.bin: it does not start as":                    w.pipeline("pickle", "out/"),
		"other/adapter_model.bin: it does not start as":                           w.pipeline("old", "out/"),
		"text_encoder/model.onnx: the model needs these weights":                  w.pipeline("onnx", "out/"),
		"shards but no diffusion_pytorch_model.safetensors.index.json":            w.pipeline("unindexed", "out/"),
		`00002-of-00002.safetensors", which is missing`:                           w.pipeline("partial", "out/"),
		"modules.json: the file is damaged":                                       w.pipeline("damaged", "out/"),
		"sd/: this is a model":                                                    w.pipeline("parent", "out/"),
		"text_encoder/ as the input":                                              w.pipeline("pipeline", "out/", byScheme("w8a8")),
		"this folder to --lora":                                                   w.pipeline("adapter", "out/", byScheme("w8a8")),
		"no model loader knows":                                                   w.pipeline("adapter", "out/", inGroups(tensor.Int8, 2)),
		"2 sets of weights, and the output is one file":                           w.pipeline("sentence", "out.safetensors"),
		"is a component of the input":                                             w.pipeline("sentence", "sentence/2_Dense/"),
		`"nowhere"`:                                                               w.pipeline("pipeline", "out/", nowhere),
		"from one file, and no shards; give a size of at least 2MB":               split,
		"whole-v1.5.safetensors: tensors or exclude leaves none of these weights": some,
	} {
		if _, err := p.Plan(t.Context(), Options{Threads: 1}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAPipelineLeavesTheUsersFilesAlone(t *testing.T) {
	w := newWorkshop(t)
	w.putKinds()
	mine := []string{"notes.txt", "unet/notes.txt", "loras/mine.safetensors"}
	for _, name := range mine {
		w.put("out/"+name, []byte("mine"))
	}
	for _, folder := range []string{"pipeline", "sentence", "pipeline"} {
		w.run(w.pipeline(folder, "out/"), Options{})
		w.hasNames("out", append(w.namesIn(folder), mine...))
	}

	for _, name := range []string{"vae/diffusion_pytorch_model.fp16.safetensors", "tokenizer/added_tokens.json", "unet/config.json"} {
		w.put("out/"+name, []byte("mine"))
		if _, err := w.pipeline("pipeline", "out/").Plan(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("with the user's %s, got %v", name, err)
		}
		w.ok(os.Remove(w.path("out/" + name)))
	}
}

func TestAFailedCommitLeavesTheEarlierPipeline(t *testing.T) {
	w := newWorkshop(t)
	w.putPipeline("in")
	w.run(w.pipeline("in", "out/"), Options{})
	before := w.files("out")
	_, err := w.pipeline("in", "out/", toHalf()).Run(t.Context(), Options{NoSync: true, fault: func(op, path string) error {
		if op != "rename" || !strings.HasSuffix(path, "00002-of-00002.safetensors") {
			return nil
		}
		now := w.files("out")
		for _, name := range []string{unetFile, "text_encoder/model.safetensors", "vae/diffusion_pytorch_model.safetensors.index.json"} {
			if string(now[name]) == string(before[name]) {
				t.Errorf("the earlier %s is there while new weights are published", name)
			}
		}
		return errors.New("broken")
	}})
	if err == nil {
		t.Fatal("the run succeeded")
	}
	w.same(w.files("out"), before)
}

func TestFaultsInAFolderOfSeveralSets(t *testing.T) {
	y := newYard(t)
	workshop(y).putSentenceModel("in")
	p := Pipeline{Input: from("in"), Output: Output{Path: "out/"}, Stages: []stages.Stage{toHalf()}}
	y.failEach(trial{Pipeline: p, earlier: []stages.Stage{}, options: Options{NoSync: true}})
}

func TestOverlappingRunsOfTwoKinds(t *testing.T) {
	w := newWorkshop(t)
	w.putKinds()
	jobs := [2]*Pipeline{w.pipeline("pipeline", "out/"), w.pipeline("named", "out/")}
	overlap(t, jobs, *overlaps/10, func() map[string][]byte { return w.files("out") }, func() { w.ok(os.RemoveAll(w.path("out"))) })
}

func TestResumeRedoesAPipelineWhole(t *testing.T) {
	w := newWorkshop(t)
	w.putPipeline("in")
	for i, want := range []int{0, 1, 0, 0, 1} {
		switch i {
		case 2:
			w.put("in/tokenizer/vocab.json", []byte("other words"))
		case 3:
			w.ok(os.Remove(w.path("in/unet/diffusion_pytorch_model.fp16.safetensors")))
		}
		// The output lies in the input, and must not be read as more weights.
		if got := w.run(w.pipeline("in", "in/out/", toHalf()), Options{Resume: true}).Skipped; got != want {
			t.Errorf("run %d skipped %d, want %d", i, got, want)
		}
	}
	if w.files("in/out")["unet/diffusion_pytorch_model.fp16.safetensors"] != nil {
		t.Error("a variant that the input has lost is still there")
	}
}

func TestThePlanShowsEachSetOfWeights(t *testing.T) {
	w := newWorkshop(t)
	w.putSentenceModel("in")
	w.putWeights("in/2_Dense/model.safetensors", weights{"linear.weight": floatWeight([]float32{1}, 1, 1)})
	forecast, err := w.pipeline("in", "out/", toHalf()).Plan(t.Context(), Options{})
	w.ok(err)
	var got []string
	for _, file := range forecast.Files {
		input := strings.TrimPrefix(file.Input, w.dir)
		got = append(got, fmt.Sprintf("%s %s %d", input, file.Tensors[0].States[1].Name, len(file.Outputs)))
	}
	want := []string{"/in/model.safetensors encoder.layer.0.output.dense.weight 5", "/in/2_Dense/model.safetensors linear.weight 1"}
	if !slices.Equal(got, want) {
		t.Errorf("the plan has %q, want %q", got, want)
	}
}

func TestEachSetGoesToAFileOfAnotherFormat(t *testing.T) {
	w := newWorkshop(t)
	w.putPipeline("in")
	p := w.pipeline("in", "out/")
	p.Output.Format = "npz"
	w.run(p, Options{})
	w.hasNames("out", []string{
		"text_encoder/model.npz", "unet/diffusion_pytorch_model.npz", "unet/diffusion_pytorch_model.fp16.npz",
		"vae/diffusion_pytorch_model.npz", "whole-v1.5.npz",
	})
}

func TestADatasetWithAMarkersNameIsNoModel(t *testing.T) {
	w := newWorkshop(t)
	w.putTexts("in", map[string]string{"modules.json": `{"a": 1}`, "model_index.json": `[1]`, "adapter_config.json": "{}", "config.json": "{}"})
	w.putWeights("in/model-a.safetensors", pair("x"))
	w.put("in/sub/x.npy", w.noise(1, 0, 2))
	w.run(w.pipeline("in", "out/", toHalf()), Options{})
	w.hasNames("out", []string{"model-a.safetensors", "sub/x.npy"})
}

func TestShardsShareEachKindOfFolder(t *testing.T) {
	w := newWorkshop(t)
	folders := w.putKinds()
	// Large enough to be cut, and under one name that has other shapes in other sets.
	w.putWeights("pipeline/"+unetFile, weights{"a.weight": floatWeight(slices.Repeat([]float32{1, 2, 3}, 100_000), 300, 1000)})
	for _, folder := range folders {
		w.shardsMatchOneRun(w.pipeline(folder, "out/", toHalf()), 3)
	}
}

func TestEachKindOfFolderInABucket(t *testing.T) {
	b := newBucket(t)
	folders := b.putKinds()
	for name, data := range b.files(".") {
		b.Put(name, data)
	}
	for _, folder := range folders {
		b.matchesDisk(b.pipeline(folder, "out/", toHalf()))
	}

	b.run(inBucket(b.pipeline("pipeline", "out/")), Options{})
	p := b.pipeline("pipeline", "out/", toHalf())
	b.runShards(inBucket(p), 3)
	for _, name := range []string{"model_index.json", "unet/config.json"} {
		if b.objects("out")[name] != nil {
			t.Errorf("%s is there before the finish", name)
		}
	}
	b.ok(b.finish(inBucket(p)))
	b.same(b.objects("out"), b.oneRun(p))
}

func TestTheBudgetCountsAllSetsOfAFolder(t *testing.T) {
	w := newWorkshop(t)
	many := weights{}
	for i := range 2000 {
		many[fmt.Sprint(i)] = floatWeight([]float32{1}, 1)
	}
	p := w.pipeline("in", "out/", toHalf())
	p.Memory = 64 << 20
	for i := range 30 {
		folder := fmt.Sprintf("in/%d", i)
		w.putAdapter(folder)
		w.putWeights(folder+"/adapter_model.safetensors", many)
		if i == 1 {
			_, err := p.Plan(t.Context(), Options{})
			w.ok(err)
		}
	}
	if _, err := p.Plan(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "raise memory") {
		t.Errorf("got %v", err)
	}
}
