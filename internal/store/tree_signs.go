package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// TreeSigns is how a tree is told from a plain folder.
type TreeSigns struct {
	// Extensions are in lower case. A folder that has one is a tree whatever it holds, so that a damaged tree is not passed over.
	Extensions []string
	// Markers are the names of files that only a tree has.
	Markers []string
}

// Names reports whether a folder's path, which has no slash at its end, is enough to show that it is a tree.
func (s TreeSigns) Names(folder string) bool {
	return slices.Contains(s.Extensions, strings.ToLower(path.Ext(folder)))
}

// Show reports whether a folder is a tree. Its path has no slash at its end, unless it is the root.
func (s TreeSigns) Show(ctx context.Context, files Reader, folder string) (bool, error) {
	if s.Names(folder) {
		return true, nil
	}
	for _, marker := range s.Markers {
		entry, err := files.Stat(ctx, strings.TrimSuffix(folder, "/")+"/"+marker)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return false, err
		case !entry.IsDir:
			return true, nil
		}
	}
	return false, nil
}

// Matches is what TreeReader.GlobTrees has found. The paths are in natural order, and have no slash at their ends.
type Matches struct{ Files, Trees []string }

// Settle sorts the matches, and drops those that are repeated or lie in one of the trees.
func (m *Matches) Settle() {
	isTree := map[string]bool{}
	for _, tree := range m.Trees {
		isTree[tree] = true
	}
	isInTree := func(match string) bool {
		for end := range len(match) {
			if os.IsPathSeparator(match[end]) && isTree[match[:end]] {
				return true
			}
		}
		return false
	}
	for _, paths := range []*[]string{&m.Files, &m.Trees} {
		*paths = slices.DeleteFunc(*paths, isInTree)
		slices.SortFunc(*paths, NaturalCompare)
		*paths = slices.Compact(*paths)
	}
}
