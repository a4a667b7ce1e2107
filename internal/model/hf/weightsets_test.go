package hf

import (
	"io/fs"
	"slices"
	"testing"
)

func TestLoaderOf(t *testing.T) {
	for name, want := range map[string]*Loader{
		"a.b/model.safetensors":                                   Transformers,
		"model.fp16-00001-of-00002.safetensors":                   Transformers,
		"model.safetensors.index.fp16.json":                       Transformers,
		"pytorch_model-00001-of-00002.bin":                        Transformers,
		"pytorch_model.bin.index.json":                            Transformers,
		"diffusion_pytorch_model.non_ema.bin":                     Diffusers,
		"diffusion_pytorch_model-00001-of-00002.fp16.safetensors": Diffusers,
		"diffusion_pytorch_model.safetensors.fp16.index.json":     Diffusers,
		"adapter_model.bin":                                       PEFT,
		"model.bin":                                               nil,
		"model.onnx":                                              nil,
		"model-merged.safetensors":                                nil,
		"model_index.json":                                        nil,
	} {
		if got := LoaderOf(name); got != want {
			t.Errorf("%s is for %v, want %v", name, got, want)
		}
	}
}

func TestEachLoaderChoosesBetweenAnIndexAndOneFile(t *testing.T) {
	texts := map[string]string{
		"a/config.json":                                    `{"model_type": "t5"}`,
		"a/model.safetensors":                              "",
		"a/model.safetensors.index.json":                   `{"weight_map": {"x": "model-00001-of-00001.safetensors"}}`,
		"a/model-00001-of-00001.safetensors":               "",
		"b/diffusion_pytorch_model.safetensors":            "",
		"b/diffusion_pytorch_model.safetensors.index.json": `{"weight_map": {"x": "part.safetensors"}}`,
		"b/part.safetensors":                               "",
		"c/model.safetensors":                              "",
	}
	l := Listing{Read: func(name string) ([]byte, error) {
		if texts[name] == "" {
			return nil, fs.ErrNotExist
		}
		return []byte(texts[name]), nil
	}}
	for name := range texts {
		l.Names = append(l.Names, name)
	}
	c, err := l.Survey(nil)
	if err != nil {
		t.Fatal(err)
	}
	want := []WeightSet{
		{Transformers, Safetensors, "a/", "model.safetensors", "model.safetensors", ""},
		{Diffusers, Safetensors, "b/", "diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.safetensors",
			"diffusion_pytorch_model.safetensors.index.json"},
		{sentenceModule, Safetensors, "c/", "model.safetensors", "model.safetensors", ""},
	}
	if !slices.Equal(c.Sets, want) || len(c.LeftOut) != 3 || len(c.Copied) != 0 {
		t.Errorf("got %+v", c)
	}
}
