// Package engine computes tensors tile by tile, in parallel and in bounded memory.
//
// An Array is a recipe: stored bytes, or an operation on other arrays. Building one moves no data.
// A Session pulls tiles through the whole recipe, so that any chain costs one read and one write.
package engine

import "github.com/tproc/tproc/tensor"

// Array is a tensor whose elements are computed on demand.
// Passes over arrays that were built from a common array must not run at the same time.
type Array interface {
	Type() tensor.Type
	Shape() tensor.Shape
	// read gives the elements of a box that is not empty. The view lasts until the worker's next tile.
	// On a rehearsing worker it moves no data, and only notes what it would cost.
	read(w *worker, box Box) (tensor.View, error)
}

// described is the type and shape that every Array has.
type described struct {
	typ   tensor.Type
	shape tensor.Shape
}

func (d *described) Type() tensor.Type   { return d.typ }
func (d *described) Shape() tensor.Shape { return d.shape }

// Bytes is the size of an array in C order.
func Bytes(a Array) int64 { return a.Shape().Count() * int64(a.Type().Size()) }

// Box is a block of elements: Shape of them along each axis, from Start.
type Box struct{ Start, Shape tensor.Shape }

// Whole is the box of all the elements of a shape.
func Whole(shape tensor.Shape) Box { return Box{make(tensor.Shape, len(shape)), shape} }

func (b Box) contains(inner Box) bool {
	for axis, start := range inner.Start {
		if start < b.Start[axis] || start+inner.Shape[axis] > b.Start[axis]+b.Shape[axis] {
			return false
		}
	}
	return true
}

func (b Box) clone() Box { return Box{b.Start.Clone(), b.Shape.Clone()} }

// within narrows the view of box b to inner.
func (b Box) within(view tensor.View, inner Box) tensor.View {
	for axis, start := range inner.Start {
		view.Offset += (start - b.Start[axis]) * view.Strides[axis]
	}
	view.Shape = inner.Shape
	return view
}

// Index gives the array's index of the element at a position in the box's C order.
func (b Box) Index(position int64) tensor.Shape {
	index := b.Shape.Unravel(position)
	for axis := range index {
		index[axis] += b.Start[axis]
	}
	return index
}

// Fault makes the error for an element that a kernel refused.
type Fault func(index tensor.Shape, value string) error
