package peft

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
)

// A tied head and the embeddings are one weight, but PEFT adapts them as two layers. The merged model is to compute what
// the trained one did, so they stay tied only if both layers end with the same weight.

const (
	unmergedAdvice = "load the adapter with PEFT and leave it unmerged, or train one that leaves the embeddings and the head alone"
	folderAdvice   = "give the model's folder, with its config.json, as the input"
)

// checkTyingIsKnown refuses to adapt the embeddings or the head if nothing says whether they are tied.
func (m *merger) checkTyingIsKnown() error {
	if !m.config.usesHead() {
		return nil
	}
	for _, name := range m.Model.PerhapsTied(m.Tensors) {
		if m.Changes[name].isOfOneLayer() {
			return fmt.Errorf("it changes %q, and only a config says whether the head is tied to the embeddings; %s", name, folderAdvice)
		}
	}
	return nil
}

// shareTiedWeights gives a replacement of the shared weight to both layers. PEFT saves one when the vocabulary was resized.
func (m *merger) shareTiedWeights() {
	if m.tying == nil || !m.tying.IsCertain {
		return
	}
	layers := []string{m.tying.Embedding, m.tying.Head}
	var shared Change
	for _, name := range layers {
		change := m.Changes[name]
		if change.Replacement != nil && (!change.isOwnCopy || m.config.KeepsTied && name == m.tying.Embedding) {
			shared.Replacement = cmp.Or(shared.Replacement, change.Replacement)
		}
	}
	if shared.Replacement == nil {
		return
	}
	isEmbeddingTied := m.config.KeepsTied && m.Changes[m.tying.Embedding].isOwnCopy
	for _, name := range layers {
		if change := m.Changes[name]; !change.isOwnCopy || isEmbeddingTied {
			shared.Update = change.Update
			m.Changes[name] = shared
		}
	}
}

// untie gives the head a weight of its own, if it would differ from the embeddings.
func (m *merger) untie() error {
	tying := m.tying
	if tying == nil {
		return nil
	}
	embedding, head := m.Changes[tying.Embedding], m.Changes[tying.Head]
	if !tying.HeadIsStored {
		delete(m.Changes, tying.Head)
	}
	switch {
	case embedding == head:
		return nil
	case tying.HeadIsStored && embedding.isPlainReplacement() && head.isPlainReplacement():
		return nil // if they were tied in training, the two replacements are equal
	case !tying.HeadIsStored && !m.Selects(tying.Embedding):
		if !head.isOfOneLayer() {
			return nil // the replacement was of the shared weight
		}
		return fmt.Errorf("it changes the head, which is made from %q, and only or skip leaves that out; take it too", tying.Embedding)
	case !tying.CanUntie:
		return fmt.Errorf("it changes %q and the head that is tied to it in different ways, and tproc cannot untie those "+
			"in this architecture; %s", tying.Embedding, unmergedAdvice)
	}
	m.Amendment.Unties = true
	if tying.HeadIsStored {
		return nil
	}
	m.Changes[tying.Embedding] = embedding
	m.Additions[tying.Embedding] = []Addition{{Name: tying.Head, Change: head}}
	stored := m.Tensors[slices.IndexFunc(m.Tensors, func(t *lazy.Tensor) bool { return t.Name == tying.Embedding })]
	described := hf.Described{Name: tying.Head, Type: stored.Type(), Shape: stored.Shape()}
	if head.Replacement != nil {
		described.Shape = head.Replacement.Shape
	}
	if tokens := m.shapeAfter(tying.Embedding)[0]; described.Shape[0] != tokens {
		return fmt.Errorf("it would leave the head with %d tokens, and %q with %d", described.Shape[0], tying.Embedding, tokens)
	}
	m.Amendment.Tensors = append(m.Amendment.Tensors, described)
	return nil
}
