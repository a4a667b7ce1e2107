package arrow

import (
	"fmt"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/tables"
)

// A message is stored as the marker -1, the length of its metadata, the metadata, and then its body.
const (
	continuationMarker = -1
	endMarker          = "\xff\xff\xff\xff\x00\x00\x00\x00" // a message without metadata, which ends a stream
)

// message is the metadata of one message.
type message struct {
	kind    int64 // the tag of its header; noHeaderTag for the end marker
	version int64
	header  flatTable
	// The message takes bytes [offset, end) of the file, and its body takes [body, end).
	offset, body, end int64
}

// framing gives the lengths of a message's prefix and metadata, from its first 8 bytes.
// Before Arrow 0.15 the prefix had no marker.
func framing(head []byte) (prefix, length int64) {
	if length := integers.Signed(head[:4]); length != continuationMarker {
		return 4, length
	}
	return 8, integers.Signed(head[4:8])
}

// sniffMessage gives the kind of the message that head starts with, or noHeaderTag if it starts with none.
func sniffMessage(head []byte) (kind int64) {
	if len(head) < 8 {
		return noHeaderTag
	}
	prefix, length := framing(head)
	if length <= 0 || (prefix+length)%8 != 0 {
		return noHeaderTag
	}
	root := rootTable(head[prefix:min(int64(len(head)), prefix+length)])
	if version := root.int16(messageVersionSlot); version < version4 || version > version5 || !root.has(messageHeaderSlot) {
		return noHeaderTag
	}
	return root.int8(messageHeaderTagSlot)
}

// fetchFunc gives n bytes of a file, or an error if the file ends first. They are valid until the next call.
type fetchFunc func(offset, n int64) ([]byte, error)

// readMessage reads the message at offset. Its header points into metadata, which the caller may reuse afterwards.
func readMessage(fetch fetchFunc, offset int64, metadata *flatbuffer) (message, error) {
	prefix := int64(4)
	word, err := fetch(offset, 4)
	if err == nil && integers.Signed(word) == continuationMarker {
		prefix = 8
		word, err = fetch(offset+4, 4)
	}
	if err != nil {
		return message{}, err
	}
	length := integers.Signed(word)
	m := message{offset: offset, body: offset + prefix + length, end: offset + prefix}
	if length == 0 {
		return m, nil
	}
	if err := checkMetadataLength(length); err != nil {
		return m, err
	}
	data, err := fetch(offset+prefix, length)
	if err != nil {
		return m, err
	}
	*metadata = flatbuffer{data: data}
	root := metadata.follow(0)
	m.version = root.int16(messageVersionSlot)
	m.kind = root.int8(messageHeaderTagSlot)
	m.header = root.table(messageHeaderSlot)
	m.end = m.body + root.int64(messageBodyLengthSlot)
	switch {
	case metadata.err != nil:
		return m, metadata.err
	case m.version < version4 || m.version > version5:
		return m, fmt.Errorf("the message at byte %d has metadata version %d; tproc reads versions 4 and 5", offset, m.version+1)
	case m.kind == noHeaderTag || !m.header.exists() || m.end < m.body:
		return m, tables.Damaged("the message at byte %d has no header or a negative length", offset)
	}
	return m, nil
}

// messageReader reads the messages of IPC files through a page cache. A message is valid until the next one is read.
type messageReader struct {
	pageCache
	fetched  []byte
	metadata flatbuffer
}

// fetch gives n bytes of a file. They are valid until the next call.
func (r *messageReader) fetch(file *ipcFile, offset, n int64) ([]byte, error) {
	// The parsed form of a batch is several times larger than its metadata.
	if err := file.options.Afford(4*min(n, file.size), "the metadata"); err != nil {
		return nil, err
	}
	r.fetched = resize(r.fetched, min(n, file.size+1)) // one byte too many is enough to fail
	return r.fetched, r.readFile(file, r.fetched, offset)
}

func (r *messageReader) message(file *ipcFile, offset int64) (message, error) {
	m, err := readMessage(func(offset, n int64) ([]byte, error) { return r.fetch(file, offset, n) }, offset, &r.metadata)
	if err == nil && m.end > file.size {
		err = fmt.Errorf("the file is cut short: it ends at byte %d, inside a batch that runs to byte %d", file.size, m.end)
	}
	return m, err
}

// recordBatch reads and parses the record batch at offset.
func (r *messageReader) recordBatch(file *ipcFile, offset int64) (*batch, error) {
	m, err := r.batchMessage(file, offset)
	if err != nil {
		return nil, err
	}
	return parseBatch(file, m, m.header, file.fields)
}

// batchMessage reads a message that the scan of the file found to be a record batch or a dictionary.
func (r *messageReader) batchMessage(file *ipcFile, offset int64) (message, error) {
	m, err := r.message(file, offset)
	if err == nil && m.kind != batchTag && m.kind != dictionaryTag {
		err = file.changedError()
	}
	return m, err
}
