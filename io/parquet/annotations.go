package parquet

import (
	"encoding/base64"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/io/tables"
)

// Some logical types have no Arrow type, and are read as their stored values. Their fields keep the element of the
// Parquet schema in their metadata, so that the values mean the same when they are written to Parquet again.
const elementKey = "tproc.parquet_element"

func arrowLacks(e *pq.SchemaElement) bool {
	switch annotation := annotationOf(e).(type) {
	case *pq.EnumType, *pq.BsonType, *pq.VariantType, *pq.GeometryType, *pq.GeographyType:
		return true
	case *pq.TimeType:
		return annotation.IsAdjustedToUTC
	case nil:
		converted := e.ConvertedType
		return converted.Valid && (converted.V == deprecated.Interval || converted.V == deprecated.Enum || converted.V == deprecated.Bson)
	}
	return false
}

// withAnnotation gives the field of an element the key, if it needs it.
func withAnnotation(f arrow.Field, e *pq.SchemaElement) (arrow.Field, error) {
	if !arrowLacks(e) {
		return f, nil
	}
	encoded, err := thrift.Marshal(compact, e)
	return tables.WithKey(f, elementKey, base64.StdEncoding.EncodeToString(encoded)), err
}

// restoreAnnotation gives an element the logical type that its field keeps, unless its values are now stored otherwise.
func restoreAnnotation(e *pq.SchemaElement, f arrow.Field) {
	text, kept := f.Metadata.GetValue(elementKey)
	if !kept {
		return
	}
	var was pq.SchemaElement
	encoded, err := base64.StdEncoding.DecodeString(text)
	if err != nil || newWalker(encoded).skip(thrift.STRUCT, 1) != nil || decode(encoded, &was) != nil {
		return
	}
	if arrowLacks(&was) && was.Type == e.Type && was.TypeLength.V == e.TypeLength.V && was.NumChildren.V == e.NumChildren.V {
		e.LogicalType, e.ConvertedType = was.LogicalType, was.ConvertedType
	}
}
