package pipeline

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/sidecar"
)

// outputLock keeps two runs from publishing the same outputs at once. It is taken when this run first has
// something to publish, and held until its end. So a run that makes one model or file holds it only for a moment.
type outputLock struct {
	survey *survey
	once   sync.Once
	err    error
}

// lockOutputs comes before the run looks at what it replaces for the last time.
func (r *run) lockOutputs(ctx context.Context) error {
	r.lock.once.Do(func() { r.lock.err = r.takeLock(ctx, r.lock.survey) })
	return r.lock.err
}

func (r *run) takeLock(ctx context.Context, s *survey) error {
	names := make([]store.LockName, 0, 2*len(s.units))
	for i := range s.units {
		if u := &s.units[i]; u.unit != nil && u.portion > 0 {
			names = append(names, r.namesToLock(u)...)
		}
	}
	// One rename publishes a single file. A finish also locks to keep a second one away from the shared files.
	if len(names) == 0 || len(names) == 1 && !r.finishing && !r.destination.has("index") {
		return nil
	}
	err := r.storeOf(names[0].Name).Lock(r.lasting, names, func(path string) {
		r.waitingFor.Store(&path)
		r.notice("this run waited for another that was writing the same outputs")
	})
	r.waitingFor.Store(nil)
	if err != nil {
		return err
	}
	r.listings.Clear()
	if err := r.checkNumberedInputs(ctx, s); err != nil {
		return err
	}
	return r.checkSkipped(ctx, s)
}

// namesToLock lists a unit's outputs, and the names that they share with other ways to write them.
func (r *run) namesToLock(u *surveyed) (names []store.LockName) {
	if r.destination.isStream {
		return nil
	}
	add := func(name, output string) {
		if u.portion < 1 {
			// The shards of a unit work side by side, and the finish checks what they published.
			name += fmt.Sprintf(" (shard %d)", r.Shard.Index)
		}
		names = append(names, store.LockName{Name: name, Output: output})
	}
	for _, path := range u.paths {
		target := r.targetOf(path)
		add(target, path)
		if whole, count := parsePiece(target); count > 0 {
			add(whole, path)
		}
		if u.lone && !sidecar.IsSidecar(target) {
			add(sidecar.Path(target), path) // plain data removes the sidecar of earlier codes
		}
	}
	if u.alsoLocks != "" {
		add(u.alsoLocks, last(u.paths))
	}
	if u.dict != nil && r.Shard == (Shard{}) {
		add(u.dict.path, u.dict.path)
	}
	return names
}

// checkSkipped fails if another run has replaced outputs that the plan found up to date.
func (r *run) checkSkipped(ctx context.Context, s *survey) error {
	return forEach(ctx, len(s.units), r.openers(), func(i int) error {
		u := &s.units[i]
		if !u.done || u.portion == 0 {
			return nil
		}
		done, err := r.upToDate(ctx, u.digest, u.paths)
		if err == nil && !done {
			return &Error{File: u.paths[0], Err: errors.New("another run replaced it after this one had found it up to date; run again")}
		}
		return err
	})
}
