package stages

import (
	"slices"
	"strings"
)

// Role is what a tensor does in a model, as far as its name tells. A checkpoint says no more.
type Role int

// The roles.
const (
	NoMatrix  Role = iota // not the rank-2 weight of a module
	Embedding             // no runtime loads these quantized
	Sensitive             // heads, routers, towers and the like, which schemes take only if they are named
	Linear
)

// RoleOf gives the role of a tensor.
func RoleOf(t *Tensor) Role {
	module, isWeight := strings.CutSuffix(t.Name, ".weight")
	if !isWeight || len(t.Shape()) != 2 || !t.Type().IsFloat() && !t.Quantized() {
		return NoMatrix
	}
	last := module[strings.LastIndexByte(module, '.')+1:]
	holds := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(module, word) })
	}
	is := func(names ...string) bool { return slices.Contains(names, last) }
	switch {
	case is("embed_tokens", "embed_tokens_per_layer", "embed_positions", "embed_in", "embed", "wte", "wpe", "shared", "relative_attention_bias"),
		strings.HasSuffix(last, "embeddings"), strings.HasSuffix(last, "embedding"):
		return Embedding
	case is("embed_out", "head", "output", "score", "classifier", "gate", "q_a_proj", "kv_a_proj_with_mqa"),
		holds("lm_head", "embed", "shared_expert_gate", "router", "conv1d", "linear_attn"),
		strings.Contains(last, "norm"), TowerOf(module) != "":
		return Sensitive
	}
	return Linear
}

// TowerOf gives the component of a module's name that puts it in a vision or audio tower or a projector, if any.
func TowerOf(module string) string {
	for component := range strings.SplitSeq(module, ".") {
		for _, word := range [...]string{"vision", "visual", "audio", "projector", "connector"} {
			if strings.Contains(component, word) {
				return component
			}
		}
	}
	return ""
}
