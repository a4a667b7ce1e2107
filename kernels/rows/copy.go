package rows

import (
	"encoding/binary"
	"unsafe"
)

// short is the rows that one or two instructions move. A call of copy takes several times as long.
type short interface {
	[1]byte | [2]byte | [4]byte | [8]byte | [16]byte
}

func as[T any](data []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data))/unsafe.Sizeof(element))
}

// Take is np.take along axis 1 of an array of the shape [any, extent, size bytes].
func Take(dst, src []byte, index []int64, extent, size int) {
	switch size {
	case 1:
		take[[1]byte](dst, src, index, extent)
	case 2:
		take[[2]byte](dst, src, index, extent)
	case 4:
		take[[4]byte](dst, src, index, extent)
	case 8:
		take[[8]byte](dst, src, index, extent)
	case 16:
		take[[16]byte](dst, src, index, extent)
	default:
		for ; len(src) > 0; src = src[extent*size:] {
			for _, row := range index {
				dst = dst[copy(dst, src[int(row)*size:][:size]):]
			}
		}
	}
}

func take[T short](dst, src []byte, index []int64, extent int) {
	to := as[T](dst)
	for from := as[T](src); len(from) > 0; from = from[extent:] {
		for i, row := range index {
			to[i] = from[row]
		}
		to = to[len(index):]
	}
}

// KeyBytes is the size of the key that starts each record. A row follows it.
const KeyBytes = 4

type record[T short] struct {
	key [KeyBytes]byte
	row T
}

// Entry says how to make a record: from a key, and the row at an offset.
type Entry struct{ Key, Offset uint32 }

// Pack makes a record of each entry, for rows of size bytes.
func Pack(records, src []byte, entries []Entry, size int) {
	switch size {
	case 1:
		pack[[1]byte](records, src, entries)
	case 2:
		pack[[2]byte](records, src, entries)
	case 4:
		pack[[4]byte](records, src, entries)
	case 8:
		pack[[8]byte](records, src, entries)
	case 16:
		pack[[16]byte](records, src, entries)
	default:
		for _, e := range entries {
			binary.LittleEndian.PutUint32(records, e.Key)
			copy(records[KeyBytes:], src[e.Offset:][:size])
			records = records[KeyBytes+size:]
		}
	}
}

func pack[T short](records, src []byte, entries []Entry) {
	to := as[record[T]](records)[:len(entries)]
	for i, e := range entries {
		binary.LittleEndian.PutUint32(to[i].key[:], e.Key)
		to[i].row = T(src[e.Offset:])
	}
}

// Key gives the key of the first of some records.
func Key(records []byte) uint32 { return binary.LittleEndian.Uint32(records) }

// Place copies the row of each record to the row of dst whose number is the record's key less first.
func Place(dst, records []byte, first uint32, size int) {
	switch size {
	case 1:
		place[[1]byte](dst, records, first)
	case 2:
		place[[2]byte](dst, records, first)
	case 4:
		place[[4]byte](dst, records, first)
	case 8:
		place[[8]byte](dst, records, first)
	case 16:
		place[[16]byte](dst, records, first)
	default:
		for ; len(records) > 0; records = records[KeyBytes+size:] {
			copy(dst[int(Key(records)-first)*size:], records[KeyBytes:][:size])
		}
	}
}

func place[T short](dst, records []byte, first uint32) {
	to, from := as[T](dst), as[record[T]](records)
	for i := range from {
		to[Key(from[i].key[:])-first] = from[i].row
	}
}
