package arrow

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// polars writes integers of 128 bits, which Arrow's specification lacks and arrow-go refuses. While a schema is in
// arrow-go's hands, they are decimals of an impossible precision. Their values lie in the same way.
//
// Int{bitWidth, is_signed} and Decimal{precision, scale} have their fields in the same slots.
const (
	wideBits   = 128
	decimalTag = 7

	fieldTagSlot, fieldTypeSlot, fieldChildrenSlot = 2, 3, 5
	schemaFieldsSlot                               = 1
)

// eachWide visits the fields whose type has a tag, and wideBits in its first slot. walkSchema has bounded the schema.
func eachWide(schema table, tag int64, visit func(field table)) {
	var walk func(field table)
	walk = func(field table) {
		if field.int(fieldTagSlot, 1) == tag && field.table(fieldTypeSlot).int(0, 4) == wideBits {
			visit(field)
		}
		field.tables(fieldChildrenSlot, walk)
	}
	schema.tables(schemaFieldsSlot, walk)
}

// hideWideIntegers gives a schema with decimals in their place. Each gets a new table, since is_signed is narrower than scale.
func hideWideIntegers(schema table) table {
	var data []byte
	eachWide(schema, intTag, func(field table) {
		if data == nil {
			data = append(bytes.Clone(schema.data), make([]byte, -len(schema.data)&7)...)
		}
		data = append(data, 8, 0, 12, 0, 4, 0, 8, 0) // a vtable: its size, the table's, and the places of two fields
		at := int64(len(data))
		for _, word := range []int64{8, wideBits, field.table(fieldTypeSlot).int(1, 1) & 1} {
			data = appendInt(data, word, 4)
		}
		data[field.slot(fieldTagSlot)] = decimalTag
		pointer := field.slot(fieldTypeSlot)
		binary.LittleEndian.PutUint32(data[pointer:], uint32(at-pointer))
	})
	if data == nil {
		return schema
	}
	return table{data, schema.at}
}

// restoreWideIntegers undoes hideWideIntegers in a schema that arrow-go has encoded.
func restoreWideIntegers(schema table) {
	eachWide(schema, decimalTag, func(field table) { schema.data[field.slot(fieldTagSlot)] = intTag })
}

// withWideNames names the integers in the text of a type.
func withWideNames(text string) string {
	for scale, name := range []string{"uint128", "int128"} {
		text = strings.ReplaceAll(text, (&arrow.Decimal128Type{Precision: wideBits, Scale: int32(scale)}).String(), name)
	}
	return text
}
