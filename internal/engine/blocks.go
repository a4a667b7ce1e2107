package engine

import (
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Float is a type that kernels compute in.
type Float interface{ float32 | float64 }

func floatType[T Float]() tensor.Type {
	if len(tensor.AsBytes([]T{0})) == 4 {
		return tensor.Float32
	}
	return tensor.Float64
}

const (
	// stripValues is how many values are widened at a time, to stay in the first-level cache.
	stripValues = 4096
	// vectorValues is the kernels' step; what is left over they do one by one.
	vectorValues = 32
	// Rows shorter than shortRow are run several at a time.
	shortRow = 512
	// From sharedRows rows with the same parameters on, it pays to treat each column alike.
	sharedRows = 4
)

// blockAxis says how blocks cut one axis of a tile.
type blockAxis struct {
	extent, block int64
	phase         int64 // how far into its block the first element is
	blocks        int64
}

// blockWalk pairs the values of a dense tile with their blocks, a band of rows at a time.
type blockWalk[T Float] struct {
	axes   [tensor.MaxRank + 2]blockAxis // innermost first, merged where they can be; the first is a row
	rank   int
	values []byte
	size   int
	widen  *kernels.Cast // nil if the values are of type T
	strip  []T
	spare  [2][]T // for parameters or ranges, one a value
	once   bool   // the kernel must get no value twice
}

// band is rows that follow one another. The blocks of each are step further on than those of the last.
type band struct{ at, rows, block, step int }

// start readies a walk over values, which hold a box turned to an orientation.
func (b *blockWalk[T]) start(w *worker, values tensor.View, widen *kernels.Cast, o orientation, box Box, block tensor.Shape) {
	width := int64(floatType[T]().Size())
	length := min(stripValues, box.Shape.Count())
	b.strip = tensor.As[T](w.bytes(length * width))
	b.spare = [2][]T{tensor.As[T](w.bytes(length * width)), tensor.As[T](w.bytes(length * width))}
	if w.isDry() {
		return
	}
	b.values, b.size, b.widen = values.Bytes(), values.Size, widen
	b.axes[0], b.rank = blockAxis{1, 1, 0, 1}, 1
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
		b.axes[1], b.rank = blockAxis{1, 1, 0, 1}, 2
	}
}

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

// eachBand stops when visit gives a position, and returns that or -1.
func (b *blockWalk[T]) eachBand(visit func(band) int) int {
	blocks := 1
	for _, axis := range b.axes[:b.rank] {
		blocks *= int(axis.blocks)
	}
	return b.along(b.rank-1, 0, len(b.values)/b.size, 0, blocks, visit)
}

func (b *blockWalk[T]) along(level, at, values, block, blocks int, visit func(band) int) int {
	axis := b.axes[level]
	values, blocks = values/int(axis.extent), blocks/int(axis.blocks)
	if level == 1 && axis.block == 1 {
		return visit(band{at, int(axis.extent), block, blocks})
	}
	bad := -1
	for i := int64(0); i < axis.extent && bad < 0; {
		at, block := at+int(i)*values, block+int((axis.phase+i)/axis.block)*blocks
		if level == 1 {
			rows := min(axis.block-(axis.phase+i)%axis.block, axis.extent-i)
			bad, i = visit(band{at, int(rows), block, 0}), i+rows
		} else {
			bad, i = b.along(level-1, at, values, block, blocks, visit), i+1
		}
	}
	return bad
}

// eachPiece cuts the columns from from to to of a row into pieces of at most most values, that are
// a part of one block, or start a block. It stops when visit gives a position, and returns that or -1.
func (b *blockWalk[T]) eachPiece(from, to, most int, visit func(column, n, block, group int) int) int {
	length, phase := int(b.axes[0].block), int(b.axes[0].phase)
	whole := most / length * length
	if even := length * vectorValues; most >= even {
		whole = most / even * even
	}
	for from < to {
		block, into := (phase+from)/length, (phase+from)%length
		n := min(whole, to-from)
		if into != 0 || n == 0 {
			n = min(length-into, most, to-from)
		}
		if bad := visit(from, n, block, min(length, n)); bad >= 0 {
			return bad
		}
		from += n
	}
	return -1
}

// widened gives n values from a position, as T.
func (b *blockWalk[T]) widened(at, n int) []T {
	if b.widen == nil {
		return tensor.As[T](b.values[at*b.size : (at+n)*b.size])
	}
	// Widening a few more is quicker than a ragged end.
	padded := min((n+vectorValues-1)&^(vectorValues-1), len(b.strip), len(b.values)/b.size-at)
	b.widen.Apply(tensor.AsBytes(b.strip[:padded]), b.values[at*b.size:(at+padded)*b.size])
	return b.strip[:n]
}

// rowsAtOnce is how many rows of a length make a strip, if possible of whole vectors.
func (b *blockWalk[T]) rowsAtOnce(length, rows int) int {
	most := max(1, min(rows, len(b.strip)/2/length))
	if most > vectorValues {
		most &^= vectorValues - 1
	}
	return most
}

func part[T Float](parameters []T, from, count int) []T {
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
