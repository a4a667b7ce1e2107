package hf

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
)

func TestMarkerFiles(t *testing.T) {
	out := &format.Format{Checkpoints: true}
	for _, c := range []struct {
		name, text string
		decoded    bool
		plain      string // the text once no codes are left
	}{
		{"hf_quant_config.json", `{"quantization":{"quant_algo":"FP8"}}`, true, ""},
		{"hf_quant_config.json", `{"quantization":{"quant_algo":"W8A8_SQ_PER_CHANNEL"}}`, false, ""},
		{"params.json", `{"dim":4,"quantization":{"qformat_weight":"fp8_e4m3"}}`, true, "{\n  \"dim\": 4\n}\n"},
		{"params.json", `{"quantization":{"qformat_weight":"fp8_e4m3","block_size_in":96}}`, false, ""},
		{"params.json", `{"quantization_config":{"quant_method":"other"}}`, false, ""},
		{"quantize_config.json", `{"bits":8}`, false, ""},
	} {
		file := listedFile("a.weight f8, a.weight_scale f32 0, b.weight f8, b.weight_scale f32 0")
		found, err := ReadMarkerFiles(file, nil, func(name string) ([]byte, error) {
			if name != c.name {
				return nil, fs.ErrNotExist
			}
			return []byte(c.text), nil
		})
		if err == nil {
			err = Recognize(file, nil, false)
		}
		if err != nil || isCopyOnly(file.Tensors[0]) == c.decoded {
			t.Fatalf("%s: the codes have the origin %+v, %v", c.text, file.Tensors[0].Native, err)
		}
		var after []*lazy.Tensor
		for _, stored := range file.Tensors {
			loaded := Load(stored, false)
			loaded.Name = stored.Name
			after = append(after, loaded)
		}
		if texts, err := found.Update(file.Tensors, after, out); len(texts) > 0 || err != nil {
			t.Errorf("%s: a copy gives %q, %v", c.text, texts, err)
		}
		if !c.decoded {
			continue
		}
		after[0].SetValues(after[0].Data)
		if _, err := found.Update(file.Tensors, after, out); err == nil || !strings.Contains(err.Error(), "dequantize all") {
			t.Errorf("%s: dequantizing one of two gives %v", c.text, err)
		}
		after[1].SetValues(after[1].Data)
		texts, err := found.Update(file.Tensors, after, out)
		if text, changed := texts[c.name]; !changed || string(text) != c.plain || err != nil {
			t.Errorf("%s: dequantizing gives %q, %v", c.text, texts, err)
		}
	}
}
