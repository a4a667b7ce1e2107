package engine

import "github.com/tproc/tproc/tensor"

// reshaped gives an array another shape in C order.
type reshaped struct {
	described
	input  Array
	groups []tensor.AxisGroup
}

// Reshape gives an array another shape with the same number of elements, in C order.
func Reshape(a Array, shape tensor.Shape) Array {
	if shape.Equal(a.Shape()) {
		return a
	}
	if shape.Count() == 0 {
		return FromBytes(a.Type(), shape, nil)
	}
	a = unshaped(a)
	r := &reshaped{described: described{typ: a.Type(), shape: shape}, input: a, groups: tensor.GroupAxes(a.Shape(), shape)}
	if s, ok := a.(*stored); ok && r.canRestride(s.view()) {
		strides := make([]int64, len(shape))
		view := r.restride(s.view(), shape, strides)
		return s.as(view)
	}
	for _, group := range r.groups {
		if len(group.From) > 1 {
			// A tile reads whole rows of the merged axes, which may not fit in memory.
			return newSpillableArray(r)
		}
	}
	return r
}

// unshaped undoes a reshape, for a caller to whom only the C order of the elements matters.
func unshaped(a Array) Array {
	if s, ok := a.(*spillableArray); ok && s.copied == nil {
		if r, ok := s.input.(*reshaped); ok {
			return r.input
		}
	}
	return a
}

// inAnyShape is unshaped for a caller that takes every element. It also undoes a reshape that is followed only by
// elementwise operations.
func inAnyShape(a Array) Array {
	e, ok := a.(*elementwise)
	if !ok {
		return unshaped(a)
	}
	input := inAnyShape(e.input)
	if input == e.input {
		return a
	}
	return Map(input, e.typ, e.kernel, func(index tensor.Shape, value string) error {
		return e.fault(e.shape.Unravel(offsetOf(index, input.Shape())), value)
	})
}

// canRestride reports whether the axes of each group step through a view of the input as one axis would.
func (r *reshaped) canRestride(input tensor.View) bool {
	for _, group := range r.groups {
		for i, inner := range group.From[1:] {
			outer := group.From[i]
			if input.Shape[outer] > 1 && input.Strides[outer] != input.Strides[inner]*input.Shape[inner] {
				return false
			}
		}
	}
	return true
}

// restride returns a view of the same data in the new shape. It overwrites strides and uses them in the view.
func (r *reshaped) restride(input tensor.View, shape tensor.Shape, strides []int64) tensor.View {
	for _, group := range r.groups {
		stride := input.Strides[group.From[len(group.From)-1]]
		for i := len(group.To) - 1; i >= 0; i-- {
			strides[group.To[i]] = stride
			stride *= r.shape[group.To[i]]
		}
	}
	input.Shape, input.Strides = shape, strides
	return input
}

// read fetches the smallest box of the input that holds the wanted elements and whole rows of each group of merged axes.
func (r *reshaped) read(w *worker, box Box) (tensor.View, error) {
	from := r.input.Shape()
	bounds := Box{w.ints(len(from)), w.copyOf(from)}
	skipped := w.ints(len(r.groups))
	for g, group := range r.groups {
		first, last, count, row := int64(0), int64(0), int64(1), int64(1)
		for _, axis := range group.To {
			first = first*r.shape[axis] + box.Start[axis]
			last = last*r.shape[axis] + box.Start[axis] + box.Shape[axis] - 1
			count *= box.Shape[axis]
		}
		for _, axis := range group.From[1:] {
			row *= from[axis]
		}
		outer := group.From[0]
		bounds.Start[outer], bounds.Shape[outer] = w.cover(first, last-first+1, row, from[outer]*row)
		skipped[g] = first - bounds.Start[outer]*row
		if w.isDry() && count != last-first+1 {
			w.dry.sparse = true
		}
	}
	input, err := r.input.read(w, bounds)
	if err != nil {
		return input, err
	}
	if !r.canRestride(input) {
		input = w.dense(input)
	}
	for g, group := range r.groups {
		input.Offset += skipped[g] * input.Strides[group.From[len(group.From)-1]]
	}
	return r.restride(input, box.Shape, w.ints(len(r.shape))), nil
}
