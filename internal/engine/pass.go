package engine

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tproc/tproc/tensor"
)

// pass is the job of computing every element of a box once.
type pass struct {
	box     Box
	produce func(w *worker, box Box) (tensor.View, error)
	// consume, if set, gets what produce gave in C order, a tile or a slab at a time.
	consume       func(w *worker, box Box, dense tensor.View) error
	to            *sink // set if consume only writes to it, in any order
	size          int   // of the elements that consume gets
	ordered       bool  // consume wants the boxes one at a time, in C order
	last          bool  // nothing reads these elements again
	discardScales bool  // no later pass needs the scales that this one measures
	partial       bool  // other passes read other boxes of the same array
	// steady asks for tiles that do not depend on whether a file is mapped, so that sums over them round the same way on
	// every run.
	steady bool
	// diskSlab is set for the two passes of runInTwo. It fixes the slab's shape, and each slab's input is loaded ahead.
	diskSlab tensor.Shape
}

// ErrNoFit reports that a graph needs more memory for its smallest tile than a worker has.
var ErrNoFit = errors.New("even the smallest tile does not fit in a thread's memory, which is 2 to 8 MiB; " +
	"raise memory, lower the number of threads, or use narrower elements")

// run plans a pass, and runs it unless the session is a forecast.
func (s *Session) run(ctx context.Context, p *pass) error {
	if p.box.Shape.Count() == 0 {
		return ctx.Err()
	}
	t := &tiler{pass: p, engine: s.engine}
	plan, whole, err := s.plan(ctx, t)
	if err != nil {
		return err
	}
	if reading, writing := t.diskSlabs(plan, whole); reading != nil {
		return s.runInTwo(ctx, p, reading, writing)
	}
	keep := !whole.sparse && !p.discardScales
	for _, use := range whole.calibrations {
		use.makeRoom(s)
		use.keeping = keep
	}
	tile := whole
	if !plan.tile.Equal(p.box.Shape) {
		tile = t.dryRun(plan.tile, false, true)
	}
	times := t.times(plan.tile)
	// Another pass may need the same input if this one read more than its box, or if a node may yet be stored whole.
	final := p.last && !whole.sparse && (!p.partial || len(whole.storables) == 0 && !whole.widened)

	forwardOnly := 0
	for _, use := range whole.sources {
		each := tile.use(use.source)
		if each != nil && err == nil {
			err = s.warm(ctx, use, *each)
		}
		if each != nil && readsEachByteOnce(use, *each, times) {
			use.inOneSweep = each.calls == 1
			// If the boxes of several passes interleave in the source, a later pass may read this one's bytes as gaps.
			use.last = final && (!p.partial || use.calls == 1)
		}
		if err == nil {
			err = use.source.begin(ctx, s, use)
		}
		if use.source.once != nil {
			forwardOnly++
		}
	}
	if err == nil && s.forecast != nil {
		s.forecastPass(whole, tile, times)
	} else if err == nil {
		err = s.engine.sweep(ctx, p, plan, whole.sequential(), forwardOnly)
	}
	for _, use := range whole.sources {
		ended := use.source.end(ctx, s, err == nil)
		if err == nil {
			err = ended
		}
	}
	for _, use := range whole.calibrations {
		use.keeping = false
		if keep && err == nil {
			use.keptBox = &use.blocks
		}
	}
	return err
}

// readsEachByteOnce reports whether the reads of a number of tiles add up to exactly those of the whole pass.
func readsEachByteOnce(whole, tile sourceUse, tiles float64) bool {
	return !whole.reread && !tile.reread && math.Abs(float64(tile.bytes)*tile.weight*tiles/float64(whole.bytes)-1) < 1e-12
}

// plan finds a pass's tiling, and returns it with the dry run of the whole box. First, for as long as storing some node of
// the graph in scratch space makes the total cheaper, it stores the node that gains most.
func (s *Session) plan(ctx context.Context, t *tiler) (tiling, *dryRun, error) {
	for {
		t.assumed = nil
		whole := t.dryRun(t.pass.box.Shape, true, false)
		t.concatenations = whole.concatenations
		plan := t.best(whole)
		var choice storable
		least := plan.cost
		for _, candidate := range whole.storables {
			if candidate.storeCost() >= least {
				continue
			}
			t.assumed = candidate
			// Whatever this pass would no longer download, the pass that stores the candidate must.
			stored := t.dryRun(t.pass.box.Shape, true, false)
			cost := t.best(stored).cost + candidate.storeCost() + float64(whole.remoteBytes()-stored.remoteBytes())*remoteByteCost
			if cost < least || choice == nil && math.IsInf(least, 1) {
				choice, least = candidate, cost
			}
		}
		t.assumed = nil
		if choice == nil {
			if math.IsInf(plan.cost, 1) {
				return plan, nil, ErrNoFit
			}
			whole.storables = slices.DeleteFunc(whole.storables, storable.decline)
			return plan, whole, nil
		}
		if err := choice.store(ctx, s); err != nil {
			return plan, nil, err
		}
	}
}
