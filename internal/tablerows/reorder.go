package tablerows

import (
	"context"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tproc/tproc/internal/engine"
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
	moved := &encodedRows{data: lasting.NewScratch(), width: all.width}
	var data engine.Array
	if all.spans == nil {
		data = engine.Take(all.array(all.count, all.width), r.index, 0)
	} else if data, moved.spans, err = r.takeRagged(ctx, all, temporary, lasting); err != nil {
		return nil, err
	}
	moved.data.Reserve(engine.Bytes(data))
	return moved, temporary.Write(ctx, data, engine.Destination{At: moved.data, Last: true})
}

// takeRagged takes rows of different lengths, as ragged lists of bytes. It gives their data, and their spans in that.
func (r *reader) takeRagged(ctx context.Context, all *encodedRows, temporary, lasting *engine.Session) (engine.Array, io.ReaderAt, error) {
	spans := engine.SpansArray(format.Spans{Rows: all.count, Source: all.spans})
	taken, err := lasting.StoreSpans(ctx, engine.Take(spans, r.index, 0))
	if err != nil {
		return nil, nil, err
	}
	packed, err := temporary.Pack(ctx, all.array(all.size), taken, engine.NoLimit)
	if err != nil {
		return nil, nil, err
	}
	consecutive, err := lasting.SpansOf(ctx, packed)
	return packed.Items, consecutive.Source, err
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
