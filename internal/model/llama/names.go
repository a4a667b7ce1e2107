package llama

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// role is what a tensor does in a model, as far as that bears on its type.
type role int

const (
	roleOther role = iota
	roleOutput
	roleEmbedding
	roleValue // fused projections that hold the values too
	roleKey
	roleAttentionOutput
	roleDown
)

func containsAny(name string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
}

func roleOf(name string) role {
	switch {
	case name == "output.weight":
		return roleOutput
	case name == "token_embd.weight" || name == "per_layer_token_embd.weight":
		return roleEmbedding
	case containsAny(name, "attn_v.weight", "attn_qkv.weight", "attn_kv_b.weight"):
		return roleValue
	case strings.Contains(name, "attn_k.weight"):
		return roleKey
	case strings.Contains(name, "attn_output.weight"):
		return roleAttentionOutput
	case strings.Contains(name, "ffn_down"):
		return roleDown
	}
	return roleOther
}

// isQuantizable reports whether t is a weight matrix, other than the kinds that are small or that ggml needs as floats.
func isQuantizable(t *format.Tensor) bool {
	name, isWeight := strings.CutSuffix(t.Name, "weight")
	if !isWeight || !isMatrix(t.Shape) || t.Type.IsInteger() && t.Quant == nil {
		return false
	}
	if _, mixer, isRWKV := strings.Cut(name, "time_mix_"); isRWKV && slices.Contains([]string{
		"first.", "lerp_fused.", "decay_w1.", "decay_w2.",
		"w0.", "w1.", "w2.", "v0.", "v1.", "v2.", "a0.", "a1.", "a2.", "g1.", "g2.",
	}, mixer) {
		return false
	}
	return name != "position_embd." && name != "token_types." && !containsAny(t.Name,
		"_norm.weight", "ffn_gate_inp.weight", // norms and routers
		"altup", "laurel", "per_layer_model_proj", // Gemma 3n
		"ssm_conv1d", "shortconv.conv.weight", // convolutions
		"attn_rel_b.weight", ".position_embd", ".rel_pos", // positions
		"sam.pos_embd", "sam.neck.", "sam.net_", ".patch_embd", ".patch_merger", // vision
	)
}

// layerOf is the N of a name that starts with blk.N, or else -1.
func layerOf(name string) int64 {
	rest, inLayer := strings.CutPrefix(name, "blk.")
	digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
	if layer, err := strconv.ParseInt(digits, 10, 32); inLayer && err == nil {
		return layer
	}
	return -1
}

// compareInLayerOrder sorts the names outside the layers first, then those of each layer, each set alphabetically.
func compareInLayerOrder(a, b string) int {
	return cmp.Or(cmp.Compare(layerOf(a), layerOf(b)), strings.Compare(a, b))
}

// isMatrix reports whether ggml sees two axes or more. It ignores leading extents of 1.
func isMatrix(shape tensor.Shape) bool {
	return len(shape) > 1 && slices.ContainsFunc(shape[:len(shape)-1], func(extent int64) bool { return extent != 1 })
}
