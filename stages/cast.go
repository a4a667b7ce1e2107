package stages

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tproc/tproc/internal/engine"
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

func (c *Cast) check() error {
	switch c.To {
	case tensor.Type{}:
		return errors.New("needs a type, such as float16")
	case tensor.Bit:
		return errors.New("bit is a kind of quantization; use quantize: bit, or cast: bool")
	}
	return errors.Join(oneOf("overflow", c.Overflow), oneOf("rounding", c.Rounding))
}

func (*Cast) prefers(t *Tensor) bool { return t.Type().IsFloat() }

// spares gives the notice for one of several tensors that the user may expect a cast to take, and that it leaves.
func (c *Cast) spares(file *File, t *Tensor) string {
	switch {
	case !c.prefers(t) && t.Quantized():
		return "cast leaves quantized tensors as they are; to get their values, put dequantize first"
	case c.prefers(t) && c.To != tensor.Float32 && c.To != t.Type() && file.KeepsType != nil && file.KeepsType(t):
		return "cast leaves norms, biases, routers and the like in their type, as llama.cpp needs; to cast them too, give only: '*'"
	}
	return ""
}

// Apply casts the values of t.
func (c *Cast) Apply(step *Step, t *Tensor) error {
	values, err := t.Values()
	if err != nil {
		return err
	}
	if t.Quantized() && c.To.IsInteger() && c.Rounding == "" {
		return c.codesOrValues(t)
	}
	cast, err := kernels.NewCast(values.Type(), c.To, kernels.CastOptions{Overflow: c.Overflow, Rounding: c.Rounding})
	if err != nil {
		return err
	}
	step.unchanged = !t.Quantized() && values.Type() == c.To
	if values.Type() != c.To {
		values = engine.Map(values, c.To, cast.Apply, step.Fault(t, func(index tensor.Shape, value string) error {
			return &OverflowError{Value: value, Index: index, To: c.To}
		}))
	}
	t.SetValues(values)
	return nil
}

// codesOrValues refuses a cast that could mean the codes, or the values that they stand for.
func (c *Cast) codesOrValues(t *Tensor) error {
	advice := fmt.Sprintf("to round the values that they stand for, cast {to: %v, rounding: even}", c.To)
	if t.Quant != nil && t.Quant.Scheme != MXFP4 {
		advice += "; for the codes themselves, put dequantize {scale: 1, zero_point: 0} before the cast"
	}
	return fmt.Errorf("it holds %v codes, so a cast to %v needs a rounding; %s", t.Type(), c.To, advice)
}

// OverflowError reports a value that the target of a cast cannot hold.
type OverflowError struct {
	Value string
	Index tensor.Shape // in the tensor as the stage got it
	To    tensor.Type
}

func (e *OverflowError) Error() string {
	low, high := e.To.Range()
	limit := fmt.Sprintf("largest %g", high)
	if e.To.IsInteger() {
		least, most := integerRange(e.To)
		limit = fmt.Sprintf("%v to %v", least, most)
	} else if strings.HasPrefix(e.Value, "-") {
		limit = fmt.Sprintf("least %g", low)
	}
	return fmt.Sprintf("%s at %v does not fit %v (%s); cast with overflow: saturate to clamp", e.Value, e.Index, e.To, limit)
}

// integerRange is Type.Range without its rounding.
func integerRange(t tensor.Type) (least int64, most uint64) {
	switch t.Kind() {
	case tensor.KindInt:
		return -1 << (t.Bits() - 1), 1<<(t.Bits()-1) - 1
	case tensor.KindUint:
		return 0, 1<<t.Bits() - 1
	default:
		return 0, 1
	}
}
