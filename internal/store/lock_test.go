package store

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tproc/tproc/internal/must"
)

func named(paths ...string) (names []LockName) {
	for _, path := range paths {
		names = append(names, LockName{Name: path, Output: path})
	}
	return names
}

// tryLock gives the path that a new run has to wait for, or "" if it gets the lock.
func tryLock(t *testing.T, paths ...string) (taken string, err error) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	l := NewLocal(LocalOptions{})
	err = l.Lock(ctx, named(paths...), func(path string) {
		taken = path
		cancel()
	})
	must.OK(t, l.Close())
	if taken != "" {
		return taken, nil
	}
	return "", err
}

func age(t *testing.T, pattern string, by time.Duration) {
	for _, path := range must.Get(filepath.Glob(pattern)) {
		must.OK(t, os.Chtimes(path, time.Time{}, time.Now().Add(-by)))
	}
}

func TestALockHoldsItsPathsUntilClose(t *testing.T) {
	dir := t.TempDir()
	holder := NewLocal(LocalOptions{})
	must.OK(t, holder.Lock(t.Context(), named(dir+"/a", dir+"/sub/b"), nil))
	for path, held := range map[string]bool{"/a": true, "/sub/../sub/b": true, "/b": false, "/sub/a": false} {
		if taken := must.Get(tryLock(t, dir+"/c", dir+path)); (taken == dir+path) != held {
			t.Errorf("for %s, a run waits for %q", path, taken)
		}
	}
	age(t, dir+"/.tproc-*.lock", 2*LockExpiry)
	if _, err := tryLock(t, dir+"/a"); !errors.Is(err, errSuspended) {
		t.Errorf("beside a suspended run: %v", err)
	}
	must.OK(t, holder.Close())
	if taken := must.Get(tryLock(t, dir+"/a")); taken != "" {
		t.Errorf("a run waits for %q", taken)
	}
	expectFiles(t, dir, files{})
}

func TestTheLockOfADeadRunIsTaken(t *testing.T) {
	list := NewLockList(named("a"))
	for _, c := range []struct {
		host string
		age  time.Duration
		held bool
	}{{thisHost(), 0, false}, {"other", 0, true}, {"other", 2 * LockExpiry, false}} {
		run := temporaryPrefix + c.host + "-run"
		dir := files{run + markerSuffix: "", run + lockSuffix: string(list.Bytes())}.writeTo(t, t.TempDir())
		age(t, dir+"/.*.lock", c.age)
		if taken := must.Get(tryLock(t, dir+"/a")); (taken != "") != c.held {
			t.Errorf("%+v: a run waits for %q", c, taken)
		}
	}
}

func TestARunThatStoodStillPublishesOnlyIfItKeptItsLock(t *testing.T) {
	for _, taken := range []bool{false, true} {
		dir := files{"a": "the other run's"}.writeTo(t, t.TempDir())
		l := NewLocal(LocalOptions{})
		must.OK(t, l.Lock(t.Context(), named(dir+"/a"), nil))
		out := must.Get(stage(l, dir+"/a", "this run's"))
		l.lock.Load().renewed = time.Now().Add(-2 * LockExpiry)
		want, wantErr := files{"a": "this run's"}, error(nil)
		for name := range filesIn(t, dir) {
			if taken && strings.HasSuffix(name, lockSuffix) {
				must.OK(t, os.Remove(filepath.Join(dir, name)))
				want, wantErr = files{"a": "the other run's"}, ErrLockLost
			}
		}
		if err := commitAndWait(l, Step{Publish: out}); !errors.Is(err, wantErr) {
			t.Errorf("taken %t: %v", taken, err)
		}
		must.OK(t, l.Close())
		expectFiles(t, dir, want)
	}
}
