package pipeline

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/sidecar"
	"github.com/tproc/tproc/io/store"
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
		setLabel(w.data, unit, o.path)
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
	return w, r.writeSidecar(ctx, w, unit, r.storeOf(o.path), *o.filler.fingerprint, o.filler)
}

func (r *run) writeSidecar(ctx context.Context, w *written, unit digest, st store.Store, fingerprint uint32, data format.Filler) error {
	layout, err := sidecar.Plan(w.sidecar, w.file.Tensors[0], fingerprint)
	if err != nil {
		return err
	}
	if w.parameters, err = sidecar.Create(r.lasting, st, w.sidecar, layout.Size); err != nil {
		return err
	}
	setLabel(w.parameters, unit, w.sidecar.Path())
	w.size += layout.Size
	return layout.Write(ctx, w.parameters, data)
}

// publish is the one commit path. It may return before the output is on disk; the run waits for that at its end.
func (r *run) publish(u *unit, w *written) {
	done := r.whenCommitted(u, w.paths(), w.size)
	if w.data == nil {
		done(nil)
		return
	}
	st, steps := r.storeOf(w.path), []store.Step{{Publish: w.data}}
	if w.format.Lone && !r.destination.isStream {
		var err error
		if steps, err = r.sidecarSteps(r.lasting, w); err != nil {
			w.discard()
			done(err)
			return
		}
	}
	st.Commit(r.lasting, steps, done)
}

// publishTogether commits outputs that make sense only as a whole.
func (r *run) publishTogether(w *work, all []*written) error {
	steps, err := w.commit(r.lasting, all)
	if err != nil {
		return err
	}
	steps = withoutPublished(steps, all)
	var paths []string
	size := int64(0)
	for _, each := range all {
		paths, size = append(paths, each.paths()...), size+each.size
	}
	r.storeOf(paths[0]).Commit(r.lasting, steps, r.whenCommitted(w.unit, paths, size))
	return nil
}

func (r *run) whenCommitted(u *unit, paths []string, size int64) func(error) {
	return func(err error) {
		if err != nil {
			r.fail(u, inFile(paths[0], err))
		} else {
			r.published(paths, size)
		}
	}
}

// withoutPublished drops the steps that would publish, or remove, outputs without data: those are for shards to publish.
func withoutPublished(steps []store.Step, all []*written) []store.Step {
	return slices.DeleteFunc(steps, func(step store.Step) bool {
		if step.Path == "" {
			return step.Publish == nil
		}
		return slices.ContainsFunc(all, func(w *written) bool { return w.path == step.Path && w.data == nil && w.role() == solid })
	})
}

// removeThenPublish gives the steps that remove some paths, and then publish the outputs in order.
func removeThenPublish(stale []string, all []*written) (steps []store.Step) {
	for _, path := range stale {
		steps = append(steps, store.Step{Path: path})
	}
	for _, each := range all {
		steps = append(steps, store.Step{Publish: each.data})
	}
	return steps
}
