package hf

import (
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// listedFile makes a file from entries such as "fc.weight f8". A type alone means a matrix, and a final 0 a scalar.
func listedFile(entries string) *format.File {
	types := map[string]tensor.Type{"f8": tensor.Float8E4M3, "i8": tensor.Int8, "u8": tensor.Uint8, "i64": tensor.Int64, "f32": tensor.Float32}
	file := &format.File{}
	for entry := range strings.SplitSeq(entries, ",") {
		fields := strings.Fields(entry)
		t := &format.Tensor{Name: fields[0], Type: types[fields[1]]}
		if len(fields) == 2 {
			t.Shape = tensor.Shape{4, 4}
		}
		file.Tensors = append(file.Tensors, t)
	}
	return file
}

func TestUnknownSiblingsMakeCodesCopyOnly(t *testing.T) {
	for entries, want := range map[string]string{
		"m._weight_qdata f8, m._weight_scale f32 0":                               "torchao",
		"m.weight._data i8, m.weight._scale f32 0, m.input_scale f32 0":           "quanto",
		"m.W_q u8, m.scale f32, m.zero f32":                                       "HQQ",
		"m.weight i8, m.weight_scale f32 0, m.pre_quant_scale f32":                "named pre_quant_scale",
		"m.weight f8, m.weight_scale f32 0, m.input_quantizer._amax f32 0":        "named input_quantizer._amax",
		"m.weight f8, m.weight_scale f32 0, m.weight_scale_inv f32 0":             "named weight_scale_inv",
		"m.weight i8, m.weight_scale f32 0, m.weight_offset f32 0":                "named weight_offset",
		"m.weight i8, m.weight_scales f32":                                        "named weight_scales",
		"m.weight u8, m.scales f32, m.biases f32":                                 "uint8 codes",
		"m.weight f8, m.anything f32 0":                                           "named anything",
		"m.weight f8, m.block_scale f8":                                           "named block_scale",
		"m.weight f8, m.scale_weight f32":                                         "scales of shape [4, 4]",
		"m.weight f32, m.scale_weight f32 0":                                      "float32 codes",
		"m.weight f8, m.input_scale f32 0":                                        "apart from its scales",
		"m.blocks u8, m.scales u8":                                                "named scales",
		"m.up_proj i8, m.up_proj_scale f32":                                       "named up_proj_scale",
		"m.codes i8, m.zero_point i8 0, m.scale f32 0":                            "int8 codes",
		"weight f8, qscale_weight f32 0":                                          "named qscale_weight",
		"x f8, x.absmax f32":                                                      "named absmax",
		"x f8, scale f32 0":                                                       "named scale",
		"m.qscale_weight f32 0, m.comfy_quant u8":                                 "apart from its codes",
		"m.weight f8, m.qscale_weight f32 0, m.qscale_act f32 0, m.qzero f32 0":   "named qzero",
		"m.weight f8, m.weight_scale f8, m.weight_scale_2 f32 0, m.k_scale f32 0": "NVFP4",
	} {
		file := listedFile(entries + ", m.bias f32, other.weight f32")
		count := len(file.Tensors)
		if err := Recognize(file, nil, false); err != nil || len(file.Tensors) != count {
			t.Fatalf("%s: %d tensors are left, %v", entries, len(file.Tensors), err)
		}
		for i, each := range file.Tensors {
			if isCopyOnly(each) != (i < count-2) {
				t.Errorf("%s: %s has the reason %q", entries, each.Name, OriginOf(each.Native).CopyOnly)
			}
		}
		if why := OriginOf(file.Tensors[0].Native).CopyOnly; !strings.Contains(why, want) {
			t.Errorf("%s: the reason is %q, want %q", entries, why, want)
		}
	}
}

func TestOrdinaryFilesStayComputable(t *testing.T) {
	for _, entries := range []string{
		"m.weight f8, m.bias f32, n.weight f8, n.bias f8",
		"m.weight f8, m.weight_u f8, m.lora_A.weight f32, m.e_score_correction_bias f32",
		"norm.weight f8 0, norm.running_var f32 0, norm.num_batches_tracked i64 0",
		"query_norm.scale f8, actnorm.loc f8, actnorm.scale f8",
		"text_projection f8, logit_scale f32 0, block.scale_shift_table f32, block.table f8",
		"images i8, labels i64, scale f32, images_scale f32",
		"train.images u8, train.labels i64, train.mask u8",
		"weight u8, height u8, age f32",
		"m.weight f32, m.scale f32, m.weight_scale f32",
		"scaled_fp8 f8 0, m.weight f8, m.scale_weight f32 0, unscaled.weight f8",
		"attn.k_proj.weight f8, attn.k_proj.weight_scale f32 0, attn.k_proj.k_scale f32 0, attn.v_scale f32 0",
	} {
		file := listedFile(entries)
		file.Metadata = []format.Pair{{Key: "quantity"}, {Key: "general.quantization_version"}}
		if err := Recognize(file, nil, false); err != nil {
			t.Fatal(err)
		}
		if at := slices.IndexFunc(file.Tensors, isCopyOnly); at >= 0 {
			t.Errorf("%s: %s is %s", entries, file.Tensors[at].Name, OriginOf(file.Tensors[at].Native).CopyOnly)
		}
	}
}

func TestOneOfSeveralWeightsFiles(t *testing.T) {
	for entries, want := range map[string]string{
		"m.weight u8":            "apart from its scales",
		"experts.up_proj f8":     "apart from its scales",
		"attn.in_proj_weight f8": "apart from its scales",
		"m.qscale_act f32 0":     "apart from its codes",
		"m.weight i8, m.weight_scale f32 0, n.comfy_quant u8": "apart from its marker",
		"embeddings f8":      "",
		"images u8":          "",
		"attn.k_scale f32 0": "",
	} {
		file := listedFile(entries)
		if err := Recognize(file, nil, true); err != nil {
			t.Fatal(err)
		}
		if why := OriginOf(file.Tensors[0].Native).CopyOnly; !strings.Contains(why, want) || (why == "") != (want == "") {
			t.Errorf("%s: the reason is %q, want %q", entries, why, want)
		}
	}
}
