package engine

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"sort"
	"unsafe"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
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

// Packed is ragged lists laid end to end.
type Packed struct {
	// Items has those of each row in turn, along axis 0.
	Items Array
	// Shortest and Longest are of the rows that are not null, before any is cut. If there are none, they are NoLimit and 0.
	Shortest, Longest int64
	HasNulls          bool

	spans       format.Spans // in the input
	limit       int64
	consecutive bool // spans holds for Items too
	runs        itemRuns
}

// NoLimit keeps whole rows.
const NoLimit = math.MaxInt64

// Pack lays the rows of ragged lists end to end, and keeps the first limit items of each. It reads the spans, and no item.
func (s *Session) Pack(ctx context.Context, items Array, spans format.Spans, limit int64) (*Packed, error) {
	scratch := s.newScratch(0)
	p := &Packed{spans: spans, limit: limit, consecutive: true, Shortest: NoLimit}
	b := &runBuilder{out: bufio.NewWriterSize(io.NewOffsetWriter(scratch, 0), 64<<10), gap: gapItems(items), ascending: true}
	err := spans.Each(ctx, func(block []format.Span, _ int64) error {
		for _, span := range block {
			p.consecutive = p.consecutive && span.Start == b.total() && span.Length <= limit
			if span.Length == format.NullRow {
				p.HasNulls = true
				continue
			}
			p.Shortest, p.Longest = min(p.Shortest, span.Length), max(p.Longest, span.Length)
			b.add(span.Start, min(span.Length, limit))
			if b.total() > tensor.MaxBytes {
				return errors.New("the lists are past the limit of 4 PiB")
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	last := b.last
	b.finishRun()
	p.runs = itemRuns{b.count, scratch}
	if b.count <= 1 {
		p.Items = Rows(items, tensor.Range{Start: last.from, Step: 1, Count: last.length})
		return p, b.out.Flush()
	}
	shape := items.Shape().Clone()
	shape[0] = b.total()
	if _, err := shape.Bytes(items.Type()); err != nil {
		return nil, err
	}
	p.Items = newPackedItems(items, shape, p.runs, b)
	return p, b.out.Flush()
}

// Origin gives the index in the input of one of the Items.
func (p *Packed) Origin(item int64) (int64, error) {
	_, run, err := p.runs.holding(item, make([]byte, itemRunBytes))
	return run.from + item - run.to, err
}

// SpansOf gives the spans of packed rows in their Items.
func (s *Session) SpansOf(ctx context.Context, p *Packed) (format.Spans, error) {
	if p.consecutive {
		return p.spans, nil
	}
	scratch := s.newFullScratch(p.spans.Rows * format.SpanBytes)
	total := int64(0)
	err := p.spans.Each(ctx, func(block []format.Span, first int64) error {
		for i, span := range block {
			block[i] = format.Span{Start: total, Length: min(span.Length, p.limit)}
			total = block[i].End()
		}
		_, err := scratch.WriteAt(format.BytesOf(block), first*format.SpanBytes)
		return err
	})
	return format.Spans{Rows: p.spans.Rows, Source: scratch}, err
}

// StoreSpans computes an array of spans into scratch space.
func (s *Session) StoreSpans(ctx context.Context, spans Array) (format.Spans, error) {
	scratch := s.newFullScratch(Bytes(spans))
	return format.Spans{Rows: spans.Shape()[0], Source: scratch}, s.Write(ctx, spans, Destination{At: scratch})
}

// SpansArray gives spans as an array of one axis, so that their rows can be picked as any others are.
func SpansArray(spans format.Spans) Array {
	s := inCOrder(tensor.Opaque("span", format.SpanBytes), tensor.Shape{spans.Rows}, spans.Source)
	s.source.uncounted = true
	return s
}

// runBuilder joins the rows that follow one another into runs, and writes those.
type runBuilder struct {
	out  *bufio.Writer // keeps its first error for Flush
	last itemRun       // not yet written
	gap  int64         // see gapItems

	count     int64
	reads     int64    // how many runs are not near the one before
	ascending bool     // no run starts before the end of the one before
	previous  interval // the input's items of the run before last
	first     int64    // the input's item that comes first in the result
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
