package engine

import (
	"slices"
	"sort"

	"github.com/tproc/tproc/tensor"
)

// This file finds where the chunks of a pass's input lie in the pass's own box. It asks dry runs, and so needs to know
// nothing of the nodes in between.

// mostDecodings is how often a chunk may be decoded, on average, before the run's cache serves a pass better. More than
// once happens if no grid fits the chunks, as in a join of arrays that end in the middle of one.
const mostDecodings = 4

// chunkUse is how many chunks of an array a box touches.
type chunkUse struct {
	array *chunked
	count int64
}

func (r *dryRun) chunkTotals() (count, bytes int64) {
	for _, use := range r.chunks {
		count += use.count
		bytes += use.count * use.array.reader.ChunkBytes()
	}
	return count, bytes
}

func (t *tiler) chunksIn(box Box) (count, bytes int64) {
	return t.dryRunOfBox(&dryRun{forLoad: true}, box, false).chunkTotals()
}

// inputGrid cuts the pass's box where its input's chunks end, and says how a worker holds those of one such box.
// It reports false if no grid serves.
func (t *tiler) inputGrid(whole *dryRun) (input grid, held holding, ok bool) {
	if len(whole.chunks) == 0 || t.pass.inPieces {
		return input, held, false
	}
	rank := len(t.pass.box.Shape)
	input = grid{box: t.pass.box, chunk: make(tensor.Shape, rank), missing: make(tensor.Shape, rank)}
	for axis := range rank {
		input.chunk[axis], input.missing[axis] = t.chunkAlong(axis)
	}

	const samples = 7
	decoded := 0.0
	for sample := range int64(samples) {
		count, bytes := t.chunksIn(input.diagonal(sample, samples))
		held.slots = max(held.slots, int(count))
		decoded += float64(bytes) * float64(input.len()) / samples
	}
	if _, needed := whole.chunkTotals(); held.slots == 0 || decoded > mostDecodings*float64(needed) {
		return input, held, false
	}
	if len(whole.chunks) > 1 {
		held.slots++ // for a box that meets two inputs of a concatenation
	}
	held.arrays = map[*chunked]bool{}
	for _, use := range whole.chunks {
		held.arrays[use.array] = true
		held.slotBytes = max(held.slotBytes, roundUpToCacheLine(use.array.reader.ChunkBytes()))
		held.remote = held.remote || use.array.remote
	}
	const leastWorkers = 4 // fewer would lose more time than scratch space does
	held.inScratch = held.memory() > t.engine.slabs.size*3/4/int64(min(t.engine.Threads(), leastWorkers))
	return input, held, true
}

// chunkAlong lengthens a line of elements along an axis, and sees at which lengths it needs more chunks.
func (t *tiler) chunkAlong(axis int) (extent, missing int64) {
	length := t.pass.box.Shape[axis]
	line := Box{t.pass.box.Start, slices.Repeat(tensor.Shape{1}, len(t.pass.box.Shape))}
	countUpTo := func(last int64) int64 {
		line.Shape[axis] = last + 1
		count, _ := t.chunksIn(line)
		return count
	}
	endOfChunkAt := func(index int64) int64 {
		count := countUpTo(index)
		return index + int64(sort.Search(int(length-index), func(i int) bool { return countUpTo(index+int64(i)) > count }))
	}
	first := endOfChunkAt(0)
	if first == length {
		return length, 0
	}
	// After a slice whose step does not divide the chunks, the edges repeat only every few chunks.
	repeats := func(period int64) bool {
		last := (length - 1 - first) / period
		return !slices.ContainsFunc([]int64{2, 3, last - 1, last}, func(periods int64) bool {
			edge := first + periods*period
			return first < edge && edge < length && countUpTo(edge) == countUpTo(edge-1)
		})
	}
	const mostChunks = 8
	end := endOfChunkAt(first)
	extent = end - first
	for range mostChunks {
		if end == length || end-first >= first && repeats(end-first) {
			extent = end - first
			break
		}
		end = endOfChunkAt(end)
	}
	extent = max(extent, first)
	return extent, extent - first
}

// diagonal gives one of some chunks that lie evenly between the first and the last.
func (g grid) diagonal(sample, samples int64) Box {
	w := &worker{}
	counts := g.extended(w).Shape.Grid(g.chunk)
	position := make(tensor.Shape, len(counts))
	for axis, count := range counts {
		position[axis] = (count - 1) * sample / (samples - 1)
	}
	return g.at(w, offsetOf(position, counts))
}

// alignedWith gives the smallest box, of whole cells of a shape, whose edges cut none of the grid's chunks.
func (g grid) alignedWith(cell tensor.Shape) tensor.Shape {
	aligned := g.box.Shape.Clone()
	for axis, extent := range g.chunk {
		if g.missing != nil && g.missing[axis] != 0 {
			continue
		}
		divisor := extent
		for rest := cell[axis]; rest != 0; {
			divisor, rest = rest, divisor%rest
		}
		if cells := extent / divisor; cells <= aligned[axis]/cell[axis] {
			aligned[axis] = cells * cell[axis]
		}
	}
	return aligned
}
