package pipeline

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// putDataset saves a dataset of two splits.
func (w workshop) putDataset(folder string) {
	w.put(folder+"/dataset_dict.json", []byte(`{"splits": ["train", "test"]}`))
	for _, split := range []string{"/train/", "/test/"} {
		w.putTable(folder+split+"data-00000-of-00001.arrow", ids, pairs)
		w.put(folder+split+"dataset_info.json", []byte(`{}`))
		w.put(folder+split+"state.json", []byte(`{"_data_files": [{"filename": "data-00000-of-00001.arrow"}]}`))
	}
}

// leavesAlone checks that planning refuses a pipeline with an error that names a file, and that out is unchanged.
func (w workshop) leavesAlone(p *Pipeline, options Options, words ...string) {
	w.Helper()
	before := w.files("out")
	_, planned := p.Plan(w.Context(), options)
	_, ran := p.Run(w.Context(), options)
	for _, err := range []error{planned, ran} {
		for _, word := range words {
			if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), filepath.FromSlash(word)) {
				w.Errorf("%q to %q gave %v, want %q", p.Input.Paths, p.Output.Path, err, word)
			}
		}
	}
	w.same(w.files("out"), before)
}

func TestFilesThatTprocDidNotWriteAreKept(t *testing.T) {
	split := func(w workshop) *Pipeline {
		p := w.pipeline("x.npy", "out/w.npy")
		p.Output.Split.Rows = 2
		return p
	}
	codes := func(w workshop) *Pipeline { return w.pipeline("x.npy", "out/w.npy", inGroups(tensor.Int8, 2)) }
	model := func(w workshop) *Pipeline { return w.pipeline("model", "out/", toHalf()) }
	dataset := func(w workshop) *Pipeline { return w.pipeline("dataset", "out/", toHalf()) }
	for name, job := range map[string]func(workshop) *Pipeline{
		"w.quant.npz":                           codes,
		"w-00002-of-00002.npy":                  split,
		"model-00001-of-00002.safetensors":      model,
		"model-00003-of-00009.safetensors":      model,
		"model.safetensors":                     model,
		"model.safetensors.index.json":          model,
		"config.json":                           model,
		"README.md":                             model,
		"chat_template.jinja":                   model,
		"adapter_config.json":                   model,
		"additional_chat_templates/tools.jinja": model,
		"dataset_dict.json":                     dataset,
		"train/state.json":                      dataset,
		"train/data-00000-of-00001.arrow":       dataset,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkshop(t)
			w.put("x.npy", w.noise(1, 0, 4, 2))
			w.putPlainModel("model")
			w.put("model/README.md", []byte("the model's"))
			w.putDataset("dataset")
			for _, earlierRun := range []bool{false, true} {
				if earlierRun {
					w.ok(os.RemoveAll(w.path("out")))
					w.run(job(w), Options{})
				}
				w.put("out/"+name, []byte("the user's"))
				w.leavesAlone(job(w), Options{}, "out/"+name)
			}
		})
	}
}

func TestAnNpzWithASidecarsNameIsKept(t *testing.T) {
	w := newWorkshop(t)
	w.put("x.npy", w.noise(1, 0, 4, 2))
	w.zip("out/w.quant.npz", "x.npy")
	w.leavesAlone(w.pipeline("x.npy", "out/w.npy", inGroups(tensor.Int8, 2)), Options{}, "w.quant.npz")
	w.run(w.pipeline("x.npy", "out/w.npy"), Options{})
	w.holdsOnly("out", "w.npy", "w.quant.npz")
}

func TestNamedPathsAreReplaced(t *testing.T) {
	for _, output := range []string{"out/x.npy", "out/", "out/{stem}.npy"} {
		w := newWorkshop(t)
		w.put("in/x.npy", w.noise(1, 0, 4))
		w.put("out/x.npy", []byte("the user's"))
		w.run(w.pipeline("in/x.npy", output), Options{})
		w.same(w.files("out"), w.files("in"))
	}
}

func TestAModelRemovesOnlyTheEarlierModelsFiles(t *testing.T) {
	b := newBucket(t)
	b.putPlainModel("a")
	b.putPlainModel("b")
	b.put("x.npy", b.noise(1, 0, 4))
	for _, name := range []string{
		"chat_template.jinja", "README.md", "speaker.npy", "1_Pooling/config.json", "additional_chat_templates/tools.jinja",
	} {
		b.put("a/"+name, []byte("the first model's"))
	}
	for _, folder := range []string{"out/", b.path("want") + "/", "s3://bucket/out/"} {
		b.run(b.pipeline("a", folder+"inner/"), Options{})
		b.run(b.pipeline("x.npy", folder+"x.npy"), Options{})
		if !strings.HasSuffix(folder, "want/") {
			b.run(b.pipeline("a", folder, toHalf()), Options{})
		}
		b.putBoth("out/notes.txt", []byte("the user's"))
		b.put("want/notes.txt", []byte("the user's"))
		b.run(b.pipeline("b", folder), Options{})
	}
	b.same(b.files("out"), b.files("want"))
	b.same(b.objects("out"), b.files("want"))
}

func TestARenamedFileOfAModelIsTheUsers(t *testing.T) {
	w := newWorkshop(t)
	w.putPlainModel("in")
	w.run(w.pipeline("in", "out/"), Options{})
	w.ok(os.Rename(w.path("out/config.json"), w.path("out/config.bak")))
	w.run(w.pipeline("in", "out/", toHalf()), Options{})
	if w.files("out")["config.bak"] == nil {
		t.Error("the backup is gone")
	}
}

func TestAModelWithoutAnIndexRefusesOtherWeights(t *testing.T) {
	w := newWorkshop(t)
	w.putPlainModel("in")
	w.put("x.npy", w.noise(1, 0, 4))
	w.run(w.pipeline("x.npy", "out/extra.safetensors"), Options{})
	p := w.pipeline("in", "out/")
	w.run(p, Options{})
	p.Output.Split.Bytes = 1 << 20
	w.leavesAlone(p, Options{}, "extra.safetensors would change what loads")
}

func TestLinksInAnOutputFolderAreReplaced(t *testing.T) {
	w := newWorkshop(t)
	w.putPlainModel("model")
	w.put("arrays/a.npy", w.noise(1, 0, 4, 2))
	w.put("arrays/b.npy", w.noise(2, 0, 4, 2))
	codes := inGroups(tensor.Int8, 2)
	split := w.pipeline("arrays/a.npy", "a.npy")
	split.Output.Split.Rows = 2
	for _, p := range []*Pipeline{
		w.pipeline("model", "./", toHalf()), w.pipeline("arrays", "./", toHalf()), w.pipeline("arrays", "./", codes),
		w.pipeline("arrays", "{stem}.npy", codes), split,
	} {
		for _, folder := range []string{"blobs", "out"} {
			w.ok(os.RemoveAll(w.path(folder)))
		}
		p.Output.Dir = w.path("blobs")
		w.run(p, Options{})
		want := w.files("blobs")
		for name := range want {
			if !strings.HasSuffix(name, ".quant.npz") {
				w.put("blobs/"+name, []byte("another model's"))
			}
			w.symlink("out/"+name, "../blobs/"+name)
		}
		blobs := w.files("blobs")
		p.Output.Dir = w.path("out")
		w.run(p, Options{})
		w.same(w.files("blobs"), blobs)
		w.ok(os.RemoveAll(w.path("blobs")))
		w.same(w.files("out"), want)
	}
}

func TestNothingIsWrittenThroughALinkToAFolder(t *testing.T) {
	w := newWorkshop(t)
	w.put("in/sub/a.npy", w.noise(1, 0, 4))
	w.put("other/a.npy", []byte("the user's"))
	w.symlink("out/sub", "../other")
	_ = w.refuses(w.pipeline("in", "out/"), "through the link")
	if got := string(w.files("other")["a.npy"]); got != "the user's" {
		t.Error(got)
	}
	w.run(w.pipeline("in/sub", "out/sub/"), Options{})
	w.same(w.files("other"), w.files("in/sub"))
}

func TestFewerNumberedOutputsLeaveNoEarlierOnes(t *testing.T) {
	for output, third := range map[string]string{
		"out/{index}.npy": "2.npy", "out/x{index:03}.npy": "x002.npy", "out/{index}/": "2/c.npy",
	} {
		w := newWorkshop(t)
		for _, name := range []string{"a", "b", "c", "d"} {
			w.put("in/"+name+".npy", w.noise(1, 0, 4))
		}
		w.put("out/7-notes.txt", nil)
		w.run(w.pipeline("in", output), Options{})
		w.run(w.pipeline("in", output), Options{})
		fewer := w.pipeline("in/[ab].npy", output)
		w.leavesAlone(fewer, Options{Resume: true}, third+" would be left over")
		w.ok(os.Remove(w.path("out/" + third)))
		w.leavesAlone(fewer, Options{}, "would be left over")
	}
}

func TestAnInputGetsNoSecondIndex(t *testing.T) {
	w := newWorkshop(t)
	for _, name := range []string{"a", "b", "c"} {
		w.put("in/"+name+".npy", w.noise(1, 0, 4))
	}
	for _, input := range []string{"in/[ab].npy", "in/[ab].npy", "in/c.npy"} {
		w.run(w.pipeline(input, "out/{index}-{stem}.npy"), Options{})
	}
	w.leavesAlone(w.pipeline("in/b.npy", "out/{index}-{stem}.npy"), Options{}, "1-b.npy would be left over")
}

func TestSeveralDatasetsWithSplitsGetAFolderEach(t *testing.T) {
	w := newWorkshop(t)
	w.putDataset("a")
	w.putDataset("b")
	p := w.pipeline("a", "out/")
	want := w.oneRun(p)
	p.Input.Paths = []string{"a", "b"}
	w.run(p, Options{})
	w.same(w.files("out/a"), want)
	w.holdsOnly("out/b", slices.Sorted(maps.Keys(want))...)
}

func TestASidecarThatIsAnInputIsKept(t *testing.T) {
	w := newWorkshop(t)
	w.put("x.npy", w.noise(1, 0, 4, 2))
	w.run(w.pipeline("x.npy", "out/w.npy", inGroups(tensor.Int8, 2)), Options{})
	scales := w.pipeline("out/w.quant.npz", "out/w.npy")
	scales.Input.Tensors = []string{"scale"}
	w.leavesAlone(scales, Options{}, "is also the input")
	w.ok(os.Remove(w.path("out/w.npy")))
	w.leavesAlone(scales, Options{}, "is also the input")
}

func TestNoClobber(t *testing.T) {
	w, keep := newWorkshop(t), Options{NoClobber: true}
	w.put("in/a.npy", w.noise(1, 0, 64, 64))
	w.putPlainModel("model")
	codes := w.pipeline("in", "out/", inGroups(tensor.Int8, 8))
	w.run(codes, keep)
	w.leavesAlone(codes, keep, "a.npy exists", "--no-clobber")

	w.put("in/b.npy", w.noise(2, 0, 64, 64))
	if result := w.run(codes, Options{NoClobber: true, Resume: true}); result.Skipped != 1 || len(result.Outputs) != 2 {
		t.Errorf("with Resume: %+v", result)
	}
	w.ok(os.Remove(w.path("out/a.npy")))
	w.leavesAlone(w.pipeline("in/a.npy", "out/", inGroups(tensor.Int8, 8)), keep, "a.quant.npz exists")
	w.leavesAlone(w.pipeline("in/a.npy", "out/"), keep, "a.quant.npz exists")

	w.run(w.pipeline("model", "out/"), keep)
	w.leavesAlone(w.pipeline("model", "out/"), keep, "exists")

	shared := w.pipeline("in/a.npy", "shared/a.npz")
	shared.Output.Compression, shared.Output.Split.Rows = "deflate", 16
	for _, index := range []int{0, 1, 1} {
		w.run(shared, Options{NoClobber: true, Shard: Shard{index, 2}})
	}
	_, err := shared.Finish(t.Context(), keep)
	w.ok(err)
}

// The user saves a file while the run is at work.
func TestTheChecksAreMadeAgainBeforePublishing(t *testing.T) {
	for name, options := range map[string]Options{
		"x.npz": {NoClobber: true}, "chat_template.jinja": {}, "config.json": {}, "x.quant.npz": {},
	} {
		w := newWorkshop(t)
		w.putPlainModel("model")
		w.put("x.npy", w.noise(1, 0, 4, 2))
		p := w.pipeline("model", "out/")
		switch name {
		case "x.npz":
			p = w.pipeline("x.npy", "out/x.npz")
		case "x.quant.npz":
			p = w.pipeline("x.npy", "out/x.npy", inGroups(tensor.Int8, 2))
		}
		options.fault = func(op, _ string) error {
			if op == "write" {
				return os.WriteFile(w.path("out/"+name), []byte("the user's"), 0o666)
			}
			return nil
		}
		if _, err := p.Run(t.Context(), options); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
		w.same(w.files("out"), map[string][]byte{name: []byte("the user's")})
	}
}

func TestAWriteProtectedFileIsKept(t *testing.T) {
	for _, name := range []string{"w.npy", "w.quant.npz", "config.json", "README.md"} {
		w := newWorkshop(t)
		w.put("x.npy", w.noise(1, 0, 4, 2))
		w.putPlainModel("model")
		w.put("model/README.md", []byte("the first model's"))
		jobs := []*Pipeline{w.pipeline("model", "out/")}
		if strings.HasPrefix(name, "w.") {
			jobs = []*Pipeline{w.pipeline("x.npy", "out/w.npy", inGroups(tensor.Int8, 2)), w.pipeline("x.npy", "out/w.npy")}
		}
		w.run(jobs[0], Options{})
		w.ok(os.Remove(w.path("model/README.md")))
		w.ok(os.Chmod(w.path("out/"+name), 0o444))
		for _, p := range jobs {
			w.leavesAlone(p, Options{}, name, "write-protected")
		}
	}
}

func TestTheWriterIsNotAnInput(t *testing.T) {
	w := newWorkshop(t)
	w.put("out/x.npy", w.noise(1, 0, 4))
	file, err := os.OpenFile(w.path("out/x.npy"), os.O_WRONLY|os.O_APPEND, 0)
	w.ok(err)
	p := w.pipeline("out/x.npy", "-")
	p.Output.Writer = file
	w.leavesAlone(p, Options{}, "standard output leads to the input")
	w.ok(file.Close())
}

func TestResumeChecksWhatLiesBesideTheOutputs(t *testing.T) {
	w := newWorkshop(t)
	w.putPlainModel("model")
	p := w.pipeline("model", "out/")
	w.run(p, Options{})
	w.put("out/model.safetensors", []byte("another model's"))
	w.leavesAlone(p, Options{Resume: true}, "model.safetensors would change what loads")
}

func TestASplitLeavesNoEarlierWhole(t *testing.T) {
	w := newWorkshop(t)
	w.put("x.npy", w.noise(1, 0, 4, 2))
	w.run(w.pipeline("x.npy", "out/x.npy"), Options{})
	p := w.pipeline("x.npy", "out/x.npy")
	p.Output.Split.Rows = 2
	w.leavesAlone(p, Options{}, "x.npy would be left over")
	p.Input.Paths = []string{"out/x.npy"}
	w.run(p, Options{})
	w.holdsOnly("out", "x-00001-of-00002.npy", "x-00002-of-00002.npy", "x.npy")
	w.leavesAlone(w.pipeline("x.npy", "out/"), Options{}, "x-00001-of-00002.npy would be left over")
}

func TestADatasetReplacesAnEarlierOne(t *testing.T) {
	w := newWorkshop(t)
	w.putDataset("dataset")
	cut := w.pipeline("dataset", "out/")
	cut.Output.Split.Rows = 1
	w.run(cut, Options{})
	p := w.pipeline("dataset", "out/", toHalf())
	w.run(p, Options{})
	w.same(w.files("out"), w.oneRun(p))
	w.leavesAlone(w.pipeline("dataset/**/*.arrow", "out/"), Options{}, "a table of a saved dataset")
	w.leavesAlone(w.pipeline("dataset/train", "out/"), Options{}, "holds a dataset with splits")
	w.put("out/train/data-00007-of-00008.arrow", []byte("the user's"))
	w.leavesAlone(p, Options{}, "data-00007-of-00008.arrow would be left over")
}

func TestSplitsOfTwoRunsNeverLoadTogether(t *testing.T) {
	w := newWorkshop(t)
	w.putDataset("dataset")
	earlier, p := w.pipeline("dataset", "out/"), w.pipeline("dataset", "out/", toHalf())
	loads := func(want bool, after string) {
		if got := w.files("out")["dataset_dict.json"] != nil; got != want {
			t.Errorf("after %s, the splits are listed: %t", after, got)
		}
	}
	w.run(earlier, Options{})
	_, err := p.Run(t.Context(), Options{KeepGoing: true, fault: func(op, path string) error {
		if op == "write" && strings.Contains(path, "train") {
			return errInjected
		}
		return nil
	}})
	loads(err == nil, "a failure")
	_ = w.refuses(w.pipeline("out", "copy/"), "may be from different runs")
	if result := w.run(p, Options{Resume: true}); result.Skipped != 1 {
		t.Errorf("the resumed run gave %+v", result)
	}
	w.same(w.files("out"), w.oneRun(p))

	w.runShards(earlier, 2, 0)
	loads(false, "one shard")
	w.runShards(earlier, 2, 1)
	w.ok(w.finish(earlier))
	w.same(w.files("out"), w.oneRun(earlier))
	w.runShards(earlier, 2, 0)
	loads(true, "a late copy of a shard")
}

func TestAModelOfOneFileInShardsHasNoOldConfig(t *testing.T) {
	b := newBucket(t)
	b.putPlainModel("model")
	earlier, p := b.pipeline("model", "s3://bucket/out/"), b.pipeline("model", "s3://bucket/out/", toHalf())
	earlier.Output.Split.Bytes, p.Output.Split.Bytes = 1<<30, 1<<30
	b.run(earlier, Options{})
	b.runShards(p, 2)
	if b.objects("out")["config.json"] != nil {
		t.Error("the new weights load with the old config")
	}
	b.ok(b.finish(p))
	p.Output.Path = "out/"
	b.same(b.objects("out"), b.oneRun(p))
}

// The last release gave a model's files a label that says nothing of the model.
func TestAModelOfTheLastReleaseIsReplaced(t *testing.T) {
	w := newWorkshop(t)
	w.putPlainModel("model")
	files := store.NewLocal(store.LocalOptions{})
	for _, name := range []string{"config.json", "model.safetensors", "chat_template.jinja", "LICENSE", "modeling_x.py", "x.npy"} {
		out, err := files.Create(t.Context(), w.path("out/"+name), 0)
		w.ok(err)
		out.SetLabel("1:4b0cf8a9a87f087d301e71ff69da2663")
		files.Commit(t.Context(), []store.Step{{Publish: out}}, w.ok)
	}
	w.ok(files.Close())
	p := w.pipeline("model", "out/")
	w.run(p, Options{})
	want := w.oneRun(p)
	want["x.npy"] = []byte{}
	w.same(w.files("out"), want)
}

func TestResumeClearsWhatAKilledRunLeft(t *testing.T) {
	w := newWorkshop(t)
	w.put("x.npy", w.noise(1, 0, 4))
	w.run(w.pipeline("x.npy", "out/"), Options{})
	w.put("out/.tproc-host-run.1.tmp", []byte("the file that was replaced"))
	w.run(w.pipeline("x.npy", "out/"), Options{Resume: true})
	w.holdsOnly("out", "x.npy")
}
