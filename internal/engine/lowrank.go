package engine

import (
	"slices"

	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// LowRank is an update of a matrix [m, n]: Left is [m, r] and Right is [r, n].
type LowRank struct {
	Left, Right Array
	Scale       float64
	// Norms is nil, or [m]: each row of the sum is then scaled to this length, as DoRA does.
	Norms Array
	// Fault gets the index and the unrounded result of a finite element that would become infinite or NaN.
	Fault Fault
}

// AddLowRank gives w + Scale * (Left @ Right) in the type of w, as kernels.LowRank defines it. Each array is float16,
// bfloat16, float32 or float64.
func AddLowRank(w Array, update LowRank) Array {
	if w.Shape().Count() == 0 {
		return w
	}
	options := kernels.LowRankOptions{
		Scale:         update.Scale,
		Unrounded:     update.Norms != nil,
		NarrowFactors: update.Left.Type() != tensor.Float64 && update.Right.Type() != tensor.Float64,
	}
	sum := &lowRankSum{
		described: described{typ: w.Type(), shape: w.Shape()},
		input:     w,
		factors:   [2]*factor{newFactor(Transpose(update.Left, []int{1, 0})), newFactor(update.Right)},
		kernel:    kernels.NewLowRank(w.Type(), options),
		fault:     update.Fault,
	}
	if update.Norms == nil {
		return sum
	}
	sum.typ = tensor.Float64
	sum.inRows = true
	return rescaleRows(sum, update.Norms, w.Type(), sum.passCost(), update.Fault)
}

// lowRankSum is a matrix plus the product of two factors.
type lowRankSum struct {
	described
	input   Array
	factors [2]*factor // by the axis of the matrix that they run along
	kernel  *kernels.LowRank
	fault   Fault
	inRows  bool // the result is wanted in C order, so a transposed input is best copied while it is narrow
}

// passCost estimates what reading and computing all the elements costs.
func (s *lowRankSum) passCost() float64 {
	perElement := lowRankElementCost + float64(s.factors[0].rank())*multiplyAddCost
	return readCost(0, Bytes(s.input)) + float64(s.shape.Count())*perElement
}

func (s *lowRankSum) read(w *worker, box Box) (tensor.View, error) {
	input, err := s.input.read(w, box)
	if err != nil {
		return input, err
	}
	input, o := s.orient(w, input)
	result := w.newView(input.Shape, s.typ.Size())
	w.withTemporaries(func() { err = s.add(w, result, input, o, box) })
	return o.restore(w, result), err
}

// add fills the result of a box from its input. Both are in the order o.
func (s *lowRankSum) add(w *worker, result, input tensor.View, o orientation, box Box) (err error) {
	var factors [2]kernels.Factor
	for at, axis := range o.axes {
		if factors[at], err = s.factors[axis].read(w, box.along(int(axis))); err != nil {
			return err
		}
	}
	if w.isDry() {
		return nil
	}
	if refusal := s.kernel.Apply(result.Data, input.Bytes(), factors[0], factors[1]); refusal != nil {
		return s.fault.of(o.index(box, int64(refusal.Index)), refusal)
	}
	return nil
}

// orient gives a view's elements without gaps, and their order. The kernel can swap the factors, so a transposed view stays
// as it lies. But its vectors lie along the rows, so a thin box is turned to make those long.
func (s *lowRankSum) orient(w *worker, view tensor.View) (tensor.View, orientation) {
	rows, columns := view.Shape[0], view.Shape[1]
	transposed := !s.inRows && abs(view.Strides[0]) < abs(view.Strides[1])
	if min(rows, columns) < kernels.LowRankColumns {
		transposed = rows > columns
	}
	o := w.orientationOf(w.ints(2))
	if transposed {
		slices.Reverse(o.axes)
	}
	return w.dense(o.turn(w, view)), o
}
