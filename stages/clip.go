package stages

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Clip limits values, as np.clip does.
type Clip struct {
	Min   Number `yaml:"min" short:"ambiguous" help:"the least value"`
	Max   Number `yaml:"max" short:"ambiguous" help:"the greatest value"`
	Scope `yaml:",inline"`
}

// Name is "clip".
func (*Clip) Name() string { return "clip" }

func (c *Clip) define() (runner.Definition, error) {
	return runner.Definition{Apply: c.apply, IgnoresAxes: true, ReadsOnce: true}, c.check()
}

// Number is a number as text, such as "-1.5", "255" or "inf", so that 64-bit integers stay exact.
// Empty means "not given".
type Number string

func (n Number) float() (float64, error) {
	x, err := strconv.ParseFloat(string(n), 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) || math.IsNaN(x) {
		return 0, fmt.Errorf("%q is not a number", n)
	}
	return x, nil
}

func (c *Clip) check() error {
	if c.Min == "" && c.Max == "" {
		return errors.New("needs min, max or both")
	}
	for _, n := range []Number{c.Min, c.Max} {
		if _, err := n.float(); n != "" && err != nil {
			return err
		}
	}
	return nil
}

func (c *Clip) apply(_ *runner.Step, t *lazy.Tensor) error {
	values, err := t.Values()
	if err != nil {
		return err
	}
	typ := values.Type()
	low, err := c.Min.bound(typ, "min", -1)
	if err != nil {
		return err
	}
	high, err := c.Max.bound(typ, "max", 1)
	if err != nil {
		return err
	}
	t.SetValues(engine.Map(values, typ, func(dst, src []byte) int {
		kernels.Clip(typ, dst, src, low, high)
		return -1
	}, nil))
	return nil
}

// bound gives n as an element of type t. Sign is -1 for a lower bound and 1 for an upper one.
// It gives nil if the bound has no effect: it is not given, or every value of t satisfies it.
func (n Number) bound(t tensor.Type, name string, sign float64) ([]byte, error) {
	if n == "" {
		return nil, nil
	}
	x, err := n.float()
	if err != nil {
		return nil, err
	}
	from, number := tensor.Float64, tensor.AsBytes([]float64{x})
	options := kernels.CastOptions{}
	if t.IsFloat() {
		// As in NumPy, the limit is first rounded to the type.
		options.Overflow = tensor.OverflowInf
		if t == tensor.Float8E4M3 { // it has no infinity
			options.Overflow = tensor.OverflowSaturate
		}
	} else if signed, err := strconv.ParseInt(string(n), 10, 64); err == nil {
		from, number = tensor.Int64, tensor.AsBytes([]int64{signed})
	} else if unsigned, err := strconv.ParseUint(string(n), 10, 64); err == nil {
		from, number = tensor.Uint64, tensor.AsBytes([]uint64{unsigned})
	} else if x != math.Trunc(x) {
		return nil, fmt.Errorf("%s %s is not a whole number, and the values are %v; cast to a float first", name, n, t)
	}
	cast, err := kernels.NewCast(from, t, options)
	if err != nil {
		return nil, err
	}
	element := make([]byte, t.Size())
	switch fits := cast.Apply(element, number) < 0 && (t != tensor.Bool || x == 0 || x == 1); {
	case fits:
		return element, nil
	case x*sign > 0:
		return nil, nil
	}
	return nil, fmt.Errorf("%s %s does not fit %v; cast to a wider type first", name, n, t)
}
