package engine

import (
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// worker is the memory in which one goroutine takes a tile through a whole graph. Buffers are cut from arena, and shapes
// from integers. The next tile reuses both, so a tile allocates nothing.
type worker struct {
	arena        []byte
	release      func() // frees the arena
	used         int64  // bytes of the arena
	integers     []int64
	integersUsed int
	memos        []memo
	// offered, if set, is where the tile's result is wanted. It is handed out in place of the buffer that would start at
	// offeredAt in the arena, which saves copying the result.
	offered   []byte
	offeredAt int64
	outbox    outbox
	window    window
	load      *load // the tile's input, if it was read ahead
	// These serve a pass that has a chunkTiling.
	held       heldChunks
	viewsChunk bool // the tile holds a view of a slot
	slab       []byte
	writer     format.ChunkWriter
	// Pipes and decompressors must be read in order, so the tiles that read them take turns. endTurn is set while this
	// tile has the turn, and lets the next tile start.
	endTurn   func()
	turnReads int // how many such sources the tile has yet to read
	// Bytes moved since the last call of Engine.count.
	bytesRead, bytesWritten int64
	// counting is set while the tile is computed to be written; see Blockwise.Counting.
	counting bool
	// dry is set on a worker that only works out what a tile would cost.
	dry *dryRun
}

// memo is a result that the same tile may ask for again.
type memo struct {
	of   Array
	box  Box
	view tensor.View
}

// stagger keeps buffers of equal size from starting in the same cache sets.
const stagger = 5 * cacheLine

func roundUpToCacheLine(bytes int64) int64 { return (bytes + cacheLine - 1) &^ (cacheLine - 1) }

// reset starts a tile.
func (w *worker) reset() {
	w.rewind(mark{used: int64(cap(w.outbox.bytes))})
	w.offered = nil // a memory fault may have left this set
	w.counting = false
	w.load = nil
}

// mark is how much of a worker's memory is in use.
type mark struct {
	used                int64
	integersUsed, memos int
	viewed, viewsChunk  bool
}

func (w *worker) mark() mark {
	return mark{w.used, w.integersUsed, len(w.memos), w.window.viewed, w.viewsChunk}
}

// rewind frees what was taken since a mark. If w.integers has been reallocated meanwhile, older slices stay valid in the
// old array.
func (w *worker) rewind(to mark) {
	w.used = to.used
	w.integersUsed = min(w.integersUsed, to.integersUsed)
	w.memos = w.memos[:to.memos]
	w.window.viewed = to.viewed
	w.viewsChunk = to.viewsChunk
}

func (w *worker) isDry() bool { return w.dry != nil }

// bytes gives a buffer that is not zeroed, or nil in a dry run.
func (w *worker) bytes(n int64) []byte {
	start := w.used
	w.used += roundUpToCacheLine(n) + stagger
	if w.isDry() {
		w.dry.lastBuffer = start
		return nil
	}
	if start == w.offeredAt && n == int64(len(w.offered)) {
		return w.offered
	}
	if start+n > int64(len(w.arena)) {
		// The dry run was of one tile, and another may need a little more.
		return make([]byte, n)
	}
	return w.arena[start : start+n : start+n]
}

// countTemporaries runs count, which in a dry run takes buffers that a node needs only while it fills its result.
// They add to the tile's memory, but the result stays the dry run's lastBuffer.
func (w *worker) countTemporaries(count func()) {
	resultAt := w.dry.lastBuffer
	count()
	w.dry.lastBuffer = resultAt
}

// withTemporaries runs fill, and then frees the buffers that it took, so that later nodes of the tile can reuse them. The
// node's result, which it must have taken before, stays the dry run's lastBuffer.
func (w *worker) withTemporaries(fill func()) {
	start := w.mark()
	if w.isDry() {
		w.countTemporaries(fill)
		w.dry.memory = max(w.dry.memory, w.used)
	} else {
		fill()
	}
	w.rewind(start)
}

// ints gives n zeros.
func (w *worker) ints(n int) []int64 {
	if w.integersUsed+n > len(w.integers) {
		w.integers = make([]int64, 2*(len(w.integers)+n)+32)
		w.integersUsed = 0
	}
	ints := w.integers[w.integersUsed : w.integersUsed+n : w.integersUsed+n]
	w.integersUsed += n
	clear(ints)
	return ints
}

func (w *worker) box(rank int) Box { return Box{w.ints(rank), w.ints(rank)} }

func (w *worker) copyOf(ints []int64) []int64 { return append(w.ints(len(ints))[:0], ints...) }

// intersection gives the elements that two overlapping boxes share.
func (w *worker) intersection(a, b Box) Box {
	shared := w.box(len(a.Shape))
	for axis := range shared.Start {
		shared.Start[axis] = max(a.Start[axis], b.Start[axis])
		shared.Shape[axis] = min(a.along(axis).end, b.along(axis).end) - shared.Start[axis]
	}
	return shared
}

// viewOf lays a shape over data in C order.
func (w *worker) viewOf(data []byte, shape tensor.Shape, size int) tensor.View {
	return tensor.View{Data: data, Shape: shape, Strides: w.stridesOf(shape, size), Size: size}
}

// stridesOf gives the strides of a shape in C order, for elements of size bytes.
func (w *worker) stridesOf(shape tensor.Shape, size int) []int64 {
	strides := w.ints(len(shape))
	shape.PutStrides(strides, size)
	return strides
}

func (w *worker) newView(shape tensor.Shape, size int) tensor.View {
	return w.viewOf(w.bytes(shape.Count()*int64(size)), shape, size)
}

// dense gives the view in C order. It copies only a view that is not in C order already.
func (w *worker) dense(view tensor.View) tensor.View {
	if view.IsDense() {
		return view
	}
	return w.copied(view)
}

func (w *worker) copied(view tensor.View) tensor.View {
	w.preload(view)
	dense := w.newView(view.Shape, view.Size)
	if !w.isDry() {
		layout.Copy(dense, view)
	}
	return dense
}

// recall finds a box in what this tile has remembered of an array.
func (w *worker) recall(of Array, box Box) (tensor.View, bool) {
	for i := range w.memos {
		if m := &w.memos[i]; m.of == of && m.box.contains(box) {
			return m.box.within(m.view, box), true
		}
	}
	return tensor.View{}, false
}

func (w *worker) remember(of Array, box Box, view tensor.View) {
	w.memos = append(w.memos, memo{of, box, view})
}

// releaseTurn lets the next tile start reading, if this tile still has the turn; see worker.endTurn.
func (w *worker) releaseTurn() {
	if w.endTurn != nil {
		w.endTurn()
		w.endTurn = nil
	}
}

// cover gives the blocks that hold the elements [start, start+count) along an axis of the given extent. A worst-case dry
// run gets as many blocks as any tile of that length could need.
func (w *worker) cover(start, count, block, extent int64) (first, blocks int64) {
	first = start / block
	blocks = tensor.CeilDiv(start+count, block) - first
	if !w.isDry() {
		return first, blocks
	}
	if block > 1 {
		w.dry.blockReads++
	}
	if count != extent && (start%block != 0 || count%block != 0) {
		w.dry.widened = true
		if w.dry.worstCase && (start%count != 0 || block%count != 0) {
			// Another tile of this size may straddle one more edge.
			blocksInAxis := tensor.CeilDiv(extent, block)
			blocks = min(blocksInAxis, tensor.CeilDiv(count, block)+1)
			first = min(first, blocksInAxis-blocks)
		}
	}
	return first, blocks
}

// eachOffset visits offset + Σ i[a]*strides[a] for every index i within extents, in C order.
func (w *worker) eachOffset(offset int64, extents, strides []int64, visit func(offset int64) error) error {
	index := w.ints(len(extents))
	for {
		if err := visit(offset); err != nil {
			return err
		}
		axis := len(extents) - 1
		for ; axis >= 0 && index[axis] == extents[axis]-1; axis-- {
			offset -= index[axis] * strides[axis]
			index[axis] = 0
		}
		if axis < 0 {
			return nil
		}
		index[axis]++
		offset += strides[axis]
	}
}
