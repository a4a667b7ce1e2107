package execute

import (
	"slices"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/sidecar"
)

// Publish commits one output of an input. It may return before the file is on disk; closing the stores waits for that.
func (e *Executor) Publish(in *inputs.Input, w *Written) {
	done := e.whenCommitted(in, w.Paths(), w.Size)
	if w.Data == nil {
		done(nil)
		return
	}
	steps, err := e.stepsFor(w)
	if err != nil {
		w.Discard()
		done(err)
		return
	}
	e.Stores.Of(w.Path).Commit(e.Lasting, e.keepingExisting(steps), done)
}

// stepsFor returns those that publish a file, and for a single-tensor format also add, replace or remove its sidecar.
func (e *Executor) stepsFor(w *Written) ([]store.Step, error) {
	if !w.Format.SingleTensor || e.Destination.IsStream {
		return []store.Step{{Publish: w.Data}}, nil
	}
	stale, err := e.Guard.SidecarsOfLinks(e.Lasting, w.Path, &w.SingleTensor)
	if err != nil {
		return nil, err
	}
	steps, err := sidecar.Steps(e.Lasting, e.Stores.Of(w.Path), w.Target, w.Data, w.parameters)
	for _, path := range stale {
		steps = append(steps, store.Step{Path: path})
	}
	return steps, err
}

// publishTogether takes some steps, and then publishes outputs that make sense only as a whole, in one commit.
func (e *Executor) publishTogether(in *inputs.Input, steps []store.Step, all []*Written) {
	var paths []string
	size := int64(0)
	for _, w := range all {
		paths = append(paths, w.Paths()...)
		size += w.Size
		if w.Data != nil {
			steps = append(steps, store.Step{Publish: w.Data})
		}
	}
	e.Stores.Of(paths[0]).Commit(e.Lasting, e.keepingExisting(steps), e.whenCommitted(in, paths, size))
}

// keepingExisting makes NoClobber hold against a writer that comes after the last check.
// Shards do without that, since they may replace the files of their own plan.
func (e *Executor) keepingExisting(steps []store.Step) []store.Step {
	if !e.NoClobber || e.InCluster() {
		return steps
	}
	steps = slices.DeleteFunc(steps, func(step store.Step) bool { return step.Publish == nil && step.RenameTo == "" })
	for i := range steps {
		steps[i].NoReplace = true
	}
	return steps
}

// whenCommitted returns the function that a commit must call, once, with its result.
func (e *Executor) whenCommitted(in *inputs.Input, paths []string, size int64) func(error) {
	e.committing.Add(1)
	return func(err error) {
		defer e.committing.Done()
		if err != nil {
			e.fail(in, errs.InFile(paths[0], err))
		} else {
			e.CountWritten(paths, size)
		}
	}
}
