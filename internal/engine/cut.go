package engine

import "github.com/tproc/tproc/tensor"

// What starting a read, and a write, is worth in bytes.
const (
	readRunBytes  = 1 << 10
	writeRunBytes = 4 << 10
)

// CutAxis gives the axis along which parts of an array are cheapest to compute apart, the outermost of equals.
// On an array that no pass has read, the answer is the same on every machine.
func CutAxis(a Array, parts int64) (best int) {
	shape, least := a.Shape(), int64(-1)
	for axis := 0; axis < len(shape) && shape.Count() > 0; axis++ {
		box := Whole(shape.Clone())
		box.Shape[axis] = tensor.CeilDiv(shape[axis], parts)
		w := &worker{dry: &dryRun{}}
		_, _ = a.read(w, box) // a rehearsal reads nothing, and so cannot fail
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
