package pipeline

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3/s3test"
	"github.com/tproc/tproc/stages"
)

func (b bucket) putStoreObjects(name string, first byte) {
	for key, content := range plainStore(first) {
		b.Put(name+"/"+key, content)
	}
}

// stores is objects without the labels.
func (b bucket) stores(folder string) map[string][]byte {
	found := b.objects(folder)
	maps.DeleteFunc(found, func(name string, _ []byte) bool { return strings.Contains(name, ".tproc-labels/") })
	return found
}

func (b bucket) clear(folder string) {
	b.Delete(slices.DeleteFunc(b.Keys(), func(key string) bool { return !strings.HasPrefix(key, folder+"/") })...)
}

// requestsOf counts by key the requests with a method that some work makes. Listings have the key "".
func (b bucket) requestsOf(method string, work func()) map[string]int {
	counts := map[string]int{}
	b.Inject(func(r *http.Request) (none s3test.Fault) {
		if r.Method == method {
			counts[strings.TrimLeft(strings.TrimPrefix(r.URL.Path, "/"+s3test.Bucket), "/")]++
		}
		return none
	})
	work()
	b.Inject(nil)
	return counts
}

// fromBucket reads objects, and writes to the disk.
func fromBucket(p *Pipeline) *Pipeline {
	p.Input.Dir = s3test.URL("")
	return p
}

func TestS3StoresMatchThoseOnDisk(t *testing.T) {
	b := newBucket(t)
	for name, p := range b.storeJobs(b.putBoth) {
		t.Log(name)
		want, remote := b.oneRun(p), inBucket(p)
		b.clear("out")
		b.run(remote, Options{})
		b.same(b.stores("out"), want)
		for _, count := range []int{2, 5} {
			b.clear("out")
			puts := b.requestsOf(http.MethodPut, func() {
				b.runShards(remote, count)
				b.ok(b.finish(remote))
			})
			b.same(b.stores("out"), want)
			for key := range want {
				if puts["out/"+key] != 1 {
					t.Errorf("%s: %d shards wrote %s %d times", name, count, key, puts["out/"+key])
				}
			}
		}
	}
}

func TestS3SliceFetchesEachOfItsChunksOnce(t *testing.T) {
	b := newBucket(t)
	b.putStoreObjects("a.zarr", 1)
	gets := b.requestsOf(http.MethodGet, func() { b.run(fromBucket(b.pipeline("a.zarr", "x.raw", &stages.Slice{Index: "3:6"})), Options{}) })
	maps.DeleteFunc(gets, func(key string, _ int) bool { return path.Ext(key) != ".0" })
	if want := map[string]int{"a.zarr/1.0": 1, "a.zarr/2.0": 1}; !maps.Equal(gets, want) {
		t.Errorf("fetched %v", gets)
	}
	if got := b.files(".")["x.raw"]; !bytes.Equal(got, counting(13, 12)) {
		t.Errorf("got %v", got)
	}
}

func TestS3ChunksAreFetchedAheadOfOneThread(t *testing.T) {
	b := newBucket(t)
	b.put("in.npy", b.noise(1, -1, 64, 64))
	b.run(inChunks(b.pipeline("in.npy", s3test.URL("a.zarr")), 1, 64), Options{})
	b.Inject(func(r *http.Request) (fault s3test.Fault) {
		if strings.Contains(r.URL.Path, "/c/") {
			fault.Delay = 50 * time.Millisecond
		}
		return fault
	})
	b.Traffic()
	b.run(fromBucket(b.pipeline("a.zarr", "back.npy")), Options{Threads: 1})
	if traffic := b.Traffic(); traffic.MostAtOnce < 8 || traffic.Requests > 64+20 {
		t.Errorf("for 64 chunks: %+v", traffic)
	}
	if files := b.files("."); !bytes.Equal(files["back.npy"], files["in.npy"]) {
		t.Error("the array has changed")
	}
}

// Each request is refused in turn.
func TestS3RefusalIsNeverAMissingChunk(t *testing.T) {
	b := newBucket(t)
	b.putStoreObjects("in/a.zarr", 1)
	b.putStoreObjects("in/b", 33)
	for _, input := range []string{"in/*", "in/"} {
		p := fromBucket(b.pipeline(input, "x.raw"))
		p.Input.Join = Concat
		for at, refused := 1, true; refused; at++ {
			in := &injector{at: at}
			b.Inject(func(r *http.Request) (fault s3test.Fault) {
				if in.ask("", r.URL.String()) != nil {
					fault = s3test.Fault{Status: http.StatusForbidden, Code: "AccessDenied"}
				}
				return fault
			})
			_, err := p.Run(t.Context(), Options{NoSync: true})
			b.Inject(nil)
			refused = in.paths != nil
			if got := b.files(".")["x.raw"]; err == nil && !bytes.Equal(got, counting(1, 64)) || err != nil && !refused {
				t.Errorf("after the refusal of %q: %v, and the error %v", in.paths, got, err)
			}
		}
	}
}

func TestS3ChunkThatChangesIsAnError(t *testing.T) {
	b := newBucket(t)
	b.putStoreObjects("a.zarr", 1)
	b.Inject(func(r *http.Request) (none s3test.Fault) {
		if strings.HasSuffix(r.URL.Path, "3.0") {
			b.Put("a.zarr/0.0", counting(200, 8))
		}
		return none
	})
	_, err := inBucket(b.pipeline("a.zarr", "out/x.zarr")).Run(t.Context(), Options{})
	if !errors.Is(err, store.ErrChanged) || len(b.stores("out")) > 0 {
		t.Errorf("the run gave %v, and left %v", err, tree(b.stores("out")))
	}
}

// Each PUT and all later changes fail, so that nothing is cleared away, as after a kill.
func TestS3StoreIsWholeOrUnreadable(t *testing.T) {
	b := newBucket(t)
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	b.putStore("a.zarr", 1)
	p := b.pipeline("a.zarr", s3test.URL("out/x.zarr"))
	next := inChunks(b.pipeline("a.zarr", s3test.URL("out/x.zarr")), 8, 4)
	want := b.oneRun(inChunks(b.pipeline("a.zarr", "out/x.zarr"), 8, 4))
	for at, failed := 1, true; failed; at++ {
		b.clear("out")
		in := &injector{at: at, lasting: true}
		b.Inject(func(r *http.Request) (fault s3test.Fault) {
			changes := r.Method != http.MethodGet && r.Method != http.MethodHead
			if changes && !strings.Contains(r.URL.Path, ".tproc-lock") && in.ask("", r.URL.Path) != nil {
				fault = s3test.Fault{Status: http.StatusServiceUnavailable, Code: "SlowDown"}
			}
			return fault
		})
		_, runErr := p.Run(t.Context(), Options{})
		b.Inject(nil)
		failed = in.paths != nil
		if _, err := fromBucket(b.pipeline("out/*.zarr", "seen.raw")).Run(t.Context(), Options{NoSync: true}); err == nil {
			if got := b.files(".")["seen.raw"]; !bytes.Equal(got, counting(1, 32)) {
				t.Errorf("after %q failed, the store reads as %v", in.paths, got)
			}
			continue
		}
		if runErr == nil {
			t.Errorf("after %q failed, the run ended well without a store", in.paths)
		}
		b.run(next, Options{})
		b.same(b.stores("out"), want)
	}
}

func TestS3StoreIsResumedAndNeverReplaced(t *testing.T) {
	b := newBucket(t)
	b.putStoreObjects("a.zarr", 1)
	p := inBucket(b.pipeline("a.zarr", "out/x.zarr"))
	b.run(p, Options{})
	want := b.objects("out")
	if skipped := b.run(p, Options{Resume: true}).Skipped; skipped != 1 {
		t.Errorf("skipped %d", skipped)
	}
	b.Put("a.zarr/1.0", counting(200, 8))
	for _, output := range []string{"out/x.zarr", "out/x.zarr/c/y.zarr", "out/x.zarr/y.npy"} {
		if _, err := inBucket(b.pipeline("a.zarr", output)).Run(t.Context(), Options{Resume: true}); !errors.Is(err, ErrInvalid) {
			t.Errorf("%s: %v", output, err)
		}
	}
	b.same(b.objects("out"), want)
}

func TestS3FinishOfAStoreNamesWhatIsMissing(t *testing.T) {
	b := newBucket(t)
	local := b.storeJobs(b.putBoth)["an array"]
	p := inBucket(local)
	b.runShards(p, 3, 2, 0, 2)
	b.refusesFinish(p, "--shard 1/3")
	b.runShards(p, 3, 1)
	b.Delete("out/x.zarr/c/0/1")
	if err := b.finish(p); err == nil || b.objects("out")["x.zarr/zarr.json"] != nil {
		t.Fatalf("a store without one of its chunks was finished: %v", err)
	}
	b.runShards(p, 3)
	for range 2 {
		b.ok(b.finish(p))
		b.same(b.stores("out"), b.oneRun(local))
		b.runShards(p, 3, 1)
	}
}

func TestS3GlobsPassOverTheChunksOfStores(t *testing.T) {
	b := newBucket(t)
	b.putStoreObjects("in/a.zarr", 1)
	b.putStoreObjects("in/deep/b", 33)
	b.putStoreObjects("in/z.zarr", 65)
	large := []string{"in/a.zarr", "in/deep/b"}
	for _, name := range large {
		for i := range 2100 {
			b.Put(fmt.Sprintf("%s/%d.0", name, 4+i), []byte{0})
		}
	}
	for input, want := range map[string][]byte{
		"in/":         counting(1, 96),
		"in/**/*":     counting(1, 96),
		"in/*":        slices.Concat(counting(1, 32), counting(65, 32)),
		"in/*.zarr/":  slices.Concat(counting(1, 32), counting(65, 32)),
		"in/d*/{b,c}": counting(33, 32),
	} {
		p := fromBucket(b.pipeline(input, "x.raw"))
		p.Input.Join = Concat
		pages := 0
		b.Inject(func(r *http.Request) (none s3test.Fault) {
			query := r.URL.Query()
			watchesStore := slices.Contains(large, strings.TrimSuffix(query.Get("prefix"), "/"))
			if query.Has("continuation-token") && !watchesStore {
				pages++
			}
			return none
		})
		b.run(p, Options{})
		b.Inject(nil)
		if got := b.files(".")["x.raw"]; !bytes.Equal(got, want) || pages > 0 {
			t.Errorf("%s gave %v, after %d further pages", input, got, pages)
		}
	}
}

// One of an input's several stores fails as it is published, and the others do not.
func TestS3RunOfSeveralStoresGoesOnAfterAFailure(t *testing.T) {
	b := newBucket(t)
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	local := b.storeJobs(b.putBoth)["a split"]
	p := inBucket(local)
	resume := func() error {
		_, err := p.Run(t.Context(), Options{Resume: true})
		return err
	}
	for shards, work := range map[int]func() error{0: resume, 2: func() error { return b.finish(p) }} {
		b.clear("out")
		b.runShards(p, shards)
		b.Inject(func(r *http.Request) (fault s3test.Fault) {
			if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "2-of-00003.zarr/zarr.json") {
				fault = s3test.Fault{Status: http.StatusServiceUnavailable, Code: "SlowDown"}
			}
			return fault
		})
		if err := work(); err == nil || b.objects("out")["x-00001-of-00003.zarr/zarr.json"] == nil {
			t.Fatalf("the first store is missing, or the run ended well: %v", err)
		}
		b.Inject(nil)
		b.ok(work())
		b.same(b.stores("out"), b.oneRun(local))
	}
}
