package hf

import (
	"bytes"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tproc/tproc/tensor"
)

func FuzzParseConfig(f *testing.F) {
	for _, seed := range []string{
		`{"model_type": "llama", "torch_dtype": "bfloat16", "tie_word_embeddings": true, "limit": Infinity}`,
		`{"text_config": {"dtype": "float32", "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}}`,
		`{"compression_config": {"config_groups": {"group_0": {"weights": {"num_bits": 4, "group_size": 128}}}}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		config, err := ParseConfig(text)
		if err != nil {
			return
		}
		if !bytes.Equal(config.Text(), text) {
			t.Fatalf("%q changed to %q without an edit", text, config.Text())
		}
		edited, err := ParseConfig(config.withType(tensor.Float16).Text())
		if err != nil {
			t.Fatalf("%q cannot be read after an edit: %v", text, err)
		}
		if edited.method() != config.method() || len(edited.weights()) != len(config.weights()) {
			t.Fatalf("setting the type of %q changed its quantization: %q", text, edited.Text())
		}
	})
}

func FuzzParseIndex(f *testing.F) {
	for _, seed := range []string{
		`{"metadata": {"total_size": 8}, "weight_map": {"a": "model-2.safetensors", "b": "model-10.safetensors"}}`,
		`{"weight_map": {"a": "sub/w.safetensors", "b": "sub/w.safetensors"}, "other": NaN}`,
		`{"weight_map": {"a": "../w.safetensors"}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		index, err := ParseIndex(text)
		if err != nil {
			return
		}
		var entries []Entry
		for name, file := range index.fileOf {
			if !slices.Contains(index.Files, file) || !filepath.IsLocal(file) {
				t.Fatalf("the weights file %q is outside the folder, or not among %q", file, index.Files)
			}
			entries = append(entries, Entry{Tensor: name, File: file})
		}
		written, err := index.Rewrite(entries, 8)
		if err != nil {
			return
		}
		again, err := ParseIndex(written)
		if err != nil || !maps.Equal(again.fileOf, index.fileOf) {
			t.Fatalf("%q is rewritten as %q, which has another weight map: %v", text, written, err)
		}
	})
}
