package execute

import (
	"context"
	"slices"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/plan"
	"github.com/tproc/tproc/internal/store"
)

// This file removes and writes the files that close a set; see outputs.Closing.

// closingRemoval returns the step that must come before a task's outputs replace others.
// The same outputs, written again, need none.
func (e *Executor) closingRemoval(ctx context.Context, t *Task) ([]store.Step, error) {
	if _, err := t.Closing.Check(ctx, e.Guard, t.Source); err != nil {
		return nil, err
	}
	same, err := e.LastIsUpToDate(ctx, t)
	if same && !e.Settings.Opaque || err != nil {
		return nil, err
	}
	return []store.Step{{Path: t.Closing.Path}}, nil
}

// LastIsUpToDate reports whether the output of a task that is published last is there already, and so all the others.
func (e *Executor) LastIsUpToDate(ctx context.Context, t *Task) (bool, error) {
	return e.Guard.UpToDate(ctx, t.Digest, t.Paths[len(t.Paths)-1:])
}

// PublishClosings writes the closing file of each set whose inputs have all been published.
func (e *Executor) PublishClosings(ctx context.Context) error {
	if !slices.ContainsFunc(e.Items, func(item plan.Item) bool { return item.Closing != nil }) {
		return nil
	}
	e.committing.Wait()
	published := map[string]int{}
	for i := range e.Items {
		item := &e.Items[i]
		if item.Closing == nil || !item.UpToDate && !e.processed[i] || e.Report.Failed(i) {
			continue
		}
		published[item.Closing.Path]++
		if published[item.Closing.Path] < item.Closing.Inputs {
			continue
		}
		if err := e.publishClosing(ctx, item); err != nil {
			return errs.InFile(item.Closing.Path, err)
		}
	}
	return nil
}

func (e *Executor) publishClosing(ctx context.Context, last *plan.Item) error {
	c := last.Closing
	old, err := c.Check(ctx, e.Guard, nil)
	if old.Label == c.Label() {
		return nil
	}
	if err != nil {
		return err
	}
	if err := e.Lock(ctx); err != nil {
		return err
	}
	err = e.Stores.Publish(e.Lasting, c.Path, c.Text, func(out store.Pending) error {
		out.SetLabel(c.Label())
		return store.DefaultAccess(out, last.Paths[len(last.Paths)-1])
	})
	if err == nil {
		e.CountWritten([]string{c.Path}, int64(len(c.Text)))
	}
	return err
}
