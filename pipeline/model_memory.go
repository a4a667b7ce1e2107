package pipeline

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/safetensors"
)

// The recipes of a model of many experts would fill the budget. So the stages first run on outlines
// of all tensors, which is enough for every check and for the config, and then again on each shard in turn.

// Measured bytes for each tensor of a model.
const (
	outlineBytes = 1100 // its header, its name and its outline
	recipeBytes  = 900  // its place in an output, or one stage
)

// outlines reports whether a source's shards are laid out one at a time. Shared runs need all at once.
func (r *run) outlines(s *source) bool {
	return s.parts[0].model != nil && r.writesModelFolder() && r.Input.Type.IsZero() && !r.isSharded() &&
		!slices.ContainsFunc(r.stages, (*runner.Prepared).NeedsWholeFile)
}

// affordModel refuses a model whose descriptions do not fit, when the recipes of some of its tensors are held.
// What the formats' share lacks comes from the engine's slabs, which so many small tensors leave unused.
func (r *run) affordModel(tensors, atOnce int) error {
	each := int64(0)
	if r.needsTensors {
		each = recipeBytes
	}
	for _, stage := range r.stages {
		each += recipeBytes + stage.ExtraBytes()*10/9 // a model's tensors measure a ninth more, with their layouts
	}
	need, room := int64(tensors)*outlineBytes+int64(atOnce)*each, r.budget.formats+r.budget.engine.Slabs
	if r.units > 1 {
		need *= 2
	}
	if need > room {
		return fmt.Errorf("planning %d tensors, %d of them at once, needs %d MiB and the budget leaves it %d MiB; raise memory",
			tensors, atOnce, need>>20+1, room>>20)
	}
	if limit := r.budget.heap() + min(2*need, room*7/8) - r.budget.formats; r.LimitHeap && limit > debug.SetMemoryLimit(-1) {
		debug.SetMemoryLimit(limit)
	}
	return nil
}

// planShard lays out the tensors of a model from and after from, and before to, as one file.
func (r *run) planShard(ctx context.Context, w *work, session *engine.Session, path string, from, to int) (*output, error) {
	tensors := w.Tensors[from:to]
	shard := &work{source: w.source, File: w.Excerpt(), header: format.File{Metadata: w.parts[0].model.metadataOf(tensors[0])}}
	if w.outline {
		var err error
		if shard.Tensors, err = r.loadPart(shard, part{path: w.parts[0].path, file: &format.File{Tensors: w.stored[from:to]}}); err != nil {
			return nil, err
		}
		if err := r.transform(ctx, shard, nil); err != nil {
			return nil, err
		}
		tensors = shard.Tensors
	}
	return r.planOutput(shard, session, piece{tensors: tensors}, path, &safetensors.Format)
}

// laidOut gives the output with its layout, which it may have put off.
func (o *output) laidOut(ctx context.Context, session *engine.Session) (*output, error) {
	if o.later == nil {
		return o, nil
	}
	whole, err := o.later(ctx, session)
	if err == nil {
		whole.ownership = o.ownership
	}
	return whole, err
}

// writeLater is write for an output that has put off its layout. It keeps nothing of that.
func (r *run) writeLater(ctx context.Context, o *output, unit digest) (*written, error) {
	session := r.engine.NewSession(r.scratch)
	defer func() { _ = session.Close() }() // scratch space holds nothing that is still needed
	whole, err := o.laidOut(ctx, session)
	if err != nil {
		return &written{output: o}, err
	}
	w, err := r.write(ctx, whole, unit)
	w.output = o
	return w, err
}
