package replace

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/tproc/tproc/internal/destination"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/format"
)

// This file finds the pieces that an earlier run left, which a glob would join to the new outputs.

// ParsePiece returns "x.npy" and 3 for "x-00001-of-00003.npy", and a count of 0 for any other kind of name,
// such as one whose numbers have fewer digits.
func ParsePiece(name string) (whole string, count int) {
	if parsed, ok := format.ParseNumberedName(name); ok && len(name) >= len(parsed.String()) {
		return parsed.Whole, parsed.Count
	}
	return name, 0
}

// CheckSplit refuses a split of a source into count pieces if files of an earlier run would remain beside them.
// The function pathFor returns the path of the piece with an index if the output has {index}, and else that of the whole.
func (g *Guard) CheckSplit(ctx context.Context, s *inputs.Source, pathFor func(index int) string, count int) (err error) {
	isInput := func(identity string) bool { return s.PathWith(identity) != "" }
	var leftover string
	if g.destination.Has(destination.Index) {
		leftover, err = g.findNumbered(ctx, pathFor, count, isInput)
	} else {
		leftover, err = g.findOtherSplit(ctx, pathFor(0), count, isInput)
	}
	if err != nil || leftover == "" {
		return err
	}
	return leftoverError(leftover, count)
}

func leftoverError(path string, count int) error {
	return errs.Invalidf("%s would be left over from an earlier run, since the count of files is now %d; "+
		"remove the earlier ones, or write elsewhere", path, count)
}

// findOtherSplit returns the file whole if it exists and is no input, or a piece of it from a split of another count, or "".
func (g *Guard) findOtherSplit(ctx context.Context, whole string, count int, isInput func(identity string) bool) (string, error) {
	old, err := g.earlierOutput(ctx, whole)
	if err != nil || old.Found && !old.IsDir && !isInput(old.Identity) {
		return whole, err
	}
	return g.findPiece(ctx, whole, count)
}

// CheckUnsplit refuses to write a source whole into a folder that holds the pieces which an earlier run made of it.
func (g *Guard) CheckUnsplit(ctx context.Context, s *inputs.Source, path string) error {
	piece, err := g.findPiece(ctx, path, 0)
	if errors.Is(err, fs.ErrPermission) {
		return nil // a folder may take files without showing them
	}
	if piece == "" {
		return err
	}
	old, err := g.earlierOutput(ctx, piece)
	if old.Label == "" || s.PathWith(old.Identity) != "" {
		return err
	}
	return leftoverError(piece, 1)
}

// findPiece returns a piece of the file whole from a split that does not have count pieces, or "".
func (g *Guard) findPiece(ctx context.Context, whole string, count int) (string, error) {
	folder := storage.Folder(whole)
	names, err := g.sortedNames(ctx, folder, "*-of-*")
	for _, name := range withPrefix(names, storage.Stem(whole)+"-") {
		if of, other := ParsePiece(name); of == storage.Name(whole) && other != count {
			return folder + name, nil
		}
	}
	return "", err
}

// withPrefix returns those of some sorted names that start with a prefix.
func withPrefix(names []string, prefix string) []string {
	first, _ := slices.BinarySearch(names, prefix)
	names = names[first:]
	return names[:sort.Search(len(names), func(i int) bool { return !strings.HasPrefix(names[i], prefix) })]
}

// sortedNames lists a folder once, however many inputs are written to it. The names are in byte order.
func (g *Guard) sortedNames(ctx context.Context, folder, pattern string) ([]string, error) {
	type listing struct {
		folder, pattern string
		withTrees       bool
	}
	signs := g.treeSigns()
	list, _ := g.listings.LoadOrStore(listing{folder, pattern, signs.Markers != nil}, sync.OnceValues(func() ([]string, error) {
		names, err := g.Stores.ListWithTrees(ctx, folder, pattern, signs)
		slices.Sort(names)
		return names, err
	}))
	return list.(func() ([]string, error))()
}

// ForgetListings makes later checks list their folders again.
func (g *Guard) ForgetListings() { g.listings.Clear() }
