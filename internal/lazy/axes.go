package lazy

import "github.com/tproc/tproc/tensor"

// axisSet has a bit for each axis.
type axisSet uint64

// AxisChanged reports whether a stage has moved an axis, or picked along it. Its indices then no longer mean what they do
// in the input, and figures that were measured on the input may not fit them.
func (t *Tensor) AxisChanged(axis int) bool { return t.changedAxes&(1<<axis) != 0 }

// MarkAxisChanged records such a change. Pick, Take, Transpose and Reshape do so themselves.
func (t *Tensor) MarkAxisChanged(axis int) { t.changedAxes |= 1 << axis }

func (t *Tensor) markPicked(ranges []tensor.Range) {
	for axis, extent := range t.Shape() {
		if ranges[axis].Count != extent || extent > 1 && ranges[axis] != tensor.All(extent) {
			t.MarkAxisChanged(axis)
		}
	}
}

func (t *Tensor) markTransposed(axes []int) {
	for axis, from := range axes {
		if from != axis {
			t.MarkAxisChanged(axis)
		}
	}
}

// markReshaped spares an axis that keeps its position, its extent and its stride.
func (t *Tensor) markReshaped(shape tensor.Shape) {
	old := t.Shape()
	for axis, extent := range shape {
		if axis >= len(old) || extent != old[axis] || shape[axis+1:].Count() != old[axis+1:].Count() {
			t.MarkAxisChanged(axis)
		}
	}
}
