package hf

import (
	"slices"
	"strings"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// The last components of the names of parameters.
var (
	// sureParameters have no other meaning.
	sureParameters = []string{"weight_scale_inv", "qscale_weight", "scale_weight", comfyMarker[1:]}
	// likelyParameters may also be plain tensors, in a model that is not quantized. So may the inputScales.
	likelyParameters = []string{"weight_scale", "weight_shape", "weight_zero_point"}
)

func isKnownParameter(leaf string) bool {
	return slices.Contains(sureParameters, leaf) || slices.Contains(likelyParameters, leaf) || slices.Contains(inputScales, "."+leaf)
}

// apartFrom is the reason why a tensor is copy-only, if the rest of its layout is missing.
func (r *recognizer) apartFrom(missing string) string {
	if r.declared {
		return "apart from its " + missing + ", which the model lacks; download it again"
	}
	return "apart from its " + missing + ", which this input lacks; give the whole model, by its folder or its index"
}

// markStrays marks as copy-only the codes that lack their scales, and the scales that lack their codes.
// If nothing in the file suggests that it is quantized, float8 weights are plain values.
func (r *recognizer) markStrays(tensors []*format.Tensor) {
	expected := r.partial || r.declared
	// ComfyUI's scaled FP8 may be mixed with float8 weights that have no scale.
	quantized := expected || len(r.owners) > 0 && !slices.ContainsFunc(tensors, isScaledFP8Flag)
	var codes []*format.Tensor
	for _, t := range tensors {
		if !r.isFree(t) {
			continue
		}
		module, leaf := splitLeaf(t.Name)
		weight := r.byName[module+".weight"]
		switch {
		case leaf == "weight" && isByteCode(t.Type):
			codes = append(codes, t)
		case leaf == "weight_packed", expected && isCodesByName(t, leaf):
			markCopyOnly(t, r.apartFrom("scales"))
		case weight != nil && isWeightType(weight.Type):
		case slices.Contains(sureParameters, leaf),
			expected && (isKnownParameter(leaf) || strings.HasSuffix(leaf, "_proj_scales")):
			markCopyOnly(t, r.apartFrom("codes"))
			quantized = true
		}
	}
	if quantized {
		markAllCopyOnly(codes, r.apartFrom("scales"))
	}
}

func isByteCode(t tensor.Type) bool { return isFloat8(t) || t == tensor.Int8 || t == tensor.Uint8 }

// isCodesByName reports whether t is a layer's matrix, or a stack of them, in a type that needs scales.
func isCodesByName(t *format.Tensor, leaf string) bool {
	isLayer := strings.Contains(leaf, "weight") || strings.HasSuffix(leaf, "_proj") || strings.HasSuffix(leaf, "_proj_blocks")
	return isLayer && isByteCode(t.Type) && len(t.Shape) > 1 && !hasParameterWord(leaf)
}
