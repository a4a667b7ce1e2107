package parquet

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// rowReader reads rows of some columns as Arrow arrays. It implements format.ColumnReader.
type rowReader struct {
	file      *file
	columns   []*node
	readers   []*leafReader
	inflater  inflater
	backwards bool  // the last read was
	lowest    int64 // the row at which it then ended
}

// OpenColumns implements format.TableSource.
func (f *file) OpenColumns(positions []int) (format.ColumnReader, error) {
	r := &rowReader{file: f}
	var leaves []*leaf
	for _, position := range positions {
		if position < 0 || position >= len(f.columns) {
			return nil, fmt.Errorf("%q has no column %d", f.name, position)
		}
		r.columns = append(r.columns, f.columns[position])
		leaves = append(leaves, f.columns[position].leaves()...)
	}
	for _, l := range leaves {
		reader := f.swapParked(l, nil)
		if reader == nil {
			reader = &leafReader{file: f, leaf: l}
		}
		// Each holds a page and a dictionary, and together they take half of the memory.
		reader.inMemory = min(smallPage, f.options.Memory/4/int64(len(leaves)))
		r.readers = append(r.readers, reader)
	}
	return r, nil
}

// Close keeps a reader that has stopped inside a large page. The next piece of a split goes on from there,
// and would otherwise inflate that page again.
func (r *rowReader) Close() error {
	for _, reader := range r.readers {
		isCostly := reader.payload.size > smallPage || reader.dictionary.payload.size > smallPage
		goesOn := isCostly && !r.backwards && reader.group != nil && reader.row < reader.group.end()
		if goesOn || r.backwards && reader.replay.has(r.lowest-1) {
			r.file.park(reader.leaf, reader)
		} else {
			reader.close()
		}
	}
	r.readers = nil
	return nil
}

// park keeps a reader for later, in place of any earlier one. It may be nil.
func (f *file) park(l *leaf, reader *leafReader) {
	if earlier := f.swapParked(l, reader); earlier != nil {
		earlier.close()
	}
}

func (f *file) swapParked(l *leaf, reader *leafReader) (earlier *leafReader) {
	f.mu.Lock()
	defer f.mu.Unlock()
	earlier, l.parked = l.parked, reader
	return earlier
}

// batch is some rows of each leaf that is read.
type batch struct {
	rows   int64
	leaves []leafRows
}

func (r *rowReader) Read(ctx context.Context, rows tensor.Range, limit int64) (arrow.RecordBatch, error) {
	last := rows.Start + (rows.Count-1)*rows.Step
	if rows.Count > 0 && (min(rows.Start, last) < 0 || max(rows.Start, last) >= r.file.rows) {
		return nil, fmt.Errorf("rows %d to %d are wanted of a table that has %d", rows.Start, last, r.file.rows)
	}
	limit = min(limit, math.MaxInt32/8)
	read := r.readForwards
	r.backwards = rows.Step < 0 && rows.Count > 0
	if r.backwards {
		read = r.readBackwards
	}
	b, err := read(ctx, rows, limit)
	if err != nil {
		return nil, err
	}
	a := assembler{leaves: b.leaves}
	arrays := make([]arrow.Array, len(r.columns))
	for i, column := range r.columns {
		data, err := a.build(column)
		if err == nil && int64(data.Len()) != b.rows {
			err = errBadLevel
		}
		if err != nil {
			return nil, r.file.inLeaf(column.leaves()[0], err)
		}
		arrays[i] = array.MakeFromData(data)
	}
	return array.NewRecordBatch(arrow.NewSchema(fieldsOf(r.columns), nil), arrays, b.rows), nil
}

// readForwards reads many rows at a time. Only if that meets much larger rows than it expects does it go row by row.
func (r *rowReader) readForwards(ctx context.Context, rows tensor.Range, limit int64) (*batch, error) {
	const mostAtOnce = 4096
	oneRow := int64(r.file.largestValue())
	b, err := r.readSteps(ctx, rows, limit, mostAtOnce, 2*limit)
	if errors.Is(err, errTooLarge) {
		b, err = r.readSteps(ctx, rows, limit, 1, limit+oneRow)
	}
	if errors.Is(err, errTooLarge) {
		err = errs.InFile(r.file.name, fmt.Errorf("row %d needs more than the %d MiB that the budget leaves it; raise memory",
			rows.Start+b.rows*rows.Step, oneRow>>20))
	}
	return b, err
}

// readSteps reads up to most rows at a time until they take limit bytes. It fails with errTooLarge past room bytes.
// Its steps depend only on the rows so far, so it takes the same ones if it is asked again for the rows that it gave.
func (r *rowReader) readSteps(ctx context.Context, rows tensor.Range, limit, most, room int64) (*batch, error) {
	b := &batch{leaves: make([]leafRows, len(r.readers))}
	if rows.Step != 1 {
		most = 1
	}
	for size := int64(0); b.rows < rows.Count && (size < limit || b.rows == 0); {
		if err := ctx.Err(); err != nil {
			return b, err
		}
		row := rows.Start + b.rows*rows.Step
		g := r.file.groupOf(row)
		fitting := (limit - size) * b.rows / max(size, 1)
		count := min(max(1, min(most, 4*b.rows, fitting)), rows.Count-b.rows, g.end()-row)
		for i, reader := range r.readers {
			into := &b.leaves[i]
			before := into.size()
			into.values.limit = int(room - size + before)
			if err := reader.readAt(&r.inflater, g, row, count, into); err != nil {
				reader.group = nil // its place is lost
				return b, r.file.inLeaf(reader.leaf, err)
			}
			size += into.size() - before
		}
		b.rows += count
	}
	return b, nil
}

// readBackwards reads as many of the first rows as should fit. It reads them forwards, and then turns them round.
func (r *rowReader) readBackwards(ctx context.Context, rows tensor.Range, limit int64) (*batch, error) {
	g := r.file.groupOf(rows.Start)
	rowBytes := int64(1)
	for _, reader := range r.readers {
		c := &g.chunks[reader.leaf.index]
		rowBytes += min(max(c.bytes/g.rows, c.entries/g.rows*int64(6+reader.leaf.width)), math.MaxInt32)
	}
	batchRows := max(1, limit/rowBytes)
	for count := min(rows.Count, batchRows); ; count = max(1, count/4) {
		forwards := tensor.Range{Start: rows.Start + (count-1)*rows.Step, Step: -rows.Step, Count: count}
		if err := r.recordLongPages(ctx, forwards.Start, rows.Start+1, batchRows); err != nil {
			return nil, err
		}
		b, err := r.readForwards(ctx, forwards, 2*limit)
		if err != nil {
			return nil, err
		}
		if b.rows < count {
			continue
		}
		for i, reader := range r.readers {
			b.leaves[i] = b.leaves[i].reversed(reader.leaf)
		}
		r.lowest = forwards.Start
		return b, nil
	}
}

// recordLongPages gives a replay to each reader that would pass over many batches to get to the rows [row, end).
func (r *rowReader) recordLongPages(ctx context.Context, row, end, batchRows int64) error {
	const manyBatches = 8
	g := r.file.groupOf(row)
	for _, reader := range r.readers {
		if reader.replay.has(row) {
			continue
		}
		err := reader.seek(&r.inflater, g, row) // it notes the landmarks that no reader has met yet
		if from := reader.landmarkFor(g, row); err == nil && row-from.row > manyBatches*batchRows {
			err = reader.record(ctx, &r.inflater, g, from, min(end, g.end()))
		}
		if err != nil {
			reader.group = nil // its place is lost
		}
		if err != nil && !errors.Is(err, errTooLarge) { // readForwards names a row that is too large
			return r.file.inLeaf(reader.leaf, err)
		}
	}
	return nil
}
