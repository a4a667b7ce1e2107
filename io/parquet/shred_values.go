package parquet

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/tables"
)

// valueAppender appends the values [start, end) of an Arrow array in the encoding PLAIN. A boolean takes a byte.
type valueAppender func(dst []byte, start, end int) ([]byte, error)

// each makes a valueAppender out of a function for one value.
func each(appendOne func(dst []byte, i int) ([]byte, error)) valueAppender {
	return func(dst []byte, start, end int) (_ []byte, err error) {
		for i := start; i < end && err == nil; i++ {
			dst, err = appendOne(dst, i)
		}
		return dst, err
	}
}

func appendArray[T string | []byte](dst []byte, value T) ([]byte, error) {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(value))), value...), nil
}

// appenderFor is for an array whose type setLeafType has accepted, and has made the leaf for.
func appenderFor(a arrow.Array, l *leaf) valueAppender {
	switch a := a.(type) {
	case *array.Null:
		return nil // it has no values
	case *array.Dictionary:
		appendValues := appenderFor(storageArray(a.Dictionary()), l)
		return each(func(dst []byte, i int) ([]byte, error) {
			return appendValues(dst, a.GetValueIndex(i), a.GetValueIndex(i)+1)
		})
	case *array.Boolean:
		return each(func(dst []byte, i int) ([]byte, error) {
			if a.Value(i) {
				return append(dst, 1), nil
			}
			return append(dst, 0), nil
		})
	}
	if _, variable := a.DataType().(arrow.BinaryDataType); !variable {
		return fixedAppender(a, l)
	}
	if text, ok := a.(interface{ Value(int) string }); ok {
		return each(func(dst []byte, i int) ([]byte, error) { return appendArray(dst, text.Value(i)) })
	}
	data := a.(interface{ Value(int) []byte })
	return each(func(dst []byte, i int) ([]byte, error) { return appendArray(dst, data.Value(i)) })
}

func fixedAppender(a arrow.Array, l *leaf) valueAppender {
	t := a.DataType()
	width := byteWidth(t)
	var data []byte
	if a.Len() > 0 {
		data = a.Data().Buffers()[1].Bytes()[a.Data().Offset()*width:]
	}
	value := func(i int) []byte { return data[i*width:][:width] }
	switch convert := converterFor(t); {
	case isDecimal(t):
		return each(func(dst []byte, i int) ([]byte, error) { return appendDecimal(dst, value(i), l.width) })
	case convert != nil:
		return each(func(dst []byte, i int) ([]byte, error) {
			stored, fits := convert(integers.Signed(value(i)))
			if !fits || l.width == 4 && stored != int64(int32(stored)) {
				return dst, fmt.Errorf("its %v %d has no exact form in Parquet; write arrow", t, integers.Signed(value(i)))
			}
			return integers.Append(dst, stored, int64(l.width)), nil
		})
	case width < l.width:
		element, _ := tables.ElementOf(arrow.Field{Type: t}, arrow.Field{})
		return func(dst []byte, start, end int) ([]byte, error) {
			return appendWidened(dst, data[start*width:end*width], element), nil
		}
	}
	return func(dst []byte, start, end int) ([]byte, error) {
		return append(dst, data[start*width:end*width]...), nil
	}
}

// converterFor gives nil unless the type counts time in a unit that Parquet lacks.
func converterFor(t arrow.DataType) func(value int64) (stored int64, fits bool) {
	const perSecond, perDay = 1000, 86_400_000 // milliseconds
	if t.ID() == arrow.DATE64 {
		return func(value int64) (int64, bool) { return value / perDay, value%perDay == 0 }
	}
	if timed, ok := t.(arrow.TemporalWithUnit); ok && timed.TimeUnit() == arrow.Second && t.ID() != arrow.DURATION {
		return func(value int64) (int64, bool) { return value * perSecond, value*perSecond/perSecond == value }
	}
	return nil
}

// appendDecimal appends the low bytes of a decimal, big-endian.
func appendDecimal(dst, value []byte, width int) ([]byte, error) {
	if !fitsIn(value, width) {
		return dst, errDecimalTooLarge
	}
	dst = append(dst, value[:width]...)
	slices.Reverse(dst[len(dst)-width:])
	return dst, nil
}
