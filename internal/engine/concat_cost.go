package engine

import (
	"context"

	"github.com/tproc/tproc/tensor"
)

// This file is the dry run of a concatenation. The tile planner makes two kinds of dry run:
//   - An exact one counts the reads of one given box. The planner starts with one of the whole pass, which records
//     the range of each concatenation that the pass reads.
//   - A worst-case one is of the pass's first tile, and stands for every tile of that shape. Later tiles read other
//     inputs, which may cost more. So it tries a sample tile on every input in the recorded range, and counts the
//     average of their costs and the largest of their needs for memory.

func (c *concatenated) dryRun(w *worker, box Box) (tensor.View, error) {
	// passRange is the indices along the axis that this dry run accounts for.
	passRange := box.along(c.axis)
	if w.dry.worstCase {
		passRange = w.dry.withRecordedRange(c, passRange)
	} else {
		w.dry.recordRange(c, passRange)
		if first, end := c.touched(passRange); end-first == 1 {
			return c.readInput(w, first, box, passRange)
		}
	}
	result := w.newView(box.Shape, c.typ.Size())
	w.countTemporaries(func() { c.dryRunInputs(w, box, passRange) })
	return result, nil
}

// dryRunInputs counts the reads of the inputs in passRange. They are read one at a time, so they share their memory.
func (c *concatenated) dryRunInputs(w *worker, box Box, passRange interval) {
	first, end := c.touched(passRange)
	start := w.mark()
	var memory int64
	groups := w.dry.startGroups()
	for input := first; input < end; input++ {
		inputMemory := c.dryRunInput(w, input, box, passRange)
		memory = max(memory, inputMemory)
		groups.endInput()
		w.rewind(start)
	}
	groups.end()
	w.bytes(memory)
}

// dryRunInput counts one input's share of the cost of the average tile, and returns the memory that the input needs.
func (c *concatenated) dryRunInput(w *worker, input int, box Box, passRange interval) (memory int64) {
	r := w.dry
	tile := box.along(c.axis)
	inputRange := c.rangeIn(input, passRange)
	sample := sampleTile(tile, inputRange)
	before := *r
	used := w.used
	_, _ = c.readInput(w, input, box, sample) // a dry run cannot fail

	// It takes samplesInInput reads like that one to cover the input, and their cost is spread over all the tiles.
	samplesInInput := float64(inputRange.length()) / float64(sample.length())
	weight := samplesInInput * float64(tile.length()) / float64(passRange.length())
	r.extraCost = before.extraCost + weight*(r.extraCost-before.extraCost)
	r.parameterRuns = before.parameterRuns + int64(weight*float64(r.parameterRuns-before.parameterRuns))

	// The edge between two tiles may fall anywhere in this input. Both tiles then read some of the same bytes if the edge
	// cuts a block, or if each reads through short gaps that hold the other's elements. A sample that is the whole input
	// has no such edge, so it cannot show those gaps, and they must be assumed.
	edgeMayCutInput := tile.length() < passRange.length() && inputRange.length() > 1
	readsBlocks := r.blockReads > before.blockReads
	sampleIsWholeInput := sample == inputRange
	mayReread := edgeMayCutInput && (readsBlocks || sampleIsWholeInput)
	for i := len(before.sources); i < len(r.sources); i++ {
		r.sources[i].weight *= weight
		r.sources[i].reread = r.sources[i].reread || mayReread
	}
	return w.used - used
}

// sampleTile gives the interval that stands for all the tiles of one input: the first tile that lies wholly inside
// the input, or else as much of the input as a tile holds.
func sampleTile(firstTile, inputRange interval) interval {
	step := firstTile.length()
	length := min(step, inputRange.length())
	toNextEdge := ((firstTile.start-inputRange.start)%step + step) % step
	start := min(inputRange.start+toNextEdge, inputRange.end-length)
	return interval{start, start + length}
}

// recordRange notes that the pass reads an interval of c. A graph may read c in several places.
func (r *dryRun) recordRange(c *concatenated, read interval) {
	if r.concatenations == nil {
		r.concatenations = map[*concatenated]interval{}
	}
	r.concatenations[c] = r.withRecordedRange(c, read)
}

// withRecordedRange extends an interval of c to include all that recordRange has noted.
func (r *dryRun) withRecordedRange(c *concatenated, read interval) interval {
	recorded, ok := r.concatenations[c]
	if !ok {
		return read
	}
	return interval{min(recorded.start, read.start), max(recorded.end, read.end)}
}

// spillGroup is one spillable node from each input of a concatenation or a mean. The tile planner spills all of them or
// none: a tile may fit only once all are spilled, and weighing each alone would take quadratic time.
type spillGroup struct {
	members []spillable
	has     map[spillable]bool
}

// grouping gathers the spill candidates of a node's inputs into groups. It does nothing outside a dry run.
type grouping struct {
	dry    *dryRun
	listed int // how many candidates there were before the first input
	groups []*spillGroup
}

func (r *dryRun) startGroups() grouping {
	if r == nil {
		return grouping{}
	}
	return grouping{dry: r, listed: len(r.spillCandidates)}
}

// endInput moves the latest input's first candidate to the first group, its second to the second group, and so on.
func (g *grouping) endInput() {
	if g.dry == nil {
		return
	}
	for i, s := range g.dry.spillCandidates[g.listed:] {
		if i == len(g.groups) {
			g.groups = append(g.groups, &spillGroup{has: map[spillable]bool{}})
		}
		g.groups[i].add(s)
	}
	g.dry.spillCandidates = g.dry.spillCandidates[:g.listed]
}

// end lists the groups as candidates.
func (g *grouping) end() {
	for _, group := range g.groups {
		g.dry.spillCandidates = append(g.dry.spillCandidates, group)
	}
}

func (g *spillGroup) add(s spillable) {
	if nested, ok := s.(*spillGroup); ok {
		for _, member := range nested.members {
			g.add(member)
		}
	} else if !g.has[s] {
		g.has[s] = true
		g.members = append(g.members, s)
	}
}

func (g *spillGroup) spillCost() (cost float64) {
	for _, member := range g.members {
		cost += member.spillCost()
	}
	return cost
}

func (g *spillGroup) spill(ctx context.Context, session *Session) error {
	for _, member := range g.members {
		if err := member.spill(ctx, session); err != nil {
			return err
		}
	}
	return nil
}

// declineSpill tells every member. The decision is permanent only if it is so for all of them.
func (g *spillGroup) declineSpill() bool {
	permanent := true
	for _, member := range g.members {
		if !member.declineSpill() {
			permanent = false
		}
	}
	return permanent
}
