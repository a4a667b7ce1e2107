package engine

import (
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// worker is the memory in which one goroutine takes a tile through a whole graph. Buffers and shapes are cut from arenas
// that the next tile reuses, so a tile allocates nothing.
type worker struct {
	arena    []byte
	release  func() // the arena
	used     int64
	integers []int64
	counted  int
	memos    []memo
	// offered is used in place of the buffer that would start at offeredAt, so that a result is computed where it is
	// wanted.
	offered   []byte
	offeredAt int64
	outbox    outbox
	window    window
	// endTurn, if set, lets the next tile start. Tiles take turns because forward-only sources must be read in order.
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
const stagger = 5 * 64

// reset starts a tile.
func (w *worker) reset() {
	w.rewind(mark{used: int64(cap(w.outbox.bytes))})
	w.offered = nil // a memory fault may have left this set
	w.counting = false
}

// mark is how much of a worker's memory is in use.
type mark struct {
	used           int64
	counted, memos int
	viewed         bool
}

func (w *worker) mark() mark { return mark{w.used, w.counted, len(w.memos), w.window.viewed} }

// rewind frees what was taken since a mark. If w.integers has been reallocated meanwhile, older slices stay valid in the
// old array.
func (w *worker) rewind(to mark) {
	w.used = to.used
	w.counted = min(w.counted, to.counted)
	w.memos = w.memos[:to.memos]
	w.window.viewed = to.viewed
}

func (w *worker) isDry() bool { return w.dry != nil }

// bytes gives a buffer that is not zeroed, or nil in a dry run.
func (w *worker) bytes(n int64) []byte {
	start := w.used
	w.used += (n+63)&^63 + stagger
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

// ints gives n zeros.
func (w *worker) ints(n int) []int64 {
	if w.counted+n > len(w.integers) {
		w.integers = make([]int64, 2*(len(w.integers)+n)+32)
		w.counted = 0
	}
	ints := w.integers[w.counted : w.counted+n : w.counted+n]
	w.counted += n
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
	strides := w.ints(len(shape))
	shape.PutStrides(strides, size)
	return tensor.View{Data: data, Shape: shape, Strides: strides, Size: size}
}

func (w *worker) newView(shape tensor.Shape, size int) tensor.View {
	return w.viewOf(w.bytes(shape.Count()*int64(size)), shape, size)
}

// dense gives the view in C order, copying only if it is not.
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

// passTurn lets the next tile start, if this one still has the turn.
func (w *worker) passTurn() {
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
			all := tensor.CeilDiv(extent, block)
			blocks = min(all, tensor.CeilDiv(count, block)+1)
			first = min(first, all-blocks)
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
