package parquet

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/deprecated"
	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// This file gives each leaf the Arrow type that pyarrow gives it. schema_write.go goes the other way.

const int96Bytes = 12

// widthOf gives the size of a decoded value, or 0 for byte arrays. A boolean takes a byte.
func widthOf(e *pq.SchemaElement) (int, error) {
	switch t := e.Type.V; {
	case !e.Type.Valid:
		return 0, tables.Damaged("it has neither a type nor fields")
	case t == pq.Boolean:
		return 1, nil
	case t == pq.Int32 || t == pq.Float:
		return 4, nil
	case t == pq.Int64 || t == pq.Double:
		return 8, nil
	case t == pq.Int96:
		return int96Bytes, nil
	case t == pq.ByteArray:
		return 0, nil
	case t == pq.FixedLenByteArray && e.TypeLength.V > 0:
		return int(e.TypeLength.V), nil
	}
	return 0, tables.Damaged("it has the type %d, of length %d", e.Type.V, e.TypeLength.V)
}

var (
	milliseconds = pq.TimeUnit{Value: &pq.MilliSeconds{}}
	microseconds = pq.TimeUnit{Value: &pq.MicroSeconds{}}
	nanoseconds  = pq.TimeUnit{Value: &pq.NanoSeconds{}}
)

// annotationOf gives an element's logical type. Old writers give only a converted type, which stands for one.
func annotationOf(e *pq.SchemaElement) pq.LogicalTypeValue {
	switch converted := e.ConvertedType.V; {
	case e.LogicalType.Value != nil || !e.ConvertedType.Valid:
		return e.LogicalType.Value
	case converted == deprecated.Map || converted == deprecated.MapKeyValue:
		return &pq.MapType{}
	case converted == deprecated.List:
		return &pq.ListType{}
	case converted == deprecated.UTF8:
		return &pq.StringType{}
	case converted == deprecated.Json:
		return &pq.JsonType{}
	case converted == deprecated.Decimal:
		return &pq.DecimalType{Scale: e.Scale.V, Precision: e.Precision.V}
	case converted == deprecated.Date:
		return &pq.DateType{}
	case converted == deprecated.TimeMillis:
		return &pq.TimeType{IsAdjustedToUTC: true, Unit: milliseconds}
	case converted == deprecated.TimeMicros:
		return &pq.TimeType{IsAdjustedToUTC: true, Unit: microseconds}
	case converted == deprecated.TimestampMillis:
		return &pq.TimestampType{IsAdjustedToUTC: true, Unit: milliseconds}
	case converted == deprecated.TimestampMicros:
		return &pq.TimestampType{IsAdjustedToUTC: true, Unit: microseconds}
	case converted >= deprecated.Uint8 && converted <= deprecated.Int64: // in the order of their widths, unsigned first
		return &pq.IntType{BitWidth: 8 << ((converted - deprecated.Uint8) % 4), IsSigned: converted >= deprecated.Int8}
	}
	return nil
}

// The canonical Arrow extensions for which Parquet has a logical type.
const jsonExtension, uuidExtension = "arrow.json", "arrow.uuid"

// fieldOf gives the type of a leaf, and its extension if it has one.
func fieldOf(e *pq.SchemaElement) (arrow.Field, error) {
	annotation := annotationOf(e)
	f := arrow.Field{Type: annotatedType(annotation, e)}
	if f.Type == nil {
		return f, fmt.Errorf("it is %v stored as %v, which Parquet does not define", annotation, e.Type.V)
	}
	switch annotation.(type) {
	case *pq.JsonType:
		f = tables.WithExtension(f, jsonExtension, "")
	case *pq.UUIDType:
		f = tables.WithExtension(f, uuidExtension, "")
	}
	return f, nil
}

// annotatedType gives nil if the annotation does not suit the physical type. One that Arrow has no type for is ignored.
func annotatedType(annotation pq.LogicalTypeValue, e *pq.SchemaElement) arrow.DataType {
	physical := e.Type.V
	provided := func(suits bool, t arrow.DataType) arrow.DataType {
		if !suits {
			return nil
		}
		return t
	}
	switch a := annotation.(type) {
	case *pq.NullType:
		return arrow.Null
	case *pq.StringType, *pq.JsonType:
		return provided(physical == pq.ByteArray, arrow.BinaryTypes.String)
	case *pq.Float16Type:
		return provided(physical == pq.FixedLenByteArray && e.TypeLength.V == 2, arrow.FixedWidthTypes.Float16)
	case *pq.DateType:
		return provided(physical == pq.Int32, arrow.FixedWidthTypes.Date32)
	case *pq.IntType:
		return provided(physical == pq.Int32 && a.BitWidth <= 32 || physical == pq.Int64 && a.BitWidth == 64, integerType(a))
	case *pq.DecimalType:
		return provided(physical != pq.Boolean && physical != pq.Int96 && physical != pq.Float && physical != pq.Double, decimalType(a))
	case *pq.TimeType:
		unit, known := unitOf(a.Unit)
		if unit == arrow.Millisecond {
			return provided(physical == pq.Int32, &arrow.Time32Type{Unit: unit})
		}
		return provided(known && physical == pq.Int64, &arrow.Time64Type{Unit: unit})
	case *pq.TimestampType:
		unit, known := unitOf(a.Unit)
		t := &arrow.TimestampType{Unit: unit}
		if a.IsAdjustedToUTC {
			t.TimeZone = "UTC"
		}
		return provided(known && physical == pq.Int64, t)
	}
	return physicalType(e)
}

func physicalType(e *pq.SchemaElement) arrow.DataType {
	switch e.Type.V {
	case pq.Boolean:
		return arrow.FixedWidthTypes.Boolean
	case pq.Int32:
		return arrow.PrimitiveTypes.Int32
	case pq.Int64:
		return arrow.PrimitiveTypes.Int64
	case pq.Int96:
		return &arrow.TimestampType{Unit: arrow.Nanosecond}
	case pq.Float:
		return arrow.PrimitiveTypes.Float32
	case pq.Double:
		return arrow.PrimitiveTypes.Float64
	case pq.ByteArray:
		return arrow.BinaryTypes.Binary
	}
	return &arrow.FixedSizeBinaryType{ByteWidth: int(e.TypeLength.V)}
}

func integerType(annotation *pq.IntType) arrow.DataType {
	for _, t := range tensor.Types() {
		if t.IsInteger() && t.Bits() == int(annotation.BitWidth) && (t.Kind() == tensor.KindInt) == annotation.IsSigned {
			return tables.ArrowType(t)
		}
	}
	return nil
}

func decimalType(annotation *pq.DecimalType) arrow.DataType {
	const most128, most256 = 38, 76 // digits
	switch precision := annotation.Precision; {
	case precision < 1 || precision > most256:
		return nil
	case precision > most128:
		return &arrow.Decimal256Type{Precision: precision, Scale: annotation.Scale}
	}
	return &arrow.Decimal128Type{Precision: annotation.Precision, Scale: annotation.Scale}
}

func unitOf(unit pq.TimeUnit) (_ arrow.TimeUnit, known bool) {
	switch unit.Value.(type) {
	case *pq.MilliSeconds:
		return arrow.Millisecond, true
	case *pq.MicroSeconds:
		return arrow.Microsecond, true
	}
	return arrow.Nanosecond, unit.Value != nil
}

// isWide reports the decimal that stands for polars' integers of 128 bits. polars stores them as Arrow does, little-endian.
func isWide(t arrow.DataType) bool {
	decimal, ok := t.(*arrow.Decimal128Type)
	return ok && decimal.Precision == tables.WideBits
}

func isDecimal(t arrow.DataType) bool { return arrow.IsDecimal(t.ID()) && !isWide(t) }

// byteWidth gives the size of a value in an Arrow array, or 0 if it varies. A boolean counts as a byte.
func byteWidth(t arrow.DataType) int {
	if fixed, ok := t.(arrow.FixedWidthDataType); ok {
		return max(1, fixed.BitWidth()/8)
	}
	return 0
}
