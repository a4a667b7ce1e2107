package arrow

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// batch says where the buffers of one record or dictionary batch are.
type batch struct {
	part    *part
	offset  int64 // of its message
	rows    int64
	codec   codec
	columns []array

	metadataBytes int64
}

// array is one field's share of a batch.
type array struct {
	*field
	batch         *batch
	length, nulls int64
	buffers       []buffer // the first is the validity bitmap, even for types that have none
	children      []array
}

// buffer is a range of the file. In a compressed batch, pages.resolve must see it before its fields are used.
type buffer struct {
	batch          *batch
	offset, stored int64
	size           int64 // once inflated; -1 until resolved
	codec          codec
	decoder        store.Codec // see packedBuffer
	last           *page
}

func (b *buffer) packed() packedBuffer { return packedBuffer{b.decoder, b.offset, b.stored, b.size} }

// offsetWidth gives the width of the offsets of a type that has them.
func offsetWidth(t arrow.DataType) int64 {
	switch t.ID() {
	case arrow.LARGE_LIST, arrow.LARGE_LIST_VIEW, arrow.LARGE_BINARY, arrow.LARGE_STRING:
		return 8
	}
	return 4
}

func byteWidth(t arrow.DataType) int64 { return int64(t.(arrow.FixedWidthDataType).BitWidth() / 8) }

// batchParser deals out a message's flat lists of nodes and buffers to the fields.
type batchParser struct {
	message
	batch                    *batch
	nodes, buffers, variadic []byte
}

func newBatchParser(p *part, m message, header table) batchParser {
	b := &batch{part: p, offset: m.offset, rows: header.int(0, 8), metadataBytes: m.body - m.offset}
	if header.has(3) {
		compression := header.table(3)
		b.codec = lz4Codec + codec(compression.int(0, 1))
		if b.codec != lz4Codec && b.codec != zstdCodec || compression.int(1, 1) != 0 {
			failf("the batch at byte %d has a compression other than lz4 and zstd", m.offset)
		}
	}
	return batchParser{m, b, header.vector(1, 16), header.vector(2, 16), header.vector(4, 8)}
}

func parseBatch(p *part, m message, header table, fields []*field) *batch {
	parser := newBatchParser(p, m, header)
	b := parser.batch
	b.columns = parser.arrays(fields)
	parser.require(len(parser.nodes) == 0 && b.rows >= 0 && b.rows <= tensor.MaxBytes)
	for i := range b.columns {
		parser.require(b.columns[i].length == b.rows)
	}
	return b
}

// columnStart counts the entries of a batch's lists that come before a column's own. Each view adds more buffers.
type columnStart struct{ nodes, buffers, views int64 }

// parseColumn parses one column of a record batch, and passes over the others without a look at their fields.
func parseColumn(p *part, m message, position int) *array {
	parser := newBatchParser(p, m, m.header)
	if p.columnStarts[m.version] == nil {
		if p.columnStarts == nil {
			p.columnStarts = map[int64][]columnStart{}
		}
		p.columnStarts[m.version] = columnStarts(p.fields, m.version)
	}
	start := p.columnStarts[m.version][position]
	for range start.views {
		start.buffers = addCounts(start.buffers, parser.next(&parser.variadic))
	}
	parser.require(16*start.nodes <= int64(len(parser.nodes)) && 16*start.buffers <= int64(len(parser.buffers)))
	parser.nodes, parser.buffers = parser.nodes[16*start.nodes:], parser.buffers[16*start.buffers:]
	return &parser.arrays(p.fields[position : position+1])[0]
}

func columnStarts(fields []*field, version int64) []columnStart {
	var next columnStart
	var pass func(f *field)
	pass = func(f *field) {
		first, count, isView := fixedBuffers(f.storage, version)
		next.nodes++
		next.buffers += count - first
		if isView {
			next.views++
		}
		for _, child := range f.children {
			pass(child)
		}
	}
	starts := make([]columnStart, len(fields))
	for i, f := range fields {
		starts[i] = next
		pass(f)
	}
	return starts
}

// lastBatch spares parsing a batch whose metadata equals the last one's, as that of most does.
type lastBatch struct {
	batch    *batch
	metadata []byte
	body     int64
}

// parse gives a record batch that holds until the next call.
func (l *lastBatch) parse(p *part, m message) *batch {
	if l.batch == nil || l.batch.codec != uncompressed || !bytes.Equal(l.metadata, m.header.data) {
		l.batch, l.metadata = parseBatch(p, m, m.header, p.fields), append(l.metadata[:0], m.header.data...)
	} else {
		l.batch.offset, l.batch.metadataBytes = m.offset, m.body-m.offset
		moveBuffers(l.batch.columns, m.body-l.body)
	}
	l.body = m.body
	return l.batch
}

func moveBuffers(arrays []array, by int64) {
	for i := range arrays {
		for j := range arrays[i].buffers {
			arrays[i].buffers[j].offset += by
		}
		moveBuffers(arrays[i].children, by)
	}
}

func (p *batchParser) require(ok bool) {
	if !ok {
		damaged("the batch at byte %d does not agree with the schema or with its own length", p.offset)
	}
}

func (p *batchParser) next(list *[]byte) int64 {
	p.require(len(*list) >= 8)
	value := signed((*list)[:8])
	*list = (*list)[8:]
	p.require(value >= 0 && value <= tensor.MaxBytes)
	return value
}

func (p *batchParser) arrays(fields []*field) []array {
	arrays := make([]array, len(fields))
	for i, f := range fields {
		a := &arrays[i]
		*a = array{field: f, batch: p.batch, length: p.next(&p.nodes), nulls: p.next(&p.nodes)}
		p.require(a.nulls <= a.length)
		first, count, isView := fixedBuffers(f.storage, p.version)
		if isView {
			count += p.next(&p.variadic)
		}
		p.require(count <= int64(len(p.buffers)/16)+1)
		a.buffers = make([]buffer, count)
		for j := first; j < count; j++ {
			offset, stored := p.body+p.next(&p.buffers), p.next(&p.buffers)
			p.require(stored == 0 || offset+stored <= p.end)
			a.buffers[j] = buffer{batch: p.batch, offset: offset, stored: stored, size: -1}
		}
		a.children = p.arrays(f.children)
	}
	return arrays
}

// fixedBuffers gives the number of a type's buffers, and 1 for first if it stores no validity bitmap.
// A view of strings or binary values has as many more as its batch says.
func fixedBuffers(t arrow.DataType, version int64) (first, count int64, isView bool) {
	if version > version4 {
		first = 1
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

// span is count elements of an array, step apart.
type span struct {
	*array
	start, step, count int64
}

// slice gives the elements from start to before end, both of which come from the file.
func (a *array) slice(start, end int64) span {
	if start < 0 || end < start || end > a.length {
		damaged("the batch at byte %d points outside one of its arrays", a.batch.offset)
	}
	return span{a, start, 1, end - start}
}

// groups gives the elements of count groups of size elements, from group start.
func (a *array) groups(start, count, size int64) span {
	if size > 0 && start+count > a.length/size {
		return a.slice(-1, -1)
	}
	return a.slice(start*size, (start+count)*size)
}

func (s span) index(i int64) int64 { return s.start + i*s.step }

// runs visits the stretches of consecutive elements, as a start and a count.
func (s span) runs(visit func(start, count int64)) {
	if s.step == 1 && s.count > 0 {
		visit(s.start, s.count)
		return
	}
	for i := range s.count {
		visit(s.index(i), 1)
	}
}
