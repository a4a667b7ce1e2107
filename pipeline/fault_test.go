package pipeline

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/formats"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

var errInjected = errors.New("injected fault")

// injector fails one operation of a kind, or that one and all later ones of the kind.
type injector struct {
	op      string
	at      int
	lasting bool

	mu    sync.Mutex
	seen  int
	paths []string // of the operations that failed
}

func (in *injector) ask(op, path string) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if op != in.op {
		return nil
	}
	in.seen++
	if in.seen == in.at || in.lasting && in.seen > in.at {
		in.paths = append(in.paths, path)
		return errInjected
	}
	return nil
}

// failAfter lets some operations of any kind pass, and fails all the rest.
func failAfter(allowed int64) func(op, path string) error {
	var calls atomic.Int64
	return func(string, string) error {
		if calls.Add(1) > allowed {
			return errInjected
		}
		return nil
	}
}

// tree is the content of a folder's files, hidden ones too, by path.
type tree map[string][]byte

func (files tree) equal(other tree) bool { return maps.EqualFunc(files, other, bytes.Equal) }
func (files tree) String() string        { return fmt.Sprint(slices.Sorted(maps.Keys(files))) }

// of returns only an output and the files beside it that share its stem, such as its sidecar.
func (files tree) of(output string) tree {
	own := maps.Clone(files)
	maps.DeleteFunc(own, func(path string, _ []byte) bool { return !strings.HasPrefix(path, storage.Stem(output)+".") })
	return own
}

// yard is a folder in which a test runs pipelines. Their outputs go below out/.
type yard struct {
	*testing.T
	dir string
}

func newYard(t *testing.T) yard { return yard{t, t.TempDir()} }

func (y yard) path(name string) string { return filepath.Join(y.dir, name) }

func (y yard) check(err error) {
	y.Helper()
	if err != nil {
		y.Fatal(err)
	}
}

// writeFloats makes a .npy of rows of 32 float32, which count up from first.
func (y yard) writeFloats(name string, rows int, first float32) {
	y.Helper()
	values := make([]float32, rows*32)
	for i := range values {
		values[i] = first + float32(i)
	}
	header := fmt.Sprintf("{'descr': '<f4', 'fortran_order': False, 'shape': (%d, 32), }", rows)
	y.check(os.MkdirAll(filepath.Dir(y.path(name)), 0o750))
	file := append(fmt.Appendf(nil, "\x93NUMPY\x01\x00\x76\x00%-117s\n", header), tensor.AsBytes(values)...)
	y.check(os.WriteFile(y.path(name), file, 0o600))
}

func (y yard) run(p Pipeline, options Options) (*Result, error) {
	p.Input.Dir, p.Output.Dir = y.dir, y.dir
	return p.Run(y.Context(), options)
}

func (y yard) mustRun(p Pipeline) {
	y.Helper()
	_, err := y.run(p, Options{NoSync: true})
	y.check(err)
}

func (y yard) outputs() tree {
	files, root := tree{}, os.DirFS(y.path("out"))
	y.check(fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = fs.ReadFile(root, path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
	return files
}

func (y yard) restore(files tree) {
	y.check(os.RemoveAll(y.path("out")))
	for name, content := range files {
		y.check(os.MkdirAll(y.path("out"), 0o750))
		y.check(os.WriteFile(y.path("out/"+name), content, 0o600))
	}
}

// meaning returns an output as a reader sees it, with its quantization parameters, or nothing if it is missing.
func (y yard) meaning(name string) (string, error) {
	if _, err := os.Stat(y.path("out/" + name)); err != nil {
		return "", nil
	}
	var whole bytes.Buffer
	_, err := y.run(Pipeline{Input: from("out/" + name), Output: Output{Format: "safetensors", Writer: &whole}}, Options{})
	return whole.String(), err
}

func wantNoLeaks(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
}

func from(path string) Input { return Input{Paths: []string{path}} }

func flipped() []stages.Stage { return []stages.Stage{&stages.Reverse{}} }

func quantized(to tensor.Type) []stages.Stage { return []stages.Stage{&stages.Quantize{To: to}} }

// trial is a pipeline whose operations fail in turn.
type trial struct {
	Pipeline
	earlier []stages.Stage // if not nil, a run with these made the outputs before
	options Options
	before  func() // if set, it is called before each run that may have a fault
}

func (y yard) failEach(c trial) {
	// The earlier run is made anew each time, since copies of its files would not be known as tproc's.
	reset := func() {
		y.restore(nil)
		if c.earlier != nil {
			earlier := c.Pipeline
			earlier.Stages = c.earlier
			y.mustRun(earlier)
		}
	}
	reset()
	old := y.outputs()
	y.mustRun(c.Pipeline)
	fresh, injected := y.outputs(), 0
	if fresh.equal(old) {
		y.Fatal("the old outputs cannot be told from the new")
	}
	for _, op := range []string{"stat", "list", "open", "read", "allocate", "write", "lock", "sync", "rename", "remove"} {
		for at := 1; ; at++ {
			reset()
			if c.before != nil {
				c.before()
			}
			in := &injector{op: op, at: at}
			c.options.fault = in.ask
			result, err := y.run(c.Pipeline, c.options)
			if in.paths == nil {
				y.check(err)
				if !y.outputs().equal(fresh) {
					y.Error("a run without a fault gave other outputs")
				}
				break
			}
			injected++
			if wrong := y.judge(in, result, err, old, fresh); wrong != "" {
				y.Errorf("%s %d (%s): %s; the error: %v", op, at, filepath.Base(in.paths[0]), wrong, err)
			}
		}
	}
	if injected == 0 {
		y.Error("no operation was failed")
	}
}

// judge says what is wrong with the outcome of a run that had one fault.
func (y yard) judge(in *injector, result *Result, err error, old, fresh tree) string {
	now := y.outputs()
	if len(result.Failures) > 0 {
		err = result.Failures[0]
	}
	switch {
	case err == nil && !now.equal(fresh):
		return fmt.Sprintf("the run ended well with %v, not the new %v", now, fresh)
	case err == nil && (in.op == "write" || in.op == "sync"):
		return "the fault went unnoticed"
	case err == nil:
		return ""
	case !errors.Is(err, errInjected):
		return "the error has lost its cause"
	case errors.Is(err, ErrInvalid):
		return "the error blames the pipeline"
	case !strings.Contains(err.Error(), filepath.Clean(in.paths[0])) || strings.Contains(err.Error(), ".tproc-"):
		return "the error does not name the user's file"
	}
	for name := range now {
		if old[name] == nil && fresh[name] == nil {
			return "it left " + name
		}
	}
	for name := range fresh {
		if stem, _, inStore := strings.Cut(name, ".zarr/"); inStore {
			name = stem + ".zarr"
		}
		reported := slices.ContainsFunc(result.Outputs, func(path string) bool { return filepath.Base(path) == name })
		if reported && !now.of(name).equal(fresh.of(name)) {
			return name + " is reported, and is not the new output"
		}
		if !reported && !now.of(name).equal(old.of(name)) {
			return name + " is not reported, and is not as it was"
		}
	}
	return ""
}

func TestFaultsInEachFormat(t *testing.T) {
	wantNoLeaks(t)
	outputs := []Output{
		{Path: "x.npz", Compression: "deflate"}, {Path: "x.arrow", Compression: "zstd"}, {Path: "x.arrows", Compression: "lz4"},
	}
	for _, name := range formats.Names() {
		f := formats.ByName(name)
		if !f.Readable() || !f.Writable() {
			continue // each trial both reads and writes the format
		}
		outputs = append(outputs, Output{Path: "x" + append(f.Extensions, ".tensor")[0], Format: Format(f.Name)})
	}
	for _, output := range outputs {
		t.Run(output.Path+" "+string(output.Format)+output.Compression, func(t *testing.T) {
			t.Parallel()
			y := newYard(t)
			y.writeFloats("in.npy", 4, 1)
			y.mustRun(Pipeline{Input: from("in.npy"), Output: output})
			p := Pipeline{Input: from(output.Path), Output: output, Stages: flipped()}
			p.Output.Path = "out/" + output.Path
			if output.Format == "raw" {
				p.Input.Type, p.Input.Shape = tensor.Float32, tensor.Shape{4, 32}
			}
			y.failEach(trial{Pipeline: p, options: Options{NoSync: true}})
			y.failEach(trial{Pipeline: p, earlier: []stages.Stage{}})

			p.Stages = quantized(tensor.Uint8)
			switch output.Format {
			case "gguf":
				return // it holds only its own block types
			case "fbin":
				p.Output.Path = "out/x.u8bin"
			case "fvecs":
				p.Output.Path = "out/x.bvecs"
			}
			fixedScale := &stages.Quantize{To: tensor.Uint8, Scale: stages.Values(3), ZeroPoint: stages.Values(0)}
			y.failEach(trial{Pipeline: p, earlier: append(flipped(), fixedScale), options: Options{NoSync: true}})
		})
	}
}

func TestFaultsInEachKindOfRun(t *testing.T) {
	wantNoLeaks(t)
	file, folder := Output{Path: "out/x.npy"}, Output{Path: "out/"}
	split := Output{Path: file.Path, Split: Split{Rows: 2}}
	codes := quantized(tensor.Uint8)
	half := []stages.Stage{toHalf()}
	chunked := Output{Path: "out/x.zarr", Chunks: tensor.Shape{2, 32}}
	sharded := Output{Path: chunked.Path, Chunks: tensor.Shape{1, 32}, Shards: []int64{2, 32}}
	joined := Input{Paths: []string{"parts"}, Join: Concat}
	for name, c := range map[string]trial{
		"codes":            {Pipeline: Pipeline{Input: from("in.npy"), Output: file, Stages: codes}},
		"codes over codes": {Pipeline: Pipeline{Input: from("in.npy"), Output: file, Stages: codes}, earlier: quantized(tensor.Int4)},
		"codes over plain": {Pipeline: Pipeline{Input: from("in.npy"), Output: file, Stages: codes}, earlier: flipped()},
		"plain over codes": {Pipeline: Pipeline{Input: from("in.npy"), Output: file}, earlier: codes},
		"from codes":       {Pipeline: Pipeline{Input: from("codes.npy"), Output: file, Stages: []stages.Stage{&stages.Dequantize{}}}},
		"split":            {Pipeline: Pipeline{Input: from("in.npy"), Output: split}, earlier: flipped()},
		"join":             {Pipeline: Pipeline{Input: joined, Output: file}, earlier: flipped()},
		"many files":       {Pipeline: Pipeline{Input: from("parts"), Output: folder}, earlier: flipped()},
		"a glob":           {Pipeline: Pipeline{Input: from("parts/*.npy"), Output: Output{Path: "out"}}},
		"a model":          {Pipeline: Pipeline{Input: from("model"), Output: folder, Stages: half}, earlier: []stages.Stage{}},
		"a dataset":        {Pipeline: Pipeline{Input: from("dataset/train"), Output: folder, Stages: half}, earlier: []stages.Stage{}},
		"chunks":           {Pipeline: Pipeline{Input: from("stores/a.zarr"), Output: chunked}, earlier: codes},
		"shards":           {Pipeline: Pipeline{Input: from("in.npy"), Output: sharded}, earlier: flipped()},
		"many stores":      {Pipeline: Pipeline{Input: from("stores"), Output: folder}, earlier: flipped()},
		"keep going": {
			Pipeline: Pipeline{Input: from("parts"), Output: folder, Stages: codes},
			options:  Options{KeepGoing: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			y := newYard(t)
			y.writeFloats("in.npy", 4, 1)
			y.writeFloats("parts/a.npy", 2, 100)
			y.writeFloats("parts/b.npy", 2, 200)
			workshop(y).putPlainModel("model")
			workshop(y).putDataset("dataset")
			y.mustRun(Pipeline{Input: from("parts"), Output: Output{Path: "stores/{stem}.zarr", Chunks: tensor.Shape{1, 32}}})
			y.mustRun(Pipeline{Input: from("in.npy"), Output: Output{Path: "codes.npy"}, Stages: codes})
			for _, c.options.NoSync = range []bool{true, false} {
				y.failEach(c)
			}
		})
	}
}

// A lasting disk fault makes the rollback fail too, and so stops a commit at each step, as a kill would.
func TestLastingFaultsKeepCodesWithTheirParameters(t *testing.T) {
	wantNoLeaks(t)
	kinds := map[string][]stages.Stage{"plain": nil, "int8": quantized(tensor.Int8), "uint4": quantized(tensor.Uint4)}
	for _, turn := range [][2]string{{"int8", "uint4"}, {"plain", "int8"}, {"int8", "plain"}} {
		t.Run(turn[1]+" over "+turn[0], func(t *testing.T) {
			t.Parallel()
			y := newYard(t)
			y.writeFloats("in.npy", 4, 1)
			p := Pipeline{Input: from("in.npy"), Output: Output{Path: "out/x.npy"}}
			var trees [2]tree
			var meanings [2]string
			for i, kind := range turn {
				p.Stages = kinds[kind]
				y.mustRun(p)
				meaning, err := y.meaning("x.npy")
				y.check(err)
				trees[i], meanings[i] = y.outputs(), meaning
			}
			for _, op := range []string{"open", "write", "sync", "rename", "remove"} {
				for at, failed := 1, true; failed; at++ {
					y.restore(trees[0])
					in := &injector{op: op, at: at, lasting: true}
					_, err := y.run(p, Options{NoSync: op != "sync", fault: in.ask})
					if failed = in.paths != nil; failed != errors.Is(err, errInjected) {
						t.Errorf("%s from %d: the run gave %v", op, at, err)
					}
					if meaning, err := y.meaning("x.npy"); err != nil || !slices.Contains(meanings[:], meaning) {
						t.Errorf("%s from %d: the output is neither the old nor the new: %v", op, at, err)
					}
					y.mustRun(p)
					if !y.outputs().equal(trees[1]) {
						t.Errorf("%s from %d: the next run left %v", op, at, y.outputs())
					}
				}
			}
		})
	}
}

// The input changes before each read in turn.
func TestChangedInputIsAnError(t *testing.T) {
	wantNoLeaks(t)
	changes := map[string]func(path string, content []byte) error{
		"shrinks":  func(path string, content []byte) error { return os.Truncate(path, int64(len(content)/2)) },
		"grows":    func(path string, content []byte) error { return os.Truncate(path, int64(len(content)+1)) },
		"vanishes": func(path string, _ []byte) error { return os.Remove(path) },
		"is rewritten": func(path string, content []byte) error {
			other := slices.Concat(content[:len(content)/2], make([]byte, len(content)-len(content)/2))
			return errors.Join(os.WriteFile(path, other, 0o600), os.Chtimes(path, time.Time{}, time.Unix(1, 0)))
		},
	}
	for _, source := range []Output{
		{Path: "x.npy"}, {Path: "x.npz", Compression: "deflate"}, {Path: "x.arrow"}, {Path: "x.safetensors"}, {Path: "x.gguf"},
	} {
		for how, change := range changes {
			t.Run(source.Path+" "+how, func(t *testing.T) {
				t.Parallel()
				y := newYard(t)
				y.writeFloats("in.npy", 4, 1)
				y.mustRun(Pipeline{Input: from("in.npy"), Output: source})
				content, err := os.ReadFile(y.path(source.Path))
				y.check(err)
				for at, changed := 1, true; changed; at++ {
					y.restore(nil)
					y.check(os.WriteFile(y.path(source.Path), content, 0o600))
					in := &injector{op: "read", at: at}
					p := Pipeline{Input: from(source.Path), Output: Output{Path: "out/"}}
					_, err := y.run(p, Options{NoSync: true, fault: func(op, path string) error {
						if in.ask(op, path) != nil {
							return change(path, content)
						}
						return nil
					}})
					noticed := errors.Is(err, store.ErrChanged) || how == "is rewritten" && err != nil // its header may be broken now
					if changed = in.paths != nil; changed != noticed || changed != (len(y.outputs()) == 0) {
						t.Errorf("before read %d: outputs %v, error %v", at, y.outputs(), err)
					}
				}
			})
		}
	}
}
