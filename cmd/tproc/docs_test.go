package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/pipeline/spec"
	"github.com/tproc/tproc/stages"
)

const repository = "../.."

// freshClone returns a workspace with the examples, without the outputs of earlier runs.
func freshClone(t *testing.T) workspace {
	t.Helper()
	w, files := newWorkspace(t), fstest.MapFS{}
	for _, path := range filesIn(filepath.Join(repository, "examples")) {
		if name := filepath.ToSlash(must.Get(filepath.Rel(repository, path))); !strings.Contains(name, "/out/") {
			files[name] = &fstest.MapFile{Data: must.Get(os.ReadFile(path))}
		}
	}
	if err := os.CopyFS(w.dir, files); err != nil {
		t.Fatal(err)
	}
	return w
}

func TestExamplesMatchNumPy(t *testing.T) {
	t.Parallel()
	w := freshClone(t)
	for _, name := range []string{"first", "images", "embeddings", "join"} {
		w.tproc("run", "examples/"+name+"/pipeline.yaml")
	}
	w.tproc("convert", "examples/embeddings/out/embeddings.arrow", "--tensors", "embedding", "-o", "embeddings.npy")
	for _, path := range []string{
		"examples/first/out/x.npy", "examples/images/out/images.npy", "embeddings.npy", "examples/join/out/all.npy",
	} {
		w.holds(path, must.Get(os.ReadFile("testdata/examples/"+filepath.Base(path))))
	}
}

func manualPages() []string {
	var pages []string
	for _, pattern := range []string{"README.md", "docs/*.md", "examples/README.md"} {
		pages = append(pages, must.Get(filepath.Glob(filepath.Join(repository, pattern)))...)
	}
	return pages
}

func fencedBlocks(page, language string) []string {
	text := strings.ReplaceAll(string(must.Get(os.ReadFile(page))), "\r\n", "\n")
	var blocks []string
	for _, match := range regexp.MustCompile("(?ms)^ *```"+language+"\n(.*?)^ *```").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// TestDocsCommands runs a page's tproc commands in order, in one shell. It takes those in blocks
// fenced as sh, and follows a cd into examples. Fence a command that cannot run here as console.
func TestDocsCommands(t *testing.T) {
	t.Parallel()
	shell, err := exec.LookPath("sh")
	if err != nil {
		t.Skip(err)
	}
	builtHere := regexp.MustCompile(`(go run \./cmd|(\./)?\bbin|\.)/tproc `)
	runs := regexp.MustCompile(`^cd examples|(^|[|;&] *)(\w+=\S+ )*tproc `)
	for _, page := range manualPages() {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			var script strings.Builder
			for _, block := range fencedBlocks(page, "sh") {
				for line := range strings.Lines(strings.ReplaceAll(block, "\\\n", "")) {
					line = builtHere.ReplaceAllString(strings.TrimSpace(line), "tproc ")
					if runs.MatchString(line) && !strings.HasPrefix(line, "#") {
						script.WriteString(line + "\n")
					}
				}
			}
			cmd := exec.CommandContext(t.Context(), shell, "-exc", script.String())
			cmd.Dir = freshClone(t).dir
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v; the output ends:\n%s", err, output[max(0, len(output)-2000):])
			}
		})
	}
}

func TestDocsPipelinesParse(t *testing.T) {
	for _, page := range manualPages() {
		for _, block := range fencedBlocks(page, "yaml") {
			if !regexp.MustCompile(`(?m)^(input|output|stages):`).MatchString(block) {
				continue
			}
			if _, err := spec.Parse(strings.NewReader(block), page, nil); err != nil && !strings.Contains(err.Error(), "is not set") {
				t.Error(err)
			}
		}
	}
}

func TestDocsNameEveryOption(t *testing.T) {
	page := string(must.Get(os.ReadFile(filepath.Join(repository, "docs/stages.md"))))
	options := append(spec.InputOptions(), spec.OutputOptions()...)
	for _, kind := range stages.Kinds() {
		options = append(append(options, spec.Option{Key: kind.New().Name()}), spec.StageOptions(kind.New())...)
	}
	for _, option := range options {
		for _, word := range append(option.Choices, option.Key) {
			if !strings.Contains(page, "`"+word+"`") {
				t.Errorf("docs/stages.md lacks `%s`", word)
			}
		}
	}
}
