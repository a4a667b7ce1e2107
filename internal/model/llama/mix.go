package llama

import (
	"errors"
	"fmt"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/gguf"
	"github.com/tproc/tproc/kernels/ggml"
	"github.com/tproc/tproc/tensor"
)

var errNoModel = errors.New("needs a GGUF model as its input; " +
	"make one from a Hugging Face folder with llama.cpp's convert_hf_to_gguf.py")

// mix chooses the type of each tensor of one model, as llama-quantize does. It counts layers as it goes,
// so typeFor must be called for the tensors in layer order.
type mix struct {
	base            tensor.Type
	layers, experts int64
	falcon          bool
	seventyB        bool  // llama.cpp counts the model as one of 70B parameters
	tied            bool  // the embeddings serve as the output too
	values          int64 // how many value projections there are

	valuesSeen, downsSeen int64
}

func newMix(h gguf.Header, tensors []*format.Tensor, base tensor.Type) (*mix, error) {
	if index, count := h.Split(); count > 1 {
		return nil, fmt.Errorf("needs the whole model, not part %d of %d", index+1, count)
	}
	architecture := h.Architecture()
	if architecture == "" {
		return nil, errNoModel
	}
	m := &mix{base: base, falcon: architecture == "falcon", tied: true}
	var given bool
	if m.layers, given = h.Integer(architecture + ".block_count"); !given {
		return nil, fmt.Errorf("needs the key %q, which every language model has", architecture+".block_count")
	}
	m.experts, _ = h.Integer(architecture + ".expert_count")
	m.seventyB = isSeventyB(h, architecture, m.layers)
	for _, t := range tensors {
		switch roleOf(t.Name) {
		case roleOutput:
			m.tied = false
		case roleValue:
			m.values++
		}
	}
	return m, nil
}

func isSeventyB(h gguf.Header, architecture string, layers int64) bool {
	switch architecture {
	case "llama", "llama-embed":
		heads, _ := h.Integer(architecture + ".attention.head_count")
		keyHeads, given := h.Integer(architecture + ".attention.head_count_kv")
		return layers == 80 && given && keyHeads != heads
	case "deci", "olmo", "qwen2":
		return layers == 80
	case "jais2":
		return layers == 68
	}
	return false
}

func (m *mix) typeFor(t *format.Tensor) (tensor.Type, error) {
	if !isQuantizable(t) {
		return t.Type, nil
	}
	to, err := m.preferred(t)
	if err == nil && !t.Shape.FillsBlocks(to) {
		to, err = fallback(t.Shape, to)
	}
	if err == nil && to != t.Type && (!t.Type.IsFloat() || t.Quant != nil) {
		err = fmt.Errorf("it is %v already, and quantizing twice loses quality; start from a float model, or put dequantize first",
			t.Type)
	}
	return to, err
}

func (m *mix) preferred(t *format.Tensor) (tensor.Type, error) {
	switch role := roleOf(t.Name); {
	case role == roleOutput || role == roleEmbedding && m.tied:
		if m.falcon || m.base == ggml.Q80 || !t.Shape.FillsBlocks(m.base) {
			return ggml.Q80, nil
		}
		return ggml.Q6K, nil
	case role == roleValue:
		return m.nextValue(), nil
	case role == roleDown:
		return m.nextDown(t.Name)
	case role == roleKey && m.experts == 8:
		return ggml.Q80, nil
	case role == roleAttentionOutput && m.experts == 8 && m.base == ggml.Q4K && !m.falcon:
		return ggml.Q5K, nil
	}
	return m.base, nil
}

// favours reports whether a scheme ending in _m spends more bits on layer i of n:
// the first and last eighths, and every third layer between them.
func (m *mix) favours(i, n int64) bool {
	return (m.base == ggml.Q4K || m.base == ggml.Q5K) && (i < n/8 || i >= 7*n/8 || (i-n/8)%3 == 2)
}

func (m *mix) nextValue() tensor.Type {
	layer := m.valuesSeen
	m.valuesSeen++
	switch {
	case m.experts == 8:
		return ggml.Q80
	case m.favours(layer, m.values):
		return ggml.Q6K
	case m.seventyB && m.base == ggml.Q4K:
		return ggml.Q5K
	}
	return m.base
}

func (m *mix) nextDown(name string) (tensor.Type, error) {
	layer := m.downsSeen
	m.downsSeen++
	if m.experts > 1 { // a layer may have several down projections, so their count does not give the layer
		layer = layerOf(name)
		if layer < 0 || layer >= m.layers {
			return tensor.Type{}, fmt.Errorf("its name puts it in none of the model's %d layers", m.layers)
		}
	}
	switch {
	case !m.favours(layer, m.layers):
		return m.base, nil
	case m.falcon && m.base == ggml.Q4K && layer >= m.layers/16:
		return ggml.Q5K, nil
	}
	return ggml.Q6K, nil
}

// fallback replaces a type whose blocks do not fit the rows.
func fallback(shape tensor.Shape, wanted tensor.Type) (tensor.Type, error) {
	var smaller tensor.Type
	switch wanted {
	case ggml.Q4K:
		smaller = ggml.Q50
	case ggml.Q5K:
		smaller = ggml.Q51
	case ggml.Q6K:
		smaller = ggml.Q80
	default:
		return wanted, fmt.Errorf("rows of %d values do not fill %v blocks of %d, and llama-quantize has no fallback for that type",
			shape.Last(), wanted, wanted.BlockValues())
	}
	if !shape.FillsBlocks(smaller) {
		return tensor.Float16, nil
	}
	return smaller, nil
}
