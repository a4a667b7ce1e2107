package arrow

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
)

// ipcFile is an open table, in the IPC file format or the streaming format.
// It is the Native of its format.File, and the format.TableSource of its other columns.
type ipcFile struct {
	name      string
	in        io.ReaderAt
	size      int64
	options   format.ReadOptions
	memory    tables.Budget
	hasFooter bool // false for a stream
	bigEndian bool
	decodedSchema
	*tables.Choice // of the columns that are read

	schemaOffset int64 // of the flatbuffer that holds the schema
	descriptions func() ([]tables.Description, error)

	// The footer of a file lists its messages. Those of a stream follow one another, from afterSchema.
	dictionaryBlocks, batchBlocks []byte
	footerOffset, afterSchema     int64

	// scan sets these.
	rows         int64
	batches      []batchEntry                // all but the empty ones
	dictionaries map[int64][]dictionaryEntry // by id

	// header is set if this is one batch that an adapter has encoded. It holds the batch's dictionaries.
	header *ipcFile

	columnStarts map[int64][]columnStart // by metadata version; see parseColumn
	spill        spill
	streams      []io.Closer // of the compressed tensors, and of the spans of ragged columns
}

// decodedSchema is what the streams of a join can share.
type decodedSchema struct {
	schema *tables.Schema
	fields []*field
}

func (*ipcFile) FormatName() string { return formatName }

// Descriptions implements tables.Described.
func (f *ipcFile) Descriptions() ([]tables.Description, error) { return f.descriptions() }

// openIPC reads the schema of a table.
func openIPC(name string, in io.ReaderAt, size int64, hasFooter bool, options format.ReadOptions) (*ipcFile, error) {
	f := &ipcFile{name: name, in: in, size: size, options: options, hasFooter: hasFooter, memory: tables.Budget{Limit: options.Memory}}
	f.descriptions = sync.OnceValues(func() ([]tables.Description, error) {
		return f.schema.Descriptions(io.NewSectionReader(in, f.schemaOffset, size), options.Pool)
	})
	if hasFooter {
		return f, f.readFooter()
	}
	return f, f.readSchemaMessage()
}

// reserveForSchema waits until the run has memory for the copies that decoding a schema makes.
// Without it, opening many files at once could pass the budget.
func (f *ipcFile) reserveForSchema(length int64) (release func()) {
	const copies = 6
	return f.options.Pool.Reserve(copies * max(0, min(length, f.size, f.options.Memory)))
}

var (
	errNoFooter = errors.New("the file is cut short: it has no footer")
	errNoSchema = tables.Damaged("it has no schema")
)

// footerLength reads the end of the file, which is the footer's length and then the magic number.
func (f *ipcFile) footerLength(r *messageReader) (int64, error) {
	if f.size < leaderBytes+trailerBytes {
		return 0, errNoFooter
	}
	trailer, err := r.fetch(f, f.size-trailerBytes, trailerBytes)
	if err != nil {
		return 0, err
	}
	if string(trailer[4:]) != magic {
		return 0, errNoFooter
	}
	length := integers.Signed(trailer[:4])
	if err := checkMetadataLength(length); err != nil {
		return 0, err
	}
	if length > f.size-leaderBytes-trailerBytes {
		return 0, tables.Damaged("its footer is longer than the file")
	}
	return length, nil
}

func (f *ipcFile) readFooter() error {
	var r messageReader
	length, err := f.footerLength(&r)
	if err != nil {
		return err
	}
	if err := f.memory.Spend(length, "the footer"); err != nil {
		return err
	}
	defer f.reserveForSchema(length)()
	f.footerOffset = f.size - trailerBytes - length
	f.schemaOffset = f.footerOffset
	data := make([]byte, length)
	if err := r.readFile(f, data, f.footerOffset); err != nil {
		return err
	}
	footer := rootTable(data)
	f.dictionaryBlocks = bytes.Clone(footer.vector(footerDictionariesSlot, blockBytes))
	f.batchBlocks = bytes.Clone(footer.vector(footerBatchesSlot, blockBytes))
	err = f.readSchema(footer.table(footerSchemaSlot))
	f.memory.Refund(length - int64(len(f.dictionaryBlocks)+len(f.batchBlocks)))
	return err
}

func (f *ipcFile) readSchemaMessage() error {
	var r messageReader
	head, err := r.fetch(f, 0, 8)
	if err != nil {
		return err
	}
	prefix, length := framing(head)
	defer f.reserveForSchema(length)()
	m, err := r.message(f, 0)
	if err != nil {
		return err
	}
	if m.kind != schemaTag {
		return errNoSchema
	}
	f.schemaOffset = prefix
	f.afterSchema = m.end
	return f.readSchema(m.header)
}

// readSchema decodes the schema, or takes it from an earlier stream of the join that has the same bytes.
// Files cannot share in this way, since their schema lies in the footer among offsets that differ.
func (f *ipcFile) readSchema(encoded flatTable) error {
	f.bigEndian = encoded.int16(schemaEndiannessSlot) != littleEndian
	shared := f.options.Schemas
	switch {
	case encoded.err != nil:
		return encoded.err
	case !encoded.exists():
		return errNoSchema
	case shared == nil || f.hasFooter:
		return f.decodeSchema(encoded)
	}
	key := sha256.Sum256(encoded.data)
	if found, ok := shared.Load(key); ok {
		f.decodedSchema = found.(decodedSchema)
		return nil
	}
	if err := f.decodeSchema(encoded); err != nil {
		return err
	}
	shared.Store(key, f.decodedSchema)
	return nil
}

// dictionaryFile gives the file that holds the dictionaries for this one's batches.
func (f *ipcFile) dictionaryFile() *ipcFile { return cmp.Or(f.header, f) }

func (f *ipcFile) changedError() error {
	return fmt.Errorf("%q changed while it was being read", f.name)
}

func (f *ipcFile) close() error {
	f.spill.release()
	for _, stream := range f.streams {
		_ = stream.Close() // it was only read
	}
	return nil
}
