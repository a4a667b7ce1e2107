package pipeline

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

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
		"split":           {cut(job("a/x.npy", "out/w.npy", codes()), Split{Rows: 4}), cut(job("b/x.npy", "out/w.npy", codes()), Split{Rows: 4})},
		"other splits":    {cut(job("a/x.npy", "out/w.npz"), Split{Rows: 4}), cut(job("b/x.npy", "out/w.npz"), Split{Rows: 6})},
		"template":        {job("a.npz", "out/{name}.npy"), job("b.npz", "out/{name}.npy")},
		"folder":          {job("a/", "out/"), job("b/", "out/", codes())},
		"model":           {job("model-a/", "out/"), cut(job("model-b/", "out/", toHalf()), Split{Bytes: 1000})},
		"dataset":         {job("dataset/", "out/", toHalf()), job("dataset/", "out/", &stages.Cast{To: tensor.Float64})},
	}
}

// overlap runs two jobs at once, so many times, into what the last pair left and now and then into nothing.
func overlap(t *testing.T, jobs [2]*Pipeline, times int, result func() map[string][]byte, empty func()) {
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
			if err != nil && !strings.Contains(err.Error(), "would be left over") {
				t.Fatalf("pair %d: %v", pair, err)
			}
			whole = whole || err == nil && maps.EqualFunc(now, alone[i], bytes.Equal)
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
			overlap(t, w.rivals()[kind], *overlaps, func() map[string][]byte { return w.files("out") }, func() { w.ok(os.RemoveAll(w.path("out"))) })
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
			overlap(t, jobs, *overlaps/10, func() map[string][]byte { return b.objects("out") }, func() { b.Delete(b.Keys()...) })
		})
	}
}

// pause is a run that stands still before an operation, as a suspended process does.
type pause struct {
	reached, resumed chan struct{}
	ended            chan error
}

func (w workshop) pauseAt(p *Pipeline, options Options, op, suffix string) *pause {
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
		_, err := p.Run(context.WithoutCancel(w.Context()), options)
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
	first := w.pauseAt(jobs[0], Options{}, "rename", "y.npy")
	w.run(w.pipeline("b/x.npy", "out/other.npy", inGroups(tensor.Int8, 4)), Options{})

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := w.pipeline("b/z.npy", "out/z.npy").Run(ctx, Options{Progress: func(now Progress) {
		if strings.Contains(now.WaitingFor, "z.") {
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
	slow := w.pauseAt(w.pipeline("a/x.npy", "out/w.npz"), Options{NoClobber: true}, "write", "w.npz")
	w.run(w.pipeline("b/x.npy", "out/w.npz"), Options{NoClobber: true})
	if err := slow.resume(); !errors.Is(err, ErrInvalid) {
		t.Errorf("the slower run gave %v", err)
	}
	w.same(w.files("out"), map[string][]byte{"w.npz": w.bytesOf("b/x.npy", "npz")})
}

func TestResumeNoticesARunThatCameBetween(t *testing.T) {
	w := newWorkshop(t)
	jobs := w.rivals()["folder"]
	w.run(jobs[0], Options{})
	w.ok(os.Remove(w.path("out/z.npy")))
	resumed := w.pauseAt(jobs[0], Options{Resume: true}, "write", "z.npy")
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
		late := w.pauseAt(p, Options{Shard: Shard{1, 2}}, "write", output)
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
	late := w.pauseAt(p, Options{Shard: Shard{1, 2}}, "write", "w.npy")
	w.put("in.npy", w.noise(2, 5, 2048, 1024))
	if err := late.resume(); err == nil || !bytes.Equal(w.files("out")["w.npy"], want) {
		t.Errorf("the output changed, or the shard ended well: %v", err)
	}
}

func TestJobsInOneFolderKeepEachOthersRecords(t *testing.T) {
	w := newWorkshop(t)
	w.put("a.npy", w.noise(1, 0, 64, 64))
	w.put("b.npy", w.noise(2, 0, 64, 64))
	jobs := []*Pipeline{w.pipeline("a.npy", "out/", toHalf()), w.pipeline("b.npy", "out/", toHalf()), w.pipeline("a.npy", "out/", toHalf())}
	jobs[2].Output.Format = "npz"
	for _, p := range jobs {
		w.runShards(p, 2)
	}
	for _, p := range jobs {
		w.ok(w.finish(p))
	}
	w.holdsOnly("out", "a.npy", "a.npz", "b.npy")
}
