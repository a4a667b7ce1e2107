package arrow

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tproc/tproc/io/tables"

	flatbuffers "github.com/google/flatbuffers/go"
)

// field is the physical layout of a column, or of a field nested in one.
type field struct {
	storage  arrow.DataType
	children []*field
	// A dictionary-encoded field has no children. Its values are in the dictionary batches that have its id.
	values       *field
	dictionaryID int64
	empty        bool // see takesNoBytes
}

// innerFields gives the children, or the values of a dictionary.
func (f *field) innerFields() []*field {
	if f.values != nil {
		return []*field{f.values}
	}
	return f.children
}

// walkSchema lists the dictionary ids in depth-first order, which arrow-go does not reveal. It also protects arrow-go,
// which trusts declared lengths, and follows shared or deeply nested tables without a limit.
func walkSchema(schema flatTable, memory *tables.Budget) (ids []int64, err error) {
	w := schemaWalker{memory: memory}
	err = w.fields(schema, schemaFieldsSlot, 1)
	if err == nil {
		err = w.metadata(schema, schemaMetadataSlot)
	}
	return w.ids, cmp.Or(schema.err, err)
}

type schemaWalker struct {
	memory *tables.Budget
	count  int // of the fields so far
	ids    []int64
}

// fields walks over the vector of fields in a slot of parent.
func (w *schemaWalker) fields(parent flatTable, slot int64, depth int) error {
	for f := range parent.tables(slot) {
		w.count++
		if w.count > maxFields || depth > maxDepth {
			return fmt.Errorf("the schema is past the limit of %d fields or %d levels of nesting", maxFields, maxDepth)
		}
		// A field's text is repeated in the type name of each field around it.
		size := tables.FieldCost + depth*len(f.text(fieldNameSlot))
		switch f.int8(fieldTypeTagSlot) {
		case timestampTag:
			size += depth * len(f.table(fieldTypeSlot).text(timestampTimezoneSlot))
		case unionTag:
			size += tables.FieldCost + len(f.table(fieldTypeSlot).vector(unionTypeIDsSlot, 4))
		}
		if err := w.memory.Spend(int64(size), tables.TheSchema); err != nil {
			return err
		}
		if err := w.metadata(f, fieldMetadataSlot); err != nil {
			return err
		}
		if encoding := f.table(fieldDictionarySlot); encoding.exists() {
			w.ids = append(w.ids, encoding.int64(encodingIDSlot))
		}
		if err := w.fields(f, fieldChildrenSlot, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// metadata counts the memory for the keys and values in a slot of parent.
func (w *schemaWalker) metadata(parent flatTable, slot int64) error {
	for pair := range parent.tables(slot) {
		size := 128 + 2*len(pair.text(pairKeySlot)) + 2*len(pair.text(pairValueSlot))
		if err := w.memory.Spend(int64(size), tables.TheSchema); err != nil {
			return err
		}
	}
	return nil
}

func (f *ipcFile) decodeSchema(encoded flatTable) error {
	// The walk may go past the file's budget, so that a refusal can say what the whole schema needs.
	measured := tables.Budget{Limit: max(f.memory.Limit, tables.DefaultMemory)}
	ids, err := walkSchema(encoded, &measured)
	if err := cmp.Or(f.memory.Spend(measured.Used, tables.TheSchema), err); err != nil {
		return err
	}
	decoded, err := decodeWithLibrary(encoded)
	if err != nil {
		return err
	}
	if f.fields, err = layOut(decoded, ids); err != nil {
		return err
	}
	f.schema, err = tables.NewSchema(decoded, metadataEntries(encoded), f.options.Schemas, &f.memory)
	return cmp.Or(err, encoded.err)
}

// metadataEntries lists a schema's metadata. The offsets are those in its flatbuffer.
func metadataEntries(schema flatTable) iter.Seq[tables.Entry] {
	return func(yield func(tables.Entry) bool) {
		for pair := range schema.tables(schemaMetadataSlot) {
			entry := tables.Entry{Key: string(pair.text(pairKeySlot)), Text: pair.text(pairValueSlot)}
			entry.Offset = pair.table(pairValueSlot).at + 4 // after the string's length
			if !yield(entry) {
				return
			}
		}
	}
}

// errBadSchema replaces arrow-go's error, whose text may be that of a Go runtime error and tell a user nothing.
var errBadSchema = errors.New("its schema is damaged, or has a type that Arrow does not define")

// decodeWithLibrary has arrow-go decode a schema, which it does only for the first message of a stream.
func decodeWithLibrary(encoded flatTable) (*arrow.Schema, error) {
	encoded, err := hideWideIntegers(encoded)
	if err != nil {
		return nil, err
	}
	b := flatbuffers.NewBuilder(len(encoded.data) + 128)
	framed := frame(finishMessage(b, schemaTag, embed(b, encoded), 0), 0)
	reader, err := ipc.NewReader(bytes.NewReader(framed), ipc.WithMetadataSizeLimit(0))
	if err != nil {
		return nil, errBadSchema
	}
	defer reader.Release()
	return reader.Schema(), nil
}

// encodeWithLibrary gives the metadata of a schema message, as arrow-go can read it again.
func encodeWithLibrary(schema *arrow.Schema) []byte {
	payload := ipc.GetSchemaPayload(schema, memory.NewGoAllocator())
	defer payload.Release()
	metadata := payload.Meta()
	defer metadata.Release()
	return bytes.Clone(metadata.Bytes())
}

// encodeSchema gives the metadata of an output's schema message.
func encodeSchema(schema *arrow.Schema) []byte {
	encoded := encodeWithLibrary(schema)
	restoreWideIntegers(rootTable(encoded).table(messageHeaderSlot))
	return encoded
}

// layOut gives the layout of each column. ids are the dictionary ids, as walkSchema lists them.
func layOut(schema *arrow.Schema, ids []int64) (fields []*field, err error) {
	var build func(t arrow.DataType) *field
	build = func(t arrow.DataType) *field {
		f := &field{storage: tables.StorageOf(t)}
		switch t := f.storage.(type) {
		case *arrow.DictionaryType:
			f.dictionaryID = ids[0]
			ids = ids[1:]
			f.values = build(t.ValueType)
		case arrow.NestedType:
			for _, child := range t.Fields() {
				f.children = append(f.children, build(child.Type))
			}
		case *arrow.FixedSizeBinaryType:
			if t.ByteWidth < 0 {
				err = tables.Damaged("a type has a negative width")
			}
		}
		f.empty = takesNoBytes(f)
		return f
	}
	fields = make([]*field, schema.NumFields())
	for i := range fields {
		fields[i] = build(schema.Field(i).Type)
	}
	return fields, err
}
