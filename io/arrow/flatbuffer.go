package arrow

import (
	"iter"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/tables"

	flatbuffers "github.com/google/flatbuffers/go"
)

// flatbuffer is the encoded metadata of a message or a footer. Unlike the flatbuffers package, it checks every offset.
// The first bad offset sets err, and from then on every field reads as absent. So a caller reads
// the fields that it needs, and tests err before it draws conclusions from them.
type flatbuffer struct {
	data []byte
	err  error
}

var errBadOffset = tables.Damaged("an offset in its metadata points outside it")

// rootTable gives the top-level table of a flatbuffer.
func rootTable(data []byte) flatTable { return (&flatbuffer{data: data}).follow(0) }

// bytes gives data[at:at+n], or nil after a failure.
func (f *flatbuffer) bytes(at, n int64) []byte {
	if f.err != nil || at < 0 || n < 0 || at+n > int64(len(f.data)) {
		f.err = errBadOffset
		return nil
	}
	return f.data[at : at+n]
}

// follow gives the table that the relative offset at a position points to.
func (f *flatbuffer) follow(at int64) flatTable {
	return flatTable{f, at + integers.Unsigned(f.bytes(at, 4))}
}

// flatTable is a table in a flatbuffer. slots.go names its fields.
type flatTable struct {
	*flatbuffer
	at int64 // negative if the table is absent
}

func (t flatTable) exists() bool { return t.at >= 0 }

// position gives where a field is stored, or 0 if it is absent.
func (t flatTable) position(slot int64) int64 {
	if !t.exists() {
		return 0
	}
	// A vtable holds its own size, the table's size, and then an offset for each slot. Each takes 2 bytes.
	vtable := t.at - integers.Signed(t.bytes(t.at, 4))
	entry := 4 + 2*slot
	if entry >= integers.Unsigned(t.bytes(vtable, 2)) {
		return 0
	}
	if offset := integers.Unsigned(t.bytes(vtable+entry, 2)); offset != 0 {
		return t.at + offset
	}
	return 0
}

func (t flatTable) has(slot int64) bool { return t.position(slot) != 0 }

// inline gives the bytes of a scalar or a struct, or nil if the field is absent.
func (t flatTable) inline(slot, width int64) []byte {
	if at := t.position(slot); at != 0 {
		return t.bytes(at, width)
	}
	return nil
}

func (t flatTable) bool(slot int64) bool   { return t.int8(slot) != 0 }
func (t flatTable) int8(slot int64) int64  { return integers.Signed(t.inline(slot, 1)) }
func (t flatTable) int16(slot int64) int64 { return integers.Signed(t.inline(slot, 2)) }
func (t flatTable) int32(slot int64) int64 { return integers.Signed(t.inline(slot, 4)) }
func (t flatTable) int64(slot int64) int64 { return integers.Signed(t.inline(slot, 8)) }

// table gives a child table. An absent one has no fields.
func (t flatTable) table(slot int64) flatTable {
	if at := t.position(slot); at != 0 {
		return t.follow(at)
	}
	return flatTable{t.flatbuffer, -1}
}

// vector gives the bytes of a vector whose items have the given width.
func (t flatTable) vector(slot, width int64) []byte {
	v := t.table(slot)
	if !v.exists() {
		return nil
	}
	return t.bytes(v.at+4, integers.Unsigned(t.bytes(v.at, 4))*width)
}

// text gives the bytes of a string.
func (t flatTable) text(slot int64) []byte { return t.vector(slot, 1) }

// tables iterates over a vector of tables. It stops at the first bad offset.
func (t flatTable) tables(slot int64) iter.Seq[flatTable] {
	return func(yield func(flatTable) bool) {
		first := t.table(slot).at + 4
		for i := range int64(len(t.vector(slot, 4)) / 4) {
			if t.err != nil || !yield(t.follow(first+4*i)) {
				return
			}
		}
	}
}

// embed adds t to a builder by copying the whole flatbuffer that holds it. This works because its offsets are relative.
func embed(b *flatbuffers.Builder, t flatTable) flatbuffers.UOffsetT {
	b.Prep(8, len(t.data))
	return b.CreateByteVector(t.data) - 4 - flatbuffers.UOffsetT(t.at)
}

// int64Vector builds a vector whose items take itemBytes each, and are made of consecutive values.
func int64Vector(b *flatbuffers.Builder, values []int64, itemBytes int) flatbuffers.UOffsetT {
	count := 8 * len(values) / itemBytes
	b.StartVector(itemBytes, count, 8)
	for i := len(values) - 1; i >= 0; i-- {
		b.PlaceInt64(values[i])
	}
	return b.EndVector(count)
}
