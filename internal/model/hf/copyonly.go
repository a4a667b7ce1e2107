package hf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

func unknownLayout(name string) string {
	return fmt.Sprintf("in a layout that tproc can copy but not decode (%s)", name)
}

func methodName(method string) string {
	if method == "gptq" || method == "awq" {
		return strings.ToUpper(method) + `, quant_method "` + method + `"`
	}
	return fmt.Sprintf("quant_method %.40q", method)
}

func markCopyOnly(t *format.Tensor, why string) {
	t.Native = &Origin{File: OriginOf(t.Native).File, CopyOnly: why}
}

func markAllCopyOnly(tensors []*format.Tensor, why string) {
	for _, t := range tensors {
		markCopyOnly(t, why)
	}
}

// foreignLayout names the layout that a tensor's name reveals, if it is one that tproc does not decode.
func (r *recognizer) foreignLayout(t *format.Tensor, module, leaf string) string {
	switch leaf {
	case "qweight":
		// GPTQ packs along the inputs, and AWQ along the outputs.
		if scales := r.byName[module+".scales"]; scales == nil || len(scales.Shape) != 2 || len(t.Shape) != 2 {
			return "GPTQ or AWQ"
		} else if scales.Shape[1] != t.Shape[1] {
			return "AWQ"
		}
		return "GPTQ"
	case "qzeros":
		if r.byName[module+".qweight"] == nil {
			return "GPTQ or AWQ"
		}
	case "weight.absmax", "SCB":
		return "bitsandbytes"
	case "weight_global_scale", "weight_scale_2":
		return "NVFP4"
	case "weight_g_idx":
		return "compressed-tensors with reordered groups"
	case "scale_weight":
		return "ComfyUI's scaled FP8"
	case "scales", "scale":
		codes := cmp.Or(r.byName[module+".weight"], r.byName[module+".blocks"])
		if codes != nil && (codes.Type.IsInteger() || isFloat8(codes.Type)) {
			return fmt.Sprintf("%v codes with a tensor named %s", codes.Type, leaf)
		}
	}
	return ""
}

// splitLeaf cuts a name into its module and the rest. The names that bitsandbytes nests under a weight,
// such as "fc.weight.absmax", belong to the module "fc".
func splitLeaf(name string) (module, leaf string) {
	at := strings.LastIndex(name, ".weight.")
	if at < 0 {
		at = strings.LastIndexByte(name, '.')
	}
	return name[:max(at, 0)], name[at+1:]
}

// markForeign marks as copy-only the tensors of every module that is in an unknown layout, except their biases.
func (r *recognizer) markForeign(tensors []*format.Tensor) {
	reasons := map[string]string{}
	for _, t := range tensors {
		module, leaf := splitLeaf(t.Name)
		if name := r.foreignLayout(t, module, leaf); name != "" && module != "" {
			reasons[module] = unknownLayout(name)
		}
	}
	for _, t := range tensors {
		if module, leaf := splitLeaf(t.Name); reasons[module] != "" && leaf != "bias" && t.Quant == nil {
			markCopyOnly(t, reasons[module])
		}
	}
}

// markStrays marks as copy-only the codes that lack their scales, and the scales that lack their codes.
// If nothing in the file suggests that it is quantized, float8 weights are plain values.
func (r *recognizer) markStrays(tensors []*format.Tensor, partial, declared bool) {
	remedy := "which the model lacks; download it again"
	if !declared {
		remedy = "which this input lacks; give the whole model, by its folder or its index"
	}
	lostScales, lostCodes := "apart from its scales, "+remedy, "apart from its codes, "+remedy
	expected := partial || declared
	quantized := expected || len(r.used) > 0
	parameters := []string{"weight_scale", "weight_shape", "weight_zero_point", "input_scale"}
	var codes []*format.Tensor
	for _, t := range tensors {
		if t.Quant != nil || OriginOf(t.Native).CopyOnly != "" {
			continue
		}
		module, leaf := splitLeaf(t.Name)
		weight := r.byName[module+".weight"]
		switch {
		case leaf == "weight" && (isFloat8(t.Type) || t.Type == tensor.Int8):
			codes = append(codes, t)
		case leaf == "weight_packed", expected && strings.HasSuffix(leaf, "_proj_blocks"):
			markCopyOnly(t, lostScales)
		case weight != nil && weight.Type.IsFloat() && weight.Type.Size() > 1:
		case leaf == "weight_scale_inv",
			expected && (slices.Contains(parameters, leaf) || strings.HasSuffix(leaf, "_proj_scales")):
			markCopyOnly(t, lostCodes)
			quantized = true
		}
	}
	if quantized {
		markAllCopyOnly(codes, lostScales)
	}
}
