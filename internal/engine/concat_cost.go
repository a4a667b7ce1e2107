package engine

import (
	"context"

	"github.com/tproc/tproc/tensor"
)

// The planner costs a tile shape by a dry run of the pass's first tile. In a concatenation, later tiles read
// other inputs, which may cost more. So this dry run tries the tile on every input that the pass reads,
// and notes the average of their costs and the largest of their needs for memory.

func (c *concatenated) dryRun(w *worker, box Box) (tensor.View, error) {
	tile := box.along(c.axis)
	all := w.dry.intervalOf(c, tile)
	first, end := c.touched(all)
	if end-first == 1 && !w.dry.worstCase {
		return c.readInput(w, first, box, tile)
	}
	result := w.newView(box.Shape, c.typ.Size())
	resultAt := w.dry.lastBuffer
	start := w.mark()
	var memory int64
	var groups []*storableGroup
	for input := first; input < end; input++ {
		listed := len(w.dry.storables)
		need, err := c.dryRunInput(w, input, box, all)
		if err != nil {
			return result, err
		}
		memory = max(memory, need)
		groups = addToGroups(groups, w.dry.storables[listed:])
		w.dry.storables = w.dry.storables[:listed]
		w.rewind(start)
	}
	for _, group := range groups {
		w.dry.storables = append(w.dry.storables, group)
	}
	w.bytes(memory)
	w.dry.lastBuffer = resultAt
	return result, nil
}

// dryRunInput notes one input's share of the cost of a box, in a pass that reads the interval all.
// It returns the memory that the input needs.
func (c *concatenated) dryRunInput(w *worker, input int, box Box, all interval) (memory int64, err error) {
	r := w.dry
	tile, held := box.along(c.axis), c.heldBy(input, all)
	sample := sampleTile(tile, held)
	before := *r
	used := w.used
	if _, err := c.readInput(w, input, box, sample); err != nil {
		return 0, err
	}
	// The pass reads held/sample such boxes from this input, in all/tile tiles.
	weight := float64(held.length()) / float64(sample.length()) * float64(tile.length()) / float64(all.length())
	r.extraCost = before.extraCost + weight*(r.extraCost-before.extraCost)
	r.keptRuns = before.keptRuns + int64(weight*float64(r.keptRuns-before.keptRuns))
	// The edges of tiles may cut an input anywhere. Two tiles then read the same bytes if the cut is inside a block,
	// or if it leaves short gaps in their reads, which a sample of the whole input does not show.
	mayCut := tile.length() < all.length() && held.length() > 1
	mayReread := mayCut && (r.blockReads > before.blockReads || sample == held)
	for i := len(before.sources); i < len(r.sources); i++ {
		r.sources[i].weight *= weight
		r.sources[i].reread = r.sources[i].reread || mayReread
	}
	return w.used - used, nil
}

// sampleTile gives the interval that stands for all the tiles of one input: the first that lies wholly inside it,
// or else as much of the input as a tile holds.
func sampleTile(firstTile, held interval) interval {
	step := firstTile.length()
	length := min(step, held.length())
	toNextEdge := ((firstTile.start-held.start)%step + step) % step
	start := min(held.start+toNextEdge, held.end-length)
	return interval{start, start + length}
}

// intervalOf gives the interval of a concatenation that a box stands for. That is its own in an exact dry run,
// which records it, and all that the pass reads in a worst-case one.
func (r *dryRun) intervalOf(c *concatenated, box interval) interval {
	all, known := r.concatenations[c]
	if known {
		all = interval{min(all.start, box.start), max(all.end, box.end)}
	} else {
		all = box
	}
	if r.worstCase {
		return all
	}
	if r.concatenations == nil {
		r.concatenations = map[*concatenated]interval{}
	}
	r.concatenations[c] = all
	return box
}

// storableGroup is one storable from each input of a concatenation. The planner stores all or none of them:
// a tile may fit only once all are stored, and weighing each alone would take quadratic time.
type storableGroup struct {
	members []storable
	has     map[storable]bool
}

// addToGroups adds an input's first storable to the first group, its second to the second, and so on.
func addToGroups(groups []*storableGroup, storables []storable) []*storableGroup {
	for i, s := range storables {
		if i == len(groups) {
			groups = append(groups, &storableGroup{has: map[storable]bool{}})
		}
		groups[i].add(s)
	}
	return groups
}

func (g *storableGroup) add(s storable) {
	if nested, ok := s.(*storableGroup); ok {
		for _, member := range nested.members {
			g.add(member)
		}
	} else if !g.has[s] {
		g.has[s] = true
		g.members = append(g.members, s)
	}
}

func (g *storableGroup) storeCost() (cost float64) {
	for _, member := range g.members {
		cost += member.storeCost()
	}
	return cost
}

func (g *storableGroup) store(ctx context.Context, session *Session) error {
	for _, member := range g.members {
		if err := member.store(ctx, session); err != nil {
			return err
		}
	}
	return nil
}

func (g *storableGroup) decline() bool {
	forGood := true
	for _, member := range g.members {
		if !member.decline() {
			forGood = false
		}
	}
	return forGood
}
