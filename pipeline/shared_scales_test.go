package pipeline

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3/s3test"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

func acrossFiles() *stages.Quantize {
	return &stages.Quantize{To: tensor.Uint8, Across: stages.AcrossFiles, Blocking: stages.Blocking{Axis: new(-1)}}
}

func TestSharedScalesOnS3(t *testing.T) {
	b := newBucket(t)
	for i := range 3 {
		b.putBoth(fmt.Sprintf("in/%d.npy", i), b.noise(uint64(i), float32(i-2), 50+int64(i), 40))
	}
	b.matchesDisk(b.pipeline("in/*.npy", "across/", acrossFiles()))

	b.run(b.pipeline("in/*.npy", "like/", &stages.Quantize{Like: stages.Path(s3test.URL("across/1.npy"))}), Options{})
	b.same(b.files("like"), b.files("across"))

	joined, whole := b.pipeline("across/*.npy", "joined/all.npz"), b.pipeline("in/*.npy", "whole/all.npz", acrossFiles())
	joined.Input.Join, whole.Input.Join = Concat, Concat
	b.matchesDisk(joined)
	b.run(whole, Options{})
	b.same(b.files("joined"), b.files("whole"))
}

func TestAcrossRefusesAnInputThatChangesAfterItsSurvey(t *testing.T) {
	w := newWorkshop(t)
	w.put("in/0.npy", w.noise(0, 0, 5, 4))
	w.put("in/1.npy", w.noise(1, 0, 5, 4))
	changed := false
	change := stages.EachTensor("change", func(_ *stages.Step, t *stages.Tensor) error {
		if t.Name() == "1" && !changed {
			changed = true
			w.put("in/0.npy", w.noise(2, 100, 6, 4))
		}
		return nil
	})
	_, err := w.pipeline("in/*.npy", "out/", change, acrossFiles()).Run(t.Context(), Options{Threads: 1})
	if _, missing := os.Stat(w.path("out")); !errors.Is(err, store.ErrChanged) || missing == nil {
		t.Errorf("got %v, want %v and no output", err, store.ErrChanged)
	}
}
