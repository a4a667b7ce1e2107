package arrow

import (
	"bufio"
	"encoding/binary"

	"github.com/tproc/tproc/internal/integers"
)

// This file gathers lists and strings, and their views.

func (g *gatherer) fixedSizeLists(b *body, f *field, list spans, length int64) {
	g.gather(b, f.children[0], func(o order, visit func(span)) {
		list(o, func(s span) {
			s = o.arrange(s)
			if s.step == 1 && s.count > 0 {
				visit(g.groups(&s.children[0], s.start, s.count, length))
				return
			}
			for i := int64(0); i < s.count && g.err == nil; i++ {
				visit(g.groups(&s.children[0], s.index(i), 1, length))
			}
		})
	})
}

// itemRanges visits the ranges of the items, or bytes, that the listed lists or strings hold.
// Consecutive ones give a single range.
func (g *gatherer) itemRanges(list spans, o order, width int64, visit func(a *array, r itemRange)) {
	list(o, func(s span) {
		s = o.arrange(s)
		switch {
		case s.count == 0 || g.err != nil:
		case s.step == 1:
			offsets := &s.buffers[offsetsBuffer]
			r := itemRange{g.int(offsets, s.start, width), g.int(offsets, s.start+s.count, width)}
			if !r.valid() {
				g.setErr(s.batch.backwardOffsetsError())
				return
			}
			visit(s.array, r)
		default:
			g.eachRanges(s, width, func(ranges []itemRange) {
				for _, r := range ranges {
					visit(s.array, r)
				}
			})
		}
	})
}

// offsets adds the offsets of a list or string array, renumbered from 0.
func (g *gatherer) offsets(b *body, list spans, count, width int64) {
	g.addBuffer(b, (count+1)*width, func(w *bufio.Writer) {
		offset := int64(0)
		g.putInt(w, 0, width)
		list(inOrder, func(s span) {
			g.eachRanges(s, width, func(ranges []itemRange) {
				ends := g.blocks.picked[:]
				for i, r := range ranges {
					offset += r.end - r.start
					binary.LittleEndian.PutUint64(ends[int64(i)*width:], uint64(offset)) // the next one overwrites any excess
				}
				g.write(w, ends[:int64(len(ranges))*width])
			})
		})
	})
}

func (g *gatherer) lists(b *body, f *field, list spans, count int64) {
	width := offsetWidth(f.storage)
	g.offsets(b, list, count, width)
	g.items(b, f, func(o order, visit func(span)) {
		g.itemRanges(list, o, width, func(a *array, r itemRange) { visit(g.slice(&a.children[0], r.start, r.end)) })
	})
}

// items adds the items of lists or list views, and checks that the offsets can count them.
func (g *gatherer) items(b *body, f *field, items spans) {
	node := len(b.nodes)
	g.gather(b, f.children[0], items)
	if g.err == nil {
		g.err = checkFits(b.nodes[node], offsetWidth(f.storage))
	}
}

func (g *gatherer) binary(b *body, list spans, count, width int64) {
	size := int64(0)
	g.itemRanges(list, anyOrder, width, func(a *array, r itemRange) {
		if g.require(&a.buffers[dataBuffer], r.end, 1) {
			size = g.sum(size, r.end-r.start)
		}
	})
	g.setErr(checkFits(size, width))
	g.offsets(b, list, count, width)
	g.addBuffer(b, size, func(w *bufio.Writer) {
		g.itemRanges(list, inOrder, width, func(a *array, r itemRange) { g.copy(w, &a.buffers[dataBuffer], r.start, r.end-r.start) })
	})
}

// listViews writes the lists one after another, wherever they lay in the input.
func (g *gatherer) listViews(b *body, f *field, list spans, count int64) {
	width := offsetWidth(f.storage)
	items := func(_ order, visit func(span)) {
		g.eachElement(list, func(a *array, i int64) {
			start := g.int(&a.buffers[offsetsBuffer], i, width)
			size := g.int(&a.buffers[sizesBuffer], i, width)
			if size == 0 || g.isNull(a, i) {
				start, size = 0, 0
			}
			visit(g.slice(&a.children[0], start, start+size))
		})
	}
	g.addBuffer(b, count*width, func(w *bufio.Writer) {
		offset := int64(0)
		items(inOrder, func(s span) {
			g.putInt(w, offset, width)
			offset += s.count
		})
	})
	g.addBuffer(b, count*width, func(w *bufio.Writer) {
		items(inOrder, func(s span) { g.putInt(w, s.count, width) })
	})
	g.items(b, f, items)
}

// binaryViews moves the values that are too long to be stored in their views into one data buffer.
func (g *gatherer) binaryViews(b *body, list spans, count int64) {
	lengthOf := func(a *array, i int64) int64 {
		length := g.int(&a.buffers[viewsBuffer], 4*i, 4)
		if g.isNull(a, i) {
			return 0
		}
		return length
	}
	eachLong := func(visit func(data *buffer, offset, length int64)) {
		g.eachElement(list, func(a *array, i int64) {
			if length := lengthOf(a, i); length < 0 || length > inlineBytes {
				visit(g.viewed(a, i)) // which refuses a negative length
			}
		})
	}
	size := int64(0)
	eachLong(func(_ *buffer, _, length int64) {
		size += length
		g.setErr(checkFits(size, 4))
	})
	b.variadicCounts = append(b.variadicCounts, 1)
	g.addBuffer(b, count*viewBytes, func(w *bufio.Writer) {
		offset := int64(0)
		var view [viewBytes]byte
		g.eachElement(list, func(a *array, i int64) {
			length := max(0, lengthOf(a, i))
			clear(view[:])
			g.read(&a.buffers[viewsBuffer], view[4:4+min(length, inlineBytes)], viewBytes*i+4)
			integers.Append(view[:0], length, 4)
			if length > inlineBytes {
				integers.Append(view[:8], offset<<32, 8) // data buffer 0, and the offset in it
				offset += length
			}
			g.write(w, view[:])
		})
	})
	g.addBuffer(b, size, func(w *bufio.Writer) {
		eachLong(func(data *buffer, offset, length int64) { g.copy(w, data, offset, length) })
	})
}
