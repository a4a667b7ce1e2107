package inputs

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
)

// Finder lists the inputs of a job.
type Finder struct{ *Opener }

// Find expands the job's paths.
func (f *Finder) Find(ctx context.Context) ([]*Input, error) {
	var matches []Match
	for _, path := range f.InputPaths() {
		found, err := f.expand(ctx, path)
		if err != nil {
			return nil, err
		}
		matches = append(matches, found...)
	}
	matches = withoutAttachedSidecars(matches)
	for _, set := range f.sets {
		if set.Merge != nil {
			matches = set.Merge(ctx, f, matches)
		}
	}
	if !f.ReadOnly && (len(matches) > 1 || f.Input.Join != "") && !f.ReadsAll() {
		// The tensor of a single-tensor file is named after the file. If it is not taken, the file has nothing to write.
		matches = slices.DeleteFunc(matches, func(m Match) bool { return f.holdsOneTensor(ctx, m) && !f.reads(storage.Stem(m.Path)) })
		if len(matches) == 0 {
			return nil, f.UnusedGlob()
		}
	}
	if f.Input.Join != "" {
		f.tellWeights(matches)
		return joinAll(matches, f.Input.Join)
	}
	return separate(matches), nil
}

func joinAll(matches []Match, join job.Join) ([]*Input, error) {
	for _, m := range matches {
		if tables := m.tables(); tables != nil && tables.Len() > 1 && join == job.Stack {
			return nil, errs.InvalidIn(tables.Origin().Path, errors.New(
				"a saved dataset is one table, which join: stack would cut into its files; leave join out, or name the files with a glob"))
		}
	}
	return []*Input{{Matches: matches, Join: join}}, nil
}

// separate makes an input of each match, or of all the tables of a set.
func separate(matches []Match) (all []*Input) {
	run := &siblings{matches: matches}
	for len(matches) > 0 {
		in := &Input{Index: len(all), Matches: matches[:1], Tables: matches[0].tables()}
		if in.Tables != nil {
			in.Matches = matches[:in.Tables.Len()]
			in.Join = job.Concat
		} else if len(run.matches) > 1 {
			in.siblings = run
		}
		all = append(all, in)
		matches = matches[len(in.Matches):]
	}
	return all
}

// ReadsMany reports whether the job reads a folder, a glob, a set or several files, and does not join them into one file.
func (f *Finder) ReadsMany(ctx context.Context) (bool, error) {
	paths := f.InputPaths()
	if f.Input.Join == job.Mean {
		// The mean of models is a model. Find reports any error.
		matches, _ := f.expand(ctx, paths[0])
		return slices.ContainsFunc(matches, Match.isWholeSet), nil
	}
	if f.Input.Join != "" || len(paths) > 1 || paths[0] == storage.Standard {
		return f.Input.Join == "" && len(paths) > 1, nil
	}
	path := storage.Join(f.Input.Dir, paths[0])
	entry, found, err := f.Stores.Stat(ctx, path)
	if !found {
		return store.IsPattern(paths[0]), errs.InFile(path, err)
	}
	if entry.IsDir {
		tree, err := f.treeAt(ctx, path)
		return tree == nil, err
	}
	return f.orSet(Match{Path: path}).Set != nil, nil
}

// expand lists the files of one of the job's paths. A file that exists is never taken for a glob.
func (f *Finder) expand(ctx context.Context, given string) ([]Match, error) {
	path := storage.Join(f.Input.Dir, given)
	file := Match{Path: path, Below: storage.Name(path)}
	if path == storage.Standard {
		return []Match{file}, nil
	}
	entry, err := f.Stores.Of(path).Stat(ctx, path)
	switch {
	case err == nil && entry.IsDir:
		return f.expandFolder(ctx, path)
	case err == nil:
		return []Match{f.orSet(file)}, nil
	case errors.Is(err, fs.ErrNotExist) && store.IsPattern(given):
		return f.expandGlob(ctx, path, storage.Join(store.EscapePattern(f.Input.Dir), given))
	case !f.KeepGoing:
		return nil, errs.InFile(path, err)
	}
	file.Refusal = err
	return []Match{file}, nil
}

// orSet returns the set that a file stands for, as an index stands for its model, or else the file.
func (f *Finder) orSet(file Match) Match {
	for _, set := range f.sets {
		if set.FindFile == nil {
			continue
		}
		if found := set.FindFile(f, file.Path); found != nil {
			return *found
		}
	}
	return file
}

func (f *Finder) expandGlob(ctx context.Context, given, pattern string) ([]Match, error) {
	matches, err := f.glob(ctx, given, pattern)
	if err == nil && len(matches) == 0 {
		return f.globSets(ctx, given, pattern)
	}
	for i, m := range matches {
		matches[i] = f.orSet(m)
	}
	return matches, err
}

// glob lists the files and trees that match a pattern, without sidecars and the outputs of an earlier run.
// Errors name the path as it was given.
func (f *Finder) glob(ctx context.Context, given, pattern string) ([]Match, error) {
	found, err := f.Stores.GlobTrees(ctx, storage.WithoutSlash(pattern), treeSignsFor(pattern))
	if err != nil {
		return nil, errs.InFile(given, err)
	}
	if storage.EndsInSlash(pattern) {
		found.Files = nil
	}
	base, _ := store.SplitPattern(pattern)
	if f.WritesBelow(base) {
		found.Files = slices.DeleteFunc(found.Files, f.IsOutput)
		found.Trees = slices.DeleteFunc(found.Trees, f.IsOutput)
	}
	matches := make([]Match, len(found.Files))
	for i, path := range found.Files {
		matches[i] = Match{Path: path, Below: strings.TrimPrefix(path, base)}
	}
	matches, err = f.withoutSidecars(ctx, matches)
	if err != nil || len(found.Trees) == 0 {
		return matches, err
	}
	return f.withTrees(ctx, matches, base, found.Trees)
}

// WritesBelow reports whether the folder of outputs lies inside another folder.
func (o *Opener) WritesBelow(folder string) bool {
	return o.Destination != nil && o.Destination.Folder != "" &&
		storage.Inside(o.Stores.Canonical(o.Destination.Folder), o.Stores.Canonical(folder))
}

// IsOutput reports whether a path lies in the folder of outputs.
func (o *Opener) IsOutput(path string) bool {
	return storage.Inside(o.Stores.Canonical(path), o.Stores.Canonical(o.Destination.Folder))
}
