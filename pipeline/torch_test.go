package pipeline

import (
	"bytes"
	"os"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

const torchSamples = "../io/torch/testdata/"

// putCheckpoints writes one model as a folder of pickles, and as a distributed checkpoint with an optimizer.
func (w workshop) putCheckpoints() {
	for _, name := range []string{"bin", "dcp"} {
		w.ok(os.CopyFS(w.path(name), os.DirFS("../examples/data/tiny-llama-"+name)))
	}
}

// unwrapping reads the model of the distributed checkpoint.
func (w workshop) unwrapping(output string, more ...stages.Stage) *Pipeline {
	p := w.pipeline("dcp", output, append([]stages.Stage{&stages.Rename{From: `^model\.`, To: new("")}}, more...)...)
	p.Input.Tensors = []string{"model.*"}
	return p
}

func TestTorchGivesWhatSafetensorsDoes(t *testing.T) {
	w := newWorkshop(t)
	w.ok(os.CopyFS(w.path("in"), os.DirFS(torchSamples)))
	for input, same := range map[string]string{"views.pt": "views", "views_legacy.pt": "views", "sharded": "sharded"} {
		for _, list := range [][]stages.Stage{nil, {&stages.Transpose{Scope: stages.Scope{Only: []string{"*"}}}}} {
			w.ok(os.RemoveAll(w.path("got")))
			w.run(w.pipeline("in/"+input, "got/{name}.npy", list...), Options{})
			w.run(w.pipeline("in/"+same+".safetensors", same+"/{name}.npy", list...), Options{})
			w.same(w.files("got"), w.files(same))
		}
	}
}

func TestTorchIsWrittenAsSafetensors(t *testing.T) {
	w := newWorkshop(t)
	data := must.Get(os.ReadFile(torchSamples + "nested.pt"))
	w.put("in/a.pt", data)
	w.put("in/b.ckpt", data)
	w.notes(w.run(w.pipeline("in", "out/"), Options{}), `"epoch"`)
	w.hasNames("out", []string{"a.safetensors", "b.safetensors"})

	_ = w.refuses(w.pipeline("in/a.pt", "b.pt"), "can be read but not written")
	p := w.pipeline("in/a.pt", "out/")
	p.Output.Format = "torch"
	_ = w.refuses(p, "can be read but not written")

	// The name of a .bin file is not that of its tensors.
	w.put("in/c.bin", data)
	p = w.pipeline("in/*", "picked/")
	p.Input.Tensors = []string{"model.*"}
	w.run(p, Options{})
	w.hasNames("picked", []string{"a.safetensors", "b.safetensors", "c.safetensors"})

	// A type and a shape still make a .bin file raw.
	w.put("a.bin", data)
	p = w.pipeline("a.bin", "raw/")
	p.Input.Type = tensor.Uint8
	_ = w.refuses(p, "it starts as torch does")
	p.Input.Shape = tensor.Shape{int64(len(data))}
	w.run(p, Options{})
	w.same(w.files("raw"), map[string][]byte{"a.bin": data})
}

func TestCheckpointsBecomeModelFolders(t *testing.T) {
	w := newWorkshop(t)
	w.putCheckpoints()
	w.put("bin/training_args.bin", []byte("left out"))
	w.notes(w.run(w.pipeline("bin", "a/"), Options{}), "lm_head.weight")
	w.hasNames("a", []string{
		"config.json", "generation_config.json",
		"model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors", "model.safetensors.index.json",
	})
	w.run(w.unwrapping("b/"), Options{})
	w.hasNames("b", []string{"config.json", "model.safetensors"})
	for _, folder := range []string{"a", "b"} {
		p := w.pipeline(folder, folder+"-tensors/{name}.npy")
		p.Input.Tensors = []string{"model.*"}
		w.run(p, Options{})
	}
	w.same(w.files("a-tensors"), w.files("b-tensors"))

	w.putWeights("bin/model.safetensors", pair("x"))
	w.run(w.pipeline("bin", "a/"), Options{})
	w.holdsModel("a", pair("x"))
}

func TestCheckpointsResumeShardAndStreamFromS3(t *testing.T) {
	b := newBucket(t)
	b.putCheckpoints()
	for _, folder := range []string{"bin", "dcp"} {
		for _, entry := range must.Get(os.ReadDir(b.path(folder))) {
			b.Put(folder+"/"+entry.Name(), must.Get(os.ReadFile(b.path(folder+"/"+entry.Name()))))
		}
	}
	for _, p := range []*Pipeline{b.pipeline("bin", "out/", toHalf()), b.unwrapping("out/", byScheme("w8a8"))} {
		p.Output.Split.Bytes = 2000
		b.shardsMatchOneRun(p, 3)
		b.matchesDisk(p)
		if skipped := b.run(p, Options{Resume: true}).Skipped; skipped != 1 {
			t.Errorf("skipped %d, want 1", skipped)
		}
	}
}

func TestCheckpointsThatThePlanRefuses(t *testing.T) {
	w := newWorkshop(t)
	w.putCheckpoints()
	_ = w.refuses(w.pipeline("dcp", "out/"), `add --tensors 'model.*' --rename '{from: ^model\., to: ""}'`)
	p := w.unwrapping("out/")
	p.Input.Tensors = nil
	_ = w.refuses(p, "exp_avg", "is no weight of")
	p.Input.Tensors = []string{"*.layers.*"}
	_ = w.refuses(p, "would lack its embedding")
	_ = w.refuses(w.pipeline("dcp/__0_0.distcp", "out/"), "name the folder")

	w.ok(os.Remove(w.path("dcp/__3_0.distcp")))
	_ = w.refuses(w.unwrapping("out/"), `"__3_0.distcp", which is missing`)
	w.put("dcp/.metadata", bytes.ReplaceAll(must.Get(os.ReadFile(w.path("dcp/.metadata"))), []byte("__0_0"), []byte("../00")))
	_ = w.refuses(w.unwrapping("out/"), "no file in the checkpoint's folder")

	w.ok(os.Remove(w.path("bin/pytorch_model.bin.index.json")))
	_ = w.refuses(w.pipeline("bin", "out/"), "shards but no pytorch_model.bin.index.json")
}
