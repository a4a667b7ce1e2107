package stages

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/tensor"
)

// Dequantize turns codes back into values: (code - zero point) * scale.
type Dequantize struct {
	To        tensor.Type `yaml:"to" short:"yes" offer:"floats" help:"the type of the values; float32 by default"`
	Scale     Parameter   `yaml:"scale" help:"a number, a list or a .npy file; the tensor's own by default"`
	ZeroPoint Parameter   `yaml:"zero_point" help:"a number, a list or a .npy file; needs scale"`
	Blocking  `yaml:",inline"`
	Scope     `yaml:",inline"`
}

// Name is "dequantize".
func (*Dequantize) Name() string { return "dequantize" }

func (d *Dequantize) define() (runner.Definition, error) {
	definition := runner.Definition{
		Apply: d.apply,
		// A copy-only tensor may hold codes. Taking it gives the error that says why they cannot be decoded.
		Prefers:   func(t *lazy.Tensor) bool { return t.Quantized() || t.CopyOnly != "" },
		Preferred: "quantized tensors",
		// A quantized column of one number a row is no id: only a stage that named it could have quantized it.
		NamesColumn: func(_ string, quantized bool) bool { return quantized },
		IgnoresAxes: !d.Scale.Given(),
		ReadsOnce:   true,
	}
	if len(d.Only) == 0 && len(d.Skip) == 0 && !d.Scale.Given() {
		definition.TookNothing = errors.New("it takes no tensor, since none is quantized; " +
			"to change the type of plain values, use cast; " +
			"for codes that have lost their record, give scale and only")
	}
	return definition, d.check()
}

func (d *Dequantize) check() error {
	switch {
	case !d.To.IsZero() && !d.To.IsFloat():
		return fmt.Errorf("the values of codes are floats, not %v; add a cast after it", d.To)
	case d.given() > 0 && !d.Scale.Given():
		return errors.New("axis, group and block describe a given scale; a quantized tensor knows its own")
	}
	return checkParameters(d.Scale, d.ZeroPoint, d.Blocking)
}

func (d *Dequantize) apply(step *runner.Step, t *lazy.Tensor) error {
	code := t.Type()
	mayBeCodes := code.IsInteger() || code.IsFloat() && code.Size() == 1
	switch {
	case d.Scale.Given():
		if !mayBeCodes {
			return fmt.Errorf("a given scale is for integer or float8 codes, not %v", code)
		}
		switch {
		case d.ZeroPoint.Given():
		case code.Kind() == tensor.KindUint:
			return needsZeroPoint(code)
		case t.Quant != nil && t.Quant.ZeroPoint != nil:
			return errors.New("the codes have zero points of their own; give a zero_point with the scale, " +
				"or leave both out to use the tensor's")
		}
		block, err := d.blockOf(t.Shape())
		if err != nil {
			return err
		}
		if t.Quant, err = givenQuant(step, t, t.Type(), d.Scale, d.ZeroPoint, block); err != nil {
			return err
		}
		t.Data = engine.Retype(t.Data, code) // a given scale applies to the bit patterns of a lookup type
	case !t.Quantized() && !mayBeCodes && code.IsFloat() && !step.File.HasOneTensor() && !slices.Contains(d.Only, t.Name):
		// A glob for a model's block matches its norms too.
		step.DeclineBecause("is not quantized; to change its type, use cast")
		return nil
	case !t.Quantized() && !mayBeCodes && code.IsNumeric():
		return fmt.Errorf("the %v tensor is not quantized; to change its type, use cast", code)
	case !t.Quantized() && step.File.Sidecar != "":
		return fmt.Errorf("the %v tensor has no scale, and there is no %s; put that file beside it, or give a scale",
			t.Type(), step.File.Sidecar)
	case !t.Quantized():
		return fmt.Errorf("the %v tensor has no scale; give one", t.Type())
	}
	return (&Cast{To: cmp.Or(d.To, tensor.Float32)}).apply(step, t)
}
