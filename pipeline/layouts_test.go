package pipeline

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// In float8_e4m3fn these bytes are 448, -2, 1 and 0.5. The values are those times 2^-10.
var (
	e4m3Codes  = rawWeight("F8_E4M3", []byte{0x7e, 0xc0, 0x38, 0x30}, 2, 2)
	e4m3Scale  = weight{Dtype: "F32", Shape: []int64{}, data: tensor.AsBytes([]float32{0x1p-10})}
	e4m3Values = floatWeight([]float32{0.4375, -0x1p-9, 0x1p-10, 0x1p-11}, 2, 2)
)

func jsonWeight(text string) weight { return rawWeight("U8", []byte(text), int64(len(text))) }

func toFloat32() stages.Stage { return &stages.Cast{To: tensor.Float32} }

// headerOf gives the members of a safetensors file's header, and the bytes after it.
func (w workshop) headerOf(name string) (header map[string]json.RawMessage, data []byte) {
	file := w.files(".")[name]
	start := 8 + binary.LittleEndian.Uint64(file)
	w.ok(json.Unmarshal(file[8:start], &header))
	return header, file[start:]
}

func (w workshop) addMetadata(name string, metadata map[string]string) {
	header, data := w.headerOf(name)
	var err error
	header["__metadata__"], err = json.Marshal(metadata)
	w.ok(err)
	text, err := json.Marshal(header)
	w.ok(err)
	w.put(name, slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, data))
}

func (w workshop) hasMetadata(name string, want map[string]string) {
	w.Helper()
	var got map[string]string
	if header, _ := w.headerOf(name); header["__metadata__"] != nil {
		w.ok(json.Unmarshal(header["__metadata__"], &got))
	}
	delete(got, "tproc.quantization")
	if !maps.Equal(got, want) {
		w.Errorf("the metadata of %s is %q, want %q", name, got, want)
	}
}

func TestFP8LayoutsAreDecodedAndCopied(t *testing.T) {
	for name, beside := range map[string]weights{
		"Mistral":      {"q.qscale_weight": e4m3Scale, "q.qscale_act": e4m3Scale},
		"Ministral":    {"q.weight_scale_inv": e4m3Scale, "q.activation_scale": e4m3Scale},
		"ModelOpt":     {"q.weight_scale": e4m3Scale, "q.input_scale": e4m3Scale, "q.k_scale": e4m3Scale},
		"comfy_quant":  {"q.weight_scale": e4m3Scale, "q.comfy_quant": jsonWeight(`{"format": "float8_e4m3fn"}`)},
		"scale_weight": {"q.scale_weight": e4m3Scale, "q.scale_input": e4m3Scale, "scaled_fp8": rawWeight("F8_E4M3", []byte{0, 0}, 2)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkshop(t)
			beside["q.weight"] = e4m3Codes
			w.putWeights("in.safetensors", beside)
			for _, stage := range []stages.Stage{toFloat32(), &stages.Dequantize{}} {
				w.run(w.pipeline("in.safetensors", "plain/model.safetensors", stage), Options{})
				w.holdsModel("plain", weights{"q.weight": e4m3Values})
			}
			w.run(w.pipeline("in.safetensors", "copy/model.safetensors"), Options{})
			w.holdsModel("copy", beside)
		})
	}
}

func TestComfyInt8IsDecodedOnlyIfPlain(t *testing.T) {
	layer := weights{"q.weight": rawWeight("I8", []byte{1, 0xfe, 3, 4}, 2, 2), "q.weight_scale": floatWeight([]float32{0.5, 2}, 2, 1)}
	for settings, refusal := range map[string]string{
		`{"format":"int8_tensorwise"}`:                                        "",
		`{"format":"int8_tensorwise","convrot":false}`:                        "",
		`{"format":"int8_tensorwise","convrot":true,"convrot_groupsize":256}`: `with "convrot"`,
		`{"format":"int8_tensorwise","params":{"convrot":true}}`:              `with "params"`,
		`{"format":"convrot_w4a4"}`:                                           `format "convrot_w4a4"`,
		`{"format":"float8_e4m3fn"}`:                                          "as int8 codes",
		`7`:                                                                   "cannot be read",
	} {
		w := newWorkshop(t)
		w.putWeights("listed.safetensors", layer)
		w.addMetadata("listed.safetensors", map[string]string{"_quantization_metadata": `{"layers":{"q":` + settings + `}}`})
		marked := maps.Clone(layer)
		marked["q.comfy_quant"] = jsonWeight(settings)
		w.putWeights("marked.safetensors", marked)
		for _, input := range []string{"listed.safetensors", "marked.safetensors"} {
			// A copy must read as the input does.
			w.run(w.pipeline(input, "copy/model.safetensors"), Options{})
			dequantize := w.pipeline("copy/model.safetensors", "plain/model.safetensors", &stages.Dequantize{})
			if refusal != "" {
				_ = w.refuses(dequantize, "model.safetensors", "can copy but not decode", refusal)
				continue
			}
			w.run(dequantize, Options{})
			w.holdsModel("plain", weights{"q.weight": floatWeight([]float32{0.5, -1, 6, 8}, 2, 2)})
			w.hasMetadata("plain/model.safetensors", nil)
		}
	}
}

func TestListOfLayersStaysTrue(t *testing.T) {
	const key, fp8 = "_quantization_metadata", `{"format":"float8_e4m3fn"}`
	const whole = `{"format_version": "1.0", "layers": {"a": ` + fp8 + `, "b": ` + fp8 + `}}`
	w := newWorkshop(t)
	w.putWeights("in.safetensors", weights{
		"net.a.weight": e4m3Codes, "net.a.weight_scale": e4m3Scale, "net.b.weight": e4m3Codes, "net.b.weight_scale": e4m3Scale,
	})
	w.addMetadata("in.safetensors", map[string]string{key: whole, "author": "x"})
	for _, c := range []struct {
		stages []stages.Stage
		want   string
	}{
		{nil, whole},
		{[]stages.Stage{&stages.Dequantize{Scope: only("*.a.*")}}, `{"format_version":"1.0","layers":{"b":` + fp8 + `}}`},
		{
			[]stages.Stage{&stages.Rename{From: "net.a.weight", To: new("c.weight")}},
			`{"format_version":"1.0","layers":{"c":` + fp8 + `,"b":` + fp8 + `}}`,
		},
		{[]stages.Stage{&stages.Dequantize{}}, ""},
		{[]stages.Stage{&stages.Transpose{}}, ""},
		{[]stages.Stage{&stages.Dequantize{}, allByScheme("w8a8")}, ""},
	} {
		w.run(w.pipeline("in.safetensors", "out.safetensors", c.stages...), Options{})
		want := map[string]string{"author": "x"}
		if c.want != "" {
			want[key] = c.want
		}
		w.hasMetadata("out.safetensors", want)
		w.run(w.pipeline("out.safetensors", "again.safetensors", &stages.Cast{To: tensor.Float32, Scope: only("*")}), Options{})
	}
}

func TestScaledFP8FlagStaysWithItsCodes(t *testing.T) {
	w := newWorkshop(t)
	flag := rawWeight("F8_E4M3", nil, 0)
	w.putWeights("in.safetensors", weights{
		"unet.scaled_fp8": flag, "unet.q.weight": e4m3Codes, "unet.q.scale_weight": e4m3Scale,
		"text.scaled_fp8": flag, "text.q.weight": e4m3Codes, "text.q.scale_weight": e4m3Scale,
	})
	w.run(w.pipeline("in.safetensors", "out/model.safetensors", &stages.Dequantize{Scope: only("unet.q.*")}), Options{})
	w.holdsModel("out", weights{
		"unet.q.weight": e4m3Values, "text.scaled_fp8": flag, "text.q.weight": e4m3Codes, "text.q.scale_weight": e4m3Scale,
	})
}

func TestUnknownMetadataMakesWeightsCopyOnly(t *testing.T) {
	w := newWorkshop(t)
	metadata := map[string]string{"quantization_config": "{}"}
	for name, all := range map[string]weights{
		"model.safetensors": {"q.weight": e4m3Codes},
		"data.safetensors":  {"embeddings": e4m3Codes},
	} {
		w.putWeights(name, all)
		w.addMetadata(name, metadata)
		w.run(w.pipeline(name, "copy.safetensors"), Options{})
		w.hasMetadata("copy.safetensors", metadata)
	}
	_ = w.refuses(w.pipeline("model.safetensors", "out.safetensors", toFloat32()), `the metadata "quantization_config"`)
	w.run(w.pipeline("data.safetensors", "out.safetensors", toFloat32()), Options{})
	w.hasMetadata("out.safetensors", metadata)
}

func TestNormsOfALlamaCppModelStayFloat32(t *testing.T) {
	w := newWorkshop(t)
	w.putGGUF("model.gguf", "llama.block_count")
	w.putGGUF("diffusion.gguf", "llama.other")
	all := &stages.Cast{To: tensor.Float16, Scope: only("*")}
	_, err := w.pipeline("model.gguf", "o.gguf", all).Plan(t.Context(), Options{})
	if err == nil {
		t.Error("the plan accepts float16 norms")
	}
	_ = w.refuses(w.pipeline("model.gguf", "o.gguf", all), "model.gguf", "only in float32", `skip: ["blk.*.attn_norm.weight"]`)
	_ = w.refuses(w.pipeline("model.gguf", "o.gguf", &stages.Cast{To: tensor.Int8}), "model.gguf", "llama.cpp cannot run", "q8_0")
	w.run(w.pipeline("model.gguf", "o.npz", all), Options{})
	w.run(w.pipeline("diffusion.gguf", "o.gguf", all), Options{})
	all.Skip = []string{"blk.*.attn_norm.weight"}
	w.run(w.pipeline("model.gguf", "o.gguf", all), Options{})
}
