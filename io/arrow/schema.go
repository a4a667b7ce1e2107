package arrow

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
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

// fieldCost is a generous measure of the memory that one field takes, in arrow-go's schema and in ours.
const fieldCost = 1024

// theSchema names what the budget is spent on.
const theSchema = "the schema"

// walkSchema lists the dictionary ids in depth-first order, which arrow-go does not reveal. It also protects arrow-go,
// which trusts declared lengths, and follows shared or deeply nested tables without a limit.
func walkSchema(schema flatTable, memory *budget) (ids []int64, err error) {
	w := schemaWalker{memory: memory}
	err = w.fields(schema, schemaFieldsSlot, 1)
	if err == nil {
		err = w.metadata(schema, schemaMetadataSlot)
	}
	return w.ids, cmp.Or(schema.err, err)
}

type schemaWalker struct {
	memory *budget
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
		size := fieldCost + depth*len(f.text(fieldNameSlot))
		switch f.int8(fieldTypeTagSlot) {
		case timestampTag:
			size += depth * len(f.table(fieldTypeSlot).text(timestampTimezoneSlot))
		case unionTag:
			size += fieldCost + len(f.table(fieldTypeSlot).vector(unionTypeIDsSlot, 4))
		}
		if err := w.memory.spend(int64(size), theSchema); err != nil {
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
		if err := w.memory.spend(int64(size), theSchema); err != nil {
			return err
		}
	}
	return nil
}

func (f *ipcFile) decodeSchema(encoded flatTable) error {
	// The walk may go past the file's budget, so that a refusal can say what the whole schema needs.
	measured := budget{limit: max(f.memory.limit, defaultMemory)}
	ids, err := walkSchema(encoded, &measured)
	if err := cmp.Or(f.memory.spend(measured.used, theSchema), err); err != nil {
		return err
	}
	if f.schema, err = decodeWithLibrary(encoded); err != nil {
		return err
	}
	if f.fields, err = layOut(f.schema, ids); err != nil {
		return err
	}
	kept := withoutKeys(f.schema.Metadata(), datasetsKey, pandasKey)
	if kept.Len() < f.schema.Metadata().Len() {
		f.schema = arrow.NewSchema(f.schema.Fields(), &kept)
	}
	return f.readAnnotations(encoded)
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
		f := &field{storage: storageOf(t)}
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
				err = damagedError("a type has a negative width")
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

// storageOf gives the type that an extension type is stored as. arrow-go makes such types only for the extensions
// that a program has registered. It leaves the others in the metadata of the field.
func storageOf(t arrow.DataType) arrow.DataType {
	if extension, ok := t.(arrow.ExtensionType); ok {
		return extension.StorageType()
	}
	return t
}

// extensionOf gives the name and metadata of a field's extension type, if it has one.
func extensionOf(f arrow.Field) (name, metadata string) {
	if extension, ok := f.Type.(arrow.ExtensionType); ok {
		return extension.ExtensionName(), extension.Serialize()
	}
	name, _ = f.Metadata.GetValue(ipc.ExtensionTypeKeyName)
	metadata, _ = f.Metadata.GetValue(ipc.ExtensionMetadataKeyName)
	return name, metadata
}

// typeName spells a column's type for the user.
func typeName(f arrow.Field) string {
	if name, _ := extensionOf(f); name != "" {
		return printable(name + "<" + withWideNames(storageOf(f.Type).String()) + ">")
	}
	return printable(withWideNames(f.Type.String()))
}

// printable escapes the control codes in text that may hold names from a file.
func printable(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

func withExtension(f arrow.Field, name, metadata string) arrow.Field {
	return withKey(withKey(f, ipc.ExtensionTypeKeyName, name), ipc.ExtensionMetadataKeyName, metadata)
}

func withKey(f arrow.Field, key, value string) arrow.Field {
	f.Metadata = arrow.NewMetadata(append(slices.Clone(f.Metadata.Keys()), key), append(slices.Clone(f.Metadata.Values()), value))
	return f
}

func withoutKeys(metadata arrow.Metadata, drop ...string) arrow.Metadata {
	var keys, values []string
	for i, key := range metadata.Keys() {
		if !slices.Contains(drop, key) {
			keys = append(keys, key)
			values = append(values, metadata.Values()[i])
		}
	}
	return arrow.NewMetadata(keys, values)
}
