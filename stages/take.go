package stages

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/tensor"
)

// Take keeps the listed indices of an axis, in the order listed, as np.take does. A mask keeps those at which it is true.
type Take struct {
	Index Indices `yaml:"index" short:"yes" help:"a list or a .npy file of integers, or of booleans for a mask"`
	Axis  int     `yaml:"axis" help:"the axis to take from; 0 by default"`
	Scope `yaml:",inline"`
}

// Indices is a list of integers, a mask, or the path of a .npy file that holds either. Set one field.
type Indices struct {
	List []int64 // a negative one counts from the end
	Mask []bool
	Path string
}

// String gives the indices as one would type them.
func (i Indices) String() string {
	switch {
	case i.Path != "":
		return runner.Quote(i.Path)
	case i.Mask != nil:
		return spellList(i.Mask)
	}
	return spellList(i.List)
}

// Name is "take".
func (*Take) Name() string { return "take" }

func (k *Take) define() (runner.Definition, error) {
	given := slices.DeleteFunc([]bool{k.Index.List != nil, k.Index.Mask != nil, k.Index.Path != ""}, func(set bool) bool { return !set })
	if len(given) != 1 {
		return runner.Definition{}, errors.New("it needs one index: a list such as [2, 0, 1], or a .npy file")
	}
	picksOnlyRows := func(rank int) bool { return rank > 0 && (k.Axis == 0 || k.Axis == -rank) }
	return runner.Definition{Apply: k.apply, Check: k.checkPaired, PicksOnlyRows: picksOnlyRows, TakesRows: k.Axis <= 0}, nil
}

// checkPaired refuses one index for the rows of tensors that have different numbers of them.
func (k *Take) checkPaired(selected []*lazy.Tensor, hasOnly bool) error {
	if groups := byRows(selected); k.Axis == 0 && !hasOnly && len(groups) > 1 {
		return unpairedError(groups[1][0], groups[0][0])
	}
	return nil
}

func (k *Take) apply(step *runner.Step, t *lazy.Tensor) error {
	old := t.Shape()
	axis, err := old.Axis(k.Axis)
	if err != nil {
		return err
	}
	given, err := k.Index.load(step)
	if err != nil {
		return err
	}
	index, err := step.Index(old[axis], func(s *engine.Session) (*engine.Index, error) { return s.NewIndex(step.Context, given, old[axis]) })
	if err != nil && k.Index.Path != "" {
		return fmt.Errorf("%s: %w", k.Index.Path, err)
	} else if err != nil {
		return err
	}
	if _, err := slices.Replace(old.Clone(), axis, axis+1, index.Len()).Bytes(t.Type()); err != nil {
		return err
	}
	if err := t.Take(index, axis); err != nil || len(given.Shape()) == 1 {
		return err
	}
	// As in NumPy, the axes of the index take the place of the one that it indexes.
	if axis == 0 {
		t.MarkRowsMixed()
	}
	if len(given.Shape()) == 0 {
		return t.DropAxis(axis)
	}
	return t.Reshape(slices.Concat(old[:axis], given.Shape(), old[axis+1:]))
}

func (i Indices) load(step *runner.Step) (engine.Array, error) {
	switch {
	case i.List != nil:
		return engine.FromBytes(tensor.Int64, tensor.Shape{int64(len(i.List))}, tensor.AsBytes(i.List)), nil
	case i.Mask != nil:
		flags := make([]byte, len(i.Mask))
		for at, kept := range i.Mask {
			if kept {
				flags[at] = 1
			}
		}
		return engine.FromBytes(tensor.Bool, tensor.Shape{int64(len(flags))}, flags), nil
	}
	file, err := step.Open(i.Path, true)
	if err != nil {
		return nil, err
	}
	return hf.Load(file.Tensors[0], file.Remote).Values()
}
