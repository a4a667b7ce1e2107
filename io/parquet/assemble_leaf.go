package parquet

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/io/tables"
)

// This file turns the values of a leaf into an Arrow array.

func buildLeaf(l *leaf, s slots, rows *leafRows) (arrow.ArrayData, error) {
	count := len(s.defined)
	if count-s.nulls != rows.count {
		return nil, errBadLevel
	}
	switch t := l.field.Type.(type) {
	case *arrow.NullType:
		return array.NewData(t, count, []*memory.Buffer{nil}, nil, count, 0), nil
	case *arrow.DictionaryType:
		return buildIndexes(l, s, &rows.values)
	case arrow.BinaryDataType:
		return s.data(l.node, nil, arrayBuffers(t, s, &rows.values)...), nil
	}
	spread, err := spreadValues(l, s, &rows.values)
	if l.physical == pq.Boolean {
		spread = packBits(count, func(i int) bool { return spread[i] != 0 })
	}
	return s.data(l.node, nil, spread), err
}

// arrayBuffers gives the two buffers of text or bytes.
func arrayBuffers(t arrow.DataType, s slots, v *values) [][]byte {
	offsets := make([]int64, 1, len(s.defined)+1)
	next := 0
	for i, defined := range s.defined {
		offsets = append(offsets, offsets[i])
		if defined {
			offsets[i+1] = int64(v.ends[next])
			next++
		}
	}
	if _, isView := t.(arrow.BinaryViewDataType); !isView {
		return [][]byte{offsetBuffer(t, offsets), v.data}
	}
	views := make([]arrow.ViewHeader, len(s.defined))
	for i := range views {
		views[i].SetBytes(v.data[offsets[i]:offsets[i+1]])
		if !views[i].IsInline() {
			views[i].SetIndexOffset(0, int32(offsets[i]))
		}
	}
	return [][]byte{arrow.ViewHeaderTraits.CastToBytes(views), v.data}
}

// spreadValues gives values of fixed width as Arrow has them, with zeros in the slots that have none.
func spreadValues(l *leaf, s slots, v *values) ([]byte, error) {
	width := byteWidth(l.field.Type)
	// Copying the first bytes also narrows an integer.
	convert := func(dst, stored []byte) error {
		copy(dst, stored)
		return nil
	}
	switch {
	case isDecimal(l.field.Type):
		convert = func(dst, stored []byte) error { return readDecimal(dst, stored, l.physical) }
	case l.physical == pq.Int96:
		convert = readInt96
	case width == l.width && s.nulls == 0:
		return v.data, nil
	}
	spread := make([]byte, len(s.defined)*width)
	next := 0
	for i, defined := range s.defined {
		if !defined {
			continue
		}
		if err := convert(spread[i*width:][:width], v.at(next, l.width)); err != nil {
			return spread, err
		}
		next++
	}
	return spread, nil
}

// readDecimal reads a signed integer of any length. Byte arrays have it big-endian.
func readDecimal(dst, stored []byte, physical pq.Type) error {
	if len(stored) == 0 {
		return tables.Damaged("a decimal has no bytes")
	}
	if physical != pq.Int32 && physical != pq.Int64 {
		slices.Reverse(stored)
	}
	kept := copy(dst, stored)
	if !fitsIn(stored, kept) {
		return errDecimalTooLarge
	}
	for i := kept; i < len(dst); i++ {
		dst[i] = signOf(stored)
	}
	return nil
}

var errDecimalTooLarge = tables.Damaged("a decimal is too large for its precision")

// signOf gives the byte that extends a little-endian signed integer.
func signOf(integer []byte) byte { return byte(int8(integer[len(integer)-1]) >> 7) }

// fitsIn reports whether the low bytes of such an integer have its whole value.
func fitsIn(integer []byte, width int) bool {
	return !slices.ContainsFunc(integer[width:], func(b byte) bool { return b != signOf(integer[:width]) })
}

// readInt96 turns nanoseconds and a Julian day into nanoseconds since 1970.
func readInt96(dst, stored []byte) error {
	const epoch, perDay = 2440588, 86400 * 1_000_000_000
	inDay := int64(binary.LittleEndian.Uint64(stored))
	days := int64(int32(binary.LittleEndian.Uint32(stored[8:]))) - epoch
	if math.Abs(float64(days)*perDay+float64(inDay)) >= math.MaxInt64 {
		return errors.New("it has an INT96 time outside the years 1678 to 2262, which nanoseconds cannot count; " +
			"leave the column out with tensors, or write Parquet with all the rows in their order, which copies it")
	}
	binary.LittleEndian.PutUint64(dst, uint64(days*perDay+inDay))
	return nil
}
