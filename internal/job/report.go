package job

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/errs"
)

// Report collects what the user is told about a run. Its methods may be called from many goroutines.
type Report struct {
	mu       sync.Mutex
	notices  []string
	failures map[int]error // by the index of the input
}

// mostNotices keeps a run over many files from saying much the same about each.
const mostNotices = 10

// Notice records something that the user should know, such as columns that are left out.
func (r *Report) Notice(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.notices) < mostNotices && !slices.Contains(r.notices, text) {
		r.notices = append(r.notices, text)
	}
}

// Notices returns those recorded so far.
func (r *Report) Notices() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.notices)
}

// Fail records the first error of the input that has an index and a name.
func (r *Report) Fail(index int, name string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failures == nil {
		r.failures = map[int]error{}
	}
	if r.failures[index] == nil {
		r.failures[index] = errs.InFile(name, err)
	}
}

// Failed reports whether the input with an index has failed.
func (r *Report) Failed(index int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failures[index] != nil
}

// Failures returns the errors in the order of their inputs.
func (r *Report) Failures() (failures []*errs.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, index := range slices.Sorted(maps.Keys(r.failures)) {
		failure, _ := errors.AsType[*errs.Error](r.failures[index]) // InFile has made it one
		failures = append(failures, failure)
	}
	return failures
}
