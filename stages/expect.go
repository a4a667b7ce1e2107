package stages

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/tensor"
)

// Expect fails the plan unless the tensor has this shape and type.
type Expect struct {
	Shape []int64     `yaml:"shape" short:"yes" help:"the extents; -1 stands for any"`
	Type  tensor.Type `yaml:"dtype" short:"yes" help:"the element type"`
	Scope `yaml:",inline"`
}

// Name is "expect".
func (*Expect) Name() string { return "expect" }

func (e *Expect) define() (runner.Definition, error) {
	return runner.Definition{Apply: e.apply, IgnoresElements: true, ReadsOnce: true}, e.check()
}

func (e *Expect) check() error {
	if e.Shape == nil && e.Type.IsZero() {
		return errors.New("needs a shape, a dtype or both")
	}
	return nil
}

func (e *Expect) apply(step *runner.Step, t *lazy.Tensor) error {
	step.Unchanged()
	if e.Shape != nil {
		if err := cmp.Or(t.Mend(), t.Irregular()); err != nil {
			return err
		}
	}
	var faults []string
	fits := func(want, have int64) bool { return want == -1 || want == have }
	if e.Shape != nil && !slices.EqualFunc(e.Shape, t.Shape(), fits) {
		faults = append(faults, fmt.Sprintf("the shape is %v, not %v", t.Shape(), tensor.Shape(e.Shape)))
	}
	if !e.Type.IsZero() && e.Type != t.Type() {
		faults = append(faults, fmt.Sprintf("the type is %v, not %v", t.Type(), e.Type))
	}
	switch {
	case faults == nil:
		return nil
	case e.Only == nil && !step.File.HasOneTensor():
		return errors.New(strings.Join(faults, ", and ") + "; to check some of the tensors, give only")
	}
	return errors.New(strings.Join(faults, ", and "))
}
