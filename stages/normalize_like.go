package stages

import (
	"fmt"
	"strings"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/tensor"
)

// statistics is what a file from tproc stats says about one tensor.
type statistics struct {
	*runner.Input
	path   string
	prefix string // of the keys, in a file that describes several tensors
}

// fromStatistics gives the mean and the std in the file n.Like, with the rank of t.
func (n *Normalize) fromStatistics(step *runner.Step, t *lazy.Tensor, forMean, forStd rule) (mean, std engine.Array, err error) {
	s, err := findStatistics(step, string(n.Like), t.Name)
	if err != nil {
		return nil, nil, err
	}
	switch {
	case t.Rescaled:
		return nil, nil, fmt.Errorf("an earlier normalize has changed the values, which %s may no longer describe; leave that stage out, "+
			"or if the statistics are of its result, pipe that into a second tproc", s.path)
	case s.prefix == "" && !step.File.HasOneTensor() && n.Only == nil && n.Skip == nil:
		return nil, nil, fmt.Errorf("%s describes one tensor, and the input has several; name those that it is for with only", s.path)
	}
	if mean, err = s.array("mean"); err != nil {
		return nil, nil, err
	}
	if std, err = s.array("std"); err != nil {
		return nil, nil, err
	}
	have := mean.Shape()
	if len(have) > 1 || !std.Shape().Equal(have) {
		return nil, nil, fmt.Errorf("%s has a mean of shape %v and a std of shape %v; they must be two numbers, or two lists of one length",
			s.path, have, std.Shape())
	}
	grid := ones(len(t.Shape()))
	if len(have) == 1 {
		axis, err := s.axisFor(step, t, n.Axis, have)
		if err != nil {
			return nil, nil, err
		}
		grid = along(t.Shape(), axis)
	}
	mean = forMean.enforce(step, t, mean, s.path)
	std = forStd.enforce(step, t, oneForZero(std, forStd.to), s.path)
	return engine.Reshape(mean, grid), engine.Reshape(std, grid), nil
}

// oneForZero replaces each std that is zero in a float type by 1, so that a constant channel becomes zeros and not NaN.
func oneForZero(std engine.Array, in tensor.Type) engine.Array {
	rounded := engine.Convert(engine.Convert(std, in), tensor.Float64)
	return engine.Map(rounded, tensor.Float64, func(dst, src []byte) int {
		copy(dst, src)
		values := tensor.As[float64](dst)
		for i, value := range values {
			if value == 0 {
				values[i] = 1
			}
		}
		return -1
	}, nil)
}

// findStatistics gives a file's only statistics, or else those for a tensor's name.
func findStatistics(step *runner.Step, path, name string) (*statistics, error) {
	in, err := step.Input(path)
	if err != nil {
		return nil, err
	}
	for _, prefix := range []string{name + ".", ""} {
		if in.Find(prefix+"mean") != nil {
			return &statistics{Input: in, path: path, prefix: prefix}, nil
		}
	}
	var described []string
	for _, stored := range in.Tensors {
		if other, found := strings.CutSuffix(stored.Name, ".mean"); found {
			described = append(described, other)
		}
	}
	if described == nil {
		return nil, fmt.Errorf("%s holds no mean; make a file for like with tproc stats INPUT --axis AXIS -o stats.npz", path)
	}
	return nil, fmt.Errorf("%s describes %s, and not %q; leave it with skip, or measure just one tensor with tproc stats --tensors NAME",
		path, errs.SomeOf(described), name)
}

func (s *statistics) array(key string) (engine.Array, error) {
	t := loadNamed(s.Input, s.prefix+key)
	if t == nil {
		return nil, fmt.Errorf("%s holds no %q", s.path, s.prefix+key)
	}
	values, err := t.Values()
	if err != nil {
		return nil, fmt.Errorf("%q in %s: %w", s.prefix+key, s.path, err)
	}
	return values, nil
}

func (s *statistics) integer(step *runner.Step, key string) (int, error) {
	a, err := s.array(key)
	if err != nil {
		return 0, err
	}
	if !a.Type().IsInteger() || a.Shape().Count() != 1 {
		return 0, fmt.Errorf("%q in %s is %v %v, and not one integer", s.prefix+key, s.path, a.Type(), a.Shape())
	}
	data, err := step.Load(engine.Convert(a, tensor.Int32))
	if err != nil {
		return 0, errs.InFile(s.path, err)
	}
	return int(tensor.As[int32](data)[0]), nil
}

// axisFor gives the axis of t that statistics of shape have run along. That is the axis that was measured, unless one is given.
func (s *statistics) axisFor(step *runner.Step, t *lazy.Tensor, given *int, have tensor.Shape) (axis int, err error) {
	shape := t.Shape()
	if given != nil {
		axis, err = shape.Axis(*given)
	} else {
		axis, err = s.measuredAxis(step, t, axisHint(have, shape))
	}
	if err == nil && shape[axis] != have[0] {
		err = fmt.Errorf("%s has %d channels, and axis %d of shape %v has %d%s", s.path, have[0], axis, shape, shape[axis], axisHint(have, shape))
	}
	return axis, err
}

// measuredAxis refuses a tensor in which the axis that was measured may be another by now. Its errors end with hint.
func (s *statistics) measuredAxis(step *runner.Step, t *lazy.Tensor, hint string) (int, error) {
	if s.Find(s.prefix+"axis") == nil || s.Find(s.prefix+"ndim") == nil {
		return 0, fmt.Errorf("%s does not hold the axis and ndim that were measured, so give an axis%s", s.path, hint)
	}
	axis, err := s.integer(step, "axis")
	if err != nil {
		return 0, err
	}
	rank, err := s.integer(step, "ndim")
	if err != nil {
		return 0, err
	}
	if rank != len(t.Shape()) {
		return 0, fmt.Errorf("%s is for tensors of rank %d, not of shape %v, so give an axis%s", s.path, rank, t.Shape(), hint)
	}
	if axis, err = t.Shape().Axis(axis); err != nil {
		return 0, fmt.Errorf("%s: %w", s.path, err)
	}
	if t.AxisChanged(axis) {
		return 0, fmt.Errorf("%s is for axis %d, which an earlier stage has changed; put normalize first, "+
			"or give an axis if the channels are in the order that was measured%s", s.path, axis, hint)
	}
	return axis, nil
}
