package pipeline

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/stages"
)

// evict takes a file out of the page cache.
func (y yard) evict(name string) {
	file := must.Get(os.Open(y.path(name)))
	y.check(errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close()))
}

// The files are large enough for direct I/O, and the input is cold. Each run is compared with one that has neither.
func TestFaultsWithDirectIO(t *testing.T) {
	wantNoLeaks(t)
	const rows = 70_001
	for _, output := range []string{"x.npy", "x.npz"} {
		t.Run(output, func(t *testing.T) {
			t.Parallel()
			y := newYard(t)
			y.writeFloats("in.npy", rows, 1)
			p := Pipeline{Input: from("in.npy"), Output: Output{Path: "out/" + output}, Stages: flipped()}
			y.failEach(trial{Pipeline: p, earlier: []stages.Stage{}, before: func() { y.evict("in.npy") }})
		})
	}
}
