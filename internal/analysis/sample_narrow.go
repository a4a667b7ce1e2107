package analysis

import (
	"iter"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/tensor"
)

// This file finds the picks of a sample in a narrow tile, such as one of a file in Fortran order.
// Its runs have only a few elements and nearly all hold no pick, so visiting them would cost more than reading the tile.

// fortranIndex lists a sample's picks by where they lie in Fortran order.
type fortranIndex struct {
	build sync.Once
	// An entry is the stretch of Fortran order in which a pick lies, times SampleSize, plus its stretch of C order.
	entries []uint32
}

// runsPerPick is how many runs there must be for each pick before searching for the picks pays.
const runsPerPick = 8

// candidates gives some stretches, among whose picks are all those in a box. It gives nil if visiting the runs is cheaper.
func (s *sample) candidates(box engine.Box) iter.Seq[int64] {
	_, length := runsOf(s.shape, box)
	if length*runsPerPick > s.stride {
		return nil
	}
	first, last := s.stretchesAround(box, slices.All(s.shape))
	fortranFirst, fortranLast := s.stretchesAround(box, slices.Backward(s.shape))
	switch {
	case min(last-first, fortranLast-fortranFirst) > box.Shape.Count()/length:
		return nil
	case fortranLast-fortranFirst < last-first:
		return s.inFortranStretches(fortranFirst, fortranLast)
	}
	return func(yield func(int64) bool) {
		for stretch := first; stretch <= last; stretch++ {
			if !yield(stretch) {
				return
			}
		}
	}
}

// stretchesAround gives the stretches that hold a box's first and last elements, if the axes have an order, outermost first.
func (s *sample) stretchesAround(box engine.Box, extents iter.Seq2[int, int64]) (first, last int64) {
	for axis, extent := range extents {
		first = first*extent + box.Start[axis]
		last = last*extent + box.Start[axis] + box.Shape[axis] - 1
	}
	return first / s.stride, last / s.stride
}

// inFortranStretches gives the stretches whose picks lie in those from first to last of Fortran order.
func (s *sample) inFortranStretches(first, last int64) iter.Seq[int64] {
	s.fortran.build.Do(s.buildFortranIndex)
	start, _ := slices.BinarySearch(s.fortran.entries, uint32(first*SampleSize))
	return func(yield func(int64) bool) {
		for _, entry := range s.fortran.entries[start:] {
			if int64(entry/SampleSize) > last || !yield(int64(entry%SampleSize)) {
				return
			}
		}
	}
}

func (s *sample) buildFortranIndex() {
	entries := make([]uint32, len(s.values))
	for stretch := range int64(len(entries)) {
		rest := pickIn(stretch, s.stride, s.count)
		position := int64(0)
		for _, extent := range slices.Backward(s.shape) {
			position = position*extent + rest%extent
			rest /= extent
		}
		entries[stretch] = uint32(position/s.stride*SampleSize + stretch)
	}
	slices.Sort(entries)
	s.fortran.entries = entries
}

// offsetIn gives the offset in a box of the element at a position of shape, both in C order, if the box holds it.
func offsetIn(box engine.Box, shape tensor.Shape, position int64) (at int64, inside bool) {
	stride := int64(1)
	for axis, extent := range slices.Backward(shape) {
		index := position%extent - box.Start[axis]
		if index < 0 || index >= box.Shape[axis] {
			return 0, false
		}
		at += index * stride
		stride *= box.Shape[axis]
		position /= extent
	}
	return at, true
}
