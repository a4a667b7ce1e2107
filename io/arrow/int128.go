package arrow

import (
	"bytes"
	"encoding/binary"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/tables"
)

// polars writes integers of 128 bits, which Arrow's specification lacks and arrow-go refuses. So they are disguised
// as decimals of an impossible precision while arrow-go has the schema. Both types store their values in the same way.
//
// The tables Int{bitWidth, is_signed} and Decimal{precision, scale} have their fields in the same slots,
// so the width becomes the precision, and the scale says whether the integers are signed.
const wideBits = tables.WideBits

// eachWide visits the fields whose type has the given tag, and wideBits as its width or precision.
// walkSchema must have accepted the schema, since this walk has no limits.
func eachWide(schema flatTable, tag int64, visit func(field flatTable)) {
	var walk func(parent flatTable, slot int64)
	walk = func(parent flatTable, slot int64) {
		for field := range parent.tables(slot) {
			if field.int8(fieldTypeTagSlot) == tag && field.table(fieldTypeSlot).int32(intBitWidthSlot) == wideBits {
				visit(field)
			}
			walk(field, fieldChildrenSlot)
		}
	}
	walk(schema, schemaFieldsSlot)
}

// hideWideIntegers gives a copy of a schema with decimals in their place, or the schema itself if it has none.
// Each gets a new table at the end, since is_signed takes one byte and scale takes four.
func hideWideIntegers(schema flatTable) (flatTable, error) {
	var data []byte
	eachWide(schema, intTag, func(field flatTable) {
		if data == nil {
			data = append(bytes.Clone(schema.data), make([]byte, -len(schema.data)&7)...)
		}
		data = append(data, 8, 0, 12, 0, 4, 0, 8, 0) // a vtable: its size, the table's size, and the offsets of two fields
		at := int64(len(data))
		data = integers.Append(data, 8, 4) // the distance back to the vtable
		data = integers.Append(data, wideBits, 4)
		data = integers.Append(data, field.table(fieldTypeSlot).int8(intIsSignedSlot)&1, 4)
		data[field.position(fieldTypeTagSlot)] = decimalTag
		pointer := field.position(fieldTypeSlot)
		binary.LittleEndian.PutUint32(data[pointer:], uint32(at-pointer))
	})
	if data == nil {
		return schema, schema.err
	}
	return flatTable{&flatbuffer{data: data}, schema.at}, schema.err
}

// restoreWideIntegers undoes hideWideIntegers in a schema that arrow-go has encoded.
func restoreWideIntegers(schema flatTable) {
	eachWide(schema, decimalTag, func(field flatTable) { schema.data[field.position(fieldTypeTagSlot)] = intTag })
}
