// Package llama holds what tproc knows about llama.cpp models: the mix of types that llama-quantize gives their
// tensors, and which tensors must keep their type. Package gguf reads and writes their files.
package llama

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/gguf"
	"github.com/tproc/tproc/kernels/ggml"
	"github.com/tproc/tproc/tensor"
)

// scheme is a mix of types. Most tensors get the type base.
type scheme struct {
	name string
	base tensor.Type
}

func schemes() []scheme {
	return []scheme{{"q8_0", ggml.Q80}, {"q4_0", ggml.Q40}, {"q4_k_m", ggml.Q4K}, {"q5_k_m", ggml.Q5K}, {"q6_k", ggml.Q6K}}
}

// SchemeNames lists the names that Quantize takes.
func SchemeNames() (names []string) {
	for _, s := range schemes() {
		names = append(names, s.name)
	}
	return names
}

// Quantize chooses types as llama-quantize does without an importance matrix. It gives the new type of each tensor
// that is to change: a block type, or Float16 where no block fits the rows. It changes no tensor, but updates
// the file's header, so that the output has llama-quantize's keys and order of tensors.
func Quantize(file *lazy.File, schemeName string) (map[string]tensor.Type, error) {
	at := slices.Index(SchemeNames(), schemeName)
	if at < 0 {
		return nil, fmt.Errorf("unknown GGUF scheme %q; the schemes are %s", schemeName, strings.Join(SchemeNames(), ", "))
	}
	base := schemes()[at].base
	tensors := make([]*format.Tensor, len(file.Tensors))
	for i, t := range file.Tensors {
		tensors[i] = describe(t)
	}
	header := headerOf(file)
	m, err := newMix(header, tensors, base)
	if err != nil {
		return nil, fmt.Errorf("scheme %s %w", schemeName, err)
	}
	types := map[string]tensor.Type{}
	byLayer := func(a, b *format.Tensor) int { return compareInLayerOrder(a.Name, b.Name) }
	for _, t := range slices.SortedFunc(slices.Values(tensors), byLayer) {
		to, err := m.typeFor(t)
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
		}
		if to != t.Type {
			types[t.Name] = to
			t.Type = to
		}
	}
	file.Header.Native = header.Quantized(base, tensors, compareInLayerOrder)
	return types, nil
}

// KeepsType reports whether t belongs to a model that is being written as GGUF, and is one that llama-quantize
// leaves alone even for F16, as it does norms, biases and routers.
func KeepsType(file *lazy.File, t *lazy.Tensor) bool {
	return writesModel(file) && !isQuantizable(describe(t))
}

func writesModel(file *lazy.File) bool {
	return file.OutputFormat == &gguf.Format && isModel(headerOf(file))
}

// isModel reports whether a file is a language model or a multimodal projector, rather than just tensors.
func isModel(h gguf.Header) bool {
	architecture := h.Architecture()
	_, layered := h.Integer(architecture + ".block_count")
	return layered || architecture == "clip"
}

// headerOf gives an empty header for a file that was not read from GGUF.
func headerOf(file *lazy.File) (h gguf.Header) {
	if file.Header != nil {
		h, _ = file.Header.Native.(gguf.Header)
	}
	return h
}

func describe(t *lazy.Tensor) *format.Tensor {
	return &format.Tensor{Name: t.Name, Type: t.Type(), Shape: t.Shape()}
}
