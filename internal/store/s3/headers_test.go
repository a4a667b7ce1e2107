package s3

import (
	"net/http"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3/s3test"
)

// useEveryRequest makes each kind of request that a Store has, below a folder.
func useEveryRequest(t *testing.T, s *Store, folder string) {
	t.Helper()
	ctx := t.Context()
	must.OK(t, put(ctx, s, folder+"small", []byte("abc"), 3))
	must.OK(t, put(ctx, s, folder+"large", noise()[:twoParts], -1))
	must.OK(t, commitAndWait(ctx, s, store.Step{Path: folder + "small", RenameTo: folder + "moved"}))
	if got := must.Get(get(ctx, s, folder+"moved")); string(got) != "abc" {
		t.Errorf("read %q", got)
	}
	if got := must.Get(s.Glob(ctx, folder+"*")); len(got) != 2 {
		t.Errorf("listed %q", got)
	}
	aborted := must.Get(s.Create(ctx, folder+"aborted", -1))
	must.Get(aborted.Write(noise()[:twoParts]))
	aborted.Discard()
}

// The server refuses a signed Accept-Encoding, and x-id.
func TestEveryAttemptAsksForIdentityUnsigned(t *testing.T) {
	server, s := start(t)
	tried := map[string]bool{}
	server.Inject(func(r *http.Request) s3test.Fault {
		if got := r.Header.Get("Accept-Encoding"); got != "identity" {
			t.Errorf("%s %s accepts %q", r.Method, r.URL, got)
		}
		request := r.Header.Get("Amz-Sdk-Invocation-Id")
		if tried[request] {
			return s3test.Fault{}
		}
		tried[request] = true
		return s3test.Fault{Status: 503, Code: "SlowDown"}
	})
	useEveryRequest(t, s, s3test.URL(""))
}
