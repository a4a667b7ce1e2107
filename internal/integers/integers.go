// Package integers reads and writes little-endian integers whose width is known only at run time.
package integers

import "encoding/binary"

// Signed reads a little-endian integer of 1, 2, 4 or 8 bytes. It gives 0 for the empty result of a failed read.
func Signed(b []byte) int64 {
	switch len(b) {
	case 1:
		return int64(int8(b[0]))
	case 2:
		return int64(int16(binary.LittleEndian.Uint16(b)))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(b)))
	case 8:
		return int64(binary.LittleEndian.Uint64(b))
	}
	return 0
}

// Unsigned is like Signed, without extending the sign.
func Unsigned(b []byte) int64 {
	switch len(b) {
	case 1:
		return int64(b[0])
	case 2:
		return int64(binary.LittleEndian.Uint16(b))
	case 4:
		return int64(binary.LittleEndian.Uint32(b))
	case 8:
		return int64(binary.LittleEndian.Uint64(b))
	}
	return 0
}

// Append appends the low width bytes of value, little-endian.
func Append(b []byte, value, width int64) []byte {
	var word [8]byte
	binary.LittleEndian.PutUint64(word[:], uint64(value))
	return append(b, word[:width]...)
}
