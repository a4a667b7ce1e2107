package inputs

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/formats"
)

// This file finds and opens trees: folders that count as one file, as a Zarr store does.

// The most files of a tree that a run lists, to see whether they change. Listing more would take longer than many a job.
const (
	mostWatchedLocal  = 100_000
	mostWatchedRemote = 10_000
)

// treeAt returns the match of a folder that is a tree, or nil.
func (o *Opener) treeAt(ctx context.Context, folder string) (*Match, error) {
	folder = storage.WithoutSlash(folder)
	f, err := formats.TreeAt(ctx, o.Stores, folder)
	if f == nil || err != nil {
		return nil, errs.InFile(folder, err)
	}
	name := storage.Name(folder)
	if name == "." || name == ".." {
		name = storage.Name(o.Stores.Canonical(folder))
	}
	return &Match{Path: folder, Below: name, Tree: f}, nil
}

// treeSignsFor gives no signs if a glob has the extension of a format of plain files, which spares the search for trees.
func treeSignsFor(pattern string) store.TreeSigns {
	if named := formats.ByExtension(pattern); named != nil && !named.IsTree() {
		return store.TreeSigns{}
	}
	return formats.TreeSigns()
}

// withTrees adds some trees that a glob has found below a folder to its other matches.
func (f *Finder) withTrees(ctx context.Context, matches []Match, base string, paths []string) ([]Match, error) {
	trees := make([]Match, len(paths))
	err := parallel.ForEach(ctx, len(paths), f.FilesAtOnce(), func(i int) error {
		kind, err := formats.TreeAt(ctx, f.Stores, paths[i])
		trees[i] = Match{Path: paths[i], Below: strings.TrimPrefix(paths[i], base), Tree: kind}
		return errs.InFile(paths[i], err)
	})
	matches = append(matches, trees...)
	slices.SortFunc(matches, func(a, b Match) int { return store.NaturalCompare(a.Path, b.Path) })
	return matches, err
}

// mostWatched is how many of a tree's files the run may list, to see whether they change.
func (o *Opener) mostWatched(path string) int64 {
	switch {
	case o.Resume || o.InCluster():
		return math.MaxInt64
	case o.ReadOnly:
		return 0
	case storage.IsRemote(path):
		return mostWatchedRemote
	}
	return mostWatchedLocal
}

// openTree reads the metadata of a tree, which becomes one of the files of s.
func (o *Opener) openTree(ctx context.Context, s *Source, m Match, options format.ReadOptions) (file File, err error) {
	reader, ok := o.Stores.Of(m.Path).(store.TreeReader)
	if !ok {
		return file, errs.Invalidf("%s is a folder of files, which this store cannot list", m.Tree.Name)
	}
	tree, err := reader.OpenTree(ctx, m.Path)
	if err != nil {
		return file, err
	}
	s.add(tree)
	file = File{Path: m.Path, Format: m.Tree}
	file.File, err = m.Tree.Read(ctx, tree, options)
	return file, err
}

// openInputTree is openTree for the job's own input.
func (o *Opener) openInputTree(ctx context.Context, s *Source, m Match) (File, error) {
	if o.Format != nil && !o.Format.IsTree() {
		return File{}, errs.Invalidf("it is %s, and the input's format is %s", m.Tree.Name, o.Format.Name)
	}
	options, err := o.optionsFor(ctx, s, File{Format: m.Tree}, false)
	if err != nil {
		return File{}, err
	}
	options.MostWatched = o.mostWatched(m.Path)
	options.WithCoordinates = o.keepsCoordinates(m.Tree)
	file, err := o.openTree(ctx, s, m, options)
	if err == nil {
		o.TellOf(file.File)
	}
	return file, err
}

// openTreeForStage is openForStage for a tree.
func (o *Opener) openTreeForStage(ctx context.Context, s *Source, m Match) (File, error) {
	options := o.ReaderResources()
	options.MostWatched = o.mostWatched(m.Path)
	file, err := o.openTree(ctx, s, m, options)
	if err == nil {
		file.nameTensors()
	}
	return file, err
}

// keepsCoordinates reports whether tensors that are picked by name bring their coordinates along.
func (o *Opener) keepsCoordinates(input *format.Format) bool {
	out := o.OutputFormat(input)
	return out != nil && out.Chunked && !o.Destination.HasName()
}

// IsUnversioned reports whether a later run could not tell if some file of the source has changed.
func (s *Source) IsUnversioned() bool {
	return slices.ContainsFunc(s.opened, func(in store.OpenInput) bool {
		_, isTree := in.(store.Tree)
		return in.Piped() || isTree && in.Entry().Version == ""
	})
}
