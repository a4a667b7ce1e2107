package engine

import "github.com/tproc/tproc/tensor"

// The fixed cost of a read, and of a write, as a number of bytes that cost the same.
const (
	readRunBytes  = 1 << 10
	writeRunBytes = 4 << 10
)

// CutAxis gives the axis along which it is cheapest to cut an array into pieces that are computed separately. A tie goes
// to the outermost axis. For an array that no pass has read, the answer is the same on every machine.
func CutAxis(a Array, pieces int64) (best int) {
	shape := a.Shape()
	least := int64(-1)
	for axis := 0; axis < len(shape) && shape.Count() > 0; axis++ {
		box := Whole(shape.Clone())
		box.Shape[axis] = tensor.CeilDiv(shape[axis], pieces)
		w := &worker{dry: &dryRun{}}
		_, _ = a.read(w, box) // a dry run reads nothing, and so cannot fail
		cost := box.Shape.Count()*int64(a.Type().Size()) + runsIn(box.Shape, shape)*writeRunBytes
		for _, use := range w.dry.sources {
			if !use.source.uncounted {
				cost += use.bytes + use.calls*readRunBytes
			}
		}
		if least < 0 || cost < least {
			best, least = axis, cost
		}
	}
	return best
}
