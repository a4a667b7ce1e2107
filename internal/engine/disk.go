package engine

import (
	"context"
	"math"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// The costs of tiles assume that files are in the page cache, where short runs are cheap. This file chooses what to do if
// they are not. In order of preference:
//   - Read loads of long runs ahead of the workers, without the page cache (load_plan.go).
//   - Let the tiles read through the page cache, if their runs are long.
//   - Rearrange the data in two passes of long runs, if it is too large for the cache or the disk is fast (two_passes.go).
//   - Read the file into the page cache in order, and then go on as if it had been there.

// fitsCache reports whether an input fits in half the page cache. The rest is for the output and for other programs.
func (e *Engine) fitsCache(bytes int64) bool {
	return bytes <= e.slabs.size || bytes < (e.cacheBytes()-e.slabs.size)/2
}

// choose finds a pass's cheapest tiling, given where its input is.
func (t *tiler) choose(ctx context.Context, whole *dryRun) tiling {
	if plan, ok := t.chooseForChunks(whole); ok {
		return plan
	}
	if t.pass.load != nil {
		return t.inLoads(t.pass.load, t.loadable(whole))
	}
	if slices.ContainsFunc(whole.takes, func(use takeUse) bool { return use.direct != nil }) {
		return t.best(whole) // no load can know which rows its tiles will read
	}
	tooLarge := !t.engine.fitsCache(whole.readBytes())
	direct := t.directSources(ctx, whole, tooLarge)
	if t.pass.reproducibleTiles {
		return t.withLoads(t.best(whole), whole, direct)
	}
	if plan, ok := t.tryLoads(whole, direct); ok {
		return plan
	}
	plan := t.best(whole)
	coldBytes := t.coldBytes(whole)
	if coldBytes == 0 && !tooLarge || math.IsInf(plan.cost, 1) {
		return plan
	}
	runs := t.runsOfUnit(plan.unit(), whole)
	shortest := plan.unit().Count() * int64(t.pass.size) / max(runs, 1)
	if t.pass.consume == nil || runs < 2 || shortest >= longRun {
		return plan
	}

	if tooLarge {
		if loaded, ok := t.tryLoads(whole, t.loadable(whole)); ok {
			return loaded
		}
		plan.diskCost = float64(runs) * t.times(plan.unit()) * diskCallCost
	} else {
		plan.diskCost = float64(coldBytes) * cacheFillByteCost
	}
	if two, ok := t.twoPasses(ctx, whole, direct, tooLarge, shortest); ok {
		plan.two = two
		plan.diskCost = min(plan.diskCost, float64(whole.writeBytes)*twoPassByteCost)
	}
	plan.cost += plan.diskCost
	return plan
}

func (t *tiler) tryLoads(whole *dryRun, sources []loadedSource) (plan tiling, ok bool) {
	if len(sources) == 0 || whole.sequential() || whole.impossible {
		return plan, false
	}
	shape := t.loadShape(sources, nil)
	if shape == nil {
		return plan, false
	}
	plan = t.inLoads(shape, sources)
	return plan, !math.IsInf(plan.cost, 1)
}

// withLoads adds loads to a tiling, if they can be made of whole tiles. The tiles and the cost stay the same.
func (t *tiler) withLoads(plan tiling, whole *dryRun, sources []loadedSource) tiling {
	if len(sources) == 0 || whole.sequential() || plan.tile == nil {
		return plan
	}
	if shape := t.loadShape(sources, plan.tile); shape != nil {
		plan.load = t.loadingOf(shape, sources, t.engine.slabs.size)
	}
	return plan
}

// coldFile remembers its answers, so that the planner compares its choices on equal terms. A forecast looks at no file.
func (t *tiler) coldFile(use sourceUse) store.CachedFile {
	if t.forecast || use.bytes < minColdBytes || use.source.warming {
		return nil
	}
	file, known := t.cold[use.source]
	if !known {
		if t.cold == nil {
			t.cold = map[*source]store.CachedFile{}
		}
		file = sampleCold(use)
		t.cold[use.source] = file
	}
	return file
}

func (t *tiler) coldBytes(whole *dryRun) (bytes int64) {
	for _, use := range whole.sources {
		if t.coldFile(use) != nil {
			bytes += use.bytes
		}
	}
	return bytes
}

// directSources are those that the pass would rather read without the page cache.
func (t *tiler) directSources(ctx context.Context, whole *dryRun, tooLarge bool) (sources []loadedSource) {
	for _, use := range whole.sources {
		file := t.coldFile(use)
		if file == nil || file.Disk() == 0 {
			continue
		}
		// The page cache would spare a later pass the disk. With a fast disk that pays only after several passes.
		lastRead := t.pass.last && (!t.pass.partial || !use.reread && !whole.sparse)
		seldomRead := use.source.loadedBytes < 2*(use.source.high-use.source.low)
		if lastRead || tooLarge || seldomRead && t.engine.isFast(ctx, file) {
			sources = append(sources, loadedSource{use.source, true})
		}
	}
	return sources
}

// loadable gives all the sources that can be read in any order, whether or not they are cold.
func (t *tiler) loadable(whole *dryRun) (sources []loadedSource) {
	for _, use := range whole.sources {
		if s := use.source; !s.forwardOnly() && !s.remote && !s.uncounted {
			sources = append(sources, loadedSource{s, s.onDisk || t.coldFile(use) != nil})
		}
	}
	return sources
}

// runsOfUnit counts the reads or the writes of a tile or slab, whichever are more.
func (t *tiler) runsOfUnit(unit tensor.Shape, whole *dryRun) int64 {
	r := t.dryRunFrom(&dryRun{worstCase: true, forLoad: true}, unit, true)
	reads := int64(0)
	for _, use := range r.sources {
		bytes := use.weight * float64(use.bytes)
		if !use.reread {
			reads += int64(math.Ceil(use.weight * float64(use.calls)))
		} else if bytes*t.times(unit) > 1.5*float64(whole.readBytes()) {
			// The reads are long only because they include gaps, which other units read again.
			reads += int64(bytes) / readGap
		}
	}
	return max(reads, r.writeCalls)
}

// warm reads a cold file into the page cache in order, if the pass would read most of it in short runs. passUse is how the
// whole pass reads the file, and tileUse is how one tile does.
func (s *Session) warm(ctx context.Context, t *tiler, passUse, tileUse sourceUse) error {
	const minBytes = 16 << 20
	const readAround = 16 << 10 // about how much more than it is asked for the system reads from the disk
	src := passUse.source
	span := src.high - src.low
	shortRuns := tileUse.calls >= 2 && tileUse.bytes/tileUse.calls < 2*longRun
	readsMost := passUse.bytes+passUse.calls*readAround >= span/2
	if span < minBytes || !shortRuns || !readsMost || t.coldFile(passUse) == nil || !s.engine.fitsCache(span) {
		return nil
	}
	bytes := byteRange(src.reader, src.low, span, src.remote)
	bytes.source.uncounted = true
	bytes.source.warming = true
	return s.scan(ctx, false, func(Tile) error { return nil }, bytes)
}
