package parquet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	pq "github.com/parquet-go/parquet-go/format"

	arrowio "github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/format"
)

// fileWriter writes one output, a chunk at a time.
type fileWriter struct {
	*filePlan
	pages *pageWriter
	data  format.Filler // nil if the file is only measured
	// groups has the encoded metadata of each row group. Decoded, it would take four times the memory.
	groups []encodedGroup
}

func (w *fileWriter) measures() bool { return w.data == nil }

// measure gives the size of the file without compression. It reads the other columns, but no tensor.
func (p *filePlan) measure(ctx context.Context) (int64, error) {
	pages := newPageWriter(io.Discard, pq.Uncompressed, 2)
	err := p.write(ctx, pages, nil)
	size := pages.offset + pages.measured
	// A codec adds a little to bytes that it cannot shorten, and larger offsets take more room in the footer.
	return size + size/2000 + 64*int64(len(p.leaves)), err
}

func (p *filePlan) write(ctx context.Context, pages *pageWriter, data format.Filler) error {
	w := &fileWriter{filePlan: p, pages: pages, data: data}
	// The scales that the schema lists come first, since the codes may be the last to read their input.
	schema, err := p.Schema(ctx, data)
	for g := range p.groups() {
		if err != nil {
			break
		}
		if err = w.writeGroup(ctx, g); err == nil {
			schema, err = p.readableSchema(schema) // after each group, so that a refusal comes early
		}
	}
	if err := cmp.Or(err, pages.stop()); err != nil {
		return err
	}
	footer, err := w.footer(schema)
	if err != nil {
		return err
	}
	if len(footer) > maxFooterBytes {
		return fmt.Errorf("the footer would take %d bytes, past the limit of 256 MiB; split the output", len(footer))
	}
	pages.put(footer)
	pages.put(append(binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), magic...))
	return pages.out.Flush()
}

func (w *fileWriter) writeGroup(ctx context.Context, g groupPlan) (err error) {
	group := &groupMetadata{Rows: g.rows, Chunks: make([]chunkEntry, len(w.leaves))}
	for i, l := range w.leaves {
		group.Chunks[i].Metadata = chunkMetadata{Type: l.physical, Path: l.path, Codec: w.codec}
	}
	var source *groupMetadata
	if g.whole != nil {
		if source, err = g.source.TableSource.(*file).storedGroup(g.whole); err != nil {
			return err
		}
	}
	for i := range w.Outputs {
		if err := w.writeColumn(ctx, i, g, group, source); err != nil {
			return err
		}
	}
	last, err := w.pages.take(ctx)
	if err != nil {
		return err
	}
	last.then = func() { w.endGroup(group) }
	w.pages.send(last, nil)
	return nil
}

// writeColumn writes the chunks that one of the Outputs has in a group. source is the metadata of g.whole.
func (w *fileWriter) writeColumn(ctx context.Context, index int, g groupPlan, group, source *groupMetadata) error {
	o, column := w.Outputs[index], w.columns[index]
	leaves := column.leaves()
	chunks := group.Chunks[leaves[0].index:]
	stored := w.copyable(o, g)
	switch {
	case stored != nil && storedAlike(stored, column):
		f := g.source.TableSource.(*file)
		for i, l := range stored.leaves() {
			if err := w.copyChunk(ctx, &chunks[i].Metadata, f, l, g.whole, &source.Chunks[l.index].Metadata); err != nil {
				return err
			}
		}
		return nil
	case o.Tensor != nil:
		return w.writeTensor(ctx, &chunks[0].Metadata, column, o.Tensor, g)
	}
	return w.writeOther(ctx, chunks, column, o.Other, g)
}

// endGroup encodes the metadata of a group whose pages have been written.
func (w *fileWriter) endGroup(group *groupMetadata) {
	group.Start = group.Chunks[0].Metadata.start()
	for i := range group.Chunks {
		group.Bytes += group.Chunks[i].Metadata.Bytes
		group.Stored += group.Chunks[i].Metadata.Stored
	}
	encoded, err := thrift.Marshal(compact, group)
	w.pages.fail(err)
	w.groups = append(w.groups, bytes.Clone(encoded))
}

func (w *fileWriter) footer(schema *arrow.Schema) ([]byte, error) {
	metadata := fileMetadata{Version: 2, Schema: w.schema, Rows: w.Rows, Groups: w.groups, CreatedBy: "tproc"}
	pairs := schema.Metadata()
	for i, key := range pairs.Keys() {
		if key != arrowSchemaKey {
			metadata.Pairs = append(metadata.Pairs, pq.KeyValue{Key: key, Value: pairs.Values()[i]})
		}
	}
	encoded := base64.StdEncoding.EncodeToString(arrowio.EncodeSchema(schema))
	metadata.Pairs = append(metadata.Pairs, pq.KeyValue{Key: arrowSchemaKey, Value: encoded})
	metadata.Orders = slices.Repeat([]pq.ColumnOrder{{Value: &pq.TypeDefinedOrder{}}}, len(w.leaves))
	return thrift.Marshal(compact, &metadata)
}
