package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Glob implements Store. It follows links, but not a link that leads back to a folder above it.
func (l *Local) Glob(ctx context.Context, pattern string) ([]string, error) {
	found, err := l.glob(ctx, pattern, nil)
	return found.Files, err
}

// GlobTrees implements TreeReader.
func (l *Local) GlobTrees(ctx context.Context, pattern string, signs TreeSigns) (Matches, error) {
	return l.glob(ctx, pattern, func(folder string) (bool, error) { return signs.Show(ctx, l, folder) })
}

// glob matches only files if isTree is nil.
func (l *Local) glob(ctx context.Context, pattern string, isTree func(folder string) (bool, error)) (found Matches, err error) {
	folder, rest := SplitPattern(pattern)
	t := globFS{ctx: ctx, folder: folder, pattern: rest, files: "*", isTree: isTree, maxMatches: l.options.MaxMatches}
	if !strings.Contains(rest, "{") { // braces may contain a slash, as in {a/b,c}, and then path.Base is wrong
		t.files = path.Base(rest)
	}
	if err := l.try("list", cmp.Or(folder, "."), func() error { return nil }); err != nil {
		return found, err
	}
	err = doublestar.GlobWalk(t, rest, func(match string, entry fs.DirEntry) error {
		paths := &found.Files
		if t.isFolder(match, entry) {
			if isTree, err := t.isMatchingTree(match); !isTree {
				return err
			}
			paths = &found.Trees
		}
		*paths = append(*paths, filepath.FromSlash(folder+match))
		return t.afford(len(found.Files) + len(found.Trees))
	}, doublestar.WithNoHidden(), doublestar.WithFailOnIOErrors())
	if errors.Is(err, doublestar.ErrBadPattern) {
		err = failed("match", pattern, err)
	}
	if err != nil {
		return Matches{}, err
	}
	found.Settle()
	return found, nil
}

// globFS is an fs.FS of the files below a folder. Unlike os.DirFS it accepts names that are not UTF-8.
type globFS struct {
	ctx        context.Context
	folder     string // empty, or with a final slash
	pattern    string // starts below the folder
	files      string // a pattern that the base name of every match must match
	isTree     func(folder string) (bool, error)
	maxMatches int
}

// isFolder follows a link. One that leads nowhere counts as a file, which fails when it is opened.
func (t globFS) isFolder(name string, entry fs.DirEntry) bool {
	if entry.Type()&fs.ModeSymlink == 0 {
		return entry.IsDir()
	}
	target, err := t.Stat(name)
	return err == nil && target.IsDir()
}

func (t globFS) isMatchingTree(name string) (bool, error) {
	if t.isTree == nil || name == "." || !doublestar.MatchUnvalidated(t.pattern, name) {
		return false, nil
	}
	return t.isTree(t.folder + name)
}

// afford fails if that many matches are more than LocalOptions.MaxMatches.
func (t globFS) afford(matches int) error {
	if t.maxMatches > 0 && matches > t.maxMatches {
		return fmt.Errorf(
			"more than %d files match, which is all that the budget can list; raise memory, or do them in several runs",
			t.maxMatches)
	}
	return nil
}

func (t globFS) Open(name string) (fs.File, error)     { return os.Open(t.folder + name) }
func (t globFS) Stat(name string) (fs.FileInfo, error) { return os.Stat(cmp.Or(t.folder+name, ".")) }

// ReadDir reads a folder in batches, and keeps only what may match or lead to a match. A tree that matches looks empty.
func (t globFS) ReadDir(name string) (entries []fs.DirEntry, err error) {
	if isTree, err := t.isMatchingTree(name); isTree || err != nil {
		return nil, err
	}
	folder, err := os.OpenFile(t.folder+name, os.O_RDONLY|unpolled, 0)
	if err != nil {
		return nil, err
	}
	defer folder.Close() //nolint:errcheck // only read
	for err == nil {
		var batch []fs.DirEntry
		batch, err = folder.ReadDir(1024)
		entries = append(entries, slices.DeleteFunc(batch, func(entry fs.DirEntry) bool { return t.hides(name, entry) })...)
		err = cmp.Or(context.Cause(t.ctx), t.afford(len(entries)), err)
	}
	if err == io.EOF {
		err = nil
	}
	return entries, err
}

func (t globFS) hides(folder string, entry fs.DirEntry) bool {
	return strings.HasPrefix(entry.Name(), temporaryPrefix) ||
		entry.Type().IsRegular() && !doublestar.MatchUnvalidated(t.files, entry.Name()) ||
		entry.Type()&fs.ModeSymlink != 0 && t.loops(folder, entry.Name())
}

// loops reports whether a symbolic link in folder leads to that folder or one above it.
func (t globFS) loops(folder, link string) bool {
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
