package lazy

import (
	"slices"
	"strconv"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Pad lengthens t to a shape, with copies of an element at the end of each axis. It must hold plain values.
func (t *Tensor) Pad(shape tensor.Shape, element []byte) {
	if len(shape) > 0 && shape[0] != t.Shape()[0] {
		t.MarkRowsMixed() // the other columns of a table have no values for the new rows
	}
	if t.Type().IsNumeric() && !shape.Equal(t.Shape()) {
		value, _ := strconv.ParseFloat(kernels.FormatValue(t.Type(), element), 64) // true and false count as 0
		t.padding = append(slices.Clip(t.padding), value)
	}
	t.setData(engine.Pad(t.Data, shape, element))
}

// KeepFirst flattens t, and keeps only its first count elements.
func (t *Tensor) KeepFirst(count int64) error {
	moves := t.moves // the pick is not one of rows, so no other column should follow it
	if err := t.Reshape(tensor.Shape{t.Shape().Count()}); err != nil {
		return err
	}
	err := t.PickRows(tensor.All(count))
	t.moves = moves
	t.MarkRowsMixed()
	return err
}
