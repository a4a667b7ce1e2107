package engine

import "github.com/tproc/tproc/tensor"

// This file is the dry run of the nodes for ragged lists. What one of their tiles reads depends on the lengths of its rows.
// An exact dry run looks those up. A worst-case one counts the memory of the fullest tile, and the reads of the average one.

// searchCost is that of finding a tile's rows or runs in scratch space.
const searchCost = 5000

// itemUse is the items of its input that a node reads in the current pass.
type itemUse struct {
	interval
	perElement float64 // of the node's first axis, or of its first two
}

// record notes the items that some elements need, if this is the exact dry run of the pass.
func (u *itemUse) record(r *dryRun, items interval, elements int64) {
	if !r.worstCase && !r.forLoad {
		*u = itemUse{items, float64(items.length()) / float64(elements)}
	}
}

// sample gives up to count of the items, to stand for those of any tile.
func (u *itemUse) sample(count int64) interval { return interval{u.start, min(u.start+count, u.end)} }

// itemBox gives some items, each cut to the last axes of a box.
func (w *worker) itemBox(items interval, inner Box) Box {
	box := w.box(1 + len(inner.Shape))
	box.Start[0], box.Shape[0] = items.start, items.length()
	copy(box.Start[1:], inner.Start)
	copy(box.Shape[1:], inner.Shape)
	return box
}

func (b Box) from(axis int) Box { return Box{b.Start[axis:], b.Shape[axis:]} }

// estimate is the reads that a sample of items stands for.
type estimate struct {
	items  float64
	calls  float64
	reread bool // other tiles may read the same bytes
}

// noteItems makes a dry run of a sample of an array, and scales its reads to an estimate.
func (w *worker) noteItems(a Array, sample Box, e estimate) {
	r := w.dry
	r.extraCost += searchCost
	if sample.Shape[0] == 0 {
		return
	}
	known, extraCost, blockReads := len(r.sources), r.extraCost, r.blockReads
	_, _ = a.read(w, sample) // a dry run cannot fail
	// Rows start anywhere, so two reads may meet in one block even if the sample's ends do not cut any.
	e.reread = e.reread || r.blockReads > blockReads
	scale := e.items / float64(sample.Shape[0])
	r.extraCost = extraCost + scale*(r.extraCost-extraCost)
	wholeItems := sample.Shape[1:].Equal(a.Shape()[1:])
	added := r.sources[known:]
	for i := range added {
		use := &added[i]
		use.reread = use.reread || e.reread || !wholeItems
		calls := e.calls / float64(len(added))
		if r.worstCase && !e.reread {
			use.weight *= scale // which is exact, so that the tile planner can tell that each byte is read once
			calls /= scale
		} else {
			use.bytes = max(1, int64(float64(use.bytes)*scale))
		}
		if e.calls > 1 {
			use.calls = max(use.calls, int64(calls))
		}
	}
}

// holdingTurn runs read, which may take many reads of one source. They count as one towards the end of the tile's turn.
func (w *worker) holdingTurn(read func() error) error {
	const plenty = tensor.MaxRank << 24
	due := w.turnReads
	w.turnReads = plenty
	err := read()
	if w.turnReads != plenty {
		due--
	}
	w.turnReads = due
	if due == 0 {
		w.releaseTurn()
	}
	return err
}
