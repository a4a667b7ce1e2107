package arrow

import (
	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/tproc/tproc/internal/integers"
)

// This file builds the metadata of messages and footers.

// alignment is what Arrow recommends for the start of each buffer.
const alignment = 64

func padding(size int64) int64 { return -size & (alignment - 1) }

// frame adds the prefix to metadata that goes at offset, and pads it so that the body is aligned.
func frame(metadata []byte, offset int64) []byte {
	length := int64(len(metadata))
	length += padding(offset + 8 + length)
	framed := make([]byte, 0, 8+length)
	framed = integers.Append(framed, continuationMarker, 4)
	framed = integers.Append(framed, length, 4)
	return append(framed, metadata...)[:8+length]
}

// finishMessage wraps a header in a Message table, and gives the finished flatbuffer.
func finishMessage(b *flatbuffers.Builder, kind byte, header flatbuffers.UOffsetT, bodyLength int64) []byte {
	b.StartObject(messageBodyLengthSlot + 1)
	b.PrependInt64Slot(messageBodyLengthSlot, bodyLength, 0)
	b.PrependUOffsetTSlot(messageHeaderSlot, header, 0)
	b.PrependInt16Slot(messageVersionSlot, version5, 0)
	b.PrependByteSlot(messageHeaderTagSlot, kind, 0)
	b.Finish(b.EndObject())
	return b.FinishedBytes()
}

// encodeBatch builds the metadata of a record or dictionary batch whose buffers have the given stored sizes.
func encodeBatch(body *body, sizes []int64, codec codec) (metadata []byte, bodyLength int64) {
	ranges := make([]int64, 0, 2*len(sizes))
	for _, size := range sizes {
		ranges = append(ranges, bodyLength, size)
		bodyLength += size + padding(size)
	}
	b := flatbuffers.NewBuilder(256 + 8*(len(ranges)+len(body.nodes)))
	nodes := int64Vector(b, body.nodes, nodeBytes)
	buffers := int64Vector(b, ranges, rangeBytes)
	var compression, variadicCounts flatbuffers.UOffsetT
	if len(body.variadicCounts) > 0 {
		variadicCounts = int64Vector(b, body.variadicCounts, 8)
	}
	if codec != uncompressed {
		b.StartObject(compressionMethodSlot + 1)
		b.PrependInt8Slot(compressionCodecSlot, int8(codec-lz4Codec), 0)
		compression = b.EndObject()
	}
	b.StartObject(batchVariadicCountsSlot + 1)
	b.PrependInt64Slot(batchLengthSlot, body.rows, 0)
	b.PrependUOffsetTSlot(batchNodesSlot, nodes, 0)
	b.PrependUOffsetTSlot(batchBuffersSlot, buffers, 0)
	b.PrependUOffsetTSlot(batchCompressionSlot, compression, 0)
	b.PrependUOffsetTSlot(batchVariadicCountsSlot, variadicCounts, 0)
	header := b.EndObject()
	if body.dictionary == nil {
		return finishMessage(b, batchTag, header, bodyLength), bodyLength
	}
	b.StartObject(dictionaryIsDeltaSlot + 1)
	b.PrependInt64Slot(dictionaryIDSlot, body.dictionary.field.dictionaryID, 0)
	b.PrependUOffsetTSlot(dictionaryDataSlot, header, 0)
	return finishMessage(b, dictionaryTag, b.EndObject(), bodyLength), bodyLength
}

// encodeFooter builds the end of a file: the footer, its length and the magic number.
// Each block is three values: a message's offset, the length of its metadata, and the length of its body.
func encodeFooter(schemaMessage []byte, dictionaryBlocks, batchBlocks []int64) []byte {
	b := flatbuffers.NewBuilder(256 + len(schemaMessage) + 8*(len(dictionaryBlocks)+len(batchBlocks)))
	schema := embed(b, rootTable(schemaMessage).table(messageHeaderSlot))
	dictionaries := int64Vector(b, dictionaryBlocks, blockBytes)
	batches := int64Vector(b, batchBlocks, blockBytes)
	b.StartObject(footerBatchesSlot + 1)
	b.PrependUOffsetTSlot(footerSchemaSlot, schema, 0)
	b.PrependUOffsetTSlot(footerDictionariesSlot, dictionaries, 0)
	b.PrependUOffsetTSlot(footerBatchesSlot, batches, 0)
	b.PrependInt16Slot(footerVersionSlot, version5, 0)
	b.Finish(b.EndObject())
	footer := b.FinishedBytes()
	return append(integers.Append(footer, int64(len(footer)), 4), magic...)
}
