package hf

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// mxfp4 names the layout of gpt-oss: 4-bit floats stored as [..., groups, 16] bytes, with a power-of-two scale for each group.
const mxfp4 = "mxfp4"

// Origin says where and how a checkpoint kept a tensor.
type Origin struct {
	File int // the weights file, as an index into Index.Files
	// Stored are the stored tensors that make up a quantized one, its codes first.
	Stored []StoredTensor
	// CopyOnly, if set, says why the elements are not plain values and cannot be decoded.
	CopyOnly string
}

// FormatName implements format.Native.
func (*Origin) FormatName() string { return "safetensors" }

// OriginOf gives a copy of the Origin in a tensor's Native, or the zero Origin if it has none.
func OriginOf(native format.Native) Origin {
	if origin, ok := native.(*Origin); ok {
		return *origin
	}
	return Origin{}
}

// SameFileAs gives the Native for a new tensor that is to go into the same weights file as an existing one.
// It is nil if that tensor does not come from a model.
func SameFileAs(native format.Native) format.Native {
	if origin, ok := native.(*Origin); ok {
		return &Origin{File: origin.File}
	}
	return nil
}

// StoredTensor is one of the tensors that a checkpoint stores for a quantized tensor. See StoredName for the suffix.
type StoredTensor struct {
	Suffix string
	*format.Tensor
}

// StoredName names a stored tensor after its quantized tensor. A suffix that starts with a dot replaces the last
// component of the name: "fc.weight" has "fc.weight_scale" and "fc.input_scale".
func StoredName(name, suffix string) string {
	if strings.HasPrefix(suffix, ".") {
		return ModuleOf(name) + suffix
	}
	return name + suffix
}

// ModuleOf drops the last component of a name that has several.
func ModuleOf(name string) string {
	if at := strings.LastIndexByte(name, '.'); at >= 0 {
		return name[:at]
	}
	return name
}

// integerCodesEnding ends the name of integer codes. Nothing else tells them from plain integers.
const integerCodesEnding = "weight"

// nameEndingFor is lazy.Checkpoint.NameEnding for codes of a type.
func nameEndingFor(code tensor.Type) string {
	if code.IsInteger() {
		return integerCodesEnding
	}
	return ""
}

// Recognize finds the quantized layouts among the tensors of a file. It replaces codes and their parameters with
// one tensor that has a Quant and an Origin, and marks as copy-only the tensors that it cannot decode.
// Codes keep their stored type, which is Int32 for packed words. The config may be nil.
// Partial says that the file is one of a model's weights files, so that a tensor that it lacks may be in another.
func Recognize(file *format.File, config *Config, partial bool) error {
	method := config.method()
	if !slices.Contains([]string{"", compressedTensors, "fp8", mxfp4}, method) {
		markAllCopyOnly(file.Tensors, unknownLayout(methodName(method)))
		return nil
	}
	if q := config.quantization(); len(get[object](q, "kv_cache_scheme"))+len(get[object](q, "transform_config")) > 0 {
		markAllCopyOnly(file.Tensors, unknownLayout("compressed-tensors with a quantized KV cache or transforms"))
		return nil
	}
	r := recognizer{
		byName:    make(map[string]*format.Tensor, len(file.Tensors)),
		used:      map[*format.Tensor]bool{},
		described: config.weights(),
	}
	for _, t := range file.Tensors {
		if t.Quant == nil {
			r.byName[t.Name] = t
		}
	}
	r.markForeign(file.Tensors)
	for i, t := range file.Tensors {
		if t.Quant != nil || r.used[t] || OriginOf(t.Native).CopyOnly != "" {
			continue
		}
		folded, err := r.fold(t)
		if err != nil {
			return fmt.Errorf("tensor %q: %w", t.Name, err)
		}
		file.Tensors[i] = cmp.Or(folded, t)
	}
	file.Tensors = slices.DeleteFunc(file.Tensors, func(t *format.Tensor) bool { return r.used[t] })
	r.markStrays(file.Tensors, partial, method != "")
	return nil
}

type recognizer struct {
	byName    map[string]*format.Tensor
	used      map[*format.Tensor]bool // already folded into a quantized tensor
	described []arguments             // by the config
}

func isFloat8(t tensor.Type) bool {
	return t.IsFloat() && t.Size() == 1 || strings.HasPrefix(t.String(), "F8_")
}

// fold gives the quantized tensor made of the codes in t and their parameters, or nil if t holds no such codes.
func (r *recognizer) fold(t *format.Tensor) (*format.Tensor, error) {
	name, suffix := t.Name, ""
	q := &format.Quant{Code: t.Type, Shape: t.Shape}
	suffixes := []string{"_scale", "_scale_inv", "_zero_point", "_shape", ".input_scale", ".input_zero_point"}
	switch {
	case strings.HasSuffix(name, integerCodesEnding+"_packed"):
		suffix = "_packed"
	case strings.HasSuffix(name, "_blocks") && t.Type == tensor.Uint8:
		suffix = "_blocks"
		suffixes = []string{"_scales"}
	case !isFloat8(t.Type) && (t.Type.IsFloat() || !strings.HasSuffix(name, integerCodesEnding)):
		return nil, nil
	case !strings.HasSuffix(name, ".weight"):
		suffixes = suffixes[:3]
	}
	name = strings.TrimSuffix(name, suffix)
	stored := []StoredTensor{{suffix, t}}
	for _, suffix := range suffixes {
		if found := r.byName[StoredName(name, suffix)]; found != nil && !r.used[found] {
			stored = append(stored, StoredTensor{suffix, found})
		}
	}
	find := func(suffix string) *format.Tensor {
		if at := slices.IndexFunc(stored, func(p StoredTensor) bool { return p.Suffix == suffix }); at >= 0 {
			return stored[at].Tensor
		}
		return nil
	}
	q.Scale = cmp.Or(find("_scale"), find("_scale_inv"), find("_scales"))
	q.ZeroPoint = find("_zero_point")
	if q.Scale == nil || suffix == "_packed" && find("_shape") == nil && t.Type == tensor.Int32 {
		return nil, nil
	}

	known := suffix == "" || r.byName[name] == nil
	switch suffix {
	case "_blocks":
		known = known && describeMXFP4(q, t)
	case "_packed":
		fits, err := r.describePacked(q, t, find("_shape"))
		if err != nil {
			return nil, err
		}
		known = known && fits && r.describeScales(q)
	default:
		known = t.Type.IsNumeric() && t.Type.Size() == 1 && t.Type.Kind() != tensor.KindUint && t.Type != tensor.Bool &&
			(find("_scale") == nil || find("_scale_inv") == nil) && r.describeScales(q)
	}
	if !known {
		what := fmt.Sprintf("%v codes of shape %v with %v scales of shape %v", t.Type, t.Shape, q.Scale.Type, q.Scale.Shape)
		if q.ZeroPoint != nil {
			what += " and zero points"
		}
		for _, p := range stored {
			markCopyOnly(p.Tensor, unknownLayout(what))
		}
		return nil, nil
	}
	if q.Scheme == "" {
		q.Scheme = schemeOf(q, suffix == "_packed", find("_scale_inv") != nil || find(".input_scale") != nil)
	}
	for _, p := range stored {
		r.used[p.Tensor] = true
	}
	folded := *t
	folded.Name = name
	folded.Quant = q
	folded.Native = &Origin{File: OriginOf(t.Native).File, Stored: stored}
	return &folded, nil
}

// schemeOf names a layout after the scheme that writes it. Other is set if it has tensors that no scheme of tproc writes.
func schemeOf(q *format.Quant, packed, other bool) string {
	matrix := len(q.Shape) == 2 && !other
	switch {
	case packed:
		return fmt.Sprintf("w%da16", q.Code.Bits())
	case q.Code.IsInteger():
		return "w8a8"
	case matrix && q.Block.Equal(tensor.Shape{1, q.Shape[1]}):
		return "fp8-dynamic"
	case matrix && q.Block.Equal(tensor.Shape{usualBlock, usualBlock}):
		return "fp8-block"
	}
	return "fp8"
}

// describeMXFP4 fills in q and reports true if the shapes and types are those of MXFP4.
func describeMXFP4(q *format.Quant, blocks *format.Tensor) bool {
	const groupBytes = 16
	last := len(blocks.Shape) - 2
	if last < 0 || blocks.Shape[last+1] != groupBytes || q.Scale.Type != tensor.Uint8 || !q.Scale.Shape.Equal(blocks.Shape[:last+1]) {
		return false
	}
	q.Scheme = mxfp4
	q.Code = tensor.Float4E2M1
	q.Packed = true
	q.Scale = new(*q.Scale) // the original keeps its stored type, in case it is copied
	q.Scale.Type = tensor.Float8E8M0
	q.Shape = q.Scale.Shape.Clone()
	q.Shape[last] *= 2 * groupBytes
	q.Block = slices.Repeat(tensor.Shape{1}, last+1)
	q.Block[last] = 2 * groupBytes
	return true
}

// describePacked finds the width of the codes in int32 words, from the config or from the shape that is stored beside them.
func (r *recognizer) describePacked(q *format.Quant, words, shape *format.Tensor) (bool, error) {
	if words.Type != tensor.Int32 || len(words.Shape) != 2 || !shape.Shape.Equal(tensor.Shape{2}) || q.ZeroPoint != nil ||
		shape.Type != tensor.Int64 && shape.Type != tensor.Int32 {
		return false, nil
	}
	var stored [16]byte
	size := shape.Type.Size()
	if err := format.ReadFull(shape.Data.Source, stored[:2*size], shape.Data.Offset, "its shape"); err != nil {
		return false, err
	}
	q.Shape = make(tensor.Shape, 2)
	for axis := range q.Shape {
		var extent [8]byte
		copy(extent[:], stored[axis*size:][:size])
		q.Shape[axis] = int64(binary.LittleEndian.Uint64(extent[:]))
	}
	if q.Shape[0] != words.Shape[0] || q.Shape[1] < 0 || q.Shape[1] > tensor.MaxBytes {
		return false, nil
	}
	for _, code := range []tensor.Type{tensor.Int8, tensor.Int4} {
		allowed := len(r.described) == 0 || slices.ContainsFunc(r.described, func(a arguments) bool { return a.Bits == code.Bits() })
		if allowed && tensor.CeilDiv(q.Shape[1], int64(32/code.Bits())) == words.Shape[1] {
			q.Code = code
			q.Packed = code.Packable()
			return true, nil
		}
	}
	return false, nil
}

// usualBlock is the side of the square blocks that DeepSeek and fp8-block use.
const usualBlock = 128

// describeScales finds the block that one scale covers, from the config or else from the shapes,
// and reports false if they leave it unclear.
func (r *recognizer) describeScales(q *format.Quant) bool {
	rank, grid := len(q.Shape), q.Scale.Shape
	if !q.Scale.Type.IsFloat() || q.ZeroPoint != nil && (q.ZeroPoint.Type != q.Code || !q.ZeroPoint.Shape.Equal(grid)) {
		return false
	}
	switch {
	case grid.Count() == 1:
		grid = slices.Repeat(tensor.Shape{1}, rank)
	case rank > 1 && grid.Equal(q.Shape[:rank-1]):
		grid = append(grid.Clone(), 1)
	case len(grid) != rank:
		return false
	}
	blocked := false
	for _, described := range r.described {
		trailing := described.Block
		if described.Group > 0 {
			trailing = tensor.Shape{1, described.Group}
		}
		if len(trailing) != 2 || rank < 2 || slices.Min(trailing) < 1 || slices.Max(trailing) > tensor.MaxBytes {
			continue
		}
		blocked = true
		q.Block = append(slices.Repeat(tensor.Shape{1}, rank-2), trailing...)
		if q.Shape.Grid(q.Block).Equal(grid) {
			return true
		}
	}
	q.Block = make(tensor.Shape, rank)
	for axis, extent := range q.Shape {
		switch count := grid[axis]; {
		case count == extent:
			q.Block[axis] = 1
		case count == 1 && extent > 0:
			q.Block[axis] = extent
		case blocked || count == 0 || extent == 0:
			return false
		case count == tensor.CeilDiv(extent, usualBlock):
			q.Block[axis] = usualBlock
		case extent%count == 0 && extent/count&(extent/count-1) == 0:
			q.Block[axis] = extent / count
		default:
			return false
		}
	}
	return true
}
