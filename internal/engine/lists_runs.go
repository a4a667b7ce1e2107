package engine

import (
	"bufio"
	"errors"
	"io"
	"sort"
	"unsafe"
)

// itemRun is consecutive items of an input that are consecutive in the result too.
type itemRun struct{ from, to, length int64 }

const itemRunBytes = int64(unsafe.Sizeof(itemRun{}))

func asItemRuns(data []byte) []itemRun {
	return unsafe.Slice((*itemRun)(unsafe.Pointer(unsafe.SliceData(data))), int64(len(data))/itemRunBytes)
}

// itemRuns lists in scratch space the runs that make up a result, in its order.
type itemRuns struct {
	count  int64
	source io.ReaderAt
}

// read fills a buffer with the runs from first on, or with as many as there are.
func (r itemRuns) read(buffer []byte, first int64) ([]itemRun, error) {
	buffer = buffer[:min(int64(len(buffer))/itemRunBytes, r.count-first)*itemRunBytes]
	return asItemRuns(buffer), readFull(r.source, buffer, first*itemRunBytes)
}

// holding finds the run that has an item of the result. The buffer has room for one run.
func (r itemRuns) holding(item int64, buffer []byte) (index int64, run itemRun, err error) {
	at := func(i int) itemRun {
		runs, readErr := r.read(buffer[:itemRunBytes], int64(i))
		err = errors.Join(err, readErr)
		return runs[0]
	}
	found := sort.Search(int(r.count)-1, func(i int) bool { return err != nil || at(i+1).to > item })
	run = at(found)
	return int64(found), run, err
}

// runBuilder joins the rows that follow one another into runs, and writes those.
type runBuilder struct {
	itemRuns
	out  *bufio.Writer // keeps its first error for Flush
	last itemRun       // not yet written
	gap  int64         // see gapItems

	reads     int64    // how many runs are not near the one before
	ascending bool     // no run starts before the end of the one before
	previous  interval // the input's items of the run before last
	first     int64    // the input's item that comes first in the result
}

func (s *Session) newRunBuilder(items Array) *runBuilder {
	scratch := s.newScratch(0)
	out := bufio.NewWriterSize(io.NewOffsetWriter(scratch, 0), 64<<10)
	return &runBuilder{itemRuns: itemRuns{source: scratch}, out: out, gap: gapItems(items), ascending: true}
}

func (b *runBuilder) finish() error {
	b.finishRun()
	return b.out.Flush()
}

func (b *runBuilder) total() int64 { return b.last.to + b.last.length }

func (b *runBuilder) add(from, length int64) {
	if length == 0 {
		return
	}
	if from != b.last.from+b.last.length {
		b.finishRun()
		b.last.from = from
	}
	b.last.length += length
}

func (b *runBuilder) finishRun() {
	run := b.last
	if run.length == 0 {
		return
	}
	items := interval{run.from, run.from + run.length}
	if b.count == 0 {
		b.first = run.from
	}
	if b.count == 0 || b.previous.distanceTo(items) > b.gap {
		b.reads++
	}
	b.ascending = b.ascending && items.start >= b.previous.end
	b.previous = items
	b.count++
	_, _ = b.out.Write(unsafe.Slice((*byte)(unsafe.Pointer(&b.last)), itemRunBytes))
	b.last = itemRun{from: items.end, to: run.to + run.length}
}

// distanceTo counts the indices between two intervals. It is not positive if they touch.
func (i interval) distanceTo(other interval) int64 { return max(other.start-i.end, i.start-other.end) }

// itemBytes is the size of one index along axis 0.
func itemBytes(a Array) int64 { return max(1, a.Shape()[1:].Count()*int64(a.Type().Size())) }

// gapItems is readGap in items of an array.
func gapItems(a Array) int64 { return readGap / itemBytes(a) }
