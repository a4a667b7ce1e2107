package pipeline

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tproc/tproc/internal/cluster"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

func (w workshop) runShards(p *Pipeline, count int, indexes ...int) (results []*Result) {
	w.Helper()
	if indexes == nil {
		indexes = rand.New(rand.NewPCG(uint64(count), 2)).Perm(count)
	}
	for _, i := range indexes {
		varied := *p
		varied.Memory = LeastMemory << (i % 2)
		results = append(results, w.run(&varied, Options{Shard: Shard{i, count}, Threads: 1 + i%3}))
	}
	return results
}

func (w workshop) finish(p *Pipeline) error {
	_, err := p.Finish(w.Context(), Options{NoSync: true})
	return err
}

// oneRun gives the files that one run makes in place of those in out/.
func (w workshop) oneRun(p *Pipeline) map[string][]byte {
	w.Helper()
	one := *p
	one.Output.Dir = w.path("one")
	defer os.RemoveAll(one.Output.Dir) //nolint:errcheck // a temporary folder
	w.run(&one, Options{})
	return w.files("one/out")
}

func (w workshop) shardsMatchOneRun(p *Pipeline, count int) []*Result {
	w.Helper()
	results := w.runShards(p, count)
	w.ok(w.finish(p))
	w.same(w.files("out"), w.oneRun(p))
	w.ok(os.RemoveAll(w.path("out")))
	return results
}

func (w workshop) refusesFinish(p *Pipeline, text string) {
	w.Helper()
	if err := w.finish(p); !errors.Is(err, ErrUnfinished) || !strings.Contains(err.Error(), text) {
		w.Fatalf("finish gave %v, want %q", err, text)
	}
}

func TestShardsMatchOneRunInEveryFormat(t *testing.T) {
	stageLists := map[string][]stages.Stage{
		"copy":         nil,
		"transpose":    {&stages.Reverse{}, &stages.Transpose{}},
		"whole scale":  {&stages.Quantize{To: tensor.Uint8}},
		"column scale": {&stages.Quantize{To: tensor.Int8, Blocking: stages.Blocking{Axis: new(1)}}},
		"odd nibbles":  {inGroups(tensor.Uint4, 7)},
		"blocks":       {&stages.Transpose{}, &stages.Quantize{To: tensor.Int8, Blocking: stages.Blocking{Block: []int64{16, 32}}}},
	}
	outputs := []Output{
		{Path: "w.npz", Compression: "deflate"},
		{Path: "w.arrow", Compression: "zstd"},
		{Path: "w", Format: "arrow-tensor"},
		{Path: "w.npy", Split: Split{Rows: 32}},
		{Path: "w.npz", Compression: "deflate", Split: Split{Rows: 32}},
		{Path: "w.safetensors", Split: Split{Bytes: 3000}},
	}
	for _, extension := range []string{
		"npy", "npz", "safetensors", "arrow", "arrows", "raw", "fbin", "u8bin", "fvecs", "bvecs", "gguf",
	} {
		outputs = append(outputs, Output{Path: "w." + extension})
	}
	for _, output := range outputs {
		t.Run(fmt.Sprint(output.Path, output.Format, output.Compression, output.Split), func(t *testing.T) {
			w, accepted := newWorkshop(t), 0
			w.put("tall.npy", w.noise(1, -1, 101, 67))
			w.put("wide.npy", w.noise(2, 0, 2, 9001)) // its zero points are all zero
			for name, list := range stageLists {
				for _, input := range []string{"tall.npy", "wide.npy"} {
					p := w.pipeline(input, "", list...)
					p.Output, p.Output.Path, p.Output.Dir = output, "out/"+output.Path, w.dir
					_, err := p.Plan(t.Context(), Options{})
					if errors.Is(err, ErrInvalid) || input == "wide.npy" && output.Split.Rows > 0 {
						continue
					}
					accepted++
					t.Log(name, input)
					w.shardsMatchOneRun(p, 3+accepted%3)
				}
			}
			if accepted == 0 {
				t.Error("the format accepted no list of stages")
			}
		})
	}
}

func TestEachShardReadsItsShare(t *testing.T) {
	w := newWorkshop(t)
	w.put("square.npy", w.noise(1, -1, 300, 2048))
	w.put("tall.npy", w.noise(2, -1, 150_000, 4))
	for i := range 40 {
		w.put(fmt.Sprintf("many/%d.npy", i), w.noise(uint64(i), -1, 14_000+int64(i)*50))
	}
	for name, p := range map[string]*Pipeline{
		"cast":      w.pipeline("square.npy", "out/w.npz", toHalf()),
		"transpose": w.pipeline("tall.npy", "out/w.npy", &stages.Transpose{}),
		"groups":    w.pipeline("square.npy", "out/w.npy", inGroups(tensor.Uint4, 32)),
		"columns":   w.pipeline("square.npy", "out/w.npy", &stages.Quantize{To: tensor.Int8, Blocking: stages.Blocking{Axis: new(1)}}),
		"files":     w.pipeline("many", "out/", toHalf()),
		"join":      {Input: Input{Paths: []string{"many"}, Dir: w.dir, Join: Concat}, Output: Output{Path: "out/w.npy", Dir: w.dir}},
	} {
		for _, result := range w.shardsMatchOneRun(p, 4) {
			if share := float64(result.BytesRead) / 2.4e6; share < 0.2 || share > 0.3 {
				t.Errorf("%s: a shard of 4 read %.2f of the input", name, share)
			}
		}
	}
}

func TestShardsShareTheTensorsOfAFile(t *testing.T) {
	w := newWorkshop(t)
	for i, shape := range [][]int64{{64, 256}, {}, {0, 3}, {5}, {300, 256}, {8, 256}, {1, 512}} {
		w.put(fmt.Sprintf("t%d.npy", i), w.noise(uint64(i), -1, shape...))
	}
	w.zip("model.npz", "t*.npy")
	for _, count := range []int{1, 2, 7, 40} {
		w.shardsMatchOneRun(w.pipeline("model.npz", "out/m.safetensors", inGroups(tensor.Uint4, 64)), count)
		w.shardsMatchOneRun(w.pipeline("model.npz", "out/{name}.npy", inGroups(tensor.Int8, 64)), count)
	}
}

func TestShardsCheckTheirInputTogether(t *testing.T) {
	w := newWorkshop(t)
	w.put("t.npy", w.noise(1, -1, 300, 256))
	w.zip("in.npz", "t.npy")
	p := w.pipeline("in.npz", "out/w.npy")
	if read := w.runShards(p, 3, 2)[0].BytesRead; read > 110_000 {
		t.Errorf("the last shard read %d bytes", read)
	}
	damaged := w.files(".")["in.npz"]
	damaged[300_000]++
	w.put("in.npz", damaged)
	if _, err := p.Run(t.Context(), Options{Shard: Shard{0, 3}}); err == nil {
		t.Error("the damage went unseen")
	}
}

func TestFinishNamesWhatIsMissing(t *testing.T) {
	w := newWorkshop(t)
	w.put("in.npy", w.noise(1, -1, 64, 64))
	w.put("out/w.npy", []byte("earlier"))
	p := w.pipeline("in.npy", "out/w.npy", inGroups(tensor.Int8, 8))
	w.refusesFinish(p, "no shard is done")
	w.runShards(w.pipeline("in.npy", "out/w.npy", toHalf()), 2)
	w.refusesFinish(p, "other inputs, stages or options")
	w.runShards(p, 6, 1, 5, 5)
	w.refusesFinish(p, "shards 0,2-4 of 6 are not done")
	w.runShards(p, 6, 0, 2, 4)
	w.refusesFinish(p, "--shard 3/6")

	shared, err := filepath.Glob(w.path("out/.*.shared"))
	w.ok(err)
	for _, path := range shared {
		w.ok(os.Remove(path))
	}
	w.runShards(p, 6, 3)
	w.refusesFinish(p, "the work of shard 0 is missing")
	if got := string(w.files("out")["w.npy"]); got != "earlier" {
		t.Fatal("the earlier output is gone")
	}
	for i := range 6 {
		if skipped := w.run(p, Options{Shard: Shard{i, 6}, Resume: true}).Skipped; skipped > 0 != (i == 3) {
			t.Errorf("shard %d skipped %d", i, skipped)
		}
	}
	for range 2 {
		w.ok(w.finish(p))
		w.same(w.files("out"), w.oneRun(p))
	}
}

func TestFinishMissesNoWholeFile(t *testing.T) {
	w := newWorkshop(t)
	for i := range 4 {
		w.put(fmt.Sprintf("in/%d.npy", i), w.noise(uint64(i), -1, 64))
	}
	p := w.pipeline("in", "out/", stages.Map("copy", func(dst, x []float32) { copy(dst, x) }))
	w.runShards(p, 2)
	w.ok(os.Remove(w.path("out/3.npy")))
	w.refusesFinish(p, "--shard 1/2")
	w.runShards(p, 2, 1)
	w.ok(w.finish(p))
	w.same(w.files("out"), w.files("in"))
}

func TestShardsRunAtOnceAndTwice(t *testing.T) {
	w := newWorkshop(t)
	w.put("in.npy", w.noise(1, -1, 256, 256))
	p := w.pipeline("in.npy", "out/deep/w.npy", inGroups(tensor.Uint8, 32))
	var shards sync.WaitGroup
	for i := range 8 {
		shards.Go(func() {
			if _, err := p.Run(t.Context(), Options{Shard: Shard{i / 2, 4}}); err != nil {
				t.Error(err)
			}
		})
	}
	shards.Wait()
	w.ok(w.finish(p))
	w.same(w.files("out"), w.oneRun(p))
}

// One operation and all later ones fail, so that nothing is rolled back, as after a kill.
func TestFinishCanBeRepeatedAfterAnyFailure(t *testing.T) {
	w := newWorkshop(t)
	w.put("in.npy", w.noise(1, -1, 32, 32))
	p := w.pipeline("in.npy", "out/w.npy", inGroups(tensor.Uint8, 8))
	want := w.oneRun(p)
	for allowed, failed := int64(0), true; failed; allowed++ {
		w.run(w.pipeline("in.npy", "out/w.npy", inGroups(tensor.Int8, 4)), Options{})
		w.runShards(p, 2)
		_, err := p.Finish(t.Context(), Options{NoSync: true, fault: failAfter(allowed)})
		failed = err != nil
		w.ok(w.finish(p))
		got := w.files("out")
		w.same(map[string][]byte{"w.npy": got["w.npy"], "w.quant.npz": got["w.quant.npz"]}, want)
	}
}

func TestPlanSaysWhatCannotBeSplit(t *testing.T) {
	w := newWorkshop(t)
	w.put("in.npy", w.noise(1, -1, 1024, 4096))
	packed := w.pipeline("in.npy", "out/w.npz")
	packed.Output.Compression = "deflate"
	for want, p := range map[string]*Pipeline{
		"[]":               w.pipeline("in.npy", "out/w.npy", inGroups(tensor.Int8, 32)),
		"it is compressed": packed,
		"may read all":     w.pipeline("in.npy", "out/w.npy", &stages.Quantize{To: tensor.Int8}),
	} {
		forecast, err := p.Plan(t.Context(), Options{Shard: Shard{1, 4}})
		w.ok(err)
		if !strings.Contains(fmt.Sprint(forecast.Notices), want) {
			t.Errorf("notices %q, want %q", forecast.Notices, want)
		}
	}
	piped := w.pipeline("in.npy", "-")
	piped.Output.Writer = new(strings.Builder)
	if _, err := piped.Run(t.Context(), Options{Shard: Shard{0, 2}}); !errors.Is(err, ErrInvalid) {
		t.Errorf("a shard into a pipe gave %v", err)
	}
}

func TestShardOfManyFilesOpensOnlyItsOwn(t *testing.T) {
	w := newWorkshop(t)
	for i := range cluster.ManyInputs {
		w.put(fmt.Sprintf("in/%d.npy", i), w.noise(uint64(i), -1, 4))
	}
	p := w.pipeline("in", "out/", toHalf())
	var opened sync.Map
	result := w.run(p, Options{Shard: Shard{1, 4}, fault: func(op, path string) error {
		if op == "open" && strings.HasPrefix(path, w.path("in")) {
			opened.Store(path, nil)
		}
		return nil
	}})
	count := 0
	for range opened.Range {
		count++
	}
	const firstAndLast = 2
	if count != cluster.ManyInputs/4+firstAndLast || len(result.Outputs) != cluster.ManyInputs/4 {
		t.Errorf("opened %d inputs for %d outputs", count, len(result.Outputs))
	}
	w.refusesFinish(p, "shards 0,2-3 of 4")
	w.runShards(p, 4, 0, 2, 3)
	w.put("in/999.npy", w.noise(0, 0, 4))
	w.refusesFinish(p, "--shard 3/4")
	w.runShards(p, 4, 3)
	w.ok(w.finish(p))
	w.same(w.files("out"), w.oneRun(p))

	// The outputs of the last shard are inputs of the first.
	w.ok(os.Rename(w.path("in/0.npy"), w.path("in/0-999.npy")))
	if _, err := w.pipeline("in", "in/0-{stem}.npy").Run(t.Context(), Options{Shard: Shard{3, 4}}); !errors.Is(err, ErrInvalid) {
		t.Errorf("overwriting another shard's input gave %v", err)
	}
}
