package tables

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/tensor"
)

// Arrow lacks some element types. They are stored as fixed-size binary under an extension name.
const (
	bfloat16Extension = "lance.bfloat16"
	ownExtension      = "tproc."       // followed by the name of a float8
	opaqueExtension   = "tproc.opaque" // its metadata is the type's name
)

// elementKey repeats such a type on a fixed-shape tensor's own field, since pyarrow drops the metadata of its items.
const elementKey = "tproc.dtype"

// withNamedElement restores the extension of a column's innermost items from the column's elementKey, if they have lost it.
func withNamedElement(items, column arrow.Field) arrow.Field {
	name, named := column.Metadata.GetValue(elementKey)
	binary, isBinary := items.Type.(*arrow.FixedSizeBinaryType)
	if extension, _ := ExtensionOf(items); !named || !isBinary || extension != "" {
		return items
	}
	t, err := tensor.ParseType(name)
	if err != nil {
		t = tensor.Opaque(name, binary.ByteWidth)
	}
	if t.Size() != binary.ByteWidth || ArrowType(t) != nil {
		return items
	}
	return withElement(arrow.Field{}, t)
}

// ArrowType gives Arrow's own type for t, or nil if it has none.
func ArrowType(t tensor.Type) arrow.DataType {
	switch t {
	case tensor.Bool:
		return arrow.FixedWidthTypes.Boolean
	case tensor.Int8:
		return arrow.PrimitiveTypes.Int8
	case tensor.Int16:
		return arrow.PrimitiveTypes.Int16
	case tensor.Int32:
		return arrow.PrimitiveTypes.Int32
	case tensor.Int64:
		return arrow.PrimitiveTypes.Int64
	case tensor.Uint8:
		return arrow.PrimitiveTypes.Uint8
	case tensor.Uint16:
		return arrow.PrimitiveTypes.Uint16
	case tensor.Uint32:
		return arrow.PrimitiveTypes.Uint32
	case tensor.Uint64:
		return arrow.PrimitiveTypes.Uint64
	case tensor.Float16:
		return arrow.FixedWidthTypes.Float16
	case tensor.Float32:
		return arrow.PrimitiveTypes.Float32
	case tensor.Float64:
		return arrow.PrimitiveTypes.Float64
	}
	return nil
}

// ElementOf gives the type of the values of a field in a column, or the zero Type. known is false if an extension that
// tproc does not know gives them another meaning.
func ElementOf(f, column arrow.Field) (element tensor.Type, known bool) {
	f = withNamedElement(f, column)
	name, metadata := ExtensionOf(f)
	if binary, ok := StorageOf(f.Type).(*arrow.FixedSizeBinaryType); ok {
		switch {
		case name == bfloat16Extension:
			element = tensor.BFloat16
		case name == opaqueExtension && metadata != "" && metadata == Printable(metadata) && binary.ByteWidth > 0:
			element = tensor.Opaque(metadata, binary.ByteWidth)
		case strings.HasPrefix(name, ownExtension) && binary.ByteWidth == 1:
			if t, _ := tensor.ParseType(name[len(ownExtension):]); t.IsFloat() {
				element = t
			}
		}
		if element.Size() != binary.ByteWidth {
			return tensor.Type{}, false
		}
		return element, true
	}
	for _, t := range tensor.Types() {
		if match := ArrowType(t); match != nil && match.ID() == StorageOf(f.Type).ID() {
			return t, name == ""
		}
	}
	return tensor.Type{}, false
}

// withElement gives a copy of f whose values have the type t.
func withElement(f arrow.Field, t tensor.Type) arrow.Field {
	f.Type = ArrowType(t)
	if f.Type != nil {
		return f
	}
	f.Type = &arrow.FixedSizeBinaryType{ByteWidth: t.Size()}
	switch {
	case t == tensor.BFloat16:
		return WithExtension(f, bfloat16Extension, "")
	case t.IsFloat():
		return WithExtension(f, ownExtension+t.String(), "")
	}
	return WithExtension(f, opaqueExtension, t.String())
}
