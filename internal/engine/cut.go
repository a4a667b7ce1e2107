package engine

import "github.com/tproc/tproc/tensor"

// The fixed cost of a read, and of a write, as a number of bytes that cost the same.
const (
	readRunBytes  = 1 << 10
	writeRunBytes = 4 << 10
)

// CutCosts gives, for each axis, the cost of one slice if an array is cut along it into a number of them, for shards to
// compute separately. It is nil for an empty array.
//
// Each shard calls it for itself, and the slices fit together only if all get the same answer. So the costs are integers
// that depend on nothing about the machine. No pass may have read the array yet, because a pass may spill some of it.
func CutCosts(a Array, sliceCount int64) (costs []int64) {
	shape := a.Shape()
	if shape.Count() == 0 {
		return nil
	}
	for axis := range shape {
		box := Whole(shape.Clone())
		box.Shape[axis] = tensor.CeilDiv(shape[axis], sliceCount)
		w := &worker{dry: &dryRun{}}
		_, _ = a.read(w, box) // a dry run reads nothing, and so cannot fail
		cost := box.Shape.Count()*int64(a.Type().Size()) + runsIn(box.Shape, shape)*writeRunBytes
		for _, use := range w.dry.sources {
			if !use.source.uncounted {
				cost += use.bytes + use.calls*readRunBytes
			}
		}
		_, decoded := w.dry.chunkTotals()
		costs = append(costs, cost+decoded)
	}
	return costs
}
