package pipeline

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tproc/tproc/io/npy"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// workshop is a folder of inputs, in which a test runs pipelines.
type workshop struct {
	*testing.T
	dir string
}

func newWorkshop(t *testing.T) workshop { return workshop{t, t.TempDir()} }

func (w workshop) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w workshop) path(name string) string { return filepath.Join(w.dir, name) }

func (w workshop) put(name string, data []byte) {
	w.Helper()
	w.ok(os.MkdirAll(filepath.Dir(w.path(name)), 0o777))
	w.ok(os.WriteFile(w.path(name), data, 0o666))
}

// noise is an npy file of seeded values from low to low+2.
func (w workshop) noise(seed uint64, low float32, shape ...int64) []byte {
	header, err := npy.Header(tensor.Float32, shape)
	w.ok(err)
	random, values := rand.New(rand.NewPCG(seed, 1)), make([]float32, tensor.Shape(shape).Count())
	for i := range values {
		values[i] = low + 2*random.Float32()
	}
	return append(header, tensor.AsBytes(values)...)
}

func (w workshop) pipeline(input, output string, list ...stages.Stage) *Pipeline {
	return &Pipeline{Input: Input{Paths: []string{input}, Dir: w.dir}, Output: Output{Path: output, Dir: w.dir}, Stages: list}
}

func (w workshop) run(p *Pipeline, options Options) *Result {
	w.Helper()
	options.NoSync = true
	result, err := p.Run(w.Context(), options)
	w.ok(err)
	return result
}

// files returns the contents of every file below a folder, including hidden ones but not labels.
func (w workshop) files(folder string) map[string][]byte {
	w.Helper()
	found, tree := map[string][]byte{}, os.DirFS(w.path(folder))
	w.ok(fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".tproc-labels" {
			return fs.SkipDir
		} else if err == nil && !entry.IsDir() {
			found[name], err = fs.ReadFile(tree, name)
		}
		return err
	}))
	return found
}

func (w workshop) same(got, want map[string][]byte) {
	w.Helper()
	if names, wanted := slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)); !slices.Equal(names, wanted) || len(want) == 0 {
		w.Fatalf("the files are %q, want %q", names, wanted)
	}
	for name := range want {
		if !bytes.Equal(got[name], want[name]) {
			w.Errorf("%s differs", name)
		}
	}
}

func toHalf() stages.Stage { return &stages.Cast{To: tensor.Float16} }

func inGroups(to tensor.Type, size int64) stages.Stage {
	return &stages.Quantize{To: to, Blocking: stages.Blocking{Group: &size}}
}

// zip makes an npz of the npy files that match a pattern.
func (w workshop) zip(name, pattern string) {
	w.Helper()
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	members, err := filepath.Glob(w.path(pattern))
	w.ok(err)
	for _, path := range members {
		data, err := os.ReadFile(path)
		w.ok(err)
		member, err := writer.CreateHeader(&zip.FileHeader{Name: filepath.Base(path)})
		w.ok(err)
		_, err = member.Write(data)
		w.ok(err)
	}
	w.ok(writer.Close())
	w.put(name, archive.Bytes())
}
