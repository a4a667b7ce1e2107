package arrow

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

const (
	// decodedBytes is how much is asked of another format at once. It does not depend on the budget, so that the output does not.
	decodedBytes = 2 << 20
	// adapterBytes covers the arrays that a source gives, and the growing buffer into which they are encoded.
	adapterBytes = 4 * decodedBytes
)

// adapter makes a table source of another format look like an IPC file. arrow-go encodes each batch that the source gives
// as a small stream in memory. That costs one copy, and then the code that reads IPC files handles every type for both.
type adapter struct {
	source         format.TableSource
	positions      []int // of the columns in the source
	batchPositions []int // of the columns in the batches: 0, 1, 2 and so on
	// header is the stream of a batch without rows. It has the layouts and the dictionaries.
	header *ipcFile
	// prefix is the bytes of header that precede its batch. Every later stream must start with them.
	prefix []byte
}

func newAdapter(source format.TableSource, positions []int) (*adapter, error) {
	a := &adapter{source: source, positions: positions}
	for i := range positions {
		a.batchPositions = append(a.batchPositions, i)
	}
	reader, err := a.open()
	if err != nil {
		return nil, err
	}
	defer reader.Close()        //nolint:errcheck // it was only read
	ctx := context.Background() // no rows are read
	empty, err := reader.Read(ctx, tensor.All(0), decodedBytes)
	if err != nil {
		return nil, err
	}
	defer empty.Release()
	if err := a.checkTypes(empty.Schema()); err != nil {
		return nil, err
	}
	stream, err := encodeStream(empty)
	if err != nil {
		return nil, err
	}
	options := format.ReadOptions{Memory: tables.DefaultMemory}.WithDefaults()
	if a.header, err = openIPC(source.Name(), bytes.NewReader(stream), int64(len(stream)), false, options); err != nil {
		return nil, err
	}
	err = a.header.eachStreamMessage(&messageReader{}, func(m message) error {
		a.prefix = stream[:m.offset] // the batch is the last message
		return nil
	})
	if err != nil {
		return nil, err
	}
	return a, a.header.scan(ctx, func(*pageCache, *batch, int64) error { return a.brokenError("rows for an empty range") })
}

func (a *adapter) open() (format.ColumnReader, error) { return a.source.OpenColumns(a.positions) }

// brokenError reports a source that does not keep to the contract of format.ColumnReader.
func (a *adapter) brokenError(gave string) error {
	return fmt.Errorf("the reader of %q gave %s", a.source.Name(), gave)
}

// checkTypes makes sure that the batches have the columns that the source lists, which gathering relies on.
func (a *adapter) checkTypes(schema *arrow.Schema) error {
	listed := map[int]arrow.DataType{}
	for _, column := range a.source.Columns() {
		listed[column.Position] = column.Field.Type
	}
	matches := func(position int, f arrow.Field) bool { return arrow.TypeEqual(listed[position], f.Type) }
	if !slices.EqualFunc(a.positions, schema.Fields(), matches) {
		return a.brokenError("other columns than it lists")
	}
	return nil
}

// read gives the wanted rows, or the first of them, as a batch in memory.
func (a *adapter) read(ctx context.Context, reader format.ColumnReader, wanted tensor.Range, r *messageReader) (*batch, error) {
	decoded, err := reader.Read(ctx, wanted, decodedBytes)
	if err != nil {
		return nil, err
	}
	defer decoded.Release()
	if n := decoded.NumRows(); n < 1 || n > wanted.Count {
		return nil, a.brokenError(fmt.Sprintf("%d rows where 1 to %d were wanted", n, wanted.Count))
	}
	stream, err := encodeStream(decoded)
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(stream, a.prefix) {
		return nil, a.brokenError("batches whose types or dictionaries differ")
	}
	file := &ipcFile{
		name: a.header.name, in: bytes.NewReader(stream), size: int64(len(stream)), options: a.header.options,
		decodedSchema: a.header.decodedSchema, header: a.header,
	}
	return r.recordBatch(file, int64(len(a.prefix)))
}

func encodeStream(b arrow.RecordBatch) ([]byte, error) {
	var stream bytes.Buffer
	size := uint64(4 << 10) // for the metadata
	for _, column := range b.Columns() {
		size += column.Data().SizeInBytes()
	}
	stream.Grow(int(min(size, decodedBytes))) // a slice counts all the bytes of the array that it was cut from
	w := ipc.NewWriter(&stream, ipc.WithSchema(b.Schema()))
	if err := w.Write(b); err != nil {
		return nil, err
	}
	err := w.Close()
	return stream.Bytes(), err
}
