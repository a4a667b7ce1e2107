package hf

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tproc/tproc/tensor"
)

const (
	quantizationKey   = "quantization_config"
	olderKey          = "compression_config" // the key that early versions of compressed-tensors wrote
	tieKey            = "tie_word_embeddings"
	textKey           = "text_config"
	compressedTensors = "compressed-tensors"
)

// Config is config.json. Its edits give a new Config, and keep the order of keys and all unknown ones.
// Reading a nil Config is like reading an empty one.
type Config struct {
	root object
	text []byte // as read; nil after an edit
}

// ParseConfig reads a config.
func ParseConfig(text []byte) (*Config, error) {
	root, err := parsePython(text)
	if err != nil {
		return nil, fmt.Errorf("the config is damaged: %w", err)
	}
	return &Config{root, text}, nil
}

// Text gives the contents of the file. If no edit changed anything, they are exactly the bytes that were read.
func (c *Config) Text() []byte {
	if c.text != nil {
		return c.text
	}
	return c.root.python()
}

func (c *Config) edited(root object) *Config {
	if bytes.Equal(encode(root), encode(c.root)) {
		return c
	}
	return &Config{root: root}
}

func (c *Config) keys() object {
	if c == nil {
		return nil
	}
	return c.root
}

// modelType is the architecture's name, such as "llama".
func (c *Config) modelType() string { return get[string](c.keys(), "model_type") }

// classes are those that the model was saved from, such as LlamaForCausalLM.
func (c *Config) classes() []string { return get[[]string](c.keys(), "architectures") }

// isHeadless reports whether the model was saved from a class without a head, such as BertModel.
func (c *Config) isHeadless() bool {
	return slices.ContainsFunc(c.classes(), func(class string) bool {
		return strings.HasSuffix(class, "Model") && !strings.Contains(class, "Head")
	})
}

// hasOwnClasses reports whether the config names code that comes with the model.
func (c *Config) hasOwnClasses() bool { return c.keys().find("auto_map") >= 0 }

// submodel is a nested config that names another architecture than the whole, such as text_config.
type submodel struct{ key, modelType string }

func (c *Config) submodels() (submodels []submodel) {
	for _, m := range c.keys() {
		var nested struct {
			ModelType string `json:"model_type"`
		}
		if m.value[0] == '{' && json.Unmarshal(m.value, &nested) == nil && nested.ModelType != "" && nested.ModelType != c.modelType() {
			submodels = append(submodels, submodel{m.key, nested.ModelType})
		}
	}
	return submodels
}

// mayTieHead reports whether the output layer may share its weights with the embeddings.
// Many architectures tie them unless the config says otherwise.
func (c *Config) mayTieHead() bool {
	text := get[object](c.keys(), textKey)
	isSaid := c.keys().find(tieKey) >= 0 || text.find(tieKey) >= 0
	return c != nil && !isSaid || get[bool](c.keys(), tieKey) || get[bool](text, tieKey)
}

// textKeys gives the keys that describe the text model, and what their paths start with.
func (c *Config) textKeys() (keys object, path string) {
	if text := get[object](c.keys(), textKey); len(text) > 0 {
		return text, textKey + "."
	}
	return c.keys(), ""
}

func (c *Config) quantization() object {
	if c == nil {
		return nil
	}
	for _, holder := range []object{c.root, get[object](c.root, textKey)} {
		for _, key := range []string{quantizationKey, olderKey} {
			if found := get[object](holder, key); len(found) > 0 {
				return found
			}
		}
	}
	return nil
}

// method is the config's name for the layout of its weights; it is empty for plain ones.
func (c *Config) method() string {
	q := c.quantization()
	if len(q) == 0 {
		return ""
	}
	return cmp.Or(get[string](q, "quant_method"), "unnamed")
}

// weights lists how the config says that weights are quantized.
func (c *Config) weights() (all []arguments) {
	q := c.quantization()
	if block := get[tensor.Shape](q, "weight_block_size"); block != nil {
		all = append(all, arguments{Block: block})
	}
	for _, group := range get[object](q, "config_groups") {
		var described struct{ Weights *arguments }
		if json.Unmarshal(group.value, &described) == nil && described.Weights != nil {
			all = append(all, *described.Weights)
		}
	}
	return all
}

// withType sets dtype, or torch_dtype, in the config and in each nested config that has one.
func (c *Config) withType(t tensor.Type) *Config {
	keys := []string{"dtype", "torch_dtype"}
	name := encode(t.String())
	var set func(o object, depth int) object
	set = func(o object, depth int) object {
		o = slices.Clone(o)
		for i, m := range o {
			var inner object
			switch {
			case slices.Contains(keys, m.key) && (depth == 0 || m.value[0] == '"'):
				o[i].value = name
			case depth < 3 && m.key != quantizationKey && m.key != olderKey && m.value[0] == '{' &&
				json.Unmarshal(m.value, &inner) == nil:
				o[i].value = encode(set(inner, depth+1))
			}
		}
		return o
	}
	root := set(c.root, 0)
	if root.find(keys[0]) < 0 && root.find(keys[1]) < 0 {
		root = root.with(keys[0], name)
	}
	return c.edited(root)
}

// editQuantization changes the quantization wherever the config has it. An empty result removes it.
func (c *Config) editQuantization(edit func(object) object) *Config {
	in := func(holder object) object {
		for _, key := range []string{quantizationKey, olderKey} {
			old := get[object](holder, key)
			if len(old) == 0 {
				continue
			}
			if changed := edit(old); len(changed) > 0 {
				holder = holder.with(key, encode(changed))
			} else {
				holder = holder.without(key)
			}
		}
		return holder
	}
	root := in(c.root)
	if text := get[object](root, textKey); len(text) > 0 {
		root = root.with(textKey, encode(in(text)))
	}
	return c.edited(root)
}

// plain removes the quantization.
func (c *Config) plain() *Config { return c.editQuantization(func(object) object { return nil }) }

// ignoreTest gives a function that reports whether the config lists a module among those that the quantization leaves alone.
// An entry that starts with "re:" is a regular expression, and one that Go cannot compile counts as a match.
func (c *Config) ignoreTest() func(module string) bool {
	q := c.quantization()
	var names []string
	var expressions []*regexp.Regexp
	for _, entry := range slices.Concat(get[[]string](q, "ignore"), get[[]string](q, "modules_to_not_convert")) {
		pattern, isPattern := strings.CutPrefix(entry, "re:")
		if !isPattern {
			names = append(names, "."+entry+".")
			continue
		}
		expression, err := regexp.Compile("^(?:" + pattern + ")")
		if err != nil {
			return func(string) bool { return true }
		}
		expressions = append(expressions, expression)
	}
	return func(module string) bool {
		dotted := "." + module + "."
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(dotted, name) }) ||
			slices.ContainsFunc(expressions, func(e *regexp.Regexp) bool { return e.MatchString(module) })
	}
}

// ignoring adds modules to those that the quantization leaves alone.
func (c *Config) ignoring(modules []string) *Config {
	key := "modules_to_not_convert"
	if c.method() == compressedTensors {
		key = "ignore"
	}
	return c.editQuantization(func(q object) object {
		listed := get[[]string](q, key)
		if listed == nil && c.method() == "fp8" {
			listed = []string{"lm_head"} // a list replaces the loader's default
		}
		known := map[string]bool{}
		for _, module := range listed {
			known[module] = true
		}
		for _, module := range modules {
			if !known[module] {
				known[module] = true
				listed = append(listed, module)
			}
		}
		if len(modules) == 0 {
			return q
		}
		return q.with(key, encode(listed))
	})
}

// arguments is how compressed-tensors describes the quantization of weights or of activations.
type arguments struct {
	Bits      int          `json:"num_bits"`
	Type      string       `json:"type"`
	Symmetric bool         `json:"symmetric"`
	Dynamic   bool         `json:"dynamic"`
	Strategy  string       `json:"strategy"`
	Group     int64        `json:"group_size,omitempty"`
	Block     tensor.Shape `json:"block_structure,omitempty"`
}

// withQuantization replaces the quantization. A text model that is loaded by itself sees only its own part of the config.
func (c *Config) withQuantization(described object) *Config {
	root := c.plain().root
	if text := get[object](root, textKey); len(text) > 0 {
		root = root.with(textKey, encode(text.with(quantizationKey, encode(described))))
	}
	return c.edited(root.with(quantizationKey, encode(described)))
}

// describe gives the quantization_config of a scheme that applies to the targets, except for the modules in ignore.
func (s Scheme) describe(targets, ignore []string) object {
	weights := arguments{Bits: s.Code.Bits(), Type: "int", Symmetric: true, Strategy: "channel"}
	if s.Code.IsFloat() {
		weights.Type = "float"
	}
	layout := weights.Type + "-quantized"
	activations := new(weights)
	activations.Dynamic, activations.Strategy = true, "token"
	switch {
	case s.Block == nil:
	case s.Block[0] == 1:
		weights.Strategy, weights.Group = "group", s.Block[1]
	default:
		weights.Strategy, weights.Block = "block", s.Block
		activations.Strategy, activations.Group = "group", s.Block[1]
	}
	if !s.activations {
		activations = nil
	}
	if s.packed {
		layout = "pack-quantized"
	}
	group := object{
		{"targets", encode(targets)},
		{"format", encode(layout)}, // without it, compressed-tensors 0.18 takes a subclass of Linear for a plain layer
		{"weights", encode(weights)},
		{"input_activations", encode(activations)},
	}
	return object{
		{"quant_method", encode(compressedTensors)},
		{"format", encode(layout)},
		{"quantization_status", encode("compressed")},
		{"ignore", encode(append([]string{}, ignore...))},
		{"config_groups", encode(object{{"group_0", encode(group)}})},
	}
}
