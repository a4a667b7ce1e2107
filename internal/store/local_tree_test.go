//go:build unix

package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/tproc/tproc/internal/must"
)

var (
	oldTree = files{"zarr.json": "old", "c/0": "old 0", "c/1": "old 1"}
	newTree = files{"zarr.json": "new", "c/0": "new 0", "d/e/2": "new 2"}
)

func putAll(w TreeWriter, tree files) {
	for key, content := range tree {
		_ = w.Put(key, []byte(content)) // a failure must show in the commit
	}
}

func stageTree(l *Local, path string, tree files) (PendingTree, error) {
	out, err := l.CreateTree(context.Background(), path)
	if err == nil {
		out.SetLabel(tree["zarr.json"])
		putAll(out, tree)
	}
	return out, err
}

func writeTree(l *Local, path string, tree files) error {
	out, err := stageTree(l, path, tree)
	if err == nil {
		err = commitAndWait(l, Step{Publish: out})
	}
	return errors.Join(err, l.Close())
}

func namesIn(dir string) (names []string) {
	for _, entry := range must.Get(os.ReadDir(dir)) {
		names = append(names, entry.Name())
	}
	return names
}

// plainLocal acts as on a file system that has no exchange and no extended attributes.
func plainLocal(options LocalOptions) *Local {
	l := NewLocal(options)
	l.swap = func(_, _ string) error { return errors.ErrUnsupported }
	l.setAttribute = func(*os.File, string) error { return errors.ErrUnsupported }
	return l
}

func TestUnreachableFileOfATreeIsNotMissing(t *testing.T) {
	dir := files{"a/c/0": "0", "a/file": "", "elsewhere/0": "linked"}.writeTo(t, t.TempDir())
	path := filepath.Join(dir, "a")
	for link, to := range map[string]string{"c/1": "nothing", "c/up": "..", "d": "../nothing", "e": "../elsewhere"} {
		must.OK(t, os.Symlink(to, filepath.Join(path, link)))
	}
	must.OK(t, syscall.Mkfifo(filepath.Join(path, "fifo"), 0o666))
	l := NewLocal(LocalOptions{})
	tree := must.Get(l.OpenTree(t.Context(), path))
	expect := func(key string, want error) {
		t.Helper()
		if _, err := tree.Open(WholeFile(key)); !errors.Is(err, want) || want != fs.ErrNotExist && isMissing(err) {
			t.Errorf("%s: %v", key, err)
		}
	}
	expect("c/1", errBrokenLink)
	expect("d/0/0", errBrokenLink)
	expect("c", errIsFolder)
	expect("fifo", errNotRegular)
	expect("file/0", syscall.ENOTDIR)
	expect("e/1", fs.ErrNotExist)
	if _, _, err := tree.List(""); !errors.Is(err, errBrokenLink) {
		t.Errorf("listed a broken link: %v", err)
	}

	must.OK(t, tree.Watch([]string{""}, nil))
	must.OK(t, tree.Verify())
	files{"elsewhere/0": "changed"}.writeTo(t, dir)
	if err := tree.Verify(); !errors.Is(err, ErrChanged) {
		t.Errorf("a change behind a link gave %v", err)
	}

	must.OK(t, os.RemoveAll(path))
	expect("c/0", ErrChanged)
	must.OK(t, errors.Join(tree.Close(), l.Close()))
}

func TestOpenPartsShareFewDescriptors(t *testing.T) {
	l := NewLocal(LocalOptions{})
	tree := must.Get(l.OpenTree(t.Context(), oldTree.writeTo(t, t.TempDir())))
	var parts []OpenPart
	for range 3 * maxDescriptors {
		parts = append(parts, must.Get(tree.Open(Part{Key: "c/1", Offset: -1, Length: 1})))
	}
	if l.descriptors.open > maxDescriptors {
		t.Errorf("%d descriptors are open", l.descriptors.open)
	}
	for _, part := range parts {
		var got [1]byte
		must.Get(part.ReadAt(got[:], 0))
		if got[0] != '1' {
			t.Errorf("read %q", got)
		}
		must.OK(t, part.Close())
	}
	must.OK(t, errors.Join(tree.Close(), l.Close()))
}

// The tree is replaced together with a file. What lies at its path before each operation is what a kill would leave.
func TestReplacingATreeUnderFaults(t *testing.T) {
	for name, newLocal := range map[string]func(LocalOptions) *Local{"usual": NewLocal, "plain": plainLocal} {
		t.Run(name, func(t *testing.T) {
			for step, reached := 0, true; reached; step++ {
				reached = replaceTreeWithFault(t, newLocal, step)
			}
		})
	}
}

func replaceTreeWithFault(t *testing.T, newLocal func(LocalOptions) *Local, step int) (reached bool) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a")
	must.OK(t, writeTree(newLocal(LocalOptions{}), path, oldTree))
	var mu sync.Mutex
	count := 0
	l := newLocal(LocalOptions{Sync: true, Fault: func(op, _ string) error {
		mu.Lock()
		defer mu.Unlock()
		if _, err := os.Stat(path); err == nil {
			if now := filesIn(t, path); !maps.Equal(now, oldTree) && !maps.Equal(now, newTree) {
				t.Errorf("before %s there is %q", op, now)
			}
		}
		count++
		if count == step+1 {
			return syscall.EIO
		}
		return nil
	}})
	tree, errTree := stageTree(l, path, newTree)
	file, errFile := stage(l, filepath.Join(dir, "file"), "new")
	err := errors.Join(errTree, errFile)
	if err == nil {
		err = commitAndWait(l, Step{Publish: tree}, Step{Publish: file})
	}
	must.OK(t, l.Close())
	want, names := newTree, []string{"a", "file"}
	if err != nil {
		want, names = oldTree, []string{"a"}
	}
	expectFiles(t, path, want)
	if got := slices.DeleteFunc(namesIn(dir), func(name string) bool { return name == LabelFolder }); !slices.Equal(got, names) {
		t.Errorf("step %d left %q", step, got)
	}
	if found := must.Get(NewLocal(LocalOptions{}).ExistingTree(t.Context(), path)); found.Label != want["zarr.json"] {
		t.Errorf("step %d left %+v", step, found)
	}
	return count > step
}

func TestTreeKeepsWhatAppearedDuringTheRun(t *testing.T) {
	for _, before := range []files{nil, oldTree} {
		path := filepath.Join(t.TempDir(), "a")
		if before != nil {
			must.OK(t, writeTree(NewLocal(LocalOptions{}), path, before))
		}
		l := NewLocal(LocalOptions{})
		out := must.Get(stageTree(l, path, newTree))
		want := filesIn(t, files{"notes": "mine"}.writeTo(t, path))
		if err := commitAndWait(l, Step{Publish: out}); !errors.Is(err, ErrForeignTree) {
			t.Errorf("got %v", err)
		}
		must.OK(t, l.Close())
		expectFiles(t, path, want)
	}
}

func TestTreeTakesThePlaceOfAnEmptyFolder(t *testing.T) {
	dir := t.TempDir()
	path, link := filepath.Join(dir, "a"), filepath.Join(dir, "link")
	must.OK(t, os.Mkdir(path, 0o777))
	must.OK(t, os.Chmod(path, 0o750|fs.ModeSetgid))
	mode := must.Get(os.Stat(path)).Mode()
	must.OK(t, os.Symlink("a/", link))
	if err := writeTree(NewLocal(LocalOptions{}), link, oldTree); !errors.Is(err, ErrForeignTree) {
		t.Errorf("a link that was not named gave %v", err)
	}
	must.OK(t, writeTree(NewLocal(LocalOptions{WriteThrough: link + "/"}), link, oldTree))
	if now := must.Get(os.Stat(path)).Mode(); now != mode {
		t.Errorf("the mode %v became %v", mode, now)
	}

	l := NewLocal(LocalOptions{})
	if err := commitAndWait(l, Step{Publish: must.Get(stageTree(l, path, newTree)), NoReplace: true}); !errors.Is(err, fs.ErrExist) {
		t.Errorf("NoReplace gave %v", err)
	}
	must.OK(t, os.Chmod(path, 0o555))
	if err := writeTree(l, path, newTree); !errors.Is(err, ErrWriteProtected) {
		t.Errorf("a protected tree gave %v", err)
	}
	must.OK(t, os.Chmod(path, 0o755))
	expectFiles(t, path, oldTree)
}

func TestTreeOfADeadRunIsRemoved(t *testing.T) {
	dir := t.TempDir()
	live := NewLocal(LocalOptions{})
	out := must.Get(stageTree(live, filepath.Join(dir, "b"), oldTree))
	oldTree.writeTo(t, filepath.Join(dir, temporaryPrefix+thisHost()+"-dead-1.2"+treeSuffix))
	must.OK(t, writeTree(NewLocal(LocalOptions{}), filepath.Join(dir, "a"), newTree))
	must.OK(t, commitAndWait(live, Step{Publish: out}))
	must.OK(t, live.Close())
	if names := namesIn(dir); !slices.Equal(names, []string{"a", "b"}) {
		t.Errorf("left %q", names)
	}
}

func TestTreeThatLostAFileIsNotPublished(t *testing.T) {
	dir := t.TempDir()
	l := NewLocal(LocalOptions{})
	out := must.Get(stageTree(l, filepath.Join(dir, "a"), newTree))
	must.OK(t, os.Remove(filepath.Join(out.(*treeOutput).staging, "c/0")))
	if commitAndWait(l, Step{Publish: out}) == nil {
		t.Error("it was published")
	}
	must.OK(t, l.Close())
	expectFiles(t, dir, files{})
}

func TestShareIsLostWhenItsOutputIsEdited(t *testing.T) {
	shared := SharedFile{Output: filepath.Join(t.TempDir(), "a"), Key: "job"}
	l := NewLocal(LocalOptions{})
	w := must.Get(l.CreateShare(t.Context(), shared, 0))
	putAll(w, newTree)
	share := must.Get(w.Keep())
	must.OK(t, commitAndWait(l, Step{Publish: must.Get(l.JoinShares(t.Context(), shared, []Share{share}))}))
	if !must.Get(l.HasShare(t.Context(), shared, share)) {
		t.Error("the share did not outlast the commit")
	}
	awaitNextTick(must.Get(stateOfPath(filepath.Join(shared.Output, "c/0"))))
	files{"c/0": "NEW 0"}.writeTo(t, shared.Output)
	if must.Get(l.HasShare(t.Context(), shared, share)) {
		t.Error("an edited share still counts")
	}
	must.OK(t, l.Close())
}

// BenchmarkTree takes the number of files from -benchtime, as in -benchtime 100000x.
func BenchmarkTree(b *testing.B) {
	for _, size := range []int{1 << 10, 4 << 20} {
		content := make([]byte, size)
		key := func(i int) string { return fmt.Sprintf("c/%d/%d", i/1000, i%1000) }
		write := func(b *testing.B, path string) {
			l := NewLocal(LocalOptions{Sync: true})
			out := must.Get(l.CreateTree(b.Context(), path))
			for i := range b.N {
				must.OK(b, out.Put(key(i), content))
			}
			must.OK(b, errors.Join(commitAndWait(l, Step{Publish: out}), l.Close()))
		}
		b.Run(fmt.Sprint("write/", size), func(b *testing.B) {
			b.SetBytes(int64(size))
			write(b, filepath.Join(b.TempDir(), "a"))
		})
		b.Run(fmt.Sprint("read/", size), func(b *testing.B) {
			b.SetBytes(int64(size))
			path := filepath.Join(b.TempDir(), "a")
			write(b, path)
			b.ResetTimer()
			tree := must.Get(NewLocal(LocalOptions{}).OpenTree(b.Context(), path))
			must.OK(b, tree.Watch([]string{""}, nil))
			for i := range b.N {
				part := must.Get(tree.Open(WholeFile(key(i))))
				must.Get(part.ReadAt(content, 0))
				must.OK(b, part.Close())
			}
			must.OK(b, errors.Join(tree.Verify(), tree.Close()))
		})
	}
}
