package engine

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Ragged lists are an array of items, and a span of those for each row. Picking rows only picks spans. Pack then lays the
// rows end to end, and PadLists makes a tensor of the result. The functions here read the spans, so their session must not be a forecast.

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
	p := &Packed{spans: spans, limit: limit, consecutive: true, Shortest: NoLimit}
	b := s.newRunBuilder(items)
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
	if err := cmp.Or(err, b.finish()); err != nil {
		return nil, err
	}
	p.runs = b.itemRuns
	shape := append(tensor.Shape{b.total()}, items.Shape()[1:]...)
	if _, err := shape.Bytes(items.Type()); err != nil {
		return nil, err
	}
	if s.engine.needsCells(items, b) {
		if items, b, err = s.inCells(ctx, items, b); err != nil {
			return nil, err
		}
	}
	p.Items = newPackedItems(items, shape, b)
	return p, nil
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
