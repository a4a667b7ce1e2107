package pipeline

import (
	"context"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// task is a unit whose outputs are laid out for good. That can depend on the data, and so differ from the survey.
type task struct {
	*work
	session *engine.Session
	outputs []*output
	paths   []string
	digest  digest
	axes    map[string]int // along which shards cut each tensor, by name; nil unless they share the unit
}

// withTask plans a unit that so many shards have a part in, and hands it to do.
func (r *run) withTask(ctx context.Context, s *source, shards int, do func(*task) error) (err error) {
	t := &task{session: r.engine.NewSession(r.scratch)}
	defer func() { _ = t.session.Close() }() // scratch space holds nothing that is still needed
	if t.work, err = r.load(s); err != nil {
		return err
	}
	if err := r.transform(ctx, t.work, nil); err != nil {
		return err
	}
	if shards > 1 {
		t.axes = cutAxes(t.Tensors, shards)
	}
	if t.outputs, err = r.planOutputs(ctx, t.work, t.session); err != nil {
		return t.verdict(ctx, err)
	}
	for _, o := range t.outputs {
		t.paths = append(t.paths, o.paths()...)
	}
	t.digest = r.digestOfUnit(s, t.paths)
	if err := do(t); err != nil {
		return err
	}
	r.logChoices(t.choices)
	return nil
}

// verdict gives the outcome of work that ended with err. A changed input explains any other error, so it comes first.
func (t *task) verdict(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		if changed := t.verify(); changed != nil {
			return changed
		}
	}
	return err
}

// process takes one unit from its open files to its published outputs.
func (r *run) process(ctx context.Context, u *surveyed, s *source) error {
	return r.withTask(ctx, s, 1, func(t *task) error {
		if skip, err := r.skips(ctx, u, t); skip || err != nil {
			return err
		}
		return r.produce(ctx, t, func(i int) (*written, error) { return r.write(ctx, t.outputs[i], t.digest) })
	})
}

// skips is Options.Resume for a unit whose outputs are not those that the survey looked at.
func (r *run) skips(ctx context.Context, u *surveyed, t *task) (skip bool, err error) {
	if t.digest != u.digest {
		if skip, err = r.maySkip(ctx, t.digest, t.paths); skip {
			r.skipped()
		}
	}
	return skip, err
}

// produce publishes all the outputs of a task, or none if write fails for one.
func (r *run) produce(ctx context.Context, t *task, write func(index int) (*written, error)) (err error) {
	var all []*written
	for i := 0; err == nil && i < len(t.outputs); i++ {
		var next *written
		next, err = write(i)
		all = append(all, next)
	}
	if err == nil {
		err = t.eachPipe((*format.PipeWatch).Drain)
	}
	var removals []store.Step
	if removals, err = r.readyToPublish(ctx, t, t.outputs, err); err == nil && t.removals != nil {
		r.publishTogether(t.unit, removals, all)
		return nil
	}
	for _, w := range all {
		if err != nil {
			w.discard()
		} else {
			r.publish(t.unit, w)
		}
	}
	return err
}

// readyToPublish takes the lock and makes the last checks, after the writing of some outputs has ended with err.
// It gives the steps that must come before they are published.
func (r *run) readyToPublish(ctx context.Context, t *task, outputs []*output, err error) (removals []store.Step, _ error) {
	if err == nil {
		err = r.lockOutputs(ctx)
	}
	if err = t.verdict(ctx, err); err != nil {
		return nil, err
	}
	obsolete, err := r.checkAgain(ctx, t, outputs)
	if err != nil || t.removals == nil {
		return nil, err
	}
	if t.dict != nil {
		if _, err := r.checkDict(ctx, t.work); err != nil {
			return nil, err
		}
		if removals, err = r.dictRemoval(ctx, t); err != nil {
			return nil, err
		}
	}
	for _, path := range t.removals(obsolete) {
		byShard := func(o *output) bool { return o.path == path && o.role() == solid }
		if t.axes == nil || !slices.ContainsFunc(t.outputs, byShard) {
			removals = append(removals, store.Step{Path: path})
		}
	}
	return removals, nil
}
