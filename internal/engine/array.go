// Package engine computes tensors tile by tile, in parallel and in bounded memory.
//
// An Array is lazy: it is stored bytes, or an operation on other arrays, so arrays form a graph. Building one moves no
// data. A Session computes an array in a pass: it cuts the array into tiles (boxes small enough for a CPU's cache), and a
// worker pulls each tile through the whole graph. So any chain of operations costs one read and one write.
//
// Before each pass, the tile planner compares tile shapes by dry runs: it runs the graph's real code on a worker that only
// counts reads, writes and memory. It may also decide to spill a node of the graph: to compute it first, into scratch
// space.
//
// Other words that are used throughout:
//   - A run is bytes that lie one after another, and so take one read or write.
//   - A slab is several tiles that are gathered in memory, to be written in longer runs.
//   - A source is cold if it is not in the page cache. A load is the input of many tiles, read ahead in long runs.
//   - An arena is a worker's fixed block of memory, from which the buffers of each tile are cut.
//   - An outbox is a worker's write buffer, which joins consecutive tiles into aligned writes.
//   - A bucket holds the rows that belong in one range of a shuffled array, in no set order. To deal rows is to add each to
//     its bucket.
//   - A block is a box of values that share their parameters: a quantization scale and zero point.
//   - Calibration is measuring the range of each block, to choose its parameters.
//   - A factor is one of the two thin matrices whose product is a low-rank update.
//   - A forecast is a session that plans its passes and adds up their reads and writes, but does not run them.
//   - A dry run is exact if it counts one given box, and worst-case if the box stands for every tile of its shape.
//
// Start reading at Session.Write (write.go), then Session.run (pass.go), the tile planner (tiling.go) and the workers
// (sweep.go). Each kind of node is a type with a read method; elementwise.go has the simplest.
package engine

import (
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Array is a tensor whose elements are computed on demand.
// Passes over arrays that were built from a common array must not run at the same time.
type Array interface {
	Type() tensor.Type
	Shape() tensor.Shape
	// read gives the elements of a box that is not empty. The view is valid until the worker's next tile. In a dry run it
	// moves no data, notes in w.dry what the read would cost, and cannot fail.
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

// Box is the elements [Start[axis], Start[axis]+Shape[axis]) along each axis.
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

// within takes a view that holds box b, and narrows it to the box inner.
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

// of makes the error for a result that a kernel refused, at an index of the array.
func (f Fault) of(index tensor.Shape, refusal *kernels.Refusal) error {
	return f(index, kernels.FormatValue(tensor.Float64, tensor.AsBytes([]float64{refusal.Value})))
}
