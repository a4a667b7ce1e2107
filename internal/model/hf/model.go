package hf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Model is what a config and the table of architectures tell about the tensors of a checkpoint.
type Model struct {
	// Folder holds the weights and the config. It is empty, or ends in a slash.
	Folder string
	// IsComponent is set if that is a subfolder of the input, as in a diffusers pipeline.
	IsComponent bool

	config *Config // may be nil
	// known is set if the table has the model. If not, architecture is empty, or has the same model made of other submodels.
	known bool
	*architecture
	submodels []*architecture // of the nested configs, as far as the table has them
	// amendments are those that stages have made so far. The config has them already.
	amendments []Amendment
}

// FormatName implements format.Native.
func (*Model) FormatName() string { return "safetensors" }

// HasConfig reports whether the model was read with its config.json.
func (m *Model) HasConfig() bool { return m.config != nil }

// NewModel looks up in the table the model that has a config, which may be nil, and some tensors.
func NewModel(config *Config, tensors []*format.Tensor) *Model {
	m := &Model{config: config}
	submodels := config.submodels()
	for _, a := range architecturesOf(config.modelType()) {
		m.architecture = a
		if m.known = hasSubmodels(a, submodels); m.known {
			break
		}
	}
	if m.architecture == nil || m.hasOwnCode(tensors) {
		m.known = false
		m.architecture = &architecture{row: row{Renames: baseModelRenames(tensors)}}
	}
	for _, s := range submodels {
		m.submodels = append(m.submodels, architecturesOf(s.modelType)...)
	}
	return m
}

// hasOwnCode reports whether a model brings its own code, and has only its model_type in common with its row of the table.
func (m *Model) hasOwnCode(tensors []*format.Tensor) bool {
	isListed := func(t *format.Tensor) bool {
		pattern := patternOf(ModuleOf(t.Name))
		return isInBlock(pattern) && m.layers[pattern] != nil
	}
	return m.config.hasOwnClasses() && !slices.ContainsFunc(tensors, isListed)
}

// baseModelRenames is for a model that is not in the table. If all its blocks lie in one module, that is its base model,
// which can be loaded by itself. The layers then lack the first component of their names.
func baseModelRenames(tensors []*format.Tensor) [][2]string {
	base := ""
	for _, t := range tensors {
		pattern := patternOf(t.Name)
		if !isInBlock(pattern) {
			continue
		}
		first, rest, _ := strings.Cut(pattern, ".")
		if strings.HasPrefix(rest, "#") || base != "" && first != base {
			return nil
		}
		base = first
	}
	if base == "" {
		return nil
	}
	return [][2]string{{base + ".", ""}}
}

// ModelOf gives the model that a file's tensors come from. For any other file it gives one of which nothing is known.
func ModelOf(file *lazy.File) *Model {
	if m, ok := cmp.Or(file.Header, &format.File{}).Native.(*Model); ok {
		return m
	}
	return &Model{architecture: &architecture{}}
}

// hasSubmodels reports whether a row holds for a config's submodels. Each must be of the type that the row was derived with,
// or of one that has the same row, as Mistral and Llama do.
func hasSubmodels(a *architecture, submodels []submodel) bool {
	return !slices.ContainsFunc(submodels, func(p submodel) bool {
		usual, matters := a.Submodels[p.key]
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
	// Of what the submodels and the whole say, anything that keeps the layer plain counts.
	found := m.layers[pattern]
	for _, submodel := range m.submodels {
		if found == nil || obstacles[found.role] == "" && found.limits == nil {
			found = cmp.Or(submodel.layerEnding(pattern), found)
		}
	}
	if found != nil {
		return found
	}
	if role, found := usualRoles()[lastOf(pattern)]; found {
		return &layer{role: role, isGuess: true}
	}
	return nil
}

// layerOfTensor is layerOf for the name of a weight, or of stacked experts.
func (m *Model) layerOfTensor(name string) *layer {
	if strings.Contains(name, "#") {
		return nil // it would pass for a number
	}
	return m.layerOf(patternOf(strings.TrimSuffix(name, ".weight")))
}

// isBlockLayer reports whether a name is that of the weight of a known layer in one of the model's blocks.
func (m *Model) isBlockLayer(name string) bool {
	return m.known && isInBlock(patternOf(name)) && m.layerOfTensor(name) != nil
}

// is reports whether a tensor belongs to a layer of some role.
func (m *Model) is(t *lazy.Tensor, role role) bool {
	found := m.layerOfTensor(t.Name)
	return found != nil && found.role == role
}

// isMatrix reports whether t has the form of a linear layer's weight.
func isMatrix(t *lazy.Tensor) bool {
	return strings.HasSuffix(t.Name, ".weight") && len(t.Shape()) == 2 && (t.Type().IsFloat() || t.Quantized())
}

// mayBeLinear reports whether a loader may expect t to be quantized, unless the config lists it as ignored.
func (m *Model) mayBeLinear(t *lazy.Tensor) bool {
	layer := m.layerOfTensor(t.Name)
	return isMatrix(t) && (layer == nil || layer.isGuess || layer.role != embeddingRole)
}

// callsSubmodels is the table's CallsSubmodels, also for an unknown model.
func (m *Model) callsSubmodels() bool {
	return m.CallsSubmodels || pyjson.Get[bool](m.config.keys(), "is_encoder_decoder")
}

// describe names the architecture for a message.
func (m *Model) describe() string {
	name := fmt.Sprintf("%.60q", m.config.modelType())
	if m.known || m.Submodels == nil {
		return name
	}
	var submodels []string
	for _, p := range m.config.submodels() {
		submodels = append(submodels, fmt.Sprintf("%.60q", p.modelType))
	}
	return name + " made of " + strings.Join(submodels, " and ")
}

// KeepsFloat32 reports whether t is one of the few float32 tensors that a model needs in that type,
// such as the biases by which DeepSeek picks its experts.
func KeepsFloat32(file *lazy.File, t *lazy.Tensor) bool { return ModelOf(file).keepsFloat32(t) }

func (m *Model) keepsFloat32(t *lazy.Tensor) bool {
	if m.config == nil || t.Type() != tensor.Float32 {
		return false
	}
	pattern := patternOf(t.Name)
	// Many architectures that are not in the table are built on DeepSeek's router.
	return m.float32[pattern] || lastOf(pattern) == "e_score_correction_bias"
}
