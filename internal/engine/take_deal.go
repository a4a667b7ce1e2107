package engine

import (
	"context"
	"math/bits"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/kernels/rows"
	"github.com/tproc/tproc/tensor"
)

// This file deals the rows of a take into buckets. A row's key is its number in the result.

// deal fills t.buckets with the ready rows.
func (t *takenRows) deal(ctx context.Context, s *Session, how Destination) (err error) {
	if err := s.copyTakesIn(ctx, t.input); err != nil {
		return err
	}
	size := t.ready.length() * (rows.KeyBytes + t.rowBytes())
	onDisk := !s.engine.fitsCache(size + Bytes(t.input))
	layout := evenBuckets(t.ready, s.engine.bucketShift(t.ready.length(), t.rowBytes(), onDisk), t.rowBytes())
	layout.onDisk = onDisk
	if s.forecast != nil {
		t.buckets = layout
		s.forecastScratch(size)
		return s.visitRows(ctx, rowsOf(Reusable(t.input)), how, 0, nil)
	}
	return s.withMemory(ctx, s.engine.slabs.size*3/4, func(s *Session, memory []byte) error {
		if t.index.permutation != nil {
			t.buckets, err = s.fillBuckets(ctx, layout, memory, func(d *dealer) error { return t.dealPermuted(ctx, s, d, how) })
		} else {
			t.buckets, err = t.dealListed(ctx, s, layout, memory, how)
		}
		return err
	})
}

// copyTakesIn sorts the takes that an array is built on into copies, while all the memory is still free for that.
func (s *Session) copyTakesIn(ctx context.Context, a Array) error {
	t := &tiler{pass: &pass{box: Whole(a.Shape()), produce: a.read}, engine: s.engine, forecast: s.forecast != nil}
	whole := t.dryRun(a.Shape(), false, false)
	if _, err := s.prepareTakes(ctx, t, whole); err != nil {
		return err
	}
	for _, use := range whole.takes {
		if use.buckets != nil {
			if err := use.sortBuckets(ctx, s); err != nil {
				return err
			}
		}
	}
	return nil
}

// bucketShift gives the rows of a bucket as a power of two. Small buckets are sorted within the CPU's cache, and few
// buckets are written in long runs, which a disk needs.
func (e *Engine) bucketShift(count, rowBytes int64, onDisk bool) uint {
	const leastBytes = 1 << 20
	wanted := int64(256)
	if onDisk {
		wanted = 128
	}
	bytes := min(max(leastBytes, 2*(count/wanted)*rowBytes), e.windowBytes()/2)
	return log2(bytes / rowBytes)
}

// log2 rounds down, and gives at most 31, since keys have 32 bits.
func log2(n int64) uint { return uint(min(bits.Len64(uint64(max(n, 1)))-1, 31)) }

// visitRows shows the tiles of a one-dimensional array to a visitor. Each gets the memory for dealing its rows to a
// number of buckets.
func (s *Session) visitRows(ctx context.Context, a Array, how Destination, buckets int, visit func(hand, int64, []byte) error) error {
	p := &pass{box: Whole(a.Shape()), last: how.Last, discardScales: how.DiscardScales}
	p.produce = func(w *worker, box Box) (tensor.View, error) {
		w.counting = true
		view, err := a.read(w, box)
		if err != nil {
			return view, err
		}
		w.releaseTurn()
		h := w.newHand(box.Shape[0], buckets)
		if w.isDry() {
			w.dry.extraCost += float64(buckets) * bucketVisitCost
			return view, nil
		}
		return view, visit(h, box.Start[0], view.Bytes())
	}
	if records, ok := a.(*stored); ok && records.source.onDisk {
		p.load = (&tiler{pass: p, engine: s.engine}).largestLoad([]loadedSource{{records.source, true}}, true)
	}
	return s.run(ctx, p)
}

// dealPermuted reads the input once. The inverse of the permutation says where each row goes.
func (t *takenRows) dealPermuted(ctx context.Context, s *Session, d *dealer, how Destination) error {
	return s.visitRows(ctx, rowsOf(Reusable(t.input)), how, len(d.piles), func(h hand, first int64, data []byte) error {
		t.index.permutation.Inverse(h.keys, first)
		return d.deal(h, data, int(t.rowBytes()))
	})
}

// dealListed first deals the index's entries into buckets of their own, by the part of the input that each asks for.
// It then reads one part after another into memory, and deals the rows that are asked of it.
func (t *takenRows) dealListed(ctx context.Context, s *Session, layout *buckets, memory []byte, how Destination) (*buckets, error) {
	partShift := log2(min(int64(len(memory))/2, 1<<31) / t.rowBytes())
	requests, err := t.dealRequests(ctx, s, partShift, memory)
	if err != nil {
		return nil, err
	}
	defer requests.close()
	part := memory[:t.rowBytes()<<partShift]
	input := InPieces(t.input)
	// Each pass measures only its own part's scales, so the input must remain for whoever needs all of them.
	how.Last = how.Last && how.DiscardScales
	return s.fillBuckets(ctx, layout, memory[store.AlignUp(int64(len(part))):], func(d *dealer) error {
		for i := range requests.count() {
			if requests.length(i) == 0 {
				continue
			}
			first := int64(i) << partShift
			wanted := tensor.Range{Start: first, Step: 1, Count: min(1<<partShift, t.index.extent-first)}
			how.At, how.Piece = memoryWriter(part), wanted.Count < t.index.extent
			if err := s.Write(ctx, Rows(input, wanted), how); err != nil {
				return err
			}
			err := s.visitRows(ctx, requests.records(i), Destination{}, len(d.piles), func(h hand, _ int64, records []byte) error {
				return d.dealRequested(h, records, part, first)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// dealRequests makes a record of each entry of the index. Its key is the entry, and its row is the entry's position.
func (t *takenRows) dealRequests(ctx context.Context, s *Session, shift uint, memory []byte) (*buckets, error) {
	layout := evenBuckets(interval{0, t.index.extent}, shift, indexBytes)
	clear(layout.starts)
	entries := Rows(t.index.entries(), tensor.Range{Start: t.ready.start, Step: 1, Count: t.ready.length()})
	count := writerFunc(func(data []byte) error {
		for _, entry := range tensor.As[int64](data) {
			layout.starts[entry>>shift+1]++
		}
		return nil
	})
	if err := s.Write(ctx, entries, Destination{InOrder: count}); err != nil {
		return nil, err
	}
	for i := range layout.count() {
		layout.starts[i+1] += layout.starts[i]
	}
	return s.fillBuckets(ctx, layout, memory, func(d *dealer) error {
		return s.visitRows(ctx, Detached(entries), Destination{}, len(d.piles), func(h hand, first int64, data []byte) error {
			positions := tensor.As[int64](data)
			copy(h.keys, positions)
			for i := range positions {
				positions[i] = t.ready.start + first + int64(i)
			}
			return d.deal(h, data, indexBytes)
		})
	})
}

// memoryWriter is memory that many goroutines fill.
type memoryWriter []byte

func (m memoryWriter) WriteAt(p []byte, offset int64) (int, error) { return copy(m[offset:], p), nil }
