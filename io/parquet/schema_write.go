package parquet

import (
	"fmt"
	"math"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/io/tables"
)

// This file gives Arrow fields the Parquet schema that pyarrow gives them.

// appendElements appends the elements of a field and of those nested in it.
func appendElements(elements []pq.SchemaElement, f arrow.Field) (_ []pq.SchemaElement, err error) {
	storage := tables.StorageOf(f.Type)
	e := pq.SchemaElement{Name: f.Name, RepetitionType: thrift.New(pq.Required)}
	if f.Nullable || storage.ID() == arrow.NULL {
		e.RepetitionType = thrift.New(pq.Optional)
	}
	if text, ok := f.Metadata.GetValue(fieldIDKey); ok {
		id, _ := strconv.ParseUint(text, 10, 31) // anything else is no id
		e.FieldID = int32(id)
	}
	var children []arrow.Field
	switch t := storage.(type) {
	case *arrow.MapType:
		children = []arrow.Field{t.KeyField(), t.ItemField()}
		children[0].Name, children[1].Name = "key", "value"
		children[0].Nullable = false
		annotate(&e, &pq.MapType{})
		elements = append(elements, withChildren(e, 1))
		e = pq.SchemaElement{Name: "key_value", RepetitionType: thrift.New(pq.Repeated)}
	case arrow.ListLikeType:
		children = []arrow.Field{t.ElemField()}
		children[0].Name = "element"
		annotate(&e, &pq.ListType{})
		elements = append(elements, withChildren(e, 1))
		e = pq.SchemaElement{Name: "list", RepetitionType: thrift.New(pq.Repeated)}
	case *arrow.StructType:
		children = t.Fields()
	}
	if len(children) == 0 {
		err := setLeafType(&e, f, storage)
		restoreAnnotation(&e, f)
		return append(elements, e), err
	}
	e = withChildren(e, len(children))
	if storage.ID() == arrow.STRUCT {
		restoreAnnotation(&e, f)
	}
	elements = append(elements, e)
	for _, child := range children {
		if elements, err = appendElements(elements, child); err != nil {
			return nil, err
		}
	}
	return elements, nil
}

func withChildren(e pq.SchemaElement, count int) pq.SchemaElement {
	e.NumChildren = thrift.New(int32(count))
	return e
}

// setLeafType sets the physical and the logical type.
func setLeafType(e *pq.SchemaElement, f arrow.Field, storage arrow.DataType) error {
	physical, length := pq.Int32, 0
	var annotation pq.LogicalTypeValue
	extension, _ := tables.ExtensionOf(f)
	switch t := storage.(type) {
	case *arrow.DictionaryType:
		return setLeafType(e, f, tables.StorageOf(t.ValueType))
	case *arrow.NullType:
		annotation = &pq.NullType{}
	case *arrow.BooleanType:
		physical = pq.Boolean
	case *arrow.Int32Type:
	case *arrow.Int8Type, *arrow.Int16Type, *arrow.Uint8Type, *arrow.Uint16Type, *arrow.Uint32Type:
		annotation = &pq.IntType{BitWidth: int8(8 * byteWidth(t)), IsSigned: arrow.IsSignedInteger(t.ID())}
	case *arrow.Int64Type, *arrow.DurationType:
		physical = pq.Int64
	case *arrow.Uint64Type:
		physical, annotation = pq.Int64, &pq.IntType{BitWidth: 64}
	case *arrow.Float16Type:
		length, annotation = 2, &pq.Float16Type{}
	case *arrow.Float32Type:
		physical = pq.Float
	case *arrow.Float64Type:
		physical = pq.Double
	case *arrow.Date32Type, *arrow.Date64Type:
		annotation = &pq.DateType{}
	case *arrow.Time32Type:
		annotation = &pq.TimeType{Unit: milliseconds}
	case *arrow.Time64Type:
		physical, annotation = pq.Int64, &pq.TimeType{Unit: storedUnit(t.Unit)}
	case *arrow.TimestampType:
		physical, annotation = pq.Int64, &pq.TimestampType{IsAdjustedToUTC: t.TimeZone != "", Unit: storedUnit(t.Unit)}
	case arrow.DecimalType:
		length = byteWidth(t)
		if !isWide(t) {
			length = min(length, int(math.Ceil((float64(t.GetPrecision())*math.Log2(10)+1)/8))) // the digits and a sign
			annotation = &pq.DecimalType{Precision: t.GetPrecision(), Scale: t.GetScale()}
		}
		if t.GetScale() < 0 || t.GetScale() > t.GetPrecision() || length < 1 {
			return noSuchType(f)
		}
	case *arrow.FixedSizeBinaryType:
		length = t.ByteWidth
		if length == 0 {
			return noSuchType(f)
		}
		if extension == uuidExtension && length == 16 {
			annotation = &pq.UUIDType{}
		}
	case arrow.BinaryDataType:
		physical = pq.ByteArray
		if t.IsUtf8() && extension == jsonExtension {
			annotation = &pq.JsonType{}
		} else if t.IsUtf8() {
			annotation = &pq.StringType{}
		}
	default:
		return noSuchType(f)
	}
	if length > 0 {
		physical = pq.FixedLenByteArray
		e.TypeLength = thrift.New(int32(length))
	}
	e.Type = thrift.New(physical)
	annotate(e, annotation)
	return nil
}

func noSuchType(f arrow.Field) error {
	return fmt.Errorf("parquet has no type for %s; leave the column out with tensors, or write arrow", tables.TypeName(f))
}

// storedUnit gives milliseconds for seconds, which Parquet lacks.
func storedUnit(unit arrow.TimeUnit) pq.TimeUnit {
	switch unit {
	case arrow.Nanosecond:
		return nanoseconds
	case arrow.Microsecond:
		return microseconds
	}
	return milliseconds
}

// annotate sets a logical type, and for older readers the converted type that stands for it, if there is one.
func annotate(e *pq.SchemaElement, annotation pq.LogicalTypeValue) {
	if annotation == nil {
		return
	}
	if decimal, ok := annotation.(*pq.DecimalType); ok {
		e.Precision, e.Scale = thrift.New(decimal.Precision), thrift.New(decimal.Scale)
	}
	for converted := deprecated.UTF8; converted <= deprecated.Interval; converted++ {
		e.ConvertedType = thrift.New(converted)
		if same := annotationOf(e); same != nil && same.String() == annotation.String() {
			break
		}
		e.ConvertedType.Reset()
	}
	e.LogicalType.Value = annotation
}
