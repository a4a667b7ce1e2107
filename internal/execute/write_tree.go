package execute

import (
	"context"
	"sync/atomic"

	"github.com/tproc/tproc/internal/label"
	"github.com/tproc/tproc/internal/outputs"
	"github.com/tproc/tproc/internal/replace"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// writeTree is Write for an output that is a folder of files.
func (e *Executor) writeTree(ctx context.Context, file *outputs.File, digest label.Digest) (*Written, error) {
	return e.WriteTree(ctx, file, digest, file.Filler, func(trees store.TreeStore) (store.PendingTree, error) {
		return trees.CreateTree(e.Lasting, file.Path)
	})
}

// KeepsTree reports whether a file of a task is a tree that an earlier try of this run has published. Such a tree is not
// written again, since not every store could replace it.
func (e *Executor) KeepsTree(ctx context.Context, t *Task, file *outputs.File) (bool, error) {
	if !file.Format.IsTree() || e.Settings.Opaque || !e.Resume && !e.InCluster() {
		return false, nil
	}
	return e.Guard.UpToDate(ctx, t.Digest, file.Paths())
}

// WriteTree starts a tree with create, and has the file's format fill it with data.
func (e *Executor) WriteTree(ctx context.Context, file *outputs.File, digest label.Digest, data format.Filler,
	create func(store.TreeStore) (store.PendingTree, error),
) (*Written, error) {
	w := &Written{File: file}
	trees, err := e.Stores.Trees(file.Path)
	if err != nil {
		return w, err
	}
	if !trees.ReplacesTrees() {
		// Its files go straight to their places, so no other run may be writing there, or have done so since the plan.
		if err := e.Lock(ctx); err != nil {
			return w, err
		}
		if err := e.Guard.CheckStillFree(ctx, replace.File{Path: file.Path, IsTree: true}); err != nil {
			return w, err
		}
	}
	tree, err := create(trees)
	if err != nil {
		return w, err
	}
	w.Data = tree
	tree.SetLabel(label.Label{Made: label.Made(digest, w.Path), Membership: w.Membership}.String())
	counter := &countedTree{PendingTree: tree}
	err = file.Layout.Write(ctx, counter, data)
	w.Size = counter.bytes.Load()
	return w, err
}

// countedTree counts the bytes of a tree's files.
type countedTree struct {
	store.PendingTree
	bytes atomic.Int64
}

func (c *countedTree) Put(key string, content []byte) error {
	c.bytes.Add(int64(len(content)))
	return c.PendingTree.Put(key, content)
}

func (c *countedTree) PutLast(key string, content []byte) error {
	c.bytes.Add(int64(len(content)))
	return c.PendingTree.PutLast(key, content)
}

func (c *countedTree) Create(key string) (store.TreeFile, error) {
	file, err := c.PendingTree.Create(key)
	if err != nil {
		return nil, err
	}
	return countedFile{file, &c.bytes}, nil
}

type countedFile struct {
	store.TreeFile
	bytes *atomic.Int64
}

func (c countedFile) WriteAt(p []byte, offset int64) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.TreeFile.WriteAt(p, offset)
}
