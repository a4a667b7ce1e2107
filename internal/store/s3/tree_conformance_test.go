package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/store"
)

func (p place) openTree(t *testing.T) store.Tree {
	tree := must.Get(p.open(t).OpenTree(t.Context(), p.path))
	t.Cleanup(func() { must.OK(t, tree.Close()) })
	return tree
}

func TestTreeParts(t *testing.T) {
	onBothStores(t, func(t *testing.T, p place) {
		large := string(noise()[:3<<20+17])
		p.putTree(files{"c/0": "0123456789", "empty": "", "large": large})
		tree := p.openTree(t)
		for _, c := range []struct {
			key            string
			offset, length int64
			want           string
		}{
			{"c/0", 0, -1, "0123456789"}, {"c/0", 2, 3, "234"}, {"c/0", 7, 100, "789"}, {"c/0", 7, -1, "789"},
			{"c/0", 4, 0, ""}, {"c/0", 10, 5, ""}, {"c/0", 50, -1, ""},
			{"c/0", -4, -1, "6789"}, {"c/0", -4, 2, "67"}, {"c/0", -40, -1, "0123456789"}, {"c/0", -40, 40, "0123456789"},
			{"empty", 0, -1, ""}, {"empty", -4, 4, ""},
			{"large", 0, -1, large}, {"large", 5, 2 << 20, large[5:][:2<<20]}, {"large", 70000, -1, large[70000:]},
			{"large", -2500000, -1, large[len(large)-2500000:]},
		} {
			part := store.Part{Key: c.key, Offset: c.offset, Length: c.length}
			for range 2 { // the second time, it has been announced
				if got := must.Get(readPart(tree, part)); got != c.want {
					t.Errorf("%v: got %d bytes, %.20q", part, len(got), got)
				}
				tree.Prefetch(part)
			}
		}
		part := must.Get(tree.Open(store.Part{Key: "c/0", Offset: 2, Length: 4}))
		buffer := make([]byte, 8)
		if n, err := part.ReadAt(buffer, 1); string(buffer[:n]) != "345" || err != io.EOF {
			t.Errorf("read %q beyond the part: %v", buffer[:n], err)
		}
		if n, err := part.ReadAt(buffer, 6); n != 0 || err != io.EOF {
			t.Errorf("read %d bytes after the part: %v", n, err)
		}
		p.putTree(files{"c/0": "another content"})
		later := must.Get(tree.Open(store.Part{Key: "c/0", Length: 1}))
		if later.Version() == part.Version() {
			t.Error("a change kept the version")
		}
		must.OK(t, errors.Join(part.Close(), later.Close()))
	})
}

func TestOnlyAMissingFileOfATreeIsMissing(t *testing.T) {
	onBothStores(t, func(t *testing.T, p place) {
		p.putTree(smallTree)
		p.put("secret", "outside")
		tree := p.openTree(t)
		for _, key := range []string{"x/c/0/2", "x/c/2/0", "y"} {
			tree.Prefetch(store.WholeFile(key))
			if _, err := readPart(tree, store.WholeFile(key)); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s: %v", key, err)
			}
		}
		expectFailure := func(key string) {
			if _, err := readPart(tree, store.WholeFile(key)); err == nil || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%q: %v", key, err)
			}
		}
		for _, key := range []string{"", "../secret", "/zarr.json", "x//zarr.json"} {
			expectFailure(key)
		}
		p.intercept(func() bool { return true })
		expectFailure("x/c/0/0")
		expectFailure("x/c/0/2")

		p.intercept(nil)
		ctx, cancel := context.WithCancelCause(t.Context())
		tree = must.Get(p.open(t).OpenTree(ctx, p.path))
		cancel(fs.ErrNotExist)
		expectFailure("x/c/0/0")
		must.OK(t, tree.Close())
	})
}

func TestTreeFolders(t *testing.T) {
	onBothStores(t, func(t *testing.T, p place) {
		p.putTree(smallTree)
		p.putTree(files{"x/c/2/0": "", ".tproc-labels/x": ""})
		tree := p.openTree(t)
		for folder, want := range map[string][]string{"": {"x"}, "x/c/": {"0", "1", "2", "10"}, "x/c/0/": nil, "y/": nil} {
			got, _, err := tree.List(folder)
			must.OK(t, err)
			if !slices.Equal(got, want) {
				t.Errorf("%q has %q", folder, got)
			}
		}
	})
}

// treeChanges are made to smallTree, all below the folder x.
var treeChanges = map[string]func(p place){
	"edited":  func(p place) { p.putTree(files{"x/c/0/0": "edited"}) },
	"added":   func(p place) { p.putTree(files{"x/c/5/0": ""}) },
	"removed": func(p place) { p.remove(treeName + "/x/c/0/1") },
	"moved": func(p place) {
		p.remove(treeName + "/x/c/0/1")
		p.putTree(files{"x/c/0/2": ""})
	},
}

func TestWatchedTreeShowsChanges(t *testing.T) {
	changes := maps.Clone(treeChanges)
	changes["same size"] = func(p place) { p.putTree(files{"zarr.json": "GROUP"}) }
	changes["appeared"] = func(p place) { p.putTree(files{".zattrs": ""}) }
	onBothStores(t, func(t *testing.T, p place) {
		for name, change := range changes {
			p.empty()
			p.putTree(smallTree)
			tree := p.openTree(t)
			must.OK(t, tree.Watch([]string{"x/", "y/"}, []string{"zarr.json", ".zattrs"}))
			if entry := tree.Entry(); entry.Size != 26 || entry.Version == "" {
				t.Errorf("the entry is %+v", entry)
			}
			p.putTree(files{"xx/c/0": "not watched"})
			must.OK(t, tree.Verify())
			change(p)
			if err := tree.Verify(); !errors.Is(err, store.ErrChanged) {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

func TestTreeIsWrittenAndReadByManyGoroutines(t *testing.T) {
	onBothStores(t, func(t *testing.T, p place) {
		want := files{"zarr.json": "array", "shard": string(noise()[:twoParts])}
		const count = 1100
		key := func(i int) string { return fmt.Sprintf("c/%d/%d/%d", i%3, i%7, i) }
		for i := range count {
			want[key(i)] = string(noise()[i : 2*i])
		}
		s := p.open(t)
		out := must.Get(s.CreateTree(t.Context(), p.path+"/"))
		must.OK(t, parallel.ForEach(t.Context(), count, 8, func(i int) error {
			content := []byte(want[key(i)])
			defer clear(content)
			return out.Put(key(i), content)
		}))
		file := must.Get(out.Create("shard"))
		must.Get(file.WriteAt(noise()[100:twoParts], 100))
		must.Get(file.WriteAt(noise()[:100], 0))
		must.OK(t, file.Close())
		if must.Get(s.ExistingTree(t.Context(), p.path)).Found {
			t.Error("the tree is there before its commit")
		}
		must.OK(t, publishTree(s, out, want))
		must.OK(t, s.Close())
		p.expectOnly(t, want)

		tree := p.openTree(t)
		must.OK(t, parallel.ForEach(t.Context(), count, 8, func(i int) error {
			tree.Prefetch(store.WholeFile(key(i + 50)))
			got, err := readPart(tree, store.WholeFile(key(i)))
			if err == nil && got != want[key(i)] {
				err = fmt.Errorf("%s is wrong", key(i))
			}
			return err
		}))
	})
}

func TestTreeLosesItsLabelAndIsNotReplaced(t *testing.T) {
	onBothStores(t, func(t *testing.T, p place) {
		s := p.open(t)
		for name, change := range treeChanges {
			p.empty()
			must.OK(t, writeTree(s, p.path, smallTree))
			if found := must.Get(s.ExistingTree(t.Context(), p.path)); !found.Found || found.IsDir || found.Label != "label" {
				t.Fatalf("found %+v", found)
			}
			change(p)
			changed := p.tree()
			if found := must.Get(s.ExistingTree(t.Context(), p.path)); !found.Found || found.Label != "" {
				t.Errorf("%s: found %+v", name, found)
			}
			if err := writeTree(s, p.path, files{"zarr.json": "new"}); err == nil || !maps.Equal(p.tree(), changed) {
				t.Errorf("%s: it was replaced: %v", name, err)
			}
		}
	})
}

func TestTreeReplacesNothingOfTheUser(t *testing.T) {
	onBothStores(t, func(t *testing.T, p place) {
		for _, key := range []string{treeName, treeName + "/notes", treeName + "/.git/config"} {
			p.empty()
			p.put(key, "mine")
			s := p.newStore()
			found := must.Get(s.ExistingTree(t.Context(), p.path))
			err := writeTree(s, p.path, smallTree)
			must.OK(t, s.Close())
			if !found.Found || err == nil || !maps.Equal(p.all(), files{key: "mine"}) {
				t.Errorf("%s: found %+v, and left %q: %v", key, found, p.all(), err)
			}
		}
	})
}

func TestUnpublishedTreeLeavesNothing(t *testing.T) {
	commitFails := func(t *testing.T, s treeStore, out store.PendingTree) {
		if publishTree(s, out, smallTree) == nil {
			t.Error("it was published")
		}
	}
	onBothStores(t, func(t *testing.T, p place) {
		for _, end := range []func(treeStore, store.PendingTree){
			func(_ treeStore, out store.PendingTree) { out.Discard() },
			func(treeStore, store.PendingTree) {},
			func(s treeStore, out store.PendingTree) {
				_ = out.Put("../outside", nil)
				commitFails(t, s, out)
			},
			func(s treeStore, out store.PendingTree) {
				_ = out.Put("x/c/0/0", []byte("twice"))
				commitFails(t, s, out)
			},
			func(s treeStore, out store.PendingTree) {
				file := must.Get(out.Create("unclosed"))
				commitFails(t, s, out)
				_ = file.Close()
			},
		} {
			s := p.newStore()
			out := must.Get(s.CreateTree(t.Context(), p.path))
			must.OK(t, putChunks(out, smallTree, 0, 1))
			end(s, out)
			must.OK(t, s.Close())
			if out.Put("late", nil) == nil {
				t.Error("a file was added after the end")
			}
			p.expectOnly(t, nil)
		}
	})
}

// faultAtEachStep makes each operation of run fail in turn. It then does the same with all the later operations
// failing too, which is what a kill leaves. Each time, smallTree must be whole or impossible to open, and another run
// must succeed.
func faultAtEachStep(t *testing.T, p place, prepare func(), run func(treeStore) error) {
	for _, killed := range []bool{false, true} {
		for step, reached := 0, true; reached; step++ {
			p.empty()
			prepare()
			count := 0
			p.intercept(func() bool {
				count++
				return count == step+1 || killed && count > step
			})
			s := p.newStore()
			err := run(s)
			_ = s.Close() // it may fail too
			p.intercept(nil)
			reached = count > step

			left := p.tree()
			whole := maps.Equal(left, smallTree)
			for key := range smallTree {
				_, arrayOpens := left["x/zarr.json"]
				_, rootOpens := left["zarr.json"]
				if _, ok := left[key]; !ok && (err == nil || rootOpens || arrayOpens && !isMetadata(key)) {
					t.Fatalf("step %d left %q: %v", step, left, err)
				}
			}
			s = p.newStore()
			if found := must.Get(s.ExistingTree(t.Context(), p.path)); found.Found != whole {
				t.Fatalf("step %d left %q, but found %+v", step, left, found)
			}
			if !whole {
				must.OK(t, run(s))
			}
			must.OK(t, s.Close())
			if !whole {
				p.expectOnly(t, smallTree)
			}
		}
	}
}

func TestTreeUnderFaults(t *testing.T) {
	onBothStores(t, func(t *testing.T, p place) {
		faultAtEachStep(t, p, func() {}, func(s treeStore) error { return writeTree(s, p.path, smallTree) })
	})
}

func (p place) writeShares(t *testing.T, shared store.SharedFile) []store.Share {
	shares := make([]store.Share, 2)
	must.OK(t, parallel.ForEach(t.Context(), 2, 2, func(shard int) (err error) {
		s := p.newStore()
		shares[shard], err = writeShare(s, shared, smallTree, shard)
		return errors.Join(err, s.Close())
	}))
	return shares
}

func TestSharesUnderFaults(t *testing.T) {
	onBothStores(t, func(t *testing.T, p place) {
		shared := store.SharedFile{Output: p.path, Key: "job"}
		var shares []store.Share
		prepare := func() { shares = p.writeShares(t, shared) }
		faultAtEachStep(t, p, prepare, func(s treeStore) (err error) {
			if shares[1], err = writeShare(s, shared, smallTree, 1); err != nil { // a shard may run twice
				return err
			}
			return joinShares(s, shared, smallTree, shares)
		})
	})
}

func TestSharesAreChecked(t *testing.T) {
	onBothStores(t, func(t *testing.T, p place) {
		shared := store.SharedFile{Output: p.path, Key: "job"}
		shares := p.writeShares(t, shared)
		if want := []store.Share{{Shard: 0, Files: 2, Bytes: 10}, {Shard: 1, Files: 2, Bytes: 6}}; !slices.Equal(shares, want) {
			t.Fatalf("kept %+v", shares)
		}
		s := p.open(t)
		has := func(shared store.SharedFile, share store.Share) bool {
			return must.Get(s.HasShare(t.Context(), shared, share))
		}
		if !has(shared, shares[1]) || has(shared, store.Share{Shard: 2}) || has(store.SharedFile{Output: p.path}, shares[1]) {
			t.Error("HasShare is wrong")
		}
		for key, content := range p.all() {
			if content == "fourth" {
				p.remove(key)
			}
		}
		if _, err := s.JoinShares(t.Context(), shared, shares); err == nil {
			t.Fatal("a file is missing, but the shares were joined")
		}
		shares[1] = must.Get(writeShare(s, shared, smallTree, 1))
		must.OK(t, joinShares(s, shared, smallTree, shares))
		must.OK(t, s.Close())
		p.expectOnly(t, smallTree)
	})
}
