package arrow

import (
	"encoding/binary"

	flatbuffers "github.com/google/flatbuffers/go"
)

// table reads a flatbuffer table. Unlike the flatbuffers package, it checks every offset.
type table struct {
	data []byte
	at   int64
}

func rootTable(data []byte) table { return table{data: data}.follow(0) }

func (t table) bytes(at, n int64) []byte {
	if at < 0 || n < 0 || at+n > int64(len(t.data)) {
		damaged("an offset in its metadata points outside it")
	}
	return t.data[at : at+n]
}

func (t table) follow(at int64) table {
	return table{t.data, at + int64(binary.LittleEndian.Uint32(t.bytes(at, 4)))}
}

// slot gives the position of a field, or 0 if it is absent.
func (t table) slot(slot int64) int64 {
	if t.data == nil {
		return 0
	}
	vtable := t.at - signed(t.bytes(t.at, 4))
	if 4+2*slot >= unsigned(t.bytes(vtable, 2)) {
		return 0
	}
	if offset := unsigned(t.bytes(vtable+4+2*slot, 2)); offset != 0 {
		return t.at + offset
	}
	return 0
}

func (t table) has(slot int64) bool { return t.slot(slot) != 0 }

func (t table) int(slot, width int64) int64 {
	if at := t.slot(slot); at != 0 {
		return signed(t.bytes(at, width))
	}
	return 0
}

// table gives a child table. An absent one has no fields.
func (t table) table(slot int64) table {
	if at := t.slot(slot); at != 0 {
		return t.follow(at)
	}
	return table{}
}

// vector gives the bytes of a string, or of a vector of items of the given width.
func (t table) vector(slot, width int64) []byte {
	v := t.table(slot)
	if v.data == nil {
		return nil
	}
	return t.bytes(v.at+4, unsigned(t.bytes(v.at, 4))*width)
}

// tables visits a vector of tables.
func (t table) tables(slot int64, visit func(table)) {
	for i := range int64(len(t.vector(slot, 4)) / 4) {
		visit(t.follow(t.table(slot).at + 4 + 4*i))
	}
}

// signed reads a little-endian integer of 1, 2, 4 or 8 bytes.
func signed(b []byte) int64 {
	switch len(b) {
	case 1:
		return int64(int8(b[0]))
	case 2:
		return int64(int16(binary.LittleEndian.Uint16(b)))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(b)))
	}
	return int64(binary.LittleEndian.Uint64(b))
}

func unsigned(b []byte) int64 { return signed(b) & (1<<(8*len(b)) - 1) }

func appendInt(b []byte, value, width int64) []byte {
	var word [8]byte
	binary.LittleEndian.PutUint64(word[:], uint64(value))
	return append(b, word[:width]...)
}

// embed copies the whole flatbuffer that holds t, which works because its offsets are relative.
func embed(b *flatbuffers.Builder, t table) flatbuffers.UOffsetT {
	b.Prep(8, len(t.data))
	return b.CreateByteVector(t.data) - 4 - flatbuffers.UOffsetT(t.at)
}

// int64Vector builds a vector of structs that each hold words int64s.
func int64Vector(b *flatbuffers.Builder, values []int64, words int) flatbuffers.UOffsetT {
	b.StartVector(8*words, len(values)/words, 8)
	for i := len(values) - 1; i >= 0; i-- {
		b.PlaceInt64(values[i])
	}
	return b.EndVector(len(values) / words)
}
