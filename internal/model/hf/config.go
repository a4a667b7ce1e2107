package hf

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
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
	root pyjson.Object
	text []byte // as read; nil after an edit
}

// ParseConfig reads a config.
func ParseConfig(text []byte) (*Config, error) {
	root, err := pyjson.Parse(text)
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
	return c.root.Text()
}

func (c *Config) edited(root pyjson.Object) *Config {
	if bytes.Equal(pyjson.Encode(root), pyjson.Encode(c.root)) {
		return c
	}
	return &Config{root: root}
}

func (c *Config) keys() pyjson.Object {
	if c == nil {
		return nil
	}
	return c.root
}

// modelType is the architecture's name, such as "llama".
func (c *Config) modelType() string { return pyjson.Get[string](c.keys(), "model_type") }

// classes are those that the model was saved from, such as LlamaForCausalLM.
func (c *Config) classes() []string { return pyjson.Get[[]string](c.keys(), "architectures") }

// isHeadless reports whether the model was saved from a class without a head, such as BertModel.
func (c *Config) isHeadless() bool {
	return slices.ContainsFunc(c.classes(), func(class string) bool {
		return strings.HasSuffix(class, "Model") && !strings.Contains(class, "Head")
	})
}

// hasOwnClasses reports whether the config names code that comes with the model.
func (c *Config) hasOwnClasses() bool { return c.keys().Find("auto_map") >= 0 }

// submodel is a nested config that names another architecture than the whole, such as text_config.
type submodel struct{ key, modelType string }

func (c *Config) submodels() (submodels []submodel) {
	for _, m := range c.keys() {
		var nested struct {
			ModelType string `json:"model_type"`
		}
		if m.Value[0] == '{' && json.Unmarshal(m.Value, &nested) == nil && nested.ModelType != "" && nested.ModelType != c.modelType() {
			submodels = append(submodels, submodel{m.Key, nested.ModelType})
		}
	}
	return submodels
}

// mayTieHead reports whether the output layer may share its weights with the embeddings.
// Many architectures tie them unless the config says otherwise.
func (c *Config) mayTieHead() bool {
	text := pyjson.Get[pyjson.Object](c.keys(), textKey)
	isSaid := c.keys().Find(tieKey) >= 0 || text.Find(tieKey) >= 0
	return c != nil && !isSaid || pyjson.Get[bool](c.keys(), tieKey) || pyjson.Get[bool](text, tieKey)
}

// textKeys gives the keys that describe the text model, and what their paths start with.
func (c *Config) textKeys() (keys pyjson.Object, path string) {
	if text := pyjson.Get[pyjson.Object](c.keys(), textKey); len(text) > 0 {
		return text, textKey + "."
	}
	return c.keys(), ""
}

func (c *Config) quantization() pyjson.Object {
	if c == nil {
		return nil
	}
	for _, holder := range []pyjson.Object{c.root, pyjson.Get[pyjson.Object](c.root, textKey)} {
		for _, key := range []string{quantizationKey, olderKey} {
			if found := pyjson.Get[pyjson.Object](holder, key); len(found) > 0 {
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
	return cmp.Or(pyjson.Get[string](q, "quant_method"), "unnamed")
}

// weights lists how the config says that weights are quantized.
func (c *Config) weights() (all []arguments) {
	q := c.quantization()
	if block := pyjson.Get[tensor.Shape](q, "weight_block_size"); block != nil {
		all = append(all, arguments{Block: block})
	}
	for _, group := range pyjson.Get[pyjson.Object](q, "config_groups") {
		var described struct{ Weights *arguments }
		if json.Unmarshal(group.Value, &described) == nil && described.Weights != nil {
			all = append(all, *described.Weights)
		}
	}
	return all
}

// withType sets dtype, or torch_dtype, in the config and in each nested config that has one.
func (c *Config) withType(t tensor.Type) *Config {
	keys := []string{"dtype", "torch_dtype"}
	name := pyjson.Encode(t.String())
	var set func(o pyjson.Object, depth int) pyjson.Object
	set = func(o pyjson.Object, depth int) pyjson.Object {
		o = slices.Clone(o)
		for i, m := range o {
			var inner pyjson.Object
			switch {
			case slices.Contains(keys, m.Key) && (depth == 0 || m.Value[0] == '"'):
				o[i].Value = name
			case depth < 3 && m.Key != quantizationKey && m.Key != olderKey && m.Value[0] == '{' &&
				json.Unmarshal(m.Value, &inner) == nil:
				o[i].Value = pyjson.Encode(set(inner, depth+1))
			}
		}
		return o
	}
	root := set(c.root, 0)
	if root.Find(keys[0]) < 0 && root.Find(keys[1]) < 0 {
		root = root.With(keys[0], name)
	}
	return c.edited(root)
}

// editQuantization changes the quantization wherever the config has it. An empty result removes it.
func (c *Config) editQuantization(edit func(pyjson.Object) pyjson.Object) *Config {
	in := func(holder pyjson.Object) pyjson.Object {
		for _, key := range []string{quantizationKey, olderKey} {
			old := pyjson.Get[pyjson.Object](holder, key)
			if len(old) == 0 {
				continue
			}
			if changed := edit(old); len(changed) > 0 {
				holder = holder.With(key, pyjson.Encode(changed))
			} else {
				holder = holder.Without(key)
			}
		}
		return holder
	}
	root := in(c.root)
	if text := pyjson.Get[pyjson.Object](root, textKey); len(text) > 0 {
		root = root.With(textKey, pyjson.Encode(in(text)))
	}
	return c.edited(root)
}

// plain removes the quantization.
func (c *Config) plain() *Config {
	return c.editQuantization(func(pyjson.Object) pyjson.Object { return nil })
}

// ignoreTest gives a function that reports whether the config lists a module among those that the quantization leaves alone.
// An entry that starts with "re:" is a regular expression, and one that Go cannot compile counts as a match.
func (c *Config) ignoreTest() func(module string) bool {
	q := c.quantization()
	var names []string
	var expressions []*regexp.Regexp
	for _, entry := range slices.Concat(pyjson.Get[[]string](q, "ignore"), pyjson.Get[[]string](q, "modules_to_not_convert")) {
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
	return c.editQuantization(func(q pyjson.Object) pyjson.Object {
		listed := pyjson.Get[[]string](q, key)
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
		return q.With(key, pyjson.Encode(listed))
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
func (c *Config) withQuantization(described pyjson.Object) *Config {
	root := c.plain().root
	if text := pyjson.Get[pyjson.Object](root, textKey); len(text) > 0 {
		root = root.With(textKey, pyjson.Encode(text.With(quantizationKey, pyjson.Encode(described))))
	}
	return c.edited(root.With(quantizationKey, pyjson.Encode(described)))
}

// describe gives the quantization_config of a scheme that applies to the targets, except for the modules in ignore.
func (s Scheme) describe(targets, ignore []string) pyjson.Object {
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
	group := pyjson.Object{
		{Key: "targets", Value: pyjson.Encode(targets)},
		{Key: "format", Value: pyjson.Encode(layout)}, // without it, compressed-tensors 0.18 takes a subclass of Linear for a plain layer
		{Key: "weights", Value: pyjson.Encode(weights)},
		{Key: "input_activations", Value: pyjson.Encode(activations)},
	}
	return pyjson.Object{
		{Key: "quant_method", Value: pyjson.Encode(compressedTensors)},
		{Key: "format", Value: pyjson.Encode(layout)},
		{Key: "quantization_status", Value: pyjson.Encode("compressed")},
		{Key: "ignore", Value: pyjson.Encode(append([]string{}, ignore...))},
		{Key: "config_groups", Value: pyjson.Encode(pyjson.Object{{Key: "group_0", Value: pyjson.Encode(group)}})},
	}
}
