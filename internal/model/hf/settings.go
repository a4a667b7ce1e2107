package hf

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
)

// NoSettings sets no keys. Like any settings, it allows changes that a config could contradict.
var NoSettings = json.RawMessage("{}")

// SetsKeys reports whether a JSON object, which may be nil, has any keys.
func SetsKeys(settings json.RawMessage) bool { return len(keysOf(settings)) > 0 }

// keysOf parses settings, which the job has checked. Nil has no keys.
func keysOf(settings json.RawMessage) (keys pyjson.Object) {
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
	for _, holder := range []pyjson.Object{keys, pyjson.Get[pyjson.Object](keys, textKey)} {
		for _, key := range []string{quantizationKey, olderKey, "dtype", "torch_dtype"} {
			if holder.Find(key) >= 0 {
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
	if modelType := pyjson.Get[string](keysOf(settings), key); c != nil && modelType != "" {
		return c.edited(c.root.With(key, pyjson.Encode(modelType)))
	}
	return c
}

// DifferingKeys lists the keys that two configs both have, with values that make them different models. Either may be nil.
func DifferingKeys(a, b *Config) (keys []string) {
	incidental := []string{"_name_or_path", "transformers_version", "_diffusers_version", "dtype", "torch_dtype", "use_cache"}
	for _, m := range a.keys() {
		at := b.keys().Find(m.Key)
		if at >= 0 && !slices.Contains(incidental, m.Key) && !bytes.Equal(pyjson.Encode(m.Value), pyjson.Encode(b.root[at].Value)) {
			keys = append(keys, m.Key)
		}
	}
	return keys
}

func merged(old, settings pyjson.Object) (pyjson.Object, error) {
	for _, setting := range settings {
		value := setting.Value
		if pyjson.Get[float64](old, setting.Key) != 0 && value[0] == '"' {
			return nil, fmt.Errorf("config: %q is a number in config.json, and would become text; leave out the quotes", setting.Key)
		}
		// Only a nested config is merged. Any other object, such as id2label, is one value.
		if inner := pyjson.Get[pyjson.Object](old, setting.Key); isConfig(setting.Key, inner) && value[0] == '{' {
			nested, err := merged(inner, pyjson.Get[pyjson.Object](settings, setting.Key))
			if err != nil {
				return nil, err
			}
			value = pyjson.Encode(nested)
		}
		old = old.With(setting.Key, value)
	}
	return old, nil
}

// isConfig reports whether the value of a key is a nested config, such as text_config or decoder.
func isConfig(key string, value pyjson.Object) bool {
	return len(value) > 0 && (strings.HasSuffix(key, "_config") || value.Find("model_type") >= 0)
}
