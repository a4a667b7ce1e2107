package tablerows

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	ints "github.com/tproc/tproc/internal/integers"
)

// integers is a growing buffer of integers.
type integers struct {
	width int
	bytes []byte
}

// newOffsets starts with the zero that precedes the ends of the elements.
func newOffsets(width int) integers { return integers{width, make([]byte, width)} }

func (b *integers) add(value int) { b.bytes = ints.Append(b.bytes, int64(value), int64(b.width)) }

// intAt reads element i of a buffer of integers.
func intAt(data []byte, i, width int) int { return int(ints.Signed(data[i*width:][:width])) }

type fixedWidth struct {
	width  int
	values []byte
}

func (l *fixedWidth) encode(dst []byte, a *array.Data, _ []*codec, start, count int) []byte {
	return append(dst, buffer(a, 1)[start*l.width:][:count*l.width]...)
}

func (l *fixedWidth) decode(src []byte, _ []*codec, count int) []byte {
	l.values = append(l.values, src[:count*l.width]...)
	return src[count*l.width:]
}

func (l *fixedWidth) buffers() [][]byte { return [][]byte{l.values} }

func (l *fixedWidth) growing() []*[]byte { return []*[]byte{&l.values} }

type booleans struct{ values bitmap }

func (*booleans) encode(dst []byte, a *array.Data, _ []*codec, start, count int) []byte {
	return appendBits(dst, buffer(a, 1), start, count)
}

func (l *booleans) decode(src []byte, _ []*codec, count int) []byte {
	for _, value := range src[:count] {
		l.values.add(value != 0)
	}
	return src[count:]
}

func (l *booleans) buffers() [][]byte { return [][]byte{l.values.bytes} }

// text is strings or binary values, with offsets.
type text struct {
	offsets integers
	data    []byte
}

func (l *text) encode(dst []byte, a *array.Data, _ []*codec, start, count int) []byte {
	offsets, data := buffer(a, 1), buffer(a, 2)
	for i := start; i < start+count; i++ {
		value := data[intAt(offsets, i, l.offsets.width):intAt(offsets, i+1, l.offsets.width)]
		dst = append(appendLength(dst, len(value)), value...)
	}
	return dst
}

func (l *text) decode(src []byte, _ []*codec, count int) []byte {
	for range count {
		length, rest := cutLength(src)
		l.data = append(l.data, rest[:length]...)
		l.offsets.add(len(l.data))
		src = rest[length:]
	}
	return src
}

func (l *text) buffers() [][]byte { return [][]byte{l.offsets.bytes, l.data} }

func (l *text) growing() []*[]byte { return []*[]byte{&l.offsets.bytes, &l.data} }

// textViews is strings or binary values, with a view of 16 bytes for each.
type textViews struct {
	views []arrow.ViewHeader
	data  []byte
}

func (*textViews) encode(dst []byte, a *array.Data, _ []*codec, start, count int) []byte {
	views := arrow.ViewHeaderTraits.CastFromBytes(buffer(a, 1))
	for i := start; i < start+count; i++ {
		var value []byte
		switch view := &views[i]; {
		case !isValid(a, i): // the view of a null may hold anything
		case view.IsInline():
			value = view.InlineBytes()
		default:
			value = buffer(a, 2+int(view.BufferIndex()))[view.BufferOffset():][:view.Len()]
		}
		dst = append(appendLength(dst, len(value)), value...)
	}
	return dst
}

func (l *textViews) decode(src []byte, _ []*codec, count int) []byte {
	for range count {
		length, rest := cutLength(src)
		var view arrow.ViewHeader
		view.SetBytes(rest[:length])
		if !view.IsInline() {
			view.SetIndexOffset(0, int32(len(l.data)))
			l.data = append(l.data, rest[:length]...)
		}
		l.views = append(l.views, view)
		src = rest[length:]
	}
	return src
}

func (l *textViews) buffers() [][]byte {
	return [][]byte{arrow.ViewHeaderTraits.CastToBytes(l.views), l.data}
}

// members is a type whose elements each have the same number of elements in every child: a struct or a fixed-size list.
type members struct{ each int }

func (l *members) encode(dst []byte, a *array.Data, children []*codec, start, count int) []byte {
	for i, c := range children {
		dst = c.encode(dst, child(a, i), start*l.each, count*l.each)
	}
	return dst
}

func (l *members) decode(src []byte, children []*codec, count int) []byte {
	for _, c := range children {
		src = c.decode(src, count*l.each)
	}
	return src
}

func (*members) buffers() [][]byte { return nil }

// lists is lists, maps and list views.
type lists struct {
	offsets integers
	sizes   *integers // nil unless they are views
}

func (l *lists) encode(dst []byte, a *array.Data, children []*codec, start, count int) []byte {
	width := l.offsets.width
	for i := start; i < start+count; i++ {
		first, length := intAt(buffer(a, 1), i, width), 0
		switch {
		case !isValid(a, i):
			first = 0
		case l.sizes != nil:
			length = intAt(buffer(a, 2), i, width)
		default:
			length = intAt(buffer(a, 1), i+1, width) - first
		}
		dst = children[0].encode(appendLength(dst, length), child(a, 0), first, length)
	}
	return dst
}

func (l *lists) decode(src []byte, children []*codec, count int) []byte {
	for range count {
		length, rest := cutLength(src)
		src = children[0].decode(rest, length)
		l.offsets.add(children[0].length)
		if l.sizes != nil {
			l.sizes.add(length)
		}
	}
	return src
}

func (l *lists) buffers() [][]byte {
	if l.sizes == nil {
		return [][]byte{l.offsets.bytes}
	}
	return [][]byte{l.offsets.bytes[:len(l.sizes.bytes)], l.sizes.bytes} // a view has no offset for its end
}

type union struct {
	childIDs []int // by type code
	dense    bool
	codes    []byte
	offsets  integers
}

func (l *union) encode(dst []byte, a *array.Data, children []*codec, start, count int) []byte {
	codes := buffer(a, 1)[start:][:count]
	dst = append(dst, codes...)
	if !l.dense {
		return (&members{each: 1}).encode(dst, a, children, start, count)
	}
	for i, code := range codes {
		id := l.childIDs[code]
		dst = children[id].encode(dst, child(a, id), intAt(buffer(a, 2), start+i, 4), 1)
	}
	return dst
}

func (l *union) decode(src []byte, children []*codec, count int) []byte {
	codes, src := src[:count], src[count:]
	l.codes = append(l.codes, codes...)
	if !l.dense {
		return (&members{each: 1}).decode(src, children, count)
	}
	for _, code := range codes {
		c := children[l.childIDs[code]]
		l.offsets.add(c.length)
		src = c.decode(src, 1)
	}
	return src
}

func (l *union) buffers() [][]byte {
	if l.dense {
		return [][]byte{l.codes, l.offsets.bytes}
	}
	return [][]byte{l.codes}
}
