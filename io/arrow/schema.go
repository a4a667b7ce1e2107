package arrow

import (
	"bytes"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	flatbuffers "github.com/google/flatbuffers/go"
)

// field is the physical layout of a column or of a part of one.
type field struct {
	storage  arrow.DataType
	children []*field
	// A dictionary-encoded field has no children. Its values are in the dictionary batches with this id.
	values *field
	id     int64
	empty  bool // see takesNoBytes
}

// fieldCost is a generous measure of what one field takes in arrow-go's schema and in ours.
const fieldCost = 1024

// walkSchema lists the dictionary ids in depth-first order. It also guards arrow-go, which trusts declared
// lengths and follows shared or deeply nested tables without a limit.
func walkSchema(schema table, memory *budget) (ids []int64) {
	const what = "the schema"
	metadata := func(pair table) {
		memory.spend(int64(128+2*len(pair.vector(0, 1))+2*len(pair.vector(1, 1))), what)
	}
	count := 0
	var walk func(f table, depth int)
	walk = func(f table, depth int) {
		if count++; count > maxFields || depth > maxDepth {
			failf("the schema is past the limit of %d fields or %d levels of nesting", maxFields, maxDepth)
		}
		size := fieldCost + depth*len(f.vector(0, 1))
		const timestampTag, unionTag = 10, 14
		switch f.int(2, 1) {
		case timestampTag:
			size += depth * len(f.table(3).vector(1, 1))
		case unionTag:
			size += fieldCost + len(f.table(3).vector(1, 4))
		}
		memory.spend(int64(size), what)
		f.tables(6, metadata)
		if f.has(4) {
			ids = append(ids, f.table(4).int(0, 8))
		}
		f.tables(5, func(child table) { walk(child, depth+1) })
	}
	schema.tables(1, func(f table) { walk(f, 1) })
	schema.tables(2, metadata)
	return ids
}

func (p *part) decodeSchema(header table) {
	// The walk may pass the budget, so that a refusal can say what the whole schema needs.
	measured := budget{limit: max(p.memory.limit, defaultMemory)}
	var ids []int64
	err := try(func() { ids = walkSchema(header, &measured) })
	p.memory.spend(measured.used, "the schema")
	check(err)
	p.schema = parseSchema(hideWideIntegers(header))
	p.fields = layOut(p.schema, ids)
	kept := withoutKeys(p.schema.Metadata(), datasetsKey, pandasKey)
	if kept.Len() < p.schema.Metadata().Len() {
		p.schema = arrow.NewSchema(p.schema.Fields(), &kept)
	}
	p.readAnnotations(header)
}

func parseSchema(header table) *arrow.Schema {
	b := flatbuffers.NewBuilder(len(header.data) + 128)
	framed := frame(finishMessage(b, schemaMessage, embed(b, header), 0), 0)
	reader, err := ipc.NewReader(bytes.NewReader(framed), ipc.WithMetadataSizeLimit(0))
	if err != nil {
		// arrow-go's text may be that of a panic, which tells a user nothing.
		failf("its schema is damaged, or has a type that Arrow does not define")
	}
	defer reader.Release()
	return reader.Schema()
}

func encodeSchema(schema *arrow.Schema) []byte {
	payload := ipc.GetSchemaPayload(schema, memory.NewGoAllocator())
	defer payload.Release()
	metadata := payload.Meta()
	defer metadata.Release()
	encoded := bytes.Clone(metadata.Bytes())
	restoreWideIntegers(rootTable(encoded).table(2))
	return encoded
}

// layOut gives the layout of each column. ids are as walkSchema lists them.
func layOut(schema *arrow.Schema, ids []int64) []*field {
	var build func(t arrow.DataType) *field
	build = func(t arrow.DataType) *field {
		f := &field{storage: storageOf(t)}
		switch t := f.storage.(type) {
		case *arrow.DictionaryType:
			f.id, ids = ids[0], ids[1:]
			f.values = build(t.ValueType)
		case arrow.NestedType:
			for _, child := range t.Fields() {
				f.children = append(f.children, build(child.Type))
			}
		case *arrow.FixedSizeBinaryType:
			if t.ByteWidth < 0 {
				damaged("a type has a negative width")
			}
		}
		f.empty = takesNoBytes(f)
		return f
	}
	fields := make([]*field, schema.NumFields())
	for i := range fields {
		fields[i] = build(schema.Field(i).Type)
	}
	return fields
}

// storageOf sees through the extension types that a program around tproc may have registered with arrow-go.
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
