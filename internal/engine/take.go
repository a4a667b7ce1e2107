package engine

import (
	"slices"

	"github.com/tproc/tproc/kernels/rows"
	"github.com/tproc/tproc/tensor"
)

// maxShortAxis is the most bytes, of an axis and those after it, that a tile reads whole in order to take from them.
const maxShortAxis = 256 << 10

// Take is np.take along an axis. The index must have been made for that axis's extent.
func Take(a Array, index *Index, axis int) Array {
	shape := a.Shape().Clone()
	shape[axis] = index.Len()
	result := described{typ: a.Type(), shape: shape}
	switch {
	case shape.Count() == 0:
		return FromBytes(a.Type(), shape, nil)
	case a.Shape()[axis:].Count()*int64(a.Type().Size()) <= maxShortAxis:
		return &takenInTile{described: result, input: Reusable(a), index: index, axis: axis}
	case axis == 0:
		return &takenRows{described: result, input: a, index: index}
	}
	toFront := make([]int, len(shape))
	for i := range toFront {
		toFront[i] = i
	}
	back := slices.Clone(toFront)
	toFront = slices.Insert(slices.Delete(toFront, axis, axis+1), 0, axis)
	back = slices.Insert(back[1:], axis, 0)
	return Transpose(Take(Transpose(a, toFront), index, 0), back)
}

// takenInTile is Take along a short axis. Each tile reads all of that axis.
type takenInTile struct {
	described
	input Array
	index *Index
	axis  int
}

func (t *takenInTile) read(w *worker, box Box) (tensor.View, error) {
	whole := Box{w.copyOf(box.Start), w.copyOf(box.Shape)}
	whole.Start[t.axis], whole.Shape[t.axis] = 0, t.index.extent
	if w.isDry() {
		w.dry.blockReads++
		w.dry.widened = w.dry.widened || box.Shape[t.axis] < t.shape[t.axis]
	}
	input, err := t.input.read(w, whole)
	if err != nil {
		return input, err
	}
	input = w.dense(input)
	index, err := w.readIndex(t.index, box.along(t.axis))
	result := w.newView(box.Shape, t.typ.Size())
	if err == nil && !w.isDry() {
		rows.Take(result.Data, input.Bytes(), index, int(t.index.extent), int(box.Shape[t.axis+1:].Count())*result.Size)
	}
	return result, err
}
