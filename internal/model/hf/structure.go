package hf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// A loader builds a model from its config, and then looks for a tensor of the right name and shape for each weight.
// This file refuses the changes after which it would not find them, or would take codes for values.

const configAdvice = "give the keys of config.json that change with it, as in config: {vocab_size: 500}, or config: {} if none does; " +
	"or write to a .safetensors file"

// checkStructure compares the tensors after a change with those before it. Old is the config before its settings.
func (m *Model) checkStructure(old *Config, change Change) error {
	if change.Loader == standalone || change.Loader == Transformers && old == nil {
		return nil // nothing says what the tensors should be
	}
	if err := checkPlainTypes(change); err != nil {
		return err
	}
	writesAsItIs := change.Settings != nil && !SetsKeys(change.Settings)
	if old != nil && !writesAsItIs {
		if err := m.checkTraining(change); err != nil {
			return fmt.Errorf("%w, or give config: {} to write it as it is", err)
		}
	}
	isSame := func(old *format.Tensor, t *lazy.Tensor) bool {
		return t.Name == old.Name && t.Shape().Equal(shapeOf(old))
	}
	if change.Settings == nil && slices.EqualFunc(change.Before, change.After, isSame) {
		return nil
	}
	switch what := m.difference(change); {
	case what != "" && old == nil:
		return fmt.Errorf("%s, so the folder would not load; write to a .safetensors file, and change its settings to fit", what)
	case what != "" && change.Settings == nil:
		return fmt.Errorf("%s, so the folder would not load; %s", what, configAdvice)
	}
	return cmp.Or(
		m.checkSizes(old, change), m.checkLabels(old, change), m.checkTying(old, change.After),
		m.checkDropped(old, change), m.checkLayers(old, change),
	)
}

// checkLayers refuses to put layers that the architecture does not have in the place of some that it needs,
// as a fuse does without a new model_type.
func (m *Model) checkLayers(old *Config, change Change) error {
	if !m.known || m.config.hasOwnClasses() {
		return nil
	}
	before := NewModel(old, change.Before)
	had := make(map[string]bool, len(change.Before))
	lost := 0
	for _, t := range change.Before {
		had[t.Name] = true
		if before.isBlockLayer(t.Name) {
			lost++
		}
	}
	stray := ""
	for _, t := range change.After {
		switch {
		case m.isBlockLayer(t.Name):
			lost--
		case isMatrix(t) && isInBlock(patternOf(t.Name)) && (!had[t.Name] || before.isBlockLayer(t.Name)):
			stray = cmp.Or(stray, t.Name)
		}
	}
	if stray == "" || lost <= 0 && old.modelType() == m.config.modelType() {
		return nil
	}
	return fmt.Errorf("architecture %s has no tensor %q, and would load with random weights in its place; "+
		"give config the model_type and the architectures of a model that has just these layers, or write to a .safetensors file",
		m.describe(), stray)
}

// checkTying refuses settings that untie a head that has no tensor, or tie one that is quantized.
func (m *Model) checkTying(old *Config, tensors []*lazy.Tensor) error {
	if !m.known || m.Layers[headRole] == nil || old.mayTieHead() == m.config.mayTieHead() {
		return nil
	}
	head := slices.IndexFunc(tensors, func(t *lazy.Tensor) bool { return isMatrix(t) && m.is(t, headRole) })
	switch {
	case !m.config.mayTieHead() && head < 0:
		return errors.New("config: the model has no tensor for its head, so tie_word_embeddings cannot be false")
	case m.config.mayTieHead() && head >= 0 && tensors[head].Quantized():
		return fmt.Errorf("config: tensor %q is quantized, so tie_word_embeddings cannot be true; dequantize it", tensors[head].Name)
	}
	return nil
}

// checkDropped refuses to drop a weight outside the blocks, such as the final norm, which no size in a config can remove.
// Settings that name another class may do without it.
func (m *Model) checkDropped(old *Config, change Change) error {
	classesOf := func(c *Config) []string { return append(c.classes(), c.modelType()) }
	// The names in a training checkpoint are not yet the model's, so checkTraining looks at those after the change.
	wasModel := change.Form != Distributed && slices.ContainsFunc(change.Before, func(t *format.Tensor) bool { return m.isBlockLayer(t.Name) })
	if !m.known || !wasModel || !slices.Equal(classesOf(old), classesOf(m.config)) {
		return nil
	}
	kept := map[string]bool{}
	baseModels := map[string]bool{} // the modules that have a list of blocks
	for _, t := range change.After {
		pattern := patternOf(t.Name)
		kept[t.Name] = true
		if list, _, inBlock := strings.Cut(pattern, ".#."); inBlock {
			baseModels[ModuleOf(list)] = true
		}
	}
	for _, t := range change.Before {
		pattern := patternOf(t.Name)
		module, isWeight := strings.CutSuffix(t.Name, ".weight")
		layer := m.layerOfTensor(t.Name)
		isNeededHead := layer != nil && layer.role == headRole && !m.config.mayTieHead() && len(baseModels) > 0
		isRenamed := layer != nil && slices.ContainsFunc(layer.names, func(name string) bool { return kept[name+".weight"] })
		isDropped := isWeight && !kept[t.Name] && !isRenamed
		liesBesideBlocks := !isInBlock(pattern) && baseModels[ModuleOf(module)]
		if isDropped && (isNeededHead || liesBesideBlocks) {
			return fmt.Errorf("the model would lack tensor %q; keep it, or give the class that does without it as config: {architectures: [NAME]}",
				t.Name)
		}
	}
	return nil
}

// isWeightType reports whether a loader can compute with plain values of a type.
func isWeightType(t tensor.Type) bool { return t.IsFloat() && t.Size() > 1 }

// checkPlainTypes refuses weights that were cast to float8 or to integers, which have no scales.
func checkPlainTypes(change Change) error {
	isSuspect := func(t *lazy.Tensor) bool {
		canBeWeight := isWeightType(t.Type()) || t.Type().IsFloat() && change.Loader.widensFloat8
		return t.Quant == nil && t.CopyOnly == "" && !canBeWeight
	}
	if !slices.ContainsFunc(change.After, isSuspect) {
		return nil
	}
	had := map[tensor.Type]int{}
	wasWeight := map[string]bool{}
	for _, t := range change.Before {
		wasWeight[t.Name] = t.Quant != nil || isWeightType(t.Type)
		if !wasWeight[t.Name] {
			had[t.Type]++
		}
	}
	for _, t := range change.After {
		if !isSuspect(t) {
			continue
		}
		// A renamed tensor is known only by its type.
		weight, sameName := wasWeight[t.Name]
		if !sameName {
			had[t.Type()]--
			weight = had[t.Type()] < 0
		}
		if weight {
			return fmt.Errorf("tensor %q would be %v without scales, which a model cannot run on; "+
				"skip such weights, quantize a transformers model with a scheme such as fp8-dynamic, or write to a .safetensors file", t.Name, t.Type())
		}
	}
	return nil
}

// shapeOf is the shape that the stages see for a tensor as it was read.
func shapeOf(t *format.Tensor) tensor.Shape {
	switch {
	case t.Quant == nil:
		return t.Shape
	case len(t.Quant.Shape) == 2:
		return t.Quant.Shape
	}
	return Load(t, false).Shape() // a layout may store its axes in another order
}

// difference describes the first tensor that a change drops, adds or reshapes, or renames to what no loader knows.
func (m *Model) difference(change Change) string {
	unmatched := make(map[string]*lazy.Tensor, len(change.After))
	for _, t := range change.After {
		unmatched[t.Name] = t
	}
	var gone []*format.Tensor
	for _, old := range change.Before {
		t := unmatched[old.Name]
		delete(unmatched, old.Name)
		if t == nil {
			gone = append(gone, old)
		} else if shape := shapeOf(old); !t.Shape().Equal(shape) {
			return fmt.Sprintf("tensor %q would have shape %v, not %v", t.Name, t.Shape(), shape)
		}
	}
	added := slices.DeleteFunc(slices.Clone(change.After), func(t *lazy.Tensor) bool { return unmatched[t.Name] == nil })
	switch {
	case len(gone) > len(added):
		return fmt.Sprintf("the model would have %d tensors, not %d, and lack %q", len(change.After), len(change.Before), gone[0].Name)
	case len(gone) < len(added):
		return fmt.Sprintf("tensor %q would be new", added[0].Name)
	}
	// A rename keeps the order of the tensors.
	for i, t := range added {
		if shape := shapeOf(gone[i]); !t.Shape().Equal(shape) {
			return fmt.Sprintf("tensor %q would have shape %v, where %q had %v", t.Name, t.Shape(), gone[i].Name, shape)
		}
		if m.known && m.layerOfTensor(gone[i].Name) != nil && m.layerOfTensor(t.Name) == nil {
			return fmt.Sprintf("tensor %q would be named %q, which architecture %s does not have", gone[i].Name, t.Name, m.describe())
		}
	}
	return ""
}
