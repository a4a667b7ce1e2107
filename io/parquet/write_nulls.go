package parquet

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/tables"
)

// pyarrow, and so datasets and pandas, cannot read a file whose ARROW:schema has a fixed-size list where a list is null.
// The footer comes last, so it can call those plain lists.

// readableSchema gives the schema for the footer, after the rows that have been written so far.
func (p *filePlan) readableSchema(schema *arrow.Schema) (_ *arrow.Schema, err error) {
	fields := schema.Fields()
	for i, column := range p.columns {
		if fields[i], err = readableField(fields[i], column, false); err != nil {
			return nil, fmt.Errorf("column %q: %w", column.field.Name, err)
		}
	}
	return arrow.NewSchema(fields, new(schema.Metadata())), nil
}

// readableField is for the field of a node. inNull is set if a struct around it was null.
func readableField(f arrow.Field, n *node, inNull bool) (arrow.Field, error) {
	isMissing := inNull || n.wroteNull
	storage := tables.StorageOf(f.Type)
	nested, isNested := storage.(arrow.NestedType)
	if !isNested || len(nested.Fields()) != len(n.children) || !isMissing && !n.holdsNull() {
		return f, nil
	}
	children := nested.Fields()
	for i, child := range children {
		var err error
		if children[i], err = readableField(child, n.children[i], isMissing && !n.isList); err != nil {
			return f, err
		}
	}

	var readable arrow.DataType
	switch t := storage.(type) {
	case *arrow.StructType:
		readable = arrow.StructOf(children...)
	case *arrow.MapType:
		pair := children[0].Type.(*arrow.StructType)
		pairs := arrow.MapOfFields(pair.Field(0), pair.Field(1))
		pairs.KeysSorted = t.KeysSorted
		readable = pairs
	case *arrow.FixedSizeListType:
		readable = arrow.ListOfField(children[0])
		if !isMissing {
			readable = arrow.FixedSizeListOfField(t.Len(), children[0])
		}
	default:
		readable = tables.ListOf(t.ID(), 0, children[0])
	}
	if arrow.TypeEqual(readable, storage) {
		return f, nil
	}
	if extension, _ := tables.ExtensionOf(f); extension != "" {
		return f, fmt.Errorf("it has a null of the type %s, which pyarrow could not read from Parquet; add drop_nulls, or write arrow",
			tables.Printable(extension))
	}
	f.Type = readable
	return f, nil
}

func (n *node) holdsNull() bool {
	return n.wroteNull || slices.ContainsFunc(n.children, (*node).holdsNull)
}
