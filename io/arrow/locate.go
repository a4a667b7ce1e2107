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
	required bool   // it is an error if it is no tensor
	aside    bool   // it is a tensor only for the stages that name it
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
	if l.why = l.locate(c, b, firstRow); l.why != "" && l.required {
		failf("column %q is not a tensor: %s; fix the row, or leave the column out with tensors", l.name(), l.why)
	}
}

func (l *locator) locate(c *pages, b *batch, firstRow int64) (why string) {
	s := b.columns[l.position].slice(0, b.rows)
	for depth := 0; ; depth++ {
		perRow := s.count / b.rows
		for i := int64(0); s.nulls > 0 && i < s.count; i++ {
			if !c.isNull(s.array, s.start+i) {
				continue
			}
			if depth == 0 {
				return fmt.Sprintf("row %d is null", firstRow+i)
			}
			return fmt.Sprintf("row %d holds a null", firstRow+i/perRow)
		}
		if depth == len(l.levels)-1 {
			l.add(c, s)
			return ""
		}
		if fixed, ok := s.storage.(*arrow.FixedSizeListType); ok {
			s = s.children[0].groups(s.start, s.count, int64(fixed.Len()))
			continue
		}
		if s.count == 0 {
			return ""
		}
		offsets, width := &s.buffers[1], offsetWidth(s.storage)
		start := c.int(offsets, s.start, width)
		end := start
		for i := int64(0); i < s.count; i++ {
			if even := c.evenSteps(offsets, s.start+i+1, s.count-i, width, end, l.shape[depth]); even > 0 {
				i, end = i+even-1, end+even*l.shape[depth]
				continue
			}
			next := c.int(offsets, s.start+i+1, width)
			if next-end != l.shape[depth] || next < end {
				length := s.children[0].slice(end, next).count
				if l.shape[depth] >= 0 {
					return fmt.Sprintf("row %d has a list of length %d where %d is expected", firstRow+i/perRow, length, l.shape[depth])
				}
				l.shape[depth] = length
			}
			end = next
		}
		s = s.children[0].slice(start, end)
	}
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
	if s.count == 0 {
		return
	}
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
	if _, err := stored.Bytes(l.element); err != nil {
		failf("column %q: %w", l.name(), err)
	}
	t := &format.Tensor{Name: l.name(), Type: l.element, Native: l.column, Aside: l.aside, Data: l.chunks.data()}
	t.Shape = append(tensor.Shape{p.rows}, permuted(l.shape, l.permutation)...)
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
