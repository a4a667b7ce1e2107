// Package splitgguf reads the files that llama-gguf-split makes of a model as one.
package splitgguf

import (
	"cmp"
	"context"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/formats"
	"github.com/tproc/tproc/io/gguf"
)

// Reader is the set's row in the table.
var Reader = inputs.SetReader{Merge: merge, Complete: complete}

// merge leaves one match for each split model, since any of its files opens all.
// A file with the name of a piece is one only if its header says so.
func merge(ctx context.Context, f *inputs.Finder, matches []inputs.Match) []inputs.Match {
	covered := map[string]bool{}
	kept := matches[:0]
	for _, m := range matches {
		if covered[m.Path] {
			continue
		}
		if whole, named := gguf.WholeName(m.Below); named {
			paths, err := piecesOf(ctx, f, m.Path)
			m.Refusal = cmp.Or(m.Refusal, err)
			for _, path := range paths {
				covered[path] = true
				m.Below = whole
			}
		}
		kept = append(kept, m)
	}
	return kept
}

// piecesOf lists the files of the split model that a file belongs to. It returns nil for any other file.
func piecesOf(ctx context.Context, f *inputs.Finder, path string) ([]string, error) {
	in, err := f.Stores.Of(path).Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = in.Close() }() // it was only read
	if err := format.RefuseLFSPointer(in); err != nil {
		return nil, err
	}
	if signed, err := formats.Sniff(in); signed != &gguf.Format {
		return nil, err
	}
	file, err := gguf.Format.Read(ctx, in, f.ReadOptions())
	if err != nil {
		return nil, err
	}
	return gguf.SplitPaths(path, file)
}

// complete makes one file of a split model stand for the whole.
func complete(ctx context.Context, o *inputs.Opener, s *inputs.Source, given *inputs.File, options format.ReadOptions) error {
	if given.Format != &gguf.Format {
		return nil
	}
	paths, err := gguf.SplitPaths(given.Path, given.File)
	if paths == nil {
		return err
	}
	files := make([]*format.File, len(paths))
	for i, path := range paths {
		if path == given.Path {
			files[i] = given.File
			continue
		}
		in, err := o.OpenContent(ctx, s, path)
		if err == nil {
			files[i], err = gguf.Format.Read(ctx, in, options)
		}
		if err != nil {
			return errs.InFile(path, err)
		}
	}
	merged, err := gguf.Merge(files)
	if err == nil {
		given.File = merged
	}
	return err
}
