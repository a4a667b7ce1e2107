package engine_test

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/seeded"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// blockCounter counts the bytes of writes that start and end on blocks of 512 KiB.
type blockCounter struct {
	store.Buffer
	aligned atomic.Int64
}

func (b *blockCounter) WriteAt(p []byte, offset int64) (int, error) {
	if (offset|int64(len(p)))%(512<<10) == 0 {
		b.aligned.Add(int64(len(p)))
	}
	return b.Buffer.WriteAt(p, offset)
}

func TestWritesAreAlignedInTheFile(t *testing.T) {
	const rows, columns, header = 40_009, 1201, 131
	data, file := seeded.Bytes(rows*columns), &blockCounter{}
	a := engine.FromBytes(tensor.Uint8, tensor.Shape{rows, columns}, data)
	if err := newEngine(t, 0).NewSession(nil).Write(t.Context(), a,
		engine.Destination{At: format.Section(file, header, rows*columns)}); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(file.Data[header:], data) {
		t.Error("the bytes differ")
	}
	if aligned := file.aligned.Load(); aligned < rows*columns*2/3 {
		t.Errorf("%d of %d bytes were in aligned writes", aligned, rows*columns)
	}
}

func TestTheFirstRefusedElementIsReported(t *testing.T) {
	// Another worker starts on the later one long before the first reaches its own.
	data := make([]byte, 64*mib)
	for i := 7 * mib; i < len(data); i += mib / 4 {
		data[i] = 1
	}
	a := engine.Map(engine.FromBytes(tensor.Uint8, tensor.Shape{int64(len(data))}, data), tensor.Uint8,
		func(_, src []byte) int { return bytes.IndexByte(src, 1) },
		func(index tensor.Shape, _ string) error { return fmt.Errorf("at %v", index) })
	if _, err := newEngine(t, 0).NewSession(nil).Load(t.Context(), a); err == nil || err.Error() != "at [7340032]" {
		t.Errorf("got %v", err)
	}
}
