package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/store"
)

// fail records a unit's error, and stops the run unless it is to keep going.
func (r *run) fail(u *unit, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failures[u.index] == nil {
		r.failures[u.index] = inFile(u.name(), err)
	}
	if !r.KeepGoing {
		r.stop()
	}
}

func (r *run) published(paths []string, size int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.Outputs = append(r.result.Outputs, paths...)
	r.result.BytesWritten += size
}

// maxNotices keeps a run over many files from saying much the same about each.
const maxNotices = 10

func (r *run) notice(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.result.Notices) < maxNotices && !slices.Contains(r.result.Notices, text) {
		r.result.Notices = append(r.result.Notices, text)
	}
}

func (r *run) sortedFailures() (failures []*Error) {
	for index := 0; len(failures) < len(r.failures); index++ {
		if located, ok := errors.AsType[*Error](r.failures[index]); ok {
			failures = append(failures, located)
		}
	}
	return failures
}

func (r *run) outcome(err, closing error) (*Result, error) {
	result := &r.result
	result.BytesRead, _ = r.engine.Moved()
	slices.SortFunc(result.Outputs, store.NaturalCompare)
	result.Stages = r.stageResults()
	failures := r.sortedFailures()
	switch {
	case err != nil:
	case len(failures) > 0 && r.KeepGoing && r.units > 1:
		result.Failures = failures
		allWrong := len(failures) == r.units && !slices.ContainsFunc(failures, func(e *Error) bool { return !e.Invalid })
		err = &Error{Invalid: allWrong, Err: fmt.Errorf("%d of %d inputs failed", len(failures), r.units)}
	case len(failures) > 0:
		if err = failures[0]; r.KeepGoing {
			result.Failures = failures
		}
	}
	return result, cmp.Or(err, closing)
}
