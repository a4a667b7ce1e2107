package engine_test

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// chunkChecker is an output that holds the engine to the promises of format.ChunkWriter.
type chunkChecker struct {
	t           *testing.T
	want        naive
	file, chunk tensor.Shape
	interleaved int64
	open        int64 // files

	mu      sync.Mutex
	written int64
	begun   map[string]bool // the files
}

func (c *chunkChecker) output(writers int) *format.ChunkedOutput {
	c.begun = map[string]bool{}
	return &format.ChunkedOutput{TensorGrid: format.TensorGrid{File: c.file, Chunk: c.chunk, Writers: writers, Interleaved: c.interleaved},
		NewWriter: func() format.ChunkWriter { return &checkingWriter{c, map[string]*checkedFile{}} }}
}

type checkingWriter struct {
	*chunkChecker
	files map[string]*checkedFile // by their positions in the grid
}

type checkedFile struct {
	chunks []format.Box // those that it still lacks
	done   int64        // elements of the first of them
}

func (w *checkingWriter) begin(start tensor.Shape) *checkedFile {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.begun[start.String()] {
		w.t.Errorf("the file at %v is begun twice", start)
	}
	w.begun[start.String()] = true
	w.open++
	if len(w.files) > 0 && w.open > w.interleaved {
		w.t.Errorf("%d files are open", w.open)
	}
	f := &checkedFile{}
	chunks := format.Grid{Shape: w.file.Clone(), Chunk: w.chunk}
	for axis, index := range start {
		if index%w.file[axis] != 0 {
			w.t.Errorf("a file is begun at %v", start)
		}
		chunks.Shape[axis] = min(w.file[axis], w.want.shape[axis]-index)
	}
	for i := range chunks.Len() {
		box := chunks.Box(i)
		for axis, index := range start {
			box.Start[axis] += index
		}
		f.chunks = append(f.chunks, box)
	}
	return f
}

func (w *checkingWriter) Write(box format.Box, elements []byte) error {
	position := box.Start.Clone()
	for axis, extent := range w.file {
		position[axis] /= extent
	}
	f := w.files[position.String()]
	if f == nil {
		f = w.begin(box.Start)
		w.files[position.String()] = f
	}
	chunk, count := engine.Box(f.chunks[0]), box.Shape.Count()
	isNext := chunk.Index(f.done).Equal(box.Start) && chunk.Index(f.done+count-1).Equal(engine.Box(box).Index(count-1))
	if !isNext || count < chunk.Shape.Count() && 2*w.chunk.Count() <= format.MaxWholeChunk && w.interleaved == 0 {
		return fmt.Errorf("got %v after %d elements of the chunk %v", box, f.done, chunk)
	}
	ranges := make([]tensor.Range, len(box.Shape))
	for axis, extent := range box.Shape {
		ranges[axis] = tensor.Range{Start: box.Start[axis], Step: 1, Count: extent}
	}
	if !bytes.Equal(elements, w.want.picked(ranges).bytes()) {
		return fmt.Errorf("the elements of %v differ", box)
	}
	f.done += count
	if f.done == chunk.Shape.Count() {
		f.chunks, f.done = f.chunks[1:], 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written += count
	if len(f.chunks) == 0 {
		delete(w.files, position.String())
		w.open--
	}
	return nil
}

func (w *checkingWriter) Close() {
	if len(w.files) > 0 {
		w.t.Errorf("a writer is closed with %d files open", len(w.files))
	}
}

func (r chance) chunkOf(shape tensor.Shape) (chunk tensor.Shape) {
	for _, extent := range shape {
		chunk = append(chunk, oneOf(r, 1+extent/40, 8, 16, max(extent, 1), extent+3, 1+r.Int64N(extent+1)))
	}
	return chunk
}

func TestRandomGridsAreWrittenAsOtherGrids(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := newChance(seed)
			values := r.values(oneOf(r, tensor.Shape{}, tensor.Shape{30_000}, tensor.Shape{210, 190}, tensor.Shape{32, 48, 33}))
			scratch := store.NewScratchSpace(t.TempDir(), 64<<20)
			a := engine.FromBytes(tensor.Uint16, values.shape, values.bytes())
			if r.IntN(4) > 0 {
				grid := &format.Grid{Shape: values.shape, Chunk: r.chunkOf(values.shape), ElementSize: 2, Padded: true}
				data := openChunks(t, format.Chunks{Frames: cutIntoChunks(values, grid), Grid: grid}, 64<<20, scratch)
				a = engine.Stored(tensor.Uint16, values.shape, data, r.IntN(2) == 0)
			}
			to := &chunkChecker{t: t, want: values}
			if r.IntN(4) > 0 {
				a, to.want = r.rearrange(a, values)
			}
			to.chunk = r.chunkOf(to.want.shape)
			for _, extent := range to.chunk {
				to.file = append(to.file, extent*oneOf[int64](r, 1, 1, 2, 5))
			}
			if r.IntN(2) == 0 {
				to.file, to.interleaved = to.chunk, oneOf[int64](r, 3, 1000)
			}
			slabs := 2*min(to.chunk.Count(), to.want.shape.Count()) + oneOf[int64](r, 4<<10, 32<<10, 8<<20)
			e := engine.New(engine.Limits{Threads: 1 + r.IntN(4), Arena: 2 * mib, Slabs: slabs})
			defer e.Close()
			session := e.NewSession(scratch)
			defer func() { must.OK(t, session.Close()) }()
			must.OK(t, session.Write(t.Context(), a, engine.Destination{Chunks: to.output(1 + r.IntN(4))}))
			if to.written != to.want.shape.Count() {
				t.Errorf("%d of the elements of %v were written", to.written, to.want.shape)
			}
		})
	}
}

func TestRechunkingDecodesEachChunkOnceAndUsesScratchSpaceOnlyIfItMust(t *testing.T) {
	want := newChance(0).values(tensor.Shape{64, 256, 160})
	frame, column, whole := tensor.Shape{1, 256, 160}, tensor.Shape{64, 16, 16}, want.shape
	for _, c := range []struct {
		from, to    tensor.Shape
		slabs       int64
		interleaved int64
		passes      int
	}{
		{frame, frame, mib, 0, 1},
		{frame, tensor.Shape{4, 32, 32}, mib, 0, 1},
		{frame, column, mib, 0, 2},
		{tensor.Shape{1, 32, 160}, column, mib / 4, 20, 1},
		{tensor.Shape{1, 32, 160}, column, mib / 4, 19, 2},
		{column, frame, mib, 0, 2},
		{frame, whole, mib, 0, 1}, // the output's chunk streams
		{whole, column, mib, 0, 1},
		{whole, whole, mib, 0, 1},
		{column, whole, mib, 0, 2},
	} {
		t.Run(fmt.Sprint(c.from, c.to), func(t *testing.T) {
			grid := &format.Grid{Shape: want.shape, Chunk: c.from, ElementSize: 2, Padded: true}
			frames := cutIntoChunks(want, grid)
			scratch := store.NewScratchSpace(t.TempDir(), 64<<20)
			a := engine.Stored(tensor.Uint16, want.shape, openChunks(t, format.Chunks{Frames: frames, Grid: grid}, mib, scratch), false)
			e := engine.New(engine.Limits{Threads: 1, Arena: 2 * mib, Slabs: c.slabs})
			defer e.Close()
			to := &chunkChecker{t: t, want: want, file: c.to, chunk: c.to, interleaved: c.interleaved}
			forecast, session := e.NewForecast(), e.NewSession(scratch)
			for _, s := range []*engine.Session{forecast, session} {
				must.OK(t, s.Write(t.Context(), a, engine.Destination{Chunks: to.output(1)}))
			}
			must.OK(t, session.Close())
			counts := frames.counts()
			if passes := forecast.Forecast().Passes; passes != c.passes || slices.Min(counts) != 1 || slices.Max(counts) != 1 {
				t.Errorf("%d passes decoded the chunks %v times", passes, counts)
			}
			if to.written != want.shape.Count() {
				t.Errorf("%d elements were written", to.written)
			}
		})
	}
}

func TestASteppedSliceDecodesNoChunkBetweenItsSteps(t *testing.T) {
	r := newChance(0)
	want := r.values(tensor.Shape{12, 30})
	grid := &format.Grid{Shape: want.shape, Chunk: tensor.Shape{2, 30}, ElementSize: 2}
	frames := cutIntoChunks(want, grid)
	a := engine.Stored(tensor.Uint16, want.shape, openChunks(t, format.Chunks{Frames: frames, Grid: grid}, mib, noScratch{t}), false)
	rows := tensor.Range{Start: 1, Step: 4, Count: 3}
	got := must.Get(newEngine(t, 0).NewSession(noScratch{t}).Load(t.Context(), engine.Rows(a, rows)))
	if !bytes.Equal(got, want.picked([]tensor.Range{rows, tensor.All(30)}).bytes()) || !slices.Equal(frames.counts(), []int64{1, 0, 1, 0, 1, 0}) {
		t.Errorf("the elements differ, or the chunks were decoded %v times", frames.counts())
	}
}
