package parquet

import (
	"errors"
	"fmt"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// rowGroup is what is kept of a row group's metadata.
type rowGroup struct {
	first, rows int64
	chunks      []chunk   // one for each leaf
	metadata    byteRange // in the file, for a writer that copies chunks
}

func (g *rowGroup) end() int64 { return g.first + g.rows }

type byteRange struct{ start, end int64 }

// chunk is what is kept of a column chunk's metadata.
type chunk struct {
	start, entries int64
	bytes          int64 // before compression
	codec          pq.CompressionCodec
	noNulls        bool // its statistics say so
}

// The memory that the footer takes, in bytes.
const (
	groupCost, chunkCost = 64, 32
	decodedItemCost      = 200 // for each item of a list, while it is decoded
	theFooter            = "the footer"
)

var (
	errNoFooter  = errors.New("the file is cut short: it has no footer")
	errEncrypted = errors.New("it is encrypted, which tproc does not read")
)

// footer is a file's encoded metadata, and where its parts lie.
type footer struct {
	data   []byte
	fields map[int16]footerPart
	groups []footerPart
}

type footerPart struct {
	byteRange
	items int64 // see walker
}

// footerLength reads the end of the file, which is the footer's length and then the magic number.
func (f *file) footerLength(size int64) (int64, error) {
	var trailer [8]byte
	room := size - int64(len(magic)+len(trailer))
	if room < 0 {
		return 0, errNoFooter
	}
	if err := format.ReadFull(f.in, trailer[:], size-8, theFooter); err != nil {
		return 0, err
	}
	length := integers.Unsigned(trailer[:4])
	switch ending := string(trailer[4:]); {
	case ending == encryptedMagic:
		return 0, errEncrypted
	case ending != magic:
		return 0, errNoFooter
	case length > room:
		return 0, tables.Damaged("its footer is longer than the file")
	case length > maxFooterBytes:
		return 0, fmt.Errorf("its footer of %d bytes is past the limit of 256 MiB", length)
	}
	return length, nil
}

// readFooter sets the file's columns and row groups, and gives its schema.
func (f *file) readFooter(size int64) (*tables.Schema, error) {
	length, err := f.footerLength(size)
	if err != nil {
		return nil, err
	}
	if err := f.options.Afford(length, theFooter); err != nil {
		return nil, err
	}
	defer f.options.Pool.Reserve(4 * length)() // many files may be opened at once
	f.footerStart = size - 8 - length
	encoded := &footer{data: make([]byte, length)}
	if err := format.ReadFull(f.in, encoded.data, f.footerStart, theFooter); err != nil {
		return nil, err
	}
	if err := encoded.split(&f.memory); err != nil {
		return nil, err
	}
	if _, encrypted := encoded.fields[encryptionID]; encrypted {
		return nil, errEncrypted
	}
	schema, err := f.readSchema(encoded)
	if err != nil {
		return nil, err
	}
	return schema, f.readGroups(encoded)
}

func badFooter(err error) error { return tables.Damaged("its footer cannot be decoded: %w", err) }

// split finds the parts of the footer. They are decoded one at a time, since together they could take a hundred times its size.
func (e *footer) split(memory *tables.Budget) error {
	w := newWalker(e.data)
	next := func(kind thrift.Type) (footerPart, error) {
		start := w.BytesRead()
		w.items = 0
		err := w.skip(kind, 1)
		return footerPart{byteRange{int64(start), int64(w.BytesRead())}, w.items}, err
	}
	var tooLarge error
	e.fields = map[int16]footerPart{}
	err := w.eachField(func(id int16, kind thrift.Type) (err error) {
		if id != groupsID || kind != thrift.LIST {
			e.fields[id], err = next(kind)
			return err
		}
		list, err := w.ReadList()
		for i := int32(0); i < list.Size && err == nil; i++ {
			if tooLarge = memory.Spend(groupCost, theFooter); tooLarge != nil {
				return tooLarge
			}
			var group footerPart
			group, err = next(thrift.STRUCT)
			e.groups = append(e.groups, group)
		}
		e.fields[id] = footerPart{}
		return err
	})
	_, hasGroups := e.fields[groupsID]
	switch {
	case tooLarge != nil:
		return tooLarge
	case err != nil:
		return badFooter(err)
	case !hasGroups:
		return tables.Damaged("its footer has no list of row groups")
	}
	return nil
}

// decodePart leaves value as it is if the part is missing.
func decodePart[T any](f *file, e *footer, part footerPart, value *T) error {
	if part.end == 0 {
		return nil
	}
	if err := f.options.Afford(part.items*decodedItemCost, theFooter); err != nil {
		return err
	}
	if err := decode(e.data[part.start:part.end], value); err != nil {
		return badFooter(err)
	}
	return nil
}

func (f *file) readGroups(e *footer) error {
	dataEnd := int64(0)
	for _, part := range e.groups {
		var metadata groupMetadata
		if err := decodePart(f, e, part, &metadata); err != nil {
			return err
		}
		for i := range metadata.Chunks {
			dataEnd = max(dataEnd, metadata.Chunks[i].end())
		}
		if metadata.Rows == 0 {
			continue
		}
		if err := f.addGroup(&metadata, part); err != nil {
			return err
		}
	}
	return f.checkOneFile(max(dataEnd, int64(len(magic))))
}

func (f *file) addGroup(metadata *groupMetadata, part footerPart) (err error) {
	if metadata.Rows < 0 || metadata.Rows > tensor.MaxBytes || len(metadata.Chunks) != len(f.leaves) {
		return tables.Damaged("a row group has %d rows and %d column chunks, and the schema has %d leaves",
			metadata.Rows, len(metadata.Chunks), len(f.leaves))
	}
	if err := f.memory.Spend(chunkCost*int64(len(f.leaves)), theFooter); err != nil {
		return err
	}
	g := rowGroup{first: f.rows, rows: metadata.Rows, chunks: make([]chunk, len(f.leaves))}
	g.metadata = byteRange{f.footerStart + part.start, f.footerStart + part.end}
	for i, l := range f.leaves {
		entry := &metadata.Chunks[i]
		m := &entry.Metadata
		switch {
		case entry.FilePath != "":
			return fmt.Errorf("it only lists row groups that lie in other files, such as %q; give those files as the input", entry.FilePath)
		case m.Type != l.physical || m.start() < int64(len(magic)) || m.Entries < g.rows || m.Entries > tensor.MaxBytes:
			return tables.Damaged("a chunk of column %q does not fit its row group", l.path[0])
		}
		nulls := m.Statistics.Nulls
		g.chunks[i] = chunk{start: m.start(), entries: m.Entries, bytes: m.Bytes, codec: m.Codec, noNulls: nulls.Valid && nulls.V == 0}
	}
	f.groups = append(f.groups, g)
	f.rows, err = tables.AddCounts(f.rows, g.rows)
	return err
}

// start gives the offset of a chunk's first page. Some writers give 0 for a dictionary that is not there.
func (m *chunkMetadata) start() int64 {
	if m.DictionaryStart > 0 && m.DictionaryStart < m.DataStart {
		return m.DictionaryStart
	}
	return m.DataStart
}

// end gives the offset after a chunk, its indexes and its Bloom filter.
func (c *chunkEntry) end() int64 {
	m := &c.Metadata
	return max(m.start()+m.Stored, m.BloomFilterStart+int64(m.BloomFilterLength),
		c.OffsetIndexStart+int64(c.OffsetIndexLength), c.ColumnIndexStart+int64(c.ColumnIndexLength))
}

// checkOneFile detects files that were concatenated. The last one's footer would otherwise be taken for the first one's.
// Its offsets then all fall short by the length of the earlier files.
func (f *file) checkOneFile(dataEnd int64) error {
	var joint [2 * len(magic)]byte
	earlier := f.footerStart - dataEnd
	if earlier < int64(len(joint)) {
		return nil
	}
	if err := format.ReadFull(f.in, joint[:], earlier-int64(len(magic)), "its data"); err != nil {
		return err
	}
	if string(joint[:]) == magic+magic {
		return fmt.Errorf("another Parquet file starts at byte %d; give each as its own input", earlier)
	}
	return nil
}
