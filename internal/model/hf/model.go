package hf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Model is what a config and the table of architectures tell about the tensors of a checkpoint.
type Model struct {
	config *Config // may be nil
	// known is set if the table has the model. If not, architecture is empty, or has the same model made of other parts.
	known bool
	*architecture
	parts []*architecture // of the nested configs, as far as the table has them
}

// FormatName implements format.Native.
func (*Model) FormatName() string { return "safetensors" }

// NewModel looks a config up in the table. The config may be nil.
func NewModel(config *Config) *Model {
	m := &Model{config: config, architecture: &architecture{}}
	parts := config.parts()
	for _, a := range architecturesOf(config.modelType()) {
		m.architecture = a
		if m.known = hasParts(a, parts); m.known {
			return m
		}
	}
	for _, p := range parts {
		m.parts = append(m.parts, architecturesOf(p.modelType)...)
	}
	return m
}

// ModelOf gives the model that a file's tensors come from. For any other file it gives one of which nothing is known.
func ModelOf(file *lazy.File) *Model {
	if m, ok := cmp.Or(file.Header, &format.File{}).Native.(*Model); ok {
		return m
	}
	return &Model{architecture: &architecture{}}
}

// hasParts reports whether a config's parts are those of a row, or differ only in ways that the table does not record.
// A part without a type has the usual one.
func hasParts(a *architecture, parts []part) bool {
	return !slices.ContainsFunc(parts, func(p part) bool {
		usual, matters := a.Parts[p.key]
		rows := architecturesOf(p.modelType)
		isAlike := func(other string) bool {
			return other == p.modelType || len(rows) > 0 && slices.Equal(rows, architecturesOf(other))
		}
		return matters && !slices.ContainsFunc(usual, isAlike)
	})
}

// layerOf gives what is known of the modules of a pattern, or nil.
func (m *Model) layerOf(pattern string) *layer {
	if m.known {
		return m.layers[pattern]
	}
	// Of what the parts and the whole say, anything that keeps the layer plain counts.
	found := m.layers[pattern]
	for _, part := range m.parts {
		if found == nil || obstacles[found.kind] == "" && found.limits == nil {
			found = cmp.Or(part.layerEnding(pattern), found)
		}
	}
	if found != nil {
		return found
	}
	if kind, found := usualKinds()[lastOf(pattern)]; found {
		return &layer{kind: kind}
	}
	return nil
}

// layerOfTensor is layerOf for the name of a weight, or of stacked experts.
func (m *Model) layerOfTensor(name string) *layer {
	pattern := patternOf(strings.TrimSuffix(name, ".weight"))
	return m.layerOf(pattern)
}

// is reports whether a tensor belongs to a layer of some kind.
func (m *Model) is(t *lazy.Tensor, kind kind) bool {
	found := m.layerOfTensor(t.Name)
	return found != nil && found.kind == kind
}

// isMatrix reports whether t has the form of a linear layer's weight.
func isMatrix(t *lazy.Tensor) bool {
	return strings.HasSuffix(t.Name, ".weight") && len(t.Shape()) == 2 && (t.Type().IsFloat() || t.Quantized())
}

// mayBeLinear reports whether a loader may expect t to be quantized, unless the config lists it as ignored.
func (m *Model) mayBeLinear(t *lazy.Tensor) bool { return isMatrix(t) && !m.is(t, embeddingKind) }

// runsInParts is the table's RunsInParts, also for an unknown model.
func (m *Model) runsInParts() bool {
	return m.RunsInParts || get[bool](m.config.keys(), "is_encoder_decoder")
}

// learnPrefix is for a model that is not in the table. If all its blocks lie in one module, that is its base model,
// which can be loaded by itself. The layers then lack the first component of their names.
func (m *Model) learnPrefix(tensors []*lazy.Tensor) {
	prefixes := map[string]bool{}
	for _, t := range tensors {
		if pattern := patternOf(t.Name); isInBlock(pattern) {
			first, rest, _ := strings.Cut(pattern, ".")
			prefixes[first] = !strings.HasPrefix(rest, "#")
		}
	}
	for prefix, holdsLists := range prefixes {
		if m.Types == nil && len(prefixes) == 1 && holdsLists {
			m.Renames = [][2]string{{prefix + ".", ""}}
		}
	}
}

// describe names the architecture for a message.
func (m *Model) describe() string {
	name := fmt.Sprintf("%.60q", m.config.modelType())
	if m.known || m.Parts == nil {
		return name
	}
	var parts []string
	for _, p := range m.config.parts() {
		parts = append(parts, fmt.Sprintf("%.60q", p.modelType))
	}
	return name + " made of " + strings.Join(parts, " and ")
}

// KeepsFloat32 reports whether t is one of the few float32 tensors that a model needs in that type,
// such as the biases by which DeepSeek picks its experts.
func KeepsFloat32(file *lazy.File, t *lazy.Tensor) bool {
	m := ModelOf(file)
	if m.config == nil || t.Type() != tensor.Float32 {
		return false
	}
	pattern := patternOf(t.Name)
	// Many architectures that are not in the table are built on DeepSeek's router.
	return m.float32[pattern] || lastOf(pattern) == "e_score_correction_bias"
}
