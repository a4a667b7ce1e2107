package engine

import (
	"slices"

	"github.com/tproc/tproc/tensor"
)

// rearranged picks ranges of an array and permutes its axes. It only changes strides.
type rearranged struct {
	described
	input  Array
	axes   []int          // axes[i] is the input's axis that becomes axis i
	ranges []tensor.Range // by axis of the result
}

// Pick takes a range along each axis, which covers flips and slices.
func Pick(a Array, ranges []tensor.Range) Array {
	axes := make([]int, len(ranges))
	for axis := range axes {
		axes[axis] = axis
	}
	return rearrange(a, axes, ranges)
}

// Rows takes a range along axis 0.
func Rows(a Array, rows tensor.Range) Array {
	ranges := AllOf(a.Shape())
	ranges[0] = rows
	return Pick(a, ranges)
}

// AllOf gives the ranges that pick a whole shape.
func AllOf(shape tensor.Shape) []tensor.Range {
	ranges := make([]tensor.Range, len(shape))
	for axis, extent := range shape {
		ranges[axis] = tensor.All(extent)
	}
	return ranges
}

// Transpose makes axis axes[i] of a the result's axis i.
func Transpose(a Array, axes []int) Array {
	ranges := make([]tensor.Range, len(axes))
	for axis, from := range axes {
		ranges[axis] = tensor.All(a.Shape()[from])
	}
	return rearrange(a, axes, ranges)
}

func rearrange(a Array, axes []int, ranges []tensor.Range) Array {
	if changesNothing(a.Shape(), axes, ranges) {
		return a
	}
	shape := make(tensor.Shape, len(axes))
	for axis, picked := range ranges {
		shape[axis] = picked.Count
	}
	r := &rearranged{described: described{typ: a.Type(), shape: shape}, input: a, axes: axes, ranges: ranges}
	if s, ok := a.(*stored); ok {
		origin := make(tensor.Shape, len(axes))
		strides := make([]int64, len(axes))
		view := r.viewOfBox(s.view(), origin, Whole(shape), strides)
		return s.as(view)
	}
	skipsElements := slices.ContainsFunc(ranges, func(picked tensor.Range) bool { return abs(picked.Step) > 1 })
	if e, ok := a.(*elementwise); ok && skipsElements {
		// Slice before the kernel runs. Otherwise the kernel would also see the elements between the steps, and could report
		// an error, such as an overflow, for an element that is not in the output.
		return Map(rearrange(e.input, axes, ranges), e.typ, e.kernel, func(index tensor.Shape, value string) error {
			before := make(tensor.Shape, len(index))
			for axis, from := range axes {
				before[from] = ranges[axis].Start + index[axis]*ranges[axis].Step
			}
			return e.fault(before, value)
		})
	}
	return r
}

// changesNothing reports whether the axes are in their original order, and each range is its whole axis.
func changesNothing(shape tensor.Shape, axes []int, ranges []tensor.Range) bool {
	for axis, picked := range ranges {
		if axes[axis] != axis || picked != tensor.All(shape[axis]) {
			return false
		}
	}
	return true
}

// viewOfBox returns a view of a box of the result. It shares the data of input, which holds the input array from the index
// origin on. It overwrites strides and uses them in the view, so that a tile need not allocate.
func (r *rearranged) viewOfBox(input tensor.View, origin tensor.Shape, box Box, strides []int64) tensor.View {
	view := tensor.View{Data: input.Data, Offset: input.Offset, Shape: box.Shape, Strides: strides, Size: input.Size}
	for axis, from := range r.axes {
		picked := r.ranges[axis]
		view.Offset += (picked.Start + box.Start[axis]*picked.Step - origin[from]) * input.Strides[from]
		strides[axis] = picked.Step * input.Strides[from]
	}
	return view
}

func (r *rearranged) read(w *worker, box Box) (tensor.View, error) {
	bounds := w.box(len(r.axes))
	for axis, from := range r.axes {
		picked := r.ranges[axis].Pick(tensor.Range{Start: box.Start[axis], Step: 1, Count: box.Shape[axis]})
		reach := (picked.Count - 1) * picked.Step
		bounds.Start[from], bounds.Shape[from] = picked.Start+min(reach, 0), abs(reach)+1
		if w.isDry() && abs(reach) >= picked.Count {
			w.dry.sparse = true
		}
	}
	input, err := r.input.read(w, bounds)
	if err != nil {
		return input, err
	}
	return r.viewOfBox(input, bounds.Start, box, w.ints(len(r.axes))), nil
}
