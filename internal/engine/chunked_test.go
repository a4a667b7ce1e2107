package engine_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

// countedFrames are frames that need no decoder, and count how often each is opened.
type countedFrames struct {
	frames [][]byte
	opened []atomic.Int64
	extra  int64 // added to the declared lengths
}

func newFrames(frames [][]byte) *countedFrames {
	return &countedFrames{frames: frames, opened: make([]atomic.Int64, len(frames))}
}

func (c *countedFrames) Len() int { return len(c.frames) }

func (c *countedFrames) Frame(i int) (store.Codec, int64) {
	return nil, int64(len(c.frames[i])) + c.extra
}

func (c *countedFrames) Open(i int, _ store.Decoder) (io.Reader, error) {
	c.opened[i].Add(1)
	return bytes.NewReader(c.frames[i]), nil
}

func (c *countedFrames) counts() (counts []int64) {
	for i := range c.opened {
		counts = append(counts, c.opened[i].Load())
	}
	return counts
}

func cutIntoChunks(n naive, grid *format.Grid) *countedFrames {
	frames := make([][]byte, grid.Len())
	for i := range frames {
		box := grid.Box(i)
		frames[i] = tabulate(grid.StoredShape(box.Shape), func(index tensor.Shape) uint16 {
			for axis := range index {
				index[axis] += box.Start[axis]
				if index[axis] >= n.shape[axis] {
					return 0xdead
				}
			}
			return n.at(index)
		}).bytes()
	}
	return newFrames(frames)
}

// openChunks checks at the end of the test that the pool got everything back.
func openChunks(t *testing.T, chunks format.Chunks, poolBytes int64, scratch store.ScratchSpace) format.Data {
	options := format.ReadOptions{Pool: store.NewPool(poolBytes), Scratch: scratch}
	data, closer := options.OpenChunks(chunks)
	t.Cleanup(func() {
		must.OK(t, closer.Close())
		if counts := options.Pool.Counts(); counts.InUse != 0 || counts.Peak > poolBytes {
			t.Errorf("a pool of %d bytes ends with %+v", poolBytes, counts)
		}
	})
	return data
}

func TestRandomGridsEqualTheNaiveVersionAndDecodeEachChunkOnce(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := newChance(seed)
			want := r.values(oneOf(r, tensor.Shape{}, tensor.Shape{0, 4}, tensor.Shape{30_000}, tensor.Shape{210, 190},
				tensor.Shape{30, 41, 33}))
			grid := &format.Grid{Shape: want.shape, ElementSize: 2, Padded: r.IntN(2) == 0}
			for _, extent := range want.shape {
				grid.Chunk = append(grid.Chunk, oneOf(r, 5, 16, extent+1, 1+r.Int64N(extent+1)))
			}
			frames := cutIntoChunks(want, grid)
			scratch := store.NewScratchSpace(t.TempDir(), 64<<20)
			data := openChunks(t, format.Chunks{Frames: frames, Grid: grid}, oneOf[int64](r, 1, 16<<10, 64<<10, 64<<20), scratch)

			a, rearranged := r.rearrange(engine.Stored(tensor.Uint16, want.shape, data, false), want)
			r.check(t, r.session(t, scratch), a, rearranged)
			if counts := frames.counts(); slices.Max(append(counts, 0)) > 1 {
				t.Errorf("chunks of %v were decoded %v times", grid.Chunk, counts)
			}
			got := must.Get(formattest.ReadAll(&format.Tensor{Type: tensor.Uint16, Shape: want.shape, Data: data}))
			if !bytes.Equal(got, want.bytes()) {
				t.Error("ReadAt gives other bytes")
			}
		})
	}
}

func TestAGridLargerThanThePoolIsTransposedWithoutScratchSpace(t *testing.T) {
	r := newChance(0)
	want := r.values(tensor.Shape{1536, 1536})
	grid := &format.Grid{Shape: want.shape, Chunk: tensor.Shape{128, 128}, ElementSize: 2}
	data := openChunks(t, format.Chunks{Frames: cutIntoChunks(want, grid), Grid: grid}, 256<<10, noScratch{t})
	a := engine.Transpose(engine.Stored(tensor.Uint16, want.shape, data, false), []int{1, 0})
	if got := must.Get(newEngine(t, 0).NewSession(noScratch{t}).Load(t.Context(), a)); !bytes.Equal(got,
		want.transposed([]int{1, 0}).bytes()) {
		t.Error("the elements differ")
	}
}

func TestASliceDecodesOnlyItsChunks(t *testing.T) {
	r := newChance(0)
	want := r.values(tensor.Shape{30, 30})
	ranges := []tensor.Range{{Start: 12, Step: 1, Count: 5}, {Start: 5, Step: 1, Count: 10}}
	grid := &format.Grid{Shape: want.shape, Chunk: tensor.Shape{10, 10}, ElementSize: 2}
	for _, c := range []struct {
		frames *countedFrames
		grid   *format.Grid
		want   []int64
	}{
		{cutIntoChunks(want, grid), grid, []int64{0, 0, 0, 1, 1, 0, 0, 0, 0}},
		{newFrames(slices.Collect(slices.Chunk(want.bytes(), 600))), nil, []int64{0, 1, 0}},
	} {
		scratch := store.NewScratchSpace(t.TempDir(), mib)
		a := engine.Stored(tensor.Uint16, want.shape, openChunks(t, format.Chunks{Frames: c.frames, Grid: c.grid}, mib,
			scratch), false)
		session := r.session(t, scratch)
		got := must.Get(session.Load(t.Context(), engine.Pick(a, ranges)))
		if !bytes.Equal(got, want.picked(ranges).bytes()) || !slices.Equal(c.frames.counts(), c.want) {
			t.Errorf("the elements differ, or the chunks were decoded %v times and not %v", c.frames.counts(), c.want)
		}
		r.check(t, session, a, want) // the chunks that were skipped can still be read
	}
}

func TestAChunkOfTheWrongLengthIsAnError(t *testing.T) {
	grid := &format.Grid{Shape: tensor.Shape{4}, Chunk: tensor.Shape{4}, ElementSize: 1}
	for length, want := range map[int]string{3: "chunk 0 is cut short after 3 of 4 bytes",
		5: "chunk 0 is longer than the 4 bytes declared"} {
		for _, poolBytes := range []int64{1, mib} {
			frames := newFrames([][]byte{make([]byte, length)})
			frames.extra = int64(4 - length)
			data := openChunks(t, format.Chunks{Frames: frames, Grid: grid}, poolBytes, store.NewScratchSpace(t.TempDir(), mib))
			_, err := newEngine(t, 0).NewSession(nil).Load(t.Context(), engine.Stored(tensor.Uint8, grid.Shape, data, false))
			formattest.WantError(t, err, want)
		}
	}
}

// boxFiller computes the boxes that a format asks for, as a pipeline does.
type boxFiller struct {
	format.Filler
	session *engine.Session
	array   engine.Array
}

func (f boxFiller) StreamBox(ctx context.Context, _ *format.Tensor, box format.Box, w io.Writer) error {
	return f.session.Write(ctx, f.array, engine.Destination{InOrder: w, Box: new(engine.Box(box)), Last: true})
}

func TestAChunkedFormatRoundTrips(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := newChance(seed)
			options := format.ReadOptions{Pool: store.NewPool(oneOf[int64](r, 1, 100<<10, 8*mib)),
				Scratch: store.NewScratchSpace(t.TempDir(), 8*mib)}
			session := r.session(t, options.Scratch)
			want := r.values(tensor.Shape{150, 230})
			a := r.stored(t, want, options.Scratch)
			for range 2 {
				a, want = r.rearrange(a, want)
				toy := formattest.Chunked(8+r.Int64N(160), 8+r.Int64N(250))
				layout := must.Get(toy.Plan(&format.File{Tensors: []*format.Tensor{{Type: a.Type(), Shape: a.Shape()}}},
					format.WriteOptions{}))
				written := &store.Buffer{Sequential: true}
				must.OK(t, layout.Write(t.Context(), written, boxFiller{session: session, array: engine.InPieces(a)}))

				file := must.Get(toy.Read(t.Context(), formattest.Bytes("x.toy", written.Data), options))
				t.Cleanup(func() { must.OK(t, file.Close()) })
				a = engine.Stored(file.Tensors[0].Type, file.Tensors[0].Shape, file.Tensors[0].Data, false)
			}
			r.check(t, session, a, want)
		})
	}
}
