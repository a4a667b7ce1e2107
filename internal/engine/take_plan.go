package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// This file chooses how a pass gets the rows of a takenRows:
//   - Tiles read each row where it lies, if the rows are few, ascending, or long and in the page cache.
//   - Otherwise one pass over the input deals the rows into buckets in scratch space (take_deal.go).
//     A pass that reads the result in order then sorts one bucket after another in memory (bucket_window.go).
//   - For a pass in any other order, the buckets are first sorted into a copy.

// leastBucketMemory is the slab memory below which buckets are not used.
const leastBucketMemory = 256 << 10

// longRow is the size from which a row is worth a read of its own from any disk. It also leaves a tile room for a row.
func (e *Engine) longRow() int64 { return min(e.arenaSize/16, e.slabs.size/64) }

// prepareTakes makes the takes in a pass readable, and reports whether that changed any.
func (s *Session) prepareTakes(ctx context.Context, t *tiler, whole *dryRun) (changed bool, err error) {
	for _, use := range whole.takes {
		ready := use.ready.start <= use.wanted.start && use.wanted.end <= use.ready.end
		if slices.Contains(t.prepared, use.takenRows) && ready || use.direct == nil && ready {
			continue
		}
		t.prepared = append(t.prepared, use.takenRows)
		// A take is its input's only reader unless the pass reads something else too, such as scales that were measured on it.
		alone := len(whole.takes) == 1 && !slices.ContainsFunc(whole.sources, func(u sourceUse) bool { return !u.source.uncounted })
		how := Destination{Last: alone && t.pass.last, DiscardScales: alone && t.pass.discardScales}
		// A node that is spilled whole wants the other rows too.
		how.Last = how.Last && (len(whole.spillCandidates) == 0 || t.pass.inPieces || use.wanted.length() == use.shape[0])
		if err := use.prepare(ctx, s, t, how); err != nil {
			return false, err
		}
		changed = true
	}
	return changed, nil
}

// prepare chooses how to get the wanted rows. how has the promises about the input that a pass over it may make.
func (u takeUse) prepare(ctx context.Context, s *Session, t *tiler, how Destination) error {
	all := interval{0, u.shape[0]}
	again := u.ready.length() > 0 && u.direct == nil
	if u.direct = u.chooseDirect(t); u.direct != nil {
		u.ready = all
		return nil
	}
	u.dropBuckets()
	u.copied = nil
	u.ready = u.wanted
	if t.pass.inPieces || again {
		u.ready = all
	}
	how.Last = how.Last && (u.ready == all || !t.pass.partial)
	if u.rowBytes() < s.engine.longRow() && s.engine.slabs.size >= leastBucketMemory {
		return u.deal(ctx, s, how)
	}
	return u.copyLongRows(ctx, s, how)
}

// chooseDirect gives the input, if it is cheapest to read the rows where they lie.
func (u takeUse) chooseDirect(t *tiler) *stored {
	in, ok := u.input.(*stored)
	if !ok || !in.hasSeekableRows() {
		return nil
	}
	if u.index.ascending || u.rowBytes() >= t.engine.longRow() || t.engine.slabs.size < leastBucketMemory {
		return in
	}
	inputBytes := float64(Bytes(in))
	perRead, perInputByte := float64(readCallCost), readByteCost
	cold := t.coldFile(sourceUse{source: in.source, bytes: Bytes(in)}) != nil
	switch {
	case in.source.remote:
		perRead, perInputByte = remoteCallCost, remoteByteCost
	case !t.engine.fitsCache(Bytes(in)):
		perRead, perInputByte = diskCallCost, twoPassByteCost
	case cold: // see Session.warm
		perRead += min(diskCallCost, inputBytes*cacheFillByteCost/float64(u.shape[0]))
		perInputByte = twoPassByteCost
	}
	dealing := func(rows int64) float64 {
		return passCost + inputBytes*perInputByte + float64(rows)*(dealtRowCost+float64(u.rowBytes())*spillByteCost)
	}
	u.spent += float64(u.wanted.length()) * perRead
	spent := u.spent
	if t.pass.inPieces {
		spent *= 8 // the other pieces will probably follow
	}
	if spent < dealing(u.wanted.length()) || float64(u.shape[0])*perRead < dealing(u.shape[0]) {
		return in
	}
	return nil
}

// hasSeekableRows reports whether each row is one run, which can be read without reading or decoding any other.
func (s *stored) hasSeekableRows() bool {
	row := s.view()
	row.Shape, row.Strides = row.Shape[1:], row.Strides[1:]
	if !row.IsDense() || s.source.forwardOnly() {
		return false
	}
	for _, offset := range []int64{s.offset, s.offset + (s.shape[0]-1)*s.strides[0]} {
		switch in, _, _ := store.Locate(s.source.reader, offset, 1); in := in.(type) {
		case store.OnceReader:
			return false
		case store.Input, store.Scratch, shifted:
		default:
			if in == nil || !s.source.uncounted {
				return false
			}
		}
	}
	return true
}

// copyLongRows copies an input that cannot be read in any order to scratch space, or only the wanted rows if they are few.
func (t *takenRows) copyLongRows(ctx context.Context, s *Session, how Destination) error {
	const few, maxFew = 4, 1 << 16
	if count := t.ready.length(); count > min(t.index.extent/few, maxFew) {
		scratch := s.newFullScratch(Bytes(t.input))
		how.At = format.Section(scratch, 0, Bytes(t.input))
		if err := s.Write(ctx, t.input, how); err != nil {
			return err
		}
		t.direct = inCOrder(t.typ, t.input.Shape(), scratch)
		t.input, t.ready = t.direct, interval{0, t.shape[0]}
		return nil
	}
	index := make([]int64, t.ready.length())
	if err := t.index.Read(index, t.ready.start); err != nil {
		return err
	}
	// The rows are computed in the input's order, which a pipe or a decoder needs.
	order := make([]int, len(index))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(index[a], index[b]) })
	scratch := s.newFullScratch(t.ready.length() * t.rowBytes())
	for _, i := range order {
		row := Rows(t.input, tensor.Range{Start: index[i], Step: 1, Count: 1})
		to := format.Section(scratch, int64(i)*t.rowBytes(), t.rowBytes())
		if err := s.Write(ctx, row, Destination{At: to, Piece: true, DiscardScales: how.DiscardScales}); err != nil {
			return err
		}
	}
	t.useCopy(scratch)
	return nil
}

// useCopy makes t read a file that holds its ready rows.
func (t *takenRows) useCopy(scratch store.Scratch) {
	t.copied = inCOrder(t.typ, t.shape, scratch)
	t.copied.offset = -t.ready.start * t.rowBytes()
}
