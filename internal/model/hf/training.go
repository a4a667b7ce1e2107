package hf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
)

// A training checkpoint names its tensors as its script pleases, usually under a prefix and beside an optimizer's.
// Transformers would load such a folder with random weights and only a warning, so this file checks the names.

// optimizerStates are the last components of the names that PyTorch's usual optimizers give their tensors.
var optimizerStates = []string{"exp_avg", "exp_avg_sq", "momentum_buffer", "square_avg"}

// checkTraining refuses tensors that are plainly not those of the config's model.
func (m *Model) checkTraining(change Change) error {
	tensors := change.After
	if change.Form == Distributed && m.known {
		return cmp.Or(m.checkDistributed(tensors), m.checkBasePrefix(tensors), m.checkEnds(tensors))
	}
	if err := checkWrappers(tensors); err != nil {
		return err
	}
	if change.Form == Pickles && m.hasUsualClass() {
		if err := m.checkOuterModule(tensors); err != nil {
			return err
		}
	}
	isSame := func(old *format.Tensor, t *lazy.Tensor) bool { return old.Name == t.Name }
	if slices.EqualFunc(change.Before, tensors, isSame) {
		return nil
	}
	return m.checkBasePrefix(tensors)
}

// checkDistributed is stricter than the checks of other forms, since transformers never saves such a checkpoint itself.
func (m *Model) checkDistributed(tensors []*lazy.Tensor) error {
	hasLayers := m.hasBlockLayers(tensors)
	for _, t := range tensors {
		isState := slices.Contains(optimizerStates, lastOf(t.Name))
		prefix := m.prefixOf(t.Name)
		switch {
		case isState || prefix != "" && hasLayers:
			return fmt.Errorf("tensor %q is no weight of architecture %s; pick the model's with --tensors", t.Name, m.describe())
		case prefix != "":
			return m.prefixError(t.Name, prefix)
		}
	}
	if !hasLayers {
		return fmt.Errorf("no tensor is named as the layers of architecture %s are, so the folder would not load; rename them", m.describe())
	}
	return nil
}

func (m *Model) hasBlockLayers(tensors []*lazy.Tensor) bool {
	return slices.ContainsFunc(tensors, func(t *lazy.Tensor) bool { return m.isBlockLayer(t.Name) })
}

// hasUsualClass reports whether the model's class is named as those of transformers are. Any other, such as
// StableDiffusionSafetyChecker, may hold one of those under a prefix.
func (m *Model) hasUsualClass() bool {
	isOther := func(class string) bool { return !strings.Contains(class, "For") && !strings.HasSuffix(class, "Model") }
	return !m.config.hasOwnClasses() && !slices.ContainsFunc(m.config.classes(), isOther)
}

// checkEnds refuses a language model without its embeddings or its head, which a glob for its blocks leaves out.
func (m *Model) checkEnds(tensors []*lazy.Tensor) error {
	isCausal := func(class string) bool { return strings.HasSuffix(class, "ForCausalLM") }
	if !slices.ContainsFunc(m.config.classes(), isCausal) {
		return nil
	}
	needed := []role{embeddingRole}
	if !m.config.mayTieHead() {
		needed = append(needed, headRole)
	}
	for _, role := range needed {
		if m.Layers[role] != nil && !slices.ContainsFunc(tensors, func(t *lazy.Tensor) bool { return m.is(t, role) }) {
			return fmt.Errorf("the model would lack its %s, %q; let --tensors take it too", role, expand(m.Layers[role])[0]+".weight")
		}
	}
	return nil
}

// CodesOf names the weight that a tensor would be a quantization parameter of. It is empty for any other tensor.
func CodesOf(name string) string {
	if module, leaf := splitLeaf(name); isKnownParameter(leaf) {
		return module + ".weight"
	}
	return ""
}
