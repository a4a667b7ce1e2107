package hf

import (
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/pyjson"
)

// This file finds the tensors that are one parameter in the loaded model.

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
	classes := strings.Join(m.config.classes(), " ")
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
	keys, _ := m.config.textKeys()
	// A nested config, such as Gemma 3's, leaves out a vocab_size that is the default.
	if usual := m.usualEmbedding(tensors); usual != nil && keys.Find("vocab_size") < 0 {
		tying.Embedding = usual.Name
	}
	if tying.Embedding == "" {
		return nil
	}
	tying.IsCertain = !tying.HeadIsStored || pyjson.Get[bool](keys, tieKey) || pyjson.Get[bool](m.config.keys(), tieKey)
	// A checkpoint of the bare model has no place for a head. In BERT's, a bias is tied too.
	hasPlace := m.known && len(heads) == 1 && slices.Contains([]string{"lm_head", "embed_out"}, lastOf(heads[0])) &&
		slices.Contains(expand(m.Layers[embeddingRole]), ModuleOf(tying.Embedding))
	// In encoder-decoders the key also decides other things, such as whether T5 scales its outputs.
	tying.CanUntie = !m.callsSubmodels() && (hasPlace || tying.HeadIsStored && lastOf(ModuleOf(tying.Head)) != "decoder")
	return tying
}

// usualEmbedding finds the embeddings of the vocabulary by their name alone. It is nil if there are none.
func (m *Model) usualEmbedding(tensors []*lazy.Tensor) *lazy.Tensor {
	for _, t := range tensors {
		isBesideBlocks := !isInBlock(patternOf(t.Name)) && m.towerOf(t.Name) == ""
		if isMatrix(t) && isBesideBlocks && m.is(t, embeddingRole) && !isPositionTable(t.Name) {
			return t
		}
	}
	return nil
}

// PerhapsTied names the embeddings and any head of a model that has no config to say whether they are tied.
func (m *Model) PerhapsTied(tensors []*lazy.Tensor) []string {
	if m.HasConfig() {
		return nil
	}
	embedding := m.usualEmbedding(tensors)
	if embedding == nil {
		return nil
	}
	names := []string{embedding.Name}
	for _, t := range tensors {
		if m.IsHead(t.Name) && t.Shape().Equal(embedding.Shape()) {
			names = append(names, t.Name)
		}
	}
	return names
}

// SharedEmbeddings names the stored copies of the one embedding that an encoder and a decoder both use, as in T5 and BART.
func (m *Model) SharedEmbeddings(tensors []*lazy.Tensor) (names []string) {
	for _, t := range tensors {
		if MayBeSharedEmbedding(t.Name) {
			names = append(names, t.Name)
		}
	}
	isOriginal := func(module string) bool { return lastOf(module) == "shared" }
	storesOriginal := slices.ContainsFunc(names, func(name string) bool { return isOriginal(ModuleOf(name)) })
	if !storesOriginal && !slices.ContainsFunc(expand(m.Layers[embeddingRole]), isOriginal) {
		return nil
	}
	return names
}

// MayBeSharedEmbedding reports whether a name is one of those that such an embedding has.
func MayBeSharedEmbedding(name string) bool {
	endsWith := func(ending string) bool { return strings.HasSuffix("."+name, ending) }
	return !isInBlock(patternOf(name)) &&
		slices.ContainsFunc([]string{".shared.weight", ".encoder.embed_tokens.weight", ".decoder.embed_tokens.weight"}, endsWith)
}

// TiedBiasOf gives the second name of the bias of a head like BERT's, which is the one that checkpoints store.
// It is empty for any other name.
func TiedBiasOf(name string) string {
	if head, found := strings.CutSuffix(name, ".decoder.bias"); found {
		return head + ".bias"
	}
	return ""
}
