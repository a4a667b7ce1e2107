package arrow

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/tables"
)

// This file describes where an Arrow array lies in a file. It holds none of the values: a pageCache reads those.

// array is the values of one field in one batch.
type array struct {
	*field
	batch         *batch
	length, nulls int64
	buffers       []buffer
	children      []array
}

// validity gives the array's validity bitmap, or nil if it has no nulls.
func (a *array) validity() *buffer {
	if a.nulls == 0 {
		return nil
	}
	return &a.buffers[validityBuffer]
}

// The indexes of array.buffers. The first is kept for the validity bitmap even in types that have none.
const (
	validityBuffer = 0

	valuesBuffer  = 1 // of fixed-width types, booleans and dictionary indices
	offsetsBuffer = 1 // of lists, list views and strings
	viewsBuffer   = 1 // of string views
	typeIDsBuffer = 1 // of unions

	dataBuffer         = 2 // of strings; string views may have more from here on
	sizesBuffer        = 2 // of list views
	childOffsetsBuffer = 2 // of dense unions
)

// buffer is a range of a file. pageCache.resolve fills in size, codec and decoder when it is first read.
type buffer struct {
	batch          *batch
	offset, stored int64 // where it is in the file, and its length there
	size           int64 // its length once inflated, or unresolved
	codec          codec
	decoder        store.Codec // as in compressedBuffer
	lastPage       *page       // spares most lookups in the cache
}

const unresolved = -1

func (b *buffer) compressed() compressedBuffer {
	return compressedBuffer{b.decoder, b.offset, b.stored, b.size}
}

func (b *buffer) tooShortError() error {
	return tables.Damaged("a buffer of the batch at byte %d is shorter than its array", b.batch.offset)
}

// offsetWidth gives the width of the offsets of a type that has them.
func offsetWidth(t arrow.DataType) int64 {
	switch t.ID() {
	case arrow.LARGE_LIST, arrow.LARGE_LIST_VIEW, arrow.LARGE_BINARY, arrow.LARGE_STRING:
		return 8
	}
	return 4
}

func byteWidth(t arrow.DataType) int64 { return int64(t.(arrow.FixedWidthDataType).BitWidth() / 8) }

// swapValue changes the byte order of one value. An interval is several integers, which are swapped separately.
func swapValue(value []byte, t arrow.DataType) {
	words := []int{len(value)}
	switch t.ID() {
	case arrow.INTERVAL_DAY_TIME:
		words = []int{4, 4}
	case arrow.INTERVAL_MONTH_DAY_NANO:
		words = []int{4, 4, 8}
	}
	for _, n := range words {
		slices.Reverse(value[:n])
		value = value[n:]
	}
}

// span is count elements of an array, step apart.
type span struct {
	*array
	start, step, count int64
}

// index gives the position in the array of the span's element i.
func (s span) index(i int64) int64 { return s.start + i*s.step }

// slice gives the elements [start, end) of an array. The bounds come from the file, so they are checked.
func (c *pageCache) slice(a *array, start, end int64) span {
	if start < 0 || end < start || end > a.length {
		return c.outside(a)
	}
	return span{a, start, 1, end - start}
}

// groups gives the items of count fixed-size lists of the given size, from list number start.
func (c *pageCache) groups(items *array, start, count, size int64) span {
	if size > 0 && start+count > items.length/size {
		return c.outside(items)
	}
	return c.slice(items, start*size, (start+count)*size)
}

// outside records that the file refers to elements that an array lacks, and gives an empty span.
func (c *pageCache) outside(a *array) span {
	c.setErr(a.batch.damagedError("points outside one of its arrays"))
	return span{array: a, step: 1}
}

// A view of a string or binary value takes viewBytes. A value of up to inlineBytes is stored in the view itself.
const viewBytes, inlineBytes = 16, 12

// viewed gives where the bytes of element i of a string view or binary view array are.
func (c *pageCache) viewed(a *array, i int64) (data *buffer, offset, length int64) {
	// A view is four int32s: the length, the value's first bytes, the index of a data buffer, and an offset in it.
	views := &a.buffers[viewsBuffer]
	length = c.int(views, 4*i, 4)
	if length >= 0 && length <= inlineBytes {
		return views, viewBytes*i + 4, length
	}
	index := c.int(views, 4*i+2, 4)
	offset = c.int(views, 4*i+3, 4)
	if length < 0 || offset < 0 || index < 0 || index >= int64(len(a.buffers)-dataBuffer) {
		c.setErr(a.batch.damagedError("has a view outside its buffers"))
		return views, 0, 0
	}
	data = &a.buffers[dataBuffer+index]
	if !c.require(data, offset+length, 1) {
		return views, 0, 0
	}
	return data, offset, length
}

// bytesOf gives where the bytes of element i of an array of strings or binary values are, whether or not they are views.
func (c *pageCache) bytesOf(a *array, i int64) (data *buffer, offset, length int64) {
	if id := a.storage.ID(); id == arrow.BINARY_VIEW || id == arrow.STRING_VIEW {
		return c.viewed(a, i)
	}
	offsets, width := &a.buffers[offsetsBuffer], offsetWidth(a.storage)
	offset = c.int(offsets, i, width)
	return &a.buffers[dataBuffer], offset, c.int(offsets, i+1, width) - offset
}

// dictionaryIndex reads element i of a dictionary-encoded array.
func (c *pageCache) dictionaryIndex(a *array, i int64, t *arrow.DictionaryType) int64 {
	width := byteWidth(t.IndexType)
	return c.int(&a.buffers[valuesBuffer], i, width) & (1<<(8*width) - 1)
}
