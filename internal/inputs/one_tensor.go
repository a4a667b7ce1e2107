package inputs

import (
	"context"

	"github.com/tproc/tproc/io/formats"
)

// holdsOneTensor reports whether a file has one tensor without a name. Its extension tells, except that a .bin file
// which nothing describes as raw may be one of torch.save.
func (f *Finder) holdsOneTensor(ctx context.Context, m Match) bool {
	path := m.Path
	switch {
	case m.Tree != nil:
		return f.treeHoldsOneTensor(ctx, m)
	case !formats.IsHeaderless(path):
		return formats.IsSingleTensor(path)
	case f.Format != nil:
		return f.Format.SingleTensor
	}
	return f.isDescribedRaw(ctx, path)
}

// treeHoldsOneTensor has to read the tree's metadata. Any error is reported when the tree is opened as an input.
func (f *Finder) treeHoldsOneTensor(ctx context.Context, m Match) bool {
	s := NewSource()
	defer s.Close()
	options := f.ReaderResources()
	options.Take = func(string) bool { return false }
	file, err := f.openTree(ctx, s, m, options)
	s.Files = []File{file}
	return err == nil && file.isNameless()
}
