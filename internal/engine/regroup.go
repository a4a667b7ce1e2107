package engine

import "github.com/tproc/tproc/tensor"

// Regrouping turns each group of In consecutive elements along the last axis into a group of Out elements. A row's last
// group may be short. Bit packing, block codecs and sums are all regroupings.
type Regrouping struct {
	In, Out int64
	To      tensor.Type
	Length  int64 // of the result's last axis
	// Kernel gets rows of rowIn elements, each beginning at the start of a group, and fills rows of rowOut elements. It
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
	return &regrouped{described: described{typ: how.To, shape: shape}, input: a, how: how}
}

func (r *regrouped) read(w *worker, box Box) (tensor.View, error) {
	last := len(r.shape) - 1
	first, groups := w.cover(box.Start[last], box.Shape[last], r.how.Out, r.how.Length)
	boxOfGroups := func(groupLength, length int64) Box {
		wide := Box{w.copyOf(box.Start), w.copyOf(box.Shape)}
		wide.Start[last] = first * groupLength
		wide.Shape[last] = min(groups*groupLength, length-first*groupLength)
		return wide
	}
	from, to := boxOfGroups(r.how.In, r.input.Shape()[last]), boxOfGroups(r.how.Out, r.how.Length)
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

// Reusable marks an array that may be read many times, or in an order that is costly for it, so that the tile planner may
// spill it.
func Reusable(a Array) Array { return newSpillableArray(a) }
