package stages

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// defineLike is for a stage that takes its type and parameters from an earlier output.
func (q *Quantize) defineLike() (runner.Definition, error) {
	clamped := new(atomic.Int64)
	definition := q.definition(func(step *runner.Step, t *lazy.Tensor) error { return q.applyLike(clamped, step, t) })
	definition.Clamped = clamped
	others := *q
	others.Rounding = ""
	if others.describesScales() || q.Across != "" || q.Scheme != "" || q.Runtime != "" {
		return definition, errors.New("like sets the scales and what each belongs to; " +
			"leave out scale, zero_point, axis, group, block, symmetric, across, scheme and runtime")
	}
	return definition, checkLike(q.Like)
}

func (q *Quantize) applyLike(clamped *atomic.Int64, step *runner.Step, t *lazy.Tensor) error {
	like, err := q.findLike(step, t)
	if like == nil {
		return err
	}
	block, err := q.blockLike(like, t.Shape())
	if err != nil {
		return err
	}
	if !q.To.IsZero() && q.To != like.Type() {
		return fmt.Errorf("%s holds %v codes, not %v; leave out to", q.Like, like.Type(), q.To)
	}
	options := Quantize{To: like.Type(), Rounding: q.Rounding, Pack: q.Pack}
	if err := options.check(); err != nil {
		return err
	}
	quantizer, err := kernels.NewQuantizer(options.spec())
	if err != nil {
		return err
	}
	values, err := t.Values()
	if err != nil {
		return err
	}
	quant := &lazy.Quant{
		Block: block, Scale: scaleRule().enforce(step, t, like.Quant.Scale, string(q.Like)), ZeroPoint: like.Quant.ZeroPoint,
		Given: true, SpansRows: len(block) > 0, Packed: like.Quant.Packed,
	}
	if q.Pack != nil {
		quant.Packed = options.packs()
	}
	options.encode(quantizer, clamped, step, t, values, quant)
	return nil
}

// findLike gives the codes in q.Like whose parameters t is to get. It gives nil if t is to stay plain, as it did there.
func (q *Quantize) findLike(step *runner.Step, t *lazy.Tensor) (*lazy.Tensor, error) {
	in, err := step.Input(string(q.Like))
	if err != nil {
		return nil, err
	}
	namesake := loadNamed(in, t.Name)
	if namesake != nil && namesake.Quantized() {
		return namesake, nil
	}
	var quantized []string
	for _, stored := range in.Tensors {
		if stored.Quant != nil || stored.Type.BlockValues() > 1 {
			quantized = append(quantized, stored.Name)
		}
	}
	singledOut := step.File.HasOneTensor() || q.Only != nil
	switch {
	case quantized == nil:
		return nil, fmt.Errorf("%s holds no codes with scales; name an output of quantize, with its sidecar beside it if it has one", q.Like)
	case namesake != nil && !singledOut:
		step.DeclineBecause(fmt.Sprintf("is not quantized in %s", q.Like))
		return nil, nil
	case namesake != nil:
		return nil, fmt.Errorf("%q is not quantized in %s; leave it with skip", t.Name, q.Like)
	case len(quantized) > 1:
		return nil, fmt.Errorf("%s has the scales of %s, and none for %q; give it one of those names with rename, or leave it with skip",
			q.Like, errs.SomeOf(quantized), t.Name)
	case !singledOut:
		return nil, fmt.Errorf("%s has the scales of %q alone; name the tensors that are to get them with only", q.Like, quantized[0])
	}
	return loadNamed(in, quantized[0]), nil
}

// blockLike gives the blocks in which a tensor of some shape shares the scales of like, or says why it cannot.
func (q *Quantize) blockLike(like *lazy.Tensor, shape tensor.Shape) (tensor.Shape, error) {
	have := like.Shape()
	switch {
	case like.Quant == nil || like.Quant.Scheme != "":
		return nil, fmt.Errorf("the codes in %s follow a runtime's scheme, whose scales serve no other tensor; use scheme in place of like", q.Like)
	case have.Count() == 0:
		return nil, fmt.Errorf("the codes in %s have shape %v, so their scales may not have been measured; name a file that has rows", q.Like, have)
	case len(have) > 0 && (like.Quant.Block[0] < have[0] || like.Column != nil && !like.Quant.SpansRows):
		return nil, fmt.Errorf("the scales in %s vary by row, and so cannot serve other rows; "+
			"give these rows their own with {to: %v, %s}, or make that file with axis: -1 or with one scale",
			q.Like, like.Type(), spellBlocking(like.Quant.Block, have))
	}
	mismatch := fmt.Errorf("the scales in %s are for shape %v, which does not go with %v; slice or reshape first, or name another file",
		q.Like, have, shape)
	if len(shape) != len(have) {
		return nil, mismatch
	}
	block := shape.Clone()
	for axis := 1; axis < len(shape); axis++ {
		varies := like.Quant.Block[axis] < have[axis]
		// One scale would fit any shape, but vectors of another length come from another model.
		mustAgree := varies || like.ScaleCount() == 1 && axis == len(shape)-1
		if mustAgree && shape[axis] != have[axis] {
			return nil, mismatch
		}
		if varies {
			block[axis] = like.Quant.Block[axis]
		}
	}
	return block, nil
}

// spellBlocking gives the option that cuts a shape into blocks that do not cover all its rows.
func spellBlocking(block, shape tensor.Shape) string {
	switch last := len(shape) - 1; {
	case block[0] == 1 && block[1:].Equal(shape[1:]):
		return "axis: 0"
	case block[:last].Count() == 1:
		return fmt.Sprintf("group: %d", block[last])
	}
	return fmt.Sprintf("block: %v", block)
}
