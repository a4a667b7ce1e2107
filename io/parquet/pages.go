package parquet

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
)

// page is what is kept of a page's header.
type page struct {
	start, end int64 // of what follows the header
	// The payload is the part that may be compressed. In version 2 the levels come before it, and in version 1 they are in it.
	repBytes, defBytes int32
	size               int32 // of the payload once it is inflated
	entries            int32
	crc                int32 // 0 if it has none
	kind               pq.PageType
	encoding           pq.Encoding
	codec              pq.CompressionCodec
}

func (p *page) payloadStart() int64 { return p.start + int64(p.repBytes) + int64(p.defBytes) }

const plainDictionary = pq.PlainDictionary //nolint:staticcheck // retired, but many files have it

func (p *page) usesDictionary() bool {
	return p.encoding == pq.RLEDictionary || p.encoding == plainDictionary
}

// pageWalker reads the headers of a chunk's pages, one after another.
type pageWalker struct {
	file   *file
	leaf   *leaf
	chunk  *chunk
	offset int64 // of the next header
	left   int64 // counts the entries of the pages from there on
}

func (f *file) walkPages(l *leaf, g *rowGroup) pageWalker {
	c := &g.chunks[l.index]
	return pageWalker{file: f, leaf: l, chunk: c, offset: c.start, left: c.entries}
}

// next gives the next dictionary page or data page. It must be called only while entries are left.
// The count of entries ends a chunk, and not its length, which some old writers got wrong.
func (w *pageWalker) next() (page, error) {
	for {
		isFirst := w.offset == w.chunk.start
		p, err := w.read()
		switch {
		case err != nil:
			return p, err
		case p.kind == pq.DictionaryPage && !isFirst:
			return p, tables.Damaged("the dictionary at byte %d is not the first page of its chunk", p.start)
		case p.kind == pq.DictionaryPage:
			return p, nil
		case int64(p.entries) > w.left:
			return p, tables.Damaged("the page at byte %d has more values than its chunk", p.start)
		case p.entries > 0:
			w.left -= int64(p.entries)
			return p, nil
		}
	}
}

// nextData is next without the dictionary.
func (w *pageWalker) nextData() (page, error) {
	p, err := w.next()
	if err == nil && p.kind == pq.DictionaryPage {
		return w.next()
	}
	return p, err
}

func (w *pageWalker) read() (page, error) {
	header, length, err := w.file.readHeader(w.offset)
	if err != nil {
		return page{}, err
	}
	p := page{start: w.offset + length, size: header.UncompressedPageSize, crc: header.CRC, kind: header.Type, codec: w.chunk.codec}
	p.end = p.start + int64(header.CompressedPageSize)
	switch first, second, dictionary := header.DataPageHeader, header.DataPageHeaderV2, header.DictionaryPageHeader; {
	case p.kind == pq.DictionaryPage && dictionary.Valid:
		p.entries, p.encoding = dictionary.V.NumValues, dictionary.V.Encoding
	case p.kind == pq.DataPage && first.Valid:
		if w.leaf.def > 0 && first.V.DefinitionLevelEncoding != pq.RLE || w.leaf.rep > 0 && first.V.RepetitionLevelEncoding != pq.RLE {
			return p, errors.New("its levels have the retired encoding BIT_PACKED, which tproc does not read; write the file again with pyarrow")
		}
		p.entries, p.encoding = first.V.NumValues, first.V.Encoding
	case p.kind == pq.DataPageV2 && second.Valid:
		p.entries, p.encoding = second.V.NumValues, second.V.Encoding
		p.repBytes, p.defBytes = second.V.RepetitionLevelsByteLength, second.V.DefinitionLevelsByteLength
		p.size = int32(max(-1, int64(p.size)-int64(p.repBytes)-int64(p.defBytes)))
		if compressed := second.V.IsCompressed; compressed.Valid && !compressed.V || p.payloadStart() == p.end {
			p.codec = pq.Uncompressed
		}
	case p.kind != pq.IndexPage:
		return p, tables.Damaged("the page at byte %d has the unknown type %d", w.offset, p.kind)
	}
	stored := p.end - p.payloadStart()
	if min(p.entries, p.size, p.repBytes, p.defBytes) < 0 || stored < 0 || p.end > w.file.footerStart ||
		p.codec == pq.Uncompressed && stored != int64(p.size) {
		return p, tables.Damaged("the page at byte %d has impossible sizes", w.offset)
	}
	w.offset = p.end
	return p, nil
}

// readHeader decodes the header at an offset. Nothing states its length, so it reads more for as long as that is too little.
func (f *file) readHeader(offset int64) (header pq.PageHeader, length int64, err error) {
	room := min(f.footerStart-offset, maxHeaderBytes, f.options.Memory)
	for size := int64(256); ; size *= 16 {
		data := make([]byte, max(0, min(size, room)))
		if err := format.ReadFull(f.in, data, offset, "a page"); err != nil {
			return header, 0, err
		}
		w := newWalker(data)
		err := w.skip(thrift.STRUCT, 1)
		if (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) && size < room {
			continue
		}
		if err == nil {
			err = decode(data, &header)
		}
		if err != nil {
			return header, 0, tables.Damaged("the header of the page at byte %d cannot be decoded: %w", offset, err)
		}
		return header, int64(w.BytesRead()), nil
	}
}

// verify compares a page with its checksum, if it has one.
func (f *file) verify(p *page) error {
	if p.crc == 0 {
		return nil
	}
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, io.NewSectionReader(f.in, p.start, p.end-p.start)); err != nil {
		return err
	}
	if sum.Sum32() != uint32(p.crc) {
		return tables.Damaged("the page at byte %d fails its checksum", p.start)
	}
	return nil
}

// explain puts into words that the bytes of a page ended before its values did.
func (p *page) explain(err error) error {
	if err == io.EOF || errors.Is(err, io.ErrUnexpectedEOF) {
		return tables.Damaged("the page at byte %d ends before its values do", p.start)
	}
	return err
}

func unknownEncoding(p *page) error {
	return fmt.Errorf("a page has the encoding %v (%d), which tproc does not read for this type", p.encoding, p.encoding)
}
