package tablerows

import (
	"bufio"
	"context"
	"fmt"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// move gives the reader's columns with their rows in the order of the index.
func (r *reader) move(ctx context.Context) (*encodedRows, error) {
	lasting := r.sessions()
	if r.index.Ascending() {
		return r.encodeListed(ctx, lasting)
	}
	temporary := r.sessions()
	defer func() { _ = temporary.Close() }() // it holds nothing that is still needed
	defer temporary.ReleaseSlabs()           // decoding the rows fills the heap next
	all, err := r.encodeAll(ctx, temporary)
	if err != nil {
		return nil, err
	}
	moved := &encodedRows{count: r.index.Len(), width: all.width, data: lasting.NewScratch()}
	index, cell := r.index, all.width
	if all.spans != nil {
		moved.spans = lasting.NewScratch()
		cell = cellFor(all)
		if index, err = cellsOf(ctx, temporary, all, r.index, cell, moved.spans); err != nil {
			return nil, err
		}
	}
	moved.size = index.Len() * cell
	moved.data.Reserve(moved.size)
	cells := engine.Take(matrix(all.data, tensor.CeilDiv(all.size, cell), cell), index, 0)
	return moved, temporary.Write(ctx, cells, engine.Destination{At: moved.data, Last: true})
}

func matrix(data store.Scratch, rows, width int64) engine.Array {
	return engine.Stored(tensor.Uint8, tensor.Shape{rows, width}, format.Data{Source: data}, false)
}

// The engine moves rows of one length. So the data of others is cut into cells of equal size, and a row is moved by moving
// the cells that it touches.
const minCell, maxCell = 8, 64 << 10

// cellFor gives a size near that of the average row. The cells then take at most three times the bytes of the rows.
func cellFor(rows *encodedRows) int64 {
	average := min(max(rows.size/rows.count, minCell), maxCell)
	return 1 << (bits.Len64(uint64(average)) - 1)
}

// cellsOf lists the cells of the rows that an index lists. It writes where each row lies in those cells to spans.
func cellsOf(ctx context.Context, s *engine.Session, all *encodedRows, index *engine.Index, cell int64, spans store.Scratch) (*engine.Index, error) {
	lister := &cellLister{cell: cell, cells: s.NewIndexWriter(tensor.CeilDiv(all.size, cell)), spans: appender(spans)}
	list := engine.Stored(tensor.Opaque("", spanBytes), tensor.Shape{all.count}, format.Data{Source: all.spans}, false)
	if err := s.Write(ctx, engine.Take(list, index, 0), engine.Destination{InOrder: lister, Last: true}); err != nil {
		return nil, err
	}
	if err := lister.spans.Flush(); err != nil {
		return nil, err
	}
	return lister.cells.Finish()
}

type cellLister struct {
	cell  int64
	cells *engine.IndexWriter
	spans *bufio.Writer
	size  int64 // of the cells listed so far
}

// Write takes whole spans.
func (l *cellLister) Write(data []byte) (int, error) {
	for _, s := range spansIn(data) {
		start := l.size + s.start%l.cell
		putSpan(l.spans, span{start, start + s.end - s.start})
		for cell := s.start / l.cell; cell*l.cell < s.end; cell++ {
			if err := l.cells.Add(cell); err != nil {
				return 0, err
			}
			l.size += l.cell
		}
	}
	return len(data), nil
}

// batch is some consecutive rows of the input.
type batch struct {
	arrow.RecordBatch
	first, end int64
	columns    []*array.Data
}

// load replaces b with the input's rows from first on.
func (r *reader) load(ctx context.Context, b *batch, first, count int64) error {
	b.release()
	if err := ctx.Err(); err != nil {
		return err
	}
	read, err := r.input.Read(ctx, r.rows.Pick(tensor.Range{Start: first, Step: 1, Count: count}), batchBytes)
	if err != nil {
		return err
	}
	*b = batch{RecordBatch: read, first: first, end: first + read.NumRows()}
	if read.NumRows() < 1 || read.NumRows() > count {
		return fmt.Errorf("the reader of %q gave %d rows where 1 to %d were wanted", r.Name(), read.NumRows(), count)
	}
	for _, column := range read.Columns() {
		b.columns = append(b.columns, column.Data().(*array.Data))
	}
	return nil
}

func (b *batch) release() {
	if b.RecordBatch != nil {
		b.Release()
		b.RecordBatch = nil
	}
}

// encodeRows encodes some rows of the input. next gives their numbers in ascending order, a few at a time, and then none.
func (r *reader) encodeRows(ctx context.Context, session *engine.Session, next func() ([]int64, error)) (*encodedRows, error) {
	w, codecs := newRowWriter(session), codecsFor(r.empty)
	var b batch
	defer b.release()
	var encoded []byte
	for {
		rows, err := next()
		if err != nil {
			return nil, err
		}
		if len(rows) == 0 {
			return w.finish()
		}
		for _, row := range rows {
			if row >= b.end {
				if err := r.load(ctx, &b, row, rows[len(rows)-1]+1-row); err != nil {
					return nil, err
				}
			}
			encoded = encoded[:0]
			for i, c := range codecs {
				encoded = c.encode(encoded, b.columns[i], int(row-b.first), 1)
			}
			if err := w.add(encoded); err != nil {
				return nil, err
			}
		}
	}
}

// inBatches calls fill for one part after another of a list of count rows.
func inBatches(count int64, fill func(rows []int64, first int64) error) func() ([]int64, error) {
	rows, done := make([]int64, min(count, batchRows)), int64(0)
	return func() ([]int64, error) {
		rows = rows[:min(int64(len(rows)), count-done)]
		if len(rows) == 0 {
			return nil, nil
		}
		err := fill(rows, done)
		done += int64(len(rows))
		return rows, err
	}
}

// encodeListed encodes the rows of an ascending index, which need not be moved afterwards.
func (r *reader) encodeListed(ctx context.Context, session *engine.Session) (*encodedRows, error) {
	return r.encodeRows(ctx, session, inBatches(r.index.Len(), r.index.Read))
}

func (r *reader) encodeAll(ctx context.Context, session *engine.Session) (*encodedRows, error) {
	return r.encodeRows(ctx, session, inBatches(r.rows.Count, func(rows []int64, first int64) error {
		for i := range rows {
			rows[i] = first + int64(i)
		}
		return nil
	}))
}
