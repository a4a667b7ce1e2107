package arrow

import (
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// locator collects the byte ranges of a column's numbers, batch by batch, until a null or a ragged row shows that it is no tensor.
//
// Its methods give that reason as why, which is not an error: a table can still copy such a column.
// They record damage and failed reads in the page cache.
type locator struct {
	*tables.Candidate
	chunks chunks
	bits   []bitRun // for booleans
	// intercept, if set, gets the spans of numbers in place of addValues.
	intercept func(span)
}

// addBatch locates the column in the next batch.
func (l *locator) addBatch(c *pageCache, b *batch, firstRow int64) error {
	if l.Why != "" {
		return nil
	}
	l.Why = l.locate(c, span{&b.columns[l.Position()], 0, 1, b.rows}, place{firstRow: firstRow, perRow: 1})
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
	if i := c.firstNull(s); i < s.count {
		return tables.NullIn(at.row(i), at.depth)
	}
	switch fixed, isFixed := s.storage.(*arrow.FixedSizeListType); {
	case s.count == 0 || c.err != nil:
		return ""
	case at.step == len(l.Path) && l.intercept != nil:
		l.intercept(s)
		return ""
	case at.step == len(l.Path):
		c.setErr(l.addValues(c, s))
		return ""
	case l.Path[at.step] != tables.IntoList:
		child := &s.children[l.Path[at.step]]
		at.step++
		return l.locate(c, c.slice(child, s.start, s.start+s.count), at)
	case isFixed:
		length := int64(fixed.Len())
		return l.locate(c, c.groups(&s.children[0], s.start, s.count, length), at.items(0, length))
	case tables.IsListView(s.storage):
		return l.locateViews(c, s, at)
	}
	return l.locateLists(c, s, at)
}

func (l *locator) locateLists(c *pageCache, s span, at place) (why string) {
	offsets, items := &s.buffers[offsetsBuffer], &s.children[0]
	width := offsetWidth(s.storage)
	start := c.int(offsets, s.start, width)
	end := start
	for i := int64(0); i < s.count && c.err == nil; {
		length := l.Length(at.depth)
		if even := c.evenSteps(offsets, s.start+i+1, s.count-i, width, end, length); even > 0 {
			i += even
			end += even * length
			continue
		}
		next := c.int(offsets, s.start+i+1, width)
		if why := l.CheckLength(at.depth, c.slice(items, end, next).count, at.row(i)); why != "" {
			return why
		}
		i++
		end = next
	}
	return l.locate(c, c.slice(items, start, end), at.items(0, l.Length(at.depth)))
}

// locateViews handles list views, whose items may lie in any order. It takes each stretch of adjacent lists at once.
func (l *locator) locateViews(c *pageCache, s span, at place) (why string) {
	offsets, sizes, items := &s.buffers[offsetsBuffer], &s.buffers[sizesBuffer], &s.children[0]
	width := offsetWidth(s.storage)
	for i := int64(0); i < s.count && c.err == nil; i++ {
		length := c.slice(items, 0, c.int(sizes, s.start+i, width)).count
		if why := l.CheckLength(at.depth, length, at.row(i)); why != "" {
			return why
		}
	}
	length := l.Length(at.depth)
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
	if l.Element() != tensor.Bool {
		width := int64(l.Element().Size())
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
	end, err := tables.AddCounts(start, s.count)
	if err != nil {
		return err
	}
	if err := l.chunks.file.memory.Spend(32, batchList); err != nil {
		return err
	}
	l.bits = append(l.bits, bitRun{start: start, end: end, bit: 8*l.chunks.size() + s.start%8})
	return l.chunks.add(values, firstByte, endByte-firstByte)
}

// data says where the values are, once all the batches have been seen.
func (l *locator) data() format.Data {
	data := l.chunks.data()
	element := l.Element()
	if element == tensor.Bool {
		data = format.Data{Source: &bitReader{data, l.bits}}
	}
	if l.chunks.file.bigEndian && element.Size() > 1 && tables.ArrowType(element) != nil {
		data.Swap = element.Size()
	}
	return data
}
