package stages

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tproc/tproc/tensor"
)

// Prepared is a stage whose options are checked. It picks tensors from files, and remembers whether it ever took one.
type Prepared struct {
	Stage
	only, skip *Globs
	took       atomic.Bool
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
func (p *Prepared) Run(step Step, changed func(*Tensor)) error {
	step.stage = p.Stage
	stage, file := p.Stage, step.File
	if whole, ok := stage.(planner); ok {
		var err error
		if stage, err = whole.plan(&step); err != nil {
			return step.Locate(p.Stage, "", err)
		}
	}
	var rows *tensor.Range
	moved, lone, tookAll := make([]bool, len(file.Tensors)), file.lone(), true
	for i, t := range file.Tensors {
		if !p.takes(stage, file, t, lone) {
			tookAll = false
			continue
		}
		name := t.Name
		if kind := stage.Name(); t.Sealed != "" && kind != "rename" && kind != "expect" {
			return step.Locate(p.Stage, name, fmt.Errorf("it is %s", t.Sealed))
		}
		step.declined, step.rows = false, nil
		err := stage.Apply(&step, t)
		if err == nil {
			_, err = t.Shape().Bytes(t.Type())
		}
		if err == nil && file.Rows != nil && rows != nil && step.rows != nil && *rows != *step.rows {
			err = errors.New("the columns would keep different rows")
		}
		if err != nil {
			return step.Locate(p.Stage, name, err)
		}
		rows, moved[i] = cmp.Or(rows, step.rows), step.rows != nil
		if !step.declined {
			p.took.Store(true)
			changed(t)
		}
	}
	switch {
	case file.Rows == nil || rows == nil:
	case file.RowsMixedBy != "":
		if !tookAll {
			file.RowsPartedBy = cmp.Or(file.RowsPartedBy, p.Name())
		}
	default:
		file.Rows = new(file.Rows.Pick(*rows))
		for i, t := range file.Tensors {
			if moved[i] {
				continue
			}
			if err := t.PickRows(*rows); err != nil {
				return step.Locate(p.Stage, t.Name, err)
			}
			changed(t)
		}
	}
	return p.checkNames(&step)
}

func (p *Prepared) takes(stage Stage, file *File, t *Tensor, lone bool) bool {
	named, skipped := p.only.Match(t.Name), p.skip.Match(t.Name)
	switch {
	case t.Aside:
		return p.only.Names(t.Name) && !skipped
	case skipped || !p.only.Empty():
		return named && !skipped
	case lone:
		return true
	}
	if cast, ok := stage.(*Cast); ok {
		if why := cast.spares(file, t); why != "" {
			if file.Notice != nil {
				file.Notice(why)
			}
			return false
		}
	}
	choice, chooses := stage.(chooser)
	return !chooses || choice.prefers(t)
}

// WouldCompute reports that the stage changes values, and that its globs do not leave out a column of this name.
func (p *Prepared) WouldCompute(column string) bool {
	switch p.Stage.(type) {
	case *Reverse, *Transpose, *Slice, *Reshape, *Rename, *Expect, *Dequantize:
		return false
	}
	return !p.skip.Match(column) && (p.only.Empty() || p.only.Match(column))
}

func (p *Prepared) checkNames(step *Step) error {
	if len(step.File.Tensors) < 2 {
		return nil
	}
	seen := make(map[string]bool, len(step.File.Tensors))
	for _, t := range step.File.Tensors {
		if seen[t.Name] {
			return step.Locate(p.Stage, "", fmt.Errorf("two tensors would be named %q", t.Name))
		}
		seen[t.Name] = true
	}
	return nil
}

// Unused reports that the stage, or one of its globs, took nothing from all the files so far.
func (p *Prepared) Unused() error {
	if err := cmp.Or(p.only.Unused("only"), p.skip.Unused("skip")); err != nil || p.took.Load() {
		return err
	}
	if r, ok := p.Stage.(*Rename); ok {
		return fmt.Errorf("%q matches no tensor's name; tproc inspect lists them", r.From)
	}
	if d, ok := p.Stage.(*Dequantize); ok && p.only.Empty() && p.skip.Empty() && !d.Scale.Given() {
		return errors.New("it takes no tensor, since none is quantized; to change the type of plain values, use cast")
	}
	return errors.New("it takes no tensor; name the ones that it should take with only")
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
