package arrow

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// locator collects the byte ranges of a column's numbers, batch by batch, until a null or a ragged row shows that it is no tensor.
//
// Its methods give that reason as why, which is not an error: a table can still copy such a column.
// They record damage and failed reads in the page cache.
type locator struct {
	*column
	path     []int // see member
	role     format.Column
	required bool   // it holds quantized codes or their parameters, so it must be a tensor
	why      string // why it is no tensor, once that is known
	chunks   chunks
	bits     []bitRun // for booleans
}

// addBatch locates the column in the next batch.
func (l *locator) addBatch(c *pageCache, b *batch, firstRow int64) error {
	if l.why != "" {
		return nil
	}
	l.why = l.locate(c, span{&b.columns[l.position], 0, 1, b.rows}, place{firstRow: firstRow, perRow: 1})
	if c.err == nil && l.why != "" && l.required {
		return fmt.Errorf("column %q is not a tensor: %s; fix the row, or leave the column out with tensors", l.name(), l.why)
	}
	return c.err
}

// place says where a span of elements lies in its column, so that a message can name the row.
type place struct {
	firstRow int64 // of the batch
	before   int64 // how many elements of this depth precede the span in the batch
	perRow   int64 // how many elements of this depth each row has
	step     int   // how many steps of the locator's path lead to the span
	depth    int   // how many of those steps enter a list
}

func (p place) row(element int64) int64 { return p.firstRow + (p.before+element)/p.perRow }

// items gives the place of the items of the span's lists, from list number first on. All have the given length.
func (p place) items(first, length int64) place {
	return place{p.firstRow, (p.before + first) * length, p.perRow * length, p.step + 1, p.depth + 1}
}

// locate follows a span down to its numbers, or says why they form no tensor.
func (l *locator) locate(c *pageCache, s span, at place) (why string) {
	for i := int64(0); s.nulls > 0 && i < s.count; i++ {
		if !c.isNull(s.array, s.start+i) { // a failed read counts as a null, which ends the loop
			continue
		}
		if at.depth == 0 {
			return fmt.Sprintf("row %d is null", at.row(i))
		}
		return fmt.Sprintf("row %d holds a null", at.row(i))
	}
	switch fixed, isFixed := s.storage.(*arrow.FixedSizeListType); {
	case s.count == 0 || c.err != nil:
		return ""
	case at.step == len(l.path):
		c.setErr(l.addValues(c, s))
		return ""
	case l.path[at.step] != intoList:
		child := &s.children[l.path[at.step]]
		at.step++
		return l.locate(c, c.slice(child, s.start, s.start+s.count), at)
	case isFixed:
		length := int64(fixed.Len())
		return l.locate(c, c.groups(&s.children[0], s.start, s.count, length), at.items(0, length))
	case isListView(s.storage):
		return l.locateViews(c, s, at)
	}
	return l.locateLists(c, s, at)
}

// checkLength compares the length of a list with that of the first list at its depth.
func (l *locator) checkLength(length int64, at place, list int64) (why string) {
	if l.shape[at.depth] < 0 {
		l.shape[at.depth] = length
	}
	if length != l.shape[at.depth] {
		return fmt.Sprintf("row %d has a list of length %d where %d is expected", at.row(list), length, l.shape[at.depth])
	}
	return ""
}

func (l *locator) locateLists(c *pageCache, s span, at place) (why string) {
	offsets, items := &s.buffers[offsetsBuffer], &s.children[0]
	width := offsetWidth(s.storage)
	start := c.int(offsets, s.start, width)
	end := start
	for i := int64(0); i < s.count && c.err == nil; {
		length := l.shape[at.depth]
		if even := c.evenSteps(offsets, s.start+i+1, s.count-i, width, end, length); even > 0 {
			i += even
			end += even * length
			continue
		}
		next := c.int(offsets, s.start+i+1, width)
		if why := l.checkLength(c.slice(items, end, next).count, at, i); why != "" {
			return why
		}
		i++
		end = next
	}
	return l.locate(c, c.slice(items, start, end), at.items(0, l.shape[at.depth]))
}

// locateViews handles list views, whose items may lie in any order. It takes each stretch of adjacent lists at once.
func (l *locator) locateViews(c *pageCache, s span, at place) (why string) {
	offsets, sizes, items := &s.buffers[offsetsBuffer], &s.buffers[sizesBuffer], &s.children[0]
	width := offsetWidth(s.storage)
	for i := int64(0); i < s.count && c.err == nil; i++ {
		length := c.slice(items, 0, c.int(sizes, s.start+i, width)).count
		if why := l.checkLength(length, at, i); why != "" {
			return why
		}
	}
	length := l.shape[at.depth]
	for first := int64(0); first < s.count && length > 0 && why == "" && c.err == nil; {
		start := c.int(offsets, s.start+first, width)
		count := int64(1)
		for first+count < s.count && c.int(offsets, s.start+first+count, width) == start+count*length {
			count++
		}
		why = l.locate(c, c.slice(items, start, start+count*length), at.items(first, length))
		first += count
	}
	return why
}

// evenSteps counts the offsets, from number first on and up to n of them, that are each step more than the one before.
// last is the offset before the first. It looks at one page at most.
// An image in nested lists has an offset for each pixel, so this loop decides how fast such a file opens.
func (c *pageCache) evenSteps(offsets *buffer, first, n, width, last, step int64) (count int64) {
	if step < 0 || step > math.MaxInt32 || offsets.batch.file.bigEndian {
		return 0
	}
	for data := c.view(offsets, first*width, n*width); int64(len(data)) >= width; data = data[width:] {
		next := int64(int32(binary.LittleEndian.Uint32(data)))
		if width == 8 {
			next = int64(binary.LittleEndian.Uint64(data))
		}
		last += step
		if next != last {
			break
		}
		count++
	}
	return count
}

// addValues appends the bytes of a span of numbers or booleans to the tensor.
func (l *locator) addValues(c *pageCache, s span) error {
	values := &s.buffers[valuesBuffer]
	if l.element != tensor.Bool {
		width := int64(l.element.Size())
		if !c.require(values, s.start+s.count, width) {
			return c.err
		}
		return l.chunks.add(values, s.start*width, s.count*width)
	}
	firstByte, endByte := s.start/8, (s.start+s.count+7)/8
	if !c.require(values, endByte, 1) {
		return c.err
	}
	start := int64(0)
	if len(l.bits) > 0 {
		start = l.bits[len(l.bits)-1].end
	}
	end, err := addCounts(start, s.count)
	if err != nil {
		return err
	}
	if err := l.chunks.file.memory.spend(32, batchList); err != nil {
		return err
	}
	l.bits = append(l.bits, bitRun{start: start, end: end, bit: 8*l.chunks.size() + s.start%8})
	return l.chunks.add(values, firstByte, endByte-firstByte)
}

// tensor describes the column once all the batches have been seen.
func (l *locator) tensor(file *ipcFile) (*format.Tensor, error) {
	for axis, extent := range l.shape {
		l.shape[axis] = max(0, extent) // no list had this depth
	}
	stored := append(tensor.Shape{file.rows}, l.shape...)
	_, tooLarge := stored.Bytes(l.element)
	t := &format.Tensor{Name: l.name(), Type: l.element, Native: l.column, Column: new(l.role)}
	t.Shape = append(tensor.Shape{file.rows}, permuted(l.shape, l.permutation)...)
	if l.why != "" {
		t.Column.Irregular = l.why
		if tooLarge != nil {
			clear(t.Shape[1:]) // these are only the first row's extents
		}
		return t, nil
	}
	if tooLarge != nil {
		return nil, fmt.Errorf("column %q: %w", l.name(), tooLarge)
	}
	t.Data = l.chunks.data()
	if l.element == tensor.Bool {
		t.Data = format.Data{Source: &bitReader{t.Data, l.bits}}
	}
	if file.bigEndian && l.element.Size() > 1 && arrowType(l.element) != nil {
		t.Data.Swap = l.element.Size()
	}
	for axis, from := range l.permutation {
		if axis != from {
			strides := stored.Strides(l.element.Size())
			t.Data.Strides = append(strides[:1:1], permuted(strides[1:], l.permutation)...)
			break
		}
	}
	return t, nil
}
