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

func seal(t *format.Tensor, why string) {
	t.Native = &Origin{Shard: OriginOf(t.Native).Shard, Sealed: why}
}

func sealAll(tensors []*format.Tensor, why string) {
	for _, t := range tensors {
		seal(t, why)
	}
}

// foreignLayout names the layout that a tensor gives away, if tproc does not decode it.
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
		if codes := cmp.Or(r.byName[module+".weight"], r.byName[module+".blocks"]); codes != nil && (codes.Type.IsInteger() || isFloat8(codes.Type)) {
			return fmt.Sprintf("%v codes with a tensor named %s", codes.Type, leaf)
		}
	}
	return ""
}

// splitLeaf cuts a name after its module. What bitsandbytes keeps below a weight belongs to the weight's module.
func splitLeaf(name string) (module, leaf string) {
	at := strings.LastIndex(name, ".weight.")
	if at < 0 {
		at = strings.LastIndexByte(name, '.')
	}
	return name[:max(at, 0)], name[at+1:]
}

// sealForeign seals the modules that are in another program's layout, but for their biases.
func (r *recognizer) sealForeign(tensors []*format.Tensor) {
	reasons := map[string]string{}
	for _, t := range tensors {
		module, leaf := splitLeaf(t.Name)
		if name := r.foreignLayout(t, module, leaf); name != "" && module != "" {
			reasons[module] = unknownLayout(name)
		}
	}
	for _, t := range tensors {
		if module, leaf := splitLeaf(t.Name); reasons[module] != "" && leaf != "bias" && t.Quant == nil {
			seal(t, reasons[module])
		}
	}
}

// sealStrays seals codes without their scales, and scales without their codes.
// Float8 weights with no sign of scales anywhere are plain values.
func (r *recognizer) sealStrays(tensors []*format.Tensor, partial, declared bool) {
	remedy := "which the model lacks; download it again"
	if !declared {
		remedy = "which this input lacks; give the whole model, by its folder or its index"
	}
	lostScales, lostCodes := "apart from its scales, "+remedy, "apart from its codes, "+remedy
	expected := partial || declared
	quantized := expected || len(r.used) > 0
	var codes []*format.Tensor
	for _, t := range tensors {
		if t.Quant != nil || OriginOf(t.Native).Sealed != "" {
			continue
		}
		module, leaf := splitLeaf(t.Name)
		weight := r.byName[module+".weight"]
		switch {
		case leaf == "weight" && (isFloat8(t.Type) || t.Type == tensor.Int8):
			codes = append(codes, t)
		case leaf == "weight_packed", expected && strings.HasSuffix(leaf, "_proj_blocks"):
			seal(t, lostScales)
		case weight != nil && weight.Type.IsFloat() && weight.Type.Size() > 1:
		case leaf == "weight_scale_inv",
			expected && (slices.Contains([]string{"weight_scale", "weight_shape", "weight_zero_point", "input_scale"}, leaf) || strings.HasSuffix(leaf, "_proj_scales")):
			seal(t, lostCodes)
			quantized = true
		}
	}
	if quantized {
		sealAll(codes, lostScales)
	}
}
