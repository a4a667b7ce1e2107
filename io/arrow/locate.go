package arrow

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// locator collects the byte ranges of a column, batch by batch, for as long as it looks like a tensor.
type locator struct {
	*column
	path     []int // see member
	role     format.Column
	required bool   // it holds codes or their parameters, which must be a tensor
	why      string // what makes it no tensor
	chunks   chunks
	bits     []bitRun
}

func addCounts(a, b int64) int64 {
	if a+b > tensor.MaxBytes {
		failf("the table is past the limit of 4 PiB")
	}
	return a + b
}

func (l *locator) visit(c *pages, b *batch, firstRow int64) {
	if l.why != "" {
		return
	}
	l.why = l.locate(c, b.columns[l.position].slice(0, b.rows), place{firstRow: firstRow, perRow: 1})
	if l.why != "" && l.required {
		failf("column %q is not a tensor: %s; fix the row, or leave the column out with tensors", l.name(), l.why)
	}
}

// place says where a span of elements lies in a column.
type place struct {
	firstRow       int64 // of the batch
	before, perRow int64 // the elements of this depth that precede the span in the batch, and that each row has
	step, depth    int   // how much of the locator's path, and how many lists, lead to it
}

func (p place) row(element int64) int64 { return p.firstRow + (p.before+element)/p.perRow }

// items gives the place of the items of the lists from first on.
func (p place) items(first, length int64) place {
	return place{p.firstRow, (p.before + first) * length, p.perRow * length, p.step + 1, p.depth + 1}
}

// locate follows a span down to its numbers, or says why they make no tensor.
func (l *locator) locate(c *pages, s span, at place) (why string) {
	for i := int64(0); s.nulls > 0 && i < s.count; i++ {
		if !c.isNull(s.array, s.start+i) {
			continue
		}
		if at.depth == 0 {
			return fmt.Sprintf("row %d is null", at.row(i))
		}
		return fmt.Sprintf("row %d holds a null", at.row(i))
	}
	switch fixed, isFixed := s.storage.(*arrow.FixedSizeListType); {
	case s.count == 0:
		return ""
	case at.step == len(l.path):
		l.add(c, s)
		return ""
	case l.path[at.step] != intoList:
		child := &s.children[l.path[at.step]]
		at.step++
		return l.locate(c, child.slice(s.start, s.start+s.count), at)
	case isFixed:
		length := int64(fixed.Len())
		return l.locate(c, s.children[0].groups(s.start, s.count, length), at.items(0, length))
	case isListView(s.storage):
		return l.locateViews(c, s, at)
	}
	return l.locateLists(c, s, at)
}

// checkLength takes the first list's length for that of all at its depth.
func (l *locator) checkLength(length int64, at place, list int64) (why string) {
	if l.shape[at.depth] < 0 {
		l.shape[at.depth] = length
	}
	if length != l.shape[at.depth] {
		return fmt.Sprintf("row %d has a list of length %d where %d is expected", at.row(list), length, l.shape[at.depth])
	}
	return ""
}

func (l *locator) locateLists(c *pages, s span, at place) (why string) {
	offsets, width := &s.buffers[1], offsetWidth(s.storage)
	start := c.int(offsets, s.start, width)
	end := start
	for i := int64(0); i < s.count; {
		length := l.shape[at.depth]
		if even := c.evenSteps(offsets, s.start+i+1, s.count-i, width, end, length); even > 0 {
			i, end = i+even, end+even*length
			continue
		}
		next := c.int(offsets, s.start+i+1, width)
		if why := l.checkLength(s.children[0].slice(end, next).count, at, i); why != "" {
			return why
		}
		i, end = i+1, next
	}
	return l.locate(c, s.children[0].slice(start, end), at.items(0, l.shape[at.depth]))
}

// locateViews takes list views a run at a time. They may name their items in any order.
func (l *locator) locateViews(c *pages, s span, at place) (why string) {
	offsets, sizes, width := &s.buffers[1], &s.buffers[2], offsetWidth(s.storage)
	for i := range s.count {
		length := s.children[0].slice(0, c.int(sizes, s.start+i, width)).count
		if why := l.checkLength(length, at, i); why != "" {
			return why
		}
	}
	length := l.shape[at.depth]
	for first := int64(0); first < s.count && length > 0 && why == ""; {
		start, count := c.int(offsets, s.start+first, width), int64(1)
		for first+count < s.count && c.int(offsets, s.start+first+count, width) == start+count*length {
			count++
		}
		why = l.locate(c, s.children[0].slice(start, start+count*length), at.items(first, length))
		first += count
	}
	return why
}

// evenSteps counts how many of up to n offsets, from the one at first, each lie step after the last. It looks at
// one page at most. An image in nested lists has an offset a pixel, so this loop sets the pace.
func (c *pages) evenSteps(offsets *buffer, first, n, width, last, step int64) (count int64) {
	if step < 0 || step > math.MaxInt32 || offsets.batch.part.bigEndian {
		return 0
	}
	for data := c.view(offsets, first*width, n*width); int64(len(data)) >= width; data = data[width:] {
		next := int64(int32(binary.LittleEndian.Uint32(data)))
		if width == 8 {
			next = int64(binary.LittleEndian.Uint64(data))
		}
		if last += step; next != last {
			break
		}
		count++
	}
	return count
}

func (l *locator) add(c *pages, s span) {
	values := &s.buffers[1]
	if l.element != tensor.Bool {
		width := int64(l.element.Size())
		c.require(values, s.start+s.count, width)
		l.chunks.add(values, s.start*width, s.count*width)
		return
	}
	first, end := s.start/8, (s.start+s.count+7)/8
	c.require(values, end, 1)
	run := bitRun{bit: 8*l.chunks.size() + s.start%8}
	if len(l.bits) > 0 {
		run.start = l.bits[len(l.bits)-1].end
	}
	run.end = addCounts(run.start, s.count)
	l.chunks.part.memory.spend(32, "the list of batches")
	l.bits = append(l.bits, run)
	l.chunks.add(values, first, end-first)
}

// tensor describes the column once all the batches have been seen.
func (l *locator) tensor(p *part) *format.Tensor {
	for axis, extent := range l.shape {
		l.shape[axis] = max(0, extent)
	}
	stored := append(tensor.Shape{p.rows}, l.shape...)
	_, tooLarge := stored.Bytes(l.element)
	t := &format.Tensor{Name: l.name(), Type: l.element, Native: l.column, Column: new(l.role)}
	t.Shape = append(tensor.Shape{p.rows}, permuted(l.shape, l.permutation)...)
	if l.why != "" {
		t.Column.Irregular = l.why
		if tooLarge != nil {
			clear(t.Shape[1:]) // the first row's extents say nothing of the others
		}
		return t
	}
	if tooLarge != nil {
		failf("column %q: %w", l.name(), tooLarge)
	}
	t.Data = l.chunks.data()
	if l.element == tensor.Bool {
		t.Data = format.Data{Source: &bitReader{t.Data, l.bits}}
	}
	if p.bigEndian && l.element.Size() > 1 && arrowType(l.element) != nil {
		t.Data.Swap = l.element.Size()
	}
	for axis, from := range l.permutation {
		if axis != from {
			strides := stored.Strides(l.element.Size())
			t.Data.Strides = append(strides[:1:1], permuted(strides[1:], l.permutation)...)
			break
		}
	}
	return t
}
