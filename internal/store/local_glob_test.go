package store

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
)

func TestGlobHoldsOnlySoManyMatches(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a/1.npy", "a/2.npy", "a/3.txt", "a/4.txt", "b/5.npy"} {
		must.OK(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		must.OK(t, os.WriteFile(filepath.Join(dir, name), nil, 0o666))
	}
	l := NewLocal(LocalOptions{MaxMatches: 2})
	if matches, err := l.Glob(t.Context(), EscapePattern(dir)+"/a/*.npy"); err != nil || len(matches) != 2 {
		t.Errorf("got %q, %v", matches, err)
	}
	for _, pattern := range []string{"/a/*", "/**/*.npy"} {
		if _, err := l.Glob(t.Context(), EscapePattern(dir)+pattern); err == nil || !strings.Contains(err.Error(), "more than 2 files") {
			t.Errorf("%s gave %v", pattern, err)
		}
	}
	must.OK(t, l.Close())
}

func TestGlobTreesDoesNotListTheirFiles(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a.tree/1", "a.tree/2", "a.tree/3", "a.tree/4", "d/b/marker", "d/b/c/marker", "d/b/1", "d/b/2", "d/x"} {
		path := filepath.Join(dir, name)
		must.OK(t, os.MkdirAll(filepath.Dir(path), 0o750))
		must.OK(t, os.WriteFile(path, nil, 0o600))
	}
	signs := TreeSigns{Extensions: []string{".tree"}, Markers: []string{"marker"}}
	found, err := NewLocal(LocalOptions{MaxMatches: 3}).GlobTrees(t.Context(), EscapePattern(dir)+"/**/*", signs)
	files := []string{filepath.Join(dir, "d/x")}
	trees := []string{filepath.Join(dir, "a.tree"), filepath.Join(dir, "d/b")}
	if err != nil || !slices.Equal(found.Files, files) || !slices.Equal(found.Trees, trees) {
		t.Errorf("got %q, %v", found, err)
	}
}
