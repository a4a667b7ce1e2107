package stages

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/io/format"
)

// custom is a stage of the caller's own.
type custom struct {
	Scope
	name       string
	definition runner.Definition
}

func (c *custom) Name() string                       { return c.name }
func (c *custom) define() (runner.Definition, error) { return c.definition, nil }

// Map gives a stage that computes each float32 result from one value, as [Tensor.Map] does.
// If a file's tensors differ in type or shape, set Only or Skip in the stage's Selection.
func Map(name string, function func(dst, x []float32)) Stage {
	apply := func(_ *runner.Step, t *lazy.Tensor) error { return mapValues(t, function) }
	return &custom{name: name, definition: runner.Definition{Apply: apply, IgnoresAxes: true, ReadsOnce: true}}
}

// EachTensor gives a stage that calls apply for each tensor that it takes.
// If a file's tensors differ in type or shape, set Only or Skip in the stage's Selection.
//
// Planning calls apply more than once for the same tensor, and for several files at the same time.
// It must do the same each time, and must not keep step or t after it returns.
func EachTensor(name string, apply func(step *Step, t *Tensor) error) Stage {
	return &custom{name: name, definition: runner.Definition{Apply: func(step *runner.Step, t *lazy.Tensor) error {
		return apply(&Step{step}, &Tensor{lazy: t})
	}}}
}

// AllTensors gives a stage that calls apply once for each file or model, with all the tensors that it takes, in order.
// The tensors that apply returns replace them, and may be more or fewer. It takes tensors of any type and shape,
// unless Only or Skip is set. Like that of [EachTensor], apply may be called more than once.
// In a table, one call may pick rows or add tensors, but not both.
//
// The output keeps the input's order. A tensor made by [Tensor.Copy] or [Concat] goes where its (first) source was,
// which in a model folder means the same weights file. A tensor from [Step.Open] goes after the last one taken.
func AllTensors(name string, apply func(step *Step, tensors []*Tensor) ([]*Tensor, error)) Stage {
	applyToAll := func(step *runner.Step, taken []*lazy.Tensor) ([][]*lazy.Tensor, error) {
		handles := make([]*Tensor, len(taken))
		for i, t := range taken {
			handles[i] = &Tensor{lazy: t, position: i, inTable: step.File.Rows != nil}
		}
		results, err := apply(&Step{step}, handles)
		if err != nil {
			return nil, err
		}
		step.File.SharesArrays = true
		return place(step.File, taken, results)
	}
	return &custom{name: name, definition: runner.Definition{ApplyToAll: applyToAll, NeedsWholeFile: true}}
}

// place sorts the results of an AllTensors stage by the input tensor whose place they take.
func place(file *lazy.File, taken []*lazy.Tensor, results []*Tensor) ([][]*lazy.Tensor, error) {
	if slices.Contains(results, nil) {
		return nil, errors.New("it returned a nil tensor")
	}
	places := make([][]*lazy.Tensor, len(taken))
	for _, result := range results {
		t := result.lazy
		position := result.position
		if position == fromAnotherFile {
			position = len(taken) - 1
			t.TakeMoves() // they were made in the other file's rows, which the columns of this one must not follow
			t.Native = hf.SameFileAs(taken[position].Native)
		}
		if file.Rows != nil && t != taken[position] {
			if err := addColumn(file, t); err != nil {
				return nil, err
			}
		}
		places[position] = append(places[position], t)
	}
	return places, nil
}

// addColumn makes a new tensor a column of a table.
func addColumn(file *lazy.File, t *lazy.Tensor) error {
	if t.Column == nil && (len(t.Shape()) == 0 || t.Shape()[0] != file.Rows.Count) {
		return fmt.Errorf("tensor %q has shape %v, and a column of this table needs %d rows", t.Name, t.Shape(), file.Rows.Count)
	}
	t.Column = &format.Column{NamedOnly: t.NamedOnly()}
	t.Native = nil // it describes the column that t was made from
	return nil
}
