package stages

import (
	"errors"
	"fmt"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/peft"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// change makes t what the adapter has made of it.
func (m *loraMerger) change(step *runner.Step, t *lazy.Tensor, change peft.Change) error {
	if change == (peft.Change{}) {
		return nil
	}
	if change.Columns > 0 {
		return resizeColumns(t, change.Columns)
	}
	if err := m.checkChange(t, change); err != nil {
		return err
	}
	t.Adapted = true
	if change.Replacement != nil {
		if err := m.replace(step, t, change.Replacement, t.Type()); err != nil {
			return err
		}
	}
	if change.Update != nil {
		m.update(step, t, change.Update)
	}
	return nil
}

// resizeColumns cuts a matrix to a width, or pads it with zeros.
func resizeColumns(t *lazy.Tensor, columns int64) error {
	values, err := t.Values()
	if err != nil {
		return err
	}
	kept := engine.AllOf(values.Shape())
	kept[1].Count = min(kept[1].Count, columns)
	zero := make([]byte, values.Type().Size())
	t.SetValues(engine.Pad(engine.Pick(values, kept), tensor.Shape{kept[0].Count, columns}, zero))
	return nil
}

func (m *loraMerger) checkChange(t *lazy.Tensor, change peft.Change) error {
	switch {
	case t.Quantized():
		return errors.New("it is quantized; put dequantize before lora, as in dequantize: bfloat16, and any quantize after it")
	case change.Update != nil && (!t.Type().IsFloat() || t.Type().Size() < 2):
		return fmt.Errorf("it is %v, and an adapter needs floats of 16 bits or more; cast it first", t.Type())
	case change.Replacement != nil && t.Adapted:
		return errors.New("the adapter replaces it, which would undo an earlier lora; merge this adapter first, or give one of the two a skip for it")
	case m.weight() == 1 || change.IsOnlyAdded():
		return nil
	case change.Update != nil:
		return errors.New("DoRA also sets the lengths of the weights, so a weight other than 1 has no plain meaning; " +
			"merge it whole, and average the result with the base model by join: mean")
	}
	return errors.New("the adapter replaces it, so a weight other than 1 has no plain meaning; " +
		"skip it here, and take it in a second lora with only; or merge the adapter whole, and average the result with the base model by join: mean")
}

// replace gives t the values of one of the adapter's tensors, in some type.
func (m *loraMerger) replace(step *runner.Step, t *lazy.Tensor, replacement *format.Tensor, to tensor.Type) error {
	if replacement.Type.IsFloat() != to.IsFloat() {
		return fmt.Errorf("it is %v, and the adapter's is %v", to, replacement.Type)
	}
	t.SetValues(lazy.ArrayOf(replacement, m.remote))
	if replacement.Type == to {
		return nil
	}
	return (&Cast{To: to}).apply(step, t)
}

func (m *loraMerger) update(step *runner.Step, t *lazy.Tensor, u *peft.Update) {
	shape := t.Shape()
	if shape.Count() == 0 {
		return
	}
	asMatrix := func(a engine.Array) engine.Array {
		return engine.Reshape(a, tensor.Shape{a.Shape()[0], a.Shape()[1:].Count()})
	}
	transposed := func(a engine.Array) engine.Array { return engine.Transpose(a, []int{1, 0}) }

	weights := asMatrix(t.Data)
	sum := engine.LowRank{Left: asMatrix(lazy.ArrayOf(u.B, m.remote)), Scale: u.Scale * m.weight()}
	if u.A == nil {
		sum.Right = engine.FromBytes(tensor.Float32, tensor.Shape{1, 1}, tensor.AsBytes([]float32{1}))
	} else {
		sum.Right = asMatrix(lazy.ArrayOf(u.A, m.remote))
	}
	if u.Magnitude != nil {
		sum.Norms = engine.Reshape(lazy.ArrayOf(u.Magnitude, m.remote), u.B.Shape[:1])
	}
	// DoRA's lengths are those of the rows, so then it is the weights that must be turned, and not the update.
	turnsWeights := u.Transposed && u.Magnitude != nil
	typ := t.Type()
	sum.Fault = step.Fault(t, func(index tensor.Shape, value string) error {
		if turnsWeights {
			index = tensor.Shape{index[1], index[0]}
		}
		index = shape.Unravel(index[0]*shape[1:].Count() + index[1])
		return fmt.Errorf("the merged weight at %v would be %s, which is no finite %v; "+
			"look for NaN in the adapter with tproc stats, or cast the model to a wider type first", index, value, typ)
	})
	switch {
	case turnsWeights:
		weights = transposed(engine.AddLowRank(transposed(weights), sum))
	case u.Transposed:
		sum.Left, sum.Right = transposed(sum.Right), transposed(sum.Left)
		fallthrough
	default:
		weights = engine.AddLowRank(weights, sum)
	}
	t.SetValues(engine.Reshape(weights, shape))
}
