package formattest

import (
	"bytes"
	"testing"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// Write runs a layout on a seekable output and on a pipe. Both must give the same bytes, of the planned size.
func Write(t testing.TB, layout *format.Layout, data format.Filler) []byte {
	t.Helper()
	file, pipe := &store.Buffer{}, &store.Buffer{Sequential: true}
	for _, out := range []*store.Buffer{file, pipe} {
		if err := layout.Write(t.Context(), out, data); err != nil {
			t.Fatalf("writing (seekable: %v): %v", out.Seekable(), err)
		}
	}
	if !bytes.Equal(file.Data, pipe.Data) {
		t.Fatalf("a file's %d bytes differ from a pipe's %d", len(file.Data), len(pipe.Data))
	}
	if layout.Size != -1 && layout.Size != int64(len(file.Data)) {
		t.Fatalf("wrote %d bytes, planned %d", len(file.Data), layout.Size)
	}
	return file.Data
}
