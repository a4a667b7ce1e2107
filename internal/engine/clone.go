package engine

import (
	"context"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// minClone is the length below which copying is about as fast as cloning, and leaves the output in fewer extents.
const minClone = 1 << 20

// unchanged gives an array as stored bytes, if writing it would only copy one range of its source. Otherwise it gives nil.
func unchanged(a Array) *stored {
	if piece, ok := a.(*rearranged); ok {
		if whole, ok := piece.input.(*spillableArray); ok && whole.inPieces {
			a = rearrange(whole.input, piece.axes, piece.ranges)
		}
	}
	s, ok := a.(*stored)
	if !ok || s.swapWidth > 1 || len(s.source.checks) > 0 || !s.view().IsDense() {
		return nil
	}
	return s
}

// writeCloned writes an array of which the destination can clone some bytes, and otherwise reports false.
func (s *Session) writeCloned(ctx context.Context, a Array, to Destination) (done bool, err error) {
	if s.forecast != nil || to.At == nil || to.Box != nil || to.CRC != nil || Bytes(a) < minClone {
		return false, nil
	}
	bytes := unchanged(a)
	if bytes == nil {
		return false, nil
	}
	cloned := cloneRanges(ctx, bytes, to)
	if cloned == nil {
		return false, nil
	}
	start := int64(0)
	for _, next := range append(cloned, interval{Bytes(a), Bytes(a)}) {
		length := next.start - start
		gap := byteRange(bytes.source.reader, bytes.offset+start, length, bytes.source.remote)
		if err := s.compute(ctx, gap, Destination{At: format.Section(to.At, start, length), Last: to.Last}); err != nil {
			return true, err
		}
		s.engine.read.Add(next.length())
		s.engine.written.Add(next.length())
		start = next.end
	}
	return true, nil
}

// cloneRanges clones the whole pages that are aligned in both files, and returns their ranges in the array. It stops at the
// first piece that is short or is refused, since the others are likely to be the same.
func cloneRanges(ctx context.Context, a *stored, to Destination) (cloned []interval) {
	for offset := int64(0); offset < Bytes(a) && ctx.Err() == nil; {
		in, inAt, length := store.Locate(a.source.reader, a.offset+offset, Bytes(a)-offset)
		out, outAt, length := store.Place(to.At, offset, length)
		cloner, ok := out.(store.Cloner)
		if !ok || length < minClone {
			break
		}
		if (inAt-outAt)%store.Alignment == 0 {
			lead := store.AlignUp(outAt) - outAt
			pages := store.AlignDown(length - lead)
			if !cloner.Clone(outAt+lead, in, inAt+lead, pages) {
				break
			}
			cloned = append(cloned, interval{offset + lead, offset + lead + pages})
		}
		offset += length
	}
	return cloned
}
