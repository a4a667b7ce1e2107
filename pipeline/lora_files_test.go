package pipeline

import (
	"testing"

	"github.com/tproc/tproc/internal/store/s3/s3test"
	"github.com/tproc/tproc/stages"
)

// These tests are of the files that lie beside an adapter's own.

// putAdapted writes a model of two tokens, and adapters for it.
func (w workshop) putAdapted(adapters ...string) {
	w.putModel("base", `{"vocab_size":2}`, weights{"layers.0.l.weight": zeros})
	for _, folder := range adapters {
		w.putLoRA(folder, unscaled, rankOne("layers.0.l"))
	}
}

func (w workshop) hasTexts(folder string, want map[string]string) {
	w.Helper()
	files := w.files(folder)
	for name, text := range want {
		if string(files[name]) != text {
			w.Errorf("%s is %q, want %q", name, files[name], text)
		}
	}
}

func TestTwoAdaptersMustHaveOneTokenizer(t *testing.T) {
	w := newWorkshop(t)
	w.putAdapted("first", "second")
	w.put("first/tokenizer.json", []byte("one"))
	w.put("second/tokenizer.json", []byte("two"))
	p := w.pipeline("base", "out/", w.lora("first"), w.lora("second"))
	_ = w.failsWith(p, "another tokenizer than an earlier adapter")
	w.put("second/tokenizer.json", []byte("one"))
	w.run(p, Options{})
	w.hasTexts("out", map[string]string{"tokenizer.json": "one"})
}

func TestATokenizerMustFitTheVocabulary(t *testing.T) {
	for _, c := range []struct{ name, text string }{
		{"tokenizer.json", `{"version":"1","added_tokens":[{"id":2}],"model":{"vocab":{"a":0,"b":1}}}`},
		{"tokenizer.json", `{"added_tokens":[],"model":{"type":"BPE","vocab":{"c":2,"a":0},"merges":[]}}`},
		{"tokenizer.json", `{"model":{"vocab":[["a",0.5],["b",0.5],["c",0.5]]}}`},
		{"tokenizer_config.json", `{"bos_token":null,"added_tokens_decoder":{"2":{"content":"c"}}}`},
		{"added_tokens.json", `{"c":2}`},
	} {
		w := newWorkshop(t)
		w.putAdapted("adapter")
		w.put("adapter/"+c.name, []byte(c.text))
		p := w.pipeline("base", "out/", w.lora("adapter"))
		_ = w.failsWith(p, "tokenizer has 3 tokens, and the model's vocab_size would be 2")
		w.put("base/"+c.name, []byte(c.text)) // the model came with that token
		w.run(p, Options{})
	}
}

func TestFilesThatAreNotUsedGetANote(t *testing.T) {
	for name, text := range map[string]string{"chat_template.jinja": "template", "tokenizer_config.json": `{"a":[1],"chat_template":"t"}`} {
		w := newWorkshop(t)
		w.putAdapted("adapter")
		w.put("base/"+name, []byte(text))
		w.putTexts("adapter", map[string]string{"tokenizer_config.json": "{}", "generation_config.json": "{}"})
		result := w.run(w.pipeline("base", "out/", w.lora("adapter")), Options{})
		w.notes(result, "generation_config.json is not used")
		w.notes(result, "the model has a chat template and the adapter's tokenizer has none")
	}
}

func TestTheModulesOfASentenceAdapter(t *testing.T) {
	w := newWorkshop(t)
	const layer = "encoder.layer.0.output.dense"
	settings := map[string]string{"1_Pooling/config.json": `{"cls":true}`, "config_sentence_transformers.json": `{"prompts":{"query":"q"}}`}
	w.putSentenceModel("base")
	for _, folder := range []string{"adapter", "other"} {
		w.putSentenceModel(folder)
		w.putLoRA(folder, unscaled, weights{layer + ".lora_A.weight": matrix(1, 2, 1, 1), layer + ".lora_B.weight": matrix(1, 1, 1)})
	}
	w.putTexts("adapter", settings)
	p := w.pipeline("base", "out/", w.lora("adapter"))
	w.run(p, Options{})
	w.hasTexts("out", settings)
	_ = w.failsWith(w.pipeline("base", "out/", w.lora("adapter"), w.lora("other")), "other sentence-transformers settings")

	w.putWeights("adapter/2_Dense/model.safetensors", weights{"linear.weight": matrix(1, 2, 3, 4)})
	_ = w.failsWith(p, "module 2_Dense has weights that the model does not")
	w.putModel("plain", bertConfig, pair(layer+".weight"))
	_ = w.failsWith(w.pipeline("plain", "out/", w.lora("adapter")), "module 2_Dense has weights that the model does not")
}

func TestAnAdapterInABucket(t *testing.T) {
	b := newBucket(t)
	b.putAdapted("adapter")
	b.put("adapter/tokenizer.json", []byte("adapter's"))
	for name, data := range b.files("adapter") {
		b.Put("remote/"+name, data)
	}
	b.run(b.pipeline("base", "out/", &stages.LoRA{Adapter: stages.Path(s3test.URL("remote"))}), Options{})
	b.holdsModel("out", weights{"layers.0.l.weight": updated})
	b.hasTexts("out", map[string]string{"tokenizer.json": "adapter's"})
}
