package arrow

import (
	"bufio"

	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// This file reads the elements of a span many at a time, whatever its step.
// Asking the page cache for each element costs several times more than copying it.

const (
	readBytes      = 4 << 10         // how much of a buffer is read at once
	rangesPerBlock = readBytes/8 - 1 // the last list needs one offset more
)

// blockBuffers is the room in which a block is read, and its elements are picked.
type blockBuffers struct {
	spareRanges  [][]itemRange
	read, picked [readBytes]byte
}

// cut splits s after as many elements as lie within reach consecutive ones of its array. The block has at least one.
func (s span) cut(reach int64) (block, rest span) {
	block = s
	if step := max(s.step, -s.step); (s.count-1)*step >= reach {
		block.count = (reach-1)/step + 1
	}
	return block, span{s.array, s.index(block.count), s.step, s.count - block.count}
}

// bounds gives the range [start, end) of the array in which the elements of s lie. s must not be empty.
func (s span) bounds() (start, end int64) {
	last := s.index(s.count - 1)
	return min(s.start, last), max(s.start, last) + 1
}

// eachBlock cuts a span into blocks that each lie within reach consecutive elements, until an error is recorded.
func (g *gatherer) eachBlock(s span, reach int64, visit func(block span)) {
	for s.count > 0 && g.err == nil {
		var block span
		block, s = s.cut(reach)
		visit(block)
	}
}

// copyValues writes the values of a span, which take width bytes each, as they are stored.
func (g *gatherer) copyValues(w *bufio.Writer, s span, width int64) {
	values := &s.buffers[valuesBuffer]
	if s.step == 1 || width == 0 {
		g.copy(w, values, s.start*width, s.count*width)
		return
	}
	g.eachBlock(s, max(1, readBytes/width), func(block span) {
		if block.count == 1 {
			g.copy(w, values, block.start*width, width)
		} else {
			g.write(w, g.pickValues(block, width))
		}
	})
}

// pickValues gives the values of a block that lies within readBytes. They are valid until the next block is read.
func (g *gatherer) pickValues(block span, width int64) []byte {
	start, end := block.bounds()
	from := tensor.View{
		Data:   g.blocks.read[:(end-start)*width],
		Offset: (block.start - start) * width, Shape: tensor.Shape{block.count}, Strides: []int64{block.step * width}, Size: int(width),
	}
	g.read(&block.buffers[valuesBuffer], from.Data, start*width)
	picked := g.blocks.picked[:block.count*width]
	layout.Copy(tensor.View{Data: picked, Shape: from.Shape, Strides: []int64{width}, Size: from.Size}, from)
	return picked
}

// eachBits visits the bits that a bitmap has for a span, in blocks of one byte for each bit. A nil bitmap is all ones.
func (g *gatherer) eachBits(s span, bitmap *buffer, visit func(bits []byte)) {
	g.eachBlock(s, readBytes, func(block span) {
		bits := g.blocks.picked[:block.count]
		if bitmap == nil {
			for i := range bits {
				bits[i] = 1
			}
			visit(bits)
			return
		}
		start, end := block.bounds()
		packed := g.blocks.read[:(end+7)/8-start/8]
		g.read(bitmap, packed, start/8)
		at := block.start - start&^7
		for i := range bits {
			bits[i] = packed[at>>3] >> (at & 7) & 1
			at += block.step
		}
		visit(bits)
	})
}

// itemRange is the items [start, end) of a list, or the bytes of a string.
type itemRange struct{ start, end int64 }

// eachRanges visits the ranges of the lists or strings in a span, a block at a time.
func (g *gatherer) eachRanges(s span, width int64, visit func(ranges []itemRange)) {
	// visit may read the offsets of nested lists, so each depth needs room of its own.
	room := g.blocks.takeRanges()
	g.eachBlock(s, rangesPerBlock, func(block span) {
		first, end := block.bounds()
		offsets := g.blocks.read[:(end+1-first)*width]
		g.read(&s.buffers[offsetsBuffer], offsets, first*width)
		if s.batch.file.bigEndian {
			kernels.Swap(offsets, offsets, int(width))
		}
		ranges := room[:block.count]
		pick := pickRanges[int32]
		if width == 8 {
			pick = pickRanges[int64]
		}
		if !pick(ranges, offsets, block.start-first, block.step) {
			g.setErr(s.batch.backwardOffsetsError())
			return
		}
		visit(ranges)
	})
	g.blocks.spareRanges = append(g.blocks.spareRanges, room)
}

func (b *blockBuffers) takeRanges() []itemRange {
	last := len(b.spareRanges) - 1
	if last < 0 {
		return make([]itemRange, rangesPerBlock)
	}
	room := b.spareRanges[last]
	b.spareRanges = b.spareRanges[:last]
	return room
}

// pickRanges fills to with the ranges that start at the offsets i, i+step and so on. It reports whether all are valid.
func pickRanges[T int32 | int64](to []itemRange, stored []byte, i, step int64) bool {
	offsets := tensor.As[T](stored)
	for j := range to {
		to[j] = itemRange{int64(offsets[i]), int64(offsets[i+1])}
		if !to[j].valid() {
			return false
		}
		i += step
	}
	return true
}

func (r itemRange) valid() bool { return 0 <= r.start && r.start <= r.end }

func (b *batch) backwardOffsetsError() error { return b.damagedError("has offsets that run backwards") }
