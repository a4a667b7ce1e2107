package pipeline

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tproc/tproc/internal/store/s3/s3test"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

var overlaps = flag.Int("overlaps", 500, "pairs of overlapping runs for each kind of local output; a tenth of it on S3")

// rivals gives two jobs for each kind of output that has several files. Their results differ in each file of tensors.
func (w workshop) rivals() map[string][2]*Pipeline {
	for i, folder := range []string{"a/", "b/"} {
		for j, name := range []string{"x.npy", "y.npy", "z.npy"} {
			w.put(folder+name, w.noise(uint64(3*i+j), float32(i), 12, 4))
		}
		w.zip(folder[:1]+".npz", folder+"*.npy")
		w.putPlainModel("model-" + folder[:1])
	}
	w.put("model-a/chat_template.jinja", []byte("the first model's"))
	w.putDataset("dataset")
	codes := func() stages.Stage { return inGroups(tensor.Int8, 4) }
	cut := func(p *Pipeline, split Split) *Pipeline {
		p.Output.Split = split
		return p
	}
	job := w.pipeline
	return map[string][2]*Pipeline{
		"codes":           {job("a/x.npy", "out/w.npy", codes()), job("b/x.npy", "out/w.npy", codes())},
		"codes and plain": {job("a/x.npy", "out/w.npy", codes()), job("b/x.npy", "out/w.npy")},
		"split": {
			cut(job("a/x.npy", "out/w.npy", codes()), Split{Rows: 4}),
			cut(job("b/x.npy", "out/w.npy", codes()), Split{Rows: 4}),
		},
		"other splits":          {cut(job("a/x.npy", "out/w.npz"), Split{Rows: 4}), cut(job("b/x.npy", "out/w.npz"), Split{Rows: 6})},
		"template":              {job("a.npz", "out/{name}.npy"), job("b.npz", "out/{name}.npy")},
		"numbered":              {job("a/", "out/{index}.npy"), job("b/[xy].npy", "out/{index}.npy")},
		"dataset and its split": {job("dataset/", "out/"), job("dataset/train", "out/")},
		"store":                 {inChunks(job("a/x.npy", "out/w.zarr"), 4, 4), inChunks(job("b/x.npy", "out/w.zarr"), 3, 4)},
		"stores":                {job("a.npz", "out/{name}.zarr"), job("b.npz", "out/{name}.zarr")},
		"folder":                {job("a/", "out/"), job("b/", "out/", codes())},
		"model":                 {job("model-a/", "out/"), cut(job("model-b/", "out/", toHalf()), Split{Bytes: 1000})},
		"dataset":               {job("dataset/", "out/", toHalf()), job("dataset/", "out/", &stages.Cast{To: tensor.Float64})},
	}
}

// overlap runs two jobs at once, repeatedly: mostly over the last pair's outputs, and sometimes into an empty folder.
func overlap(t *testing.T, jobs [2]*Pipeline, times int, result func() map[string][]byte, empty func()) {
	const neverReplaced = "an object store cannot replace"
	refusals := []string{"would be left over", "holds a dataset", neverReplaced}
	var alone [2]map[string][]byte
	for i, p := range jobs {
		empty()
		if _, err := p.Run(t.Context(), Options{NoSync: true}); err != nil {
			t.Fatal(err)
		}
		alone[i] = result()
	}
	for pair := range times {
		if pair%4 == 0 {
			empty()
		}
		var errs [2]error
		var running sync.WaitGroup
		for i, p := range jobs {
			running.Go(func() { _, errs[i] = p.Run(t.Context(), Options{NoSync: pair%25 != 0}) })
		}
		running.Wait()
		now, whole := result(), false
		for i, err := range errs {
			if err != nil && !slices.ContainsFunc(refusals, func(text string) bool { return strings.Contains(err.Error(), text) }) {
				t.Fatalf("pair %d: %v", pair, err)
			}
			// On S3 the store of an earlier pair stays, and both runs fail.
			keptEarlier := pair%4 != 0 && errs[1-i] != nil && strings.Contains(fmt.Sprint(err), neverReplaced)
			whole = whole || (err == nil || keptEarlier) && maps.EqualFunc(now, alone[i], bytes.Equal)
		}
		if !whole {
			t.Fatalf("pair %d, with the errors %v, left %q, which is neither run's result", pair, errs, slices.Sorted(maps.Keys(now)))
		}
	}
}

func TestOverlappingRunsLeaveOneRunsResult(t *testing.T) {
	for kind := range newWorkshop(t).rivals() {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(t)
			overlap(t, w.rivals()[kind], *overlaps,
				func() map[string][]byte { return w.files("out") },
				func() { w.ok(os.RemoveAll(w.path("out"))) })
		})
	}
}

func TestOverlappingRunsOnS3LeaveOneRunsResult(t *testing.T) {
	b := newBucket(t)
	for kind, jobs := range b.rivals() {
		t.Run(kind, func(t *testing.T) {
			for _, p := range jobs {
				p.Output.Dir = inBucket(p).Output.Dir
			}
			overlap(t, jobs, *overlaps/10, func() map[string][]byte { return b.stores("out") }, func() { b.Delete(b.Keys()...) })
		})
	}
}

// pause is a run that is blocked before an operation, as a suspended process does.
type pause struct {
	reached, resumed chan struct{}
	ended            chan error
}

func (w workshop) pauseAt(work func(context.Context, Options) (*Result, error), options Options, op, suffix string) *pause {
	held := &pause{make(chan struct{}), make(chan struct{}), make(chan error, 1)}
	reach := sync.OnceFunc(func() { close(held.reached) })
	options.NoSync, options.Threads = true, 1
	options.fault = func(asked, path string) error {
		if asked == op && strings.HasSuffix(path, suffix) {
			reach()
			<-held.resumed
		}
		return nil
	}
	go func() {
		_, err := work(context.WithoutCancel(w.Context()), options)
		held.ended <- err
	}()
	select {
	case <-held.reached:
	case err := <-held.ended:
		w.Fatalf("the run ended before its pause: %v", err)
	}
	return held
}

func (p *pause) resume() error {
	close(p.resumed)
	return <-p.ended
}

func TestARunWaitsOnlyForItsOwnOutputs(t *testing.T) {
	w := newWorkshop(t)
	jobs := w.rivals()["folder"]
	first := w.pauseAt(jobs[0].Run, Options{}, "rename", "y.npy")
	w.run(w.pipeline("b/x.npy", "out/other.npy", inGroups(tensor.Int8, 4)), Options{})

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := w.pipeline("b/z.npy", "out/z.npy").Run(ctx, Options{Progress: func(now Progress) {
		if strings.HasSuffix(now.WaitingFor, "z.npy") {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the run that had to wait gave %v", err)
	}
	w.ok(first.resume())
	w.holdsOnly("out", "other.npy", "other.quant.npz", "x.npy", "y.npy", "z.npy")
}

func TestOneOfTwoRunsThatClobberNothingWins(t *testing.T) {
	w := newWorkshop(t)
	w.rivals()
	slow := w.pauseAt(w.pipeline("a/x.npy", "out/w.npz").Run, Options{NoClobber: true}, "write", "w.npz")
	w.run(w.pipeline("b/x.npy", "out/w.npz"), Options{NoClobber: true})
	if err := slow.resume(); !errors.Is(err, ErrInvalid) {
		t.Errorf("the slower run gave %v", err)
	}
	w.same(w.files("out"), map[string][]byte{"w.npz": w.bytesOf("b/x.npy", "npz")})
}

func TestCodesOfOneStemAreWrittenSideBySide(t *testing.T) {
	w := newWorkshop(t)
	w.rivals()
	slow := w.pauseAt(w.pipeline("a/x.npy", "out/w.npy", inGroups(tensor.Int8, 4)).Run, Options{}, "write", "w.npy")
	w.run(w.pipeline("b/x.npy", "out/w.i8bin", inGroups(tensor.Int8, 4)), Options{})
	w.ok(slow.resume())
	for codes, source := range map[string]string{"out/w.npy": "a/x.npy", "out/w.i8bin": "b/x.npy"} {
		got := w.bytesOf(codes, "npy", &stages.Dequantize{})
		if !bytes.Equal(got, w.bytesOf(source, "npy", inGroups(tensor.Int8, 4), &stages.Dequantize{})) {
			t.Errorf("%s does not give the values of %s", codes, source)
		}
	}
}

func TestResumeNoticesARunThatCameBetween(t *testing.T) {
	w := newWorkshop(t)
	jobs := w.rivals()["folder"]
	w.run(jobs[0], Options{})
	w.ok(os.Remove(w.path("out/z.npy")))
	resumed := w.pauseAt(jobs[0].Run, Options{Resume: true}, "write", "z.npy")
	w.run(jobs[1], Options{})
	if err := resumed.resume(); err == nil || !strings.Contains(err.Error(), "another run replaced it") {
		t.Errorf("the resumed run gave %v", err)
	}
	w.same(w.files("out"), w.oneRun(jobs[1]))
}

func TestALateCopyOfAShardChangesNothingPublished(t *testing.T) {
	for _, output := range []string{"out/w.npy", "out/w.safetensors"} {
		w := newWorkshop(t)
		w.put("in.npy", w.noise(1, -1, 2048, 1024))
		p := w.pipeline("in.npy", output, inGroups(tensor.Int8, 8))
		want := w.oneRun(p)
		w.runShards(p, 2)
		late := w.pauseAt(p.Run, Options{Shard: Shard{1, 2}}, "write", output)
		w.ok(w.finish(p))
		w.put("in.npy", w.noise(2, 5, 2048, 1024))
		if err := late.resume(); err == nil {
			t.Error("the late shard missed that its input had changed")
		}
		published := w.files("out")
		maps.DeleteFunc(published, func(name string, _ []byte) bool { return strings.HasSuffix(name, ".shared") })
		w.same(published, want)
	}
}

func TestAShardAfterAKilledFinishChangesNothingPublished(t *testing.T) {
	w := newWorkshop(t)
	w.put("in.npy", w.noise(1, -1, 2048, 1024))
	p := w.pipeline("in.npy", "out/w.npy", toHalf())
	want := w.oneRun(p)["w.npy"]
	w.runShards(p, 2)
	_, err := p.Finish(t.Context(), Options{NoSync: true, fault: func(op, _ string) error {
		if op == "remove" {
			return errInjected
		}
		return nil
	}})
	if !errors.Is(err, errInjected) {
		t.Fatal(err)
	}
	late := w.pauseAt(p.Run, Options{Shard: Shard{1, 2}}, "write", "w.npy")
	w.put("in.npy", w.noise(2, 5, 2048, 1024))
	if err := late.resume(); err == nil || !bytes.Equal(w.files("out")["w.npy"], want) {
		t.Errorf("the output changed, or the shard ended well: %v", err)
	}
}

func TestJobsInOneFolderKeepEachOthersRecords(t *testing.T) {
	w := newWorkshop(t)
	w.put("a.npy", w.noise(1, 0, 64, 64))
	w.put("b.npy", w.noise(2, 0, 64, 64))
	jobs := []*Pipeline{
		w.pipeline("a.npy", "out/", toHalf()), w.pipeline("b.npy", "out/", toHalf()), w.pipeline("a.npy", "out/", toHalf()),
	}
	jobs[2].Output.Format = "npz"
	for _, p := range jobs {
		w.runShards(p, 2)
	}
	for _, p := range jobs {
		w.ok(w.finish(p))
	}
	w.holdsOnly("out", "a.npy", "a.npz", "b.npy")
}

func TestASecondFinishWaitsForTheFirst(t *testing.T) {
	w := newWorkshop(t)
	w.put("in.npy", w.noise(1, -1, 256, 256))
	p := w.pipeline("in.npy", "out/w.safetensors", toHalf())
	w.runShards(p, 2)
	first := w.pauseAt(p.Finish, Options{}, "open", "w.safetensors")
	resume := sync.OnceFunc(func() { w.ok(first.resume()) })
	_, err := p.Finish(t.Context(), Options{Progress: func(now Progress) {
		if now.WaitingFor != "" {
			resume()
		}
	}})
	w.ok(err)
	w.runShards(p, 2, 1)
	resume()
	if !bytes.Equal(w.files("out")["w.safetensors"], w.oneRun(p)["w.safetensors"]) {
		t.Error("the output is not that of one run")
	}
}

func TestFinishNoticesARunThatCameBetween(t *testing.T) {
	w := newWorkshop(t)
	for i, folder := range []string{"a/", "b/"} {
		w.put(folder+"big.npy", w.noise(uint64(i), 0, 1024, 256))
		w.put(folder+"small.npy", w.noise(uint64(i), 0, 4))
	}
	p, other := w.pipeline("a/", "out/", toHalf()), w.pipeline("b/", "out/", toHalf())
	w.runShards(p, 2)
	finish := w.pauseAt(p.Finish, Options{}, "lock", "")
	w.run(other, Options{})
	if err := finish.resume(); err == nil || !strings.Contains(err.Error(), "another run replaced it") {
		t.Errorf("the finish gave %v", err)
	}
	for name, want := range w.oneRun(other) {
		if !bytes.Equal(w.files("out")[name], want) {
			t.Errorf("%s is not the other run's", name)
		}
	}
}

func TestNoClobberHoldsUpToTheLastMoment(t *testing.T) {
	b := newBucket(t)
	b.put("x.npy", b.noise(1, 0, 4))
	slow := b.pauseAt(b.pipeline("x.npy", "out/w.npz").Run, Options{NoClobber: true}, "rename", "w.npz")
	b.put("out/w.npz", []byte("the user's"))
	local := slow.resume()

	b.Inject(func(r *http.Request) (fault s3test.Fault) {
		if r.Method == http.MethodPut {
			b.Put("out/w.npz", []byte("the user's"))
		}
		return fault
	})
	_, remote := b.pipeline("x.npy", "s3://bucket/out/w.npz").Run(t.Context(), Options{NoClobber: true})
	if !errors.Is(local, fs.ErrExist) || !errors.Is(remote, fs.ErrExist) {
		t.Errorf("the runs gave %v and %v", local, remote)
	}
	want := map[string][]byte{"w.npz": []byte("the user's")}
	b.same(b.files("out"), want)
	b.same(b.objects("out"), want)
}
