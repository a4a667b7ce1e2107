package arrow

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
)

// raggedReader finds the items of a column that has null or ragged rows, and writes a span for each row.
//
// It checks and locates each stretch of rows that are not null as the locator does a whole column. The values of
// the null rows between two stretches become items of no row, so that a batch stays one chunk.
type raggedReader struct {
	locator
	messageReader
	spans io.Writer
	items int64 // located so far, with those of pending

	pending   span // values that have yet to be added to the chunks
	mayBridge bool // the next values start a stretch, so they need not follow straight on from pending
}

// KeptScratch implements tables.RaggedSource.
func (f *ipcFile) KeptScratch() store.Scratch {
	scratch := f.options.Scratch.NewScratch()
	f.streams = append(f.streams, scratch)
	return scratch
}

// ReadRagged implements tables.RaggedSource.
func (f *ipcFile) ReadRagged(ctx context.Context, candidate *tables.Candidate) (*format.Ragged, error) {
	defer f.spill.release()
	scratch := f.KeptScratch()
	r := &raggedReader{spans: io.NewOffsetWriter(scratch, 0)}
	r.locator = locator{Candidate: candidate, chunks: chunks{file: f}, intercept: r.addSpan}
	block := make([]format.Span, min(f.rows, 4096))
	err := f.eachBatchOf(ctx, &r.messageReader, candidate.Position(), func(column *array, firstRow int64) error {
		for first := int64(0); first < column.length; first += int64(len(block)) {
			spans := block[:min(int64(len(block)), column.length-first)]
			if err := cmp.Or(ctx.Err(), r.addRows(column, spans, first, firstRow)); err != nil {
				return err
			}
		}
		r.flush()
		return r.err
	})
	if err != nil {
		return nil, err
	}
	items, err := r.Items(r.items, r.data())
	return &format.Ragged{Items: items, Spans: format.Spans{Rows: f.rows, Source: scratch}}, err
}

// addRows locates some rows of a batch, from first on, and writes their spans. firstRow is that of the batch.
func (r *raggedReader) addRows(column *array, spans []format.Span, first, firstRow int64) error {
	clear(spans)
	rows, step := r.markNulls(span{column, first, 1, int64(len(spans))}, spans)
	r.readLengths(rows, spans)
	for i := 0; i < len(spans) && r.err == nil; {
		if spans[i].Length == format.NullRow {
			spans[i].Start = r.items
			i++
			continue
		}
		end := i + 1
		for end < len(spans) && spans[end].Length != format.NullRow && spans[end].Start == spans[end-1].End() {
			end++
		}
		if why := r.addStretch(rows.array, spans[i:end], place{firstRow: firstRow + first + int64(i), step: step}); why != "" {
			return cmp.Or(r.err, fmt.Errorf("%s, and %w", why, format.ErrTooIrregular))
		}
		i = end
	}
	if r.err != nil {
		return r.err
	}
	_, err := r.spans.Write(format.BytesOf(spans))
	return err
}

// markNulls follows the path through the structs around a row, any of which may make it null.
// It gives the rows inside them, and the steps that it took.
func (r *raggedReader) markNulls(rows span, spans []format.Span) (inside span, step int) {
	for ; ; step++ {
		for i := r.firstNull(rows); i < rows.count; i++ {
			if r.isNull(rows.array, rows.start+i) {
				spans[i].Length = format.NullRow
			}
		}
		if step == len(r.Path) || r.Path[step] == tables.IntoList {
			return rows, step
		}
		rows = r.slice(&rows.children[r.Path[step]], rows.start, rows.start+rows.count)
	}
}

// readLengths fills in the spans of the rows that are not null, with the items as the batch numbers them.
func (r *raggedReader) readLengths(rows span, spans []format.Span) {
	var spanOf func(row int64) format.Span
	width := offsetWidth(rows.storage)
	switch {
	case tables.IsListView(rows.storage):
		spanOf = func(row int64) format.Span {
			return format.Span{Start: r.int(&rows.buffers[offsetsBuffer], row, width), Length: r.int(&rows.buffers[sizesBuffer], row, width)}
		}
	case hasOffsets(rows.storage):
		spanOf = func(row int64) format.Span {
			start := r.int(&rows.buffers[offsetsBuffer], row, width)
			return format.Span{Start: start, Length: r.int(&rows.buffers[offsetsBuffer], row+1, width) - start}
		}
	default:
		length := r.FixedLength()
		spanOf = func(row int64) format.Span { return format.Span{Start: row * length, Length: length} }
	}
	for i := range rows.count {
		if spans[i].Length == format.NullRow {
			continue
		}
		s := spanOf(rows.start + i)
		if hasOffsets(rows.storage) {
			s.Length = r.slice(&rows.children[0], s.Start, s.Start+s.Length).count
		}
		spans[i] = s
	}
}

// addStretch locates rows whose items follow one another, and renumbers their spans. at is the place of the first row.
func (r *raggedReader) addStretch(rows *array, spans []format.Span, at place) (why string) {
	start, end := spans[0].Start, spans[len(spans)-1].End()
	r.mayBridge = true
	why = r.locateItems(rows, start, end, at)
	if why != "" {
		// The place of a stretch cannot tell rows of different lengths apart, so look for the first that is at fault.
		for _, s := range spans {
			if own := r.locateItems(rows, s.Start, s.End(), at); own != "" {
				return own
			}
			at.firstRow++
		}
		return why
	}
	for i := range spans {
		spans[i].Start += r.items - start
	}
	total, err := tables.AddCounts(r.items, end-start)
	r.items = total
	r.setErr(err)
	return ""
}

// locateItems checks the items [start, end) of some rows. Its message takes them all to be of the first row.
func (r *raggedReader) locateItems(rows *array, start, end int64, at place) (why string) {
	if start == end {
		return ""
	}
	if hasOffsets(rows.storage) {
		at = place{firstRow: at.firstRow, perRow: end - start, step: at.step + 1, depth: 1}
		return r.locate(&r.pageCache, r.slice(&rows.children[0], start, end), at)
	}
	length := r.FixedLength()
	at.perRow = (end - start) / length
	return r.locate(&r.pageCache, r.slice(rows, start/length, end/length), at)
}

// addSpan appends some values to the items.
func (r *raggedReader) addSpan(values span) {
	gap := values.start - r.pending.start - r.pending.count
	bridges := r.mayBridge && gap > 0 && gap%r.ItemValues() == 0
	r.mayBridge = false
	if r.pending.count == 0 || gap != 0 && !bridges {
		r.flush()
		r.pending = values
		return
	}
	r.items += gap / r.ItemValues()
	r.pending.count += gap + values.count
}

func (r *raggedReader) flush() {
	if r.pending.count > 0 {
		r.setErr(r.addValues(&r.pageCache, r.pending))
	}
	r.pending = span{}
}
