package pipeline

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

func TestResumeRedoesJustWhatChanged(t *testing.T) {
	touch := func(name string) func(workshop, *Pipeline) {
		return func(w workshop, _ *Pipeline) { w.ok(os.Chtimes(w.path(name), time.Time{}, time.Now().Add(time.Hour))) }
	}
	for name, c := range map[string]struct {
		change  func(workshop, *Pipeline)
		skipped int
	}{
		"nothing":        {func(workshop, *Pipeline) {}, 3},
		"memory, origin": {func(_ workshop, p *Pipeline) { p.Memory, p.Stages[0].Selection().Origin = LeastMemory, "p.yaml:9:1" }, 3},
		"spelling":       {func(w workshop, p *Pipeline) { p.Input.Paths = []string{w.path("in") + "/../in/*.npy"} }, 3},
		"a new input":    {func(w workshop, _ *Pipeline) { w.put("in/00.npy", w.noise(9, 0, 4, 8)) }, 3},
		"an input":       {touch("in/1.npy"), 2},
		"an output":      {touch("out/1.npy"), 2},
		"a sidecar":      {func(w workshop, _ *Pipeline) { w.ok(os.Remove(w.path("out/2.quant.npz"))) }, 2},
		"a moved output": {func(w workshop, _ *Pipeline) { w.ok(os.Rename(w.path("out/1.npy"), w.path("out/2.npy"))) }, 1},
		"a parameter":    {touch("mean.npy"), 0},
		"an option":      {func(_ workshop, p *Pipeline) { p.Stages[1] = inGroups(tensor.Int8, 2) }, 0},
		"a false option": {func(_ workshop, p *Pipeline) { p.Stages[1].(*stages.Quantize).Symmetric = new(false) }, 0},
		"the dtype":      {func(_ workshop, p *Pipeline) { p.Input.Type = tensor.Float32 }, 0},
		"the format":     {func(_ workshop, p *Pipeline) { p.Output.Format = "npz" }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkshop(t)
			for i := range 3 {
				w.put(fmt.Sprintf("in/%d.npy", i), w.noise(uint64(i), -1, 4, 8))
			}
			w.put("mean.npy", w.noise(7, 0, 8))
			p := w.pipeline("in", "out/", &stages.Normalize{Mean: stages.Parameter{Path: w.path("mean.npy")}},
				inGroups(tensor.Int8, 4))
			w.run(p, Options{})
			w.run(p, Options{}) // replacing a sidecar takes a different code path from adding one
			c.change(w, p)
			if got := w.run(p, Options{Resume: true}).Skipped; got != c.skipped {
				t.Errorf("skipped %d, want %d", got, c.skipped)
			}
			if again := w.run(p, Options{Resume: true}); again.BytesRead > 0 || len(again.Outputs) > 0 {
				t.Errorf("a second resume did %+v", again)
			}
			p.Output.Path = "fresh/"
			w.run(p, Options{})
			resumed, fresh := w.files("out"), w.files("fresh")
			if name != "the format" {
				w.same(resumed, fresh)
			}
		})
	}
}

func TestResumeAfterAFailedRun(t *testing.T) {
	w := newWorkshop(t)
	for i := range 5 {
		w.put(fmt.Sprintf("in/%d.npy", i), w.noise(uint64(i), -1, 16))
	}
	p := w.pipeline("in", "out/", toHalf())
	_, err := p.Run(t.Context(), Options{Threads: 1, NoSync: true, fault: func(op, path string) error {
		if op == "write" && strings.HasSuffix(path, "3.npy") {
			return errors.New("broken")
		}
		return nil
	}})
	if result := w.run(p, Options{Resume: true}); err == nil || result.Skipped != 3 || len(result.Outputs) != 2 {
		t.Errorf("after %v: %+v", err, result)
	}
}

func TestResumeTrustsNoGoStageAndNoPipe(t *testing.T) {
	w := newWorkshop(t)
	w.put("in.npy", w.noise(1, 0, 16))
	mapped := w.pipeline("in.npy", "a.npy", stages.Map("copy", func(dst, x []float32) { copy(dst, x) }))
	piped := w.pipeline("-", "b.npy")
	for _, p := range []*Pipeline{mapped, mapped, piped, piped} {
		p.Input.Reader = strings.NewReader(string(w.noise(1, 0, 16)))
		if w.run(p, Options{Resume: true}).Skipped > 0 {
			t.Errorf("skipped %s", p.Output.Path)
		}
	}
}

func TestResumeSeesThroughZeroPointsLeftOut(t *testing.T) {
	w := newWorkshop(t)
	w.put("in.npy", w.noise(1, 0, 64, 64))
	p := w.pipeline("in.npy", "out/w.safetensors", inGroups(tensor.Uint8, 2))
	p.Output.Split.Bytes = 2000
	w.run(p, Options{})
	if result := w.run(p, Options{Resume: true}); result.Skipped != 1 {
		t.Errorf("%+v", result)
	}
}
