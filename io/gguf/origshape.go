package gguf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// ComfyUI-GGUF stores some tensors as rows of 256 values, so that they fill blocks.
// It keeps the true shape, in NumPy's order, under this prefix and the tensor's name.
const keyOriginalShape = "comfy.gguf.orig_shape."

// reshaped is the Native of a tensor that is stored in another shape than its own.
type reshaped struct {
	original, stored tensor.Shape
	entry            entry // that holds the original shape
}

// FormatName implements format.Native.
func (*reshaped) FormatName() string { return "gguf" }

// restoreShapes gives each tensor the shape that the header has for it, if any.
func (h Header) restoreShapes(tensors []*format.Tensor, takes func(name string) bool) error {
	entries := map[string]entry{}
	for _, e := range h.entries {
		if name, isShape := strings.CutPrefix(e.key, keyOriginalShape); isShape {
			entries[name] = e
		}
	}
	for _, t := range tensors {
		e, found := entries[t.Name]
		if !found || t.Native != nil || !takes(t.Name) {
			continue
		}
		shape, ok := e.shape()
		if !ok || shape.Count() != t.Shape.Count() {
			return fmt.Errorf("the key %q is not a list of int32 extents for the %d values of its tensor; leave that out with tensors",
				e.key, t.Shape.Count())
		}
		t.Native = &reshaped{original: shape, stored: t.Shape, entry: e}
		t.Shape = shape
	}
	return nil
}

// shape reads an array of int32 extents.
func (e entry) shape() (tensor.Shape, bool) {
	if e.kind != kindArray || len(e.value) < arrayHead || kind(little.Uint32(e.value)) != kindInt32 {
		return nil, false
	}
	shape := tensor.Shape{}
	for word := range slices.Chunk(e.value[arrayHead:], kindInt32.width()) {
		shape = append(shape, int64(int32(little.Uint32(word))))
	}
	_, err := shape.Bytes(tensor.Uint8)
	return shape, err == nil
}

// reshapingOf gives nil unless t was read in its original shape, and still has it.
func reshapingOf(t *format.Tensor) *reshaped {
	if r, ok := t.Native.(*reshaped); ok && t.Shape.Equal(r.original) && r.stored.FillsBlocks(t.Type) {
		return r
	}
	return nil
}

// asStored gives t in the shape that is written for it.
func asStored(t *format.Tensor) *format.Tensor {
	r := reshapingOf(t)
	if r == nil {
		return t
	}
	stored := *t
	stored.Shape = r.stored
	return &stored
}

// withOriginalShapes leaves a key for just the tensors that asStored reshapes. Keys that stay keep their place.
func (h Header) withOriginalShapes(tensors []*format.Tensor) Header {
	pending := map[string]entry{}
	for _, t := range tensors {
		if r := reshapingOf(t); r != nil {
			e := r.entry
			e.key = keyOriginalShape + t.Name
			pending[e.key] = e
		}
	}
	var entries []entry
	add := func(key string) {
		if e, isPending := pending[key]; isPending {
			entries = append(entries, e)
			delete(pending, key)
		}
	}
	for _, e := range h.entries {
		if strings.HasPrefix(e.key, keyOriginalShape) {
			add(e.key)
		} else {
			entries = append(entries, e)
		}
	}
	for _, t := range tensors {
		add(keyOriginalShape + t.Name)
	}
	h.entries = entries
	return h
}
