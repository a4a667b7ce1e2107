package stages

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/tensor"
)

// Reshape changes the shape and keeps C order, as np.reshape does.
type Reshape struct {
	Shape []int64 `yaml:"shape" short:"yes" help:"the new extents; one may be -1"`
	Scope `yaml:",inline"`
}

// Name is "reshape".
func (*Reshape) Name() string { return "reshape" }

func (r *Reshape) define() (runner.Definition, error) {
	return runner.Definition{Apply: r.apply}, r.check()
}

func (r *Reshape) check() error {
	free := slices.Index(r.Shape, -1)
	switch {
	case r.Shape == nil:
		return errors.New("needs a shape, such as [-1, 784]")
	case slices.ContainsFunc(r.Shape, func(extent int64) bool { return extent < -1 }):
		return fmt.Errorf("shape %v has a negative extent; only -1 is allowed", tensor.Shape(r.Shape))
	case slices.Contains(r.Shape[free+1:], -1):
		return fmt.Errorf("shape %v has more than one extent of -1", tensor.Shape(r.Shape))
	}
	return nil
}

func (r *Reshape) apply(_ *runner.Step, t *lazy.Tensor) error {
	old, shape := t.Shape(), tensor.Shape(r.Shape).Clone()
	free := slices.Index(shape, -1)
	if free >= 0 {
		shape[free] = 1
	}
	if _, err := shape.Bytes(tensor.Uint8); err != nil {
		return err
	}
	known := shape.Count()
	if free >= 0 && known > 0 {
		shape[free] = old.Count() / known
	}
	if shape.Count() != old.Count() || free >= 0 && known == 0 {
		return fmt.Errorf("shape %v has %d elements, which do not make shape %v", old, old.Count(), tensor.Shape(r.Shape))
	}
	return t.Reshape(shape)
}
