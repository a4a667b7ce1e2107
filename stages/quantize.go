package stages

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Quantize turns values into codes: clamp(round(x / scale) + zero point).
type Quantize struct {
	To        tensor.Type `yaml:"to" short:"yes" help:"the type of the codes"`
	Scale     Parameter   `yaml:"scale" help:"a number, a list or a .npy file; measured from the data by default"`
	ZeroPoint Parameter   `yaml:"zero_point" help:"a number, a list or a .npy file; needs scale"`
	Blocking  `yaml:",inline"`
	Symmetric *bool           `yaml:"symmetric" help:"measure absmax, not min to max; the default for signed and float8 codes"`
	Rounding  tensor.Rounding `yaml:"rounding" help:"how ties round: even (default) or away"`
	Pack      *bool           `yaml:"pack" help:"store 4-bit codes two to a byte; true by default"`
	Scheme    Scheme          `yaml:"scheme" short:"yes" help:"follow a runtime's arithmetic and layout, in place of the other options"`
	Scope     `yaml:",inline"`
}

// Name is "quantize".
func (*Quantize) Name() string { return "quantize" }

func (q *Quantize) check() error {
	if q.Scheme != "" {
		if !q.To.IsZero() || q.Scale.Given() || q.ZeroPoint.Given() || q.given() > 0 || q.Symmetric != nil || q.Rounding != "" || q.Pack != nil {
			return fmt.Errorf("scheme %s sets the type and the scales itself; give it only with only and skip", q.Scheme)
		}
		return oneOf("scheme", q.Scheme)
	}
	switch {
	case q.To.IsZero():
		return errors.New("needs a type, such as int8, or a scheme")
	case q.To == tensor.Bit && (q.Scale.Given() || q.ZeroPoint.Given() || q.given() > 0 || q.Symmetric != nil || q.Rounding != ""):
		return errors.New("bit keeps only the signs, and has no scale, blocks or rounding")
	case q.Pack != nil && *q.Pack != (q.To.Bits() < 8) && q.To.Bits() != 4:
		return fmt.Errorf("pack is for int4 and uint4, not %v", q.To)
	case q.To == tensor.Bit:
		return nil
	}
	if _, err := kernels.NewQuantizer(q.spec()); err != nil {
		return err
	}
	if q.Scale.Given() && !q.ZeroPoint.Given() {
		switch {
		case q.To.Kind() == tensor.KindUint:
			return needsZeroPoint(q.To)
		case !q.spec().Symmetric:
			return errors.New("a zero point is measured only with its scale; give a zero_point, or leave out the scale or symmetric: false")
		}
	}
	return checkParameters(q.Scale, q.ZeroPoint, q.Blocking)
}

func (q *Quantize) spec() kernels.QuantSpec {
	symmetric := q.To.Kind() != tensor.KindUint
	if q.Symmetric != nil {
		symmetric = *q.Symmetric
	}
	return kernels.QuantSpec{Code: q.To, Symmetric: symmetric, Rounding: q.Rounding}
}

func (*Quantize) prefers(t *Tensor) bool { return t.Type().IsFloat() && len(t.Shape()) >= 2 }

func (q *Quantize) plan(step *Step) (Stage, error) {
	if q.Scheme == "" {
		return q, nil
	}
	return q.Scheme.plan(q, step)
}

// Apply quantizes the values of t.
func (q *Quantize) Apply(step *Step, t *Tensor) error { return q.applyAs(q.spec(), step, t) }

// applyAs is Apply with the arithmetic of spec.
func (q *Quantize) applyAs(spec kernels.QuantSpec, step *Step, t *Tensor) error {
	values, err := t.Values()
	if err != nil {
		return err
	}
	nan := step.Fault(t, func(index tensor.Shape, _ string) error {
		return fmt.Errorf("NaN at %v has no code; remove it from the data first", index)
	})
	if q.To == tensor.Bit {
		t.SetValues(packSigns(values, nan))
		return nil
	}
	quantizer, err := kernels.NewQuantizer(spec)
	if err != nil {
		return err
	}
	block, err := q.blockOf(values.Shape())
	if err != nil {
		return err
	}

	quant := &Quant{Block: block}
	if q.Scale.Given() {
		if quant, err = givenQuant(step, t, q.To, q.Scale, q.ZeroPoint, block); err != nil {
			return err
		}
	} else {
		infinity := step.Fault(t, func(index tensor.Shape, _ string) error {
			where := "the data holds"
			if !block.Equal(values.Shape()) {
				where = fmt.Sprintf("the block that starts at %v holds", index)
			}
			return fmt.Errorf("%s infinity (in float32), so it has no scale; clip first, or give a scale", where)
		})
		measured := engine.Calibrate(values, block, quantizer, spec.Symmetric, func(index tensor.Shape) error { return infinity(index, "") })
		values, quant.Scale = measured.Values, measured.Scale
		if !spec.Symmetric || q.To.Kind() == tensor.KindUint {
			quant.ZeroPoint = engine.Convert(measured.Zero, q.To.Container())
		}
	}
	quant.SpansRows = q.spansRows(len(block))
	quant.Packed = q.To.Bits() == 4 && (q.Pack == nil || *q.Pack)
	how := engine.Blockwise[float32]{Block: block, First: quant.Scale, Second: quant.ZeroPoint, To: q.To, Kernel: quantizer.Apply, Fault: nan}
	if q.Scale.Given() {
		how.Counting = countClamped(quantizer, step.clamped)
	}
	t.SetValues(engine.MapBlocks(values, how))
	t.Quant = quant
	return nil
}

// countClamped gives the quantizer's kernel that adds to total the values that lie beyond the codes.
func countClamped(quantizer *kernels.Quantizer, total *atomic.Int64) engine.BlockKernel[float32] {
	if total == nil {
		return nil
	}
	return func(dst []byte, x, scale, zero []float32, group int) int {
		clamped, nan := quantizer.ApplyCounting(dst, x, scale, zero, group)
		if clamped > 0 {
			total.Add(int64(clamped))
		}
		return nan
	}
}
