package peft

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/tensor"
)

// Base is the model that an adapter is merged into.
type Base struct {
	Model   *hf.Model
	Tensors []*lazy.Tensor
	// Selects reports whether the user wants a tensor changed.
	Selects func(name string) bool
	// MayGain reports whether the user wants a tensor of the adapter added, if the model lacks it.
	MayGain func(name string) bool
}

// Merge is what an adapter does to one base model.
type Merge struct {
	// Changes is by the names of the model's tensors. A tensor with only Additions has the zero Change.
	Changes map[string]Change
	// Additions are the new tensors, by the name of the one that they follow.
	Additions map[string][]Addition
	// Amendment is how the config must follow.
	Amendment hf.Amendment
}

// Addition is a new tensor. It is made by changing a copy of the tensor that it follows, unless it is new to the model.
type Addition struct {
	Name string
	Change
	// IsNew is set if the tensor is just its Replacement.
	IsNew bool
}

// merger works out a Merge.
type merger struct {
	*Adapter
	Base
	*Merge
	shapes map[string]tensor.Shape // of the base's tensors, and of a tied head that it does not store
	tying  *hf.Tying               // nil if the head is not tied
	// claimed has the model's name for each of the adapter's that match has found.
	claimed map[string]string
}

// MergeInto finds the tensor of a model that each of the adapter's is for, and checks that they fit.
func (a *Adapter) MergeInto(base Base) (*Merge, error) {
	m := &merger{Adapter: a, Base: base, shapes: make(map[string]tensor.Shape, len(base.Tensors))}
	m.claimed = map[string]string{}
	m.Merge = &Merge{Changes: map[string]Change{}, Additions: map[string][]Addition{}}
	for _, t := range base.Tensors {
		m.shapes[t.Name] = t.Shape()
	}
	if a.config.usesHead() {
		m.tying = base.Model.Tying(base.Tensors)
	}
	if m.tying != nil && !m.tying.HeadIsStored {
		m.shapes[m.tying.Head] = m.shapes[m.tying.Embedding]
	}
	unmatched, err := m.match()
	if err != nil {
		return nil, err
	}
	if unmatched, err = m.shareEmbeddings(m.shareBiases(unmatched)); err != nil {
		return nil, err
	}
	for _, name := range unmatched {
		if change := a.changes[name]; change.Update != nil || !base.MayGain(name) {
			return nil, m.unmatchedError(name)
		}
	}
	m.shareTiedWeights()
	if err := m.checkShapes(); err != nil {
		return nil, err
	}
	maps.DeleteFunc(m.Changes, m.isLeft)
	if err := m.checkTyingIsKnown(); err != nil {
		return nil, err
	}
	if err := m.untie(); err != nil {
		return nil, err
	}
	m.resizeVocabulary()
	return m.Merge, m.addNew(unmatched)
}

// match fills in Changes, and lists the adapter's names that the model has no tensor for.
func (m *merger) match() (unmatched []string, err error) {
	var others []string
	for _, name := range slices.Sorted(maps.Keys(m.shapes)) {
		if change, found := m.changes[name]; found {
			m.claimed[name] = name
			m.Changes[name] = change
		} else {
			others = append(others, name)
		}
	}
	if len(m.claimed) == len(m.changes) {
		return nil, nil
	}
	for _, name := range others {
		for _, alias := range m.Model.Aliases(name) {
			change, found := m.changes[alias]
			if !found || m.claimed[alias] == alias {
				continue
			}
			if other := m.claimed[alias]; other != "" {
				return nil, fmt.Errorf("its tensor %q could be for %q or for %q; rename the model's tensors to fit it first",
					change.tensorName(), other, name)
			}
			if other, taken := m.Changes[name]; taken {
				return nil, fmt.Errorf("its tensors %q and %q are both for %q", other.tensorName(), change.tensorName(), name)
			}
			m.claimed[alias] = name
			m.Changes[name] = change
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.changes)), func(name string) bool { return m.claimed[name] != "" }), nil
}

// isLeft reports whether the user wants a tensor unchanged. A head that the model does not store goes with the embeddings.
func (m *merger) isLeft(name string, _ Change) bool {
	if t := m.tying; t != nil && name == t.Head && !t.HeadIsStored && m.Selects(t.Embedding) {
		return false
	}
	return !m.Selects(name)
}

// addNew puts the tensors that the model gains after the last one that changes.
func (m *merger) addNew(names []string) error {
	if len(names) == 0 {
		return nil
	}
	if err := m.checkSamePrefix(names[0]); err != nil {
		return err
	}
	for _, t := range slices.Backward(m.Tensors) {
		if _, changes := m.Changes[t.Name]; !changes {
			continue
		}
		for _, name := range names {
			m.Additions[t.Name] = append(m.Additions[t.Name], Addition{Name: name, Change: m.changes[name], IsNew: true})
		}
		return nil
	}
	return errors.New("it would add tensors and change none")
}
