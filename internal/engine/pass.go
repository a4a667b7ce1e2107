package engine

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tproc/tproc/io/format"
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
	inPieces      bool  // those passes run in this process, and not in other shards
	sortsBuckets  bool  // see takenRows.sortBuckets
	readsFactor   bool  // it only prepares for another pass, so a forecast does not count it as one
	// reproducibleTiles makes the tile planner ignore whether a file can be mapped, which varies with the page cache. Sums
	// that are taken tile by tile then round the same way every time.
	reproducibleTiles bool
	// directWrites says that consume writes to a file that bypasses the page cache.
	directWrites bool
	// load is set for the two passes of runInTwo. It fixes the shape of their loads.
	load tensor.Shape
	// anyTiles says that tiles may start at any index and have any extents, as they must to follow the input's chunks.
	anyTiles bool
	// chunks is set if consume writes chunks, and so wants the boxes that format.ChunkWriter describes.
	chunks       *format.ChunkedOutput
	readsScratch bool // it is the second pass of runThroughScratch
}

// ErrNoFit reports that a graph needs more memory for its smallest tile than a worker has.
var ErrNoFit = errors.New("even the smallest tile does not fit in a thread's memory, which is 2 to 8 MiB; " +
	"raise memory, lower the number of threads, or use narrower elements")

// run plans a pass, and runs it unless the session is a forecast.
func (s *Session) run(ctx context.Context, p *pass) error {
	if p.box.Shape.Count() == 0 {
		return ctx.Err()
	}
	t := &tiler{pass: p, engine: s.engine, forecast: s.forecast != nil}
	start := t.dryRunOfPass()
	if t.gainsByKeepingFactors(start) {
		return s.runWithFactors(ctx, p, start.factors)
	}
	for ; ; start = t.dryRunOfPass() {
		plan, whole, err := s.plan(ctx, t, start)
		if err != nil {
			return err
		}
		switch sorted, err := s.sortUnlessStreamed(ctx, t, &plan, whole); {
		case err != nil:
			return err
		case sorted:
			continue
		case plan.chunks != nil && plan.chunks.toScratch:
			return s.runThroughScratch(ctx, t, plan)
		case plan.two.chunk == nil:
			return s.runPlanned(ctx, t, plan, whole)
		}
		if err := s.runInTwo(ctx, p, plan.two); !errors.Is(err, errNoScratch) {
			return err
		}
		t.noScratch = true
	}
}

// runPlanned runs a pass with a tiling. whole is the exact dry run of its box.
func (s *Session) runPlanned(ctx context.Context, t *tiler, plan tiling, whole *dryRun) (err error) {
	p := t.pass
	t.loaded = plan.load.sources
	if plan.chunks != nil {
		plan.chunks.held.space = s.scratch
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
	// Another pass may need the same input if this one read more than its box, or if a node may yet be spilled whole.
	lastReader := p.last && !whole.sparse && (!p.partial || len(whole.spillCandidates) == 0 && !whole.widened)

	forwardOnly := 0
	for _, use := range whole.sources {
		tileUse := tile.use(use.source)
		if isLoaded(use.source, plan.load.sources) {
			use.source.loadedBytes += use.bytes
		} else if tileUse != nil && err == nil {
			err = s.warm(ctx, t, use, *tileUse)
		}
		if tileUse != nil && readsEachByteOnce(use, *tileUse, times) {
			use.inOneSweep = tileUse.calls == 1
			// If the boxes of several passes interleave in the source, a later pass may read this one's bytes as gaps.
			use.last = lastReader && (!p.partial || use.calls == 1)
		}
		if err == nil {
			err = use.source.begin(ctx, s, use)
		}
		if use.source.once != nil {
			forwardOnly++
		}
	}
	if err == nil && s.forecast != nil {
		s.forecastPass(p, whole, tile, times)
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
	if take := plan.streamed.takenRows; take != nil && lastReader && !p.partial {
		take.dropBuckets()
		take.ready = interval{}
	}
	return err
}

// readsEachByteOnce reports whether the reads of all the tiles add up to exactly the bytes that the whole pass needs.
func readsEachByteOnce(whole, tile sourceUse, tiles float64) bool {
	return !whole.reread && !tile.reread && math.Abs(float64(tile.bytes)*tile.weight*tiles/float64(whole.bytes)-1) < 1e-12
}

// plan finds a pass's tiling, and returns it with the exact dry run of the whole box. First, for as long as spilling some
// node of the graph makes the total cheaper, it spills the node that gains most. whole is that dry run before any spill.
func (s *Session) plan(ctx context.Context, t *tiler, whole *dryRun) (tiling, *dryRun, error) {
	for ; ; whole = t.dryRunOfPass() {
		if changed, err := s.prepareTakes(ctx, t, whole); err != nil {
			return tiling{}, nil, err
		} else if changed {
			continue
		}
		t.concatenations = whole.concatenations
		plan := t.preferStreaming(t.choose(ctx, whole), whole)
		var choice spillable
		bestCost := plan.cost
		for _, candidate := range whole.spillCandidates {
			if candidate.spillCost() >= bestCost {
				continue
			}
			t.assumedSpilled = candidate
			ifSpilled := t.dryRunOfPass()
			// The bytes that this pass would no longer download are downloaded by the pass that spills the candidate.
			download := float64(whole.remoteBytes()-ifSpilled.remoteBytes()) * remoteByteCost
			cost := t.choose(ctx, ifSpilled).cost + candidate.spillCost() + download
			if !ifSpilled.sharesSourceWith(whole) {
				cost += plan.diskCost // in the same way, that pass would have to read the cold input
			}
			// If no tile fits yet, spill something even if that alone is not enough.
			if cost < bestCost || choice == nil && math.IsInf(bestCost, 1) {
				choice, bestCost = candidate, cost
			}
		}
		t.assumedSpilled = nil
		if choice == nil {
			if math.IsInf(plan.cost, 1) {
				return plan, nil, ErrNoFit
			}
			whole.spillCandidates = slices.DeleteFunc(whole.spillCandidates, spillable.declineSpill)
			return plan, whole, nil
		}
		if err := choice.spill(ctx, s); err != nil {
			return plan, nil, err
		}
		clear(t.cold) // the spill may have brought the input into the page cache
	}
}
