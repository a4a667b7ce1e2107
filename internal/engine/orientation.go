package engine

import "github.com/tproc/tproc/tensor"

// orientation is the order in which a strided view's axes lie in memory. Elementwise kernels run in that order, so that a
// transpose or flip is put off until the elements are at their narrowest.
type orientation struct {
	axes    []int64 // outermost first
	strides []int64 // by the view's axes; a negative one marks a flip
}

func (w *worker) orientationOf(strides []int64) orientation {
	axes := w.ints(len(strides))
	for axis := range axes {
		at := axis
		for ; at > 0 && abs(strides[axes[at-1]]) < abs(strides[axis]); at-- {
			axes[at] = axes[at-1]
		}
		axes[at] = int64(axis)
	}
	return orientation{axes, strides}
}

// turn permutes and flips a view's axes into this orientation.
func (o orientation) turn(w *worker, view tensor.View) tensor.View {
	turned := view
	turned.Shape, turned.Strides = w.ints(len(o.axes)), w.ints(len(o.axes))
	for at, axis := range o.axes {
		turned.Shape[at], turned.Strides[at] = view.Shape[axis], view.Strides[axis]
		if o.strides[axis] < 0 {
			turned.Offset += (view.Shape[axis] - 1) * view.Strides[axis]
			turned.Strides[at] = -view.Strides[axis]
		}
	}
	return turned
}

// permute puts the entries of a shape or index in this order.
func (o orientation) permute(w *worker, shape tensor.Shape) tensor.Shape {
	permuted := w.ints(len(o.axes))
	for at, axis := range o.axes {
		permuted[at] = shape[axis]
	}
	return permuted
}

// restore undoes turn.
func (o orientation) restore(w *worker, turned tensor.View) tensor.View {
	view := turned
	view.Shape, view.Strides = w.ints(len(o.axes)), w.ints(len(o.axes))
	for at, axis := range o.axes {
		view.Shape[axis], view.Strides[axis] = turned.Shape[at], turned.Strides[at]
		if o.strides[axis] < 0 {
			view.Offset += (turned.Shape[at] - 1) * turned.Strides[at]
			view.Strides[axis] = -turned.Strides[at]
		}
	}
	return view
}

// index gives the array's index of the element at a position in the turned box.
func (o orientation) index(box Box, position int64) tensor.Shape {
	index := box.Start.Clone()
	for at := len(o.axes) - 1; at >= 0; at-- {
		axis := o.axes[at]
		step := position % box.Shape[axis]
		if o.strides[axis] < 0 {
			step = box.Shape[axis] - 1 - step
		}
		index[axis] += step
		position /= box.Shape[axis]
	}
	return index
}

// flatten gives a view's elements without gaps, and their order, for a kernel whose results take resultSize bytes each. It
// keeps the order that they have in memory, unless the results are wider: then it is cheaper to copy to C order now.
func (w *worker) flatten(view tensor.View, resultSize int) (tensor.View, orientation) {
	if resultSize <= view.Size {
		o := w.orientationOf(view.Strides)
		if turned := o.turn(w, view); turned.IsDense() {
			return turned, o
		}
	}
	view = w.dense(view)
	return view, w.orientationOf(w.ints(len(view.Shape)))
}

func abs(n int64) int64 { return max(n, -n) }
