package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Glob implements Store. It follows links, but not one that leads back to a folder above it.
func (l *Local) Glob(ctx context.Context, pattern string) ([]string, error) {
	folder, rest := SplitPattern(pattern)
	var matches []string
	err := doublestar.GlobWalk(tree{ctx, folder}, rest, func(match string, _ fs.DirEntry) error {
		matches = append(matches, filepath.FromSlash(folder+match))
		return nil
	}, doublestar.WithFilesOnly(), doublestar.WithNoHidden(), doublestar.WithFailOnIOErrors())
	if errors.Is(err, doublestar.ErrBadPattern) {
		err = failed("match", pattern, err)
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(matches, NaturalCompare)
	return slices.Compact(matches), nil
}

// tree is the files below a folder. Unlike os.DirFS it takes names that are not UTF-8.
type tree struct {
	ctx    context.Context
	folder string // empty, or with a final slash
}

func (t tree) Open(name string) (fs.File, error)     { return os.Open(t.folder + name) }
func (t tree) Stat(name string) (fs.FileInfo, error) { return os.Stat(cmp.Or(t.folder+name, ".")) }

func (t tree) ReadDir(name string) ([]fs.DirEntry, error) {
	if err := context.Cause(t.ctx); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(t.folder + name)
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		return strings.HasPrefix(entry.Name(), temporaryPrefix) || entry.Type()&fs.ModeSymlink != 0 && t.loops(name, entry.Name())
	}), err
}

func (t tree) loops(folder, link string) bool {
	target, err := t.Stat(folder + "/" + link)
	if err != nil || !target.IsDir() {
		return false
	}
	for ; ; folder = path.Dir(folder) {
		if above, err := t.Stat(folder); err == nil && os.SameFile(above, target) {
			return true
		}
		if folder == path.Dir(folder) {
			return false
		}
	}
}
