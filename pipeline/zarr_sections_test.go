package pipeline

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/tproc/tproc/internal/seeded"
	"github.com/tproc/tproc/tensor"
)

// Frames of these compressions are read in sections, and the time series are written side by side.
func TestFramesBecomeTimeSeriesInOnePassWithTheSameBytesAsInTwo(t *testing.T) {
	shape := tensor.Shape{70, 1024, 500}
	values := seeded.Bytes(int(shape.Count()) * 2)
	for i := 1; i < len(values); i += 2 {
		values[i] = byte(i >> 16) // the high bytes compress
	}
	clear(values[:len(values)/3]) // the fill value
	for _, compression := range []string{"none", "blosc-lz4"} {
		t.Run(compression, func(t *testing.T) {
			w := newWorkshop(t)
			w.put("x.bin", values)
			frames := inChunks(w.pipeline("x.bin", "frames.zarr"), 1, 1024, 512)
			frames.Input.Type, frames.Input.Shape = tensor.Uint16, shape
			frames.Output.Compression = compression
			w.run(frames, Options{NoSync: true})

			for threads, memory := range map[int]int64{1: 64 << 20, 2: 256 << 20} {
				p := inChunks(w.pipeline("frames.zarr", fmt.Sprintf("%d/series.zarr", threads)), -1, 128, 48)
				p.Memory = memory
				w.run(p, Options{Threads: threads, NoSync: true})
			}
			forecast, err := inChunks(w.pipeline("frames.zarr", "y.zarr"), -1, 128, 48).Plan(t.Context(), Options{Threads: 2})
			w.ok(err)
			if forecast.Passes != 1 {
				t.Errorf("it takes %d passes", forecast.Passes)
			}
			w.same(w.files("1"), w.files("2"))
			if !bytes.Equal(w.elements("2/series.zarr"), values) {
				t.Error("the elements differ")
			}

			w.ok(os.Truncate(w.path("frames.zarr/c/69/0/0"), 300_000))
			_ = w.failsWith(w.pipeline("frames.zarr", "y.npy"), `"c/69/0/0"`)
		})
	}
}
