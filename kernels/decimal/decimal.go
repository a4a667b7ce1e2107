// Package decimal prints arrays of numbers as text that reads back to the same bits.
// The text is that of kernels.FormatValue, which is several times slower, but for the differences that Printer lists.
package decimal

import (
	"github.com/tproc/tproc/tensor"
)

// Slack is how many bytes past the end of its text Print may overwrite.
const Slack = 32

// Printer prints the elements of one type.
//
// A bool is 0 or 1. A whole float under 1e16 has all its digits and ends in ".0", so that readers take it for a float and
// keep the sign of -0.0. Any other float has the fewest digits that read back to it, also through a wider float.
// NaN is "NaN" or "-NaN", without its payload.
type Printer struct {
	// Width is the most bytes that an element takes, with its separator.
	Width int
	// Print writes some elements of a matrix, the first of which is at the given position, and returns the length of the text.
	// A comma follows each element, or a newline if it ends a row.
	// The text needs room for Width bytes an element, and Slack more.
	Print func(text, elements []byte, at Position) int
}

// Position says where in its row an element is.
type Position struct{ Column, Columns int64 }

// advance gives the separator that follows an element, and the position of the next.
func (p Position) advance() (separator byte, next Position) {
	p.Column++
	if p.Column == p.Columns {
		return '\n', Position{0, p.Columns}
	}
	return ',', p
}

// For gives the Printer of a type, or false if its elements are not numbers of a whole number of bytes.
func For(t tensor.Type) (Printer, bool) {
	fillFourDigits()
	switch t {
	case tensor.Bool:
		return Printer{len("1,"), printBools}, true
	case tensor.Int8:
		return Printer{len("-128,"), printIntegers[int8]}, true
	case tensor.Int16:
		return Printer{len("-32768,"), printIntegers[int16]}, true
	case tensor.Int32:
		return Printer{len("-2147483648,"), printIntegers[int32]}, true
	case tensor.Int64:
		return Printer{len("-9223372036854775808,"), printIntegers[int64]}, true
	case tensor.Uint8:
		return Printer{len("255,"), printIntegers[uint8]}, true
	case tensor.Uint16:
		return Printer{len("65535,"), printIntegers[uint16]}, true
	case tensor.Uint32:
		return Printer{len("4294967295,"), printIntegers[uint32]}, true
	case tensor.Uint64:
		return Printer{len("18446744073709551615,"), printIntegers[uint64]}, true
	case tensor.Float8E4M3:
		return Printer{len("-448.0,"), float8E4M3.print8}, true
	case tensor.Float8E5M2:
		return Printer{len("-57344.0,"), float8E5M2.print8}, true
	case tensor.Float16:
		return Printer{len("-0.00010014,"), float16.print16}, true
	case tensor.BFloat16:
		return Printer{len("-9992361673228288.0,"), bfloat16.print16}, true
	case tensor.Float32:
		return Printer{len("-9999999198822400.0,"), single.print32}, true
	case tensor.Float64:
		return Printer{len("-2.2250738585072014e-308,"), double.print64}, true
	}
	return Printer{}, false
}

// cell is the room for one number. Digits are stored a word at a time, so the bytes after the number are overwritten too.
type cell = [Slack]byte
