package arrow

import (
	"bufio"
	"bytes"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// gatherer builds an output array from chosen elements of input arrays, like np.take for every Arrow layout.
// It works in two steps: gather measures the buffers and adds them to a body, and their write functions copy the bytes later.
// Both record errors in the page cache.
//
// This file has the dispatch and the layouts of fixed width. The gather_*.go files and dictionary.go have the others.
type gatherer struct {
	messageReader
	dictionaries map[*field]*dictionary // by the output's field
	blocks       blockBuffers
}

// spans visits the elements to copy. It is a function that is run again for each use,
// because a list of the spans could outgrow the budget.
type spans func(o order, visit func(span))

// order says whether the order of the elements matters to a visitor.
type order bool

const (
	inOrder order = true
	// anyOrder is for measuring. The items of many reversed lists can then be visited as one span.
	anyOrder order = false
)

// arrange turns a reversed span round, if the order allows.
func (o order) arrange(s span) span {
	if o == anyOrder && s.step == -1 {
		return span{s.array, s.index(s.count - 1), 1, s.count}
	}
	return s
}

// These bound the work on one buffer, since list views may refer to the same elements over and over.
const (
	maxSpans            = 1 << 24
	maxGatheredElements = 1 << 28
)

// addColumn adds to b the arrays of a column of type f that holds the listed elements.
func (g *gatherer) addColumn(b *body, f *field, list spans) error {
	g.gather(b, f, list)
	if b.size > tensor.MaxBytes {
		g.setErr(tables.ErrTooLarge)
	}
	return g.takeErr()
}

// eachElement visits the listed elements one by one, until an error is recorded.
func (g *gatherer) eachElement(list spans, visit func(a *array, i int64)) {
	list(inOrder, func(s span) {
		for i := int64(0); i < s.count && g.err == nil; i++ {
			visit(s.array, s.index(i))
		}
	})
}

// sum is addCounts with a recorded error.
func (g *gatherer) sum(a, b int64) int64 {
	total, err := tables.AddCounts(a, b)
	if err != nil {
		g.setErr(err)
	}
	return total
}

// addBuffer adds a buffer whose bytes write will produce.
func (g *gatherer) addBuffer(b *body, size int64, write func(w *bufio.Writer)) {
	b.add(bodyBuffer{size: size, write: func(w *bufio.Writer) error {
		write(w)
		return g.takeErr()
	}})
}

// putInt writes a little-endian integer.
func (g *gatherer) putInt(w *bufio.Writer, value, width int64) {
	if w.Available() < 8 {
		g.setErr(w.Flush())
	}
	if _, err := w.Write(integers.Append(w.AvailableBuffer(), value, width)); err != nil {
		g.setErr(err)
	}
}

// gather adds the array of type f that holds the listed elements, and then its children.
func (g *gatherer) gather(b *body, f *field, list spans) {
	var count, visited int64
	anyNulls := false
	list(anyOrder, func(s span) {
		count = g.sum(count, s.count)
		anyNulls = anyNulls || s.nulls > 0
		visited++
		if visited > maxSpans || visited > 1 && count > maxGatheredElements {
			g.setErr(errBatchTooLarge)
		}
	})
	if g.err != nil {
		return
	}
	// These types have no validity bitmap.
	switch t := f.storage.(type) {
	case *arrow.NullType:
		b.addNode(count, count)
		return
	case *arrow.RunEndEncodedType:
		b.addNode(count, 0)
		g.runEnds(b, f, list, count)
		return
	case arrow.UnionType:
		if anyNulls {
			g.setErr(errors.New("a union column has nulls of its own, which Arrow 1.0 did away with"))
		}
		b.addNode(count, 0)
		g.union(b, f, t, list, count)
		return
	}
	g.validity(b, list, count, anyNulls)
	switch t := f.storage.(type) {
	case *arrow.BooleanType:
		list(anyOrder, func(s span) { g.require(&s.buffers[valuesBuffer], (s.length+7)/8, 1) })
		g.bitmap(b, list, count, func(a *array) *buffer { return &a.buffers[valuesBuffer] })
	case *arrow.StructType:
		g.children(b, f, list)
	case *arrow.FixedSizeListType:
		g.fixedSizeLists(b, f, list, int64(t.Len()))
	case *arrow.ListType, *arrow.LargeListType, *arrow.MapType:
		g.lists(b, f, list, count)
	case *arrow.BinaryType, *arrow.StringType, *arrow.LargeBinaryType, *arrow.LargeStringType:
		g.binary(b, list, count, offsetWidth(t))
	case *arrow.ListViewType, *arrow.LargeListViewType:
		g.listViews(b, f, list, count)
	case *arrow.BinaryViewType, *arrow.StringViewType:
		g.binaryViews(b, list, count)
	case *arrow.DictionaryType:
		g.indices(b, g.dictionaries[f], list)
	default:
		g.fixedWidth(b, t, list)
	}
}

// validity adds an array's node and its validity bitmap, which is empty if none of the listed elements is null.
func (g *gatherer) validity(b *body, list spans, count int64, anyNulls bool) {
	nulls := int64(0)
	if anyNulls {
		list(anyOrder, func(s span) {
			if s.nulls > 0 {
				g.eachBits(s, s.validity(), func(bits []byte) { nulls += int64(bytes.Count(bits, []byte{0})) })
			}
		})
	}
	b.addNode(count, nulls)
	if nulls == 0 {
		b.addEmpty()
	} else {
		g.bitmap(b, list, count, (*array).validity)
	}
}

// bitmap adds a buffer with one bit for each element. source gives an array's own bitmap, or nil for all ones.
func (g *gatherer) bitmap(b *body, list spans, count int64, source func(a *array) *buffer) {
	g.addBuffer(b, (count+7)/8, func(w *bufio.Writer) {
		bits := bitWriter{to: w}
		list(inOrder, func(s span) {
			g.eachBits(s, source(s.array), func(block []byte) {
				_, err := bits.Write(block)
				g.setErr(err)
			})
		})
		g.setErr(bits.flush())
	})
}

// fixedWidthSize checks that the input buffers hold their values, and gives the size of the listed ones.
func (g *gatherer) fixedWidthSize(list spans, width int64) (size int64) {
	list(anyOrder, func(s span) {
		if g.require(&s.buffers[valuesBuffer], s.length, width) {
			size = g.sum(size, s.count*width)
		}
	})
	return size
}

// fixedWidth adds the values of a type of fixed width, little-endian.
func (g *gatherer) fixedWidth(b *body, t arrow.DataType, list spans) {
	width := byteWidth(t)
	g.addBuffer(b, g.fixedWidthSize(list, width), func(w *bufio.Writer) {
		var value [32]byte // the widest type that has a byte order is decimal256
		list(inOrder, func(s span) {
			if !s.batch.file.bigEndian || t.ID() == arrow.FIXED_SIZE_BINARY {
				g.copyValues(w, s, width)
				return
			}
			for i := int64(0); i < s.count && g.err == nil; i++ {
				g.read(&s.buffers[valuesBuffer], value[:width], s.index(i)*width)
				swapValue(value[:width], t)
				g.write(w, value[:width])
			}
		})
	})
}

// children gathers the same elements from each child of a struct or a sparse union.
func (g *gatherer) children(b *body, f *field, list spans) {
	for i, child := range f.children {
		g.gather(b, child, func(o order, visit func(span)) {
			list(o, func(s span) {
				member := &s.children[i]
				if member.length < s.length {
					g.outside(member)
					return
				}
				visit(span{member, s.start, s.step, s.count})
			})
		})
	}
}
