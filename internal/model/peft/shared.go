package peft

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/model/hf"
)

// Some parameters have several names, and a checkpoint may store any of them. The functions of this file give the change of
// such a parameter to each name that is stored. They take the adapter's unmatched names, and return those that remain so.

// shareBiases is for a head like BERT's. Its decoder computes with the bias, so the decoder's change counts.
func (m *merger) shareBiases(unmatched []string) []string {
	for name, change := range m.changes {
		tied := hf.TiedBiasOf(name)
		if _, isStored := m.shapes[tied]; isStored && tied != "" {
			m.Changes[tied] = change
			unmatched = slices.DeleteFunc(unmatched, func(other string) bool { return other == name })
		}
	}
	return unmatched
}

// shareEmbeddings is for the embedding that an encoder and a decoder share. PEFT adapts it under one name at a time,
// so that the others still compute with the old weight, and no checkpoint can hold both.
func (m *merger) shareEmbeddings(unmatched []string) ([]string, error) {
	stored := m.Model.SharedEmbeddings(m.Tensors)
	if stored == nil {
		return unmatched, nil
	}
	var changes []Change
	for _, name := range stored {
		if change, found := m.Changes[name]; found {
			changes = append(changes, change)
		}
	}
	for _, name := range unmatched {
		if hf.MayBeSharedEmbedding(name) {
			changes = append(changes, m.changes[name])
		}
	}
	if at := slices.IndexFunc(changes, Change.isOfOneLayer); at >= 0 && slices.ContainsFunc(stored, m.Selects) {
		return nil, fmt.Errorf("its tensor %q is for just one of the layers that share %q, and those cannot be stored apart; %s",
			changes[at].tensorName(), stored[0], unmergedAdvice)
	}
	if changes != nil {
		for _, name := range stored {
			m.Changes[name] = changes[0]
		}
	}
	return slices.DeleteFunc(unmatched, hf.MayBeSharedEmbedding), nil
}
