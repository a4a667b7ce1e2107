package arrow

import (
	"bytes"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// batch says where the buffers of one record batch or dictionary batch are.
type batch struct {
	file          *ipcFile
	offset        int64 // of its message
	metadataBytes int64
	rows          int64
	codec         codec
	columns       []array
}

// damagedError says what is wrong with the batch, as in "has offsets that run backwards".
func (b *batch) damagedError(fault string) error {
	return tables.Damaged("the batch at byte %d %s", b.offset, fault)
}

// batchParser matches a message's flat lists of nodes and buffers with the tree of fields.
// It keeps its first error in err, and gives zeros and no arrays from then on.
type batchParser struct {
	message
	batch *batch
	err   error
	// The entries of the lists that no field has taken yet.
	nodes, buffers, variadicCounts []byte
}

// newBatchParser starts on a RecordBatch table, which is the header of m or, for a dictionary, lies in the header.
func newBatchParser(file *ipcFile, m message, header flatTable) batchParser {
	b := &batch{file: file, offset: m.offset, rows: header.int64(batchLengthSlot), metadataBytes: m.body - m.offset}
	p := batchParser{
		message:        m,
		batch:          b,
		nodes:          header.vector(batchNodesSlot, nodeBytes),
		buffers:        header.vector(batchBuffersSlot, rangeBytes),
		variadicCounts: header.vector(batchVariadicCountsSlot, 8),
	}
	if compression := header.table(batchCompressionSlot); compression.exists() {
		b.codec = lz4Codec + codec(compression.int8(compressionCodecSlot))
		if b.codec != lz4Codec && b.codec != zstdCodec || compression.int8(compressionMethodSlot) != compressEachBuffer {
			p.err = fmt.Errorf("the batch at byte %d has a compression other than lz4 and zstd", m.offset)
		}
	}
	if header.err != nil {
		p.err = header.err
	}
	return p
}

func parseBatch(file *ipcFile, m message, header flatTable, fields []*field) (*batch, error) {
	p := newBatchParser(file, m, header)
	b := p.batch
	b.columns = p.arrays(fields)
	p.require(len(p.nodes) == 0 && b.rows >= 0 && b.rows <= tensor.MaxBytes)
	for i := range b.columns {
		p.require(b.columns[i].length == b.rows)
	}
	return b, p.err
}

// require records an error unless ok, and reports whether all is well so far.
func (p *batchParser) require(ok bool) bool {
	if !ok && p.err == nil {
		p.err = p.batch.damagedError("does not agree with the schema or with its own length")
	}
	return p.err == nil
}

// next takes a count or an offset from the front of a list.
func (p *batchParser) next(list *[]byte) int64 {
	if len(*list) >= 8 {
		value := integers.Signed((*list)[:8])
		*list = (*list)[8:]
		if value >= 0 && value <= tensor.MaxBytes {
			return value
		}
	}
	p.require(false)
	return 0
}

// arrays takes the entries of some fields and of their children, in depth-first order.
func (p *batchParser) arrays(fields []*field) []array {
	arrays := make([]array, len(fields))
	for i, f := range fields {
		a := &arrays[i]
		*a = array{field: f, batch: p.batch, length: p.next(&p.nodes), nulls: p.next(&p.nodes)}
		first, count, isView := fixedBuffers(f.storage, p.version)
		if isView {
			count += p.next(&p.variadicCounts)
		}
		if !p.require(a.nulls <= a.length && count <= int64(len(p.buffers)/rangeBytes)+1) {
			return nil
		}
		a.buffers = make([]buffer, count)
		for j := first; j < count; j++ {
			offset := p.body + p.next(&p.buffers)
			stored := p.next(&p.buffers)
			p.require(stored == 0 || offset+stored <= p.end)
			a.buffers[j] = buffer{batch: p.batch, offset: offset, stored: stored, size: unresolved}
		}
		for j := range first {
			a.buffers[j].batch = p.batch // not stored, so it is empty
		}
		a.children = p.arrays(f.children)
	}
	return arrays
}

// fixedBuffers says that a batch stores the buffers [first, count) of a type. first is 1 if it has no validity bitmap.
// A view of strings or binary values has more buffers, and each batch says how many.
func fixedBuffers(t arrow.DataType, version int64) (first, count int64, isView bool) {
	if version > version4 {
		first = 1 // for unions, which lost their bitmap in version 5
	}
	switch t.ID() {
	case arrow.NULL, arrow.RUN_END_ENCODED:
		return 1, 1, false
	case arrow.SPARSE_UNION:
		return first, 2, false
	case arrow.DENSE_UNION:
		return first, 3, false
	case arrow.STRUCT, arrow.FIXED_SIZE_LIST:
		return 0, 1, false
	case arrow.BINARY, arrow.STRING, arrow.LARGE_BINARY, arrow.LARGE_STRING, arrow.LIST_VIEW, arrow.LARGE_LIST_VIEW:
		return 0, 3, false
	case arrow.BINARY_VIEW, arrow.STRING_VIEW:
		return 0, 2, true
	}
	return 0, 2, false
}

// columnStart counts the entries of a batch's lists that come before those of a column.
// buffers leaves out the data buffers of the views, whose number differs from batch to batch.
type columnStart struct{ nodes, buffers, views int64 }

// parseColumn parses one column of a record batch. It skips the others without visiting their fields,
// or reading a wide table column by column would take quadratic time.
func parseColumn(file *ipcFile, m message, position int) (*array, error) {
	if file.columnStarts[m.version] == nil {
		if file.columnStarts == nil {
			file.columnStarts = map[int64][]columnStart{}
		}
		file.columnStarts[m.version] = columnStarts(file.fields, m.version)
	}
	start := file.columnStarts[m.version][position]
	p := newBatchParser(file, m, m.header)
	for i := int64(0); i < start.views && p.err == nil; i++ {
		start.buffers += p.next(&p.variadicCounts)
		p.require(start.buffers <= tensor.MaxBytes)
	}
	if !p.require(nodeBytes*start.nodes <= int64(len(p.nodes)) && rangeBytes*start.buffers <= int64(len(p.buffers))) {
		return nil, p.err
	}
	p.nodes = p.nodes[nodeBytes*start.nodes:]
	p.buffers = p.buffers[rangeBytes*start.buffers:]
	arrays := p.arrays(file.fields[position : position+1])
	if p.err != nil {
		return nil, p.err
	}
	return &arrays[0], nil
}

func columnStarts(fields []*field, version int64) []columnStart {
	var next columnStart
	var skip func(f *field)
	skip = func(f *field) {
		first, count, isView := fixedBuffers(f.storage, version)
		next.nodes++
		next.buffers += count - first
		if isView {
			next.views++
		}
		for _, child := range f.children {
			skip(child)
		}
	}
	starts := make([]columnStart, len(fields))
	for i, f := range fields {
		starts[i] = next
		skip(f)
	}
	return starts
}

// lastBatch avoids parsing a batch that has the same metadata as the one before it, as most batches of tensors do.
type lastBatch struct {
	batch    *batch
	metadata []byte
	body     int64 // the offset of its body
}

// parse gives the record batch of m. It is valid until the next call.
func (l *lastBatch) parse(file *ipcFile, m message) (*batch, error) {
	if l.batch != nil && l.batch.codec == uncompressed && bytes.Equal(l.metadata, m.header.data) {
		l.batch.offset = m.offset
		l.batch.metadataBytes = m.body - m.offset
		moveBuffers(l.batch.columns, m.body-l.body)
	} else {
		b, err := parseBatch(file, m, m.header, file.fields)
		if err != nil {
			return nil, err
		}
		l.batch = b
		l.metadata = append(l.metadata[:0], m.header.data...)
	}
	l.body = m.body
	return l.batch, nil
}

func moveBuffers(arrays []array, by int64) {
	for i := range arrays {
		for j := range arrays[i].buffers {
			arrays[i].buffers[j].offset += by
		}
		moveBuffers(arrays[i].children, by)
	}
}
