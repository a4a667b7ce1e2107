package arrow

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
)

// This file serves formats that keep an Arrow schema message among their metadata, as Parquet does.

// DecodeSchema decodes a schema message, within the limits that hold for a stream.
func DecodeSchema(message []byte, memory *tables.Budget) (*arrow.Schema, error) {
	in := bytes.NewReader(message)
	fetch := func(offset, n int64) ([]byte, error) {
		data := make([]byte, min(n, in.Size()+1)) // a length that is too large then fails the read
		return data, format.ReadFull(in, data, offset, "its Arrow schema")
	}
	m, err := readMessage(fetch, 0, &flatbuffer{})
	if err != nil {
		return nil, err
	}
	if m.kind != schemaTag {
		return nil, errBadSchema
	}
	if _, err := walkSchema(m.header, memory); err != nil {
		return nil, err
	}
	return decodeWithLibrary(m.header)
}

// EncodeSchema gives the message that DecodeSchema reads.
func EncodeSchema(schema *arrow.Schema) []byte { return frame(encodeSchema(schema), 0) }
