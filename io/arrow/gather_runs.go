package arrow

import (
	"bufio"
	"sort"

	"github.com/tproc/tproc/io/tables"
)

// The children of a run-end encoded array: the index after each run, and each run's value.
const runEndsChild, runValuesChild = 0, 1

// run is the elements [start, end) of a run-end encoded array, which all have the value at index.
type run struct{ index, start, end int64 }

func (r run) holds(i int64) bool { return r.start <= i && i < r.end }

// runAt reads a run of a. It gives an empty run for an index that a lacks.
func (c *pageCache) runAt(a *array, index, width int64) run {
	ends := &a.children[runEndsChild]
	if index < 0 || index >= ends.length {
		return run{}
	}
	r := run{index: index, end: c.int(&ends.buffers[valuesBuffer], index, width)}
	if index > 0 {
		r.start = c.int(&ends.buffers[valuesBuffer], index-1, width)
	}
	return r
}

// searchRuns gives the index of the first run of a that ends after element i.
func (c *pageCache) searchRuns(a *array, i, width int64) int64 {
	ends := &a.children[runEndsChild]
	return int64(sort.Search(int(ends.length), func(index int) bool {
		return c.int(&ends.buffers[valuesBuffer], int64(index), width) > i
	}))
}

// eachRun visits the runs that a span touches, with the value of each and how many of the span's elements lie in it.
func (g *gatherer) eachRun(s span, width int64, visit func(value span, length int64)) {
	var r run
	for done := int64(0); done < s.count && g.err == nil; {
		i := s.index(done)
		// The element is usually in the next run, and trying that first saves a search through many pages.
		r = g.runAt(s.array, r.index+max(-1, min(1, s.step)), width)
		if !r.holds(i) {
			r = g.runAt(s.array, g.searchRuns(s.array, i, width), width)
		}
		if !r.holds(i) {
			g.setErr(s.batch.damagedError("has runs that do not cover their array"))
			return
		}
		n := min(s.count-done, tables.StepsWithin(i, s.step, max(0, r.start), r.end))
		visit(g.slice(&s.children[runValuesChild], r.index, r.index+1), n)
		done += n
	}
}

// runEnds writes one run for each stretch of the listed elements that lies in one run of the input.
func (g *gatherer) runEnds(b *body, f *field, list spans, count int64) {
	width := byteWidth(f.children[runEndsChild].storage)
	g.setErr(checkFits(count, width))
	runs := func(visit func(value span, length int64)) {
		list(inOrder, func(s span) { g.eachRun(s, width, visit) })
	}
	total := int64(0)
	runs(func(span, int64) { total++ })
	b.addNode(total, 0)
	b.addEmpty()
	g.addBuffer(b, total*width, func(w *bufio.Writer) {
		end := int64(0)
		runs(func(_ span, length int64) {
			end += length
			g.putInt(w, end, width)
		})
	})
	g.gather(b, f.children[runValuesChild], func(_ order, visit func(span)) {
		runs(func(value span, _ int64) { visit(value) })
	})
}
