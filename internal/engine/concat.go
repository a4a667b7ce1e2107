package engine

import (
	"slices"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// maxLazyJoined is the most computed arrays that Join concatenates lazily. Every dry run of a concatenation visits each
// input, so with more inputs it is faster to spill them.
const maxLazyJoined = 64

// concatenated is its inputs side by side along one axis.
type concatenated struct {
	described
	inputs []Array // none is empty
	axis   int
	ends   []int64 // where each input ends along the axis
}

// Concat joins arrays along an axis, as np.concatenate does, and moves no data.
// There must be at least one, and all must have the same type and the same extents along the other axes.
//
// Planning a pass takes time in proportion to the number of inputs, unless they are stored in C order and axis is 0.
func Concat(arrays []Array, axis int) Array {
	c := &concatenated{described: described{typ: arrays[0].Type(), shape: arrays[0].Shape().Clone()}, axis: axis}
	c.shape[axis] = 0
	for _, a := range arrays {
		if extent := a.Shape()[axis]; extent > 0 {
			c.shape[axis] += extent
			c.inputs = append(c.inputs, a)
			c.ends = append(c.ends, c.shape[axis])
		}
	}
	switch {
	case c.shape.Count() == 0:
		return FromBytes(c.typ, c.shape, nil)
	case len(c.inputs) == 1:
		return c.inputs[0]
	case c.shape[:axis].Count() == 1 && allStoredDense(c.inputs) && !slices.ContainsFunc(c.inputs, isStoredForwardOnly):
		// In C order, the inputs simply follow one another.
		return joinStored(c.inputs, c.shape)
	}
	return c
}

// Join lays the elements of arrays of one type end to end in C order, as an array of the given shape.
// It covers np.concatenate and np.stack along axis 0, for any number of arrays. They must not share bytes of a pipe.
func Join(arrays []Array, shape tensor.Shape) Array {
	if allStoredDense(arrays) {
		return joinStored(arrays, shape)
	}
	if len(arrays) > maxLazyJoined || !areWholeRows(arrays, shape) {
		return &spillableArray{described: described{typ: arrays[0].Type(), shape: shape}, contents: arrays}
	}
	rows := make([]Array, len(arrays))
	for i, a := range arrays {
		rowsShape := shape.Clone()
		rowsShape[0] = a.Shape().Count() / shape[1:].Count()
		rows[i] = Reshape(a, rowsShape)
	}
	return Concat(rows, 0)
}

// areWholeRows reports whether each array fills a whole number of the rows of a shape.
func areWholeRows(arrays []Array, shape tensor.Shape) bool {
	if len(shape) == 0 || shape.Count() == 0 {
		return false
	}
	return !slices.ContainsFunc(arrays, func(a Array) bool { return a.Shape().Count()%shape[1:].Count() != 0 })
}

// allStoredDense reports whether each array is one range of bytes in C order, and all have the same byte order.
func allStoredDense(arrays []Array) bool {
	for _, a := range arrays {
		s, ok := a.(*stored)
		if !ok || !s.view().IsDense() || s.swapWidth != arrays[0].(*stored).swapWidth {
			return false
		}
	}
	return true
}

// isStoredForwardOnly reports whether a stored array comes from a pipe or a decompressor.
// The tile planner must know whether such bytes are used twice, which joinStored would hide.
func isStoredForwardOnly(a Array) bool { return a.(*stored).source.forwardOnly() }

// joinStored joins the byte ranges of arrays for which allStoredDense holds. The tile planner then sees one source,
// however many arrays there are.
func joinStored(arrays []Array, shape tensor.Shape) Array {
	var segments format.Segments
	var checks []*check
	remote := false
	for _, a := range arrays {
		s := a.(*stored)
		segments.Add(format.Segment{From: s.source.reader, Offset: s.offset, Length: Bytes(s)})
		for _, c := range s.source.checks {
			checks = append(checks, &check{Check: c.Check, reader: c.reader, remote: c.remote, joined: true})
		}
		remote = remote || s.source.remote
	}
	data := segments.Data()
	data.Swap = arrays[0].(*stored).swapWidth
	joined := newStored(arrays[0].Type(), shape, data, remote)
	joined.source.checks = checks
	return joined
}

// interval is the indices [start, end) along one axis.
type interval struct{ start, end int64 }

func (i interval) length() int64 { return i.end - i.start }

func (b Box) along(axis int) interval { return interval{b.Start[axis], b.Start[axis] + b.Shape[axis]} }

// touched gives the inputs [first, end) that hold an interval.
func (c *concatenated) touched(wanted interval) (first, end int) {
	first, _ = slices.BinarySearch(c.ends, wanted.start+1)
	last, _ := slices.BinarySearch(c.ends, wanted.end)
	return first, last + 1
}

func (c *concatenated) startOf(input int) int64 {
	if input == 0 {
		return 0
	}
	return c.ends[input-1]
}

// rangeIn narrows an interval to the indices that one input holds.
func (c *concatenated) rangeIn(input int, wanted interval) interval {
	return interval{max(wanted.start, c.startOf(input)), min(wanted.end, c.ends[input])}
}

// readInput reads from one input the box whose range along the joined axis is inputRange, and which is otherwise box.
func (c *concatenated) readInput(w *worker, input int, box Box, inputRange interval) (tensor.View, error) {
	inInput := Box{w.copyOf(box.Start), w.copyOf(box.Shape)}
	inInput.Start[c.axis] = inputRange.start - c.startOf(input)
	inInput.Shape[c.axis] = inputRange.length()
	return c.inputs[input].read(w, inInput)
}

func (c *concatenated) read(w *worker, box Box) (tensor.View, error) {
	if w.isDry() {
		return c.dryRun(w, box)
	}
	wanted := box.along(c.axis)
	first, end := c.touched(wanted)
	if end-first == 1 {
		return c.readInput(w, first, box, wanted)
	}
	result := w.newView(box.Shape, c.typ.Size())
	start := w.mark()
	for input := first; input < end; input++ {
		inputRange := c.rangeIn(input, wanted)
		view, err := c.readInput(w, input, box, inputRange)
		if err != nil {
			return view, err
		}
		to := result
		to.Shape = view.Shape
		to.Offset = (inputRange.start - wanted.start) * result.Strides[c.axis]
		w.preload(view)
		layout.Copy(to, view)
		w.rewind(start)
	}
	return result, nil
}
