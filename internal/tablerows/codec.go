package tablerows

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// codec turns elements of Arrow arrays of one type into bytes, and builds one array of such bytes.
// It handles what all types have, and leaves the rest to a layout.
type codec struct {
	template *array.Data // it has the type, and the dictionary if there is one
	layout   layout
	children []*codec
	nullable bool // the type has a validity bitmap

	// The array that is being built.
	length, nulls int
	validity      bitmap
}

// layout is how a family of types stores its values. Its methods get the codecs of the type's children.
type layout interface {
	// encode appends the elements [start, start+count) of a. The positions include a's offset.
	encode(dst []byte, a *array.Data, children []*codec, start, count int) []byte
	// decode adds the count elements that one call of encode appended, and returns the rest of src.
	decode(src []byte, children []*codec, count int) []byte
	// buffers gives those that follow the validity bitmap.
	buffers() [][]byte
}

func codecsFor(batch arrow.RecordBatch) []*codec {
	codecs := make([]*codec, batch.NumCols())
	for i, column := range batch.Columns() {
		codecs[i] = newCodec(column.Data().(*array.Data))
	}
	return codecs
}

func newCodec(template *array.Data) *codec {
	c := &codec{template: template, nullable: true}
	for i := range template.Children() {
		c.children = append(c.children, newCodec(child(template, i)))
	}
	storage := template.DataType()
	for storage.ID() == arrow.EXTENSION {
		storage = storage.(arrow.ExtensionType).StorageType()
	}
	switch t := storage.(type) {
	case *arrow.NullType:
		c.layout, c.nullable = &members{}, false
	case *arrow.BooleanType:
		c.layout = &booleans{}
	case *arrow.BinaryType, *arrow.StringType:
		c.layout = &text{offsets: newOffsets(4)}
	case *arrow.LargeBinaryType, *arrow.LargeStringType:
		c.layout = &text{offsets: newOffsets(8)}
	case *arrow.BinaryViewType, *arrow.StringViewType:
		c.layout = &textViews{}
	case *arrow.StructType:
		c.layout = &members{each: 1}
	case *arrow.FixedSizeListType:
		c.layout = &members{each: int(t.Len())}
	case *arrow.ListType, *arrow.MapType:
		c.layout = &lists{offsets: newOffsets(4)}
	case *arrow.LargeListType:
		c.layout = &lists{offsets: newOffsets(8)}
	case *arrow.ListViewType:
		c.layout = &lists{offsets: newOffsets(4), sizes: &integers{width: 4}}
	case *arrow.LargeListViewType:
		c.layout = &lists{offsets: newOffsets(8), sizes: &integers{width: 8}}
	case arrow.UnionType:
		c.layout, c.nullable = &union{childIDs: t.ChildIDs(), dense: t.Mode() == arrow.DenseMode, offsets: integers{width: 4}}, false
	case *arrow.RunEndEncodedType:
		c.layout, c.nullable = &runs{width: byteWidth(t.RunEnds())}, false
	default: // a dictionary's width is that of its indices
		c.layout = &fixedWidth{width: byteWidth(t)}
	}
	return c
}

// growingIn lists the buffers of some codecs that may become large.
func growingIn(codecs []*codec) (buffers []*[]byte) {
	for _, c := range codecs {
		if l, ok := c.layout.(interface{ growing() []*[]byte }); ok {
			buffers = append(buffers, l.growing()...)
		}
		buffers = append(buffers, growingIn(c.children)...)
	}
	return buffers
}

func byteWidth(t arrow.DataType) int { return t.(arrow.FixedWidthDataType).BitWidth() / 8 }

func child(a *array.Data, i int) *array.Data { return a.Children()[i].(*array.Data) }

// buffer gives nil for a buffer that is absent, as an empty one may be.
func buffer(a *array.Data, i int) []byte {
	if b := a.Buffers()[i]; b != nil {
		return b.Bytes()
	}
	return nil
}

func isValid(a *array.Data, i int) bool {
	validity := buffer(a, 0)
	return len(validity) == 0 || bitutil.BitIsSet(validity, i)
}

// The first byte of encoded elements says which are null. Only someNull is followed by a byte for each.
const (
	noneNull byte = iota
	allNull
	someNull
)

// encode appends count elements of a, from start on. It appends at least one byte.
func (c *codec) encode(dst []byte, a *array.Data, start, count int) []byte {
	start += a.Offset()
	valid := count
	if c.nullable && len(buffer(a, 0)) > 0 {
		valid = bitutil.CountSetBits(buffer(a, 0), start, count)
	}
	switch valid {
	case count:
		dst = append(dst, noneNull)
	case 0:
		dst = append(dst, allNull)
	default:
		dst = appendBits(append(dst, someNull), buffer(a, 0), start, count)
	}
	if count == 0 {
		return dst
	}
	return c.layout.encode(dst, a, c.children, start, count)
}

// decode adds the count elements that one call of encode appended, and returns the rest of src.
func (c *codec) decode(src []byte, count int) []byte {
	nulls, src := src[0], src[1:]
	if nulls != noneNull {
		c.validity.fillTo(c.length)
		for i := range count {
			valid := nulls == someNull && src[i] != 0
			c.validity.add(valid)
			if !valid {
				c.nulls++
			}
		}
	}
	if nulls == someNull {
		src = src[count:]
	}
	c.length += count
	if count == 0 {
		return src
	}
	return c.layout.decode(src, c.children, count)
}

// fits reports whether the type can count the elements that were decoded. Only run ends are short enough to matter.
func (c *codec) fits() bool {
	if r, ok := c.layout.(*runs); ok && r.width < 8 && r.end >= 1<<(8*r.width-1) {
		return false
	}
	for _, member := range c.children {
		if !member.fits() {
			return false
		}
	}
	return true
}

// finish gives the array of all that was decoded.
func (c *codec) finish() *array.Data {
	buffers := []*memory.Buffer{nil}
	if c.nulls > 0 {
		c.validity.fillTo(c.length)
		buffers[0] = memory.NewBufferBytes(c.validity.bytes)
	}
	for _, data := range c.layout.buffers() {
		buffers = append(buffers, memory.NewBufferBytes(data))
	}
	children := make([]arrow.ArrayData, len(c.children))
	for i, member := range c.children {
		children[i] = member.finish()
	}
	nulls := c.nulls
	if c.template.DataType().ID() == arrow.NULL {
		nulls = c.length
	}
	built := array.NewData(c.template.DataType(), c.length, buffers, children, nulls, 0)
	if dictionary, _ := c.template.Dictionary().(*array.Data); dictionary != nil {
		built.SetDictionary(dictionary)
	}
	return built
}

// bitmap is a growing Arrow bitmap.
type bitmap struct {
	bytes  []byte
	length int
}

func (b *bitmap) add(set bool) {
	if b.length%8 == 0 {
		b.bytes = append(b.bytes, 0)
	}
	bitutil.SetBitTo(b.bytes, b.length, set)
	b.length++
}

// fillTo adds set bits up to a length.
func (b *bitmap) fillTo(length int) {
	for b.length < length {
		b.add(true)
	}
}

// appendBits appends a byte for each bit.
func appendBits(dst, bits []byte, start, count int) []byte {
	for i := start; i < start+count; i++ {
		dst = append(dst, bits[i/8]>>(i%8)&1)
	}
	return dst
}

func appendLength(dst []byte, length int) []byte { return binary.AppendUvarint(dst, uint64(length)) }

func cutLength(src []byte) (length int, rest []byte) {
	value, size := binary.Uvarint(src)
	return int(value), src[size:]
}
