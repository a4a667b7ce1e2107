package sidecar_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	npyio "codeberg.org/sbinet/npyio/npz"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/io/sidecar"
	"github.com/tproc/tproc/tensor"
)

// run holds the arguments to small for one run's output. The zero value stands for no file.
type run struct {
	code  byte
	scale float32
}

// observe gives the output that tproc finds, and checks that NumPy would find the same scale or none.
func observe(t *testing.T, path string) (found run) {
	t.Helper()
	o, err := read(t, path)
	if errors.Is(err, fs.ErrNotExist) {
		return found
	}
	must(t, err)
	x := o.Tensors[0]
	found.code = o.data[x][0]
	if x.Quant != nil {
		found.scale = tensor.As[float32](o.data[x.Quant.Scale])[0]
	}
	if params, err := os.ReadFile(sidecar.Path(path)); err == nil {
		theirs, err := npyio.NewReader(bytes.NewReader(params), int64(len(params)))
		must(t, err)
		var scale []float32
		if theirs.Read("scale.npy", &scale) == nil && scale[0] != found.scale {
			t.Errorf("codes %v sit beside the scale %v", found, scale)
		}
	}
	return found
}

// killEverywhere kills the first run after each step in turn, and from each such state the next run too.
func killEverywhere(t *testing.T, from string, runs []run) {
	before, next := observe(t, filepath.Join(from, "w.npy")), runs[0]
	for taken, whole := 1, false; !whole; taken++ {
		folder := fmt.Sprintf("%s-%d", from, taken)
		must(t, os.CopyFS(folder, os.DirFS(from)))
		path := filepath.Join(folder, "w.npy")
		whole = small(next.code, next.scale).write(t, path, taken)
		if after := observe(t, path); after != next && (whole || after != before) {
			t.Fatalf("%s: writing %v over %v left %v", folder, next, before, after)
		}
		if len(runs) > 1 {
			killEverywhere(t, folder, runs[1:])
		}
	}
}

func TestKillsLeaveTheOldOutputOrTheNew(t *testing.T) {
	for _, old := range []run{{}, {1, 0}, {1, 0.5}} {
		for _, killed := range []run{{2, 0}, {2, 2}, {1, 2}} {
			folder := filepath.Join(t.TempDir(), "steps")
			must(t, os.Mkdir(folder, 0o777))
			if old != (run{}) {
				small(old.code, old.scale).write(t, filepath.Join(folder, "w.npy"), allSteps)
			}
			killEverywhere(t, folder, []run{killed, {3, 3 * float32(killed.code-1)}})
		}
	}
}

func TestTheNextRunClearsSpares(t *testing.T) {
	for _, killed := range []run{{2, 0}, {2, 2}} {
		for _, last := range []run{{3, 0}, {3, 3}} {
			for taken, whole := 1, false; !whole; taken++ {
				folder := t.TempDir()
				path := filepath.Join(folder, "w.npy")
				small(1, 0.5).write(t, path, allSteps)
				whole = small(killed.code, killed.scale).write(t, path, taken)
				small(last.code, last.scale).write(t, path, allSteps)
				want := []string{path}
				if last.scale != 0 {
					want = append(want, sidecar.Path(path))
				}
				if got := formattest.Glob(t, filepath.Join(folder, "*")); !slices.Equal(got, want) {
					t.Errorf("%v killed after %d steps, then %v, left %v", killed, taken, last, got)
				}
			}
		}
	}
}

func TestUnreadSidecarIsNotTakenForAForeignFile(t *testing.T) {
	path, errDisk := filepath.Join(t.TempDir(), "w.npy"), errors.New("bad disk")
	small(1, 0.5).write(t, path, allSteps)
	st := store.NewLocal(store.LocalOptions{Fault: func(op, _ string) error {
		if op == "read" {
			return errDisk
		}
		return nil
	}})
	if _, err := sidecar.Steps(t.Context(), st, path, nil, nil); !errors.Is(err, errDisk) {
		t.Errorf("got %v", err)
	}
	must(t, st.Close())
}

func TestPlainDataLeavesAForeignFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "w.npy")
	must(t, os.WriteFile(sidecar.Path(path), []byte("somebody's work"), 0o666))
	small(1, 0).write(t, path, allSteps)
	if got := formattest.Contents(t, sidecar.Path(path)); string(got) != "somebody's work" {
		t.Errorf("it became %q", got)
	}
}
