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
)

// Fuse concatenates tensors whose names differ in a given way, such as the query, key and value weights of each layer.
type Fuse struct {
	From  []string `yaml:"from" help:"the names of the parts, in order; each * stands for the same text in all of them"`
	To    string   `yaml:"to" help:"the name of the result, with as many *"`
	Axis  int      `yaml:"axis" help:"the axis to concatenate along; 0 by default"`
	Scope `yaml:",inline"`
}

// Name is "fuse".
func (*Fuse) Name() string { return "fuse" }

func (f *Fuse) define() (runner.Definition, error) {
	if len(f.From) < 2 || f.To == "" {
		return runner.Definition{}, errors.New("needs two or more names in from, and one in to, " +
			"such as {from: ['*.gate_proj.weight', '*.up_proj.weight'], to: '*.gate_up_proj.weight'}")
	}
	templates, err := globs.NewTemplates(append([]string{f.To}, f.From...))
	if err != nil {
		return runner.Definition{}, err
	}
	fuser := &fuser{Fuse: f, to: templates[0], from: templates[1:]}
	return runner.Definition{
		ApplyToAll: fuser.apply, Concerns: fuser.concerns, ReadsOnce: true,
		TookNothing: fmt.Errorf("it takes no tensor named as in from, such as %q; tproc inspect lists their names", f.From[0]),
	}, nil
}

// fuser is a Fuse whose names have been parsed.
type fuser struct {
	*Fuse
	from []*globs.Template
	to   *globs.Template
}

// fusion is the tensors that become one.
type fusion struct {
	stars    []string       // what the * stand for
	parts    []*lazy.Tensor // in the order of from; nil for one that is missing
	position int            // of the part that comes first in the file, among the tensors taken
}

func (f *fuser) concerns(t *lazy.Tensor) bool {
	return slices.ContainsFunc(f.from, func(from *globs.Template) bool { return from.Match(t.Name) != nil })
}

func (f *fuser) apply(step *runner.Step, taken []*lazy.Tensor) ([][]*lazy.Tensor, error) {
	fusions, err := f.group(taken)
	if err != nil {
		return nil, err
	}
	if err := checkBiases(step.File, taken, f.Skip); err != nil {
		return nil, err
	}
	places := make([][]*lazy.Tensor, len(taken))
	for _, group := range fusions {
		switch missing := slices.Index(group.parts, nil); {
		case missing >= 0 && step.File.IsExcerpt():
			continue // the result belongs to another weights file
		case missing >= 0:
			return nil, fmt.Errorf("there is no tensor %q to fuse with %q; leave such tensors out with skip, "+
				"or if it is in another file of a model, give the model's folder as the input",
				f.from[missing].Fill(group.stars), taken[group.position].Name)
		}
		fused, err := f.concatenate(step.File, group)
		if err != nil {
			return nil, err
		}
		fused.Native = hf.SameFileAs(taken[group.position].Native)
		places[group.position] = []*lazy.Tensor{fused}
	}
	return places, nil
}

func (f *fuser) group(taken []*lazy.Tensor) (fusions []*fusion, err error) {
	byName := map[string]*fusion{}
	for position, t := range taken {
		matches := 0
		for part, from := range f.from {
			stars := from.Match(t.Name)
			if stars == nil {
				continue
			}
			matches++
			name := f.to.Fill(stars)
			if byName[name] == nil {
				byName[name] = &fusion{stars: stars, parts: make([]*lazy.Tensor, len(f.from)), position: position}
				fusions = append(fusions, byName[name])
			}
			if !slices.Equal(byName[name].stars, stars) {
				return nil, fmt.Errorf("two tensors would be named %q", name)
			}
			byName[name].parts[part] = t
		}
		if matches > 1 {
			return nil, fmt.Errorf("tensor %q fits several of the names in from; write more of each name", t.Name)
		}
	}
	return fusions, nil
}

func (f *fuser) concatenate(file *lazy.File, group *fusion) (*lazy.Tensor, error) {
	first := group.parts[0]
	axis, err := fusedAxis(file, first, f.Axis)
	if err != nil {
		return nil, err
	}
	fused := &lazy.Tensor{Name: f.to.Fill(group.stars)}
	var arrays []engine.Array
	for _, t := range group.parts {
		if err := checkFusable(first, t, axis); err != nil {
			return nil, err
		}
		arrays = append(arrays, t.Data)
		fused.Sources = append(fused.Sources, t.Sources...)
		fused.Rescaled = fused.Rescaled || t.Rescaled
		fused.Adapted = fused.Adapted || t.Adapted
	}
	fused.Data = engine.Concat(arrays, axis)
	fused.MarkAxisChanged(axis)
	if file.Rows != nil {
		err = addColumn(file, fused)
	}
	return fused, err
}

func checkFusable(first, t *lazy.Tensor, axis int) error {
	otherAxes := func(t *lazy.Tensor) []int64 { return slices.Delete(t.Shape().Clone(), axis, axis+1) }
	switch {
	case t.Quantized():
		return fmt.Errorf("tensor %q is quantized; put fuse before quantize, or dequantize first", t.Name)
	case t.Type() != first.Type():
		return fmt.Errorf("tensor %q is %v and %q is %v; cast them to one type first", first.Name, first.Type(), t.Name, t.Type())
	case len(t.Shape()) != len(first.Shape()) || !slices.Equal(otherAxes(t), otherAxes(first)):
		return fmt.Errorf("tensor %q has shape %v and %q has %v, and they may differ only along axis %d",
			first.Name, first.Shape(), t.Name, t.Shape(), axis)
	}
	return nil
}
