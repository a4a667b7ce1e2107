package pipeline

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/sidecar"
)

// written is an output whose bytes are all there, and which waits to be published.
type written struct {
	*output
	data       store.Pending
	parameters *sidecar.Pending
	size       int64
}

func (w *written) discard() {
	if w.data != nil {
		w.data.Discard()
	}
	if w.parameters != nil {
		w.parameters.Discard()
	}
}

// counted counts the bytes of an output whose size is not known beforehand.
type counted struct {
	store.Output
	bytes atomic.Int64
}

func (c *counted) Write(p []byte) (int, error) {
	n, err := c.Output.Write(p)
	c.bytes.Add(int64(n))
	return n, err
}

func (c *counted) WriteAt(p []byte, offset int64) (int, error) {
	n, err := c.Output.WriteAt(p, offset)
	c.bytes.Add(int64(n))
	return n, err
}

// write makes the files of an output. The caller discards or publishes what it returns, after an error too.
func (r *run) write(ctx context.Context, o *output, unit digest) (w *written, err error) {
	if o.later != nil {
		return r.writeLater(ctx, o, unit)
	}
	w = &written{output: o, size: o.layout.Size}
	var out store.Output
	if o.path == standardStream {
		out = store.NewPipeOutput(ctx, r.Output.Writer)
	} else {
		if w.data, err = r.storeOf(o.path).Create(r.lasting, o.path, o.layout.Size); err != nil {
			return w, err
		}
		if err := o.prepare(w.data, unit); err != nil {
			return w, err
		}
		out = w.data
	}
	if o.withSidecar {
		o.filler.fingerprint = new(uint32)
	}
	if w.size < 0 {
		counter := &counted{Output: out}
		err = o.layout.Write(ctx, counter, o.filler)
		w.size = counter.bytes.Load()
	} else {
		err = o.layout.Write(ctx, out, o.filler)
	}
	if err != nil || !o.withSidecar {
		return w, err
	}
	err = r.writeSidecar(ctx, w, unit, r.storeOf(o.path), *o.filler.fingerprint, o.filler)
	if errors.Is(err, sidecar.ErrTaken) { // by the codes of a run that overlapped with this one
		o.sidecar = sidecar.Long(o.target)
		err = r.writeSidecar(ctx, w, unit, r.storeOf(o.path), *o.filler.fingerprint, o.filler)
	}
	return w, err
}

// prepare comes before the first write. Every run sets the label, since the one that resumes cannot be foreseen.
func (o *output) prepare(file store.Pending, unit digest) error {
	file.SetLabel(label{madeFrom(unit, o.path), o.membership}.String())
	if sized, ok := file.(store.Estimator); ok && o.layout.Size < 0 {
		sized.Expect(o.guessSize())
	}
	return store.DefaultAccess(file, o.accessOf)
}

// guessSize is about the most that an output of unknown size takes. The inputs stand in for the columns that are not tensors.
func (o *output) guessSize() (size int64) {
	for _, t := range o.file.Tensors {
		size += t.Bytes()
	}
	if table := o.file.Table; table != nil && len(table.OtherColumns) > 0 && !o.filler.partial {
		size += o.filler.work.size()
	}
	return size
}

func (r *run) writeSidecar(ctx context.Context, w *written, unit digest, st store.Store, fingerprint uint32, data format.Filler) error {
	layout, err := sidecar.Plan(w.sidecar, w.file.Tensors[0], fingerprint)
	if err != nil {
		return err
	}
	// Where the sidecar waits to be published depends on what it replaces.
	if err := r.lockOutputs(ctx); err != nil {
		return err
	}
	if w.parameters, err = sidecar.Create(r.lasting, st, w.sidecar, layout.Size); err != nil {
		return err
	}
	w.parameters.SetLabel(label{made: madeFrom(unit, w.sidecar.Path())}.String())
	if err := r.shareDefaultAccess(ctx, w); err != nil {
		return err
	}
	w.size += layout.Size
	return layout.Write(ctx, w.parameters, data)
}

// shareDefaultAccess gives the sidecar of new codes the mode and group that those took from another file.
func (r *run) shareDefaultAccess(ctx context.Context, w *written) error {
	if w.accessOf == "" {
		return nil
	}
	codes, err := r.existing(ctx, w.path)
	if err != nil || codes.Found {
		return err
	}
	return store.InheritAccess(w.parameters.Pending, w.accessOf)
}

// publish is the one commit path. It may return before the output is on disk; the run waits for that at its end.
func (r *run) publish(u *unit, w *written) {
	done := r.whenCommitted(u, w.paths(), w.size)
	if w.data == nil {
		done(nil)
		return
	}
	st, steps := r.storeOf(w.path), []store.Step{{Publish: w.data}}
	if w.format.SingleTensor && !r.destination.isStream {
		var err error
		if steps, err = r.sidecarSteps(r.lasting, w); err != nil {
			w.discard()
			done(err)
			return
		}
	}
	st.Commit(r.lasting, r.keepingExisting(steps), done)
}

// publishTogether commits outputs that make sense only as a whole. Those without data are for shards to publish.
func (r *run) publishTogether(u *unit, steps []store.Step, all []*written) {
	var paths []string
	size := int64(0)
	for _, each := range all {
		paths, size = append(paths, each.paths()...), size+each.size
		if each.data != nil {
			steps = append(steps, store.Step{Publish: each.data})
		}
	}
	r.storeOf(paths[0]).Commit(r.lasting, r.keepingExisting(steps), r.whenCommitted(u, paths, size))
}

// keepingExisting makes Options.NoClobber hold against a writer that comes after the last check.
// Shards do without, since they may replace the files of their own plan.
func (r *run) keepingExisting(steps []store.Step) []store.Step {
	if !r.NoClobber || r.isSharded() {
		return steps
	}
	steps = slices.DeleteFunc(steps, func(step store.Step) bool { return step.Publish == nil && step.RenameTo == "" })
	for i := range steps {
		steps[i].NoReplace = true
	}
	return steps
}

func (r *run) whenCommitted(u *unit, paths []string, size int64) func(error) {
	r.committing.Add(1)
	return func(err error) {
		defer r.committing.Done()
		if err != nil {
			r.fail(u, inFile(paths[0], err))
		} else {
			r.published(paths, size)
		}
	}
}
