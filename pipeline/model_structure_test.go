package pipeline

import (
	"os"
	"strings"
	"testing"

	"github.com/tproc/tproc/stages"
)

// These tests are of folders whose tensors would not be those that their config calls for.

const llamaConfig = `{"model_type":"llama","architectures":["LlamaForCausalLM"],"tie_word_embeddings":false}`

func removing(pattern string) stages.Stage { return &stages.Rename{From: pattern, To: new("")} }

func TestTheNamesOfAWrappedModel(t *testing.T) {
	const layer = "layers.0.mlp.up_proj.weight"
	for _, c := range []struct {
		prefix, advice string
		renames        []stages.Stage
	}{
		{"module.model.", `put --rename '{from: ^module\., to: ""}' first`, []stages.Stage{removing(`^module\.`)}},
		{"model._orig_mod.", `put --rename '{from: _orig_mod\., to: ""}' first`, []stages.Stage{removing(`_orig_mod\.`)}},
		{"_orig_mod.module.model.", `_orig_mod\., to: ""}' --rename '{from: ^module`, []stages.Stage{removing(`_orig_mod\.`), removing(`^module\.`)}},
	} {
		w := newWorkshop(t)
		w.putModel("in", llamaConfig, pair(c.prefix+layer))
		_ = w.failsWith(w.pipeline("in", "out/"), c.advice)
		_ = w.failsWith(w.pipeline("in", "out/", byScheme("w8a16")), c.advice)
		w.run(w.pipeline("in", "out/", c.renames...), Options{})
		w.holdsModel("out", pair("model."+layer))
		w.run(withConfig(w.pipeline("in", "out/"), "{}"), Options{})
	}
}

func TestPicklesWithAPrefix(t *testing.T) {
	w := newWorkshop(t)
	w.putCheckpoints()
	for _, prefix := range []string{"module.", "outer."} {
		p := w.pipeline("bin", "out/", &stages.Rename{From: "^", To: &prefix})
		_ = w.failsWith(p, `--rename '{from: ^`+strings.TrimSuffix(prefix, ".")+`\., to: ""}'`)
	}
	_ = w.failsWith(w.pipeline("dcp", "out/", byScheme("w8a16")), `add --tensors 'model.*' --rename`)

	unanchored := w.unwrapping("out/")
	unanchored.Stages = []stages.Stage{removing(`model\.`)}
	_ = w.failsWith(unanchored, `would lack the prefix "model."`)
	_ = w.failsWith(withConfig(unanchored, `{"use_cache":true}`), `would lack the prefix "model."`)
	unanchored.Input.Exclude = []string{"*.lm_head.*"}
	w.run(unanchored, Options{})
}

func TestTheLabelsOfAClassifier(t *testing.T) {
	w := newWorkshop(t)
	w.putModel("in", `{"id2label":{"0":"a","1":"b","2":"c"},"label2id":{"a":0,"b":1,"c":2}}`, weights{"classifier.weight": threeRow})
	for settings, want := range map[string]string{
		`{"num_labels":1}`:       `{"num_labels":1}`,
		`{"id2label":{"0":"x"}}`: `{"id2label":{"0":"x"},"label2id":{"x":0}}`,
	} {
		w.run(withConfig(w.pipeline("in", "out/", &stages.Slice{Index: ":1"}), settings), Options{})
		w.hasConfig("out", want)
		_ = w.failsWith(withConfig(w.pipeline("in", "out/"), settings), "would have 3 rows, and the config 1 labels")
	}
	w.run(withConfig(w.pipeline("in", "out/"), `{"num_labels":3}`), Options{})
	w.hasConfig("out", `"2":"c"`)
	_ = w.failsWith(withConfig(w.pipeline("in", "out/"), `{"num_labels":3,"id2label":{"0":"x"}}`), "give just one of them")
}

func TestFusedLayersNeedTheirArchitecture(t *testing.T) {
	w := newWorkshop(t)
	w.ok(os.CopyFS(w.path("llama"), os.DirFS("../examples/data/tiny-llama")))
	attention := &stages.Fuse{From: []string{"*.q_proj.*", "*.k_proj.*", "*.v_proj.*"}, To: "*.qkv_proj.*"}
	mlp := &stages.Fuse{From: []string{"*.gate_proj.*", "*.up_proj.*"}, To: "*.gate_up_proj.*"}
	const toPhi, toLlama = `{"model_type":"phi3"}`, `{"model_type":"llama"}`
	_ = w.failsWith(withConfig(w.pipeline("llama", "phi/", attention), "{}"), `"llama" has no tensor "model.layers.0.self_attn.qkv_proj.weight"`)
	_ = w.failsWith(withConfig(w.pipeline("llama", "phi/", attention), toPhi), `"phi3" has no tensor "model.layers.0.mlp.`)
	w.run(withConfig(w.pipeline("llama", "phi/", attention, mlp), toPhi), Options{})

	unfuse := &stages.Unfuse{From: attention.To, To: attention.From, Sizes: []int64{128, 128, 128}}
	_ = w.failsWith(withConfig(w.pipeline("phi", "back/", unfuse), "{}"), `"phi3" has no tensor`)
	_ = w.failsWith(withConfig(w.pipeline("phi", "back/", unfuse), toLlama), `"llama" has no tensor "model.layers.0.mlp.gate_up_proj.weight"`)
	w.run(w.pipeline("phi", "codes/", byScheme("w8a16")), Options{})
	_ = w.failsWith(withConfig(w.pipeline("codes", "back/", unfuse), toLlama), "dequantize first")
}
