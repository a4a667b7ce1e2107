package hf

import (
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
)

// role is what a tensor does in a model. A checkpoint does not record that, so it is guessed from the name.
type role int

const (
	roleNone      role = iota // not the rank-2 weight of a module
	roleEmbedding             // no runtime loads these quantized
	roleSensitive             // linear layers that a scheme takes only if told to: heads, routers, vision towers and the like
	roleLinear
)

// IsLinear reports whether t is the weight of a linear layer that a scheme quantizes by default.
func IsLinear(t *lazy.Tensor) bool { return roleOf(t) == roleLinear }

// isLinearModule reports whether a loader would expect t to be quantized, unless the config lists it as ignored.
func isLinearModule(t *lazy.Tensor) bool { return roleOf(t) >= roleSensitive }

func roleOf(t *lazy.Tensor) role {
	module, isWeight := strings.CutSuffix(t.Name, ".weight")
	if !isWeight || len(t.Shape()) != 2 || !t.Type().IsFloat() && !t.Quantized() {
		return roleNone
	}
	last := module[strings.LastIndexByte(module, '.')+1:]
	holds := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(module, word) })
	}
	is := func(names ...string) bool { return slices.Contains(names, last) }
	switch {
	case is("embed_tokens", "embed_tokens_per_layer", "embed_positions", "embed_in", "embed",
		"wte", "wpe", "shared", "relative_attention_bias"),
		strings.HasSuffix(last, "embeddings"), strings.HasSuffix(last, "embedding"):
		return roleEmbedding
	case is("embed_out", "head", "output", "score", "classifier", "gate", "q_a_proj", "kv_a_proj_with_mqa"),
		holds("lm_head", "embed", "shared_expert_gate", "router", "conv1d", "linear_attn"),
		strings.Contains(last, "norm"), towerOf(module) != "":
		return roleSensitive
	}
	return roleLinear
}

// towerOf gives the component of a name, such as "vision_tower", that puts a module in the image or audio side
// of a multimodal model. It is empty for any other module.
func towerOf(module string) string {
	for component := range strings.SplitSeq(module, ".") {
		for _, word := range [...]string{"vision", "visual", "audio", "projector", "connector"} {
			if strings.Contains(component, word) {
				return component
			}
		}
	}
	return ""
}
