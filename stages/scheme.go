package stages

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Scheme names a runtime's way to quantize a model.
type Scheme string

// Compression is a scheme of the compressed-tensors layout. All are symmetric.
type Compression struct {
	Scheme      Scheme
	Code        tensor.Type
	Divisor     float32      // a scale is the block's absmax over this
	Block       tensor.Shape // the rows and columns that share a scale; nil for one row
	Packed      bool         // the codes fill int32 words
	Activations bool         // the runtime quantizes them too
}

func compressions() []Compression {
	return []Compression{
		{Scheme: "fp8-dynamic", Code: tensor.Float8E4M3, Divisor: 448, Activations: true},
		{Scheme: "fp8-block", Code: tensor.Float8E4M3, Divisor: 448, Block: tensor.Shape{128, 128}, Activations: true},
		{Scheme: "w8a8", Code: tensor.Int8, Divisor: 127.5, Activations: true},
		{Scheme: "w8a16", Code: tensor.Int8, Divisor: 127.5, Packed: true},
		{Scheme: "w4a16", Code: tensor.Int4, Divisor: 7.5, Block: tensor.Shape{1, 128}, Packed: true},
	}
}

var ggufSchemes = []string{"q8_0", "q4_0", "q4_k_m", "q5_k_m", "q6_k"}

// Choices lists the schemes.
func (Scheme) Choices() []string { return append(FolderSchemes(), ggufSchemes...) }

// FolderSchemes lists the schemes for a model folder.
func FolderSchemes() (names []string) {
	for _, c := range compressions() {
		names = append(names, string(c.Scheme))
	}
	return names
}

// plan gives the stage that applies the scheme to one file.
func (s Scheme) plan(q *Quantize, step *Step) (Stage, error) {
	for _, c := range compressions() {
		if c.Scheme == s {
			return newCompressing(q, &c, step.File)
		}
	}
	if !slices.Contains(ggufSchemes, string(s)) {
		return nil, fmt.Errorf("unknown scheme %q", s)
	}
	types, err := step.File.BlockTypes(s)
	return &toBlockTypes{q, types}, err
}

// compressing is a Compression at work on one model. Its Quantize is the general stage, set up for it.
type compressing struct {
	*Quantize
	row *Compression
	// usual is the type that weights take which are codes already.
	usual tensor.Type
}

func newCompressing(q *Quantize, c *Compression, file *File) (Stage, error) {
	general := &Quantize{To: c.Code, Blocking: Blocking{Block: c.Block}, Scope: q.Scope}
	if c.Block == nil {
		general.Axis = new(0)
	}
	for _, t := range file.Tensors {
		if t.Sealed != "" {
			return nil, fmt.Errorf("tensor %q is %s", t.Name, t.Sealed)
		}
	}
	if file.usual == nil {
		file.usual = map[*Quantize]tensor.Type{}
	}
	if !file.excerpt {
		file.usual[q] = cmp.Or(UsualFloat(file.Tensors), tensor.Float32)
	}
	return &compressing{general, c, file.usual[q]}, nil
}

// UsualFloat is the float type, of 16 bits or more, that most plain values have. It is zero if none has one.
func UsualFloat(tensors []*Tensor) (usual tensor.Type) {
	counts := map[tensor.Type]float64{}
	for _, t := range tensors {
		if typ := t.Type(); t.Quant == nil && t.Sealed == "" && typ.IsFloat() && typ.Size() > 1 {
			if counts[typ] += float64(t.Shape().Count()); counts[typ] > counts[usual] {
				usual = typ
			}
		}
	}
	return usual
}

func (*compressing) prefers(t *Tensor) bool { return RoleOf(t) == Linear }

// Apply quantizes a matrix of weights. It passes over whatever else a glob has caught.
func (c *compressing) Apply(step *Step, t *Tensor) error {
	role, lone := RoleOf(t), step.File.lone()
	if unfit := role == Embedding || role == NoMatrix && (!lone || len(t.Shape()) != 2); unfit {
		if lone || slices.Contains(c.Only, t.Name) {
			return fmt.Errorf("scheme %s is for the weights of linear layers, which are floats of rank 2 named *.weight, and no embeddings", c.row.Scheme)
		}
		step.declined = true
		return nil
	}
	if !c.divides(t) {
		return c.uneven(step.File, t)
	}
	values, err := t.Values()
	if err != nil {
		return err
	}
	precision := values.Type()
	if t.Quantized() || !precision.IsFloat() || precision.Size() == 1 {
		precision = c.usual
		t.SetValues(engine.Convert(values, precision))
	}
	if err := c.applyAs(kernels.QuantSpec{Code: c.To, Symmetric: true, Divisor: c.row.Divisor, Precision: precision}, step, t); err != nil {
		return err
	}
	t.Quant.Scheme, t.Quant.Checkpoint = c.row.Scheme, &Checkpoint{Codes: t.Data, Made: c.row, precision: precision}
	return nil
}

// divides reports whether t is whole blocks. Loaders guess the block from the shapes, and guess wrong otherwise.
func (c *compressing) divides(t *Tensor) bool {
	block, shape := c.row.Block, t.Shape()
	return block == nil || shape[0]%block[0] == 0 && shape[1]%block[1] == 0
}

// uneven offers the skip that leaves out every layer that the block does not divide.
func (c *compressing) uneven(file *File, first *Tensor) error {
	const mostGlobs = 12
	var globs []string
	numbers := regexp.MustCompile(`\b\d+\b`)
	for _, t := range append([]*Tensor{first}, file.Tensors...) {
		if len(globs) < mostGlobs && (t == first || c.prefers(t) && !c.divides(t)) {
			if glob := fmt.Sprintf("%q", numbers.ReplaceAllString(t.Name, "*")); !slices.Contains(globs, glob) {
				globs = append(globs, glob)
			}
		}
	}
	need := fmt.Sprintf("both sides to be multiples of %d", c.row.Block[1])
	if c.row.Block[0] == 1 {
		need = fmt.Sprintf("a width that its group of %d divides", c.row.Block[1])
	}
	return fmt.Errorf("scheme %s needs %s, and the shape is %v; leave such layers as they are with skip: [%s]",
		c.row.Scheme, need, first.Shape(), strings.Join(globs, ", "))
}
