package s3

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3/s3test"
)

func named(keys ...string) (names []store.LockName) {
	for _, key := range keys {
		names = append(names, store.LockName{Name: s3test.URL(key), Output: key})
	}
	return names
}

// mustWait reports whether a new run has to wait for the lock on some keys.
func mustWait(t *testing.T, keys ...string) (waits bool) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s := New(Options{})
	err := s.Lock(ctx, named(keys...), func(string) {
		waits = true
		cancel()
	})
	if !waits {
		must.OK(t, err)
	}
	must.OK(t, s.Close())
	return waits
}

func TestALockIsSeenFromFoldersAboveAndBelow(t *testing.T) {
	server := s3test.Start(t)
	holder := New(Options{})
	must.OK(t, holder.Lock(t.Context(), named("out/a", "out/sub/b"), nil))
	if !mustWait(t, "out/sub/b") || !mustWait(t, "other/c", "out/a") || mustWait(t, "out/b", "out/sub/a") {
		t.Error("a run waits for the wrong keys")
	}
	must.OK(t, holder.Close())
	if keys := server.Keys(); mustWait(t, "out/a") || len(keys) > 0 {
		t.Errorf("the lock is still held, by %q", keys)
	}
}

func TestALockNeedsNoRightsToDeleteOrAboveItsFolder(t *testing.T) {
	server := s3test.Start(t)
	server.Inject(func(r *http.Request) (fault s3test.Fault) {
		if r.Method == http.MethodDelete || strings.HasPrefix(r.URL.Query().Get("prefix"), lockPrefix) {
			fault = s3test.Fault{Status: http.StatusForbidden, Code: "AccessDenied"}
		}
		return fault
	})
	for range 2 {
		if mustWait(t, "out/a") {
			t.Error("a lock that was given up is still held")
		}
	}
}

func TestAnExpiredLockIsTakenAndItsRunCanTell(t *testing.T) {
	server := s3test.Start(t)
	list := store.NewLockList(named("a"))
	s := New(Options{})
	locks := make([]*lockObject, 2)
	for i, name := range []string{"suspended", "new"} {
		locks[i] = &lockObject{location: must.Get(s.locateObject(t.Context(), s3test.URL(lockPrefix+name))), outputs: list}
	}
	must.OK(t, locks[0].Renew(t.Context()))
	if taken := must.Get(locks[1].judge(t.Context(), locks[0].key, store.LockExpiry/2)); taken != "a" ||
		!must.Get(locks[0].Intact(t.Context())) {
		t.Errorf("a fresh lock holds %q", taken)
	}
	if taken := must.Get(locks[1].judge(t.Context(), locks[0].key, 2*store.LockExpiry)); taken != "" ||
		must.Get(locks[0].Intact(t.Context())) {
		t.Errorf("an expired lock holds %q, among %q", taken, server.Keys())
	}
	must.OK(t, s.Close())
}
