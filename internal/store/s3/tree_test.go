package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3/s3test"
)

func startTree(t *testing.T) (*s3test.Server, *Store, place) {
	server, s := start(t)
	return server, s, bucketPlace(t, server)
}

func TestOnlyNoSuchKeyIsAMissingPart(t *testing.T) {
	server, _, p := startTree(t)
	tree := p.openTree(t)
	for _, fault := range []s3test.Fault{
		{Status: 403, Code: "AccessDenied"}, {Status: 404, Code: "NoSuchBucket"}, {Status: 404, Code: "NotFound"}, {Status: 404},
	} {
		server.Inject(func(*http.Request) s3test.Fault { return fault })
		if _, err := readPart(tree, store.WholeFile("c/0")); err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%+v: %v", fault, err)
		}
	}
}

func TestPartResumesAfterABreak(t *testing.T) {
	server, _, p := startTree(t)
	p.putTree(files{"shard": string(noise()[:50000])})
	faults := []s3test.Fault{{Status: 503, Code: "SlowDown"}, {Cut: true}, {Drop: true}, {Cut: true}}
	server.Inject(func(*http.Request) (fault s3test.Fault) {
		if len(faults) > 0 {
			fault, faults = faults[0], faults[1:]
		}
		return fault
	})
	if got := must.Get(readPart(p.openTree(t), store.Part{Key: "shard", Offset: -30000, Length: -1})); got != string(noise()[20000:50000]) {
		t.Error("wrong bytes")
	}
}

func TestPrefetchedPartsComeTogetherAndOnce(t *testing.T) {
	for _, size := range []int{1000, 300_000} {
		server, s, p := startTree(t)
		const count = 100
		part := func(i int) store.Part { return store.WholeFile(fmt.Sprint("c/", i)) }
		for i := range count {
			p.putTree(files{part(i).Key: string(noise()[i:][:size])})
		}
		tree := must.Get(s.OpenTree(t.Context(), p.path))
		must.Get(readPart(tree, part(0))) // shows how large they are
		server.Traffic()
		server.Inject(func(*http.Request) s3test.Fault { return s3test.Fault{Delay: 30 * time.Millisecond} })
		for i := range count {
			tree.Prefetch(part(i))
		}
		for i := range count {
			if must.Get(readPart(tree, part(i))) != string(noise()[i:][:size]) {
				t.Fatalf("part %d is wrong", i)
			}
		}
		if traffic := server.Traffic(); traffic.Requests != count || traffic.MostAtOnce < 4 || traffic.MostAtOnce > parallelAhead+1 {
			t.Errorf("parts of %d bytes: %+v", size, traffic)
		}
		tree.Prefetch(part(0))
		must.OK(t, tree.Close())
		must.OK(t, s.Close())
		if len(s.cache.blocks) > 0 || len(s.ahead.parts) > 0 {
			t.Errorf("%d blocks and %d parts are left", len(s.cache.blocks), len(s.ahead.parts))
		}
	}
}

func TestPartsThatAreNeverOpenedAreGivenUp(t *testing.T) {
	_, s, p := startTree(t)
	tree := must.Get(s.OpenTree(t.Context(), p.path))
	part := func(i int) store.Part { return store.WholeFile(fmt.Sprint(i)) }
	for i := range 2 * mostAhead {
		tree.Prefetch(part(i))
	}
	_, _ = tree.Open(part(mostAhead - 1))
	if left := len(s.ahead.parts); left != passedBy {
		t.Errorf("%d parts are left", left)
	}
	must.OK(t, tree.Close())
}

func TestFinishedTreeIsNeverReplaced(t *testing.T) {
	server, s, p := startTree(t)
	server.Inject(func(r *http.Request) (fault s3test.Fault) { // the marker stays
		if r.Method == http.MethodDelete {
			fault = s3test.Fault{Status: 403, Code: "AccessDenied"}
		}
		return fault
	})
	must.OK(t, writeTree(s, p.path, smallTree))
	server.Inject(nil)
	if found := must.Get(s.ExistingTree(t.Context(), p.path)); found.Label != "label" {
		t.Errorf("found %+v", found)
	}
	_, errShare := s.CreateShare(t.Context(), store.SharedFile{Output: p.path}, 0)
	if err := writeTree(s, p.path, smallTree); !errors.Is(err, fs.ErrExist) || !errors.Is(errShare, fs.ErrExist) {
		t.Errorf("got %v and %v", err, errShare)
	}
}

func TestStoreWrittenOverLeftoversIsKept(t *testing.T) {
	_, s, p := startTree(t)
	out := must.Get(s.CreateTree(t.Context(), p.path))
	p.putTree(smallTree)
	out.Discard()
	if err := writeTree(s, p.path, files{"zarr.json": "new"}); !errors.Is(err, fs.ErrExist) || !maps.Equal(p.tree(), smallTree) {
		t.Errorf("left %q: %v", p.tree(), err)
	}
}

func TestLeftoversAreCleared(t *testing.T) {
	for _, batches := range []bool{true, false} {
		server, s, p := startTree(t)
		p.putTree(files{markerKey: `{"job":"old","last":["y/zarr.json","zarr.json"]}`, receiptPrefix + "0": "old", "y/zarr.json": ""})
		for i := range mostDeleted + 5 {
			p.putTree(files{fmt.Sprint("y/c/", i): "old"})
		}
		if _, err := s.CreateShare(t.Context(), store.SharedFile{Output: p.path}, 0); !errors.Is(err, errOtherJob) {
			t.Errorf("a shard of another job got %v", err)
		}
		var first string
		server.Inject(func(r *http.Request) (fault s3test.Fault) {
			if first == "" && r.Method != http.MethodGet && r.Method != http.MethodHead {
				first = r.URL.Path
			}
			if !batches && r.URL.Query().Has("delete") {
				fault = s3test.Fault{Status: http.StatusNotImplemented, Code: "NotImplemented"}
			}
			return fault
		})
		must.OK(t, writeTree(s, p.path, smallTree))
		p.expectOnly(t, smallTree)
		if traffic := server.Traffic(); batches && traffic.Requests > 100 || !strings.HasSuffix(first, treeName+"/zarr.json") {
			t.Errorf("%d requests, of which the first change was to %s", traffic.Requests, first)
		}
	}
}

func TestCancelledTreeIsRemoved(t *testing.T) {
	server, s, p := startTree(t)
	ctx, cancel := context.WithCancel(t.Context())
	out := must.Get(s.CreateTree(ctx, p.path))
	server.Inject(func(*http.Request) s3test.Fault { return s3test.Fault{Delay: 20 * time.Millisecond} })
	must.OK(t, out.Put("large", noise()[:twoParts]))
	must.OK(t, putChunks(out, smallTree, 0, 1))
	cancel()
	out.Discard()
	p.expectOnly(t, nil)
}

func TestTreeIsAWholeBucket(t *testing.T) {
	_, s, p := startTree(t)
	must.OK(t, writeTree(s, "s3://"+s3test.Bucket, smallTree))
	if !maps.Equal(p.all(), smallTree) {
		t.Errorf("found %q", p.all())
	}
}
