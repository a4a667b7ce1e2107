package pipeline

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// refuses runs a pipeline that must fail with a message that contains all the words.
func (w workshop) refuses(p *Pipeline, words ...string) error {
	w.Helper()
	_, err := p.Run(w.Context(), Options{NoSync: true})
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			w.Fatalf("%q to %q gave %v, want %q", p.Input.Paths, p.Output.Path, err, word)
		}
	}
	return err
}

func (w workshop) symlink(name, target string) {
	w.Helper()
	w.ok(os.MkdirAll(filepath.Dir(w.path(name)), 0o777))
	if err := os.Symlink(target, w.path(name)); err != nil {
		w.Skip(err)
	}
}

func (w workshop) holdsOnly(folder string, want ...string) {
	w.Helper()
	if got := slices.Sorted(maps.Keys(w.files(folder))); !slices.Equal(got, want) {
		w.Fatalf("%s holds %q, want %q", folder, got, want)
	}
}

// bytesOf gives what a pipeline writes to standard output.
func (w workshop) bytesOf(input string, f Format, list ...stages.Stage) []byte {
	w.Helper()
	var out bytes.Buffer
	p := w.pipeline(input, "-", list...)
	p.Output.Writer, p.Output.Format = &out, f
	w.run(p, Options{})
	return out.Bytes()
}

func TestAMissingFolderHidesNoInput(t *testing.T) {
	w := newWorkshop(t)
	w.put("in/a.npy", w.noise(1, 0, 4))
	before := w.files("in")
	w.symlink("alias", "in")
	w.symlink("link.npy", "new/../in/a.npy")
	for _, output := range []string{
		"new/../in/a.npy", "in/x/y/../.././a.npy", "in/x/./../a.npy", "new/../in", "new/../alias/",
		"new/../in/{stem}.npy", "{stem}/../alias/a.npy", "{stem}/../in/a.npy", "link.npy",
	} {
		_ = w.refuses(w.pipeline("in/a.npy", output, toHalf()), "also the input")
	}
	found, err := catalog.Find(t.Context(), *w.pipeline("in/a.npy", "new/../in/a.npy").job(Options{}))
	w.ok(err)
	defer found.Close()
	contents, err := found.Open(t.Context(), 0)
	w.ok(err)
	contents.Close()
	if err := found.Publish(t.Context(), []byte("x")); !errors.Is(err, ErrInvalid) {
		t.Errorf("Publish gave %v", err)
	}
	w.same(w.files("in"), before)
	w.run(w.pipeline("in/a.npy", "new/../out/a.npy"), Options{})
	w.same(w.files("out"), before)
}

func TestALinkBetweenOutputsIsReplaced(t *testing.T) {
	w := newWorkshop(t)
	w.put("in/a.npy", w.noise(1, 0, 4))
	w.put("in/b.npy", w.noise(2, 0, 4))
	w.symlink("out/a.npy", "b.npy")
	w.run(w.pipeline("in", "out/"), Options{})
	w.same(w.files("out"), w.files("in"))
}

func TestSidecarsFollowLinks(t *testing.T) {
	w := newWorkshop(t)
	w.put("a.npy", w.noise(1, 0, 4, 8))
	w.put("b.npy", w.noise(2, 5, 4, 8))
	decodes := func(codes, source string) {
		t.Helper()
		got := w.bytesOf(codes, "", &stages.Dequantize{})
		if !bytes.Equal(got, w.bytesOf(source, "", inGroups(tensor.Int8, 4), &stages.Dequantize{})) {
			t.Errorf("%s does not give the values of %s", codes, source)
		}
	}
	w.run(w.pipeline("a.npy", "real/w.npy", inGroups(tensor.Int8, 4)), Options{})
	w.symlink("l.npy", "real/w.npy")
	decodes("l.npy", "a.npy")
	w.run(w.pipeline("b.npy", "l.npy", inGroups(tensor.Int8, 4)), Options{})
	decodes("l.npy", "b.npy")
	decodes("real/w.npy", "b.npy")

	w.put("blobs/1", w.files("real")["w.npy"])
	w.put("blobs/2", w.files("real")["w.quant.npz"])
	w.symlink("hub/w.npy", "../blobs/1")
	w.symlink("hub/w.quant.npz", "../blobs/2")
	decodes("hub/w.npy", "b.npy")
	w.run(w.pipeline("a.npy", "hub/w.npy", inGroups(tensor.Int8, 4)), Options{})
	decodes("hub/w.npy", "a.npy")

	w.run(w.pipeline("a.npy", "l.npy"), Options{})
	w.holdsOnly("real", "w.npy")
}

func TestASplitLeavesNoEarlierPieces(t *testing.T) {
	for _, output := range []string{"out/x.npy", "out/x{index}.npy", "out/"} {
		w := newWorkshop(t)
		w.put("a.npy", w.noise(1, 0, 8, 2))
		p := w.pipeline("a.npy", output)
		p.Output.Split.Rows = 2
		w.run(p, Options{})
		w.run(p, Options{})
		before := w.files("out")
		p.Output.Split.Rows = 4
		_ = w.refuses(p, "left over from an earlier run")
		w.same(w.files("out"), before)
	}
}

func TestAPipeMustHaveItsDeclaredLength(t *testing.T) {
	w := newWorkshop(t)
	w.put("a.npy", w.noise(1, 0, 5000, 8))
	head := &stages.Slice{Index: "[:2]"}
	for _, f := range []Format{"npy", "safetensors", "fbin", "gguf", "arrow-tensor"} {
		whole := w.bytesOf("a.npy", f)
		piped := func(data []byte, list ...stages.Stage) *Pipeline {
			p := w.pipeline("-", "out/"+string(f)+".npy", list...)
			p.Input.Reader, p.Input.Format = bytes.NewReader(data), f
			return p
		}
		_ = w.refuses(piped(whole[:len(whole)-100], head), "cut short", "[5000, 8]", "bytes expected")
		_ = w.refuses(piped(whole[:len(whole)/2]), "cut short", "[5000, 8]", "bytes expected")
		if f == "safetensors" {
			_ = w.refuses(piped(append(whole, 0), head), "goes on after")
		}
		if _, err := os.Stat(w.path("out/" + string(f) + ".npy")); err == nil {
			t.Errorf("%s: an output was published", f)
		}
		w.run(piped(whole, head), Options{})
		if !bytes.Equal(w.files("out")[string(f)+".npy"], w.noise(1, 0, 2, 8)) {
			t.Errorf("%s: the rows differ", f)
		}
	}
}

func TestABareNameIsAFolderForManyInputs(t *testing.T) {
	w := newWorkshop(t)
	w.put("in/a.npy", w.noise(1, 0, 4))
	w.run(w.pipeline("in", "folder"), Options{})
	w.holdsOnly("folder", "a.npy")
	w.run(w.pipeline("in/*.npy", "glob"), Options{})
	w.holdsOnly("glob", "a.npy")
	w.run(w.pipeline("in/a.npy", "one/file"), Options{})
	w.holdsOnly("one", "file")
	want := w.putPlainModel("model")
	w.run(w.pipeline("model", "copy"), Options{})
	w.holdsModel("copy", want)
}

func TestAFolderOfRawCodes(t *testing.T) {
	w := newWorkshop(t)
	w.put("a.npy", w.noise(1, 0, 4, 8))
	w.run(w.pipeline("a.npy", "codes/a.bin", inGroups(tensor.Int8, 4)), Options{})
	got := w.bytesOf("codes", "npy", &stages.Dequantize{})
	if !bytes.Equal(got, w.bytesOf("a.npy", "", inGroups(tensor.Int8, 4), &stages.Dequantize{})) {
		t.Error("the values differ")
	}
	w.put("codes/other.bin", []byte("no tensor"))
	_, err := w.pipeline("codes", "out/").Run(t.Context(), Options{})
	if err == nil || !strings.Contains(err.Error(), "other.bin: it is a raw file") {
		t.Errorf("got %v", err)
	}
}

func TestAMissingInput(t *testing.T) {
	w := newWorkshop(t)
	err := w.refuses(w.pipeline("nope.npy", "o.npy"), "nope.npy")
	if err.Error() != w.dir+"/nope.npy: no such file" || !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
}

func TestAJoinIsRefusedBeforeAllItsHeadersAreRead(t *testing.T) {
	w := newWorkshop(t)
	many := weights{}
	for i := range 2000 {
		many[strconv.Itoa(i)] = floatWeight([]float32{1}, 1)
	}
	w.putWeights("a.safetensors", many)
	p := w.pipeline("a.safetensors", "o.safetensors")
	p.Input.Paths, p.Input.Join, p.Memory = slices.Repeat(p.Input.Paths, 500), Concat, LeastMemory
	_ = w.refuses(p, "joined files", "raise memory")
}
