package tablerows

import (
	"bytes"
	"sort"

	"github.com/apache/arrow-go/v18/arrow/array"
)

// runs is a run-end encoded type. Its children are the ends of the runs, and their values.
type runs struct {
	width int // of an end
	end   int
	value []byte // of the last run, encoded
}

func (l *runs) encode(dst []byte, a *array.Data, children []*codec, start, count int) []byte {
	ends := child(a, 0)
	endOf := func(run int) int { return intAt(buffer(ends, 1), ends.Offset()+run, l.width) }
	end := start + count
	for run := sort.Search(ends.Len(), func(run int) bool { return endOf(run) > start }); start < end; run++ {
		length := min(endOf(run), end) - start
		l.value = children[1].encode(l.value[:0], child(a, 1), run, 1)
		dst = append(appendLength(appendLength(dst, length), len(l.value)), l.value...)
		start += length
	}
	return dst
}

// decode joins a run to the one before it if their values are the same.
func (l *runs) decode(src []byte, children []*codec, count int) []byte {
	ends := children[0].layout.(*fixedWidth)
	for count > 0 {
		length, rest := cutLength(src)
		size, rest := cutLength(rest)
		if value := rest[:size]; bytes.Equal(value, l.value) {
			ends.values = ends.values[:len(ends.values)-l.width]
		} else {
			l.value = value
			children[0].length++
			children[1].decode(value, 1)
		}
		l.end += length
		list := integers{l.width, ends.values}
		list.add(l.end)
		ends.values = list.bytes
		src, count = rest[size:], count-length
	}
	return src
}

func (*runs) buffers() [][]byte { return nil }
