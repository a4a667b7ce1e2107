package stages

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
)

// Transpose permutes axes, as np.transpose does.
type Transpose struct {
	Axes  []int `yaml:"axes" short:"yes" help:"for each axis of the result, the axis it comes from; reversed order by default"`
	Scope `yaml:",inline"`
}

// Name is "transpose".
func (*Transpose) Name() string { return "transpose" }

func (tr *Transpose) define() (runner.Definition, error) {
	return runner.Definition{Apply: tr.apply, ReadsOnce: true}, nil
}

func (tr *Transpose) apply(_ *runner.Step, t *lazy.Tensor) error {
	shape := t.Shape()
	if tr.Axes != nil && len(tr.Axes) != len(shape) {
		return fmt.Errorf("%d axes are given, and shape %v has %d; name each axis once", len(tr.Axes), shape, len(shape))
	}
	axes := make([]int, len(shape))
	for i := range axes {
		axes[i] = len(shape) - 1 - i
	}
	for i, given := range tr.Axes {
		var err error
		if axes[i], err = shape.Axis(given); err != nil {
			return err
		}
		if slices.Contains(axes[:i], axes[i]) {
			return fmt.Errorf("axis %d is given twice; name each axis once", axes[i])
		}
	}
	return t.Transpose(axes)
}
