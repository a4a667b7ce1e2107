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
	folder, rest := SplitPattern(pattern)
	t := tree{ctx: ctx, folder: folder, files: "*", maxMatches: l.options.MaxMatches}
	if !strings.Contains(rest, "{") { // braces may contain a slash, as in {a/b,c}, and then path.Base is wrong
		t.files = path.Base(rest)
	}
	var matches []string
	if err := l.try("list", cmp.Or(folder, "."), func() error { return nil }); err != nil {
		return nil, err
	}
	err := doublestar.GlobWalk(t, rest, func(match string, _ fs.DirEntry) error {
		if err := t.afford(len(matches) + 1); err != nil {
			return err
		}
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

// tree is an fs.FS of the files below a folder. Unlike os.DirFS it accepts names that are not UTF-8.
type tree struct {
	ctx        context.Context
	folder     string // empty, or with a final slash
	files      string // a pattern that the base name of every match must match
	maxMatches int
}

// afford fails if that many matches are more than LocalOptions.MaxMatches.
func (t tree) afford(matches int) error {
	if t.maxMatches > 0 && matches > t.maxMatches {
		return fmt.Errorf(
			"more than %d files match, which is all that the budget can list; raise memory, or do them in several runs",
			t.maxMatches)
	}
	return nil
}

func (t tree) Open(name string) (fs.File, error)     { return os.Open(t.folder + name) }
func (t tree) Stat(name string) (fs.FileInfo, error) { return os.Stat(cmp.Or(t.folder+name, ".")) }

// ReadDir reads a folder in batches, and keeps only what may match or lead to a match.
func (t tree) ReadDir(name string) (entries []fs.DirEntry, err error) {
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

func (t tree) hides(folder string, entry fs.DirEntry) bool {
	return strings.HasPrefix(entry.Name(), temporaryPrefix) ||
		entry.Type().IsRegular() && !doublestar.MatchUnvalidated(t.files, entry.Name()) ||
		entry.Type()&fs.ModeSymlink != 0 && t.loops(folder, entry.Name())
}

// loops reports whether a symbolic link in folder leads to that folder or one above it.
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
