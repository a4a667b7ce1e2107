// Package layout copies strided views, as np.copyto does. All the data movement of reverse, transpose, slice and
// broadcast happens here.
//
// A copy is first reduced to as few axes as possible (job.go). Then the cheapest of three methods runs it:
//   - a gather builds each vector of the output with byte shuffles (gather.go);
//   - a transposition works in square blocks (transpose.go);
//   - plain moves copy one element at a time (move.go).
//
// A transposition that no kernel suits goes in two steps, through a small buffer (stage.go). Throughout the package,
// "to" is a byte offset or stride in the output, and "from" is one in the input.
package layout

import (
	"github.com/tproc/tproc/kernels/tier"
	"github.com/tproc/tproc/tensor"
)

// Copy copies src to dst. The views have the same Shape and Size and do not overlap.
// The strides of src are arbitrary. Those of dst are positive and in C order: it is dense, or a box
// of a larger dense buffer. At most MaxRank axes may be longer than 1.
//
// Copy allocates nothing and writes only the elements of dst. It may read the gaps between the
// elements of src, but nothing before the first or after the last. It panics if a view reaches
// outside its Data.
func Copy(dst, src tensor.View) { copyWith(tier.Active(), &dst, &src, false) }

// CopyCold is like Copy, for a source that is known not to be in the CPU's caches. It prefetches.
func CopyCold(dst, src tensor.View) { copyWith(tier.Active(), &dst, &src, true) }

// fewElements is the count below which planning a vector method costs more than it saves.
const fewElements = 128

func copyWith(t tier.Tier, dst, src *tensor.View, cold bool) {
	var j job
	if !j.reduce(dst, src) {
		return
	}
	j.cold = cold || j.srcEnd-j.srcStart > coldSpan
	switch largest := vectorsOf(t); {
	case j.width >= maxVector && j.rank > 0 && (j.cold || j.dstSpan > coldSpan) && largest.prefetches:
		j.moveCold()
	case j.count < fewElements || j.width >= maxVector || !j.runVectors(largest) && !j.stage(largest):
		j.move()
	}
}

// vectors gives the largest vector, in bytes, of each kind of kernel. A gather of 0 means none.
type vectors struct {
	gather, transpose int
	prefetches        bool // whether this build has the moveAhead kernel
}

const (
	wordSize  = 8
	maxVector = 64
)

var plainGo = vectors{transpose: wordSize}

// runVectors runs the cheapest vector method. If plain moves are cheaper, it does nothing and returns false. Costs are
// rough counts of cycles per element.
func (j *job) runVectors(largest vectors) bool {
	best := j.moveCost()
	var t transposition
	transposes := t.plan(j, largest.transpose) && t.cost(j) < best
	if transposes {
		best = t.cost(j)
	}
	for size := largest.gather; size >= 16; size /= 4 {
		if j.gather(size, best) {
			return true
		}
	}
	if transposes && (!t.thrashes(j) || !j.stage(largest)) {
		t.run(j)
	}
	return transposes
}
