package engine

import "github.com/tproc/tproc/tensor"

// Regrouping turns each run of In elements along the last axis into a run of Out elements. A row's last run may be short.
// Bit packing, block codecs and sums are all regroupings.
type Regrouping struct {
	In, Out int64
	To      tensor.Type
	Length  int64 // of the result's last axis
	// Kernel gets rows of rowIn elements, each beginning at the start of a run, and fills rows of rowOut elements. It
	// returns the position in src of an element that it refuses, or -1.
	Kernel func(dst, src []byte, rowIn, rowOut int) (bad int)
	Fault  Fault
}

type regrouped struct {
	described
	input Array
	how   Regrouping
}

// Regroup applies a Regrouping to an array of rank 1 or more.
func Regroup(a Array, how Regrouping) Array {
	shape := a.Shape().Clone()
	shape[len(shape)-1] = how.Length
	return &regrouped{described{how.To, shape}, a, how}
}

func (r *regrouped) read(w *worker, box Box) (tensor.View, error) {
	last := len(r.shape) - 1
	first, runs := w.cover(box.Start[last], box.Shape[last], r.how.Out, r.how.Length)
	runsOf := func(run, length int64) Box {
		wide := Box{w.copyOf(box.Start), w.copyOf(box.Shape)}
		wide.Start[last], wide.Shape[last] = first*run, min(runs*run, length-first*run)
		return wide
	}
	from, to := runsOf(r.how.In, r.input.Shape()[last]), runsOf(r.how.Out, r.how.Length)
	input, err := r.input.read(w, from)
	if err != nil {
		return input, err
	}
	input = w.dense(input)
	result := w.newView(to.Shape, r.typ.Size())
	if !w.isDry() {
		if bad := r.how.Kernel(result.Data, input.Bytes(), int(from.Shape[last]), int(to.Shape[last])); bad >= 0 {
			return result, r.how.Fault(from.Index(int64(bad)), valueAt(r.input.Type(), input, bad))
		}
	}
	return to.within(result, box), nil
}

// Reusable marks an array that may be read many times, or in an order that is costly for it, so that the planner may
// choose to compute it once, into scratch space.
func Reusable(a Array) Array { return spillable(a) }
