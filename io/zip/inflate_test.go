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
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	decoder := must.Get(longReads.NewDecoder())
	must.OK(t, decoder.Reset(&packed))
	must.Get(io.ReadFull(decoder, got))
	runtime.ReadMemStats(&after)
	if held := int64(after.TotalAlloc - before.TotalAlloc); held > longReads.Memory() || !bytes.Equal(got, want) {
		t.Errorf("wrong bytes, or it holds %d and says %d", held, longReads.Memory())
	}
}
