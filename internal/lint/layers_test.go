package lint

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
)

const modulePath = "github.com/tproc/tproc/"

// layers lists the entries in the table of docs/architecture.md, from the top down.
func layers(t *testing.T) (entries []string) {
	_, table, _ := strings.Cut(string(must.Get(os.ReadFile("../../docs/architecture.md"))), "| Packages | Job |")
	table, _, _ = strings.Cut(table, "\n\n")
	for _, row := range regexp.MustCompile(`(?m)^\| (.*?) \|`).FindAllStringSubmatch(table, -1) {
		for entry := range strings.SplitSeq(row[1], ", ") {
			entries = append(entries, strings.Trim(entry, "`"))
		}
	}
	if len(entries) == 0 {
		t.Fatal("docs/architecture.md has no table of layers")
	}
	return entries
}

// levelOf returns the index of the entry for a package, or -1. An entry that names it exactly wins over one with "...".
func levelOf(entries []string, pkg string) int {
	if i := slices.Index(entries, pkg); i >= 0 {
		return i
	}
	return slices.IndexFunc(entries, func(entry string) bool {
		root, isTree := strings.CutSuffix(entry, "/...")
		return isTree && strings.HasPrefix(pkg+"/", root+"/")
	})
}

// importGraph returns the project's own packages that each of them imports, on any system and without its tests.
func importGraph(t *testing.T) map[string][]string {
	graph := map[string][]string{}
	module := os.DirFS("../..")
	err := fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && name != "." && (strings.ContainsAny(entry.Name()[:1], "._") || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		file := must.Get(parser.ParseFile(token.NewFileSet(), name, must.Get(fs.ReadFile(module, name)), parser.ImportsOnly))
		imports := graph[path.Dir(name)]
		for _, spec := range file.Imports {
			if pkg, own := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), modulePath); own && !slices.Contains(imports, pkg) {
				imports = append(imports, pkg)
			}
		}
		graph[path.Dir(name)] = imports
		return nil
	})
	if err != nil || len(graph["pipeline"]) == 0 {
		t.Fatalf("found %d packages: %v", len(graph), err)
	}
	return graph
}

func TestImportsFollowTheLayers(t *testing.T) {
	entries, graph := layers(t), importGraph(t)
	for pkg, imports := range graph {
		level := levelOf(entries, pkg)
		if level < 0 {
			t.Errorf("%s is in no layer of docs/architecture.md", pkg)
		}
		for _, imported := range imports {
			if levelOf(entries, imported) <= level {
				t.Errorf("%s imports %s, which is not below it in docs/architecture.md", pkg, imported)
			}
		}
	}
	for _, entry := range entries {
		if _, exists := graph[strings.TrimSuffix(entry, "/...")]; !exists {
			t.Errorf("docs/architecture.md lists %s, which does not exist", entry)
		}
	}
}

func TestOnlyTheTablesKnowFormatsAndStores(t *testing.T) {
	// isRow reports whether a package is a particular format, store or file set.
	isRow := func(pkg string) bool {
		isFormat := path.Dir(pkg) == "io" && !slices.Contains([]string{"io/format", "io/formats", "io/sidecar"}, pkg)
		return isFormat || path.Dir(pkg) == "internal/store" || path.Dir(pkg) == "internal/filesets"
	}
	allowed := []string{"io/formats", "internal/storage", "internal/filesets", "io/sidecar", "internal/model/llama", "internal/tablerows"}
	for pkg, imports := range importGraph(t) {
		if i := slices.IndexFunc(imports, isRow); i >= 0 && !isRow(pkg) && !slices.Contains(allowed, pkg) {
			t.Errorf("%s imports %s; use a trait in its table instead", pkg, imports[i])
		}
	}
}
