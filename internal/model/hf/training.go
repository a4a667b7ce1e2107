package hf

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/globs"
	"github.com/tproc/tproc/internal/lazy"
)

// A training checkpoint names its tensors as its script pleases, usually under a prefix and beside an optimizer's.
// Transformers would load such a folder with random weights and only a warning, so this file checks the names.

// optimizerStates are the last components of the names that PyTorch's usual optimizers give their tensors.
var optimizerStates = []string{"exp_avg", "exp_avg_sq", "momentum_buffer", "square_avg"}

const trainingAdvice = "or give config: {} to write it as it is"

// checkTraining refuses tensors that are plainly not those of the config's model.
func (m *Model) checkTraining(tensors []*lazy.Tensor) error {
	if !m.known {
		return nil
	}
	isLayer := func(t *lazy.Tensor) bool { return m.layerOfTensor(t.Name) != nil }
	hasLayers := slices.ContainsFunc(tensors, func(t *lazy.Tensor) bool { return isLayer(t) && isInBlock(patternOf(t.Name)) })
	for _, t := range tensors {
		isState := slices.Contains(optimizerStates, lastOf(t.Name))
		prefix := m.prefixOf(t.Name)
		switch {
		case isState || prefix != "" && hasLayers:
			return fmt.Errorf("tensor %q is no weight of architecture %s; pick the model's with --tensors, %s", t.Name, m.describe(), trainingAdvice)
		case prefix != "":
			return fmt.Errorf("tensor %q has a prefix that architecture %s does not, so the folder would not load; "+
				"add --tensors '%s*' --rename '{from: ^%s, to: \"\"}', %s",
				t.Name, m.describe(), globs.Escape(prefix), regexp.QuoteMeta(prefix), trainingAdvice)
		}
	}
	if !hasLayers {
		return fmt.Errorf("no tensor is named as the layers of architecture %s are, so the folder would not load; rename them, %s",
			m.describe(), trainingAdvice)
	}
	return m.checkEnds(tensors)
}

// checkEnds refuses a language model without its embeddings or its head, which a glob for its blocks leaves out.
func (m *Model) checkEnds(tensors []*lazy.Tensor) error {
	isCausal := func(class string) bool { return strings.HasSuffix(class, "ForCausalLM") }
	if !slices.ContainsFunc(get[[]string](m.config.keys(), "architectures"), isCausal) {
		return nil
	}
	needed := []role{embeddingRole}
	if !m.config.mayTieHead() {
		needed = append(needed, headRole)
	}
	for _, role := range needed {
		if m.Layers[role] != nil && !slices.ContainsFunc(tensors, func(t *lazy.Tensor) bool { return m.is(t, role) }) {
			return fmt.Errorf("the model would lack its %s, %q; let --tensors take it too, %s", role, expand(m.Layers[role])[0]+".weight", trainingAdvice)
		}
	}
	return nil
}

// prefixOf gives the shortest start of a name without which it would be that of a layer in a block. It is empty if there
// is none, or if the name needs no change.
func (m *Model) prefixOf(name string) string {
	for rest, more := name, true; more; _, rest, more = strings.Cut(rest, ".") {
		if m.layerOfTensor(rest) != nil && isInBlock(patternOf(rest)) {
			return strings.TrimSuffix(name, rest)
		}
	}
	return ""
}

// CodesOf names the weight that a tensor would be a quantization parameter of. It is empty for any other tensor.
func CodesOf(name string) string {
	if module, leaf := splitLeaf(name); isKnownParameter(leaf) {
		return module + ".weight"
	}
	return ""
}
