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
	// Rows shorter than shortRow that share their parameters are run together.
	shortRow = 256
)

// blockAxis says how blocks cut one axis of a tile.
type blockAxis struct {
	extent, block int64
	phase         int64 // how far into its block the first element is
	blocks        int64
}

// blockWalk pairs the values of a dense tile with the parameters of their blocks, a strip at a time.
type blockWalk[T Float] struct {
	axes   [tensor.MaxRank + 2]blockAxis // innermost first, merged where they can be
	rank   int
	values []byte
	size   int
	widen  *kernels.Cast // nil if the values are of type T
	strip  []T
	spread [2][]T // the parameters of short rows, one a value
	// gather, if set, folds spread parameters that the visitor changed back into their block's.
	gather func(first, second *T, spreadFirst, spreadSecond T)
}

// stripVisitor gets the values from position at, of which value i belongs to first[i/group] and second[i/group].
// It returns the index of a value that it refuses, or -1.
type stripVisitor[T Float] func(at int, x, first, second []T, group int) (bad int)

// start readies a walk over values, which hold a box turned to an orientation.
func (b *blockWalk[T]) start(w *worker, values tensor.View, widen *kernels.Cast, o orientation, box Box, block tensor.Shape) {
	width := int64(floatType[T]().Size())
	length := min(stripValues, box.Shape.Count())
	b.strip = tensor.As[T](w.bytes(length * width))
	b.spread = [2][]T{tensor.As[T](w.bytes(length * width)), tensor.As[T](w.bytes(length * width))}
	if w.rehearsing() {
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

// run visits every value, and returns the position of the first that is refused, or -1. Second may be nil.
func (b *blockWalk[T]) run(first, second []T, visit stripVisitor[T]) int {
	return b.along(b.rank-1, 0, len(b.values)/b.size, first, second, visit)
}

func (b *blockWalk[T]) along(level, at, count int, first, second []T, visit stripVisitor[T]) int {
	axis := b.axes[level]
	step, blockStep := count/int(axis.extent), len(first)/int(axis.blocks)
	for i := int64(0); i < axis.extent; {
		from := int((axis.phase+i)/axis.block) * blockStep
		first, second := part(first, from, blockStep), part(second, from, blockStep)
		rows := int64(1)
		var bad int
		if level == 1 {
			rows = min(axis.block-(axis.phase+i)%axis.block, axis.extent-i)
			bad = b.rows(at+int(i)*step, int(rows), first, second, visit)
		} else {
			bad = b.along(level-1, at+int(i)*step, step, first, second, visit)
		}
		if bad >= 0 {
			return bad
		}
		i += rows
	}
	return -1
}

// rows visits rows that all have the same parameters.
func (b *blockWalk[T]) rows(at, rows int, first, second []T, visit stripVisitor[T]) int {
	row := b.axes[0]
	length, block, phase := int(row.extent), int(row.block), int(row.phase)
	if length < shortRow && rows >= 4*length {
		return b.shortRows(at, rows, first, second, visit)
	}
	for ; rows > 0; rows, at = rows-1, at+length {
		for done := 0; done < length; {
			from, into := (phase+done)/block, (phase+done)%block
			n := min(stripValues/block*block, length-done)
			if into != 0 || n == 0 {
				n = min(block-into, stripValues, length-done)
			}
			blocks := (n + block - 1) / block
			if bad := b.visit(at+done, n, part(first, from, blocks), part(second, from, blocks), min(block, n), visit); bad >= 0 {
				return bad
			}
			done += n
		}
	}
	return -1
}

func (b *blockWalk[T]) shortRows(at, rows int, first, second []T, visit stripVisitor[T]) int {
	row := b.axes[0]
	length := int(row.extent)
	span := min(max(1, rows/32)*length, len(b.strip)/4/length*length)
	span = max(span, length)
	blockOf := func(i int) int { return (int(row.phase) + i%length) / int(row.block) }
	var spread [2][]T
	for which, parameters := range [2][]T{first, second} {
		if parameters == nil {
			continue
		}
		spread[which] = b.spread[which][:span]
		for i := range length {
			spread[which][i] = parameters[blockOf(i)]
		}
		for filled := length; filled < span; filled *= 2 {
			copy(spread[which][filled:], spread[which][:filled])
		}
	}
	for end := at + rows*length; at < end; at += span {
		n := min(span, end-at)
		if bad := b.visit(at, n, spread[0][:n], part(spread[1], 0, n), 1, visit); bad >= 0 {
			return bad
		}
	}
	if b.gather != nil {
		for i := range span {
			b.gather(&first[blockOf(i)], &second[blockOf(i)], spread[0][i], spread[1][i])
		}
	}
	return -1
}

func (b *blockWalk[T]) visit(at, n int, first, second []T, group int, visit stripVisitor[T]) int {
	values := b.values[at*b.size : (at+n)*b.size]
	x := tensor.As[T](values)
	if b.widen != nil {
		x = b.strip[:n]
		b.widen.Apply(tensor.AsBytes(x), values)
	}
	if bad := visit(at, x, first, second, group); bad >= 0 {
		return at + bad
	}
	return -1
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
