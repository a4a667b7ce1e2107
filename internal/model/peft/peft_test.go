package peft

import (
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// A key without special characters is matched without an expression, and must give what PEFT's expression would.
func TestPlainKeysMatchAsExpressions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	word := func() string {
		text := make([]byte, random.IntN(5))
		for i := range text {
			text[i] = "ab."[random.IntN(3)]
		}
		return string(text)
	}
	for range 3000 {
		key, module := word(), word()
		var p patterns
		if err := json.Unmarshal([]byte(`{"`+key+`":2}`), &p); err != nil {
			t.Fatal(err)
		}
		want := regexp.MustCompile(`^(.*\.)?(` + key + `)$`).MatchString(module)
		if got := p.valueFor(module, 1) == 2; got != want {
			t.Fatalf("key %q matches %q: %t, want %t", key, module, got, want)
		}
	}
}

// An adapter that is accepted must have an update that fits its weight.
func FuzzAdapter(f *testing.F) {
	f.Add(`{"peft_type":"LORA","r":2}`, "l.lora_A.weight", "l.lora_B.weight", []byte{2, 3}, []byte{4, 2})
	f.Add(`{"peft_type":"LORA","rank_pattern":{"[k-m]":1}}`, "l.lora_embedding_A", "l.lora_embedding_B", []byte{1, 4}, []byte{3, 1})
	f.Fuzz(func(t *testing.T, config, first, second string, firstShape, secondShape []byte) {
		stored := func(name string, extents []byte) *format.Tensor {
			shape := tensor.Shape{}
			for _, extent := range extents[:min(len(extents), 5)] {
				shape = append(shape, int64(extent))
			}
			return &format.Tensor{Name: name, Type: tensor.Float32, Shape: shape}
		}
		adapter, err := New([]byte(config), []*format.Tensor{stored(first, firstShape), stored(second, secondShape)})
		if err != nil {
			return
		}
		weight := lazy.Placeholder(tensor.Float32, tensor.Shape{4, 3})
		weight.Name = "l.weight"
		always := func(string) bool { return true }
		merge, err := adapter.MergeInto(Base{Model: hf.ModelOf(&lazy.File{}), Tensors: []*lazy.Tensor{weight}, Selects: always, MayGain: always})
		if err != nil {
			return
		}
		if u := merge.Changes["l.weight"].Update; u != nil && u.A.Shape[1:].Count()*u.B.Shape[0] != 12 {
			t.Errorf("A of shape %v and B of shape %v were taken for a weight of shape [4, 3]", u.A.Shape, u.B.Shape)
		}
	})
}
