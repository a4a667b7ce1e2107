// Package tablerows makes a table's other columns, such as ids and text, follow a shuffle or a take.
//
// It encodes each row of those columns as bytes (codec.go), has the engine move the bytes into the new order in scratch
// space (reorder.go), and decodes them for whoever writes the table. So it works for every format and every Arrow type.
package tablerows

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tproc/tproc/internal/engine"
	ipcformat "github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Sessions starts the sessions in which the rows are moved. Their owner closes them once the table has been written.
type Sessions func() *engine.Session

// Take gives a source with the rows that an index lists among the rows of some sources. It reads nothing until a reader
// asks for rows, and then only that reader's columns.
func Take(sources []format.TableSource, rows tensor.Range, index *engine.Index, sessions Sessions) format.TableSource {
	return &taken{sources: sources, rows: rows, index: index, sessions: sessions, moved: map[string]*encodedRows{}}
}

type taken struct {
	sources  []format.TableSource
	rows     tensor.Range
	index    *engine.Index
	sessions Sessions

	mu    sync.Mutex
	moved map[string]*encodedRows // by the positions of their columns
}

func (t *taken) Name() string { return t.sources[0].Name() }
func (t *taken) Rows() int64  { return t.index.Len() }

// Columns gives those of the first source. Each is nullable if it is so in any source.
func (t *taken) Columns() []format.SourceColumn {
	nullable := map[string]bool{}
	for _, source := range t.sources[1:] {
		for _, column := range source.Columns() {
			nullable[column.Field.Name] = nullable[column.Field.Name] || column.Field.Nullable
		}
	}
	columns := slices.Clone(t.sources[0].Columns())
	for i := range columns {
		field := &columns[i].Field
		field.Nullable = field.Nullable || nullable[field.Name]
	}
	return columns
}

func (t *taken) Values(ctx context.Context, name string, index int) iter.Seq2[[]format.Token, error] {
	return ipcformat.Values(ctx, t, name, index)
}

func (t *taken) OpenColumns(positions []int) (format.ColumnReader, error) {
	input, err := ipcformat.OpenJoined(t.sources, positions)
	if err != nil {
		return nil, err
	}
	empty, err := input.Read(context.Background(), tensor.All(0), batchBytes) // OpenColumns takes no context
	if err != nil {
		_ = input.Close() // it was only read
		return nil, err
	}
	return &reader{taken: t, key: fmt.Sprint(positions), input: input, empty: empty}, nil
}

type reader struct {
	*taken
	key   string
	input format.ColumnReader
	empty arrow.RecordBatch // it has the types and the dictionaries

	spans []format.Span
	data  []byte
	sizes []int // of the buffers of the last batch; see growingIn
}

const (
	// batchBytes bounds what is read at once. Several copies of it are in memory on its way to a writer.
	batchBytes = 1 << 20
	// batchRows bounds a batch, and fits the shortest type of run ends.
	batchRows = 1<<15 - 1
)

func (r *reader) Read(ctx context.Context, rows tensor.Range, limit int64) (arrow.RecordBatch, error) {
	if rows.Count == 0 {
		r.empty.Retain()
		return r.empty, nil
	}
	if !rows.Within(r.Rows()) {
		return nil, fmt.Errorf("%d rows from %d on are wanted of a table that has %d", rows.Count, rows.Start, r.Rows())
	}
	moved, err := r.movedRows(ctx)
	if err != nil {
		return nil, err
	}
	rows.Count = min(rows.Count, batchRows)
	if r.spans, r.data, err = moved.read(rows, min(limit, batchBytes), r.spans, r.data); err != nil {
		return nil, err
	}
	for spans := r.spans; len(spans) > 0; spans = spans[:len(spans)/2] {
		if batch, fits := r.decode(spans); fits {
			return batch, nil
		}
	}
	return nil, fmt.Errorf("a row of %q has more items than its type can count", r.Name())
}

func (r *reader) movedRows(ctx context.Context) (*encodedRows, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.moved[r.key] == nil {
		moved, err := r.move(ctx)
		if err != nil {
			return nil, err
		}
		r.moved[r.key] = moved
	}
	return r.moved[r.key], nil
}

// decode makes a batch of the rows at some spans of r.data. It reports false if they overflow a type's offsets.
func (r *reader) decode(spans []format.Span) (_ arrow.RecordBatch, fits bool) {
	codecs := codecsFor(r.empty)
	// One batch is much like the one before. Growing its buffers step by step would make several times their size in garbage.
	buffers := growingIn(codecs)
	for i, size := range r.sizes {
		*buffers[i] = slices.Grow(*buffers[i], size+size/16)
	}
	for _, s := range spans {
		row := r.data[s.Start:s.End()]
		for _, c := range codecs {
			row = c.decode(row, 1)
		}
	}
	r.sizes = r.sizes[:0]
	for _, buffer := range buffers {
		r.sizes = append(r.sizes, len(*buffer))
	}
	columns := make([]arrow.Array, len(codecs))
	for i, c := range codecs {
		if !c.fits() {
			return nil, false
		}
		columns[i] = array.MakeFromData(c.finish())
	}
	return array.NewRecordBatch(r.empty.Schema(), columns, int64(len(spans))), true
}

func (r *reader) Close() error {
	r.empty.Release()
	return r.input.Close()
}
