package stages

import (
	"errors"
	"math"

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
	return runner.Definition{Apply: c.apply, TakesLists: true, IgnoresAxes: true, ReadsOnce: true}, c.check()
}

func (c *Clip) check() error {
	if c.Min == "" && c.Max == "" {
		return errors.New("needs min, max or both")
	}
	for _, n := range []Number{c.Min, c.Max} {
		if x, err := n.float(); n != "" && (err != nil || math.IsNaN(x)) {
			return n.notANumber()
		}
	}
	return nil
}

func (c *Clip) apply(_ *runner.Step, t *lazy.Tensor) error {
	typ, err := t.ValueType()
	if err != nil {
		return err
	}
	low, err := c.Min.bound(typ, "min", -1)
	if err != nil {
		return err
	}
	high, err := c.Max.bound(typ, "max", 1)
	if err != nil {
		return err
	}
	return t.MapValues(typ, func(dst, src []byte) int {
		kernels.Clip(typ, dst, src, low, high)
		return -1
	}, nil)
}

// bound gives n as an element of type t. Sign is -1 for a lower bound and 1 for an upper one.
// It gives nil if the bound has no effect: it is not given, or every value of t satisfies it.
func (n Number) bound(t tensor.Type, name string, sign float64) ([]byte, error) {
	if n == "" {
		return nil, nil
	}
	// As in NumPy, the limit is first rounded to the type.
	overflow := tensor.OverflowError
	if t == tensor.Float8E4M3 { // it has no infinity
		overflow = tensor.OverflowSaturate
	} else if t.IsFloat() {
		overflow = tensor.OverflowInf
	}
	element, err := n.convert(t, name, overflow)
	if x, _ := n.float(); element != nil || err != nil || x*sign > 0 {
		return element, err
	}
	return nil, n.doesNotFit(t, name)
}
