package engine_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// taker is a session on a small engine, so that arrays of a few megabytes need every strategy.
type taker struct {
	*testing.T
	*engine.Session
	engine  *engine.Engine
	scratch *store.ScratchFolder
}

func newTaker(t *testing.T, limits engine.Limits) taker {
	k := taker{T: t, engine: engine.New(limits), scratch: store.NewScratchSpace(t.TempDir(), 0)}
	k.scratch.Buffers = &store.WriteBuffers{}
	k.scratch.Buffers.SetSize(store.LeastWriteBuffers)
	k.Session = k.engine.NewSession(k.scratch)
	t.Cleanup(func() {
		k.ok(k.Close())
		k.scratch.Buffers.Close()
		k.engine.Close()
	})
	return k
}

func (k taker) ok(err error) {
	k.Helper()
	if err != nil {
		k.Fatal(err)
	}
}

func (k taker) index(entries []int64, extent int64) *engine.Index {
	w := k.NewIndexWriter(extent)
	k.ok(w.Add(entries...))
	index, err := w.Finish()
	k.ok(err)
	return index
}

// input gives a matrix of bytes as a file, as a pipe, or as an array that is computed.
func (k taker) input(kind string, data []byte, width int64) engine.Array {
	shape := tensor.Shape{int64(len(data)) / width, width}
	if kind == "pipe" {
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
		return engine.Stored(tensor.Uint8, shape, format.Data{Source: store.NewStream(open, -1, k.scratch)}, false)
	}
	file := k.NewScratch()
	_, err := file.WriteAt(data, 0)
	k.ok(err)
	a := engine.Stored(tensor.Uint8, shape, format.Data{Source: file}, false)
	if kind == "computed" {
		return engine.Convert(engine.Convert(a, tensor.Int16), tensor.Uint8)
	}
	return a
}

func randomBytes(size int64) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func rowsAt(data []byte, index *engine.Index, width int64) (taken []byte) {
	entries := make([]int64, index.Len())
	_ = index.Read(entries, 0) // the result shows any error
	for _, row := range entries {
		taken = append(taken, data[row*width:][:width]...)
	}
	return taken
}

// takeUses are the ways to read a take. Each returns what it read, and what that should be, given the take's bytes.
var takeUses = []func(k taker, a engine.Array, taken []byte) (got, want []byte){
	func(k taker, a engine.Array, taken []byte) (got, want []byte) { // to a file
		out := &store.Buffer{}
		k.ok(k.Write(k.Context(), a, engine.Destination{At: out, Last: true, DiscardScales: true}))
		return out.Data, taken
	},
	func(k taker, a engine.Array, taken []byte) (got, want []byte) { // in pieces, in order
		var out bytes.Buffer
		a = engine.InPieces(a)
		rows := a.Shape()[0]
		for first, count := int64(0), rows/40+1; first < rows; first, count = first+count, 3*count {
			box := engine.Box{Start: tensor.Shape{first, 0}, Shape: tensor.Shape{min(count, rows-first), a.Shape()[1]}}
			k.ok(k.Write(k.Context(), a, engine.Destination{InOrder: &out, Box: &box, Last: true}))
		}
		return out.Bytes(), taken
	},
	func(k taker, a engine.Array, taken []byte) (got, want []byte) { // a shard's share, and then the rest
		out, rows := &store.Buffer{}, a.Shape()[0]
		for _, share := range [][2]int64{{rows / 3, rows - rows/3}, {0, rows / 3}} {
			box := engine.Box{Start: tensor.Shape{share[0], 0}, Shape: tensor.Shape{share[1], a.Shape()[1]}}
			k.ok(k.Write(k.Context(), a, engine.Destination{At: out, Box: &box}))
		}
		return out.Data, taken
	},
	func(k taker, a engine.Array, taken []byte) (got, want []byte) { // transposed
		got, err := k.Load(k.Context(), engine.Transpose(a, []int{1, 0}))
		k.ok(err)
		rows, width := int(a.Shape()[0]), int(a.Shape()[1])
		want = make([]byte, len(taken))
		for i, value := range taken {
			want[i%width*rows+i/width] = value
		}
		return got, want
	},
	func(k taker, a engine.Array, taken []byte) (got, want []byte) { // backwards
		rows := a.Shape()[0]
		got, err := k.Load(k.Context(), engine.Rows(a, tensor.Range{Start: rows - 1, Step: -1, Count: rows}))
		k.ok(err)
		for _, row := range slices.Backward(slices.Collect(slices.Chunk(taken, int(a.Shape()[1])))) {
			want = append(want, row...)
		}
		return got, want
	},
	func(k taker, a engine.Array, taken []byte) (got, want []byte) { // shuffled again, and beside itself
		again := engine.Shuffled(9, a.Shape()[0])
		got, err := k.Load(k.Context(), engine.Concat([]engine.Array{engine.Take(a, again, 0), a}, 0))
		k.ok(err)
		return got, append(rowsAt(taken, again, a.Shape()[1]), taken...)
	},
}

func TestTakeMatchesALoop(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	data := randomBytes(6 * mib)
	pick := func(values ...int64) int64 { return values[random.IntN(len(values))] }
	for round := range 400 {
		limits := engine.Limits{Threads: int(pick(1, 2, 5)), Arena: 2 * mib, Slabs: pick(mib/8, mib/4, mib, 8*mib), Cache: pick(1, 1<<40)}
		width := pick(3, 8, 100, 3072, 150_000)
		rows := (300_000 + random.Int64N(min(5*mib, width*100_000))) / width
		kind, listed := []string{"file", "pipe", "computed"}[random.IntN(3)], pick(0, 0, 1, 2, 3)
		t.Run(fmt.Sprint(round, limits, rows, width, kind, listed), func(t *testing.T) {
			k, data := newTaker(t, limits), data[:rows*width]
			index := engine.Shuffled(uint64(round), rows)
			if listed > 0 {
				entries := make([]int64, []int64{1: rows * 3 / 2, 2: rows/2 + 1, 3: min(3, rows/8+1)}[listed])
				for i := range entries {
					entries[i] = random.Int64N(rows) * random.Int64N(2) // half of them ask for one row
				}
				if listed == 2 {
					slices.Sort(entries)
				}
				index = k.index(entries, rows)
			}
			a := engine.Take(k.input(kind, data, width), index, 0)
			if got, want := takeUses[round%len(takeUses)](k, a, rowsAt(data, index, width)); !bytes.Equal(got, want) {
				t.Error("the bytes differ")
			}
		})
	}
}

// countedPipe is a pipe that fails if any of it is kept in scratch space.
func countedPipe(t *testing.T, data []byte, shape tensor.Shape, opened *atomic.Int64) engine.Array {
	open := func() (io.ReadCloser, error) {
		opened.Add(1)
		return io.NopCloser(bytes.NewReader(data)), nil
	}
	return engine.Stored(tensor.Uint8, shape, format.Data{Source: store.NewStream(open, -1, noScratch{t})}, false)
}

func TestPiecesShareOneShuffleOfAPipe(t *testing.T) {
	const width, size = 64, 16 * mib
	data := randomBytes(size)
	// Large pieces sort the buckets as they go, and small ones soon read a sorted copy.
	for pieces, mostMoved := range map[int64]float64{1: 2.1, 2: 2.3, 64: 3.3} {
		k := newTaker(t, engine.Limits{Threads: 2, Arena: 2 * mib, Slabs: 8 * mib, Cache: 1 << 40})
		index := engine.Shuffled(0, size/width)
		var opened atomic.Int64
		a := engine.InPieces(engine.Take(countedPipe(t, data, tensor.Shape{size / width, width}, &opened), index, 0))
		var out bytes.Buffer
		for each, i := size/width/pieces, int64(0); i < pieces; i++ {
			piece := engine.Rows(a, tensor.Range{Start: i * each, Step: 1, Count: each})
			k.ok(k.Write(t.Context(), piece, engine.Destination{InOrder: &out, Piece: pieces > 1, Last: true, DiscardScales: true}))
		}
		read, written := k.engine.Moved()
		if moved := float64(max(read, written)) / size; moved > mostMoved || opened.Load() != 1 {
			t.Errorf("%d pieces move the data %.2f times, and open the pipe %d times", pieces, moved, opened.Load())
		}
		if !bytes.Equal(out.Bytes(), rowsAt(data, index, width)) {
			t.Errorf("%d pieces have the wrong rows", pieces)
		}
	}
}

func TestFewRowsAreReadWhereTheyLie(t *testing.T) {
	const width, rows = 64, 1 << 16
	k := newTaker(t, engine.Limits{Threads: 2, Arena: 2 * mib, Slabs: 8 * mib, Cache: 1 << 40})
	shuffled := engine.Take(k.input("file", randomBytes(rows*width), width), engine.Shuffled(0, rows), 0)
	_, err := k.Load(t.Context(), engine.Rows(shuffled, tensor.All(100)))
	k.ok(err)
	if read, _ := k.engine.Moved(); read > 200*width {
		t.Errorf("a sample of %d bytes reads %d", 100*width, read)
	}
}

type fullDisk struct{ store.Buffer }

var errFull = errors.New("the disk is full")

func (*fullDisk) WriteAt([]byte, int64) (int, error) { return 0, errFull }

func TestAShuffleReportsErrors(t *testing.T) {
	const rows = 4 * mib
	k := newTaker(t, engine.Limits{Threads: 3, Arena: 2 * mib, Slabs: 4 * mib, Cache: 1 << 40})
	shuffled := func(data []byte) engine.Array {
		a := engine.Stored(tensor.Uint8, tensor.Shape{rows}, format.Data{Source: bytes.NewReader(data)}, false)
		return engine.Take(a, engine.Shuffled(0, rows), 0)
	}
	if err := k.Write(t.Context(), shuffled(make([]byte, rows)), engine.Destination{At: &fullDisk{}}); !errors.Is(err, errFull) {
		t.Errorf("a failed write gives %v", err)
	}
	if _, err := k.Load(t.Context(), shuffled(make([]byte, rows/2))); err == nil || !strings.Contains(err.Error(), "ends early") {
		t.Errorf("a short input gives %v", err)
	}
}
