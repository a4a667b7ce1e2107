package arrow

import (
	flatbuffers "github.com/google/flatbuffers/go"
)

// The values of Arrow's MessageHeader and MetadataVersion. Slot numbers follow Message.fbs, Schema.fbs and File.fbs.
const (
	schemaMessage     = 1
	dictionaryMessage = 2
	batchMessage      = 3
	tensorMessage     = 4

	version4 = 3
	version5 = 4

	alignment = 64
	endMarker = "\xff\xff\xff\xff\x00\x00\x00\x00"
)

// message is the metadata of one message. Its kind is 0 for the end marker.
type message struct {
	kind, version     int64
	header            table
	offset, body, end int64
}

// framing gives the lengths of a message's prefix and metadata. Before Arrow 0.15 the prefix was the length alone.
func framing(head []byte) (prefix, length int64) {
	if length = signed(head[:4]); length != -1 {
		return 4, length
	}
	return 8, signed(head[4:8])
}

// readMessage reads the message at offset. fetch gives bytes of the file, and fails past its end.
func readMessage(fetch func(offset, n int64) []byte, offset int64) message {
	prefix, length := int64(4), signed(fetch(offset, 4))
	if length == -1 {
		prefix, length = 8, signed(fetch(offset+4, 4))
	}
	m := message{offset: offset, body: offset + prefix + length, end: offset + prefix}
	if length == 0 {
		return m
	}
	root := rootTable(fetch(offset+prefix, metadataLength(length)))
	m.version, m.kind, m.header = root.int(0, 2), root.int(1, 1), root.table(2)
	m.end = m.body + root.int(3, 8)
	if m.version < version4 || m.version > version5 {
		failf("the message at byte %d has metadata version %d; tproc reads versions 4 and 5", offset, m.version+1)
	}
	if m.kind == 0 || m.header.data == nil || m.end < m.body {
		damaged("the message at byte %d has no header or a negative length", offset)
	}
	return m
}

func metadataLength(length int64) int64 {
	if length < 0 || length > maxMetadataBytes {
		failf("the file declares %d bytes of metadata, outside the limit of 64 MiB", length)
	}
	return length
}

func finishMessage(b *flatbuffers.Builder, kind byte, header flatbuffers.UOffsetT, bodyLength int64) []byte {
	b.StartObject(4)
	b.PrependInt64Slot(3, bodyLength, 0)
	b.PrependUOffsetTSlot(2, header, 0)
	b.PrependInt16Slot(0, version5, 0)
	b.PrependByteSlot(1, kind, 0)
	b.Finish(b.EndObject())
	return b.FinishedBytes()
}

func padding(size int64) int64 { return -size & (alignment - 1) }

// frame adds the prefix to metadata that goes at offset, and pads it so that the body is aligned.
func frame(metadata []byte, offset int64) []byte {
	length := int64(len(metadata))
	length += padding(offset + 8 + length)
	framed := make([]byte, 8+length)
	copy(framed[len(appendInt(appendInt(framed[:0], -1, 4), length, 4)):], metadata)
	return framed
}

// encodeBatch builds the metadata of a record or dictionary batch whose buffers have the given sizes.
func encodeBatch(body *body, sizes []int64, codec codec) (metadata []byte, bodyLength int64) {
	ranges := make([]int64, 0, 2*len(sizes))
	for _, size := range sizes {
		ranges = append(ranges, bodyLength, size)
		bodyLength += size + padding(size)
	}
	b := flatbuffers.NewBuilder(256 + 8*(len(ranges)+len(body.nodes)))
	nodes, buffers := int64Vector(b, body.nodes, 2), int64Vector(b, ranges, 2)
	var compression, variadic flatbuffers.UOffsetT
	if len(body.variadic) > 0 {
		variadic = int64Vector(b, body.variadic, 1)
	}
	if codec != uncompressed {
		b.StartObject(2)
		b.PrependInt8Slot(0, int8(codec-lz4Codec), 0)
		compression = b.EndObject()
	}
	b.StartObject(5)
	b.PrependInt64Slot(0, body.rows, 0)
	b.PrependUOffsetTSlot(1, nodes, 0)
	b.PrependUOffsetTSlot(2, buffers, 0)
	b.PrependUOffsetTSlot(3, compression, 0)
	b.PrependUOffsetTSlot(4, variadic, 0)
	header := b.EndObject()
	if body.dictionary == nil {
		return finishMessage(b, batchMessage, header, bodyLength), bodyLength
	}
	b.StartObject(3)
	b.PrependInt64Slot(0, body.dictionary.id, 0)
	b.PrependUOffsetTSlot(1, header, 0)
	return finishMessage(b, dictionaryMessage, b.EndObject(), bodyLength), bodyLength
}

// encodeFooter builds the end of a file. A block is three words: offset, metadata length and body length.
func encodeFooter(schema []byte, dictionaryBlocks, batchBlocks []int64) []byte {
	b := flatbuffers.NewBuilder(256 + len(schema) + 8*(len(dictionaryBlocks)+len(batchBlocks)))
	embedded := embed(b, rootTable(schema).table(2))
	dictionaries, batches := int64Vector(b, dictionaryBlocks, 3), int64Vector(b, batchBlocks, 3)
	b.StartObject(4)
	b.PrependUOffsetTSlot(1, embedded, 0)
	b.PrependUOffsetTSlot(2, dictionaries, 0)
	b.PrependUOffsetTSlot(3, batches, 0)
	b.PrependInt16Slot(0, version5, 0)
	b.Finish(b.EndObject())
	footer := b.FinishedBytes()
	return append(appendInt(footer, int64(len(footer)), 4), magic...)
}
