package hf

import (
	"errors"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Amendment is a change to a model that a stage knows how to describe, so that the user need not give the keys of the config.
type Amendment struct {
	Unties     bool
	Vocabulary int64 // the new size, or 0
	// Tensors are those that the amended config calls for, and that the model had in another shape or not at all.
	Tensors []Described
	// Tokenizer has the files that take the place of the model's tokenizer, by their names in its folder.
	Tokenizer Files
	// Modules is the same for the settings of a sentence-transformers model and of its modules.
	Modules Files
}

// Described is a tensor that a config calls for.
type Described struct {
	Name  string
	Type  tensor.Type
	Shape tensor.Shape
}

// Amend records an amendment in a file's model, for later stages and for the folder's writer. Any other file stays as it is.
func Amend(file *lazy.File, a Amendment) error {
	m := ModelOf(file)
	if m.config == nil {
		return nil
	}
	if err := checkSameFiles(m.Tokenizer(), a.Tokenizer, errTwoTokenizers); err != nil {
		return err
	}
	if err := checkSameFiles(m.Modules(), a.Modules, errTwoModules); err != nil {
		return err
	}
	amended := *m
	amended.config = m.config.amended(a)
	amended.amendments = append(slices.Clone(m.amendments), a)
	file.Header.Native = &amended
	return nil
}

var (
	errTwoTokenizers = errors.New("it comes with another tokenizer than an earlier adapter; " +
		"give tokenizer: false to the lora whose tokenizer you do not want")
	errTwoModules = errors.New("it comes with other sentence-transformers settings than an earlier adapter; " +
		"remove modules.json from the folder of the adapter whose settings you do not want")
)

// checkSameFiles gives a refusal if two amendments both bring files, and those differ.
func checkSameFiles(earlier, later Files, refusal error) error {
	if len(earlier) == 0 || len(later) == 0 {
		return nil
	}
	same, err := earlier.Equal(later)
	if err == nil && !same {
		return refusal
	}
	return err
}

// Tokenizer gives the files that amendments have put in the place of the model's tokenizer.
func (m *Model) Tokenizer() Files { return m.newFiles(func(a Amendment) Files { return a.Tokenizer }) }

// Modules is the same for the settings of a sentence-transformers model.
func (m *Model) Modules() Files { return m.newFiles(func(a Amendment) Files { return a.Modules }) }

func (m *Model) newFiles(of func(Amendment) Files) Files {
	for _, a := range m.amendments {
		if files := of(a); len(files) > 0 {
			return files
		}
	}
	return nil
}

// AsAmended gives the config and the tensors that a model would have been read with, had it been amended before.
func (m *Model) AsAmended(config *Config, tensors []*format.Tensor) (*Config, []*format.Tensor) {
	for _, a := range m.amendments {
		config = config.amended(a)
		tensors = slices.Clone(tensors)
		for _, described := range a.Tensors {
			t := &format.Tensor{Name: described.Name, Type: described.Type, Shape: described.Shape}
			if at := slices.IndexFunc(tensors, func(old *format.Tensor) bool { return old.Name == t.Name }); at >= 0 {
				t.Type = tensors[at].Type
				tensors[at] = t
			} else {
				tensors = append(tensors, t)
			}
		}
	}
	return config, tensors
}

func (c *Config) amended(a Amendment) *Config {
	oldKeys, _ := c.textKeys()
	amend := func(keys pyjson.Object) pyjson.Object {
		if a.Unties {
			keys = keys.With(tieKey, pyjson.Encode(false))
		}
		if a.Vocabulary > 0 && pyjson.Get[int64](keys, "vocab_size") == pyjson.Get[int64](oldKeys, "vocab_size") {
			keys = keys.With("vocab_size", pyjson.Encode(a.Vocabulary))
		}
		return keys
	}
	// Versions of transformers differ in which of the two they read.
	root := amend(c.root)
	if text := pyjson.Get[pyjson.Object](root, textKey); len(text) > 0 {
		root = root.With(textKey, pyjson.Encode(amend(text)))
	}
	return c.edited(root)
}
