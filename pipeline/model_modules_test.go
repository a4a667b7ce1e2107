package pipeline

import "testing"

func TestASchemeLeavesDenseModulesPlain(t *testing.T) {
	w := newWorkshop(t)
	w.putSentenceModel("in")
	const layer = "encoder.layer.0.output.dense.weight"
	w.putWeights("in/model.safetensors", weights{layer: floatWeight([]float32{127.5, -2}, 1, 2)})
	w.run(w.pipeline("in", "out/", byScheme("w8a8")), Options{})
	w.holdsModel("out/2_Dense", pair("linear.weight"))
	w.hasConfig("out/2_Dense", `{"in_features":2,"out_features":1}`)
	w.holdsModel("out", weights{
		layer:            rawWeight("I8", []byte{127, 254}, 1, 2),
		layer + "_scale": floatWeight([]float32{1}, 1, 1),
		"linear.weight":  pair("linear.weight")["linear.weight"],
	})
}
