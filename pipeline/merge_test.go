package pipeline

import (
	"errors"
	"maps"
	"math"
	"strings"
	"testing"

	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// These tests are of what makes one model of several, and one tensor of several. Their values are worked out by hand.

func floats(shape tensor.Shape, values ...float32) weight { return floatWeight(values, shape...) }

func matrix(rows, columns int64, values ...float32) weight { return floatWeight(values, rows, columns) }

func (w workshop) putLoRA(folder, options string, tensors weights) {
	named := weights{}
	for name, each := range tensors {
		named["base_model.model."+name] = each
	}
	w.putWeights(folder+"/adapter_model.safetensors", named)
	w.put(folder+"/adapter_config.json", []byte(`{"peft_type":"LORA",`+options+`}`))
}

func (w workshop) lora(folder string) *stages.LoRA {
	return &stages.LoRA{Adapter: stages.Path(w.path(folder))}
}

// failsWith checks that a run fails with some words in its error, and writes nothing.
func (w workshop) failsWith(p *Pipeline, words string) error {
	w.Helper()
	before := w.files(".")
	_, err := p.Run(w.Context(), Options{NoSync: true})
	if err == nil || !strings.Contains(err.Error(), words) {
		w.Errorf("the error is %v, want one with %q", err, words)
	}
	w.same(w.files("."), before)
	return err
}

// rankOne is an update whose B @ A is [[3, 4, 5], [6, 8, 10]].
func rankOne(module string) weights {
	return weights{module + ".lora_A.weight": matrix(1, 3, 3, 4, 5), module + ".lora_B.weight": matrix(2, 1, 1, 2)}
}

func with(all ...weights) weights {
	merged := weights{}
	for _, each := range all {
		maps.Copy(merged, each)
	}
	return merged
}

func TestLoRAVariants(t *testing.T) {
	ones := matrix(2, 3, 1, 1, 1, 1, 1, 1)
	rankFour := weights{
		"l.lora_A.weight": matrix(4, 3, 1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 1, 1),
		"l.lora_B.weight": matrix(2, 4, 1, 2, 3, 0, 0, 0, 0, 4),
	}
	for name, c := range map[string]struct {
		options             string
		base, adapter, want weights
	}{
		"plain": {`"r":1,"lora_alpha":2`, weights{"l.weight": ones}, rankOne("l"), weights{"l.weight": matrix(2, 3, 7, 9, 11, 13, 17, 21)}},
		"rslora": {`"r":4,"lora_alpha":2,"use_rslora":true`, weights{"l.weight": ones}, rankFour,
			weights{"l.weight": matrix(2, 3, 2, 3, 4, 5, 5, 5)}},
		"the first pattern counts": {`"r":1,"rank_pattern":{"x|l":4,"l":2},"alpha_pattern":{"ll":1,".":8,"l":1}`, weights{"l.weight": ones}, rankFour,
			weights{"l.weight": matrix(2, 3, 3, 5, 7, 9, 9, 9)}},
		"fan_in_fan_out": {`"r":1,"lora_alpha":1,"fan_in_fan_out":true`, weights{"l.weight": matrix(2, 2, 0, 0, 0, 0)},
			weights{"l.lora_A.weight": matrix(1, 2, 1, 2), "l.lora_B.weight": matrix(2, 1, 1, 10)}, weights{"l.weight": matrix(2, 2, 1, 10, 2, 20)}},
		"embedding": {`"r":1,"lora_alpha":1`, weights{"e.weight": matrix(2, 2, 9, 9, 9, 9)},
			weights{"e.lora_embedding_A": matrix(1, 2, 1, 2), "e.lora_embedding_B": matrix(2, 1, 1, 10), "e.base_layer.weight": matrix(2, 2, 0, 0, 0, 1)},
			weights{"e.weight": matrix(2, 2, 1, 10, 2, 21)}},
		"dora": {`"r":1,"lora_alpha":1,"use_dora":true`, weights{"l.weight": matrix(2, 3, 0, 0, -5, -6, -8, -2)},
			with(rankOne("l"), weights{"l.lora_magnitude_vector": floats(tensor.Shape{2}, 10, -3)}), weights{"l.weight": matrix(2, 3, 6, 8, 0, negativeZero, negativeZero, -3)}},
		"lora_bias": {`"r":1,"lora_alpha":2,"lora_bias":true`, weights{"l.weight": ones, "l.bias": floats(tensor.Shape{2}, 1, 2)},
			with(rankOne("l"), weights{"l.lora_B.bias": floats(tensor.Shape{2}, 10, 20)}),
			weights{"l.weight": matrix(2, 3, 7, 9, 11, 13, 17, 21), "l.bias": floats(tensor.Shape{2}, 21, 42)}},
		"a saved module takes the model's type": {`"modules_to_save":["l"]`, weights{"l.weight": rawWeight("BF16", []byte{0, 0}, 1)},
			weights{"l.weight": floats(tensor.Shape{1}, 1.001)}, weights{"l.weight": rawWeight("BF16", []byte{0x80, 0x3f}, 1)}},
	} {
		t.Run(name, func(t *testing.T) {
			w, other := newWorkshop(t), weights{"other.weight": ones}
			w.putModel("base", `{}`, other, c.base)
			w.putLoRA("adapter", c.options, c.adapter)
			w.run(w.pipeline("base", "out/", w.lora("adapter")), Options{})
			w.holdsModel("out", with(other, c.want))
		})
	}
}

var negativeZero = float32(math.Copysign(0, -1))

func TestLoRARefusals(t *testing.T) {
	const plain = `"r":1`
	for words, c := range map[string]struct {
		options string
		adapter weights
		weight  float64
	}{
		`is for "m.weight", which the input does not have`: {plain, with(rankOne("l"), rankOne("m")), 1},
		`give lora the option add: "score.*"`:              {plain, with(rankOne("l"), weights{"score.weight": matrix(1, 1, 1)}), 1},
		`has shape [2, 3], and that tensor has [2, 2]`:     {plain, rankOne("square"), 1},
		`have rank 1, and its config says 8`:               {`"bias":"none"`, rankOne("l"), 1},
		`needs one tensor A and one tensor B`:              {plain, weights{"l.lora_A.weight": matrix(1, 3, 1, 1, 1)}, 1},
		`no part of a LoRA`:                                {plain, weights{"l.lora_A.default.weight": matrix(1, 3, 1, 1, 1)}, 1},
		`holds no tensors`:                                 {plain, nil, 1},
		`sets "use_next_year"`:                             {`"r":1,"use_last_year":false,"use_next_year":{"a":1}`, rankOne("l"), 1},
		`lora_magnitude_vector if the config sets`:         {`"r":1,"use_dora":true`, rankOne("l"), 1},
		`the config is damaged`:                            {`"r":"one"`, rankOne("l"), 1},
		`replaces it, so a weight other than 1`:            {plain, weights{"square.weight": matrix(2, 2, 1, 1, 1, 1)}, 0.5},
		`weight at [0, 0] would be`:                        {plain, rankOne("l"), 1e38},
		`may or may not be transposed`: {`"r":1,"fan_in_fan_out":true`,
			with(rankOne("l"), weights{"square.lora_A.weight": matrix(1, 2, 1, 1), "square.lora_B.weight": matrix(2, 1, 1, 1)}), 1},
	} {
		t.Run(words, func(t *testing.T) {
			w := newWorkshop(t)
			w.putModel("base", `{}`, weights{"l.weight": matrix(2, 3, 1, 1, 1, 1, 1, 1), "square.weight": matrix(2, 2, 1, 1, 1, 1)})
			w.putLoRA("adapter", c.options, c.adapter)
			stage := w.lora("adapter")
			stage.Weight = &c.weight
			_ = w.failsWith(w.pipeline("base", "out/", stage), words)
		})
	}
}

func TestASecondAdapterCannotUndoTheFirst(t *testing.T) {
	w := newWorkshop(t)
	w.putModel("base", `{}`, weights{"l.weight": matrix(2, 3, 0, 0, 0, 0, 0, 0)})
	w.putLoRA("adds", `"r":1,"lora_alpha":1`, rankOne("l"))
	w.putLoRA("replaces", `"modules_to_save":["l"]`, weights{"l.weight": matrix(2, 3, 1, 1, 1, 1, 1, 1)})
	_ = w.failsWith(w.pipeline("base", "out/", w.lora("adds"), w.lora("replaces")), "would undo an earlier lora")
	w.run(w.pipeline("base", "out/", w.lora("replaces"), w.lora("adds"), w.lora("adds")), Options{})
	w.holdsModel("out", weights{"l.weight": matrix(2, 3, 7, 9, 11, 13, 17, 21)})
}

func TestATiedHeadGetsItsOwnWeight(t *testing.T) {
	w := newWorkshop(t)
	embedding, norm := weights{"model.embed_tokens.weight": matrix(2, 3, 1, 1, 1, 1, 1, 1)}, weights{"model.norm.weight": floats(tensor.Shape{1}, 1)}
	w.putModel("base", `{"model_type":"llama","vocab_size":2,"tie_word_embeddings":true}`, embedding, norm)
	w.putLoRA("adapter", `"r":1,"lora_alpha":1`, rankOne("lm_head"))
	for _, split := range []int64{0, 1} { // the head lies in the file of the embeddings, or in one of its own
		p := w.pipeline("base", "out/", w.lora("adapter"))
		p.Output.Split.Bytes = split
		w.run(p, Options{})
		w.holdsModel("out", with(embedding, norm, weights{"lm_head.weight": matrix(2, 3, 4, 5, 6, 7, 9, 11)}))
		w.hasConfig("out", `"tie_word_embeddings":false`)
	}
}

func TestResumeNoticesAnotherAdapter(t *testing.T) {
	w := newWorkshop(t)
	w.putModel("base", `{}`, weights{"l.weight": matrix(2, 3, 0, 0, 0, 0, 0, 0)})
	w.putLoRA("adapter", `"r":1,"lora_alpha":1`, rankOne("l"))
	p := w.pipeline("base", "out/", w.lora("adapter"))
	w.run(p, Options{})
	if result := w.run(p, Options{Resume: true}); result.Skipped != 1 {
		t.Errorf("a second run skipped %d inputs, want 1", result.Skipped)
	}
	w.put("adapter/adapter_config.json", []byte(`{"peft_type":"LORA","r":1,"lora_alpha":10}`))
	w.run(p, Options{Resume: true})
	w.holdsModel("out", weights{"l.weight": matrix(2, 3, 30, 40, 50, 60, 80, 100)})
}

func TestMeanOfModels(t *testing.T) {
	w := newWorkshop(t)
	count := func(n int64) weight { return rawWeight("I64", tensor.AsBytes([]int64{n}), 1) }
	w.putModel("run/step-2", `{"n":2}`, weights{"a": matrix(1, 2, 1, 2), "count": count(2)}, weights{"b": matrix(1, 1, 0)})
	w.putModel("run/step-10", `{"n":10}`, weights{"b": rawWeight("BF16", []byte{0x80, 0x40}, 1, 1)}, weights{"a": matrix(1, 2, 5, 10), "count": count(10)})
	p := w.pipeline("run/step-*", "out/")
	p.Input.Join = Mean
	w.run(p, Options{})
	w.holdsModel("out", weights{"a": matrix(1, 2, 3, 6), "b": matrix(1, 1, 2), "count": count(2)})
	w.hasConfig("out", `{"n":2}`)

	p.Input.Weights = []float64{3, 1}
	pairs := "3 for " + w.path("run/step-2") + ", 1 for " + w.path("run/step-10")
	forecast, err := p.Plan(t.Context(), Options{})
	w.ok(err)
	w.notes(&Result{Notices: forecast.Notices}, pairs)
	w.notes(w.run(p, Options{Resume: true}), pairs)
	w.holdsModel("out", weights{"a": matrix(1, 2, 2, 4), "b": matrix(1, 1, 1), "count": count(2)})

	p.Input.Weights = []float64{1, 1, 1}
	if err := w.failsWith(p, "3 numbers for 2 inputs"); !errors.Is(err, ErrInvalid) {
		t.Errorf("%v is not the job's fault", err)
	}
	w.putModel("run/step-30", `{}`, weights{"a": matrix(1, 2, 1, 2), "count": count(2), "c": matrix(1, 1, 0)})
	_ = w.failsWith(p, `tensor "c": cannot join`)
	w.putModel("run/step-30", `{}`, weights{"a": matrix(2, 1, 1, 2), "count": count(2), "b": matrix(1, 1, 0)})
	_ = w.failsWith(p, "its shape is [2, 1], not [1, 2]")

	w.put("run/step-40/optimizer.pt", nil)
	_ = w.failsWith(p, "step-40, which is no complete model")
	p.Input.Paths = []string{"run"}
	_ = w.failsWith(p, "step-*'")

	for _, join := range []Join{Mean, Concat, Stack} {
		alone := w.pipeline("run/step-2", "one.safetensors")
		alone.Input.Join = join
		_ = w.failsWith(alone, "leave join out")
	}
}

func TestFuseAcrossWeightsFiles(t *testing.T) {
	w := newWorkshop(t)
	first := weights{"0.k.weight": matrix(1, 2, 5, 6), "0.k.bias": floats(tensor.Shape{1}, 9), "1.q.weight": matrix(2, 2, 0, 1, 0, 2)}
	second := weights{"0.q.weight": matrix(2, 2, 1, 2, 3, 4), "0.q.bias": floats(tensor.Shape{2}, 7, 8), "1.k.weight": matrix(1, 2, 0, 3)}
	norm := weights{"norm.weight": floats(tensor.Shape{1}, 1)}
	w.putModel("in", `{}`, first, with(second, norm))
	run := func(input, output string, split int64, list ...stages.Stage) {
		p := w.pipeline(input, output, list...)
		p.Output.Config = []byte("{}")
		p.Output.Split.Bytes = split
		w.run(p, Options{})
	}
	fuse := &stages.Fuse{From: []string{"*.q.*", "*.k.*"}, To: "*.qk.*"}
	unfuse := &stages.Unfuse{From: "*.qk.*", To: []string{"*.q.*", "*.k.*"}, Sizes: []int64{2, 1}}
	fused := with(norm, weights{
		"0.qk.weight": matrix(3, 2, 1, 2, 3, 4, 5, 6), "0.qk.bias": floats(tensor.Shape{3}, 7, 8, 9), "1.qk.weight": matrix(3, 2, 0, 1, 0, 2, 0, 3),
	})
	for _, split := range []int64{0, 1} {
		run("in", "fused/", split, fuse)
		w.holdsModel("fused", fused)
		run("fused", "back/", split, unfuse)
		w.holdsModel("back", with(first, second, norm))
		run("in", "again/", split, fuse, unfuse, fuse)
		w.holdsModel("again", fused)
	}

	// Each weights file of the output needs only a part of what unfuse makes for it.
	run("fused", "mixed/", 1, unfuse, &stages.Fuse{From: []string{"1.*.weight", "0.*.weight"}, To: "both.*", Axis: -1, Scope: stages.Scope{Skip: []string{"*.bias"}}})
	w.holdsModel("mixed", with(norm, weights{
		"both.q": matrix(2, 4, 0, 1, 1, 2, 0, 2, 3, 4), "both.k": matrix(1, 4, 0, 3, 5, 6), "0.q.bias": second["0.q.bias"], "0.k.bias": first["0.k.bias"],
	}))

	for words, stage := range map[string]stages.Stage{
		"would be left without its weight": &stages.Fuse{From: []string{"*.q.weight", "*.k.weight"}, To: "*.qk.weight"},
		`there is no tensor "0.v.bias"`:    &stages.Fuse{From: []string{"0.q.*", "0.k.*", "0.v.*"}, To: "qkv.*", Scope: stages.Scope{Only: []string{"*.bias"}}},
		"may differ only along axis 1":     &stages.Fuse{From: []string{"1.q.*", "1.k.*"}, To: "qk.*", Axis: 1},
		"fits several of the names":        &stages.Fuse{From: []string{"*.q.*", "*.*.bias"}, To: "*.qk.*"},
		`two tensors would be named`:       &stages.Fuse{From: []string{"1.q.*", "1.k.*"}, To: "norm.*"},
		"differ in their number of *":      &stages.Fuse{From: []string{"*.q.*", "*.k.*"}, To: "qk.*"},
		"takes no tensor named":            &stages.Fuse{From: []string{"*.a", "*.b"}, To: "*.c"},
		"the sizes add up to 4":            &stages.Unfuse{From: "1.q.*", To: []string{"a.*", "b.*"}, Sizes: []int64{2, 2}},
		"give the extent of each part":     &stages.Unfuse{From: "1.q.*", To: []string{"a.*", "b.*"}},
	} {
		_ = w.failsWith(w.pipeline("in", "out.safetensors", stage), words)
	}
}
