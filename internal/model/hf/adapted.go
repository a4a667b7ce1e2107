package hf

import (
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
)

// This file has what the merge of an adapter must know of its base model.

// Aliases lists the other names that a tensor has in the classes and versions of transformers.
func (m *Model) Aliases(name string) (aliases []string) {
	pattern := patternOf(name)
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
	size := get[int64](keys, "vocab_size")
	if len(t.Shape()) == 0 || t.Shape()[0] != size || size == 0 || isInBlock(patternOf(t.Name)) || m.towerOf(t.Name) != "" {
		return false
	}
	isPositions := strings.Contains(lastOf(ModuleOf(t.Name)), "pos") || lastOf(ModuleOf(t.Name)) == "wpe"
	if layer := m.layerOfTensor(strings.TrimSuffix(t.Name, ".bias")); layer != nil {
		return slices.Contains([]role{embeddingRole, headRole, sharedRole}, layer.role) && !isPositions
	}
	return len(t.Shape()) == 2 && !isPositions || strings.HasSuffix(t.Name, "bias")
}

// Tying describes a head that shares its weight with the embeddings.
type Tying struct {
	Embedding, Head string // the names of the two weights
	HeadIsStored    bool
	// IsCertain is clear if the head is stored, and the config leaves it to the architecture whether to use that.
	IsCertain bool
	// CanUntie is set if the model computes the same with tie_word_embeddings false, and a copy of the weight as its head.
	CanUntie bool
}

// Tying is nil for a model whose head has a weight of its own, or that has no head.
func (m *Model) Tying(tensors []*lazy.Tensor) *Tying {
	classes := strings.Join(get[[]string](m.config.keys(), "architectures"), " ")
	hasHead := classes == "" || slices.ContainsFunc([]string{"LM", "Generation", "PreTraining"}, func(word string) bool {
		return strings.Contains(classes, word)
	})
	if !m.config.mayTieHead() || !hasHead {
		return nil
	}
	tying := &Tying{Head: "lm_head.weight"}
	heads := expand(m.Layers[headRole])
	if len(heads) == 1 {
		tying.Head = heads[0] + ".weight"
	}
	for _, t := range tensors {
		switch {
		case t.Name == tying.Head:
			tying.HeadIsStored = true
		case isMatrix(t) && m.HasRowForEachToken(t) && (tying.Embedding == "" || strings.HasSuffix(t.Name, "embed_tokens.weight")):
			tying.Embedding = t.Name
		}
	}
	if tying.Embedding == "" {
		return nil
	}
	keys, _ := m.config.textKeys()
	tying.IsCertain = !tying.HeadIsStored || get[bool](keys, tieKey) || get[bool](m.config.keys(), tieKey)
	// A checkpoint of the bare model has no place for a head. In BERT's, a bias is tied too.
	hasPlace := m.known && len(heads) == 1 && slices.Contains([]string{"lm_head", "embed_out"}, lastOf(heads[0])) &&
		slices.Contains(expand(m.Layers[embeddingRole]), ModuleOf(tying.Embedding))
	// In encoder-decoders the key also decides other things, such as whether T5 scales its outputs.
	tying.CanUntie = !m.callsSubmodels() && (hasPlace || tying.HeadIsStored && lastOf(ModuleOf(tying.Head)) != "decoder")
	return tying
}
