package stages

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/tensor"
)

// Reshape changes the shape and keeps C order, as np.reshape does. Ragged lists are first laid end to end.
type Reshape struct {
	Shape     []int64   `yaml:"shape" short:"yes" help:"the new extents; one may be -1"`
	Remainder Remainder `yaml:"remainder" help:"what becomes of the last elements if they do not fill a row; an error by default"`
	Scope     `yaml:",inline"`
}

// Remainder says what becomes of the elements that a shape has no room for.
type Remainder string

// The choices of Remainder. The zero value is RemainderError.
const (
	RemainderError Remainder = "error"
	RemainderDrop  Remainder = "drop"
)

// Choices lists the values that a pipeline file may give.
func (Remainder) Choices() []string { return []string{string(RemainderError), string(RemainderDrop)} }

// Name is "reshape".
func (*Reshape) Name() string { return "reshape" }

func (r *Reshape) define() (runner.Definition, error) {
	return runner.Definition{Apply: r.apply, TakesLists: true}, r.check()
}

func (r *Reshape) check() error {
	free := slices.Index(r.Shape, -1)
	switch {
	case r.Shape == nil:
		return errors.New("needs a shape, such as [-1, 784]")
	case slices.Contains(r.Shape[free+1:], -1):
		return fmt.Errorf("shape %v has more than one extent of -1", tensor.Shape(r.Shape))
	case r.Remainder == RemainderDrop && free < 0:
		return fmt.Errorf("remainder: drop needs an extent of -1, and shape %v has none; to keep a given number of rows, add a slice",
			tensor.Shape(r.Shape))
	}
	return errors.Join(checkExtents(r.Shape), oneOf("remainder", r.Remainder))
}

func (r *Reshape) apply(_ *runner.Step, t *lazy.Tensor) error {
	subject := fmt.Sprintf("shape %v has", t.Shape())
	if t.HasLists() {
		if err := t.Flatten(); err != nil {
			return err
		}
		subject = "the lists have"
	}
	count, shape := t.Shape().Count(), tensor.Shape(r.Shape).Clone()
	free := slices.Index(shape, -1)
	if free >= 0 {
		shape[free] = 1
	}
	if _, err := shape.Bytes(tensor.Uint8); err != nil {
		return err
	}
	known := shape.Count()
	misfit := func(advice string) error {
		return fmt.Errorf("%s %d elements, which do not make shape %v%s", subject, count, tensor.Shape(r.Shape), advice)
	}
	if free < 0 && known != count || free >= 0 && known == 0 {
		return misfit("")
	}
	if free >= 0 {
		shape[free] = count / known
	}
	if left := count - shape.Count(); left > 0 {
		if r.Remainder != RemainderDrop {
			return misfit(fmt.Sprintf("; set remainder: drop to leave out the last %d", left))
		}
		if err := t.KeepFirst(shape.Count()); err != nil {
			return err
		}
	}
	return t.Reshape(shape)
}
