package hf

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Scheme is one of the quantization schemes of the compressed-tensors library. All are symmetric.
type Scheme struct {
	Name  string
	Code  tensor.Type
	Block tensor.Shape // the rows and columns that share a scale; nil means one scale for each row
	// Runtime says whose limits apply.
	Runtime Runtime

	divisor     float32 // a scale is the block's largest magnitude divided by this
	packed      bool    // the codes are stored in int32 words
	activations bool    // the runtime quantizes the activations too, to the same type
}

func schemes() []Scheme {
	return []Scheme{
		{Name: "fp8-dynamic", Code: tensor.Float8E4M3, divisor: 448, activations: true},
		{Name: "fp8-block", Code: tensor.Float8E4M3, divisor: 448, Block: tensor.Shape{128, 128}, activations: true},
		{Name: "w8a8", Code: tensor.Int8, divisor: 127.5, activations: true},
		{Name: "w8a16", Code: tensor.Int8, divisor: 127.5, packed: true},
		{Name: "w4a16", Code: tensor.Int4, divisor: 7.5, Block: tensor.Shape{1, 128}, packed: true},
	}
}

// SchemeNames lists the schemes that tproc can apply to a model folder.
func SchemeNames() (names []string) {
	for _, s := range schemes() {
		names = append(names, s.Name)
	}
	return names
}

// FindScheme finds a scheme by its name.
func FindScheme(name string) (Scheme, bool) {
	for _, s := range schemes() {
		if s.Name == name {
			return s, true
		}
	}
	return Scheme{}, false
}

// WithGroup sets how many codes of a row share a scale.
func (s Scheme) WithGroup(group int64) (Scheme, error) {
	switch {
	case !s.hasGroups():
		return s, fmt.Errorf("scheme %s has no groups; only w4a16 takes group", s.Name)
	case !slices.Contains([]int64{32, 64, 128}, group):
		return s, fmt.Errorf("group is %d, and the kernels that run scheme %s take 32, 64 or 128", group, s.Name)
	}
	s.Block = tensor.Shape{1, group}
	return s, nil
}

func (s Scheme) hasGroups() bool { return s.Block != nil && s.Block[0] == 1 }

// schemeOfCodes gives the scheme of a tensor in a checkpoint layout. If tproc cannot write that scheme, it has only a name.
func schemeOfCodes(t *lazy.Tensor) Scheme {
	s, _ := FindScheme(t.Quant.Scheme)
	s.Name = t.Quant.Scheme
	s.Runtime = Runtime(t.Checkpoint().Runtime)
	if s.hasGroups() {
		s.Block = t.Quant.Block
	}
	return s
}

// made reports whether t has new codes of this scheme, with the same options.
func (s Scheme) made(t *lazy.Tensor) bool {
	sameGroup := !s.hasGroups() || t.Quant.Block[1] == s.Block[1]
	return t.Quant.Scheme == s.Name && Runtime(t.Checkpoint().Runtime) == s.Runtime && sameGroup
}

// String gives the scheme's name, and the options that make a difference to the config.
func (s Scheme) String() string {
	text := s.Name
	if s.hasGroups() {
		text += fmt.Sprintf(" in groups of %d", s.Block[1])
	}
	if s.Runtime != "" {
		text += " for " + string(s.Runtime)
	}
	return text
}

// Arithmetic says how compressed-tensors computes the codes of weights that have the type precision.
func (s Scheme) Arithmetic(precision tensor.Type) kernels.QuantSpec {
	return kernels.QuantSpec{Code: s.Code, Symmetric: true, Divisor: s.divisor, Precision: precision}
}

// SetLayout marks t, which has just been quantized, to be stored in the scheme's layout with scales of type precision.
func (s Scheme) SetLayout(t *lazy.Tensor, precision tensor.Type) {
	packed := s.packed // the function is kept for each tensor, and so must not hold a copy of all of s
	arrays := func(t *lazy.Tensor) []lazy.StoredArray {
		scale := lazy.StoredArray{Suffix: "_scale", Data: engine.Convert(t.Quant.Scale, precision)}
		if !packed {
			return []lazy.StoredArray{{Data: t.Data}, scale}
		}
		shape := engine.FromBytes(tensor.Int64, tensor.Shape{2}, tensor.AsBytes([]int64(t.Shape())))
		return []lazy.StoredArray{{Suffix: "_packed", Data: packWords(t.Data)}, scale, {Suffix: "_shape", Data: shape}}
	}
	t.Quant.Scheme = s.Name
	t.Quant.Checkpoint = &lazy.Checkpoint{
		Codes: t.Data, New: true, Runtime: string(s.Runtime), NameEnding: nameEndingFor(t.Data.Type()), Arrays: arrays,
	}
}
