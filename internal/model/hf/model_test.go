package hf

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

func parsed(t *testing.T, text string) *Config {
	t.Helper()
	config, err := ParseConfig([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func compact(text []byte) string { return strings.Join(strings.Fields(string(text)), "") }

func TestConfigEdits(t *testing.T) {
	half := func(c *Config) *Config { return c.withType(tensor.Float16) }
	for _, c := range []struct {
		text string
		edit func(*Config) *Config
		want string
	}{
		{`{"z":1e-05,"torch_dtype":"bfloat16","a":"<NaN>","limit":[0.0,Infinity]}`, half, `{"z":1e-05,"torch_dtype":"float16","a":"<NaN>","limit":[0.0,Infinity]}`},
		{`{"text_config":{"dtype":"float32"},"vision":{"dtype":null}}`, half, `{"text_config":{"dtype":"float16"},"vision":{"dtype":null},"dtype":"float16"}`},
		{`{"b":1,"text_config":{"quantization_config":{"quant_method":"fp8"}},"quantization_config":{"quant_method":"fp8"}}`, (*Config).plain, `{"b":1,"text_config":{}}`},
		{
			`{"quantization_config":{"ignore":["a"],"quant_method":"compressed-tensors"}}`, func(c *Config) *Config { return c.ignoring([]string{"a", "b"}) },
			`{"quantization_config":{"ignore":["a","b"],"quant_method":"compressed-tensors"}}`,
		},
	} {
		if got := compact(c.edit(parsed(t, c.text)).Text()); got != c.want {
			t.Errorf("%s became %s, want %s", c.text, got, c.want)
		}
	}
	const spaced = "{ \"dtype\" :\t\"float16\" }"
	if got := string(half(parsed(t, spaced)).plain().Text()); got != spaced {
		t.Errorf("edits that change nothing gave %q", got)
	}
}

func TestBadIndexes(t *testing.T) {
	for text, want := range map[string]string{
		`{"weight_map":{"a":"../x"}}`: "no file in the model's folder",
		`{"weight_map":{"a":"/x"}}`:   "no file in the model's folder",
		`{"weight_map":{"a":1}}`:      "damaged",
		`{"weight_map":`:              "damaged",
		`[]`:                          "damaged",
		`{}`:                          "no weight_map",
	} {
		if _, err := ParseIndex([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
}

func TestSideFiles(t *testing.T) {
	side, left := SideFiles([]string{
		"1_Pooling/config.json", "config.json", "consolidated.safetensors", "model.safetensors", "original/consolidated.pth",
		"original/params.json", "pytorch_model.bin.index.json", "tokenizer.model",
	}, []string{"config.json", "model.safetensors"})
	if !slices.Equal(side, []string{"1_Pooling/config.json", "tokenizer.model"}) ||
		!slices.Equal(left, []string{"consolidated.safetensors", "original/", "pytorch_model.bin.index.json"}) {
		t.Errorf("took %q and left %q", side, left)
	}
}

func TestRecognize(t *testing.T) {
	of := func(name string, typ tensor.Type, shape ...int64) format.Tensor {
		return format.Tensor{Name: "m." + name, Type: typ, Shape: shape}
	}
	codes := of("weight", tensor.Float8E4M3, 192, 576)
	scales := func(shape ...int64) format.Tensor { return of("weight_scale_inv", tensor.Float32, shape...) }
	for name, c := range map[string]struct {
		tensors  []format.Tensor
		config   string
		partial  bool
		block    tensor.Shape // of the one tensor that is left
		copyOnly string       // else why the first is
	}{
		"short edges":      {tensors: []format.Tensor{codes, scales(2, 5)}, block: tensor.Shape{128, 128}},
		"declared block":   {tensors: []format.Tensor{codes, scales(2, 6)}, config: `"fp8","weight_block_size":[96,96]`, block: tensor.Shape{96, 96}},
		"undeclared block": {tensors: []format.Tensor{codes, scales(2, 6)}, copyOnly: "scales of shape [2, 6]"},
		"contradiction":    {tensors: []format.Tensor{codes, scales(3, 9)}, config: `"fp8","weight_block_size":[128,128]`, copyOnly: "scales of shape"},
		"static": {
			tensors: []format.Tensor{codes, of("weight_scale", tensor.Float32),
				of("input_scale", tensor.Float32)}, block: tensor.Shape{192, 576},
		},
		"plain float8":       {tensors: []format.Tensor{codes}},
		"codes in a shard":   {tensors: []format.Tensor{codes}, partial: true, copyOnly: "apart from its scales"},
		"declared, no scale": {tensors: []format.Tensor{codes}, config: `"fp8"`, copyOnly: "which the model lacks"},
		"stray scales":       {tensors: []format.Tensor{scales(2, 5)}, copyOnly: "apart from its codes"},
		"gptq": {tensors: []format.Tensor{of("scales", tensor.Float16, 1, 64),
			of("qweight", tensor.Int32, 16, 64)}, copyOnly: "(GPTQ)"},
		"awq": {tensors: []format.Tensor{of("scales", tensor.Float16, 1, 64),
			of("qweight", tensor.Int32, 128, 8)}, copyOnly: "(AWQ)"},
		"bitsandbytes": {tensors: []format.Tensor{of("weight", tensor.Uint8, 64, 1),
			of("weight.absmax", tensor.Float32, 2)}, copyOnly: "bitsandbytes"},
		"unknown method": {tensors: []format.Tensor{codes, scales(2, 5)}, config: `"hqq"`, copyOnly: `"hqq"`},
	} {
		var file format.File
		for _, each := range c.tensors {
			file.Tensors = append(file.Tensors, &each)
		}
		var config *Config
		if c.config != "" {
			config = parsed(t, `{"quantization_config":{"quant_method":`+c.config+`}}`)
		}
		if err := Recognize(&file, config, c.partial); err != nil {
			t.Fatal(err)
		}
		first := file.Tensors[0]
		if why := OriginOf(first.Native).CopyOnly; !strings.Contains(why, c.copyOnly) || (why == "") != (c.copyOnly == "") {
			t.Errorf("%s: copy-only as %q, want %q", name, why, c.copyOnly)
		}
		if (first.Quant == nil) != (c.block == nil) ||
			c.block != nil && (len(file.Tensors) != 1 || !first.Quant.Block.Equal(c.block)) {
			t.Errorf("%s: %d tensors, the first quantized as %+v; want blocks of %v", name, len(file.Tensors), first.Quant, c.block)
		}
	}
}

func TestRewriteIsNotMisledByOtherKeys(t *testing.T) {
	index, err := ParseIndex([]byte(`{"note": "\u0000weights", "inner": {"weight_map": null}, "weight_map": {"a": "old.safetensors"}}`))
	if err != nil {
		t.Fatal(err)
	}
	text, err := index.Rewrite([]Entry{{Tensor: "a", File: "new.safetensors"}}, 4)
	var got struct {
		Note      string
		WeightMap map[string]string `json:"weight_map"`
	}
	if err != nil || json.Unmarshal(text, &got) != nil || got.Note != "\x00weights" || got.WeightMap["a"] != "new.safetensors" {
		t.Errorf("got %s, %v", text, err)
	}
}
