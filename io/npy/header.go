package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode"

	"github.com/tproc/tproc/tensor"
)

type header struct {
	element element
	fortran bool
	shape   tensor.Shape
}

func parseHeader(text string) (h header, err error) {
	s := scanner{rest: text}
	var hasOrder bool
	s.expect("{")
	for keys := 0; s.more(keys, "}"); keys++ {
		key := s.unquoted()
		s.expect(":")
		switch {
		case key == "descr" && h.element.IsZero():
			h.element = s.descr()
		case key == "fortran_order" && !hasOrder:
			h.fortran = s.boolean()
			hasOrder = true
		case key == "shape" && h.shape == nil:
			h.shape = s.shape()
		default:
			s.fail(fmt.Errorf("the npy header has the unknown or repeated key %.40q", key))
		}
	}
	s.expectEnd()
	if h.element.IsZero() || !hasOrder || h.shape == nil {
		s.fail(errors.New("the npy header lacks one of descr, fortran_order and shape"))
	}
	return h, s.err
}

// Header returns all the bytes that np.save writes before the elements of a C-order array.
func Header(t tensor.Type, shape tensor.Shape) ([]byte, error) {
	text, err := appendDescr(append(make([]byte, 0, usualHeaderBytes), "{'descr': "...), t)
	if err != nil {
		return nil, err
	}
	text = append(appendShape(append(text, ", 'fortran_order': False, 'shape': "...), shape), ", }"...)
	if len(shape) > 0 {
		// NumPy leaves room for the first extent to grow in place.
		const growthDigits = 21
		var digits [growthDigits]byte
		text = appendSpaces(text, growthDigits-len(strconv.AppendInt(digits[:0], shape[0], 10)))
	}
	return frame(text), nil
}

// frame adds the magic string, version, length and padding to a header's text. It uses the oldest version of the format
// that can hold the text.
func frame(text []byte) []byte {
	const alignment = 64
	paddedLength := func(start int) int { return len(text) + 1 + alignment - (start+len(text)+1)%alignment }
	text, isLatin1 := toLatin1(text)
	out := append(make([]byte, 0, usualHeaderBytes), magic...)
	length := paddedLength(10)
	if isLatin1 && length <= math.MaxUint16 {
		out = binary.LittleEndian.AppendUint16(append(out, 1, 0), uint16(length))
	} else {
		major := byte(3)
		if isLatin1 {
			major = 2
		}
		length = paddedLength(12)
		out = binary.LittleEndian.AppendUint32(append(out, major, 0), uint32(length))
	}
	return append(appendSpaces(append(out, text...), length-len(text)-1), '\n')
}

// toLatin1 converts UTF-8 to Latin-1. If that is impossible, it returns text unchanged, and false.
func toLatin1(text []byte) (_ []byte, ok bool) {
	encoded := make([]byte, 0, len(text))
	for _, c := range string(text) {
		if c > unicode.MaxLatin1 {
			return text, false
		}
		encoded = append(encoded, byte(c))
	}
	return encoded, true
}

func appendShape(text []byte, shape tensor.Shape) []byte {
	text = append(text, '(')
	for axis, extent := range shape {
		if axis > 0 {
			text = append(text, ", "...)
		}
		text = strconv.AppendInt(text, extent, 10)
	}
	if len(shape) == 1 {
		text = append(text, ',')
	}
	return append(text, ')')
}

func appendSpaces(text []byte, count int) []byte {
	for range count {
		text = append(text, ' ')
	}
	return text
}
