package arrow

import (
	"bufio"
	"math"
)

// This file gathers lists and strings, and their views.

func (g *gatherer) fixedSizeLists(b *body, f *field, list spans, length int64) {
	g.gather(b, f.children[0], func(visit func(span)) {
		list(func(s span) {
			g.eachStretch(s, func(start, n int64) { visit(g.groups(&s.children[0], start, n, length)) })
		})
	})
}

// itemRanges visits the ranges [start, end) of the items, or bytes, that some lists or strings of an array a hold.
type itemRanges func(visit func(a *array, start, end int64))

// itemRange reads the range of the items of n consecutive lists or strings.
func (g *gatherer) itemRange(a *array, first, n, width int64) (start, end int64) {
	offsets := &a.buffers[offsetsBuffer]
	// Both offsets usually lie in one page. A reversed table asks for every row separately, so one lookup matters.
	if data := g.view(offsets, first*width, (n+1)*width); int64(len(data)) == (n+1)*width && !a.batch.file.bigEndian {
		start, end = signed(data[:width]), signed(data[n*width:])
	} else {
		start, end = g.int(offsets, first, width), g.int(offsets, first+n, width)
	}
	if start < 0 || end < start {
		g.setErr(a.batch.damagedError("has offsets that run backwards"))
		return 0, 0
	}
	return start, end
}

// offsets adds the offsets of a list or string array, renumbered from 0, and gives the items that go with them.
func (g *gatherer) offsets(b *body, list spans, count, width int64) itemRanges {
	ranges := func(visit func(a *array, start, end int64)) {
		list(func(s span) {
			g.eachStretch(s, func(first, n int64) {
				start, end := g.itemRange(s.array, first, n, width)
				visit(s.array, start, end)
			})
		})
	}
	total := int64(0)
	ranges(func(_ *array, start, end int64) { total = g.sum(total, min(end-start, math.MaxInt64/2)) })
	g.setErr(checkFits(total, width))
	g.addBuffer(b, (count+1)*width, func(w *bufio.Writer) {
		offset := int64(0)
		g.putInt(w, 0, width)
		g.eachElement(list, func(a *array, i int64) {
			start, end := g.itemRange(a, i, 1, width)
			offset += end - start
			g.putInt(w, offset, width)
		})
	})
	return ranges
}

func (g *gatherer) lists(b *body, f *field, list spans, count int64) {
	ranges := g.offsets(b, list, count, offsetWidth(f.storage))
	g.gather(b, f.children[0], func(visit func(span)) {
		ranges(func(a *array, start, end int64) { visit(g.slice(&a.children[0], start, end)) })
	})
}

func (g *gatherer) binary(b *body, list spans, count, width int64) {
	ranges := g.offsets(b, list, count, width)
	size := int64(0)
	ranges(func(a *array, start, end int64) {
		g.require(&a.buffers[dataBuffer], end, 1)
		size += end - start
	})
	g.addBuffer(b, size, func(w *bufio.Writer) {
		ranges(func(a *array, start, end int64) { g.copy(w, &a.buffers[dataBuffer], start, end-start) })
	})
}

// listViews writes the lists one after another, wherever they lay in the input.
func (g *gatherer) listViews(b *body, f *field, list spans, count int64) {
	width := offsetWidth(f.storage)
	items := func(visit func(span)) {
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
		items(func(s span) {
			g.putInt(w, offset, width)
			offset += s.count
		})
	})
	g.addBuffer(b, count*width, func(w *bufio.Writer) {
		items(func(s span) { g.putInt(w, s.count, width) })
	})
	itemsNode := len(b.nodes)
	g.gather(b, f.children[0], items)
	if g.err == nil {
		g.err = checkFits(b.nodes[itemsNode], width)
	}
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
			appendInt(view[:0], length, 4)
			if length > inlineBytes {
				appendInt(view[:8], offset<<32, 8) // data buffer 0, and the offset in it
				offset += length
			}
			g.write(w, view[:])
		})
	})
	g.addBuffer(b, size, func(w *bufio.Writer) {
		eachLong(func(data *buffer, offset, length int64) { g.copy(w, data, offset, length) })
	})
}
