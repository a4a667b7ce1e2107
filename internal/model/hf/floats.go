package hf

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// A loader converts the floats of a plain model to the config's dtype. In a quantized model some keep their stored type,
// and the first product of two types fails. This file refuses a job that would bring such a mix about.

// keepsStoredTypes reports whether transformers 5 renames or merges some of the model's tensors. It converts none of those.
func (m *Model) keepsStoredTypes() bool {
	isRename := func(r [2]string) bool { return r[0] != "" && r[1] != "" }
	isMerged := func(s stack) bool { return !s.Required }
	return slices.ContainsFunc(m.Renames, isRename) || slices.ContainsFunc(m.Stacks, isMerged)
}

// floatTypeOf gives the type in which a loader computes with t, or the zero Type if that follows the config's.
func (m *Model) floatTypeOf(t *lazy.Tensor) tensor.Type {
	switch layout := t.Checkpoint(); {
	case layout == nil && isWeightType(t.Type()) && t.CopyOnly == "" && !m.keepsFloat32(t):
		return t.Type()
	case layout != nil && t.Quant.Scheme == mxfp4:
		return tensor.BFloat16
	case layout != nil && (layout.New || m.config.method() == compressedTensors):
		return layout.Arrays(t)[1].Data.Type() // that of the scales
	}
	return tensor.Type{}
}

// checkOneFloatType refuses a quantized model in which the job has given some tensor another type than most have.
// Before has the tensors as they were read, by name. Usual is the type of most of those after the job.
func (m *Model) checkOneFloatType(before map[string]*format.Tensor, after []*lazy.Tensor, usual tensor.Type, runtime Runtime) error {
	matters := m.keepsStoredTypes() && runtime.includes(transformers5) || m.config.method() == mxfp4
	if !matters || usual.IsZero() {
		return nil
	}
	isRetyped := func(t *lazy.Tensor) bool {
		old := before[t.Name]
		return t.Quant == nil && old != nil && old.Quant == nil && old.Type != t.Type()
	}
	anyRetyped := slices.ContainsFunc(after, isRetyped)
	for _, t := range after {
		old := before[t.Name]
		isNew := t.HasNewLayout() || t.Quant == nil && old != nil && old.Quant != nil
		if !isNew && !anyRetyped {
			continue
		}
		if own := m.floatTypeOf(t); !own.IsZero() && own != usual {
			return fmt.Errorf("tensor %q would be computed in %v and most others in %v, which transformers cannot mix in a quantized model "+
				"of this architecture; dequantize to %[3]v, or dequantize all, cast all, and then quantize", t.Name, own, usual)
		}
	}
	return nil
}
