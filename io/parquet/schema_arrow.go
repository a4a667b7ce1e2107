package parquet

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	pq "github.com/parquet-go/parquet-go/format"

	arrowio "github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/tables"
)

// This file completes a file's schema with what Parquet cannot say, such as the length of a fixed-size list.
// Writers that start from Arrow keep their own schema in the metadata for that.

const arrowSchemaKey = "ARROW:schema"

// foreignSchemaKeys hold other programs' copies of the schema, which tproc cannot keep true.
// Spark would go by its copy, and fail on a column that has a new type or name.
var foreignSchemaKeys = []string{
	"org.apache.spark.sql.parquet.row.metadata", "parquet.avro.schema", "avro.schema", "iceberg.schema",
	"parquet.proto.class", "parquet.proto.descriptor", "thrift.class", "thrift.descriptor", "writer.model.name",
}

// readSchema sets the file's columns and leaves.
func (f *file) readSchema(e *footer) (_ *tables.Schema, err error) {
	var elements []pq.SchemaElement
	var pairs []pq.KeyValue
	var orders []pq.ColumnOrder
	if err := f.memory.Spend(e.fields[schemaID].items*tables.FieldCost, tables.TheSchema); err != nil {
		return nil, err
	}
	err = cmp.Or(decodePart(f, e, e.fields[schemaID], &elements), decodePart(f, e, e.fields[pairsID], &pairs),
		decodePart(f, e, e.fields[ordersID], &orders))
	if err != nil {
		return nil, err
	}
	if f.columns, f.leaves, err = parseSchema(elements); err != nil {
		return nil, err
	}
	if pairs, err = f.applyArrowSchema(pairs); err != nil {
		return nil, err
	}
	for i, l := range f.leaves {
		l.categories = sync.OnceValues(func() (*categories, error) { return f.readCategories(l) })
		if i < len(orders) {
			_, l.ordered = orders[i].Value.(*pq.TypeDefinedOrder)
		}
	}
	for _, column := range f.columns {
		column.setNullBytes(1)
	}
	return f.newSchema(pairs)
}

// applyArrowSchema refines the columns, and gives the file's metadata: that of the Arrow schema, and then any other.
func (f *file) applyArrowSchema(pairs []pq.KeyValue) ([]pq.KeyValue, error) {
	at := slices.IndexFunc(pairs, func(pair pq.KeyValue) bool { return pair.Key == arrowSchemaKey })
	if at < 0 {
		return pairs, nil
	}
	message, err := base64.StdEncoding.DecodeString(pairs[at].Value)
	if err != nil {
		return nil, tables.Damaged("its %s is not base64", arrowSchemaKey)
	}
	decoded, err := arrowio.DecodeSchema(message, &tables.Budget{Limit: f.memory.Limit})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", arrowSchemaKey, err)
	}
	// A program that rewrote the file may have kept the key and changed the columns. Their names then tell.
	for _, column := range f.columns {
		if found := decoded.FieldIndices(column.field.Name); len(found) == 1 {
			column.refine(decoded.Field(found[0]), false)
		}
	}
	var all []pq.KeyValue
	own := decoded.Metadata()
	has := map[string]bool{}
	for i, key := range own.Keys() {
		all = append(all, pq.KeyValue{Key: key, Value: own.Values()[i]})
		has[key] = true
	}
	return append(all, slices.DeleteFunc(pairs, func(pair pq.KeyValue) bool { return has[pair.Key] })...), nil
}

// newSchema makes the table's schema out of its columns and metadata.
func (f *file) newSchema(pairs []pq.KeyValue) (*tables.Schema, error) {
	var keys, values []string
	var entries []tables.Entry
	var text []byte // all the values, end to end
	for _, pair := range pairs {
		if pair.Key == arrowSchemaKey || slices.Contains(foreignSchemaKeys, pair.Key) {
			continue
		}
		// The text is counted twice as tables.NewSchema expects, and once more for the copy that is kept here.
		if err := f.memory.Spend(int64(128+len(pair.Key)+3*len(pair.Value)), tables.TheSchema); err != nil {
			return nil, err
		}
		keys = append(keys, strings.Clone(pair.Key))
		values = append(values, strings.Clone(pair.Value))
		entries = append(entries, tables.Entry{Key: keys[len(keys)-1], Text: []byte(pair.Value), Offset: int64(len(text))})
		text = append(text, pair.Value...)
	}
	decoded := arrow.NewSchema(fieldsOf(f.columns), new(arrow.NewMetadata(keys, values)))
	schema, err := tables.NewSchema(decoded, slices.Values(entries), f.options.Schemas, &f.memory)
	f.descriptions = sync.OnceValues(func() ([]tables.Description, error) {
		return schema.Descriptions(bytes.NewReader(text), f.options.Pool)
	})
	return schema, err
}

// refine gives a node the type and metadata that it had in Arrow, as far as they suit what the file holds.
func (n *node) refine(original arrow.Field, inFixedList bool) {
	wanted := tables.StorageOf(original.Type)
	var suits bool
	switch {
	case n.leaf != nil:
		suits = n.leaf.refine(wanted, inFixedList)
	case n.isList:
		suits = n.refineList(wanted, inFixedList)
	default:
		var members *arrow.StructType
		members, suits = wanted.(*arrow.StructType)
		suits = suits && members.NumFields() == len(n.children)
		for i := 0; suits && i < len(n.children); i++ {
			n.children[i].refine(members.Field(i), inFixedList)
		}
		n.field.Type = structOf(n.children)
	}
	if !suits {
		return
	}
	metadata := tables.WithoutKeys(original.Metadata, ipc.ExtensionTypeKeyName, ipc.ExtensionMetadataKeyName)
	n.field.Metadata = tables.WithoutKeys(n.field.Metadata, append(metadata.Keys(), ipc.ExtensionTypeKeyName, ipc.ExtensionMetadataKeyName)...)
	for i, key := range metadata.Keys() {
		n.field = tables.WithKey(n.field, key, metadata.Values()[i])
	}
	if name, text := tables.ExtensionOf(original); name != "" {
		n.field = tables.WithExtension(n.field, name, text)
	}
}

func (n *node) refineList(wanted arrow.DataType, inFixedList bool) (suits bool) {
	list, ok := wanted.(arrow.ListLikeType)
	pairs, wasMap := wanted.(*arrow.MapType)
	if !ok || wasMap != (n.field.Type.ID() == arrow.MAP) {
		return false
	}
	length := int64(0)
	fixed, isFixed := wanted.(*arrow.FixedSizeListType)
	if isFixed {
		length = int64(fixed.Len())
	}
	items := n.children[0]
	items.refine(list.ElemField(), inFixedList || isFixed)
	if wasMap {
		n.field.Type = mapOf(items, pairs.KeysSorted)
	} else {
		n.field.Type = tables.ListOf(wanted.ID(), length, items.field)
	}
	return true
}

func (l *leaf) refine(wanted arrow.DataType, inFixedList bool) (suits bool) {
	plain := l.plain.ID()
	switch t := wanted.(type) {
	case *arrow.DictionaryType:
		// As in pyarrow, only text and bytes get their dictionary back.
		suits = l.refine(t.ValueType, inFixedList)
		if suits && !inFixedList && (plain == arrow.STRING || plain == arrow.BINARY) {
			l.field.Type = &arrow.DictionaryType{IndexType: t.IndexType, ValueType: l.plain, Ordered: t.Ordered}
		}
		return suits
	case *arrow.TimestampType:
		stored, isTime := l.plain.(*arrow.TimestampType)
		if isTime && stored.TimeZone != "" && t.TimeZone != "" {
			l.field.Type = &arrow.TimestampType{Unit: stored.Unit, TimeZone: t.TimeZone}
		}
		return isTime
	case *arrow.DurationType:
		suits = plain == arrow.INT64
	case *arrow.LargeStringType, *arrow.StringViewType:
		suits = plain == arrow.STRING
	case *arrow.LargeBinaryType, *arrow.BinaryViewType:
		suits = plain == arrow.BINARY
	case arrow.DecimalType:
		stored, isDecimal := l.plain.(arrow.DecimalType)
		suits = isDecimal && stored.GetPrecision() == t.GetPrecision() && stored.GetScale() == t.GetScale() ||
			isWide(t) && plain == arrow.FIXED_SIZE_BINARY && l.width == byteWidth(t)
	default:
		// Times may have been stored in another unit, which stays. Their metadata still applies.
		return arrow.TypeEqual(wanted, l.plain) || wanted.ID() == arrow.DATE64 && plain == arrow.DATE32 || wanted.ID() == arrow.TIME32 && plain == arrow.TIME32
	}
	if suits {
		l.field.Type = wanted
	}
	return suits
}

// setNullBytes sets that of the leaves below a node, of which a null further up may need so many slots.
func (n *node) setNullBytes(slots int64) {
	const offsetBytes = 16 // as in a view, which is the largest
	if n.leaf != nil {
		n.leaf.nullBytes = min(slots*int64(max(byteWidth(n.field.Type), offsetBytes)), math.MaxInt32)
	}
	if fixed, ok := n.field.Type.(*arrow.FixedSizeListType); ok {
		slots = min(slots*int64(max(fixed.Len(), 1)), math.MaxInt32)
	}
	for _, child := range n.children {
		child.setNullBytes(slots)
	}
}
