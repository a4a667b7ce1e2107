package hf

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// NoSettings sets no keys. Like any settings, it allows changes that a config could contradict.
var NoSettings = json.RawMessage("{}")

// SetsKeys reports whether a JSON object, which may be nil, has any keys.
func SetsKeys(settings json.RawMessage) bool { return len(keysOf(settings)) > 0 }

// keysOf parses settings, which the job has checked. Nil has no keys.
func keysOf(settings json.RawMessage) (keys object) {
	if json.Unmarshal(settings, &keys) != nil {
		return nil
	}
	return keys
}

// withSettings sets the keys of a JSON object, which may be nil. An object inside it sets keys of the nested config.
func (c *Config) withSettings(settings json.RawMessage) (*Config, error) {
	keys := keysOf(settings)
	if len(keys) == 0 {
		return c, nil
	}
	for _, holder := range []object{keys, get[object](keys, textKey)} {
		for _, key := range []string{quantizationKey, olderKey, "dtype", "torch_dtype"} {
			if holder.find(key) >= 0 {
				return nil, fmt.Errorf("config: tproc sets %s itself, to fit the tensors; use cast, quantize or dequantize", key)
			}
		}
	}
	root, err := merged(c.root, keys)
	if err != nil {
		return nil, err
	}
	root, err = withLabelsOf(root, keys)
	return c.edited(root), err
}

// WithModelTypeOf sets only the model_type of some settings, if they have one. The receiver may be nil.
func (c *Config) WithModelTypeOf(settings json.RawMessage) *Config {
	const key = "model_type"
	if modelType := get[string](keysOf(settings), key); c != nil && modelType != "" {
		return c.edited(c.root.with(key, encode(modelType)))
	}
	return c
}

// DifferingKeys lists the keys that two configs both have, with values that make them different models. Either may be nil.
func DifferingKeys(a, b *Config) (keys []string) {
	incidental := []string{"_name_or_path", "transformers_version", "_diffusers_version", "dtype", "torch_dtype", "use_cache"}
	for _, m := range a.keys() {
		at := b.keys().find(m.key)
		if at >= 0 && !slices.Contains(incidental, m.key) && !bytes.Equal(encode(m.value), encode(b.root[at].value)) {
			keys = append(keys, m.key)
		}
	}
	return keys
}

func merged(old, settings object) (object, error) {
	for _, setting := range settings {
		value := setting.value
		if get[float64](old, setting.key) != 0 && value[0] == '"' {
			return nil, fmt.Errorf("config: %q is a number in config.json, and would become text; leave out the quotes", setting.key)
		}
		// Only a nested config is merged. Any other object, such as id2label, is one value.
		if inner := get[object](old, setting.key); isConfig(setting.key, inner) && value[0] == '{' {
			nested, err := merged(inner, get[object](settings, setting.key))
			if err != nil {
				return nil, err
			}
			value = encode(nested)
		}
		old = old.with(setting.key, value)
	}
	return old, nil
}

// isConfig reports whether the value of a key is a nested config, such as text_config or decoder.
func isConfig(key string, value object) bool {
	return len(value) > 0 && (strings.HasSuffix(key, "_config") || value.find("model_type") >= 0)
}
