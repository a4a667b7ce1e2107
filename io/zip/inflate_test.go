package zip

import (
	"bytes"
	"compress/flate"
	"io"
	"runtime"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
)

func TestDecoderHoldsWhatItSays(t *testing.T) {
	want := seeded.Bytes(300 << 10)
	for i := range want {
		want[i] &= 0x1f // so that the blocks have Huffman tables
	}
	var packed bytes.Buffer
	w := must.Get(flate.NewWriter(&packed, flate.DefaultCompression))
	must.Get(w.Write(want))
	must.OK(t, w.Close())

	got := make([]byte, len(want))
	allocated := func() int64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		decoder := must.Get(longReads.NewDecoder())
		must.OK(t, decoder.Reset(bytes.NewReader(packed.Bytes())))
		must.Get(io.ReadFull(decoder, got))
		runtime.ReadMemStats(&after)
		return int64(after.TotalAlloc - before.TotalAlloc)
	}
	// The count includes what the runtime allocates meanwhile, as for a new thread.
	if held := min(allocated(), allocated(), allocated()); held > longReads.Memory() || !bytes.Equal(got, want) {
		t.Errorf("wrong bytes, or it holds %d and says %d", held, longReads.Memory())
	}
}
