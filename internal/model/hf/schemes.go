package hf

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/globs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Scheme is one of the quantization schemes of the compressed-tensors library. All are symmetric.
type Scheme struct {
	Name  string
	Code  tensor.Type
	Block tensor.Shape // the rows and columns that share a scale; nil means one scale for each row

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

// Takes reports whether the scheme can quantize t. A tensor that is no linear layer's weight is passed over,
// since a glob may have caught it, unless it was named exactly or is the file's only tensor: then it is an error.
func (s *Scheme) Takes(file *lazy.File, t *lazy.Tensor, named bool) (bool, error) {
	role, alone := roleOf(t), file.HasOneTensor()
	if role == roleEmbedding || role == roleNone && (!alone || len(t.Shape()) != 2) {
		if alone || named {
			return false, fmt.Errorf("scheme %s is for the weights of linear layers, "+
				"which are floats of rank 2 named *.weight, and no embeddings", s.Name)
		}
		return false, nil
	}
	if !s.divides(t) {
		return false, s.unevenError(file.Tensors, t)
	}
	return true, nil
}

// divides reports whether t is made of whole blocks. Loaders infer the block from the shapes, and get it wrong otherwise.
func (s *Scheme) divides(t *lazy.Tensor) bool {
	shape := t.Shape()
	return s.Block == nil || shape[0]%s.Block[0] == 0 && shape[1]%s.Block[1] == 0
}

// unevenError refuses first, and suggests a skip that covers every layer that the block does not divide.
func (s *Scheme) unevenError(tensors []*lazy.Tensor, first *lazy.Tensor) error {
	const mostGlobs = 12
	names := []string{first.Name}
	for _, t := range tensors {
		if IsLinear(t) && !s.divides(t) {
			names = append(names, t.Name)
		}
	}
	skip := globs.Fold(names, globs.WholeNumbers, mostGlobs)
	for i, glob := range skip {
		skip[i] = strconv.Quote(glob)
	}
	need := fmt.Sprintf("both sides to be multiples of %d", s.Block[1])
	if s.Block[0] == 1 {
		need = fmt.Sprintf("a width that its group of %d divides", s.Block[1])
	}
	return fmt.Errorf("scheme %s needs %s, and the shape is %v; leave such layers as they are with skip: [%s]",
		s.Name, need, first.Shape(), strings.Join(skip, ", "))
}

// Arithmetic says how compressed-tensors computes the codes of weights that have the type precision.
func (s *Scheme) Arithmetic(precision tensor.Type) kernels.QuantSpec {
	return kernels.QuantSpec{Code: s.Code, Symmetric: true, Divisor: s.divisor, Precision: precision}
}

// SetLayout marks t, which has just been quantized, to be stored in the scheme's layout with scales of type precision.
func (s *Scheme) SetLayout(t *lazy.Tensor, precision tensor.Type) {
	arrays := func(t *lazy.Tensor) []lazy.StoredArray {
		scale := lazy.StoredArray{Suffix: "_scale", Data: engine.Convert(t.Quant.Scale, precision)}
		if !s.packed {
			return []lazy.StoredArray{{Data: t.Data}, scale}
		}
		shape := engine.FromBytes(tensor.Int64, tensor.Shape{2}, tensor.AsBytes([]int64(t.Shape())))
		return []lazy.StoredArray{{Suffix: "_packed", Data: packWords(t.Data)}, scale, {Suffix: "_shape", Data: shape}}
	}
	t.Quant.Scheme = s.Name
	t.Quant.Checkpoint = &lazy.Checkpoint{Codes: t.Data, New: true, NameEnding: nameEndingFor(t.Data.Type()), Arrays: arrays}
}
