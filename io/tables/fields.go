package tables

import (
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
)

// StorageOf gives the type that an extension type is stored as. arrow-go makes such types only for the extensions
// that a program has registered. It leaves the others in the metadata of the field.
func StorageOf(t arrow.DataType) arrow.DataType {
	if extension, ok := t.(arrow.ExtensionType); ok {
		return extension.StorageType()
	}
	return t
}

// ExtensionOf gives the name and metadata of a field's extension type, if it has one.
func ExtensionOf(f arrow.Field) (name, metadata string) {
	if extension, ok := f.Type.(arrow.ExtensionType); ok {
		return extension.ExtensionName(), extension.Serialize()
	}
	name, _ = f.Metadata.GetValue(ipc.ExtensionTypeKeyName)
	metadata, _ = f.Metadata.GetValue(ipc.ExtensionMetadataKeyName)
	return name, metadata
}

// TypeName spells a column's type for the user.
func TypeName(f arrow.Field) string {
	if name, _ := ExtensionOf(f); name != "" {
		return Printable(name + "<" + withWideNames(StorageOf(f.Type).String()) + ">")
	}
	return Printable(withWideNames(f.Type.String()))
}

// Printable escapes the control codes in text that may hold names from a file.
func Printable(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// WithExtension names an extension type in the metadata of a field.
func WithExtension(f arrow.Field, name, metadata string) arrow.Field {
	return WithKey(WithKey(f, ipc.ExtensionTypeKeyName, name), ipc.ExtensionMetadataKeyName, metadata)
}

// WithKey adds to the metadata of a field.
func WithKey(f arrow.Field, key, value string) arrow.Field {
	f.Metadata = arrow.NewMetadata(append(slices.Clone(f.Metadata.Keys()), key), append(slices.Clone(f.Metadata.Values()), value))
	return f
}

// WithoutKeys gives a copy of metadata that lacks some keys.
func WithoutKeys(metadata arrow.Metadata, drop ...string) arrow.Metadata {
	var keys, values []string
	for i, key := range metadata.Keys() {
		if !slices.Contains(drop, key) {
			keys = append(keys, key)
			values = append(values, metadata.Values()[i])
		}
	}
	return arrow.NewMetadata(keys, values)
}

// WideBits is the precision of the decimals that stand for integers of 128 bits, for which arrow-go has no type.
// Their scale is 1 if the integers are signed.
const WideBits = 128

// withWideNames gives the disguised integers their real names in the text of a type.
func withWideNames(text string) string {
	for scale, name := range []string{"uint128", "int128"} {
		text = strings.ReplaceAll(text, (&arrow.Decimal128Type{Precision: WideBits, Scale: int32(scale)}).String(), name)
	}
	return text
}

// SameType reports whether two fields have one type and one extension.
func SameType(a, b arrow.Field) bool {
	nameA, metadataA := ExtensionOf(a)
	nameB, metadataB := ExtensionOf(b)
	return nameA == nameB && metadataA == metadataB && arrow.TypeEqual(a.Type, b.Type)
}
