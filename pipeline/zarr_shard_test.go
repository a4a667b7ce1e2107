package pipeline

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// storeJobs gives a job for each kind of store that shards divide. Its inputs are made with put.
func (w workshop) storeJobs(put func(name string, data []byte)) map[string]*Pipeline {
	put("in.npy", w.noise(1, -1, 21, 16))
	for i, shape := range [][]int64{{9, 16}, {}, {0, 3}, {5}, {1, 32}} {
		put(fmt.Sprintf("parts/t%d.npy", i), w.noise(uint64(i), -1, shape...))
	}
	w.zip("group.npz", "parts/*.npy")
	put("group.npz", w.files(".")["group.npz"])
	for key, content := range plainStore(1) {
		put("in.zarr/"+key, content)
	}
	job := func(input string, list ...stages.Stage) *Pipeline {
		return inChunks(w.pipeline(input, "out/x.zarr", list...), 4, 8)
	}
	byColumn := &stages.Quantize{To: tensor.Int8, Blocking: stages.Blocking{Axis: new(1)}}
	jobs := map[string]*Pipeline{
		"an array":       job("in.npy"),
		"transposed":     job("in.npy", &stages.Transpose{}),
		"in shards":      job("in.npy"),
		"version 2":      job("group.npz"),
		"a group":        job("group.npz"),
		"one scale":      job("in.npy", &stages.Quantize{To: tensor.Uint8}),
		"column scales":  job("in.npy", byColumn),
		"nibbles":        job("in.npy", inGroups(tensor.Uint4, 4)),
		"group of codes": job("group.npz", inGroups(tensor.Uint8, 4)),
		"a split":        job("in.npy"),
		"a scalar":       w.pipeline("parts/t1.npy", "out/x.zarr"),
		"no elements":    w.pipeline("parts/t2.npy", "out/x.zarr"),
		"by name":        w.pipeline("group.npz", "out/{name}.zarr"),
		"a store":        w.pipeline("in.zarr", "out/", &stages.Transpose{}),
	}
	jobs["in shards"].Output.Shards = []int64{8, 16}
	jobs["version 2"].Output.Format = "zarr-v2"
	jobs["a split"].Output.Split.Rows = 8
	return jobs
}

func TestShardsOfAStoreMatchOneRun(t *testing.T) {
	w := newWorkshop(t)
	for name, p := range w.storeJobs(w.put) {
		t.Run(name, func(t *testing.T) {
			for _, count := range []int{1, 2, 3, 7, 13} {
				workshop{t, w.dir}.shardsMatchOneRun(p, count)
			}
		})
	}
}

func TestFinishOfAStoreNamesWhatIsMissing(t *testing.T) {
	w := newWorkshop(t)
	p := w.storeJobs(w.put)["an array"]
	w.run(w.pipeline("in.zarr", "out/x.zarr"), Options{})
	earlier := w.files("out/x.zarr")
	w.runShards(p, 3, 2, 0, 2)
	w.refusesFinish(p, "--shard 1/3")
	w.runShards(p, 3, 1)

	for name := range w.files("out") {
		if strings.HasPrefix(name, ".") && strings.HasSuffix(filepath.ToSlash(name), "c/0/1") {
			w.ok(os.Remove(w.path("out/" + name)))
		}
	}
	w.refusesFinish(p, "shard 0")
	w.same(w.files("out/x.zarr"), earlier)
	for i := range 3 {
		if skipped := w.run(p, Options{Shard: Shard{i, 3}, Resume: true}).Skipped; skipped > 0 != (i > 0) {
			t.Errorf("shard %d skipped %d", i, skipped)
		}
	}
	for range 2 {
		w.ok(w.finish(p))
		w.same(w.files("out"), w.oneRun(p))
		w.entries("out", "x.zarr")
		w.runShards(p, 3, 1)
	}
}

func TestFinishOfAStoreNoticesAChangedChunk(t *testing.T) {
	w := newWorkshop(t)
	w.putStore("in.zarr", 1)
	p := w.pipeline("in.zarr", "out/x.zarr")
	w.runShards(p, 2)
	w.put("in.zarr/0.0", counting(200, 8))
	w.refusesFinish(p, "other inputs")
	w.shardsMatchOneRun(p, 2)
}

func TestShardsOfAStoreRunAtOnceAndTwice(t *testing.T) {
	w := newWorkshop(t)
	p := w.storeJobs(w.put)["nibbles"]
	var shards sync.WaitGroup
	for i := range 8 {
		shards.Go(func() {
			if _, err := p.Run(t.Context(), Options{Shard: Shard{i / 2, 4}, NoSync: true}); err != nil {
				t.Error(err)
			}
		})
	}
	shards.Wait()
	w.ok(w.finish(p))
	w.same(w.files("out"), w.oneRun(p))
}

// The rest of the finish fails from each operation on, so that nothing is rolled back, as after a kill.
func TestFinishOfAStoreCanBeRepeatedAfterAnyFailure(t *testing.T) {
	w := newWorkshop(t)
	w.putStore("in.zarr", 1)
	earlier := w.pipeline("in.zarr", "out/x.zarr", &stages.Reverse{})
	p := w.pipeline("in.zarr", "out/x.zarr")
	old, fresh := tree(w.oneRun(earlier)), tree(w.oneRun(p))
	visible := func() tree {
		files := w.files("out")
		maps.DeleteFunc(files, func(name string, _ []byte) bool { return strings.HasPrefix(name, ".") })
		return files
	}
	for allowed, failed := int64(0), true; failed; allowed++ {
		w.run(earlier, Options{})
		w.runShards(p, 2)
		_, err := p.Finish(t.Context(), Options{NoSync: true, fault: failAfter(allowed)})
		failed = err != nil
		if now := visible(); !now.equal(old) && !now.equal(fresh) {
			t.Fatalf("a failure after %d operations left %v", allowed, now)
		}
		w.ok(w.finish(p))
		w.same(visible(), fresh)
	}
}
