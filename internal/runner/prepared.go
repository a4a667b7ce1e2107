package runner

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tproc/tproc/internal/globs"
)

// Stage is a stages.Stage. This package cannot name that type, since package stages imports it.
type Stage interface{ Name() string }

// Declaration is all that package stages says about one stage.
type Declaration struct {
	Definition
	Only, Skip []string
	Origin     string          // where the stage was written
	Options    func() []string // the options that are set, as one would type them
}

var declare func(Stage) (Declaration, error)

// Register is called once, by package stages, with the function that checks a stage's options and declares it.
// That keeps Definition and the lazy arrays out of the public API.
func Register(function func(Stage) (Declaration, error)) { declare = function }

// Prepared is a stage whose options are checked. It serves one run, and may work on several files at once.
type Prepared struct {
	name       string
	declared   Declaration
	only, skip *globs.Set
	took       atomic.Bool
	across     acrossFiles
}

// Prepare checks a stage's options.
func Prepare(stage Stage) (*Prepared, error) {
	declared, err := declare(stage)
	if err != nil {
		return nil, err
	}
	only, err := globs.New(declared.Only)
	if err != nil {
		return nil, err
	}
	skip, err := globs.New(declared.Skip)
	if err != nil {
		return nil, err
	}
	return &Prepared{name: stage.Name(), declared: declared, only: only, skip: skip}, nil
}

// Name is the stage's name.
func (p *Prepared) Name() string { return p.name }

// Origin says where the stage was written, such as "pipeline.yaml:4:5". It may be empty.
func (p *Prepared) Origin() string { return p.declared.Origin }

// Names reports whether the stage gives a column's exact name. Only that turns a column of ids into a tensor.
func (p *Prepared) Names(column string) bool {
	names := p.declared.NamesColumn
	if p.declared.Filter != nil { // it takes the other columns as they are
		return false
	}
	return slices.Contains(p.declared.Only, column) || names != nil && names(column, false)
}

// MayReadTwice reports whether the stage may compute some values of its input more than once.
func (p *Prepared) MayReadTwice() bool { return !p.declared.ReadsOnce }

// NeedsWholeFile is the stage's Definition.NeedsWholeFile.
func (p *Prepared) NeedsWholeFile() bool { return p.declared.NeedsWholeFile }

// TakesRows is the stage's Definition.TakesRows.
func (p *Prepared) TakesRows() bool { return p.declared.TakesRows }

// IsFolderScheme is the stage's Definition.IsFolderScheme.
func (p *Prepared) IsFolderScheme() bool { return p.declared.IsFolderScheme }

// ExtraBytes is the stage's Definition.ExtraBytes.
func (p *Prepared) ExtraBytes() int64 { return p.declared.ExtraBytes }

// Clamped gives the number of values that the stage has clamped so far, or nil if it does not count them.
func (p *Prepared) Clamped() *int64 {
	if p.declared.Clamped == nil {
		return nil
	}
	return new(p.declared.Clamped.Load())
}

// Unused gives an error if the stage, or one of its globs, has taken nothing from all the files so far.
func (p *Prepared) Unused() error {
	p.across.mu.Lock()
	defer p.across.mu.Unlock()
	advice := p.across.advice()
	if err := cmp.Or(p.only.Unused("only"), p.skip.Unused("skip")); err != nil {
		return fmt.Errorf("%w%s", err, advice)
	}
	if !p.took.Load() {
		return p.whyNothing(p.across.left, advice)
	}
	return p.declinedGlob(p.across.left)
}
