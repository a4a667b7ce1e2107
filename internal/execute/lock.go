package execute

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tproc/tproc/internal/destination"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/plan"
	"github.com/tproc/tproc/internal/replace"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/sidecar"
)

// outputLock keeps two runs from publishing the same outputs at once. It is taken when this run first has
// something to publish, and held until its end. So a run that makes one model or file holds it only for a moment.
type outputLock struct {
	once       sync.Once
	err        error
	waitingFor atomic.Pointer[string] // an output that another run has locked
}

// Lock takes the run's lock, unless it has it already. It comes before the last look at what an output replaces.
func (e *Executor) Lock(ctx context.Context) error {
	e.lock.once.Do(func() { e.lock.err = e.takeLock(ctx) })
	return e.lock.err
}

func (e *Executor) takeLock(ctx context.Context) error {
	if e.Destination.IsStream {
		return nil
	}
	names := make([]store.LockName, 0, 2*len(e.Items))
	hasTrees := false
	for i := range e.Items {
		if item := &e.Items[i]; item.Planned && item.Portion > 0 {
			hasTrees = hasTrees || item.Trees
			names = append(names, e.namesToLock(item)...)
		}
	}
	// One rename publishes a single file, so that needs no lock. A finish locks to keep a second one from the shared files.
	if len(names) == 0 || len(names) == 1 && !hasTrees && !e.Finishing && !e.Destination.Has(destination.Index) {
		return nil
	}
	err := e.Stores.Of(names[0].Name).Lock(e.Lasting, names, func(path string) {
		e.lock.waitingFor.Store(&path)
		e.Report.Notice("this run waited for another that was writing the same outputs")
	})
	e.lock.waitingFor.Store(nil)
	if err != nil {
		return err
	}

	// Another run may have published since the plan was made.
	e.Guard.ForgetListings()
	if err := e.CheckNumbered(ctx); err != nil {
		return err
	}
	return e.checkSkipped(ctx)
}

// namesToLock lists an input's outputs, and the names that they have in common with other ways to write them.
func (e *Executor) namesToLock(item *plan.Item) (names []store.LockName) {
	add := func(name, output string) {
		if item.Portion < 1 {
			// The shards of an input work side by side, and the finish checks what they published.
			name += fmt.Sprintf(" (shard %d)", e.Shard.Index)
		}
		names = append(names, store.LockName{Name: name, Output: output})
	}
	for _, path := range item.Paths {
		target := e.Stores.Target(path)
		add(target, path)
		if whole, count := replace.ParsePiece(target); count > 0 {
			add(whole, path)
		}
		if item.SingleTensor && !sidecar.IsSidecar(target) {
			add(sidecar.Path(target), path) // plain data removes the sidecar of earlier codes
		}
	}
	if item.AlsoLocks != "" {
		add(item.AlsoLocks, item.Paths[len(item.Paths)-1])
	}
	if item.Closing != nil && !e.IsShard() {
		add(item.Closing.Path, item.Closing.Path)
	}
	return names
}

// checkSkipped fails if another run has replaced outputs that the plan found up to date.
func (e *Executor) checkSkipped(ctx context.Context) error {
	return parallel.ForEach(ctx, len(e.Items), e.FilesAtOnce(), func(i int) error {
		item := &e.Items[i]
		if !item.UpToDate || item.Portion == 0 {
			return nil
		}
		still, err := e.Guard.UpToDate(ctx, item.Digest, item.Paths)
		if err == nil && !still {
			return &errs.Error{File: item.Paths[0], Err: errors.New("another run replaced it after this one had found it up to date; run again")}
		}
		return err
	})
}
