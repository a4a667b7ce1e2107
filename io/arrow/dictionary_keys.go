package arrow

import (
	"bufio"
	"crypto/sha256"
	"hash"

	"github.com/apache/arrow-go/v18/arrow"
)

// valueKey tells dictionary values apart. Its last byte is the length of a short value, which the bytes before it hold.
// Otherwise it is one of the marks below.
type valueKey [sha256.Size]byte

const (
	markAt     = sha256.Size - 1
	nullMark   = 0xfe
	digestMark = 0xff // the other bytes are a digest of the value
)

// keyReader reads the keys of one type of values. It records errors in the page cache.
type keyReader struct {
	*gatherer
	values  *field // of the output
	hash    hash.Hash
	encoded *bufio.Writer // to hash
	buffer  valueKey      // spares an allocation for each key
}

func newKeyReader(g *gatherer, values *field) *keyReader {
	h := sha256.New()
	return &keyReader{gatherer: g, values: values, hash: h, encoded: bufio.NewWriter(h)}
}

// key gives the key of element i of an array.
func (k *keyReader) key(a *array, i int64) valueKey {
	switch t := a.storage.(type) {
	case *arrow.BinaryType, *arrow.StringType, *arrow.LargeBinaryType, *arrow.LargeStringType,
		*arrow.BinaryViewType, *arrow.StringViewType:
		if k.isNull(a, i) {
			return valueKey{markAt: nullMark}
		}
		return k.keyOfBytes(k.bytesOf(a, i))
	case *arrow.BooleanType, *arrow.DictionaryType: // arrow-go counts them as types of fixed width
	case arrow.FixedWidthDataType:
		if k.isNull(a, i) {
			return valueKey{markAt: nullMark}
		}
		return k.keyOfFixedWidth(a, i, byteWidth(t))
	}
	return k.digestOfElement(a, i)
}

func (k *keyReader) keyOfFixedWidth(a *array, i, width int64) valueKey {
	if width > markAt {
		return k.digestOfElement(a, i)
	}
	key := k.keyOfBytes(&a.buffers[valuesBuffer], i*width, width)
	if a.batch.file.bigEndian && a.storage.ID() != arrow.FIXED_SIZE_BINARY {
		swapValue(key[:width], a.storage)
	}
	return key
}

func (k *keyReader) keyOfBytes(data *buffer, offset, length int64) (key valueKey) {
	switch {
	case !k.require(data, length, 1):
	case length > markAt:
		k.copy(k.encoded, data, offset, length)
		return k.finishDigest()
	default:
		k.read(data, key[:length], offset)
		key[markAt] = byte(length)
	}
	return key
}

func (k *keyReader) digestOfElement(a *array, i int64) valueKey {
	return k.digest(func(_ order, visit func(span)) { visit(span{a, i, 1, 1}) })
}

// digest gives a key for some values from the way that an output would store them, which works for every type.
func (k *keyReader) digest(values spans) valueKey {
	var b body
	k.setErr(k.addColumn(&b, k.values, values))
	for _, count := range b.nodes {
		k.putInt(k.encoded, count, 8)
	}
	for _, buffer := range b.buffers {
		k.putInt(k.encoded, buffer.size, 8)
		if buffer.size > 0 && k.err == nil {
			k.err = buffer.write(k.encoded)
		}
	}
	return k.finishDigest()
}

// finishDigest gives the key of what has been written to k.encoded since the last call.
func (k *keyReader) finishDigest() valueKey {
	k.setErr(k.encoded.Flush())
	k.hash.Sum(k.buffer[:0])
	k.hash.Reset()
	k.buffer[markAt] = digestMark
	return k.buffer
}
