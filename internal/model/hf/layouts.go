package hf

import (
	"slices"
	"strings"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// layout is one way in which checkpoints store a quantized tensor. Its suffixes are those of StoredName.
type layout struct {
	codes, scale string
	// optional are the other tensors that belong to the codes, and that go when those are dequantized.
	optional []string
	// takes reports whether a tensor may be the codes, to judge by its own name and type.
	takes func(t *format.Tensor) bool
	// describe fills in q, and reports false if the types and shapes are not those of the layout.
	describe func(r *recognizer, q *format.Quant, c *candidate) (bool, error)
}

// The scales of a layer's input, and of the keys and values that it gives to the KV cache.
// They say how a runtime rounds activations, and have no bearing on the value of a weight.
var (
	inputScales = []string{".input_scale", ".input_zero_point", ".activation_scale", ".qscale_act", ".scale_input"}
	cacheScales = []string{".k_scale", ".v_scale"}
)

// layouts are those that tproc decodes. In each, a value is its code, less any zero point, times its scale.
var layouts = []layout{
	{ // compressed-tensors, in int32 words
		codes: "_packed", scale: "_scale", optional: slices.Concat([]string{"_zero_point", "_shape"}, inputScales),
		takes: isPackedWeight, describe: (*recognizer).describePacked,
	},
	{ // gpt-oss
		codes: "_blocks", scale: "_scales",
		takes: isBlockBytes, describe: (*recognizer).describeMXFP4,
	},
	{ // compressed-tensors, ModelOpt, FBGEMM and ComfyUI
		scale: "_scale", optional: slices.Concat([]string{"_zero_point", "_shape", comfyMarker}, inputScales, cacheScales),
		takes: isUnpackedCodes, describe: (*recognizer).describeBytes,
	},
	{ // DeepSeek, whose scale multiplies in spite of its name
		scale: "_scale_inv", optional: slices.Concat([]string{"_zero_point", "_shape"}, inputScales, cacheScales),
		takes: isUnpackedCodes, describe: (*recognizer).describeBytes,
	},
	{ // Mistral
		scale: ".qscale_weight", optional: inputScales,
		takes: isModuleWeight, describe: (*recognizer).describeBytes,
	},
	{ // ComfyUI's scaled FP8
		scale: ".scale_weight", optional: slices.Concat([]string{comfyMarker}, inputScales),
		takes: isModuleWeight, describe: (*recognizer).describeScaledFP8,
	},
}

const (
	// integerCodesEnding ends the name of integer codes. Nothing else tells them from plain integers.
	integerCodesEnding = "weight"
	// moduleWeightEnding ends the name of codes whose parameters are named after their module.
	moduleWeightEnding = ".weight"
)

func isFloat8(t tensor.Type) bool {
	return t.IsFloat() && t.Size() == 1 || strings.HasPrefix(t.String(), "F8_")
}

func isModuleWeight(t *format.Tensor) bool { return strings.HasSuffix(t.Name, moduleWeightEnding) }

func isPackedWeight(t *format.Tensor) bool {
	return strings.HasSuffix(t.Name, integerCodesEnding+"_packed")
}

func isBlockBytes(t *format.Tensor) bool {
	return strings.HasSuffix(t.Name, "_blocks") && t.Type == tensor.Uint8
}

func isUnpackedCodes(t *format.Tensor) bool {
	return isFloat8(t.Type) || !t.Type.IsFloat() && strings.HasSuffix(t.Name, integerCodesEnding)
}

// isNamedAfterModule reports whether a stored tensor's suffix replaces the last component of the name.
func isNamedAfterModule(s StoredTensor) bool { return strings.HasPrefix(s.Suffix, ".") }

// nameEndingFor is lazy.Checkpoint.NameEnding for codes of a type.
func nameEndingFor(code tensor.Type) string {
	if code.IsInteger() {
		return integerCodesEnding
	}
	return ""
}
