package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3/s3test"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var noise = sync.OnceValue(func() []byte {
	data := seeded.Bytes(24<<20 + 12345)
	return data
})

// twoParts is the size of an object just too large for one request.
const twoParts = minPart + 1000

// start returns a Store with the least memory, and checks at the end that it left nothing open.
func start(t *testing.T) (*s3test.Server, *Store) { return startWith(t, Options{}) }

func startWith(t *testing.T, options Options) (*s3test.Server, *Store) {
	server := s3test.Start(t)
	options.Memory = LeastMemory
	options.Scratch = store.NewScratchSpace(t.TempDir(), 0)
	s := New(options)
	t.Cleanup(func() {
		must.OK(t, s.Close())
		if open := server.OpenUploads(); open > 0 {
			t.Errorf("%d uploads are open", open)
		}
		if m := s.writing; int64(m.pool.available)*pageSize != m.size || m.leaving != 0 {
			t.Errorf("%d pages came back, and %d are leaving", m.pool.available, m.leaving)
		}
		if pages := len(s.writing.pool.spare) + len(s.cache.pool.spare); pages*pageSize > LeastMemory {
			t.Errorf("allocated %d pages", pages)
		}
	})
	return server, s
}

func commitAndWait(ctx context.Context, s *Store, steps ...store.Step) error {
	done := make(chan error, 1)
	s.Commit(ctx, steps, func(err error) { done <- err })
	return <-done
}

func put(ctx context.Context, s *Store, url string, data []byte, size int64) error {
	out, err := s.Create(ctx, url, size)
	if err != nil {
		return err
	}
	_, _ = out.Write(data) // a failure must show in the commit
	return commitAndWait(ctx, s, store.Step{Publish: out})
}

func get(ctx context.Context, s *Store, url string) ([]byte, error) {
	in, err := s.Open(ctx, url)
	if err != nil {
		return nil, err
	}
	data := make([]byte, in.Entry().Size+1)
	n, err := in.ReadAt(data, 0)
	if err == io.EOF {
		err = in.Verify()
	}
	return data[:n], errors.Join(err, in.Close())
}

func TestRoundTrip(t *testing.T) {
	server, s := start(t)
	const key = "a b/ü+%.npy"
	for i, size := range []int{0, 1, pageSize, pageSize + 1, minPart, 2 * minPart, len(noise())} {
		data := noise()[:size]
		must.OK(t, put(t.Context(), s, s3test.URL(key), data, []int64{int64(size), -1}[i%2]))
		if !bytes.Equal(server.Get(key), data) || !bytes.Equal(must.Get(get(t.Context(), s, s3test.URL(key))), data) {
			t.Errorf("%d bytes came back changed", size)
		}
	}
}

func TestPartsThatDoNotFitAreSpooled(t *testing.T) {
	server, s := start(t)
	must.OK(t, put(t.Context(), s, s3test.URL("huge"), noise(), 11<<20*maxParts))
	if !bytes.Equal(server.Get("huge"), noise()) || len(s.writing.pool.spare) > 0 {
		t.Errorf("wrong content, or %d pages used", len(s.writing.pool.spare))
	}

	var steps []store.Step
	for i := range 4 { // together they exceed the memory, and no part is being sent that would free some
		out := must.Get(s.Create(t.Context(), s3test.URL(fmt.Sprint(i)), -1))
		must.Get(out.Write(noise()[i:][:4<<20]))
		steps = append(steps, store.Step{Publish: out})
	}
	must.OK(t, commitAndWait(t.Context(), s, steps...))
	for i := range 4 {
		if !bytes.Equal(server.Get(fmt.Sprint(i)), noise()[i:][:4<<20]) {
			t.Errorf("object %d is wrong", i)
		}
	}
}

func TestHeadersCostLittle(t *testing.T) {
	server, s := start(t)
	server.Put("x", noise())
	in := must.Get(s.Open(t.Context(), s3test.URL("x")))
	for _, offset := range []int64{0, 8, 128, int64(len(noise())) - 100, 10 << 20} {
		must.Get(in.ReadAt(make([]byte, 100), offset))
	}
	if traffic := server.Traffic(); traffic.Requests != 3 || traffic.Sent > 3*pageSize {
		t.Errorf("%+v", traffic)
	}
	if in.Entry() != must.Get(s.Stat(t.Context(), s3test.URL("x"))) {
		t.Errorf("entry: %v", in.Entry())
	}
}

// readTiles reads the start of noise through in, a tile at a time in the order given.
func readTiles(in io.ReaderAt, workers, size int, order []int) error {
	var next atomic.Int64
	var group errgroup.Group
	for range workers {
		group.Go(func() error {
			tile := make([]byte, size)
			for i := next.Add(1); i <= int64(len(order)); i = next.Add(1) {
				offset := 128 + order[i-1]*size
				if _, err := in.ReadAt(tile, int64(offset)); err != nil {
					return err
				}
				if !bytes.Equal(tile, noise()[offset:][:size]) {
					return fmt.Errorf("wrong bytes at %d", offset)
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func TestSweepsAreReadAheadAndOnce(t *testing.T) {
	server, s := start(t)
	server.Put("x", noise())
	server.Inject(func(*http.Request) s3test.Fault { return s3test.Fault{Delay: 10 * time.Millisecond} })
	for name, sweep := range map[string]struct {
		size int
		tile func(i int) int
	}{
		"up":          {512 << 10, func(i int) int { return i }},
		"down":        {512 << 10, func(i int) int { return 47 - i }},
		"jittered":    {512 << 10, func(i int) int { return i ^ 1 }},
		"interleaved": {512 << 10, func(i int) int { return i%2*24 + i/2 }},
		"small reads": {32 << 10, func(i int) int { return i }},
	} {
		order := make([]int, 24<<20/sweep.size)
		for i := range order {
			order[i] = sweep.tile(i)
		}
		in := must.Get(s.Open(t.Context(), s3test.URL("x")))
		must.OK(t, errors.Join(readTiles(in, 1, sweep.size, order), in.Close()))
		s.cache.fetches.Wait()
		if traffic := server.Traffic(); traffic.MostAtOnce < 2 || traffic.Requests > 64 || traffic.Sent > 29<<20 {
			t.Errorf("%s: %+v", name, traffic)
		}
	}
}

func TestManyReadersInNoOrder(t *testing.T) {
	server, s := start(t)
	server.Put("x", noise())
	in := must.Get(s.Open(t.Context(), s3test.URL("x")))
	for _, size := range []int{100_000, 700_000} {
		must.OK(t, readTiles(in, 32, size, rand.New(rand.NewPCG(1, 2)).Perm(24<<20/size)))
	}
}

func TestStatAndGlob(t *testing.T) {
	server, s := start(t)
	var many []string
	for i := range 1100 {
		many = append(many, fmt.Sprintf("many/%d.npy", i))
	}
	for _, key := range append(many, "d/a.npy", "d/.h.npy", "d/e/b.npy", "d/.git/c.npy", "d[1]/x.npy", "dx.npy") {
		server.Put(key, []byte("abc"))
	}
	for pattern, want := range map[string][]string{
		"many/*.npy": many, "many/10?.npy": many[100:110], "*.npy": {"dx.npy"}, "d/**": {"d/a.npy", "d/e/b.npy"}, "d/.*": {"d/.h.npy"},
		"*/.git/*": {"d/.git/c.npy"}, store.EscapePattern("d[1]") + "/*": {"d[1]/x.npy"}, "none/*": nil,
	} {
		got := must.Get(s.Glob(t.Context(), s3test.URL(pattern)))
		if !slices.EqualFunc(got, want, func(url, key string) bool { return url == s3test.URL(key) }) {
			t.Errorf("%s matched %q", pattern, got)
		}
	}
	for key, isDir := range map[string]bool{"": true, "d": true, "d/": true, "d/a.npy": false} {
		if entry := must.Get(s.Stat(t.Context(), s3test.URL(key))); entry.IsDir != isDir || !isDir && entry.Size != 3 {
			t.Errorf("%q is %+v", key, entry)
		}
	}
	for _, key := range []string{"man", "none/", "d/a"} {
		if _, err := s.Stat(t.Context(), s3test.URL(key)); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%q: %v", key, err)
		}
	}
}

func TestPassingFaultsAreOvercome(t *testing.T) {
	for _, fault := range []s3test.Fault{
		{Status: 503, Code: "SlowDown"}, {Status: 500, Code: "InternalError"}, {Status: 429, Code: "ServiceUnavailable"},
		{Drop: true}, {Cut: true},
	} {
		t.Run(fmt.Sprintf("%+v", fault), func(t *testing.T) {
			server, s := start(t)
			tried := map[string]bool{}
			server.Inject(func(r *http.Request) s3test.Fault {
				_, end, _ := strings.Cut(r.Header.Get("Range"), "-")
				request := r.Method + r.URL.String() + end
				// If the response that opens an upload is cut off, no client can know the upload's id.
				if tried[request] || fault.Cut && r.URL.Query().Has("uploads") {
					return s3test.Fault{}
				}
				tried[request] = true
				return fault
			})
			for _, size := range []int{100, twoParts} {
				url := s3test.URL(fmt.Sprint(size))
				must.OK(t, put(t.Context(), s, url, noise()[:size], -1))
				if !bytes.Equal(must.Get(get(t.Context(), s, url)), noise()[:size]) {
					t.Errorf("%d bytes came back changed", size)
				}
			}
			if got := must.Get(s.Glob(t.Context(), s3test.URL("*"))); len(got) != 2 {
				t.Errorf("listed %q", got)
			}
		})
	}
}

func TestRefusalOrCancelAtAnyRequestKeepsTheOldObject(t *testing.T) {
	for want, fault := range map[error]s3test.Fault{
		fs.ErrPermission: {Status: 403, Code: "AccessDenied"},
		context.Canceled: {Status: 503, Code: "SlowDown"},
	} {
		server, s := start(t)
		server.Put("x", []byte("old"))
		for n := range 4 { // open, two parts, complete
			ctx, cancel := context.WithCancel(t.Context())
			server.Inject(func(*http.Request) s3test.Fault {
				n--
				if n != -1 {
					return s3test.Fault{}
				}
				if want == context.Canceled {
					cancel()
				}
				return fault
			})
			err := put(ctx, s, s3test.URL("x"), noise()[:twoParts], twoParts)
			cancel()
			if !errors.Is(err, want) || strings.Contains(err.Error(), s3test.AccessKey) || !strings.Contains(err.Error(), s3test.URL("x")) {
				t.Errorf("got %v, want %v", err, want)
			}
			if string(server.Get("x")) != "old" || server.OpenUploads() > 0 {
				t.Errorf("after %v the object changed, or %d uploads are open", err, server.OpenUploads())
			}
		}
	}
}

func TestCloseAbortsWhatWasNotCommitted(t *testing.T) {
	server, s := start(t)
	must.Get(must.Get(s.Create(t.Context(), s3test.URL("x"), -1)).Write(noise()[:twoParts]))
	before := server.OpenUploads()
	must.OK(t, s.Close())
	if before != 1 || server.OpenUploads() != 0 || len(server.Keys()) > 0 {
		t.Errorf("%d uploads, then %d, and keys %q", before, server.OpenUploads(), server.Keys())
	}
}

func TestReplacedObjectIsAnError(t *testing.T) {
	server, s := start(t)
	for _, size := range []int{1 << 20, 10} {
		server.Put("x", noise()[:1<<20])
		in := must.Get(s.Open(t.Context(), s3test.URL("x")))
		server.Put("x", noise()[1:][:size])
		if _, err := in.ReadAt(make([]byte, 10), 1<<19); !errors.Is(err, store.ErrChanged) || !errors.Is(in.Verify(), store.ErrChanged) {
			t.Errorf("read gave %v and Verify %v", err, in.Verify())
		}
	}
}

func TestRenamesAndRemovals(t *testing.T) {
	server, s := start(t)
	const side = "a +b"
	server.Put(side, []byte("old"))
	server.Put("stale", nil)
	replace := func() error {
		out := must.Get(s.Create(t.Context(), s3test.URL(side), 0))
		return commitAndWait(t.Context(), s, store.Step{Path: s3test.URL(side), RenameTo: s3test.URL("kept")},
			store.Step{Path: s3test.URL("missing")}, store.Step{Publish: out}, store.Step{Path: s3test.URL("stale")})
	}
	server.Inject(func(r *http.Request) s3test.Fault {
		if r.Method == http.MethodPut && r.Header.Get("X-Amz-Copy-Source") == "" {
			return s3test.Fault{Status: 403, Code: "AccessDenied"}
		}
		return s3test.Fault{}
	})
	if err := replace(); err == nil || !slices.Equal(server.Keys(), []string{side, "stale"}) || string(server.Get(side)) != "old" {
		t.Errorf("%v left %q", err, server.Keys())
	}
	server.Inject(nil)
	if err := replace(); err != nil || !slices.Equal(server.Keys(), []string{side, "kept"}) || string(server.Get("kept")) != "old" {
		t.Errorf("%v left %q", err, server.Keys())
	}
}

func TestErrorsAreClear(t *testing.T) {
	_, s := start(t)
	expect := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), s3test.SecretKey) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	second := func(_ any, err error) error { return err }
	ctx := t.Context()
	expect(second(s.Stat(ctx, "s3://nowhere/x")), "s3://nowhere/x: the bucket does not exist")
	expect(second(s.Open(ctx, "s3://nowhere/x")), "the bucket does not exist")
	expect(second(s.Glob(ctx, "s3://nowhere/*")), "the bucket does not exist")
	expect(put(ctx, s, "s3://nowhere/x", nil, 0), "the bucket does not exist")
	expect(second(s.Open(ctx, s3test.URL("x"))), "no such object")
	expect(second(s.Open(ctx, "s3:///x")), "s3://bucket/key")
	expect(second(s.Glob(ctx, "s3://*/x")), "whole bucket name")
	expect(second(s.Create(ctx, s3test.URL("x/"), 0)), "is a folder")
	expect(second(s.Create(ctx, s3test.URL("x"), 1<<62)), "too large")

	config := filepath.Join(t.TempDir(), "config")
	must.OK(t, os.WriteFile(config, []byte("[default]\ncredential_process = echo "+s3test.SecretKey+"\n"), 0o600))
	t.Setenv("AWS_CONFIG_FILE", config)
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	keyless := New(Options{})
	expect(second(keyless.Open(ctx, s3test.URL("x"))), "no usable AWS credentials")
	expect(second(keyless.Open(ctx, s3test.URL("x"))), "--no-sign-request")
	must.OK(t, keyless.Close())
}
