package hf

import (
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/pyjson"
)

// This file has what the merge of an adapter must know of its base model.

// Aliases lists the other names that a tensor has in the classes and versions of transformers.
func (m *Model) Aliases(name string) (aliases []string) {
	pattern := patternOf(modernName(name))
	// The checkpoint may itself be of a class that has other names than the table's.
	originals := []string{pattern}
	for _, rename := range m.Renames {
		if rest, found := strings.CutPrefix(pattern, rename[1]); found {
			originals = append(originals, rename[0]+rest)
		}
	}
	for _, original := range originals {
		for _, alias := range m.rename(original) {
			aliases = append(aliases, nameOf(alias, numbersOf(name)))
		}
	}
	return slices.DeleteFunc(sortedSet(aliases), func(alias string) bool { return alias == name })
}

// modernName gives the name under which transformers loads a tensor of the first BERT checkpoints.
func modernName(name string) string {
	switch {
	case strings.HasSuffix(name, "LayerNorm.gamma"):
		return ModuleOf(name) + ".weight"
	case strings.HasSuffix(name, "LayerNorm.beta"):
		return ModuleOf(name) + ".bias"
	}
	return name
}

// IsTransposed reports whether a layer's weight has its inputs along axis 0, as that of GPT-2's Conv1D has.
func (m *Model) IsTransposed(name string) (transposed, isKnown bool) {
	layer := m.layerOfTensor(name)
	if layer == nil || !m.known {
		return false, false
	}
	return layer.role == otherRole, slices.Contains([]role{otherRole, linearRole, optionalRole, headRole}, layer.role)
}

// HasRowForEachToken reports whether t is the embeddings of the vocabulary, the head or the head's bias.
func (m *Model) HasRowForEachToken(t *lazy.Tensor) bool {
	keys, _ := m.config.textKeys()
	size := pyjson.Get[int64](keys, "vocab_size")
	if len(t.Shape()) == 0 || t.Shape()[0] != size || size == 0 || isInBlock(patternOf(t.Name)) || m.towerOf(t.Name) != "" {
		return false
	}
	isPositions := isPositionTable(t.Name)
	if layer := m.layerOfTensor(strings.TrimSuffix(t.Name, ".bias")); layer != nil {
		return slices.Contains([]role{embeddingRole, headRole, sharedRole}, layer.role) && !isPositions
	}
	return len(t.Shape()) == 2 && !isPositions || strings.HasSuffix(t.Name, "bias")
}

// isPositionTable reports whether an embedding has a row for each position or segment, and not for each token.
func isPositionTable(name string) bool {
	last := lastOf(ModuleOf(name))
	return strings.Contains(last, "pos") || last == "wpe" || last == "token_type_embeddings"
}

// IsLogitsBias reports whether a name is that of the bias of shape [1, tokens] that BART and its kin add to their logits.
func IsLogitsBias(name string) bool { return name == "final_logits_bias" }

// IsHead reports whether a name is that of a language model's head.
func (m *Model) IsHead(name string) bool {
	layer := m.layerOfTensor(name)
	return layer != nil && (layer.role == headRole || layer.role == sharedRole) && !isInBlock(patternOf(name))
}
