// Package peft knows the LoRA adapters that the library PEFT saves, and what each does to the tensors of a base model.
// It does no arithmetic.
package peft

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tproc/tproc/io/format"
)

// Adapter is an adapter whose config and tensors agree.
type Adapter struct {
	config *config
	// changes is by the names that the tensors had in the model that was trained. Its checkpoint may have others.
	changes map[string]Change
}

// Change is what an adapter does to one tensor. It has a Replacement, an Update or both, or else only Columns.
type Change struct {
	// Replacement takes the place of the tensor, before any Update.
	Replacement *format.Tensor
	// isOwnCopy is set if the replacement was trained as a copy, which no other layer shared.
	isOwnCopy bool
	Update    *Update
	// Columns is the width to which a matrix is cut, or padded with zeros.
	Columns int64
}

// Update adds Scale * B @ A to a weight, whose axes after the first count as one.
type Update struct {
	A     *format.Tensor // [rank, inputs, ...]; nil if the update is of a bias, and is just Scale * B
	B     *format.Tensor // [outputs, rank, 1, ...]
	Scale float64
	// Magnitude is set for DoRA. It has the length that each output's weights get after the sum.
	Magnitude *format.Tensor
	// Transposed is set if the weight has its inputs along axis 0.
	Transposed bool

	isEmbedding bool
}

// module is the LoRA tensors of one layer.
type module struct {
	a, b, embeddingA, embeddingB, bias, magnitude *format.Tensor
}

// endings gives the field of a module that a tensor's name puts it in.
var endings = map[string]func(*module) **format.Tensor{
	".lora_A.weight":                func(m *module) **format.Tensor { return &m.a },
	".lora_B.weight":                func(m *module) **format.Tensor { return &m.b },
	".lora_B.bias":                  func(m *module) **format.Tensor { return &m.bias },
	".lora_embedding_A":             func(m *module) **format.Tensor { return &m.embeddingA },
	".lora_embedding_B":             func(m *module) **format.Tensor { return &m.embeddingB },
	".lora_magnitude_vector":        func(m *module) **format.Tensor { return &m.magnitude },
	".lora_magnitude_vector.weight": func(m *module) **format.Tensor { return &m.magnitude },
}

// New makes an adapter of the text of its config and the tensors of its weights file.
func New(configText []byte, tensors []*format.Tensor) (*Adapter, error) {
	config, err := parseConfig(configText)
	if err != nil {
		return nil, err
	}
	if len(tensors) == 0 {
		return nil, errors.New("it holds no tensors, as when a distributed run saves before it has gathered them")
	}
	a := &Adapter{config: config, changes: map[string]Change{}}
	modules := map[string]*module{}
	for _, t := range withoutExtraCopies(tensors) {
		if err := a.add(t, modules); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		if err := a.addUpdates(name, modules[name]); err != nil {
			return nil, err
		}
	}
	return a, nil
}

// withoutExtraCopies drops what PEFT saves beside a module that was trained whole, if the vocabulary was resized:
// the module's weights once more, and those that it had before training.
func withoutExtraCopies(tensors []*format.Tensor) []*format.Tensor {
	has := make(map[string]bool, len(tensors))
	for _, t := range tensors {
		has[t.Name] = true
	}
	inner := strings.NewReplacer(".modules_to_save.", ".", ".original_module.", ".")
	return slices.DeleteFunc(slices.Clone(tensors), func(t *format.Tensor) bool {
		trained := inner.Replace(t.Name)
		return trained != t.Name && has[trained]
	})
}

var errTwice = errors.New("another tensor of the adapter is for the same place")

// add makes a tensor a replacement, or a part of its module.
func (a *Adapter) add(t *format.Tensor, modules map[string]*module) error {
	if t.Quant != nil {
		return errors.New("it is quantized; dequantize the adapter first")
	}
	name := strings.TrimPrefix(t.Name, "base_model.model.")
	// PEFT puts a layer that it adapts inside one of its own, under this name.
	name = strings.ReplaceAll(name, ".base_layer.", ".")
	at := strings.LastIndex(name, ".lora_")
	if at < 0 {
		if a.changes[name].Replacement != nil {
			return errTwice
		}
		a.changes[name] = Change{Replacement: t, isOwnCopy: a.config.saves(name)}
		return nil
	}
	layer, fieldOf := name[:at], endings[name[at:]]
	switch {
	case fieldOf == nil:
		return errors.New("it is no part of a LoRA as save_pretrained writes one")
	case !t.Type.IsFloat() || t.Type.Size() < 2:
		return fmt.Errorf("it is %v, and must be a float of 16 bits or more", t.Type)
	case modules[layer] == nil:
		modules[layer] = &module{}
	}
	field := fieldOf(modules[layer])
	if *field != nil {
		return errTwice
	}
	*field = t
	return nil
}

func (a *Adapter) addUpdates(name string, m *module) (err error) {
	update := &Update{A: m.a, B: m.b, Magnitude: m.magnitude}
	if m.a == nil && m.b == nil {
		update = &Update{A: m.embeddingA, B: m.embeddingB, Magnitude: m.magnitude, Transposed: true, isEmbedding: true}
	}
	if err := a.checkModule(m, update); err != nil {
		return fmt.Errorf("module %q: %w", name, err)
	}
	if update.Scale, err = a.config.scaleOf(name, update.A.Shape[0]); err != nil {
		return err
	}
	a.setUpdate(name+".weight", update)
	if m.bias != nil {
		a.setUpdate(name+".bias", &Update{B: m.bias, Scale: update.Scale})
	}
	return nil
}

func (a *Adapter) setUpdate(name string, update *Update) {
	change := a.changes[name]
	change.Update = update
	a.changes[name] = change
}

func (a *Adapter) checkModule(m *module, u *Update) error {
	switch {
	case u.A == nil || u.B == nil || !u.isEmbedding && (m.embeddingA != nil || m.embeddingB != nil):
		return errors.New("it needs one tensor A and one tensor B")
	case len(u.A.Shape) < 2 || len(u.B.Shape) < 2 || u.A.Shape[0] == 0:
		return fmt.Errorf("its A has shape %v and its B %v, as when a distributed run saves before it has gathered them", u.A.Shape, u.B.Shape)
	case u.B.Shape[1] != u.A.Shape[0] || u.B.Shape[2:].Count() != 1:
		return fmt.Errorf("its B of shape %v cannot multiply its A of shape %v", u.B.Shape, u.A.Shape)
	case a.config.IsDoRA != (m.magnitude != nil):
		return errors.New("it must have a lora_magnitude_vector if the config sets use_dora, and only then")
	case a.config.HasBias != (m.bias != nil):
		return errors.New("its B must have a bias if the config sets lora_bias, and only then")
	}
	for _, t := range []*format.Tensor{m.magnitude, m.bias} {
		if t != nil && t.Shape.Count() != u.B.Shape[0] {
			return fmt.Errorf("tensor %q has shape %v, and the layer has %d outputs", t.Name, t.Shape, u.B.Shape[0])
		}
	}
	return nil
}

// tensorName names one of the adapter's tensors that make the change, for a message.
func (c Change) tensorName() string {
	if c.Update != nil {
		return c.Update.B.Name
	}
	return c.Replacement.Name
}

// IsOnlyAdded reports whether the change adds to the weights, so that any multiple of it has a plain meaning.
// PEFT also saves the base weights of some layers that it adapts, and those do not count.
func (c Change) IsOnlyAdded() bool { return c.Update != nil && c.Update.Magnitude == nil }

// isOfOneLayer reports whether the change held for just one layer in training, even if others shared its weight.
func (c Change) isOfOneLayer() bool { return c.Update != nil || c.isOwnCopy }

// isPlainReplacement reports whether the change only gives the weight as all the layers that share it had it in training.
func (c Change) isPlainReplacement() bool { return c.Replacement != nil && !c.isOfOneLayer() }
