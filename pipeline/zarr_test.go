package pipeline

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// plainStore gives the files of a version 2 array of 8 by 4 bytes, which count up from first, in chunks of two rows.
func plainStore(first byte) map[string][]byte {
	files := map[string][]byte{".zarray": []byte(`{"zarr_format": 2, "shape": [8, 4], "chunks": [2, 4], "dtype": "|u1",
		"compressor": null, "fill_value": 0, "order": "C", "filters": null}`)}
	for chunk := range byte(4) {
		files[fmt.Sprintf("%d.0", chunk)] = counting(first+8*chunk, 8)
	}
	return files
}

func counting(first byte, count int) []byte {
	values := make([]byte, count)
	for i := range values {
		values[i] = first + byte(i)
	}
	return values
}

func (w workshop) putStore(name string, first byte) {
	for key, content := range plainStore(first) {
		w.put(name+"/"+key, content)
	}
}

// elements reads a tensor as bare bytes.
func (w workshop) elements(input string) []byte { return w.bytesOf(input, "raw") }

// entries fails unless a folder has just these files and folders. Unlike files, it sees an empty folder.
func (w workshop) entries(folder string, want ...string) {
	w.Helper()
	entries, err := os.ReadDir(w.path(folder))
	w.ok(err)
	var got []string
	for _, entry := range entries {
		if entry.Name() != ".tproc-labels" {
			got = append(got, entry.Name())
		}
	}
	if !slices.Equal(got, want) {
		w.Errorf("%s holds %q, want %q", folder, got, want)
	}
}

func inChunks(p *Pipeline, chunks ...int64) *Pipeline {
	p.Output.Chunks = chunks
	return p
}

func TestAStoreReplacesOnlyItsOwnKind(t *testing.T) {
	const notOwn = "tproc did not write it"
	own := func(w workshop) { w.run(inChunks(w.pipeline("b.zarr", "out/x.zarr"), 1, 2), Options{}) }
	changed := func(change func(workshop)) func(workshop) {
		return func(w workshop) {
			own(w)
			change(w)
		}
	}
	for name, c := range map[string]struct {
		prepare func(workshop)
		options Options
		refusal string
	}{
		"its own":         {prepare: own},
		"an empty folder": {prepare: func(w workshop) { w.ok(os.MkdirAll(w.path("out/x.zarr"), 0o777)) }},
		"no clobber":      {own, Options{NoClobber: true}, "--no-clobber"},
		"a foreign store": {prepare: func(w workshop) { w.putStore("out/x.zarr", 7) }, refusal: notOwn},
		"a folder":        {prepare: func(w workshop) { w.put("out/x.zarr/notes.txt", []byte("mine")) }, refusal: notOwn},
		"a file":          {prepare: func(w workshop) { w.put("out/x.zarr", []byte("mine")) }, refusal: notOwn},
		"a changed chunk": {prepare: changed(func(w workshop) { w.put("out/x.zarr/c/3/1", []byte("mine")) }), refusal: notOwn},
		"an added file":   {prepare: changed(func(w workshop) { w.put("out/x.zarr/c/notes", []byte("mine")) }), refusal: notOwn},
		"a removed chunk": {prepare: changed(func(w workshop) { w.ok(os.Remove(w.path("out/x.zarr/c/3/1"))) }), refusal: notOwn},
	} {
		for _, output := range []string{"out/x.zarr", "out/x.zarr/"} {
			t.Run(name, func(t *testing.T) {
				w := newWorkshop(t)
				w.putStore("a.zarr", 1)
				w.putStore("b.zarr", 101)
				c.prepare(w)
				p := w.pipeline("a.zarr", output)
				want := w.files("out")
				if c.refusal == "" {
					want = w.oneRun(p)
				}
				_, err := p.Run(t.Context(), c.options)
				if c.refusal == "" {
					w.ok(err)
				} else if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), c.refusal) {
					t.Errorf("got %v, want %q", err, c.refusal)
				}
				w.same(w.files("out"), want)
				w.entries("out", "x.zarr")
			})
		}
	}
}

func TestAStoreThatChangesDuringTheRunIsNotReplaced(t *testing.T) {
	w := newWorkshop(t)
	w.putStore("a.zarr", 1)
	p := w.pipeline("a.zarr", "out/x.zarr")
	w.run(p, Options{})
	slow := w.pauseAt(p.Run, Options{}, "write", "")
	w.put("out/x.zarr/notes.txt", []byte("mine"))
	if err := slow.resume(); err == nil || string(w.files("out")["x.zarr/notes.txt"]) != "mine" {
		t.Errorf("the notes are gone, or the run ended well: %v", err)
	}
	w.entries("out", "x.zarr")
}

func TestResumeRedoesJustTheStoresThatChanged(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(workshop, *Pipeline)
		skipped int
	}{
		"nothing":         {func(workshop, *Pipeline) {}, 2},
		"a chunk":         {func(w workshop, _ *Pipeline) { w.put("in/a.zarr/2.0", counting(200, 8)) }, 1},
		"a removed chunk": {func(w workshop, _ *Pipeline) { w.ok(os.Remove(w.path("in/a.zarr/2.0"))) }, 1},
		"new attributes":  {func(w workshop, _ *Pipeline) { w.put("in/a.zarr/.zattrs", []byte(`{"units": "K"}`)) }, 1},
		"an output":       {func(w workshop, _ *Pipeline) { w.ok(os.RemoveAll(w.path("out/b.zarr"))) }, 1},
		"a parameter":     {func(w workshop, _ *Pipeline) { w.put("mean.zarr/0.0", counting(9, 8)) }, 0},
		"chunks":          {func(_ workshop, p *Pipeline) { p.Output.Chunks = tensor.Shape{4, 4} }, 0},
		"shards":          {func(_ workshop, p *Pipeline) { p.Output.Shards = []int64{4, 4} }, 0},
		"compression":     {func(_ workshop, p *Pipeline) { p.Output.Compression = "gzip" }, 0},
		"the version":     {func(_ workshop, p *Pipeline) { p.Output.Format = "zarr-v2" }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkshop(t)
			w.putStore("in/a.zarr", 1)
			w.putStore("in/b.zarr", 101)
			w.putStore("mean.zarr", 50)
			p := w.pipeline("in", "out/", &stages.Normalize{Mean: stages.Parameter{Path: w.path("mean.zarr")}})
			w.run(p, Options{})
			c.change(w, p)
			if got := w.run(p, Options{Resume: true}).Skipped; got != c.skipped {
				t.Errorf("skipped %d, want %d", got, c.skipped)
			}
			if again := w.run(p, Options{Resume: true}); again.BytesRead > 0 || len(again.Outputs) > 0 {
				t.Errorf("a second resume did %+v", again)
			}
			w.same(w.files("out"), w.oneRun(p))
		})
	}
}

// The input changes before each read in turn.
func TestChangedStoreIsAnErrorOrIsReadAsChanged(t *testing.T) {
	for how, change := range map[string]func(workshop){
		"a chunk is rewritten": func(w workshop) {
			w.put("a.zarr/1.0", counting(200, 8))
			w.ok(os.Chtimes(w.path("a.zarr/1.0"), time.Time{}, time.Unix(1, 0)))
		},
		"a chunk vanishes": func(w workshop) { w.ok(os.Remove(w.path("a.zarr/3.0"))) },
		"a chunk appears":  func(w workshop) { w.put("a.zarr/2.0", counting(200, 8)) },
		"it vanishes":      func(w workshop) { w.ok(os.RemoveAll(w.path("a.zarr"))) },
	} {
		t.Run(how, func(t *testing.T) {
			noticed := 0
			for at := 1; ; at++ {
				w := newWorkshop(t)
				w.putStore("a.zarr", 1)
				w.ok(os.Remove(w.path("a.zarr/2.0")))
				in := &injector{op: "read", at: at}
				_, err := w.pipeline("a.zarr", "x.raw").Run(t.Context(), Options{NoSync: true, fault: func(op, path string) error {
					if in.ask(op, path) != nil {
						change(w)
					}
					return nil
				}})
				if in.paths == nil {
					break
				}
				if errors.Is(err, store.ErrChanged) || errors.Is(err, fs.ErrNotExist) {
					noticed++
				}
				got, written := w.files(".")["x.raw"]
				// A change that comes before the chunks are listed is none.
				if written != (err == nil) || written && !bytes.Equal(got, w.elements("a.zarr")) {
					t.Errorf("before read %d: the output is %v, and the error %v", at, got, err)
				}
			}
			if noticed < 3 {
				t.Errorf("only %d changes were noticed, and three chunks are read", noticed)
			}
		})
	}
}

func TestASliceOfAHugeStoreReadsOnlyItsChunks(t *testing.T) {
	w := newWorkshop(t)
	w.putStore("a.zarr", 1)
	w.put("a.zarr/.zarray", bytes.Replace(plainStore(1)[".zarray"], []byte("[8, 4]"), []byte("[33554432, 33554432]"), 1))
	p := w.pipeline("a.zarr", "out/x.zarr", &stages.Slice{Index: "6:10, :4"})
	p.Memory = LeastMemory
	w.run(p, Options{Resume: true})
	if got := w.elements("out/x.zarr"); !bytes.Equal(got, append(counting(25, 8), make([]byte, 8)...)) {
		t.Errorf("got %v", got)
	}
}
