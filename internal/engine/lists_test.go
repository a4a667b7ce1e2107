package engine_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// raggedRows is lists whose items are width bytes each.
type raggedRows struct {
	spans []format.Span
	items []byte
	width int64
}

func newRaggedRows(rows int, longest, width int64) raggedRows {
	r := raggedRows{width: width}
	random, total := rand.New(rand.NewPCG(1, 2)), int64(0)
	for range rows {
		r.spans = append(r.spans, format.Span{Start: total, Length: random.Int64N(longest + 1)})
		total = r.spans[len(r.spans)-1].End()
	}
	r.items = seeded.Bytes(int(total * width))
	return r
}

func (r raggedRows) pack(t *testing.T, s *engine.Session, source io.ReaderAt, limit int64) *engine.Packed {
	items := engine.Stored(tensor.Uint8, tensor.Shape{int64(len(r.items)) / r.width, r.width}, format.Data{Source: source}, false)
	spans := format.Spans{Rows: int64(len(r.spans)), Source: bytes.NewReader(format.BytesOf(r.spans))}
	return must.Get(s.Pack(t.Context(), items, spans, limit))
}

// plainly gives the rows cut to a length, both end to end and padded with sevens.
func (r raggedRows) plainly(length int64) (flat, padded []byte) {
	for _, s := range r.spans {
		row := r.items[s.Start*r.width:][:min(s.Length, length)*r.width]
		flat = append(flat, row...)
		padded = append(append(padded, row...), bytes.Repeat([]byte{7}, int(length*r.width)-len(row))...)
	}
	return flat, padded
}

func TestListsInAnyOrderFromAnySource(t *testing.T) {
	orders := map[string]func(s []format.Span) []format.Span{
		"as stored": func(s []format.Span) []format.Span { return s },
		"reversed":  func(s []format.Span) []format.Span { slices.Reverse(s); return s },
		"repeated":  func(s []format.Span) []format.Span { return append(s, s[:len(s)/2]...) },
		"thinned": func(s []format.Span) []format.Span {
			return slices.DeleteFunc(s, func(s format.Span) bool { return s.Start%3 == 0 })
		},
		"shuffled": func(s []format.Span) []format.Span {
			rand.New(rand.NewPCG(3, 4)).Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
			return s
		},
		"part of a shuffle": func(s []format.Span) []format.Span {
			rand.New(rand.NewPCG(3, 4)).Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
			return s[:len(s)*3/4]
		},
	}
	for _, size := range []struct{ rows, longest, width int64 }{{20_000, 200, 1}, {20_000, 3, 8}, {3000, 30, 70}, {12, 500_000, 1}} {
		for name, reorder := range orders {
			for _, from := range []string{"memory", "a pipe", "a file larger than the cache"} {
				t.Run(fmt.Sprint(size, " ", name, " from ", from), func(t *testing.T) {
					r := newRaggedRows(int(size.rows), size.longest, size.width)
					r.spans = reorder(r.spans)
					checkLists(t, r, size.longest*3/4, from)
				})
			}
		}
	}
}

func checkLists(t *testing.T, r raggedRows, length int64, from string) {
	limits := engine.Limits{Threads: 3, Arena: 2 * mib, Slabs: mib, Cache: 1 << 40}
	if from == "a file larger than the cache" {
		limits.Cache = 1
	}
	e, scratch := engine.New(limits), store.NewScratchSpace(t.TempDir(), 64*mib)
	defer e.Close()
	s := e.NewSession(scratch)
	defer func() { must.OK(t, s.Close()) }()
	pack := func() *engine.Packed {
		if from == "a pipe" {
			return r.pack(t, s, pipeOf(r.items, scratch), length)
		}
		return r.pack(t, s, bytes.NewReader(r.items), length)
	}
	pad := func() engine.Array {
		p := pack()
		return engine.PadLists(p.Items, must.Get(s.SpansOf(t.Context(), p)), length, []byte{7})
	}
	// Each piece is a pass of its own, which promises that its elements are not wanted again.
	check := func(what string, a engine.Array, axis int, pieces int64, want []byte) {
		got := &store.Buffer{Data: make([]byte, len(want))}
		for i := range pieces {
			box := engine.Whole(a.Shape().Clone())
			box.Start[axis] = box.Shape[axis] * i / pieces
			box.Shape[axis] = box.Shape[axis]*(i+1)/pieces - box.Start[axis]
			must.OK(t, s.Write(t.Context(), a, engine.Destination{At: got, Box: &box, Last: true}))
		}
		if !bytes.Equal(got.Data, want) {
			t.Errorf("%s differs from a plain loop", what)
		}
	}
	flat, padded := r.plainly(length)
	check("packed", pack().Items, 0, 1, flat)
	check("packed in pieces", pack().Items, 0, 3, flat)
	check("padded", pad(), 0, 1, padded)
	check("padded in pieces", pad(), 0, 3, padded)
	check("padded in columns", pad(), 1, 2, padded)
}

type countedScratch struct {
	store.ScratchSpace
	files atomic.Int64
}

func (c *countedScratch) NewScratch() store.Scratch {
	c.files.Add(1)
	return c.ScratchSpace.NewScratch()
}

func TestPaddingAPipeKeepsNoneOfIt(t *testing.T) {
	r := newRaggedRows(30_000, 200, 2)
	ofPipe := &countedScratch{ScratchSpace: store.NewScratchSpace(t.TempDir(), mib)}
	s := newEngine(t, 1<<40).NewSession(ofPipe.ScratchSpace)
	p := r.pack(t, s, pipeOf(r.items, ofPipe), 200)
	var got bytes.Buffer
	padded := engine.PadLists(engine.Convert(p.Items, tensor.Uint16), must.Get(s.SpansOf(t.Context(), p)), 200, []byte{7, 0})
	must.OK(t, s.Write(t.Context(), engine.Convert(padded, tensor.Uint8), engine.Destination{InOrder: &got, Last: true}))
	if _, want := r.plainly(200); !bytes.Equal(got.Bytes(), want) || ofPipe.files.Load() != 0 {
		t.Errorf("the bytes are right: %v; the pipe made %d scratch files", bytes.Equal(got.Bytes(), want), ofPipe.files.Load())
	}
	must.OK(t, s.Close())
}

type countedReads struct {
	io.ReaderAt
	calls atomic.Int64
}

func (c *countedReads) ReadAt(p []byte, offset int64) (int, error) {
	c.calls.Add(1)
	return c.ReaderAt.ReadAt(p, offset)
}

func TestShuffledListsLargerThanTheCacheAreReadInLongRuns(t *testing.T) {
	r := newRaggedRows(40_000, 400, 1)
	rand.New(rand.NewPCG(3, 4)).Shuffle(len(r.spans), func(i, j int) { r.spans[i], r.spans[j] = r.spans[j], r.spans[i] })
	e := engine.New(engine.Limits{Threads: 2, Arena: 2 * mib, Slabs: 4 * mib, Cache: 1})
	defer e.Close()
	s := e.NewSession(store.NewScratchSpace(t.TempDir(), mib))
	file := &countedReads{ReaderAt: bytes.NewReader(r.items)}
	got := must.Get(s.Load(t.Context(), r.pack(t, s, file, engine.NoLimit).Items))
	if want, _ := r.plainly(400); !bytes.Equal(got, want) || file.calls.Load() > 400 {
		t.Errorf("the bytes are right: %v, after %d reads", bytes.Equal(got, want), file.calls.Load())
	}
	must.OK(t, s.Close())
}

func TestShuffledListsInAnObjectAreDownloadedOnce(t *testing.T) {
	r := newRaggedRows(2000, 8000, 1)
	rand.New(rand.NewPCG(3, 4)).Shuffle(len(r.spans), func(i, j int) { r.spans[i], r.spans[j] = r.spans[j], r.spans[i] })
	s := newEngine(t, 1<<40).NewSession(store.NewScratchSpace(t.TempDir(), mib))
	object := &countedReads{ReaderAt: bytes.NewReader(r.items)}
	items := engine.Stored(tensor.Uint8, tensor.Shape{int64(len(r.items))}, format.Data{Source: object}, true)
	spans := format.Spans{Rows: int64(len(r.spans)), Source: bytes.NewReader(format.BytesOf(r.spans))}
	got := must.Get(s.Load(t.Context(), must.Get(s.Pack(t.Context(), items, spans, engine.NoLimit)).Items))
	if want, _ := r.plainly(8000); !bytes.Equal(got, want) || object.calls.Load() > 100 {
		t.Errorf("the bytes are right: %v, after %d requests", bytes.Equal(got, want), object.calls.Load())
	}
	must.OK(t, s.Close())
}
