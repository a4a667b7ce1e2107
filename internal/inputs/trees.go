package inputs

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/formats"
)

// This file finds and opens trees: folders that count as one file, as a Zarr store does.

// The most files of a tree that a run lists, to see whether they change. Listing more would take longer than many a job.
const (
	mostWatched       = 100_000
	mostWatchedRemote = 10_000
)

// treeAt returns the match of a folder that is a tree, or nil.
func (o *Opener) treeAt(ctx context.Context, folder string) (*Match, error) {
	folder = storage.WithoutSlash(folder)
	f, err := TreeFormatAt(ctx, o.Stores, folder)
	if named := formats.ByExtension(folder); f == nil && named != nil && named.IsTree() {
		// Its reader can say best what it lacks.
		f = named
	}
	if f == nil || err != nil {
		return nil, errs.InFile(folder, err)
	}
	name := storage.Name(folder)
	if name == "." || name == ".." {
		name = storage.Name(o.Stores.Canonical(folder))
	}
	return &Match{Path: folder, Below: name, Tree: f}, nil
}

// TreeFormatAt gives the format of the tree that a folder is, going by the files in it, or nil.
func TreeFormatAt(ctx context.Context, stores *storage.Stores, folder string) (*format.Format, error) {
	for _, f := range formats.Trees() {
		for _, marker := range f.Markers {
			if _, found, err := stores.Stat(ctx, storage.Join(folder, marker)); found || err != nil {
				return f, err
			}
		}
	}
	return nil, nil
}

// withTrees adds to the files that a glob has matched the trees that it matches, and drops the files that lie in those.
func (f *Finder) withTrees(ctx context.Context, given, pattern string, files []Match) ([]Match, error) {
	if named := formats.ByExtension(pattern); named != nil && !named.IsTree() {
		return files, nil
	}
	pattern = storage.WithoutSlash(pattern)
	var trees []Match
	for _, kind := range formats.Trees() {
		markers, err := f.glob(ctx, given, pattern+"/{"+strings.Join(kind.Markers, ",")+"}")
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, m := range markers {
			trees = append(trees, Match{Path: storage.WithoutSlash(storage.Folder(m.Path)), Below: storage.WithoutSlash(storage.Folder(m.Below)), Tree: kind})
		}
	}
	if trees == nil {
		return files, nil
	}
	isTree := map[string]bool{}
	for _, m := range trees {
		isTree[m.Path+"/"] = true
	}
	all := slices.DeleteFunc(append(files, trees...), func(m Match) bool {
		for folder := storage.Folder(m.Path); folder != ""; folder = storage.Parent(folder) {
			if isTree[folder] {
				return true
			}
		}
		return false
	})
	slices.SortFunc(all, func(a, b Match) int { return store.NaturalCompare(a.Path, b.Path) })
	return slices.CompactFunc(all, func(a, b Match) bool { return a.Path == b.Path }), nil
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
	switch {
	case o.Resume || o.InCluster():
		options.MostWatched = math.MaxInt64
	case o.ReadOnly:
	case storage.IsRemote(m.Path):
		options.MostWatched = mostWatchedRemote
	default:
		options.MostWatched = mostWatched
	}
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
	options.WithCoordinates = o.keepsCoordinates(m.Tree)
	file, err := o.openTree(ctx, s, m, options)
	if err == nil {
		o.TellOf(file.File)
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
