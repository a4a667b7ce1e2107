//go:build unix

package engine_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

const mappedSide = 4096

// mappedFile is mapped whatever its pages are, and cannot be read.
type mappedFile struct {
	*testing.T
	path     string
	mapping  []byte
	unloaded atomic.Int64
}

func (*mappedFile) ReadAt([]byte, int64) (int, error) { return 0, io.ErrNoProgress }
func (m *mappedFile) Mapped() []byte                  { return m.mapping }

func (m *mappedFile) Unload(pages []byte) {
	m.unloaded.Add(int64(len(pages)))
	if len(pages) > 8*mib {
		m.Errorf("%d bytes were resident", len(pages))
	}
}

func mapMatrix(t *testing.T) (*mappedFile, engine.Array) {
	m := &mappedFile{T: t, path: filepath.Join(t.TempDir(), "matrix")}
	must.OK(t, os.WriteFile(m.path, seeded.Bytes(4*mappedSide*mappedSide), 0o600))
	file := must.Get(os.Open(m.path))
	defer file.Close() //nolint:errcheck // only read
	m.mapping = must.Get(unix.Mmap(int(file.Fd()), 0, 4*mappedSide*mappedSide, unix.PROT_READ, unix.MAP_SHARED))
	t.Cleanup(func() { _ = unix.Munmap(m.mapping) })
	return m, engine.Stored(tensor.Int32, tensor.Shape{mappedSide, mappedSide}, format.Data{Source: m}, false)
}

func TestAMappedFileIsUnloadedAsItIsUsed(t *testing.T) {
	file, a := mapMatrix(t)
	scribble := func(dst, src []byte) int {
		copy(dst, src)
		clear(src)
		return -1
	}
	got, err := newEngine(t, 0).NewSession(nil).Load(t.Context(), engine.Map(engine.Detached(a), a.Type(), scribble, nil))
	if err != nil || !bytes.Equal(got, file.mapping) {
		t.Fatalf("the bytes differ, or %v", err)
	}
	if unloaded := file.unloaded.Load(); unloaded < engine.Bytes(a) {
		t.Errorf("%d of %d bytes were unloaded", unloaded, engine.Bytes(a))
	}
}

func TestAScanHasTheSameTilesMappedOrNot(t *testing.T) {
	file, mapped := mapMatrix(t)
	var tiles [2]atomic.Int64
	for i, a := range []engine.Array{mapped, engine.FromBytes(mapped.Type(), mapped.Shape(), file.mapping)} {
		must.OK(t, newEngine(t, 0).NewSession(nil).Scan(t.Context(), func(engine.Tile) error {
			tiles[i].Add(1)
			return nil
		}, a))
	}
	if tiles[0].Load() != tiles[1].Load() {
		t.Errorf("%d tiles mapped, and %d read", tiles[0].Load(), tiles[1].Load())
	}
}

func TestAMappedFileThatShrinksIsAnError(t *testing.T) {
	file, a := mapMatrix(t)
	if err := os.Truncate(file.path, 20*mib); err != nil {
		t.Fatal(err)
	}
	session := newEngine(t, 0).NewSession(store.NewScratchSpace(t.TempDir(), 0))
	for name, a := range map[string]engine.Array{
		"copy": a, "cast": engine.Convert(a, tensor.Float32), "quantize": quantized(t, a, tensor.Shape{1, mappedSide}),
		"measure": quantized(t, a, a.Shape()), "transpose": engine.Transpose(a, []int{1, 0}),
	} {
		for _, to := range []engine.Destination{{At: &store.Buffer{}}, {InOrder: io.Discard}} {
			if err := session.Write(t.Context(), a, to); !errors.Is(err, store.ErrChanged) {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
	if err := session.Close(); err != nil {
		t.Error(err)
	}
}
