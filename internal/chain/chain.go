// Package chain runs the stages of a job, in order, on each of its inputs, and keeps count of what they did.
package chain

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// Chain is the stages of one run. Its methods may be called from many goroutines.
type Chain struct {
	stages []*runner.Prepared

	mu   sync.Mutex
	logs []stageLog // by stage
}

// Prepare checks the options of some stages.
func Prepare(all []stages.Stage) (*Chain, error) {
	c := &Chain{logs: make([]stageLog, len(all))}
	for _, stage := range all {
		prepared, err := runner.Prepare(stage)
		if err != nil {
			return nil, &errs.Error{Origin: stage.Selection().Origin, Stage: stage.Name(), Invalid: true, Err: err}
		}
		c.stages = append(c.stages, prepared)
	}
	return c, nil
}

// Len is the number of stages.
func (c *Chain) Len() int { return len(c.stages) }

// NamesColumn reports whether some stage's options refer to a column by its exact name, and not through a glob.
func (c *Chain) NamesColumn(column string) bool {
	return slices.ContainsFunc(c.stages, func(stage *runner.Prepared) bool { return stage.Names(column) })
}

// NeedWholeFile reports whether some stage must get all the tensors of an input together.
func (c *Chain) NeedWholeFile() bool {
	return slices.ContainsFunc(c.stages, (*runner.Prepared).NeedsWholeFile)
}

// HasFolderScheme reports whether some stage is a scheme for Hugging Face folders.
func (c *Chain) HasFolderScheme() bool {
	return slices.ContainsFunc(c.stages, (*runner.Prepared).IsFolderScheme)
}

// TakeRows reports whether some stage may pick rows by an index.
func (c *Chain) TakeRows() bool { return slices.ContainsFunc(c.stages, (*runner.Prepared).TakesRows) }

// ExtraBytes is the memory that planning these stages takes for each tensor,
// beyond what the same number of simple stages, such as cast, would take.
func (c *Chain) ExtraBytes() (bytes int64) {
	for _, stage := range c.stages {
		bytes += stage.ExtraBytes()
	}
	return bytes
}

// Choices says what each stage took from one input.
type Choices []*runner.Choice

// Observer is shown each tensor that a stage has changed or made.
type Observer func(stage string, t *lazy.Tensor)

// Run applies the stages to a dataset. That only builds lazy arrays, and reads no tensor data. The observer may be nil.
func (c *Chain) Run(ctx context.Context, opener *inputs.Opener, d *inputs.Dataset, observe Observer) (Choices, error) {
	choices, err := run(c.stages, newStep(ctx, opener, d), d, observe)
	if err != nil {
		return nil, err
	}
	return choices, d.KeepWanted()
}

func newStep(ctx context.Context, opener *inputs.Opener, d *inputs.Dataset) runner.Step {
	return runner.Step{
		File:      &d.File,
		Decisions: d.Decisions,
		InputName: d.Name(),
		Locate: func(stage, tensor string, err error) error {
			return &errs.Error{File: d.Name(), Tensor: d.NameForError(tensor), Stage: stage, Err: err}
		},
		Context: ctx,
		Kept:    opener.KeptFor(d.Source),
		Open: func(path string, oneTensor bool) (runner.Input, error) {
			return opener.OpenForStage(ctx, d.Source, path, oneTensor)
		},
		Files: opener.FilesFor(ctx, d.Source),
		Load:  func(a engine.Array) ([]byte, error) { return opener.ReadSmall(ctx, a) },
	}
}

func run(prepared []*runner.Prepared, step runner.Step, d *inputs.Dataset, observe Observer) (Choices, error) {
	var choices Choices
	for _, stage := range prepared {
		choice, err := stage.Run(step, func(t *lazy.Tensor) {
			if d.HoldsPlaceholders() { // free the lazy arrays that the stage built
				t.DropData()
			}
			if observe != nil {
				observe(stage.Name(), t)
			}
		})
		if err != nil {
			return nil, blame(stage, err)
		}
		choices = append(choices, choice)
	}
	return choices, nil
}

// blame marks a stage's error as the job's fault, unless it comes from a null in a column or from a file that cannot be read.
func blame(stage *runner.Prepared, err error) error {
	if located, ok := errors.AsType[*errs.Error](err); ok {
		cause, nested := errors.AsType[*errs.Error](located.Err)
		_, irregular := errors.AsType[*stages.IrregularError](located.Err)
		located.Origin = stage.Origin()
		located.Invalid = !irregular && (!nested || cause.Invalid)
	}
	return err
}

// Remember notes what the stages chose in an input, for CheckConsistent.
func (c *Chain) Remember(input string, choices Choices) {
	for i, stage := range c.stages {
		stage.Remember(input, choices[i])
	}
}

// CheckConsistent refuses a stage that takes a column in one input and leaves it in another,
// or that was not told which tensors to take, and has taken different kinds from different inputs.
func (c *Chain) CheckConsistent() error { return c.checkEach((*runner.Prepared).Inconsistent) }

// CheckUsed refuses a stage, or a glob of one, that has taken nothing from any input so far.
func (c *Chain) CheckUsed() error { return c.checkEach((*runner.Prepared).Unused) }

func (c *Chain) checkEach(check func(*runner.Prepared) error) error {
	for _, stage := range c.stages {
		if err := check(stage); err != nil {
			return &errs.Error{Origin: stage.Origin(), Stage: stage.Name(), Invalid: true, Err: err}
		}
	}
	return nil
}

// State has the fields of pipeline.State, which describes a tensor after a stage.
type State struct {
	Stage        string       `json:"stage,omitempty"`
	Name         string       `json:"name"`
	Type         tensor.Type  `json:"dtype"`
	Shape        tensor.Shape `json:"shape"`
	Quantization string       `json:"quantization,omitempty"`
	Bytes        int64        `json:"bytes"`
}

// StateOf describes a tensor, and leaves Stage empty.
func StateOf(t *lazy.Tensor) State {
	shape, bytes := t.Outline()
	return State{Name: t.Name, Type: t.Type(), Shape: shape, Quantization: t.Quantization(), Bytes: bytes}
}
