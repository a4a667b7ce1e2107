package npy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/tproc/tproc/tensor"
)

const (
	maxElementBytes = math.MaxInt32 // as in NumPy
	maxNesting      = 32
)

// ErrPickle is the error for an array of Python objects.
var ErrPickle = errors.New("the array holds pickled Python objects, which tproc never runs; save it with a fixed-width dtype")

var errWideElement = errors.New("the dtype's elements are past the limit of 2 GiB")

// element is an element type as a file stores it. If the file is big-endian, swap is the size in bytes of the units
// whose bytes must be reversed. Otherwise it is 0.
type element struct {
	tensor.Type
	swap int
}

// numericTypes lists the descr that is written for each type. The last three follow ml_dtypes, except that ml_dtypes
// saves float8_e5m2 as "<f1", which np.load refuses.
var numericTypes = [...]struct {
	descr string
	*tensor.Type
}{
	{"<f4", &tensor.Float32}, {"<f2", &tensor.Float16}, {"<f8", &tensor.Float64}, {"|b1", &tensor.Bool},
	{"|i1", &tensor.Int8}, {"<i2", &tensor.Int16}, {"<i4", &tensor.Int32}, {"<i8", &tensor.Int64},
	{"|u1", &tensor.Uint8}, {"<u2", &tensor.Uint16}, {"<u4", &tensor.Uint32}, {"<u8", &tensor.Uint64},
	{"<V2", &tensor.BFloat16}, {"<V1", &tensor.Float8E4M3}, {"|V1", &tensor.Float8E5M2},
}

// otherSpellings are the letters and names that np.dtype takes for a type, and that writers other than np.save use.
// Those whose width depends on the platform, such as "l" and "int", are left out.
var otherSpellings = map[string]string{
	"?": "b1", "bool": "b1",
	"b": "i1", "int8": "i1", "h": "i2", "int16": "i2", "i": "i4", "int32": "i4", "q": "i8", "int64": "i8",
	"B": "u1", "uint8": "u1", "H": "u2", "uint16": "u2", "I": "u4", "uint32": "u4", "Q": "u8", "uint64": "u8",
	"e": "f2", "float16": "f2", "half": "f2", "f": "f4", "float32": "f4", "single": "f4",
	"d": "f8", "float64": "f8", "double": "f8", "float": "f8",
	"F": "c8", "complex64": "c8", "D": "c16", "complex128": "c16", "complex": "c16",
	"object": "O",
}

// descr reads a type string, or the list of a record's fields.
func (s *scanner) descr() element {
	var e element
	if s.peek() == '[' {
		text, size := s.record(nil, 1)
		e.Type = tensor.Opaque(string(text), int(size))
	} else {
		e = s.typeString(s.unquoted())
	}
	if e.Size() == 0 {
		s.fail(fmt.Errorf("dtype %.40q has elements of no bytes", e.String()))
	}
	return e
}

func (s *scanner) typeString(descr string) element {
	code := descr
	if code != "" && strings.IndexByte("<>|=", code[0]) >= 0 {
		code = code[1:]
	}
	e, err := parseTypeCode(cmp.Or(otherSpellings[code], code))
	if err != nil {
		s.fail(fmt.Errorf("dtype %.40q: %w", descr, err))
	}
	if e.swap < 2 || descr[0] != '>' {
		e.swap = 0
	}
	return e
}

// parseTypeCode parses a type string without its byte order, such as "f4". It sets swap as if the data were big-endian.
func parseTypeCode(code string) (element, error) {
	switch code {
	case "V1": // any one-byte type of ml_dtypes
		return element{Type: tensor.Opaque("|V1", 1)}, nil
	case "f1":
		return element{Type: tensor.Float8E5M2}, nil
	case "c8", "c16", "c24", "c32", "f12", "f16":
		size, _ := strconv.Atoi(code[1:])
		if code[0] == 'c' {
			return element{tensor.Opaque("<"+code, size), size / 2}, nil
		}
		return element{tensor.Opaque("<"+code, size), size}, nil
	}
	for _, row := range numericTypes {
		if row.descr[1:] == code {
			return element{*row.Type, row.Size()}, nil
		}
	}
	switch {
	case strings.HasPrefix(code, "O"):
		return element{}, ErrPickle
	case isTimeCode(code):
		return element{tensor.Opaque("<"+code, 8), 8}, nil
	case code != "" && strings.IndexByte("SUV", code[0]) >= 0:
		if count, err := strconv.ParseUint(code[1:], 10, 60); err == nil {
			return flexibleElement(code[:1], int64(count))
		}
	}
	return element{}, errors.New("not a NumPy type that tproc knows")
}

func isTimeCode(code string) bool {
	if !strings.HasPrefix(code, "M8") && !strings.HasPrefix(code, "m8") {
		return false
	}
	unit, bracketed := strings.CutPrefix(code[2:], "[")
	if !bracketed {
		return unit == ""
	}
	switch strings.TrimLeft(unit, "0123456789") {
	case "Y]", "M]", "W]", "D]", "h]", "m]", "s]", "ms]", "us]", "ns]", "ps]", "fs]", "as]":
		return true
	}
	return false
}

// flexibleElement returns one of NumPy's flexible types: count bytes (kind S or V) or count UTF-32 characters (kind U).
func flexibleElement(kind string, count int64) (element, error) {
	order, width := "|", 1
	if kind == "U" {
		order, width = "<", 4
	}
	if count*int64(width) > maxElementBytes {
		return element{}, errWideElement
	}
	return element{tensor.Opaque(order+kind+strconv.FormatInt(count, 10), int(count)*width), width}, nil
}

// record reads a list of fields, appends it to text as Python prints it, and gives its size.
// Fields keep their own byte order, so a record's bytes are never swapped.
func (s *scanner) record(text []byte, depth int) (_ []byte, size int64) {
	if depth > maxNesting {
		s.fail(fmt.Errorf("the dtype's records are nested past the limit of %d", maxNesting))
	}
	s.expect("[")
	text = append(text, '[')
	for fields := 0; s.more(fields, "]"); fields++ {
		if fields > 0 {
			text = append(text, ", "...)
		}
		var fieldSize int64
		text, fieldSize = s.field(text, depth)
		size += fieldSize
		if size > maxElementBytes {
			s.fail(errWideElement)
			return text, 0
		}
	}
	return append(text, ']'), size
}

// field reads (name, type) or (name, type, shape), where name may be (title, name).
func (s *scanner) field(text []byte, depth int) (_ []byte, size int64) {
	s.expect("(")
	if s.accept("(") {
		text = append(append(text, "(("...), s.quoted()...)
		s.expect(",")
		text = append(append(append(text, ", "...), s.quoted()...), ')')
		s.expect(")")
	} else {
		text = append(append(text, '('), s.quoted()...)
	}
	s.expect(",")
	text = append(text, ", "...)
	if s.peek() == '[' {
		text, size = s.record(text, depth+1)
	} else {
		descr := s.unquoted()
		size = int64(s.typeString(descr).Size())
		text = append(append(append(text, '\''), descr...), '\'')
	}
	if s.more(2, ")") {
		shape := s.shape()
		text = appendShape(append(text, ", "...), shape)
		var err error
		if size, err = shape.Bytes(tensor.Opaque("a field", int(size))); err != nil {
			s.fail(err)
		}
		s.accept(",")
		s.expect(")")
	}
	return append(text, ')'), size
}

// appendDescr appends the Python literal that names t.
func appendDescr(text []byte, t tensor.Type) ([]byte, error) {
	for _, row := range numericTypes {
		if *row.Type == t {
			return append(append(append(text, '\''), row.descr...), '\''), nil
		}
	}
	if t.BlockValues() > 1 {
		return nil, fmt.Errorf("NumPy has no type for %v; add the dequantize stage, or keep the input's format", t)
	}
	literal := t.String()
	if !strings.HasPrefix(literal, "[") {
		literal = "'" + literal + "'"
	}
	s := scanner{rest: literal}
	e := s.descr()
	s.expectEnd()
	if s.err != nil || e.Size() != t.Size() || t.IsNumeric() {
		return nil, fmt.Errorf("NumPy has no type for %v; keep the input's format, or leave the tensor out", t)
	}
	return append(text, literal...), nil
}

// ParseTypeString reads a NumPy type string, such as "<f4". The second result is a format.Data's Swap.
func ParseTypeString(descr string) (t tensor.Type, swap int, err error) {
	var s scanner
	e := s.typeString(descr)
	if s.err == nil && e.Size() == 0 {
		s.err = fmt.Errorf("dtype %.40q has elements of no bytes", descr)
	}
	return e.Type, e.swap, s.err
}

// TypeString undoes ParseTypeString. It refuses records, which have no such string.
func TypeString(t tensor.Type) (string, error) {
	literal, err := appendDescr(nil, t)
	if err == nil && literal[0] == '[' {
		err = errors.New("its elements are records; keep the input's format, or leave the tensor out")
	}
	return strings.Trim(string(literal), "'"), err
}
