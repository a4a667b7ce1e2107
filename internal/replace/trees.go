package replace

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"syscall"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/formats"
)

// lookAtTree fills in what lies at the path of an output that is a tree.
func (g *Guard) lookAtTree(ctx context.Context, file *File) (err error) {
	g.trees.Store(file.Path, true)
	g.writesTrees.Store(true)
	file.Existing, err = g.existingTree(ctx, file.Path)
	return err
}

func (g *Guard) existingTree(ctx context.Context, path string) (store.Existing, error) {
	trees, err := g.Stores.Trees(path)
	if err != nil {
		return store.Existing{}, err
	}
	return trees.ExistingTree(ctx, path)
}

// checkTree refuses a tree that cannot replace what is there.
func (g *Guard) checkTree(file File) error {
	trees, err := g.Stores.Trees(file.Path)
	switch {
	case err != nil:
		return err
	case file.Special:
		return errs.Invalidf("the output is a folder of files, which %s cannot take", file.Path)
	case file.Found && !trees.ReplacesTrees():
		return errs.Invalidf("%s exists, and an object store cannot replace a folder in one step; remove it, or write elsewhere", file.Path)
	}
	return nil
}

// CheckOutsideTrees refuses an output that would become a part of a tree, or replace one of its files.
func CheckOutsideTrees(ctx context.Context, stores *storage.Stores, file File) error {
	return new(outerTrees).check(ctx, stores, file)
}

// outerTrees remembers the *format.Format of each folder above an output, which is nil for a plain one.
type outerTrees struct{ formats sync.Map }

func (o *outerTrees) check(ctx context.Context, stores *storage.Stores, file File) error {
	if file.Special {
		return nil
	}
	// Looking into each folder would cost more requests than writing one object does.
	goesByName := storage.IsRemote(file.Path) && !file.IsTree
	for folder := range storage.FoldersAbove(stores.RealPath(stores.Target(file.Path))) {
		outer := formats.TreeNamed(folder)
		if outer == nil && !goesByName {
			var err error
			if outer, err = o.formatOf(ctx, stores, folder); err != nil {
				return err
			}
		}
		if outer != nil {
			return errs.Invalidf("%s lies in the %s store %s, which counts as one file; write outside it", file.Path, outer.Name, folder)
		}
	}
	return nil
}

func (o *outerTrees) formatOf(ctx context.Context, stores *storage.Stores, folder string) (*format.Format, error) {
	if known, ok := o.formats.Load(folder); ok {
		return known.(*format.Format), nil
	}
	f, err := formats.TreeAt(ctx, stores, folder)
	// The user's rights may cover only the output's own folder. A file in place of a folder is for the write to report.
	if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.ENOTDIR) {
		return nil, err
	}
	o.formats.Store(folder, f)
	return f, nil
}

// checkApart refuses an output that lies in a tree that the source reads, and a tree that holds what the source reads.
func (g *Guard) checkApart(s *inputs.Source, file File) error {
	for _, in := range s.Opened() {
		_, isTree := in.(store.Tree)
		if !isTree && !file.IsTree || in.Piped() || file.Path == storage.Standard {
			continue
		}
		input := g.Stores.Resolved(in.Name())
		output := g.Stores.Canonical(g.Stores.Target(file.Path))
		switch {
		case input == output:
			return InputError(file.Path, in.Name())
		case storage.Inside(output, input):
			return errs.Invalidf("the output %s lies in the input %s, and an input is never changed; write elsewhere", file.Path, in.Name())
		case storage.Inside(input, output):
			return InputInsideError(file.Path, in.Name())
		}
	}
	return nil
}

// InputInsideError refuses a tree that would take the place of a folder with an input in it.
func InputInsideError(output, input string) error {
	return errs.Invalidf("the output %s holds the input %s, and an input is never changed; write elsewhere", output, input)
}

// treeSigns has none until the run is known to write a tree, since looking for trees costs requests.
func (g *Guard) treeSigns() store.TreeSigns {
	if !g.writesTrees.Load() {
		return store.TreeSigns{}
	}
	return formats.TreeSigns()
}

// earlierOutput describes the file or the tree that an earlier run may have left at a path.
func (g *Guard) earlierOutput(ctx context.Context, path string) (store.Existing, error) {
	old, err := g.Stores.Existing(ctx, path)
	if err != nil || old.Found && !old.IsDir || !g.writesTrees.Load() {
		return old, err
	}
	return g.existingTree(ctx, path)
}

// CheckStillFree looks again at the path of a tree that is about to be written in its place.
func (g *Guard) CheckStillFree(ctx context.Context, file File) error {
	if err := g.lookAtTree(ctx, &file); err != nil {
		return err
	}
	return g.checkTree(file)
}
