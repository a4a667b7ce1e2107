package s3

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3/s3test"
)

// This file lets one test of trees run on both stores.

type treeStore interface {
	store.Store
	store.TreeReader
	store.TreeStore
}

// files maps keys to their content.
type files map[string]string

// place is a folder or a bucket, with the means to reach it that do not go through a store.
type place struct {
	// path is that of the tree, which is called treeName.
	path     string
	newStore func() treeStore
	put      func(key, content string)
	remove   func(key string)
	all      func() files
	// intercept has the function called before each operation, which fails if it returns true. Calls never overlap.
	intercept func(func() bool)
}

const treeName = "a.zarr"

func onBothStores(t *testing.T, test func(t *testing.T, p place)) {
	t.Run("local", func(t *testing.T) { test(t, localPlace(t)) })
	t.Run("s3", func(t *testing.T) { test(t, bucketPlace(t, s3test.Start(t))) })
}

func localPlace(t *testing.T) place {
	dir := t.TempDir()
	var mu sync.Mutex
	var fails func() bool
	fault := func(string, string) error {
		mu.Lock()
		defer mu.Unlock()
		if fails != nil && fails() {
			return errors.New("injected")
		}
		return nil
	}
	return place{
		path: filepath.Join(dir, treeName),
		newStore: func() treeStore {
			// Syncing is slow, and matters here only as something that can fail.
			return store.NewLocal(store.LocalOptions{Sync: fails != nil, Settle: true, Fault: fault})
		},
		put: func(key, content string) {
			must.OK(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, key)), 0o777))
			must.OK(t, os.WriteFile(filepath.Join(dir, key), []byte(content), 0o666))
		},
		remove: func(key string) {
			must.OK(t, os.Remove(filepath.Join(dir, key)))
			for folder := filepath.Dir(key); folder != "."; folder = filepath.Dir(folder) {
				_ = os.Remove(filepath.Join(dir, folder)) // only if it is empty
			}
		},
		all: func() files {
			found := files{}
			_ = fs.WalkDir(os.DirFS(dir), ".", func(key string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					content, _ := os.ReadFile(filepath.Join(dir, key)) // a temporary file may have gone
					found[key] = string(content)
				}
				return nil
			})
			return found
		},
		intercept: func(choose func() bool) {
			mu.Lock()
			defer mu.Unlock()
			fails = choose
		},
	}
}

func bucketPlace(t *testing.T, server *s3test.Server) place {
	return place{
		path: s3test.URL(treeName),
		newStore: func() treeStore {
			return New(Options{Memory: LeastMemory, Scratch: store.NewScratchSpace(t.TempDir(), 0)})
		},
		put:    func(key, content string) { server.Put(key, []byte(content)) },
		remove: func(key string) { server.Delete(key) },
		all: func() files {
			found := files{}
			for _, key := range server.Keys() {
				found[key] = string(server.Get(key))
			}
			return found
		},
		intercept: func(choose func() bool) {
			server.Inject(func(*http.Request) s3test.Fault {
				if choose != nil && choose() {
					return s3test.Fault{Status: http.StatusBadRequest, Code: "Injected"}
				}
				return s3test.Fault{}
			})
		},
	}
}

// open returns a store that is closed when the test ends.
func (p place) open(t *testing.T) treeStore {
	s := p.newStore()
	t.Cleanup(func() { must.OK(t, s.Close()) })
	return s
}

func (p place) putTree(tree files) {
	for key, content := range tree {
		p.put(treeName+"/"+key, content)
	}
}

func (p place) empty() {
	for key := range p.all() {
		p.remove(key)
	}
}

// tree returns the files that a reader sees in the tree.
func (p place) tree() files {
	found := files{}
	for key, content := range p.all() {
		if key, below := strings.CutPrefix(key, treeName+"/"); below && !store.IsOwnName(key) {
			found[key] = content
		}
	}
	return found
}

// expectOnly fails unless the place has just a tree and its label.
func (p place) expectOnly(t *testing.T, want files) {
	t.Helper()
	all := p.all()
	delete(all, store.LabelFolder+"/"+treeName)
	if !maps.Equal(p.tree(), want) || len(all) != len(want) {
		t.Fatalf("found %q, want %q", slices.Sorted(maps.Keys(all)), slices.Sorted(maps.Keys(want)))
	}
}

var smallTree = files{
	"zarr.json": "group", "x/zarr.json": "array", "x/c/0/0": "first", "x/c/0/1": "", "x/c/1/0": "third", "x/c/10/0": "fourth",
}

func isMetadata(key string) bool { return strings.HasSuffix(key, "zarr.json") }

// putChunks writes those files that are not metadata, and that fall to one of some shards.
func putChunks(w store.TreeWriter, tree files, shard, shards int) error {
	for i, key := range slices.Sorted(maps.Keys(tree)) {
		if i%shards != shard || isMetadata(key) {
			continue
		}
		if err := w.Put(key, []byte(tree[key])); err != nil {
			return err
		}
	}
	return nil
}

// publishTree adds the metadata, with that of the root last, and commits.
func publishTree(s treeStore, out store.PendingTree, tree files) error {
	out.SetLabel("label")
	for _, key := range slices.Sorted(maps.Keys(tree)) {
		if isMetadata(key) {
			_ = out.PutLast(key, []byte(tree[key])) // a failure must show in the commit
		}
	}
	done := make(chan error, 1)
	s.Commit(context.Background(), []store.Step{{Publish: out}}, func(err error) { done <- err })
	return <-done
}

func writeTree(s treeStore, path string, tree files) error {
	out, err := s.CreateTree(context.Background(), path)
	if err != nil {
		return err
	}
	_ = putChunks(out, tree, 0, 1) // a failure must show in the commit
	return publishTree(s, out, tree)
}

func writeShare(s treeStore, shared store.SharedFile, tree files, shard int) (store.Share, error) {
	share, err := s.CreateShare(context.Background(), shared, shard)
	if err != nil {
		return store.Share{}, err
	}
	_ = putChunks(share, tree, shard, 2) // a failure must show in Keep
	return share.Keep()
}

func joinShares(s treeStore, shared store.SharedFile, tree files, shares []store.Share) error {
	out, err := s.JoinShares(context.Background(), shared, shares)
	if err != nil {
		return err
	}
	if err := publishTree(s, out, tree); err != nil {
		return err
	}
	if local, ok := s.(*store.Local); ok {
		return local.DropShared([]string{shared.Output})
	}
	return nil
}

func readPart(tree store.Tree, part store.Part) (string, error) {
	opened, err := tree.Open(part)
	if err != nil {
		return "", err
	}
	content := make([]byte, opened.Size())
	_, err = opened.ReadAt(content, 0)
	return string(content), errors.Join(err, opened.Close())
}
