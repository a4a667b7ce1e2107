package pipeline

import (
	"fmt"
	"testing"

	"github.com/tproc/tproc/stages"
)

// tinyModel writes a model folder whose weights are one file.
func (w workshop) tinyModel(folder string) {
	for i, rows := range []int64{256, 1024, 128} {
		w.put(fmt.Sprintf("model.layers.%d.mlp.down_proj.weight.npy", i), w.noise(uint64(i), -1, rows, 256))
	}
	w.put("model.norm.weight.npy", w.noise(3, 0, 256))
	w.zip("weights.npz", "model.*.npy")
	w.run(w.pipeline("weights.npz", folder+"/model.safetensors"), Options{})
	w.put(folder+"/config.json", []byte(`{"model_type": "llama"}`))
	w.put(folder+"/tokenizer.json", []byte(`{}`))
}

func TestShardsShareAModel(t *testing.T) {
	w := newWorkshop(t)
	w.tinyModel("model")
	for i, scheme := range []stages.Scheme{"fp8-dynamic", "fp8-block", "w8a8", "w4a16"} {
		p := w.pipeline("model", "out/", &stages.Quantize{Scheme: scheme})
		p.Output.Split.Bytes = int64(i%2) * 100_000
		for _, result := range w.shardsMatchOneRun(p, 3) {
			if share := float64(result.BytesRead) / (1408 * 256 * 4); share > 0.5 {
				t.Errorf("%s: a shard of 3 read %.2f of the model", scheme, share)
			}
		}
	}

	p := w.pipeline("model", "out/", toHalf())
	w.run(p, Options{})
	w.put("model/tokenizer.json", []byte(`{"new": 1}`))
	for want := range 2 {
		if skipped := w.run(p, Options{Resume: true}).Skipped; skipped != want {
			t.Errorf("skipped %d, want %d", skipped, want)
		}
	}
}

func TestShardsReplaceAModelInS3(t *testing.T) {
	b := newBucket(t)
	b.tinyModel("model")
	for name, data := range b.files("model") {
		b.Put("model/"+name, data)
	}
	for _, split := range []int64{0, 100_000, 400_000, 0} {
		p := b.pipeline("model", "out/", toHalf())
		p.Output.Split.Bytes = split
		b.runShards(inBucket(p), 3)
		if b.objects("out")["model.safetensors.index.json"] != nil {
			t.Error("an index is there before the finish")
		}
		b.ok(b.finish(inBucket(p)))
		b.same(b.objects("out"), b.oneRun(p))
	}
}
