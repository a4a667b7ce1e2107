package arrow

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/tables"

	arrays "github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// This file makes an ipcFile a format.TableSource, for the writers of other formats. values.go has the Values method.

func (f *ipcFile) Name() string { return f.name }
func (f *ipcFile) Rows() int64  { return f.rows }

// columnReader reads rows by writing them as a small stream in memory, which arrow-go then decodes.
// So it picks rows, merges dictionaries, inflates and swaps bytes with the writer's code.
type columnReader struct {
	plan   *tablePlan
	cursor *rowCursor
	prefix []byte // the schema and the dictionaries, with which each stream starts
}

func (f *ipcFile) OpenColumns(positions []int) (format.ColumnReader, error) {
	self := &tables.Source{TableSource: f, End: f.rows, Positions: positions}
	// Any row may be read, so the dictionaries must be whole.
	others := &tables.Others{Sources: []*tables.Source{self}, Rows: tensor.All(f.rows), Memo: new(format.Native)}
	for _, position := range positions {
		if position < 0 || position >= len(f.fields) {
			return nil, fmt.Errorf("%q has no column %d", f.name, position)
		}
		others.Fields = append(others.Fields, f.schema.Field(position))
	}
	return openColumns(others, f.memory)
}

// openColumns reads the other columns of a table, all of whose rows are in use.
func openColumns(others *tables.Others, memory tables.Budget) (_ format.ColumnReader, err error) {
	p := &tablePlan{memory: memory, Plan: &tables.Plan{Others: others}}
	if p.others, err = newOtherColumns(others); err != nil {
		return nil, err
	}
	for i, field := range others.Fields {
		p.Outputs = append(p.Outputs, tables.Output{Field: field, Other: i})
	}
	// 128-bit integers stay disguised as decimals, since arrow-go has no type for them.
	schema := arrow.NewSchema(p.others.Fields, nil)
	encoded := encodeWithLibrary(schema)
	if err := p.setLayouts(schema, encoded); err != nil {
		return nil, err
	}
	r := &columnReader{plan: p, cursor: p.newCursor(), prefix: frame(encoded, 0)}
	ctx := context.Background() // OpenColumns takes none
	err = p.eachDictionary(ctx, r.cursor, &p.memory, func(b *body) (err error) {
		if err := p.memory.Spend(2*b.size, "a dictionary"); err != nil {
			return err
		}
		r.prefix, err = appendMessage(ctx, r.prefix, b)
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *columnReader) Read(ctx context.Context, rows tensor.Range, limit int64) (arrow.RecordBatch, error) {
	r.plan.others.Rows = rows
	if err := r.plan.others.CheckRows(); err != nil {
		return nil, err
	}
	b, err := r.plan.fittingBody(ctx, r.cursor, 0, min(rows.Count, maxBatchRows), limit)
	if err != nil {
		return nil, err
	}
	memory := r.plan.memory
	if b.size > limit {
		// The file says how large one row is, so it must not be allocated unchecked.
		if err := memory.Spend(b.size-limit, "one row"); err != nil {
			return nil, err
		}
	}
	stream, err := appendMessage(ctx, slices.Clip(r.prefix), b)
	if err != nil {
		return nil, err
	}
	reader, err := ipc.NewReader(bytes.NewReader(stream), ipc.WithMetadataSizeLimit(0))
	if err != nil {
		return nil, errBadSchema
	}
	defer reader.Release()
	if !reader.Next() || slices.ContainsFunc(reader.RecordBatch().Columns(), isInvalid) {
		return nil, tables.Damaged("the rows from %d on are not valid Arrow arrays", rows.Start)
	}
	decoded := reader.RecordBatch()
	decoded.Retain()
	return decoded, nil
}

// isInvalid checks what gathering copies unchecked, such as dictionary indices and UTF-8, since arrow-go's accessors trust it.
func isInvalid(column arrow.Array) bool {
	// arrow-go's validator refuses the arrays of type null that its own reader makes.
	return !hasNullType(column.DataType()) && arrays.ValidateFull(column) != nil
}

func hasNullType(t arrow.DataType) bool {
	switch t := tables.StorageOf(t).(type) {
	case *arrow.DictionaryType:
		return hasNullType(t.ValueType)
	case arrow.NestedType:
		return slices.ContainsFunc(t.Fields(), func(f arrow.Field) bool { return hasNullType(f.Type) })
	}
	return tables.StorageOf(t).ID() == arrow.NULL
}

func (r *columnReader) Close() error {
	r.cursor.close()
	r.cursor.spills.replace(nil)
	return nil
}

// appendMessage appends a batch that has no tensors to a stream.
func appendMessage(ctx context.Context, stream []byte, b *body) ([]byte, error) {
	out := bytes.NewBuffer(stream)
	out.Grow(int(b.size) + 2*alignment*(len(b.buffers)+len(b.nodes)))
	w := &messageWriter{to: bufio.NewWriter(out), offset: int64(len(stream))}
	if err := w.startPlain(b); err != nil {
		return nil, err
	}
	for _, buffer := range b.buffers {
		if err := b.writeBuffer(ctx, buffer, w.to, nil); err != nil {
			return nil, err
		}
		if err := pad(w.to, buffer.size); err != nil {
			return nil, err
		}
	}
	err := w.to.Flush()
	return out.Bytes(), err
}
