package pipeline

import (
	"strings"
	"testing"

	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// putLayers writes a model in which each module has a weight of shape [2, 128].
func (w workshop) putLayers(folder, config string, modules ...string) {
	all := weights{}
	for _, module := range modules {
		all[module+".weight"] = floatWeight(make([]float32, 256), 2, 128)
	}
	w.putModel(folder, config, all)
}

func withConfig(p *Pipeline, keys string) *Pipeline {
	p.Output.Config = []byte(keys)
	return p
}

// The names in the loaded models are those that transformers 4.57 and 5.17 print for them.
func TestIgnoreHasTheNamesOfTheLoadedModel(t *testing.T) {
	const gemma = "language_model.model.layers."
	for name, c := range map[string]struct {
		modules, skip, ignored []string
	}{
		"whisper": {modules: []string{"model.decoder.layers.0.fc1", "model.decoder.embed_tokens"}, ignored: []string{"proj_out"}},
		"bert":    {modules: []string{"bert.encoder.layer.0.output.dense", "classifier"}, ignored: []string{"cls.predictions.decoder", "classifier"}},
		"gemma3": {
			modules: []string{gemma + "0.mlp.down_proj", gemma + "11.mlp.down_proj", "vision_tower.vision_model.encoder.layers.0.mlp.fc1"},
			skip:    []string{"*.11.*"},
			ignored: []string{"lm_head", gemma + "11.mlp.down_proj", "model.language_model.layers.11.mlp.down_proj", `re:(.*\\.)?vision_tower(\\..*)?$`},
		},
		"mixtral": {
			modules: []string{"model.layers.0.self_attn.o_proj", "model.layers.0.block_sparse_moe.experts.0.w1", "model.layers.0.block_sparse_moe.gate"},
			skip:    []string{"*.experts.*"},
			ignored: []string{"model.layers.0.block_sparse_moe.gate", `re:model\\.layers\\.0\\.block_sparse_moe\\.experts(\\..*)?$`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkshop(t)
			w.putLayers("in", `{"model_type":"`+name+`"}`, c.modules...)
			w.run(w.pipeline("in", "out/", &stages.Quantize{Scheme: "fp8-dynamic", Scope: stages.Scope{Skip: c.skip}}), Options{})
			for _, entry := range c.ignored {
				w.hasConfig("out", `"`+entry+`"`)
			}
			if config := string(w.files("out")["config.json"]); strings.Contains(config, c.modules[0]) {
				t.Errorf("%s is in the config %s", c.modules[0], config)
			}
		})
	}
}

func TestFoldersThatWouldNotLoadAreRefused(t *testing.T) {
	w := newWorkshop(t)
	const block = "model.layers.0."
	w.putLayers("llama", `{"model_type":"llama","vocab_size":2,"pad_token_id":1,"num_hidden_layers":2,"layer_types":["a","b"]}`,
		"model.embed_tokens", "lm_head", block+"self_attn.q_proj", block+"self_attn.k_proj", "model.layers.1.mlp.down_proj")
	w.putLayers("moe", `{"model_type":"deepseek_v3"}`,
		block+"self_attn.o_proj", block+"mlp.gate", block+"mlp.experts.0.down_proj", block+"mlp.experts.1.down_proj")
	w.putLayers("gpt2", `{"model_type":"gpt2"}`, "transformer.h.0.attn.c_attn", "transformer.h.0.mlp.c_fc")
	w.putLayers("new", `{"model_type":"mine"}`, "blocks.0.up", "blocks.1.up", "blocks.0.gate", "embed_tokens")
	w.putLayers("mixed", `{"model_type":"vision-encoder-decoder","encoder":{"model_type":"beit"},"decoder":{"model_type":"gpt2"}}`,
		"decoder.transformer.h.0.attn.c_attn", "decoder.transformer.wte")
	w.putModel("oss", `{"model_type":"gpt_oss"}`, weights{
		block + "mlp.experts.down_proj":   floatWeight(make([]float32, 512), 2, 2, 128),
		block + "self_attn.o_proj.weight": floatWeight(make([]float32, 256), 2, 128),
	})
	w.putModel("bert", `{"model_type":"bert","vocab_size":2}`, weights{
		"bert.embeddings.word_embeddings.weight": floatWeight([]float32{1, 2}, 2, 1), "cls.predictions.bias": floatWeight([]float32{1, 2}, 2),
	})
	w.putModel("narrow", `{"model_type":"llama"}`, weights{block + "mlp.down_proj.weight": floatWeight(make([]float32, 256*128), 256, 128)})

	scheme := func(folder string, name stages.Scheme, only, skip string) *Pipeline {
		scope := stages.Scope{Only: strings.Fields(only), Skip: strings.Fields(skip)}
		return w.pipeline(folder, "out/", &stages.Quantize{Scheme: name, Scope: scope})
	}
	firstBlock := func() *Pipeline {
		p := w.pipeline("llama", "out/")
		p.Input.Tensors = []string{block + "*", "*embed*", "lm_head*"}
		return p
	}
	withoutEmbeddings := w.pipeline("llama", "out/")
	withoutEmbeddings.Input.Tensors = []string{"model.layers.*", "lm_head*"}
	firstRow := func() *Pipeline {
		return w.pipeline("llama", "out/", &stages.Slice{Index: ":1", Scope: only("*embed*", "lm_head*")})
	}
	inGroupsOf := func(name stages.Scheme, group int64) *Pipeline {
		return w.pipeline("llama", "out/", &stages.Quantize{Scheme: name, Blocking: stages.Blocking{Group: &group}})
	}
	for want, p := range map[string]*Pipeline{
		"is an embedding":                         scheme("llama", "w8a16", "*embed*", ""),
		"may tie to the embeddings":               scheme("llama", "w8a16", "lm_head.weight", ""),
		"vLLM loads them as one layer":            scheme("llama", "w8a16", "", "*q_proj*"),
		"is a router":                             scheme("moe", "w8a16", "*.gate.weight", ""),
		"transformers 5 in scheme w8a8":           scheme("moe", "w8a8", "", ""),
		"transformers 5 cannot load it so":        scheme("moe", "w4a16", "", "*.experts.*"),
		"vLLM and transformers 5 load them as":    scheme("moe", "fp8-dynamic", "", "*.experts.1.*"),
		"not Linear, such as Conv1D":              scheme("gpt2", "w8a16", "", ""),
		`nn.Linear, with only: ["blocks.*.up.wei`: scheme("new", "w8a16", "", ""),
		`made of "beit" and "gpt2"`:               scheme("mixed", "w8a16", "", ""),
		"belongs to a module that is not Linear":  scheme("mixed", "w8a16", "*", ""),
		`skip: ["model.layers.*.mlp.experts.down`: scheme("oss", "w8a16", "", ""),
		"one block wide":                          scheme("narrow", "fp8-block", "", ""),
		"take 32, 64 or 128":                      inGroupsOf("w4a16", 16),
		"only w4a16 takes group":                  inGroupsOf("w8a8", 32),
		"float8_e4m3fn without scales":            w.pipeline("llama", "out/", &stages.Cast{To: tensor.Float8E4M3}),
		"int8 without scales":                     w.pipeline("llama", "out/", &stages.Rename{From: "^", To: new("x.")}, &stages.Cast{To: tensor.Int8}),
		`architecture "llama" does not have`:      w.pipeline("llama", "out/", &stages.Rename{From: "^", To: new("x.")}),
		"would have 4 tensors, not 5":             firstBlock(),
		"num_hidden_layers would be 2":            withConfig(firstBlock(), `{}`),
		"layer_types would have 2 entries":        withConfig(firstBlock(), `{"num_hidden_layers":1}`),
		"would have shape [1, 128], not [2, 128]": firstRow(),
		"vocab_size would be 2":                   withConfig(firstRow(), `{"vocabsize":1}`),
		"pad_token_id is 1":                       withConfig(firstRow(), `{"vocab_size":1}`),
		"tie_word_embeddings cannot be false":     withConfig(w.pipeline("gpt2", "out/"), `{"tie_word_embeddings":false}`),
		`would lack tensor "model.embed_tokens.`:  withConfig(withoutEmbeddings, `{}`),
		`"cls.predictions.bias" would have 2`:     withConfig(w.pipeline("bert", "out/", &stages.Slice{Index: ":1", Scope: only("*embed*")}), `{"vocab_size":1}`),
		"would undo scheme fp8-dynamic":           w.pipeline("llama", "out/", byScheme("fp8-dynamic"), toHalf()),
		"would become text":                       withConfig(firstRow(), `{"vocab_size":"1"}`),
		"would hold 1 blocks":                     w.pipeline("llama", "out/", &stages.Rename{From: `layers\.1`, To: new("layers.5")}),
		`give only: "*gate.weight"`:               scheme("new", "w8a16", "*.ga*", ""),
		"name any other linear layers with only":  scheme("bert", "w8a16", "", ""),
		"sets dtype itself":                       withConfig(firstRow(), `{"dtype":"float16"}`),
		"this output has none":                    withConfig(w.pipeline("llama", "out.safetensors"), `{"a":1}`),
	} {
		if _, err := p.Plan(t.Context(), Options{Threads: 1}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	w.run(w.pipeline("moe", "out/", &stages.Quantize{Scheme: "w8a8", Runtime: "vllm"}), Options{})
	w.run(scheme("new", "w8a16", "*gate.weight", ""), Options{})
	w.putLayers("own", `{"model_type":"llama","auto_map":{}}`, "net.h.0.up", "net.h.1.up", "net.h.#.down")
	w.run(withConfig(scheme("own", "w8a16", "*.up.weight", ""), `{}`), Options{})
	w.run(w.pipeline("out", "half/", &stages.Dequantize{Scope: only("*.1.up.weight")}), Options{})
	w.hasConfig("half", `"h.1.up","net.h.1.up"`)
	w.run(withConfig(firstRow(), `{"vocab_size":1,"pad_token_id":null}`), Options{})
	w.hasConfig("out", `{"model_type":"llama","vocab_size":1,"pad_token_id":null,"num_hidden_layers":2,`)
}

func TestTheConfigServesEveryWayToLoad(t *testing.T) {
	w := newWorkshop(t)
	w.putLayers("whisper", `{"model_type":"whisper"}`, "model.encoder.layers.0.fc1", "model.decoder.embed_tokens")
	w.run(w.pipeline("whisper", "out/", byScheme("fp8-dynamic")), Options{})
	w.hasConfig("out", `"dequantize":true`)
	w.hasConfig("out", `"dtype":"float32"`)

	w.putLayers("clip", `{"model_type":"clip","text_config":{"a":1}}`, "text_model.encoder.layers.0.mlp.fc1", "text_projection")
	w.run(w.pipeline("clip", "out/", byScheme("fp8-dynamic")), Options{})
	w.hasConfig("out", `"text_config":{"a":1,"quantization_config":{`)
	w.run(w.pipeline("out", "back/", &stages.Dequantize{}), Options{})
	w.hasConfig("back", `{"model_type":"clip","text_config":{"a":1},"dtype":"float32"}`)

	w.putLayers("new", `{"model_type":"mine"}`, "base.blocks.0.up", "base.blocks.1.up")
	w.run(w.pipeline("new", "out/", allByScheme("w8a8")), Options{})
	w.hasConfig("out", `"targets":["re:base\\.blocks\\.\\d+\\.up$","re:blocks\\.\\d+\\.up$"]`)
}

func TestAQuantizedModelKeepsOneFloatType(t *testing.T) {
	w := newWorkshop(t)
	const block = "language_model.model.layers."
	w.putLayers("in", `{"model_type":"llava"}`, block+"0.mlp.down_proj", block+"1.mlp.down_proj", "language_model.lm_head",
		"language_model.model.embed_tokens")
	w.run(w.pipeline("in", "codes/", byScheme("w8a16")), Options{})
	toHalfIn := func(glob string) stages.Stage { return &stages.Dequantize{To: tensor.Float16, Scope: only(glob)} }
	for name, p := range map[string]*Pipeline{
		"the scales stay":   w.pipeline("codes", "out/", toHalf()),
		"some are plain":    w.pipeline("codes", "out/", toHalfIn("*.0.*")),
		"the scales change": w.pipeline("codes", "out/", toHalfIn("*"), byScheme("w8a8")),
	} {
		if _, err := p.Plan(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "cannot mix") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	w.run(w.pipeline("codes", "out/", toHalfIn("*"), toHalf(), byScheme("w8a8")), Options{})
	w.hasConfig("out", `"dtype":"float16"`)
}

func TestMistralsOwnFolder(t *testing.T) {
	w := newWorkshop(t)
	w.put("in/params.json", []byte(`{"dim":1,"quantization":{"qformat_weight":"fp8_e4m3"}}`))
	w.put("in/tekken.json", []byte("words"))
	w.putWeights("in/consolidated.safetensors", weights{
		"wq.weight": rawWeight("F8_E4M3", []byte{0x7e}, 1, 1), "wq.qscale_weight": floatWeight([]float32{1.0 / 1024}, 1),
	})
	w.run(w.pipeline("in", "out/", &stages.Dequantize{}), Options{})
	files := w.files("out")
	w.put("plain/model.safetensors", files["consolidated.safetensors"])
	w.holdsModel("plain", weights{"wq.weight": floatWeight([]float32{0.4375}, 1, 1)})
	if params := string(files["params.json"]); params != "{\n  \"dim\": 1\n}\n" || string(files["tekken.json"]) != "words" {
		t.Errorf("params.json is %q, and tekken.json %q", params, files["tekken.json"])
	}
}

func TestScaledCodesKeepTheirFlag(t *testing.T) {
	w := newWorkshop(t)
	w.putWeights("in.safetensors", weights{
		"m.l.weight": rawWeight("F8_E4M3", []byte{0x7e}, 1, 1), "m.l.scale_weight": floatWeight([]float32{2}, 1),
		"scaled_fp8": rawWeight("F8_E4M3", nil, 0),
	})
	p := w.pipeline("in.safetensors", "out.safetensors")
	p.Input.Tensors = []string{"m.*"}
	if _, err := p.Plan(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), `"scaled_fp8" says`) {
		t.Errorf("got %v", err)
	}
}

func TestSettingsAreMergedIntoNestedConfigs(t *testing.T) {
	w := newWorkshop(t)
	w.putLayers("in", `{"text_config":{"a":1,"b":2},"id2label":{"0":"x","1":"y"}}`, "l")
	w.run(withConfig(w.pipeline("in", "out/"), `{"id2label":{"0":"z"},"text_config":{"b":3.0},"c":[]}`), Options{})
	w.hasConfig("out", `{"text_config":{"a":1,"b":3.0},"id2label":{"0":"z"},"c":[]}`)
}

func TestLlama4ExpertsAreUnstackedAndStackedAgain(t *testing.T) {
	w := newWorkshop(t)
	const experts = "model.layers.0.feed_forward.experts."
	// The axes are expert, input and output. Each output has a 448, so that its scale is 1.
	plain := weights{experts + "gate_up_proj": floatWeight([]float32{448, 1, 2, 448, 448, -1, -2, 448}, 2, 2, 2)}
	w.putModel("in", `{"model_type":"llama4_text"}`, plain)
	p := w.pipeline("in", "codes/", byScheme("fp8-dynamic"))
	p.Output.Split.Bytes = 400
	w.run(p, Options{})
	want := weights{}
	for name, codes := range map[string][]byte{
		"0.gate_proj": {0x7e, 0x40}, "0.up_proj": {0x38, 0x7e}, "1.gate_proj": {0x7e, 0xc0}, "1.up_proj": {0xb8, 0x7e},
	} {
		want[experts+name+".weight"] = rawWeight("F8_E4M3", codes, 1, 2)
		want[experts+name+".weight_scale"] = floatWeight([]float32{1}, 1, 1)
	}
	w.holdsModel("codes", want)
	w.run(w.pipeline("codes", "back/", &stages.Dequantize{}), Options{})
	w.holdsModel("back", plain)

	// Axis 0 of the stack is the expert, and that of a layer is the output.
	p = w.pipeline("in", "out/", &stages.Reverse{Axes: []int{0}, Scope: only("*")}, byScheme("fp8-dynamic"))
	if _, err := p.Plan(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "the axes of either") {
		t.Errorf("got %v", err)
	}
}

func TestACastLeavesTheRoutersBiasInFloat32(t *testing.T) {
	w := newWorkshop(t)
	const router = "model.layers.3.mlp.gate."
	bias := floatWeight([]float32{1.0001}, 1)
	w.putModel("in", `{"model_type":"deepseek_v3"}`, weights{router + "e_score_correction_bias": bias, router + "weight": floatWeight([]float32{1}, 1, 1)})
	w.run(w.pipeline("in", "out/", toHalf()), Options{})
	w.holdsModel("out", weights{router + "e_score_correction_bias": bias, router + "weight": rawWeight("F16", []byte{0, 0x3c}, 1, 1)})
}
