package stages

import (
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/tensor"
)

// Reverse flips axes, as np.flip does.
type Reverse struct {
	Axes           []int `yaml:"axes" short:"yes" help:"the axes to flip, negative from the end; all by default"`
	InnermostFirst bool  `yaml:"innermost_first" help:"count axis a as rank-1-a"`
	Scope          `yaml:",inline"`
}

// Name is "reverse".
func (*Reverse) Name() string { return "reverse" }

func (r *Reverse) define() (runner.Definition, error) {
	return runner.Definition{Apply: r.apply, PicksOnlyRows: r.picksOnlyRows, ReadsOnce: true}, nil
}

func (r *Reverse) picksOnlyRows(rank int) bool {
	if r.Axes == nil {
		return rank == 1
	}
	first := 0
	if r.InnermostFirst {
		first = rank - 1
	}
	return rank > 0 && !slices.ContainsFunc(r.Axes, func(axis int) bool { return axis != first && axis != first-rank })
}

func (r *Reverse) apply(_ *runner.Step, t *lazy.Tensor) error {
	shape := t.Shape()
	flipped := make([]bool, len(shape))
	for _, given := range r.Axes {
		axis, err := shape.Axis(given)
		if err != nil {
			return err
		}
		if r.InnermostFirst {
			axis = len(shape) - 1 - axis
		}
		flipped[axis] = true
	}
	ranges := engine.AllOf(shape)
	for axis, extent := range shape {
		if (r.Axes == nil || flipped[axis]) && extent > 1 {
			ranges[axis] = tensor.Range{Start: extent - 1, Step: -1, Count: extent}
		}
	}
	return t.Pick(ranges)
}
