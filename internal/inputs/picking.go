package inputs

import (
	"cmp"
	"sync/atomic"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/globs"
	"github.com/tproc/tproc/internal/job"
)

// picking is the job's choice of the tensors to read.
type picking struct {
	taken    *globs.Set // Input.Tensors
	excluded *globs.Set // Input.Exclude
	readAny  *atomic.Bool
}

func newPicking(input *job.Input) (p picking, err error) {
	p.readAny = new(atomic.Bool)
	if p.taken, err = globs.New(input.Tensors); err != nil {
		return p, errs.Invalidf("tensors: %w", err)
	}
	if p.excluded, err = globs.New(input.Exclude); err != nil {
		return p, errs.Invalidf("exclude: %w", err)
	}
	return p, nil
}

// reads reports whether the tensor or column of a name is to be read.
func (p picking) reads(name string) bool {
	// Both are asked, so that each learns which of its globs match.
	taken, excluded := p.taken.Match(name), p.excluded.Match(name)
	reads := (taken || p.taken.Empty()) && !excluded
	if reads {
		p.readAny.Store(true)
	}
	return reads
}

// ReadsAll reports whether the job has neither Input.Tensors nor Input.Exclude.
func (p picking) ReadsAll() bool { return p.taken.Empty() && p.excluded.Empty() }

// UnusedGlob refuses a glob of the job's Input.Tensors or Input.Exclude that has matched nothing in the inputs loaded so far.
// It also refuses globs that have left nothing between them.
func (p picking) UnusedGlob() error {
	if err := cmp.Or(p.taken.Unused("tensors"), p.excluded.Unused("exclude")); err != nil {
		return &errs.Error{Invalid: true, Err: err}
	}
	if !p.excluded.Empty() && !p.readAny.Load() {
		return errs.Invalidf("exclude leaves no tensor to read")
	}
	return nil
}

// TakesAll reports whether the job's Input.Tensors is empty.
func (p picking) TakesAll() bool { return p.taken.Empty() }

// Names reports whether the job's Input.Tensors gives the exact name of a column.
func (p picking) Names(column string) bool { return p.taken.Names(column) }
