package stages

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
)

// Prepared is a stage whose options are checked. It runs on one file after another, from any goroutine.
type Prepared struct {
	Stage
	only, skip *Globs
	took       atomic.Bool
	clamped    atomic.Int64
	across     acrossFiles
}

// Choice is what a stage did with the tensors and columns of one file. It has their names as the stage got them.
type Choice struct {
	Changed, Left []string

	// For Prepared.Remember:
	taken  []string // the columns that the stage was meant for
	passed []string // those that it was not
	spared string   // the first tensor that the stage left because of its type
	kind   string   // of the tensors, if the stage took them without being told to
}

// Prepare checks a stage's options.
func Prepare(stage Stage) (p *Prepared, err error) {
	if c, ok := stage.(checker); ok {
		if err := c.check(); err != nil {
			return nil, err
		}
	}
	p = &Prepared{Stage: stage}
	if p.only, err = NewGlobs(stage.Selection().Only); err != nil {
		return nil, err
	}
	p.skip, err = NewGlobs(stage.Selection().Skip)
	return p, err
}

// Run applies the stage to the tensors of step.File that it takes, and calls changed for each.
// Its errors have been through step.Locate.
func (p *Prepared) Run(step Step, changed func(*Tensor)) (*Choice, error) {
	step.stage, step.clamped = p.Stage, &p.clamped
	stage, file := p.Stage, step.File
	if whole, ok := stage.(planner); ok {
		var err error
		if stage, err = whole.plan(&step); err != nil {
			return nil, step.Locate(p.Stage, "", err)
		}
	}
	selection, err := p.selectIn(&step, stage)
	if err != nil {
		return nil, step.Locate(p.Stage, "", err)
	}
	names, effects := make([]string, len(file.Tensors)), make([]effect, len(file.Tensors))
	renamed := false
	for i, t := range file.Tensors {
		names[i] = t.Name
		step.effect = effect{declined: true}
		if selection.takes(t) {
			if err := apply(stage, &step, t); err != nil {
				return nil, step.Locate(p.Stage, names[i], err)
			}
		}
		effects[i] = step.effect
		renamed = renamed || t.Name != names[i]
		if !step.declined {
			p.took.Store(true)
			changed(t)
		}
	}
	if renaming, ok := stage.(*renaming); ok && renaming.renameOthers(selection, names) {
		p.took.Store(true)
		renamed = true
	}
	rowsMoved, err := p.keepRowsTogether(&step, selection, effects, changed)
	if err == nil && renamed {
		err = p.checkNames(&step)
	}
	return selection.choice(names, effects, rowsMoved), err
}

// apply runs a stage on one tensor, and leaves its effect in step.
func apply(stage Stage, step *Step, t *Tensor) error {
	step.effect = effect{}
	if _, describes := stage.(describer); describes {
		return stage.Apply(step, t)
	}
	if t.Sealed != "" {
		return fmt.Errorf("it is %s", t.Sealed)
	}
	if !picksOnlyRows(stage, len(t.Shape())) {
		if err := step.File.CheckChangeable(t); err != nil {
			return err
		}
	}
	scales := t.scaleCount()
	if err := stage.Apply(step, t); err != nil {
		return err
	}
	if _, err := t.Shape().Bytes(t.Type()); err != nil {
		return err
	}
	return t.checkEmptyScales(scales)
}

// Names reports that the stage gives a column's exact name. A wildcard does not make ids a tensor.
func (p *Prepared) Names(column string) bool {
	single, ok := p.Stage.(singler)
	return slices.Contains(p.Selection().Only, column) || ok && single.singlesOut(column, false)
}

// MayReadTwice reports whether a stage may compute some values of its input more than once,
// to measure them or to have whole rows.
func MayReadTwice(stage Stage) bool {
	switch stage := stage.(type) {
	case *Reverse, *Transpose, *Slice, *Rename, *Expect, *Cast, *Dequantize, *Clip, *mapping:
		return false
	case *Normalize:
		return stage.Norm != ""
	}
	return true
}

// Clamped counts the values that a given scale has clamped so far. It is nil for a stage that has no such scale.
func (p *Prepared) Clamped() *int64 {
	if q, ok := p.Stage.(*Quantize); !ok || !q.Scale.Given() {
		return nil
	}
	return new(p.clamped.Load())
}

func (p *Prepared) checkNames(step *Step) error {
	names := map[string]string{} // each as it was read; a table may have come with two columns of one name
	clashes := func(name, readAs string) bool {
		other, seen := names[name]
		names[name] = readAs
		return seen && (other != readAs || readAs == "")
	}
	for _, t := range step.File.Tensors {
		readAs := ""
		if t.Column != nil {
			readAs = t.Column.Name
		}
		if clashes(t.Name, readAs) {
			return step.Locate(p.Stage, "", fmt.Errorf("two tensors would be named %q", t.Name))
		}
	}
	for _, column := range step.File.OtherColumns {
		if clashes(column.Name, column.ReadAs) {
			return step.Locate(p.Stage, "", fmt.Errorf("two columns would be named %q", column.Name))
		}
	}
	return nil
}

// Unused reports that the stage, or one of its globs, took nothing from all the files so far.
func (p *Prepared) Unused() error {
	advice := p.across.advice()
	if err := cmp.Or(p.only.Unused("only"), p.skip.Unused("skip")); err != nil {
		return fmt.Errorf("%w%s", err, advice)
	}
	if p.took.Load() {
		return nil
	}
	if r, ok := p.Stage.(*Rename); ok {
		return fmt.Errorf("%q matches no tensor's name; tproc inspect lists them; another column is renamed only if from spells out its whole name", r.From)
	}
	if d, ok := p.Stage.(*Dequantize); ok && p.only.Empty() && p.skip.Empty() && !d.Scale.Given() {
		return errors.New("it takes no tensor, since none is quantized; to change the type of plain values, use cast; for codes that have lost their record, give scale and only")
	}
	return errors.New("it takes no tensor" + cmp.Or(advice, "; name the ones that it should take with only"))
}

// oneOf checks an option that has a fixed list of values, for stages made in Go.
func oneOf[T interface {
	~string
	Choices() []string
}](name string, value T) error {
	if value == "" || slices.Contains(value.Choices(), string(value)) {
		return nil
	}
	return fmt.Errorf("%s is %q; use one of %s", name, string(value), strings.Join(value.Choices(), ", "))
}
