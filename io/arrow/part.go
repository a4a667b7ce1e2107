package arrow

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// part is one file or stream. It is a File's Native, and an entry of Table.Parts.
type part struct {
	in        store.Input
	size      int64
	options   format.ReadOptions
	memory    budget
	isFile    bool
	bigEndian bool
	decodedSchema
	taken  []int // the columns that are read
	riders []int // those of them that the schema makes no tensors

	schemaOffset int64 // of the flatbuffer that holds the schema
	descriptions func() ([]description, error)

	// A file's footer lists its messages. A stream's follow one another from firstMessage.
	dictionaryBlocks, batchBlocks []byte
	footer, firstMessage          int64

	rows         int64
	batches      []batchEntry // all but the empty ones
	dictionaries map[int64][]dictionaryEntry

	columnStarts map[int64][]columnStart // by metadata version; see parseColumn
	spill        spill
	streams      []io.Closer
}

// batchEntry is all that is kept of a batch, as there may be millions.
type batchEntry struct{ offset, firstRow int64 }

type dictionaryEntry struct {
	offset int64
	delta  bool
}

func (*part) FormatName() string { return formatName }

// messages reads metadata through a cache. A message holds until the next is read.
type messages struct {
	pages
	metadata []byte
}

func (r *messages) fetch(p *part, offset, n int64) []byte {
	// The parsed form of a batch is several times its metadata.
	check(p.options.Afford(4*min(n, p.size), "the metadata"))
	r.metadata = resize(r.metadata, min(n, p.size+1))
	r.readFile(p, r.metadata, offset)
	return r.metadata
}

func (r *messages) message(p *part, offset int64) message {
	m := readMessage(func(offset, n int64) []byte { return r.fetch(p, offset, n) }, offset)
	if m.end > p.size {
		failf("the file is cut short: it ends at byte %d, inside a batch that runs to byte %d", p.size, m.end)
	}
	return m
}

// openPart reads the schema. The number of rows is known only at the end, so a pipe is spilled whole.
func openPart(in store.Input, options format.ReadOptions, isFile bool) *part {
	size, err := in.Size()
	check(err)
	p := &part{in: in, size: size, options: options, isFile: isFile, memory: budget{limit: options.Memory}}
	p.descriptions = sync.OnceValues(p.describe)
	if isFile {
		p.readFooter()
	} else {
		p.readFirstMessage()
	}
	return p
}

// reserveForSchema waits for the copies that decoding a schema makes, since many files are opened at once.
func (p *part) reserveForSchema(length int64) (release func()) {
	const copies = 6
	return p.options.Pool.Reserve(copies * max(0, min(length, p.size, p.options.Memory)))
}

func (p *part) readFooter() {
	const trailer = int64(4 + len(magic))
	var r messages
	if p.size < 8+trailer || string(r.fetch(p, p.size-trailer, trailer)[4:]) != magic {
		failf("the file is cut short: it has no footer")
	}
	length := metadataLength(signed(r.metadata[:4]))
	if length > p.size-8-trailer {
		damaged("its footer is longer than the file")
	}
	p.memory.spend(length, "the footer")
	defer p.reserveForSchema(length)()
	p.footer = p.size - trailer - length
	p.schemaOffset = p.footer
	data := make([]byte, length)
	r.readFile(p, data, p.footer)
	footer := rootTable(data)
	p.dictionaryBlocks, p.batchBlocks = bytes.Clone(footer.vector(2, 24)), bytes.Clone(footer.vector(3, 24))
	p.readSchema(footer.table(1))
	p.memory.refund(length - int64(len(p.dictionaryBlocks)+len(p.batchBlocks)))
}

func (p *part) readFirstMessage() {
	var r messages
	prefix, length := framing(r.fetch(p, 0, 8))
	defer p.reserveForSchema(length)()
	m := r.message(p, 0)
	if m.kind != schemaMessage {
		damaged("it has no schema")
	}
	p.schemaOffset, p.firstMessage = prefix, m.end
	p.readSchema(m.header)
}

type decodedSchema struct {
	schema      *arrow.Schema // without the text of the annotations
	fields      []*field
	annotations annotations
}

// readSchema takes the schema from an earlier file of the join, if that has the same bytes.
// In the file format they never are the same, since the footer holds them among other things.
func (p *part) readSchema(encoded table) {
	if encoded.data == nil {
		damaged("it has no schema")
	}
	p.bigEndian = encoded.int(0, 2) != 0
	shared := p.options.Schemas
	if shared == nil || p.isFile {
		p.decodeSchema(encoded)
		return
	}
	key := sha256.Sum256(encoded.data)
	if found, ok := shared.Load(key); ok {
		p.decodedSchema = found.(decodedSchema)
		return
	}
	p.decodeSchema(encoded)
	shared.Store(key, p.decodedSchema)
}

// eachMessage visits the messages after the schema.
func (p *part) eachMessage(r *messages, visit func(message)) {
	if p.isFile {
		total, end := int64(0), int64(0)
		for _, blocks := range [][]byte{p.dictionaryBlocks, p.batchBlocks} {
			for ; len(blocks) > 0; blocks = blocks[24:] {
				m := r.message(p, signed(blocks[:8]))
				if total += m.end - m.offset; total > p.size {
					damaged("the batches in its footer overlap")
				}
				end = max(end, m.end)
				visit(m)
			}
		}
		p.checkNothingBeforeFooter(end)
		return
	}
	for offset := p.firstMessage; ; {
		if offset == p.size && p.options.NoEndMarker {
			return
		}
		if offset == p.size {
			failf("the stream may be cut short: it stops after %d rows without its end marker; if that is all of it, set the input's end_marker: optional (--end-marker optional)", p.rows)
		}
		m := r.message(p, offset)
		if offset = m.end; m.kind != 0 {
			visit(m)
			continue
		}
		// Writers may pad with zeros. Anything else is probably a second stream, whose rows would be lost.
		if left := min(8, p.size-offset); left >= 4 && signed(r.fetch(p, offset, 4)) != 0 {
			failf("more data follows the end of the stream at byte %d; give each stream as its own input", offset)
		}
		return
	}
}

// checkNothingBeforeFooter catches files laid end to end, where the last one's footer would pass for that of the first.
// end is that of the last message in the footer's lists, or 0.
func (p *part) checkNothingBeforeFooter(end int64) {
	room := int64(2 * alignment) // for the end marker and padding
	if end == 0 {
		room += alignment + p.size - p.footer // for the schema, which the footer repeats
	}
	if p.footer-end > room {
		failf("its footer does not account for bytes %d to %d, as if several files were laid end to end; give each as its own input", end, p.footer)
	}
}

// scan indexes the messages, and shows visit each batch that has rows.
func (p *part) scan(ctx context.Context, visit func(c *pages, b *batch, firstRow int64)) {
	var r messages
	var last lastBatch
	p.rows, p.batches, p.dictionaries = 0, p.batches[:0], map[int64][]dictionaryEntry{}
	p.eachMessage(&r, func(m message) {
		check(ctx.Err())
		p.memory.spend(24, "the list of batches")
		switch m.kind {
		case dictionaryMessage:
			id := m.header.int(0, 8)
			p.dictionaries[id] = append(p.dictionaries[id], dictionaryEntry{m.offset, m.header.int(2, 1) != 0})
		case batchMessage:
			if b := last.parse(p, m); b.rows > 0 {
				visit(&r.pages, b, p.rows)
				p.batches = append(p.batches, batchEntry{m.offset, p.rows})
				p.rows = addCounts(p.rows, b.rows)
			}
		default:
			damaged("the message at byte %d is neither a batch nor a dictionary", m.offset)
		}
	})
}

func (p *part) close() error {
	p.spill.release()
	for _, stream := range p.streams {
		_ = stream.Close() // it was only read
	}
	return nil
}
