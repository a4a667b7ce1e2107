package engine

import (
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Float is a type that block kernels compute in.
type Float interface{ float32 | float64 }

func floatType[T Float]() tensor.Type {
	if len(tensor.AsBytes([]T{0})) == 4 {
		return tensor.Float32
	}
	return tensor.Float64
}

const (
	// stripValues is how many values are converted to float at a time. So few stay in the first-level cache.
	stripValues = 4096
	// storedValues is how many values a kernel gets at a time if they need no converting. Fewer calls are faster.
	storedValues = 64 << 10
	// vectorValues is how many values the SIMD kernels take in one step. They do the remainder one by one.
	vectorValues = 32
	// Rows shorter than shortRow are given to a kernel several at a time.
	shortRow = 512
	// When at least sharedRows rows have the same parameters, it pays to expand those to one for each column.
	sharedRows = 4
)

// blockAxis says how blocks cut one axis of a tile.
type blockAxis struct {
	extent, block int64
	phase         int64 // how far into its block the first element is
	blocks        int64
}

// blockWalk pairs the values of a dense tile with their blocks, a band of rows at a time. A block is a box of values that
// share their parameters, such as a quantization scale. The tile's edges may cut blocks.
type blockWalk[T Float] struct {
	axes    [tensor.MaxRank + 2]blockAxis // innermost first, merged where they can be; the first is a row
	rank    int
	values  []byte
	size    int
	widen   *kernels.Cast // nil if the values are of type T
	strip   []T
	spare   [2][]T // room for parameters or ranges that are expanded to one for each value
	longest int    // how many values of a row a kernel may get at once
	once    bool   // the kernel must not see any value twice
}

// band is consecutive rows of a tile. The first starts at value number at, in block number block. Each later row's blocks
// come step after the blocks of the row before, so a step of 0 means that all the rows share their blocks.
type band struct{ at, rows, block, step int }

// start prepares a walk over values, which hold a box whose axes are in the order of the orientation o.
func (b *blockWalk[T]) start(w *worker, values tensor.View, widen *kernels.Cast, o orientation, box Box, block tensor.Shape) {
	width := int64(floatType[T]().Size())
	length := min(stripValues, box.Shape.Count())
	b.strip = tensor.As[T](w.bytes(length * width))
	b.spare = [2][]T{tensor.As[T](w.bytes(length * width)), tensor.As[T](w.bytes(length * width))}
	if w.isDry() {
		return
	}
	b.values = values.Bytes()
	b.size = values.Size
	b.widen = widen
	b.longest = len(b.strip)
	b.axes[0] = blockAxis{extent: 1, block: 1, blocks: 1}
	b.rank = 1
	for at := len(o.axes) - 1; at >= 0; at-- {
		axis := o.axes[at]
		next := blockAxis{extent: box.Shape[axis], block: block[axis], phase: box.Start[axis] % block[axis]}
		next.blocks = tensor.CeilDiv(next.phase+next.extent, next.block)
		if next.blocks == 1 {
			next.block, next.phase = next.extent, 0
		} else if o.strides[axis] < 0 {
			next.phase = next.blocks*next.block - next.phase - next.extent
		}
		b.add(next)
	}
	if b.rank == 1 {
		b.axes[1] = blockAxis{extent: 1, block: 1, blocks: 1}
		b.rank = 2
	}
}

// add appends the next outer axis, or merges it into the last one if the blocks allow that. Longer rows mean fewer kernel
// calls.
func (b *blockWalk[T]) add(outer blockAxis) {
	switch inner := &b.axes[b.rank-1]; {
	case outer.extent == 1:
	case inner.blocks == 1:
		*inner = blockAxis{outer.extent * inner.extent, outer.block * inner.extent, outer.phase * inner.extent, outer.blocks}
	case outer.block == 1 && inner.phase == 0 && inner.extent%inner.block == 0:
		inner.extent *= outer.extent
		inner.blocks *= outer.blocks
	default:
		b.axes[b.rank] = outer
		b.rank++
	}
}

// eachBand visits all the bands. If visit returns the position of a refused value, it stops and returns that, and
// otherwise -1.
func (b *blockWalk[T]) eachBand(visit func(band) int) int {
	blocks := 1
	for _, axis := range b.axes[:b.rank] {
		blocks *= int(axis.blocks)
	}
	return b.along(b.rank-1, 0, len(b.values)/b.size, 0, blocks, visit)
}

// along visits the bands in the axes up to level, which hold the given numbers of values and blocks, from position at and
// block on.
func (b *blockWalk[T]) along(level, at, values, block, blocks int, visit func(band) int) int {
	axis := b.axes[level]
	values, blocks = values/int(axis.extent), blocks/int(axis.blocks)
	if level == 1 && axis.block == 1 {
		return visit(band{at, int(axis.extent), block, blocks})
	}
	bad := -1
	for i := int64(0); i < axis.extent && bad < 0; {
		at := at + int(i)*values
		block := block + int((axis.phase+i)/axis.block)*blocks
		if level == 1 {
			rows := min(axis.block-(axis.phase+i)%axis.block, axis.extent-i)
			bad = visit(band{at, int(rows), block, 0})
			i = i + rows
		} else {
			bad = b.along(level-1, at, values, block, blocks, visit)
			i = i + 1
		}
	}
	return bad
}

// eachSegment cuts the columns [from, to) of a row into segments of up to maxValues. A segment either lies inside one
// block or starts at the start of a block, as the kernels require. It stops as eachBand does.
func (b *blockWalk[T]) eachSegment(from, to, maxValues int, visit func(column, n, block, group int) int) int {
	length, phase := int(b.axes[0].block), int(b.axes[0].phase)
	whole := maxValues / length * length
	if even := length * vectorValues; maxValues >= even {
		whole = maxValues / even * even
	}
	for from < to {
		block, into := (phase+from)/length, (phase+from)%length
		n := min(whole, to-from)
		if into != 0 || n == 0 {
			n = min(length-into, maxValues, to-from)
		}
		if bad := visit(from, n, block, min(length, n)); bad >= 0 {
			return bad
		}
		from += n
	}
	return -1
}

// stored gives the bytes of n values from a position.
func (b *blockWalk[T]) stored(at, n int) []byte { return b.values[at*b.size : (at+n)*b.size] }

// widened gives n values from a position, as T.
func (b *blockWalk[T]) widened(at, n int) []T {
	if b.widen == nil {
		return tensor.As[T](b.stored(at, n))
	}
	// Converting a few values too many is faster than a last, incomplete SIMD step.
	padded := min((n+vectorValues-1)&^(vectorValues-1), len(b.strip), len(b.values)/b.size-at)
	b.widen.Apply(tensor.AsBytes(b.strip[:padded]), b.stored(at, padded))
	return b.strip[:n]
}

// rowsAtOnce is how many rows of a length to process in one call. Where it can, it makes them fill whole SIMD steps.
func (b *blockWalk[T]) rowsAtOnce(length, rows int) int {
	together := max(1, min(rows, len(b.strip)/2/length))
	if together > vectorValues {
		together &^= vectorValues - 1
	}
	return together
}

func subslice[T Float](parameters []T, from, count int) []T {
	if parameters == nil {
		return nil
	}
	return parameters[from : from+count]
}

// widener converts from a type to T; it is nil if they are the same.
func widener[T Float](from tensor.Type) *kernels.Cast {
	if from == floatType[T]() {
		return nil
	}
	return converter(from, floatType[T]())
}

// blocksOver gives the box of the blocks that a box of elements touches.
func (w *worker) blocksOver(box Box, block, shape tensor.Shape) Box {
	blocks := w.box(len(block))
	for axis := range block {
		blocks.Start[axis], blocks.Shape[axis] = w.cover(box.Start[axis], box.Shape[axis], block[axis], shape[axis])
	}
	return blocks
}
