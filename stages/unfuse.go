package stages

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/globs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/tensor"
)

// Unfuse cuts tensors into several, as torch.split does. It undoes [Fuse].
type Unfuse struct {
	From  string   `yaml:"from" help:"the name of the tensors to cut; each * stands for any text"`
	To    []string `yaml:"to" help:"the names of the parts, in order, each with as many *"`
	Sizes []int64  `yaml:"sizes" help:"the extent of each part along the axis"`
	Axis  int      `yaml:"axis" help:"the axis to cut; 0 by default"`
	Scope `yaml:",inline"`
}

// Name is "unfuse".
func (*Unfuse) Name() string { return "unfuse" }

func (u *Unfuse) define() (runner.Definition, error) {
	if err := u.check(); err != nil {
		return runner.Definition{}, err
	}
	templates, err := globs.NewTemplates(append([]string{u.From}, u.To...))
	if err != nil {
		return runner.Definition{}, err
	}
	from, to := templates[0], templates[1:]
	apply := func(step *runner.Step, taken []*lazy.Tensor) ([][]*lazy.Tensor, error) {
		places := make([][]*lazy.Tensor, len(taken))
		for i, t := range taken {
			parts, err := u.cut(step.File, t)
			if err != nil {
				return nil, err
			}
			for j, part := range parts {
				part.Name = to[j].Fill(from.Match(t.Name))
			}
			places[i] = parts
		}
		step.File.SharesArrays = true
		return places, checkBiases(step.File, taken, u.Skip)
	}
	return runner.Definition{
		ApplyToAll: apply, Concerns: func(t *lazy.Tensor) bool { return from.Match(t.Name) != nil }, ReadsOnce: true,
		TookNothing: fmt.Errorf("it takes no tensor named %q; tproc inspect lists their names", u.From),
	}, nil
}

func (u *Unfuse) check() error {
	switch {
	case u.From == "" || len(u.To) < 2:
		return errors.New("needs a name in from, two or more in to, and their sizes, " +
			"such as {from: '*.gate_up_proj.weight', to: ['*.gate_proj.weight', '*.up_proj.weight'], sizes: [8192, 8192]}")
	case len(u.Sizes) != len(u.To):
		// Equal parts would be a guess: the keys and values of most models are narrower than the queries.
		return fmt.Errorf("to has %d names and sizes has %d entries; give the extent of each part", len(u.To), len(u.Sizes))
	case slices.Min(u.Sizes) < 1 || slices.Max(u.Sizes) > tensor.MaxBytes/int64(len(u.Sizes)):
		return fmt.Errorf("sizes is %s; give the extent of each part, which is 1 or more", spellList(u.Sizes))
	}
	return nil
}

// cut gives the parts of t, which still have its name.
func (u *Unfuse) cut(file *lazy.File, t *lazy.Tensor) (parts []*lazy.Tensor, err error) {
	axis, err := fusedAxis(file, t, u.Axis)
	if err != nil {
		return nil, err
	}
	total := int64(0)
	for _, size := range u.Sizes {
		total += size
	}
	if extent := t.Shape()[axis]; total != extent {
		return nil, fmt.Errorf("the sizes add up to %d, and tensor %q of shape %v has %d along axis %d", total, t.Name, t.Shape(), extent, axis)
	}
	start := int64(0)
	for _, size := range u.Sizes {
		ranges := engine.AllOf(t.Shape())
		ranges[axis] = tensor.Range{Start: start, Step: 1, Count: size}
		start += size
		part := t.Copy()
		if err := part.Pick(ranges); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
		}
		part.Native = hf.SameFileAs(t.Native)
		if file.Rows != nil {
			if err := addColumn(file, part); err != nil {
				return nil, err
			}
		}
		parts = append(parts, part)
	}
	return parts, nil
}
