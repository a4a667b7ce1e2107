package pipeline

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// These tests are of adapters that change a model's embeddings or its head, or whose names are not the model's.

const unscaled = `"r":1,"lora_alpha":1`

var (
	zeros    = matrix(2, 3, 0, 0, 0, 0, 0, 0)
	updated  = matrix(2, 3, 3, 4, 5, 6, 8, 10) // zeros after rankOne
	threeRow = matrix(3, 3, 1, 2, 3, 4, 5, 6, 7, 8, 9)
)

// embeddingUpdate adds [[3, 4, 5], [6, 8, 10]] to an embedding.
func embeddingUpdate(module string) weights {
	return weights{module + ".lora_embedding_A": matrix(1, 2, 1, 2), module + ".lora_embedding_B": matrix(3, 1, 3, 4, 5)}
}

func vector(values ...float32) weight { return floats(tensor.Shape{int64(len(values))}, values...) }

func TestANewHeadNeedsThePrefixOfTheOtherNames(t *testing.T) {
	w := newWorkshop(t)
	const layer = "encoder.layer.0.output.dense"
	head := weights{"classifier.weight": threeRow}
	w.putModel("base", `{"model_type":"bert","architectures":["BertModel"]}`, weights{layer + ".weight": zeros})
	w.putLoRA("adapter", unscaled+`,"task_type":"SEQ_CLS"`, with(rankOne("bert."+layer), head))
	lora := w.lora("adapter")
	lora.Add = []string{"classifier.*"}
	_ = w.failsWith(withConfig(w.pipeline("base", "out/", lora), `{"num_labels":3}`), `put --rename '{from: ^, to: bert.}' before lora`)

	p := w.pipeline("base", "out/", &stages.Rename{From: "^", To: new("bert.")}, lora)
	_ = w.failsWith(withConfig(p, `{}`), "num_labels: 3")
	w.run(withConfig(p, `{"num_labels":3}`), Options{})
	w.holdsModel("out", with(head, weights{"bert." + layer + ".weight": updated}))
}

func TestEmbeddingsThatMayBeTiedNeedTheConfig(t *testing.T) {
	w := newWorkshop(t)
	w.putWeights("base.safetensors", weights{"model.embed_tokens.weight": zeros, "model.norm.weight": vector(1)})
	w.putLoRA("embeds", unscaled, embeddingUpdate("model.embed_tokens"))
	w.putLoRA("head", unscaled, rankOne("lm_head"))
	for _, adapter := range []string{"embeds", "head"} {
		_ = w.failsWith(w.pipeline("base.safetensors", "out.safetensors", w.lora(adapter)), "give the model's folder, with its config.json")
	}
	w.putLoRA("features", unscaled+`,"task_type":"FEATURE_EXTRACTION"`, embeddingUpdate("model.embed_tokens"))
	w.run(w.pipeline("base.safetensors", "one/model.safetensors", w.lora("features")), Options{})
	w.holdsModel("one", weights{"model.embed_tokens.weight": updated, "model.norm.weight": vector(1)})

	// The config need not give the size of the vocabulary.
	w.putModel("base", `{"model_type":"gemma"}`, weights{"model.embed_tokens.weight": zeros})
	w.run(w.pipeline("base", "out/", w.lora("embeds")), Options{})
	w.holdsModel("out", weights{"model.embed_tokens.weight": updated, "lm_head.weight": zeros})
}

func TestTheEmbeddingOfAnEncoderAndADecoderStaysOne(t *testing.T) {
	w := newWorkshop(t)
	copies := func(embedding weight) weights {
		return weights{"shared.weight": embedding, "encoder.embed_tokens.weight": embedding, "lm_head.weight": embedding}
	}
	w.putModel("base", `{"model_type":"t5","vocab_size":2,"tie_word_embeddings":false}`, copies(zeros))
	for _, module := range []string{"shared", "encoder.embed_tokens", "decoder.embed_tokens"} {
		w.putLoRA("updates", unscaled, embeddingUpdate(module))
		w.putLoRA("saves", `"modules_to_save":["`+module+`"]`, weights{module + ".weight": updated})
		for _, adapter := range []string{"updates", "saves"} {
			_ = w.failsWith(w.pipeline("base", "out/", w.lora(adapter)), "cannot be stored apart; load the adapter with PEFT and leave it unmerged")
		}
	}
	w.putLoRA("resized", unscaled, weights{"shared.weight": threeRow, "lm_head.weight": threeRow})
	w.run(w.pipeline("base", "out/", w.lora("resized")), Options{})
	w.holdsModel("out", copies(threeRow))
}

func TestTheBiasOfTheLogitsFollowsTheVocabulary(t *testing.T) {
	for _, c := range []struct{ embedding, bias weight }{{threeRow, matrix(1, 3, 7, 8, 0)}, {matrix(1, 3, 1, 2, 3), matrix(1, 1, 7)}} {
		w := newWorkshop(t)
		w.putModel("base", `{"model_type":"bart","vocab_size":2}`, weights{"model.shared.weight": zeros}, weights{"final_logits_bias": matrix(1, 2, 7, 8)})
		w.putLoRA("adapter", unscaled, weights{"model.shared.weight": c.embedding, "lm_head.weight": c.embedding})
		w.run(w.pipeline("base", "out/", w.lora("adapter")), Options{})
		w.holdsModel("out", weights{"model.shared.weight": c.embedding, "final_logits_bias": c.bias})
	}
}

func TestAMaskedLanguageModelWithNewTokensAndOldNames(t *testing.T) {
	w := newWorkshop(t)
	const embedding, bias, norm = "bert.embeddings.word_embeddings.weight", "cls.predictions.bias", "bert.embeddings.LayerNorm"
	w.putModel("base", `{"model_type":"bert","vocab_size":2}`, weights{embedding: zeros, bias: vector(0, 0), norm + ".beta": vector(0)})
	w.putLoRA("adapter", unscaled, weights{
		embedding: threeRow, "cls.predictions.decoder.weight": threeRow, "cls.predictions.decoder.bias": vector(1, 2, 3), norm + ".bias": vector(4),
	})
	w.run(w.pipeline("base", "out/", w.lora("adapter")), Options{})
	w.holdsModel("out", weights{embedding: threeRow, bias: vector(1, 2, 3), norm + ".beta": vector(4)})
	w.hasConfig("out", `"vocab_size":3`)

	w.putLoRA("head", unscaled, rankOne("cls.predictions.decoder"))
	_ = w.failsWith(w.pipeline("base", "out/", w.lora("head")), "cannot untie those in this architecture; load the adapter with PEFT")
}

func TestAdviceForAnAdapterThatDoesNotFit(t *testing.T) {
	w := newWorkshop(t)
	w.putPipeline("pipeline")
	w.putModel("base", `{"model_type":"llama","architectures":["LlamaModel"]}`, weights{"pool.attention.in_proj_weight": zeros, "a.b.weight": zeros})
	for words, c := range map[string]struct{ input, module string }{
		"is for a MultiheadAttention":           {"base", "pool.attention"},
		"saved without a language model's head": {"base", "lm_head"},
		`--rename '{from: ^, to: outer.}'`:      {"base", "outer.a.b"},
		"give the subfolder":                    {"pipeline", "other"},
	} {
		w.putLoRA("adapter", unscaled, rankOne(c.module))
		_ = w.failsWith(w.pipeline(c.input, "out/", w.lora("adapter")), words)
	}
	if err := w.failsWith(w.pipeline("base", "out/", w.lora("nope")), "nope"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v does not say that the folder is missing", err)
	}
}
