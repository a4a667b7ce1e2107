package hf

import (
	"fmt"
	"strings"

	"github.com/tproc/tproc/io/format"
)

func unknownLayout(name string) string {
	return fmt.Sprintf("in a layout that tproc can copy but not decode (%s); skip it, or dequantize it with the tool that wrote it", name)
}

func methodName(method string) string {
	if method == "gptq" || method == "awq" {
		return strings.ToUpper(method) + `, quant_method "` + method + `"`
	}
	return fmt.Sprintf("quant_method %.40q", method)
}

func isCopyOnly(t *format.Tensor) bool { return OriginOf(t.Native).CopyOnly != "" }

func markCopyOnly(t *format.Tensor, why string) {
	t.Native = &Origin{File: OriginOf(t.Native).File, CopyOnly: why}
}

func markAllCopyOnly(tensors []*format.Tensor, why string) {
	for _, t := range tensors {
		markCopyOnly(t, why)
	}
}

// refuse marks t as copy-only, with the rest of its candidate. A tensor keeps the first reason that it is given.
func (r *recognizer) refuse(t *format.Tensor, why string) {
	if isCopyOnly(t) {
		return
	}
	markCopyOnly(t, why)
	if c := r.owners[t]; c != nil {
		for _, part := range c.stored {
			markCopyOnly(part.Tensor, why)
		}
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
	case "weight._data", "weight._data._data", "weight._scale", "weight._shift":
		return "quanto"
	case "_weight_qdata", "_weight_scale", "_weight_scale_and_zero":
		return "torchao"
	case "W_q":
		return "HQQ"
	}
	return ""
}

// splitLeaf cuts a name into its module and the rest. The names that are nested under a weight or its quantizers,
// such as "fc.weight.absmax", belong to the module "fc".
func splitLeaf(name string) (module, leaf string) {
	at := max(strings.LastIndex(name, ".weight."), strings.LastIndex(name, ".weight_quantizer."), strings.LastIndex(name, ".input_quantizer."))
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
