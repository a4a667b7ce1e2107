package arrow

import (
	"bufio"
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
)

// body is a batch about to be written. Its buffers are recipes, so it is small whatever their size.
type body struct {
	firstRow, rows  int64
	dictionary      *dictionary // set if it is one's values
	nodes, variadic []int64
	pieces          []piece
	size            int64
}

// piece is one buffer: the body's rows of a tensor, or what write gives.
type piece struct {
	size   int64
	tensor *format.Tensor
	write  func(w *bufio.Writer)
}

func (b *body) add(p piece) {
	b.size = addCounts(b.size, p.size)
	b.pieces = append(b.pieces, p)
}

// spans visits the elements to copy. It is walked once for each use, since a list could outgrow the budget.
type spans func(visit func(span))

func (list spans) each(visit func(a *array, i int64)) {
	list(func(s span) {
		for i := range s.count {
			visit(s.array, s.index(i))
		}
	})
}

// These bound the work on one buffer, since list views may name the same elements over and over.
const (
	maxSpans            = 1 << 24
	maxGatheredElements = 1 << 28
)

// errTooLarge asks for a batch of fewer rows.
var errTooLarge = errors.New("one row of a column is too large for its type")

// gatherer builds arrays out of the elements of others, for every Arrow layout.
type gatherer struct {
	messages
	dictionaries map[*field]*dictionary
}

func fits(count, width int64) {
	if count > math.MaxInt64>>(64-8*width) {
		check(errTooLarge)
	}
}

func putInt(w *bufio.Writer, value, width int64) {
	if w.Available() < 8 {
		check(w.Flush())
	}
	write(w, appendInt(w.AvailableBuffer(), value, width))
}

// gather appends the array of type f that holds the listed elements.
func (g *gatherer) gather(b *body, f *field, list spans) {
	var count, visited int64
	anyNulls := false
	list(func(s span) {
		count, anyNulls = addCounts(count, s.count), anyNulls || s.nulls > 0
		if visited++; visited > maxSpans || visited > 1 && count > maxGatheredElements {
			check(errTooLarge)
		}
	})
	switch t := f.storage.(type) {
	case *arrow.NullType:
		b.nodes = append(b.nodes, count, count)
		return
	case *arrow.RunEndEncodedType:
		b.nodes = append(b.nodes, count, 0)
		g.runEnds(b, f, list, count)
		return
	case arrow.UnionType:
		if anyNulls {
			failf("a union column has nulls of its own, which Arrow 1.0 did away with")
		}
		b.nodes = append(b.nodes, count, 0)
		g.union(b, f, t, list, count)
		return
	}
	g.validity(b, list, count, anyNulls)
	switch t := f.storage.(type) {
	case *arrow.BooleanType:
		list(func(s span) { g.require(&s.buffers[1], (s.length+7)/8, 1) })
		b.add(g.bitmap(list, count, func(a *array, i int64) bool { return g.bit(&a.buffers[1], i) }))
	case *arrow.StructType:
		g.children(b, f, list)
	case *arrow.FixedSizeListType:
		g.gather(b, f.children[0], func(visit func(span)) {
			list(func(s span) {
				s.runs(func(start, n int64) { visit(s.children[0].groups(start, n, int64(t.Len()))) })
			})
		})
	case *arrow.ListType, *arrow.LargeListType, *arrow.MapType:
		ranges := g.offsets(b, list, count, offsetWidth(t))
		g.gather(b, f.children[0], func(visit func(span)) {
			ranges(func(a *array, start, end int64) { visit(a.children[0].slice(start, end)) })
		})
	case *arrow.BinaryType, *arrow.StringType, *arrow.LargeBinaryType, *arrow.LargeStringType:
		g.binary(b, list, count, offsetWidth(t))
	case *arrow.ListViewType, *arrow.LargeListViewType:
		g.listViews(b, f, list, count)
	case *arrow.BinaryViewType, *arrow.StringViewType:
		g.binaryViews(b, list, count)
	case *arrow.DictionaryType:
		g.indices(b, g.dictionaries[f], list, count)
	default:
		g.fixed(b, t, list, count)
	}
}

func (g *gatherer) validity(b *body, list spans, count int64, anyNulls bool) {
	nulls := int64(0)
	if anyNulls {
		list(func(s span) {
			for i := int64(0); s.nulls > 0 && i < s.count; i++ {
				if g.isNull(s.array, s.index(i)) {
					nulls++
				}
			}
		})
	}
	b.nodes = append(b.nodes, count, nulls)
	if nulls == 0 {
		b.add(piece{})
	} else {
		b.add(g.bitmap(list, count, func(a *array, i int64) bool { return !g.isNull(a, i) }))
	}
}

func (g *gatherer) bitmap(list spans, count int64, bit func(a *array, i int64) bool) piece {
	return piece{size: (count + 7) / 8, write: func(w *bufio.Writer) {
		bits := bitWriter{to: w}
		list.each(func(a *array, i int64) { check(bits.put(bit(a, i))) })
		check(bits.flush())
	}}
}

// fixed copies buffer 1 of a type of fixed width.
func (g *gatherer) fixed(b *body, t arrow.DataType, list spans, count int64) {
	width, size := byteWidth(t), int64(0)
	list(func(s span) {
		g.require(&s.buffers[1], s.length, width)
		size = addCounts(size, s.count*width)
	})
	if count == 0 || width == 0 {
		b.add(piece{})
		return
	}
	b.add(piece{size: size, write: func(w *bufio.Writer) {
		var value [32]byte
		list(func(s span) {
			if !s.batch.part.bigEndian || t.ID() == arrow.FIXED_SIZE_BINARY {
				s.runs(func(start, n int64) { g.copy(w, &s.buffers[1], start*width, n*width) })
				return
			}
			for i := range s.count {
				g.read(&s.buffers[1], value[:width], s.index(i)*width)
				swapValue(value[:width], t)
				write(w, value[:width])
			}
		})
	}})
}

// swapValue reverses the bytes of each part of a value that has a byte order.
func swapValue(value []byte, t arrow.DataType) {
	words := []int{len(value)}
	switch t.ID() {
	case arrow.INTERVAL_DAY_TIME:
		words = []int{4, 4}
	case arrow.INTERVAL_MONTH_DAY_NANO:
		words = []int{4, 4, 8}
	}
	for _, n := range words {
		slices.Reverse(value[:n])
		value = value[n:]
	}
}

// children gathers the same elements of each child.
func (g *gatherer) children(b *body, f *field, list spans) {
	for i, child := range f.children {
		g.gather(b, child, func(visit func(span)) {
			list(func(s span) {
				s.array = s.children[i].slice(0, s.length).array
				visit(s)
			})
		})
	}
}

// offsets adds the offsets of a list or binary array, and gives the ranges of values that go with them.
func (g *gatherer) offsets(b *body, list spans, count, width int64) (ranges func(visit func(a *array, start, end int64))) {
	bounds := func(a *array, first, n int64) (start, end int64) {
		start, end = g.int(&a.buffers[1], first, width), g.int(&a.buffers[1], first+n, width)
		if start < 0 || end < start {
			damaged("the batch at byte %d has offsets that run backwards", a.batch.offset)
		}
		return start, end
	}
	ranges = func(visit func(a *array, start, end int64)) {
		list(func(s span) {
			s.runs(func(first, n int64) {
				start, end := bounds(s.array, first, n)
				visit(s.array, start, end)
			})
		})
	}
	total := int64(0)
	ranges(func(_ *array, start, end int64) { total = addCounts(total, min(end-start, math.MaxInt64/2)) })
	fits(total, width)
	b.add(piece{size: (count + 1) * width, write: func(w *bufio.Writer) {
		offset := int64(0)
		putInt(w, 0, width)
		list.each(func(a *array, i int64) {
			start, end := bounds(a, i, 1)
			offset += end - start
			putInt(w, offset, width)
		})
	}})
	return ranges
}

func (g *gatherer) binary(b *body, list spans, count, width int64) {
	ranges, size := g.offsets(b, list, count, width), int64(0)
	ranges(func(a *array, start, end int64) {
		g.require(&a.buffers[2], end, 1)
		size += end - start
	})
	b.add(piece{size: size, write: func(w *bufio.Writer) {
		ranges(func(a *array, start, end int64) { g.copy(w, &a.buffers[2], start, end-start) })
	}})
}

// listViews lays the lists end to end.
func (g *gatherer) listViews(b *body, f *field, list spans, count int64) {
	width := offsetWidth(f.storage)
	items := func(visit func(span)) {
		list.each(func(a *array, i int64) {
			start, size := g.int(&a.buffers[1], i, width), g.int(&a.buffers[2], i, width)
			if size == 0 || g.isNull(a, i) {
				start, size = 0, 0
			}
			visit(a.children[0].slice(start, start+size))
		})
	}
	b.add(piece{size: count * width, write: func(w *bufio.Writer) {
		offset := int64(0)
		items(func(s span) {
			putInt(w, offset, width)
			offset += s.count
		})
	}})
	b.add(piece{size: count * width, write: func(w *bufio.Writer) {
		items(func(s span) { putInt(w, s.count, width) })
	}})
	node := len(b.nodes)
	g.gather(b, f.children[0], items)
	fits(b.nodes[node], width)
}

// A view of a string or binary value takes viewBytes, and holds a value of up to inlineBytes itself.
const viewBytes, inlineBytes = 16, 12

// viewed gives where the bytes of a string view or a binary view lie.
func (c *pages) viewed(a *array, i int64) (data *buffer, offset, length int64) {
	length = c.int(&a.buffers[1], 4*i, 4)
	if length >= 0 && length <= inlineBytes {
		return &a.buffers[1], viewBytes*i + 4, length
	}
	index, offset := c.int(&a.buffers[1], 4*i+2, 4), c.int(&a.buffers[1], 4*i+3, 4)
	if length < 0 || offset < 0 || index < 0 || index >= int64(len(a.buffers)-2) {
		damaged("the batch at byte %d has a view outside its buffers", a.batch.offset)
	}
	c.require(&a.buffers[2+index], offset+length, 1)
	return &a.buffers[2+index], offset, length
}

// binaryViews moves the values that are too long to lie in their views into one buffer.
func (g *gatherer) binaryViews(b *body, list spans, count int64) {
	lengthOf := func(a *array, i int64) int64 {
		length := g.int(&a.buffers[1], 4*i, 4)
		if g.isNull(a, i) {
			return 0
		}
		return length
	}
	long := func(visit func(data *buffer, offset, length int64)) {
		list.each(func(a *array, i int64) {
			if length := lengthOf(a, i); length < 0 || length > inlineBytes {
				visit(g.viewed(a, i))
			}
		})
	}
	size := int64(0)
	long(func(_ *buffer, _, length int64) {
		size += length
		fits(size, 4)
	})
	b.variadic = append(b.variadic, 1)
	b.add(piece{size: count * viewBytes, write: func(w *bufio.Writer) {
		offset := int64(0)
		var view [viewBytes]byte
		list.each(func(a *array, i int64) {
			length := lengthOf(a, i)
			clear(view[:])
			g.read(&a.buffers[1], view[4:4+min(length, inlineBytes)], viewBytes*i+4)
			appendInt(view[:0], length, 4)
			if length > inlineBytes {
				appendInt(view[:8], offset<<32, 8)
				offset += length
			}
			write(w, view[:])
		})
	}})
	b.add(piece{size: size, write: func(w *bufio.Writer) {
		long(func(data *buffer, offset, length int64) { g.copy(w, data, offset, length) })
	}})
}

func (g *gatherer) union(b *body, f *field, t arrow.UnionType, list spans, count int64) {
	g.fixed(b, arrow.PrimitiveTypes.Int8, list, count)
	if t.Mode() == arrow.SparseMode {
		g.children(b, f, list)
		return
	}
	fits(count, 4)
	b.add(piece{size: 4 * count, write: func(w *bufio.Writer) {
		var used [256]int64
		list.each(func(a *array, i int64) {
			code := uint8(g.int(&a.buffers[1], i, 1))
			putInt(w, used[code], 4)
			used[code]++
		})
	}})
	for child, code := range t.TypeCodes() {
		g.gather(b, f.children[child], func(visit func(span)) {
			list.each(func(a *array, i int64) {
				if g.int(&a.buffers[1], i, 1) == int64(code) {
					offset := g.int(&a.buffers[2], i, 4)
					visit(a.children[child].slice(offset, offset+1))
				}
			})
		})
	}
}

// runEnds gives a run to each stretch of the elements that lies in one run of the source.
func (g *gatherer) runEnds(b *body, f *field, list spans, count int64) {
	width := byteWidth(f.children[0].storage)
	fits(count, width)
	runs := func(visit func(value span, length int64)) {
		list(func(s span) {
			ends := &s.children[0]
			endOf := func(run int64) int64 { return g.int(&ends.buffers[1], run, width) }
			var run, start, end int64
			for done := int64(0); done < s.count; {
				i := s.index(done)
				// A neighbour of the last run is the usual case, and saves a search through many pages.
				holds := func(near int64) bool {
					if near < 0 || near >= ends.length {
						return false
					}
					if run, start, end = near, 0, endOf(near); near > 0 {
						start = endOf(near - 1)
					}
					return start <= i && i < end
				}
				if !holds(run+max(-1, min(1, s.step))) &&
					!holds(int64(sort.Search(int(ends.length), func(run int) bool { return endOf(int64(run)) > i }))) {
					damaged("the batch at byte %d has runs that do not cover their array", s.batch.offset)
				}
				n := s.count - done
				if s.step > 0 {
					n = min(n, (end-1-i)/s.step+1)
				} else if s.step < 0 {
					n = min(n, (i-max(0, start))/-s.step+1)
				}
				visit(s.children[1].slice(run, run+1), n)
				done += n
			}
		})
	}
	total := int64(0)
	runs(func(span, int64) { total++ })
	b.nodes = append(b.nodes, total, 0)
	b.add(piece{})
	b.add(piece{size: total * width, write: func(w *bufio.Writer) {
		end := int64(0)
		runs(func(_ span, length int64) {
			end += length
			putInt(w, end, width)
		})
	}})
	g.gather(b, f.children[1], func(visit func(span)) { runs(func(value span, _ int64) { visit(value) }) })
}
