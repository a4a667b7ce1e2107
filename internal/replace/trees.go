package replace

import (
	"context"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
)

// lookAtTree fills in what lies at the path of an output that is a tree.
func (g *Guard) lookAtTree(ctx context.Context, file *File) error {
	g.trees.Store(file.Path, true)
	trees, err := g.Stores.Trees(file.Path)
	if err == nil {
		file.Existing, err = trees.ExistingTree(ctx, file.Path)
	}
	return err
}

// checkTree refuses a tree that cannot replace what is there, or that would become a part of another.
func (g *Guard) checkTree(ctx context.Context, file File) error {
	trees, err := g.Stores.Trees(file.Path)
	switch {
	case err != nil:
		return err
	case file.Special:
		return errs.Invalidf("the output is a folder of files, which %s cannot take", file.Path)
	case file.Found && !trees.ReplacesTrees():
		return errs.Invalidf("%s exists, and an object store cannot replace a folder in one step; remove it, or write elsewhere", file.Path)
	}
	parent := storage.Folder(file.Path)
	if parent == "" {
		parent = "."
	}
	// A store that may only be written to hides what is in it, and then nothing is known against the output.
	if outer, err := inputs.TreeFormatAt(ctx, g.Stores, parent); outer != nil && err == nil {
		return errs.Invalidf("%s lies in a %s store, whose metadata tproc does not update; write a store of its own", file.Path, outer.Name)
	}
	return nil
}

// checkApart refuses an output that lies in a tree that the source reads, and a tree that holds what the source reads.
func (g *Guard) checkApart(s *inputs.Source, file File) error {
	for _, in := range s.Opened() {
		_, isTree := in.(store.Tree)
		if !isTree && !file.IsTree || in.Piped() || file.Path == storage.Standard {
			continue
		}
		input, output := g.Stores.Canonical(in.Name()), g.Stores.Canonical(file.Path)
		switch {
		case input == output:
			return InputError(file.Path, in.Name())
		case storage.Inside(output, input) || storage.Inside(input, output):
			return errs.Invalidf("one of the output %s and the input %s lies in the other, and an input is never changed; write elsewhere", file.Path, in.Name())
		}
	}
	return nil
}

// CheckStillFree looks again at the path of a tree that is about to be written in its place.
func (g *Guard) CheckStillFree(ctx context.Context, file File) error {
	if err := g.lookAtTree(ctx, &file); err != nil {
		return err
	}
	return g.checkTree(ctx, file)
}
