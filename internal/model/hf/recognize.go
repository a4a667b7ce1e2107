package hf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Recognize finds the quantized layouts among the tensors of a file. It replaces codes and their parameters with
// one tensor that has a Quant and an Origin, and marks as copy-only the tensors that it cannot decode.
// Codes keep their stored type, which is Int32 for packed words. The config may be nil.
// Partial says that the file is one of a model's weights files, so that a tensor that it lacks may be in another.
func Recognize(file *format.File, config *Config, partial bool) error {
	if name := undecodedLayout(config); name != "" {
		markAllCopyOnly(file.Tensors, unknownLayout(name))
		return nil
	}
	r := recognizer{
		byName:    make(map[string]*format.Tensor, len(file.Tensors)),
		owners:    map[*format.Tensor]*candidate{},
		described: config.weights(),
		declared:  config.method() != "",
		partial:   partial,
		layers:    layerListOf(file.Metadata),
	}
	for _, t := range file.Tensors {
		if t.Quant == nil {
			r.byName[t.Name] = t
		}
	}
	r.markForeign(file.Tensors)
	for _, t := range file.Tensors {
		r.gather(t)
	}
	r.markUnknownSiblings(file.Tensors)
	r.markUnknownMetadata(file)
	r.markUnmarked(file.Tensors)
	if err := r.foldAll(file); err != nil {
		return err
	}
	r.markStrays(file.Tensors)
	r.layers.link(file.Tensors)
	return nil
}

// undecodedLayout names the layout that a config declares, if it is one that tproc does not decode.
func undecodedLayout(config *Config) string {
	if method := config.method(); !slices.Contains([]string{"", compressedTensors, "fp8", mxfp4}, method) {
		return methodName(method)
	}
	if q := config.quantization(); len(pyjson.Get[pyjson.Object](q, "kv_cache_scheme"))+len(pyjson.Get[pyjson.Object](q, "transform_config")) > 0 {
		return "compressed-tensors with a quantized KV cache or transforms"
	}
	return ""
}

type recognizer struct {
	byName    map[string]*format.Tensor
	owners    map[*format.Tensor]*candidate // of each tensor that is part of one
	described []arguments                   // by the config
	declared  bool                          // the config says that the model is quantized
	partial   bool                          // see Recognize
	layers    *layerList                    // nil if the metadata has none
}

// candidate is the tensors whose names fit a layout. It is decoded only if nothing else casts doubt on it.
type candidate struct {
	name   string // of the plain tensor
	layout *layout
	stored []StoredTensor // the codes first
}

func (c *candidate) codes() *format.Tensor { return c.stored[0].Tensor }

// find gives the tensor that has a suffix, or nil.
func (c *candidate) find(suffix string) *format.Tensor {
	if at := slices.IndexFunc(c.stored, func(s StoredTensor) bool { return s.Suffix == suffix }); at >= 0 {
		return c.stored[at].Tensor
	}
	return nil
}

// isFree reports whether nothing is known yet about t, which may be nil.
func (r *recognizer) isFree(t *format.Tensor) bool {
	return t != nil && t.Quant == nil && r.owners[t] == nil && !isCopyOnly(t)
}

// gather makes a candidate of t and its parameters, if t is the codes of some layout and has its scales.
func (r *recognizer) gather(t *format.Tensor) {
	for i := range layouts {
		l := &layouts[i]
		if !l.takes(t) || !r.isFree(t) {
			continue
		}
		name := strings.TrimSuffix(t.Name, l.codes)
		scale := r.byName[StoredName(name, l.scale)]
		if !r.isFree(scale) {
			continue
		}
		c := &candidate{name: name, layout: l, stored: []StoredTensor{{l.codes, t}, {l.scale, scale}}}
		for _, suffix := range l.optional {
			part := StoredTensor{suffix, r.byName[StoredName(name, suffix)]}
			if r.isFree(part.Tensor) && (!isNamedAfterModule(part) || strings.HasSuffix(name, moduleWeightEnding)) {
				c.stored = append(c.stored, part)
			}
		}
		if l.codes == "_packed" && t.Type == tensor.Int32 && c.find("_shape") == nil {
			return // the shape may be in another file
		}
		for _, part := range c.stored {
			r.owners[part.Tensor] = c
		}
	}
}

// foldAll puts a quantized tensor in the place of each candidate that can be decoded.
func (r *recognizer) foldAll(file *format.File) error {
	for i, t := range file.Tensors {
		c := r.owners[t]
		if c == nil || c.codes() != t || isCopyOnly(t) {
			continue
		}
		q, unknown, err := r.describe(c)
		if err != nil {
			return fmt.Errorf("tensor %q: %w", t.Name, err)
		}
		if unknown != "" {
			r.refuse(t, unknownLayout(unknown))
			continue
		}
		folded := *t
		folded.Name = c.name
		folded.Quant = q
		folded.Native = &Origin{File: OriginOf(t.Native).File, Stored: c.stored}
		file.Tensors[i] = &folded
	}
	file.Tensors = slices.DeleteFunc(file.Tensors, func(t *format.Tensor) bool { return r.owners[t] != nil && !isCopyOnly(t) })
	return nil
}

// describe says what a candidate's codes stand for, or else names what is unknown about them.
func (r *recognizer) describe(c *candidate) (q *format.Quant, unknown string, err error) {
	codes := c.codes()
	if unknown, err = r.undecodedComfyFormat(c); unknown != "" || err != nil {
		return nil, unknown, err
	}
	q = &format.Quant{Code: codes.Type, Shape: codes.Shape, Scale: c.find(c.layout.scale), ZeroPoint: c.find("_zero_point")}
	fits, err := c.layout.describe(r, q, c)
	if err != nil {
		return nil, "", err
	}
	nameIsTaken := c.name != codes.Name && r.byName[c.name] != nil
	if !fits || nameIsTaken {
		unknown = fmt.Sprintf("%v codes of shape %v with %v scales of shape %v", codes.Type, codes.Shape, q.Scale.Type, q.Scale.Shape)
		if q.ZeroPoint != nil {
			unknown += " and zero points"
		}
		return nil, unknown, nil
	}
	if q.Scheme == "" {
		q.Scheme = schemeOf(q, c)
	}
	return q, "", nil
}

// schemeOf names a layout after the scheme that writes it.
func schemeOf(q *format.Quant, c *candidate) string {
	asSchemesWrite := len(q.Shape) == 2 && c.layout.scale == "_scale" && !slices.ContainsFunc(c.stored, isNamedAfterModule)
	switch {
	case c.layout.codes == "_packed":
		return fmt.Sprintf("w%da16", q.Code.Bits())
	case q.Code.IsInteger():
		return "w8a8"
	case asSchemesWrite && q.Block.Equal(tensor.Shape{1, q.Shape[1]}):
		return "fp8-dynamic"
	case asSchemesWrite && q.Block.Equal(tensor.Shape{usualBlock, usualBlock}):
		return "fp8-block"
	}
	return "fp8"
}
