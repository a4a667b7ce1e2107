package stages

import (
	"errors"
	"fmt"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/model/llama"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Cast changes the element type, with one rounding.
type Cast struct {
	To       tensor.Type     `yaml:"to" short:"yes" help:"the new type"`
	Overflow tensor.Overflow `yaml:"overflow" help:"what becomes of a value that does not fit; an error by default"`
	Rounding tensor.Rounding `yaml:"rounding" help:"how a float becomes an integer; toward zero by default"`
	Scope    `yaml:",inline"`
}

// Name is "cast".
func (*Cast) Name() string { return "cast" }

func (c *Cast) define() (runner.Definition, error) {
	return runner.Definition{
		Apply: c.applyAlone, Prefers: c.prefers, Preferred: "floats", Spares: c.spares,
		TakesLists: true, IgnoresAxes: true, ReadsOnce: true,
	}, c.check()
}

func (c *Cast) check() error {
	switch c.To {
	case tensor.Type{}:
		return errors.New("needs a type, such as float16")
	case tensor.Bit:
		return errors.New("bit is a kind of quantization; use quantize: bit, or cast: bool")
	}
	return errors.Join(oneOf("overflow", c.Overflow), oneOf("rounding", c.Rounding))
}

func (*Cast) prefers(t *lazy.Tensor) bool { return t.Type().IsFloat() }

// spares says why the cast leaves a tensor that the user may expect it to take. It is empty for any other tensor.
func (c *Cast) spares(file *lazy.File, t *lazy.Tensor) string {
	switch {
	case !c.prefers(t) && t.Quantized():
		return "cast leaves quantized tensors as they are; to get their values, put dequantize first"
	case c.prefers(t) && c.To != tensor.Float32 && c.To != t.Type() && llama.KeepsType(file, t):
		return "cast leaves norms, biases, routers and the like in their type, as llama.cpp needs"
	case c.To.Size() < 4 && hf.KeepsFloat32(file, t):
		return "cast leaves in float32 the few tensors that the model needs in that type, such as a router's bias; " +
			"to cast them too, give only: '*'"
	}
	return ""
}

// applyAlone is apply for a cast that is a stage, and not a part of dequantize.
func (c *Cast) applyAlone(step *runner.Step, t *lazy.Tensor) error {
	if t.HasNewLayout() && t.Type().IsFloat() {
		return fmt.Errorf("it would undo scheme %s; put the cast before quantize, or use dequantize to get the rounded values", t.Quant.Scheme)
	}
	// A value that is clamped or wrapped is another value, and may be the one that marks missing data.
	if t.Quantized() || c.Overflow == tensor.OverflowSaturate || c.Overflow == tensor.OverflowWrap {
		return c.apply(step, t)
	}
	return t.KeepingValues(func() error { return c.apply(step, t) })
}

func (c *Cast) apply(step *runner.Step, t *lazy.Tensor) error {
	from, err := t.ValueType()
	if err != nil {
		return err
	}
	if t.Quantized() && c.To.IsInteger() && c.Rounding == "" {
		return c.codesOrValues(t)
	}
	cast, err := kernels.NewCast(from, c.To, kernels.CastOptions{Overflow: c.Overflow, Rounding: c.Rounding})
	if err != nil {
		return err
	}
	if from != c.To {
		return t.MapValues(c.To, cast.Apply, step.Fault(t, func(index tensor.Shape, value string) error {
			return &OverflowError{Value: value, Index: index, To: c.To}
		}))
	}
	if !t.Quantized() {
		step.Unchanged()
		return nil
	}
	values, err := t.Values()
	if err == nil {
		t.SetValues(values)
	}
	return err
}

// codesOrValues refuses a cast of codes to integers, which could mean the codes or the values that they stand for.
func (c *Cast) codesOrValues(t *lazy.Tensor) error {
	advice := fmt.Sprintf("to round the values that they stand for, cast {to: %v, rounding: even}", c.To)
	if t.Quant != nil && !t.DecodeOnly() {
		advice += "; for the codes themselves, put dequantize {scale: 1, zero_point: 0} before the cast"
	}
	return fmt.Errorf("it holds %v codes, so a cast to %v needs a rounding; %s", t.Type(), c.To, advice)
}
