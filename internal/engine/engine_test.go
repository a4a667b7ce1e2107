package engine_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

const mib = 1 << 20

func newEngine(t *testing.T, cache int64) *engine.Engine {
	e := engine.New(engine.Limits{Threads: 2, Arena: 8 * mib, Slabs: 128 * mib, Window: 8 * mib, Cache: cache})
	t.Cleanup(e.Close)
	return e
}

// unread is a matrix for forecasts, which read nothing.
func unread(rows, columns int64) engine.Array {
	return engine.Stored(tensor.Float32, tensor.Shape{rows, columns}, format.Data{}, false)
}

func quantized(t testing.TB, a engine.Array, block tensor.Shape) engine.Array {
	quantizer, err := kernels.NewQuantizer(kernels.QuantSpec{Code: tensor.Int8, Symmetric: true})
	if err != nil {
		t.Fatal(err)
	}
	measured := engine.Calibrate(a, block, quantizer, true, nil)
	return engine.MapBlocks(measured.Values, engine.Blockwise[float32]{Block: block, First: measured.Scale, To: tensor.Int8,
		Kernel: quantizer.Apply})
}

func TestPassesAreAddedOnlyWhereNeeded(t *testing.T) {
	const side, size = 1 << 15, 4 << 30
	transposed := func() engine.Array { return engine.Transpose(unread(side, side), []int{1, 0}) }
	for name, c := range map[string]struct {
		array         engine.Array
		cache, passes int64
	}{
		"a chain": {engine.Convert(transposed(), tensor.Float16), 1 << 40, 1},
		"a reshape between a transpose and a cast": {engine.Convert(engine.Reshape(transposed(), tensor.Shape{side * side}),
			tensor.Float16), 1 << 40, 1},
		"scales for rows":                   {quantized(t, unread(side, side), tensor.Shape{1, side}), 1 << 40, 1},
		"scales for blocks":                 {quantized(t, unread(side, side), tensor.Shape{128, 128}), 1 << 40, 1},
		"one scale":                         {quantized(t, unread(side, side), tensor.Shape{side, side}), 1 << 40, 2},
		"a cast larger than the cache":      {engine.Convert(unread(side, side), tensor.Float16), 1 << 30, 1},
		"a transpose larger than the cache": {transposed(), 1 << 30, 2},
	} {
		session := newEngine(t, c.cache).NewForecast()
		if err := session.Write(t.Context(), c.array, engine.Destination{At: &store.Buffer{}}); err != nil {
			t.Fatal(err)
		}
		if got := session.Forecast(); int64(got.Passes) != c.passes || got.Read/size != c.passes {
			t.Errorf("%s takes %+v, want %d passes", name, got, c.passes)
		}
	}
}

func TestACastBetweenObjectsTakesNoScratchSpace(t *testing.T) {
	session, object := newEngine(t, 1<<40).NewForecast(), engine.Stored(tensor.Float32, tensor.Shape{1 << 19, 1024},
		format.Data{}, true)
	if err := session.Write(t.Context(), engine.Convert(object, tensor.Float16),
		engine.Destination{InOrder: io.Discard}); err != nil {
		t.Fatal(err)
	}
	if got := session.Forecast(); got.Passes != 1 || got.Scratch != 0 {
		t.Errorf("it takes %+v", got)
	}
}

func TestThinPiecesOfATransposeShareOneCopy(t *testing.T) {
	session := newEngine(t, 1<<40).NewForecast()
	a := engine.InPieces(engine.Transpose(unread(4096, 256), []int{1, 0}))
	for row := range int64(256) {
		if err := session.Write(t.Context(), engine.Rows(a, tensor.Range{Start: row, Step: 1, Count: 1}),
			engine.Destination{At: &store.Buffer{}, Piece: true}); err != nil {
			t.Fatal(err)
		}
	}
	if got := session.Forecast().Read; got > 4*engine.Bytes(a) {
		t.Errorf("%d bytes are read for an array of %d", got, engine.Bytes(a))
	}
}

type noScratch struct{ *testing.T }

func (n noScratch) NewScratch() store.Scratch { return n }
func (noScratch) NewDiskScratch() (store.DiskScratch, error) {
	return nil, errors.New("scratch space was made")
}
func (noScratch) Reserve(int64)                     {}
func (noScratch) Close() error                      { return nil }
func (noScratch) ReadAt([]byte, int64) (int, error) { return 0, errors.New("scratch space was read") }
func (noScratch) WriteAt([]byte, int64) (int, error) {
	return 0, errors.New("scratch space was written")
}

func TestPipesReadInOrderAreNotKept(t *testing.T) {
	piped := func() engine.Array {
		source := store.NewStream(func() (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(make([]byte, 8*mib))),
				nil
		}, -1, noScratch{t})
		return engine.Stored(tensor.Uint8, tensor.Shape{8 << 10, 1 << 10}, format.Data{Source: source}, false)
	}
	session := newEngine(t, 0).NewSession(noScratch{t})
	if err := session.Write(t.Context(), engine.Convert(piped(), tensor.Float16),
		engine.Destination{InOrder: io.Discard, Last: true}); err != nil {
		t.Error(err)
	}
	if err := session.ScanLast(t.Context(), func(engine.Tile) error { return nil }, piped(), piped()); err != nil {
		t.Error(err)
	}
}

func TestElementsBetweenStepsAreNeverRefused(t *testing.T) {
	refuseOnes := func(dst, src []byte) int {
		copy(dst, src)
		return bytes.IndexByte(src, 1)
	}
	a := engine.Map(engine.FromBytes(tensor.Uint8, tensor.Shape{6}, []byte{0, 0, 2, 1, 4, 0}), tensor.Uint8, refuseOnes,
		func(index tensor.Shape, _ string) error { return fmt.Errorf("at %v", index) })
	session := newEngine(t, 0).NewSession(nil)
	if got, err := session.Load(t.Context(), engine.Rows(a, tensor.Range{Step: 2, Count: 3})); err != nil ||
		!bytes.Equal(got, []byte{0, 2, 4}) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := session.Load(t.Context(), engine.Rows(a, tensor.Range{Start: 5, Step: -2, Count: 3})); err == nil ||
		err.Error() != "at [3]" {
		t.Errorf("got %v", err)
	}
}

func TestARefusedElementHasItsIndexAfterAReshape(t *testing.T) {
	transposed := engine.Transpose(engine.FromBytes(tensor.Uint8, tensor.Shape{2, 6},
		[]byte{0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0}), []int{1, 0})
	a := engine.Map(engine.Reshape(transposed, tensor.Shape{4, 3}), tensor.Uint8,
		func(_, src []byte) int { return bytes.IndexByte(src, 1) },
		func(index tensor.Shape, _ string) error { return fmt.Errorf("at %v", index) })
	if _, err := newEngine(t, 0).NewSession(nil).Load(t.Context(), a); err == nil || err.Error() != "at [2, 2]" {
		t.Errorf("got %v", err)
	}
}

func TestAColumnOfNarrowRowsFitsATile(t *testing.T) {
	const rows, columns = 5000, 2179
	stored := make([]byte, rows*columns)
	for i := range stored {
		stored[i] = byte(i % 251)
	}
	// Each result needs a whole column, whose gaps are short enough to read through and together larger than a tile.
	firstAndLast := engine.Regroup(engine.Transpose(engine.FromBytes(tensor.Uint8, tensor.Shape{rows, columns}, stored),
		[]int{1, 0}), engine.Regrouping{
		In: rows, Out: 1, To: tensor.Uint8, Length: 1,
		Kernel: func(dst, src []byte, _, _ int) int {
			for i := range dst {
				dst[i] = src[i*rows] ^ src[i*rows+rows-1]
			}
			return -1
		},
	})
	got, err := newEngine(t, 0).NewSession(nil).Load(t.Context(), firstAndLast)
	if err != nil || len(got) != columns {
		t.Fatal(len(got), err)
	}
	for column, value := range got {
		if want := stored[column] ^ stored[(rows-1)*columns+column]; value != want {
			t.Fatalf("column %d gives %d, want %d", column, value, want)
		}
	}
}
