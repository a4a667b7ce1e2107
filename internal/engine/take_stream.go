package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/tproc/tproc/tensor"
)

// This file decides whether a pass sorts the buckets of a take as it goes, or reads a sorted copy.

// sortBuckets turns the buckets into a copy, which can be read in any order.
func (t *takenRows) sortBuckets(ctx context.Context, s *Session) error {
	scratch := s.newFullScratch(t.ready.length() * t.rowBytes())
	p := &pass{box: Box{tensor.Shape{t.ready.start}, tensor.Shape{t.ready.length()}}, size: int(t.rowBytes()), sortsBuckets: true}
	p.produce = rowsOf(t).read
	p.consume = func(w *worker, box Box, dense tensor.View) error {
		return w.scatter(dense, box, t.shape[:1], func(run []byte, offset int64) error {
			w.bytesWritten += int64(len(run))
			return writeTo(scratch)(run, offset-t.ready.start*t.rowBytes())
		})
	}
	if err := s.run(ctx, p); err != nil {
		return err
	}
	t.dropBuckets()
	t.useCopy(scratch)
	return nil
}

func (t *takenRows) dropBuckets() {
	if t.buckets != nil {
		t.buckets.close()
		t.buckets = nil
	}
}

// sortUnlessStreamed calls sortBuckets for the takes whose buckets a pass cannot read as it goes, and reports whether
// there were any. A pass has the memory for the buckets of one take, so it keeps the largest.
func (s *Session) sortUnlessStreamed(ctx context.Context, t *tiler, plan *tiling, whole *dryRun) (sorted bool, err error) {
	for i, use := range whole.takesInBuckets() {
		if t.pass.sortsBuckets || i == 0 && t.streams(*plan, use) {
			plan.streamed = use
			if use.isSmallPiece() {
				use.smallPieces++
			}
			continue
		}
		if err := use.sortBuckets(ctx, s); err != nil {
			return false, err
		}
		sorted = true
	}
	return sorted, nil
}

// takesInBuckets lists the largest first.
func (r *dryRun) takesInBuckets() []takeUse {
	uses := slices.DeleteFunc(slices.Clone(r.takes), func(use takeUse) bool { return use.buckets == nil })
	slices.SortStableFunc(uses, func(a, b takeUse) int { return cmp.Compare(Bytes(b), Bytes(a)) })
	return uses
}

// preferStreaming gives plain tiles in C order in place of a tiling, if they spare a copy of a take and cost less than that.
func (t *tiler) preferStreaming(plan tiling, whole *dryRun) tiling {
	uses := whole.takesInBuckets()
	if len(uses) == 0 || plan.tile == nil || plan.chunks != nil || t.pass.load != nil || t.streams(plan, uses[0]) {
		return plan
	}
	inOrder, ordered := *t, *t.pass
	ordered.ordered = true
	inOrder.pass = &ordered
	plain := inOrder.tiles(nil, false)
	if plain.cost < plan.cost+float64(Bytes(uses[0]))*spillByteCost && t.streams(plain, uses[0]) {
		return plain
	}
	return plan
}

// isSmallPiece reports whether a pass wants less than a bucket. The buckets at the ends of a piece are sorted again for
// its neighbours, so such pieces more than double the sorting.
func (u takeUse) isSmallPiece() bool {
	return u.wanted != u.ready && u.wanted.length() < 1<<u.buckets.shift
}

// streams reports whether a tiling finishes with each bucket before the next, and leaves them enough memory.
func (t *tiler) streams(plan tiling, use takeUse) bool {
	if plan.chunks != nil {
		return false
	}
	if plan.shared || plan.load.shape != nil || plan.two.chunk != nil {
		return false
	}
	// A few small pieces, such as the last one of a split, are not worth a copy of all the rows.
	if use.isSmallPiece() && use.smallPieces > use.buckets.count()/8 {
		return false
	}
	if t.pass.inPieces && use.width < use.shape[1:].Count() {
		return false
	}
	// Units follow one another in C order. So each outer part of the pass must read its own share of the rows.
	for shape := t.pass.box.Shape; !shape.Equal(plan.unit()); {
		shape = t.halved(shape, true, nil)
		if shape == nil {
			return false
		}
		part := t.dryRun(shape, false, true).takeOf(use.takenRows)
		if part == nil || float64(part.wanted.length()-2)*t.times(shape) > 1.5*float64(use.wanted.length()) {
			return false
		}
	}
	return true
}
