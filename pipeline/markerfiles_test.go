package pipeline

import (
	"testing"

	"github.com/tproc/tproc/stages"
)

func TestMarkerFilesOfAFolderStayTrue(t *testing.T) {
	const modelOpt = `{"quantization":{"quant_algo":"FP8"}}`
	const first = "/model-00001-of-00002.safetensors"
	w := newWorkshop(t)
	w.putModel("in", `{}`, weights{"a.weight": e4m3Codes, "b.weight": e4m3Codes}, weights{"a.weight_scale": e4m3Scale, "b.weight_scale": e4m3Scale})
	w.addMetadata("in"+first, map[string]string{
		"_quantization_metadata": `{"layers":{"a":{"format":"float8_e4m3fn"},"b":{"format":"float8_e4m3fn"}}}`,
	})
	w.put("in/hf_quant_config.json", []byte(modelOpt))
	w.put("in/params.json", []byte(`{"dim":2,"quantization":{"qformat_weight":"fp8_e4m3"}}`))

	w.run(w.pipeline("in", "out/"), Options{})
	if got := string(w.files("out")["hf_quant_config.json"]); got != modelOpt {
		t.Errorf("a copy has the marker %q", got)
	}
	w.run(w.pipeline("in", "out/", &stages.Dequantize{}), Options{})
	w.holdsModel("out", weights{"a.weight": e4m3Values, "b.weight": e4m3Values})
	w.hasMetadata("out"+first, nil)
	if files := w.files("out"); files["hf_quant_config.json"] != nil || string(files["params.json"]) != "{\n  \"dim\": 2\n}\n" {
		t.Errorf("the markers are %q and %q", files["hf_quant_config.json"], files["params.json"])
	}
	_ = w.refuses(w.pipeline("in", "out/", &stages.Dequantize{Scope: only("a.*")}), "hf_quant_config.json would still call")

	w.put("in/hf_quant_config.json", []byte(`{"quantization":{"quant_algo":"OTHER"}}`))
	_ = w.refuses(w.pipeline("in", "out/", toFloat32()), "the one in hf_quant_config.json")
}
