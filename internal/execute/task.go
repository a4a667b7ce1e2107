package execute

import (
	"context"
	"slices"

	"github.com/tproc/tproc/internal/chain"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/label"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/outputs"
	"github.com/tproc/tproc/internal/plan"
	"github.com/tproc/tproc/internal/replace"
	"github.com/tproc/tproc/internal/store"
)

// Task is an input whose outputs are laid out for good. The layout can depend on the data, and so differ from the plan's.
type Task struct {
	*outputs.Group
	// Paths are those of the outputs, and Digest stands for their content.
	Paths  []string
	Digest label.Digest
	// PublishedByShard, if set, reports whether an output is published by a shard, and so must not be removed with older ones.
	PublishedByShard func(path string) bool
}

// Process takes one input from its open files to its published outputs.
func (e *Executor) Process(ctx context.Context, item *plan.Item, s *inputs.Source) error {
	return e.WithTask(ctx, s, nil, func(t *Task) error {
		if skip, err := e.Skips(ctx, item, t); skip || err != nil {
			return err
		}
		return e.Produce(ctx, t, func(i int) (*Written, error) { return e.writeOrKeep(ctx, t, t.Files[i]) })
	})
}

// writeOrKeep is Write, except for a tree that the run keeps.
func (e *Executor) writeOrKeep(ctx context.Context, t *Task, file *outputs.File) (*Written, error) {
	kept, err := e.KeepsTree(ctx, t, file)
	if kept {
		// Until the run has its lock, another may replace the tree.
		if err = e.Lock(ctx); err == nil {
			kept, err = e.KeepsTree(ctx, t, file)
		}
	}
	if kept || err != nil {
		return &Written{File: file}, err
	}
	return e.Write(ctx, file, t.Digest)
}

// WithTask runs the stages on a source, lays out its outputs, and hands them to do.
// If staged is not nil, it is shown the tensors of each part between the first two steps, when no data has been read yet.
func (e *Executor) WithTask(ctx context.Context, s *inputs.Source, staged func([]*lazy.Tensor), do func(*Task) error) error {
	session := e.Engine.NewSession(e.Scratch)
	defer func() { _ = session.Close() }() // scratch space holds nothing that is still needed
	d, err := e.LoadParts(s)
	if err != nil {
		return err
	}
	choices := make([]chain.Choices, len(d.Parts()))
	for i, part := range d.Parts() {
		if choices[i], err = e.Chain.Run(ctx, e.Opener, part, nil); err != nil {
			return err
		}
		if staged != nil {
			staged(part.Tensors)
		}
	}

	t := &Task{Group: &outputs.Group{Dataset: d, Session: session}}
	if err := e.Arrange(ctx, t.Group); err != nil {
		return t.Outcome(ctx, err)
	}
	t.Paths = t.Group.Paths()
	t.Digest = e.DigestOf(s, t.Paths)
	if err := do(t); err != nil {
		return err
	}
	for _, ofPart := range choices {
		e.Chain.Log(ofPart)
	}
	return nil
}

// Outcome is the result of work that ended with err. It fails if an input has changed, which explains any other error too.
func (t *Task) Outcome(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		if changed := t.Verify(); changed != nil {
			return changed
		}
	}
	return err
}

// Skips reports whether a resumed run leaves a task alone. The plan has decided that, unless the outputs differ from its own.
func (e *Executor) Skips(ctx context.Context, item *plan.Item, t *Task) (bool, error) {
	if t.Digest == item.Digest || !e.MayResume() {
		return false, nil
	}
	skip, err := e.Guard.UpToDate(ctx, t.Digest, t.Paths)
	if skip {
		e.CountSkipped()
	}
	return skip, err
}

// Produce calls write for the index of each of a task's files, and publishes them all, or none if one fails.
func (e *Executor) Produce(ctx context.Context, t *Task, write func(index int) (*Written, error)) (err error) {
	var all []*Written
	for i := 0; err == nil && i < len(t.Files); i++ {
		var w *Written
		w, err = write(i)
		all = append(all, w)
	}
	if err == nil {
		err = t.DrainPipes()
	}
	removals, err := e.ReadyToPublish(ctx, t, t.Files, err)
	switch {
	case err != nil:
		for _, w := range all {
			w.Discard()
		}
	case t.Removals != nil:
		e.publishTogether(t.Input, removals, all)
	default:
		for _, w := range all {
			e.Publish(t.Input, w)
		}
	}
	return err
}

// ReadyToPublish takes the lock and makes the last checks, once the writing of some of a task's files has ended with err.
// It returns the steps that must come before they are published.
func (e *Executor) ReadyToPublish(ctx context.Context, t *Task, files []*outputs.File, err error) (removals []store.Step, _ error) {
	if err == nil {
		err = e.Lock(ctx)
	}
	if err := t.Outcome(ctx, err); err != nil {
		return nil, err
	}
	obsolete, err := e.checkAgain(ctx, t, files)
	if err != nil || t.Removals == nil {
		return nil, err
	}
	if t.Closing != nil {
		if removals, err = e.closingRemoval(ctx, t); err != nil {
			return nil, err
		}
	}
	for _, path := range t.Removals(obsolete) {
		if t.PublishedByShard == nil || !t.PublishedByShard(path) {
			removals = append(removals, store.Step{Path: path})
		}
	}
	return removals, nil
}

// checkAgain repeats the plan's checks just before some files are published, since their work may have taken hours.
func (e *Executor) checkAgain(ctx context.Context, t *Task, files []*outputs.File) (obsolete []replace.File, err error) {
	var targets []replace.File
	if e.NoClobber || slices.ContainsFunc(files, func(f *outputs.File) bool { return f.NameIsChosen || f.Format.IsTree() }) {
		targets = outputs.Targets(files)
		if err := e.Guard.Look(ctx, targets); err != nil {
			return nil, err
		}
	}
	return e.Guard.Check(ctx, t.Source, &t.Rules, targets, t.Digest)
}
