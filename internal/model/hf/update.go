package hf

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/format"
)

// Change is what a job does to a model.
type Change struct {
	Loader *Loader
	Form   Form             // in which the weights were read
	Before []*format.Tensor // as they were read
	After  []*lazy.Tensor   // as the stages left them
	// Settings is a JSON object of keys to set in the config. It is nil if the user gave none.
	Settings json.RawMessage
}

// Update gives the config and the tensors of a model after a change, or says why no loader would take them.
// The config may be nil. Only a model that NeedsStacks gets other tensors than change.After.
func Update(config *Config, change Change) (*Config, []*lazy.Tensor, error) {
	if err := checkLayouts(change); err != nil {
		return nil, nil, err
	}
	updated, err := config.withSettings(change.Settings)
	if err != nil {
		return nil, nil, err
	}
	m := NewModel(updated, change.Before)
	if err := m.checkStructure(config, change); err != nil || config == nil {
		return nil, change.After, err
	}
	if updated, err = m.describeTypes(change); err != nil {
		return nil, nil, err
	}
	tensors := change.After
	if updated.method() == "" {
		if tensors, err = m.restack(tensors); err != nil {
			return nil, nil, err
		}
	}
	updated, err = change.Loader.readable(config, updated)
	return updated, tensors, err
}

func checkLayouts(change Change) error {
	for _, t := range change.After {
		if t.Quant == nil && !t.Type().Packable() || t.Checkpoint() != nil {
			continue
		}
		first := ""
		if slices.ContainsFunc(change.Before, func(old *format.Tensor) bool { return old.Quant != nil }) {
			first = "dequantize first, as in dequantize: bfloat16, and "
		}
		return fmt.Errorf("tensor %q would be codes in a layout that no model loader knows; "+
			"%squantize with a scheme (%s) as the last stage, or write to a .safetensors file",
			t.Name, first, strings.Join(SchemeNames(), ", "))
	}
	return nil
}

// describeTypes gives the model's config with the type and the quantization of its new tensors.
func (m *Model) describeTypes(change Change) (*Config, error) {
	config, after := m.config, change.After
	byName := make(map[string]*format.Tensor, len(change.Before))
	wasQuantized := false
	for _, t := range change.Before {
		byName[t.Name] = t
		wasQuantized = wasQuantized || t.Quant != nil
	}
	var made *lazy.Tensor // one that a scheme has just quantized
	var kept *lazy.Tensor // one that is still quantized as it was in the input
	var scheme Scheme     // that of made
	var newlyPlain []*lazy.Tensor
	ignores := config.ignoreTest()
	retyped, copyOnly := false, false
	for _, t := range after {
		old, layout := byName[t.Name], t.Checkpoint()
		switch {
		case t.CopyOnly != "":
			copyOnly = true
		case t.Quant == nil:
			retyped = retyped || old == nil || old.Type != t.Type()
			if old == nil && m.mayBeLinear(t) || old != nil && old.Quant != nil {
				newlyPlain = append(newlyPlain, t)
			}
		case !layout.New:
			if err := checkDescribed(ignores, old, t); err != nil {
				return nil, err
			}
			kept = t
		case made == nil:
			made = t
			scheme = schemeOfCodes(t)
		case !scheme.made(t):
			return nil, mixedLayouts(made, t)
		default:
			made = t
		}
	}
	// A quantized model needs a dtype that is true: transformers would take that of some codes, or not convert every tensor to it.
	retyped = retyped || made != nil
	usual := lazy.UsualFloat(after)
	if retyped && !copyOnly && !usual.IsZero() {
		config = config.withType(usual)
	}
	if made != nil && kept != nil {
		return nil, mixedLayouts(kept, made)
	}
	if made != nil || kept != nil {
		if err := m.checkOneFloatType(byName, after, usual, scheme.Runtime); err != nil {
			return nil, err
		}
	}
	switch {
	case made != nil:
		return m.withScheme(config, after, scheme)
	case kept != nil || copyOnly:
		return m.withPlainLayers(config, newlyPlain, after, kept)
	case wasQuantized:
		return config.plain(), nil
	}
	return config, nil
}

// checkDescribed refuses codes that were read quantized, if the config's scheme may not apply to them under their
// present name. Old is the tensor that had that name in the input, or nil.
func checkDescribed(ignores func(module string) bool, old *format.Tensor, t *lazy.Tensor) error {
	const advice = "dequantize first and quantize last, or write to a .safetensors file"
	switch {
	case OriginOf(t.Native).Stored == nil:
		return fmt.Errorf("tensor %q would be codes from another file, which the config does not describe; %s", t.Name, advice)
	case old != nil && old.Quant == nil, old == nil && ignores(ModuleOf(t.Name)):
		return fmt.Errorf("tensor %q would be codes, and the config says that it is not quantized; %s", t.Name, advice)
	}
	return nil
}

func mixedLayouts(a, b *lazy.Tensor) error {
	return fmt.Errorf("tensor %q would be %v and %q newly %v, and the config describes one scheme; "+
		"dequantize first, and quantize once",
		a.Name, schemeOfCodes(a), b.Name, schemeOfCodes(b))
}

// withScheme gives the config of a model that a scheme has just quantized.
func (m *Model) withScheme(config *Config, tensors []*lazy.Tensor, scheme Scheme) (*Config, error) {
	choice := Choice{Scheme: scheme, Model: m}
	var plain []*lazy.Tensor
	for _, t := range tensors {
		if t.Quant == nil && m.mayBeLinear(t) {
			plain = append(plain, t)
		}
		if t.Quant == nil && m.stacks[patternOf(t.Name)].Required {
			return nil, fmt.Errorf("tensor %q would stay stacked, and a quantized model loads its experts only one by one; "+
				"rename it in a run of its own, before the scheme", t.Name)
		}
		if t.Quant == nil {
			continue
		}
		// The stage has checked this too, but a later one may have renamed the tensor. Only a guess is not repeated.
		choice.Only = []string{t.Name}
		if why := choice.Obstacle(t); why != "" {
			return nil, fmt.Errorf("tensor %q would be codes, and %s", t.Name, why)
		}
		if err := choice.checkDecodable(t, tensors); err != nil {
			return nil, err
		}
	}
	if err := m.checkPlain(plain, tensors, scheme.Name, scheme.Runtime, true); err != nil {
		return nil, err
	}
	quantized := m.findQuantized(tensors)
	ignore, err := m.ignoreList(plain, quantized)
	ignore = sortedSet(append(ignore, m.unstoredList(quantized)...))
	described := scheme.describe(m.targets(tensors), ignore)
	if m.callsSubmodels() {
		// Otherwise transformers 5 decodes the weights only when the whole model is first called.
		described = described.With("dequantize", pyjson.Encode(true))
	}
	return config.withQuantization(described), err
}

// withPlainLayers gives the config of a model that stays quantized, except for some layers. Kept is one of the others, or nil.
func (m *Model) withPlainLayers(config *Config, plain, all []*lazy.Tensor, kept *lazy.Tensor) (*Config, error) {
	if len(plain) == 0 {
		return config, nil
	}
	if kept != nil && config.method() == mxfp4 {
		return nil, fmt.Errorf("tensor %q would stay MXFP4 while %q does not, which transformers 4 cannot load; dequantize all of them",
			kept.Name, plain[0].Name)
	}
	scheme := "" // the table's limits are those of compressed-tensors
	if kept != nil && config.method() == compressedTensors {
		scheme = kept.Quant.Scheme
	}
	if err := m.checkPlain(plain, all, scheme, "", false); err != nil {
		return nil, err
	}
	if config.method() == compressedTensors {
		ignore, err := m.ignoreList(plain, m.findQuantized(all))
		return config.ignoring(ignore), err
	}
	// The other methods take no regular expressions, and match a part of a name, so short names would match too much.
	modules := make([]string, len(plain))
	for i, t := range plain {
		modules[i] = ModuleOf(t.Name)
	}
	return config.ignoring(modules), nil
}
