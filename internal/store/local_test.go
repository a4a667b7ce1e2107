package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tproc/tproc/internal/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// files maps slash-separated paths to their content.
type files map[string]string

func (f files) writeTo(t testing.TB, dir string) string {
	t.Helper()
	for name, content := range f {
		path := filepath.Join(dir, name)
		must.OK(t, os.MkdirAll(filepath.Dir(path), 0o777))
		must.OK(t, os.WriteFile(path, []byte(content), 0o666))
	}
	return dir
}

func filesIn(t testing.TB, dir string) files {
	t.Helper()
	found := files{}
	must.OK(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			found[filepath.ToSlash(must.Get(filepath.Rel(dir, path)))] = string(must.Get(os.ReadFile(path)))
		}
		return err
	}))
	return found
}

func expectFiles(t testing.TB, dir string, want files) {
	t.Helper()
	if got := filesIn(t, dir); !maps.Equal(got, want) {
		t.Fatalf("found %q, want %q", got, want)
	}
}

func stage(l *Local, path, content string) (Pending, error) {
	out, err := l.Create(context.Background(), path, int64(len(content)))
	if err == nil {
		_, err = io.WriteString(out, content)
	}
	return out, err
}

func commitAndWait(l *Local, steps ...Step) error {
	done := make(chan error, 1)
	l.Commit(context.Background(), steps, func(err error) { done <- err })
	return <-done
}

func withAndWithoutSync(t *testing.T, test func(t *testing.T, sync bool)) {
	for _, sync := range []bool{false, true} {
		t.Run(fmt.Sprint("sync=", sync), func(t *testing.T) { test(t, sync) })
	}
}

func TestOutputAppearsOnlyWhenCommitted(t *testing.T) {
	withAndWithoutSync(t, func(t *testing.T, sync bool) {
		dir := t.TempDir()
		path := filepath.Join(dir, "a", "b", "x")
		l := NewLocal(LocalOptions{Sync: sync})
		out := must.Get(l.Create(t.Context(), path, 100))
		must.Get(out.WriteAt([]byte("def"), 3))
		must.Get(out.Write([]byte("abc")))
		if _, err := l.Stat(t.Context(), path); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("before the commit: %v", err)
		}
		must.OK(t, commitAndWait(l, Step{Publish: out}))
		out.Discard()
		if err := commitAndWait(l, Step{Publish: out}); !errors.Is(err, errNotPending) {
			t.Errorf("second commit: %v", err)
		}
		must.OK(t, l.Close())
		expectFiles(t, dir, files{"a/b/x": "abcdef"})
	})
}

func TestFailedRunLeavesNoFolders(t *testing.T) {
	dir := t.TempDir()
	l := NewLocal(LocalOptions{})
	must.Get(stage(l, filepath.Join(dir, "a", "b", "x"), "never committed"))
	out := must.Get(stage(l, filepath.Join(dir, "c", "y"), "cancelled"))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	l.Commit(ctx, []Step{{Publish: out}}, func(err error) {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("commit: %v", err)
		}
	})
	must.OK(t, l.Close())
	if left := must.Get(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

var (
	beforeRewrite = files{"in": "new", "codes": "old", "side": "old side", "side.old": "older", "stale": "stale"}
	afterRewrite  = files{"in": "new", "codes": "new", "side": "new side", "side.old": "old side", "sub/extra": "extra"}
)

// rewrite turns beforeRewrite into afterRewrite with every kind of step.
func rewrite(dir string, options LocalOptions) (err error) {
	l := NewLocal(options)
	defer func() { err = errors.Join(err, l.Close()) }()
	at := func(name string) string { return filepath.Join(dir, name) }
	in, err := l.Open(context.Background(), at("in"))
	if err != nil {
		return err
	}
	content, err := io.ReadAll(io.NewSectionReader(in, 0, 3))
	if err := errors.Join(err, in.Close()); err != nil {
		return err
	}
	codes, err1 := stage(l, at("codes"), string(content))
	side, err2 := stage(l, at("side"), "new side")
	extra, err3 := stage(l, at("sub/extra"), "extra")
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	return commitAndWait(l, Step{Path: at("side"), RenameTo: at("side.old")}, Step{Publish: side}, Step{Path: at("stale")},
		Step{Path: at("missing")}, Step{Path: at("missing"), RenameTo: at("in")}, Step{Publish: codes}, Step{Publish: extra})
}

func TestEveryFaultLeavesAllOrNothing(t *testing.T) {
	withAndWithoutSync(t, func(t *testing.T, sync bool) {
		injected := errors.New("injected")
		seen := map[string]bool{}
		for n := int64(1); ; n++ {
			dir := beforeRewrite.writeTo(t, t.TempDir())
			var calls atomic.Int64
			err := rewrite(dir, LocalOptions{Sync: sync, Fault: func(op, _ string) error {
				if calls.Add(1) != n {
					return nil
				}
				seen[op] = true
				return injected
			}})
			switch {
			case err == nil:
				expectFiles(t, dir, afterRewrite)
			case !errors.Is(err, injected) || strings.Contains(err.Error(), temporaryPrefix) || !strings.Contains(err.Error(), dir):
				t.Fatalf("fault %d: %v", n, err)
			default:
				expectFiles(t, dir, beforeRewrite)
			}
			if calls.Load() < n {
				must.OK(t, err)
				break
			}
		}
		for _, op := range []string{"open", "read", "write", "allocate", "rename", "remove"} {
			if !seen[op] || seen["sync"] != sync {
				t.Errorf("only failed %v", seen)
			}
		}
	})
}

func TestEachStepIsDurableBeforeTheNext(t *testing.T) {
	dir := files{"gone": ""}.writeTo(t, t.TempDir())
	var log []string
	l := NewLocal(LocalOptions{Sync: true, Fault: func(op, path string) error {
		if op == "sync" || op == "rename" || op == "remove" {
			log = append(log, op+" "+filepath.ToSlash(must.Get(filepath.Rel(dir, path))))
		}
		return nil
	}})
	out := must.Get(stage(l, filepath.Join(dir, "new", "x"), "x"))
	must.OK(t, commitAndWait(l, Step{Path: filepath.Join(dir, "gone")}, Step{Publish: out}))
	must.OK(t, l.Close())
	want := []string{"sync new/x", "remove gone", "sync .", "rename new/x", "sync new", "sync .", "remove gone"}
	if !slices.Equal(log, want) {
		t.Errorf("got %q, want %q", log, want)
	}
}

func TestFailedWriteIsNeverPublished(t *testing.T) {
	dir, injected := t.TempDir(), errors.New("injected")
	l := NewLocal(LocalOptions{Fault: func(op, _ string) error { return map[string]error{"write": injected}[op] }})
	out, _ := stage(l, filepath.Join(dir, "x"), "x")
	if err := commitAndWait(l, Step{Publish: out}); !errors.Is(err, injected) {
		t.Errorf("commit: %v", err)
	}
	must.OK(t, l.Close())
	expectFiles(t, dir, files{})
}

func TestCommitsShareTheirWaits(t *testing.T) {
	const count = 100
	dir, want := t.TempDir(), files{}
	var folderSyncs, finished atomic.Int64
	allQueued := make(chan struct{})
	l := NewLocal(LocalOptions{Sync: true, Fault: func(op, path string) error {
		if op == "sync" {
			<-allQueued
			if filepath.Clean(path) == dir {
				folderSyncs.Add(1)
			}
		}
		return nil
	}})
	for i := range count {
		name := fmt.Sprint(i)
		want[name] = name
		l.Commit(t.Context(), []Step{{Publish: must.Get(stage(l, filepath.Join(dir, name), name))}}, func(err error) {
			if err == nil {
				finished.Add(1)
			}
		})
	}
	close(allQueued)
	must.OK(t, l.Close())
	if finished.Load() != count || folderSyncs.Load() > 4 {
		t.Errorf("%d commits finished with %d syncs of the folder", finished.Load(), folderSyncs.Load())
	}
	expectFiles(t, dir, want)
}

func TestChangedInputIsAnError(t *testing.T) {
	changes := map[string]func(path string) error{
		"shrunk":  func(path string) error { return os.Truncate(path, 2) },
		"removed": os.Remove,
		"touched": func(path string) error { return os.Chtimes(path, time.Time{}, time.Unix(1, 0)) },
		"replaced": func(path string) error {
			return errors.Join(os.WriteFile(path+"2", []byte("654321"), 0o666), os.Rename(path+"2", path))
		},
	}
	for name, change := range changes {
		path := filepath.Join(files{"x": "123456"}.writeTo(t, t.TempDir()), "x")
		l := NewLocal(LocalOptions{})
		in := must.Get(l.Open(t.Context(), path))
		p := make([]byte, 4)
		if n, err := in.ReadAt(p, 4); string(p[:n]) != "56" || err != io.EOF {
			t.Errorf("read past the end: %q, %v", p[:n], err)
		}
		must.OK(t, in.Verify())
		if name != "shrunk" {
			l.descriptors.closeIdle()
		}
		must.OK(t, change(path))
		if _, err := in.ReadAt(p, 0); !errors.Is(err, ErrChanged) || !errors.Is(in.Verify(), ErrChanged) {
			t.Errorf("%s: read gave %v and Verify %v", name, err, in.Verify())
		}
		must.OK(t, errors.Join(in.Close(), l.Close()))
	}
}

func TestSharedOutputOutlivesItsWriters(t *testing.T) {
	dir := files{"x": "old"}.writeTo(t, t.TempDir())
	path := filepath.Join(dir, "x")
	var writers sync.WaitGroup
	for i := range 4 {
		writers.Go(func() {
			l := NewLocal(LocalOptions{Sync: true})
			writer := must.Get(l.OpenShared(t.Context(), SharedFile{path, "plan"}, 8))
			must.Get(writer.WriteAt(bytes.Repeat([]byte{'a' + byte(i)}, 2), int64(2*i)))
			if err := errors.Join(writer.Keep(), l.Close()); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()

	l := NewLocal(LocalOptions{})
	must.Get(l.OpenShared(t.Context(), SharedFile{path, "plan"}, 8)).Discard()
	must.Get(l.OpenShared(t.Context(), SharedFile{path, "another plan"}, 8)).Discard()
	shared := SharedFile{path, "plan"}
	if commitAndWait(l, Step{Publish: must.Get(l.CreateFrom(t.Context(), path, shared))}, Step{Path: dir}) == nil ||
		filesIn(t, dir)["x"] != "old" {
		t.Fatal("a failed commit was not undone")
	}
	for range 2 {
		out := must.Get(l.CreateFrom(t.Context(), path, shared))
		out.SetLabel("word")
		must.OK(t, commitAndWait(l, Step{Publish: out}))
	}
	must.OK(t, l.DropShared([]string{path}))
	must.OK(t, l.Close())
	expectFiles(t, dir, files{"x": "aabbccdd"})
}

func TestASharedFileThatWasPublishedAndEditedIsNotUsedAgain(t *testing.T) {
	shared := SharedFile{filepath.Join(t.TempDir(), "x"), "plan"}
	l := NewLocal(LocalOptions{})
	must.OK(t, must.Get(l.OpenShared(t.Context(), shared, 8)).Keep())
	out := must.Get(l.CreateFrom(t.Context(), shared.Output, shared))
	out.SetLabel("word")
	must.OK(t, commitAndWait(l, Step{Publish: out}))
	must.OK(t, l.ReadShared(t.Context(), shared, make([]byte, 8), 0))
	must.OK(t, os.WriteFile(shared.Output, []byte("the user's"), 0o666))
	if err := l.ReadShared(t.Context(), shared, make([]byte, 8), 0); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
	must.OK(t, l.Close())
}

func TestAFileKeepsItsLabelFileIfItIsNotReplaced(t *testing.T) {
	path, broken := filepath.Join(t.TempDir(), "x"), false
	l := NewLocal(LocalOptions{Fault: func(op, _ string) error {
		if broken && op == "rename" {
			return errors.New("broken")
		}
		return nil
	}})
	l.setAttribute = func(*os.File, string) error { return errors.ErrUnsupported }
	for _, label := range []string{"first", "second", "never"} {
		out := must.Get(stage(l, path, label))
		out.SetLabel(label)
		broken = label == "never"
		if err := commitAndWait(l, Step{Publish: out}); (err != nil) != broken {
			t.Fatal(err)
		}
	}
	if got := must.Get(l.Existing(t.Context(), path)).Label; got != "second" {
		t.Errorf("the label is %q", got)
	}
	must.OK(t, l.Close())
}

func TestLabelLastsUntilTheFileChanges(t *testing.T) {
	for _, refused := range []bool{false, true} {
		dir := t.TempDir()
		spare, path := filepath.Join(dir, "spare"), filepath.Join(dir, "x")
		l := NewLocal(LocalOptions{Sync: true})
		if refused {
			l.setAttribute = func(*os.File, string) error { return errors.ErrUnsupported }
		}
		out := must.Get(l.Create(t.Context(), spare, 100))
		out.SetLabel("word")
		must.Get(out.Write([]byte("data")))
		must.OK(t, commitAndWait(l, Step{Publish: out}, Step{Path: spare, RenameTo: path}))
		if got := must.Get(l.Existing(t.Context(), path)).Label; got != "word" {
			t.Errorf("refused %v: label %q", refused, got)
		}
		if found := must.Get(l.Glob(t.Context(), EscapePattern(dir)+"/.*/*")); len(found) > 0 {
			t.Errorf("a glob finds %q", found)
		}
		must.OK(t, os.Chtimes(path, time.Time{}, time.Now().Add(time.Second)))
		if got := must.Get(l.Existing(t.Context(), path)).Label + must.Get(l.Existing(t.Context(), spare)).Label; got != "" {
			t.Errorf("refused %v: a changed or missing file has label %q", refused, got)
		}
		must.OK(t, l.Close())
	}
}

func TestLeftoversOfOtherMachinesGoOnlyWhenOld(t *testing.T) {
	kept := files{".tproc-other-live.lock": "", ".tproc-other-live.1.tmp": "", ".tproc-notes": ""}
	dir := kept.writeTo(t, t.TempDir())
	files{".tproc-other-dead.lock": "", ".tproc-other-dead.1.tmp": "", ".tproc-other-gone.1.tmp": ""}.writeTo(t, dir)
	must.OK(t, os.Chtimes(filepath.Join(dir, ".tproc-other-dead.lock"), time.Time{}, time.Now().Add(-2*abandonedAfter)))
	l := NewLocal(LocalOptions{})
	must.Get(stage(l, filepath.Join(dir, "x"), "x"))
	must.OK(t, l.Close())
	expectFiles(t, dir, kept)

	kept[".tproc-1234.shared"], kept[".tproc-other-gone.1.tmp"] = "", ""
	ClearAbandoned(kept.writeTo(t, dir) + "/")
	expectFiles(t, dir, kept)
}

func TestGlob(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a[1]{b}")
	files{
		"10.npy": "", "2.npy": "", "x.txt": "", ".h.npy": "", ".tproc-a-b.1.tmp": "",
		"d/1.npy": "", "d.npy/3.npy": "", ".git/4.npy": "",
	}.writeTo(t, dir)
	for pattern, want := range map[string]string{
		"*.npy":       "2.npy 10.npy",
		"**/*.npy":    "2.npy 10.npy d.npy/3.npy d/1.npy",
		"**":          "2.npy 10.npy d.npy/3.npy d/1.npy x.txt",
		".*":          ".h.npy",
		".git/*":      ".git/4.npy",
		"{2,?,x}.*":   "2.npy x.txt",
		"*/1.npy":     "d/1.npy",
		"2.npy":       "2.npy",
		"missing/*":   "",
		"missing.npy": "",
	} {
		var got []string
		for _, match := range must.Get(NewLocal(LocalOptions{}).Glob(t.Context(), EscapePattern(dir)+"/"+pattern)) {
			got = append(got, filepath.ToSlash(must.Get(filepath.Rel(dir, match))))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s matched %q, want %q", pattern, got, want)
		}
	}
	if _, err := NewLocal(LocalOptions{}).Glob(t.Context(), "[a"); err == nil {
		t.Error("took a bad pattern")
	}
}
