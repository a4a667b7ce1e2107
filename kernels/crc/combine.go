package crc

import (
	"hash/crc32"
	"math/bits"
	"sync"
)

// Combine returns the CRC-32 (IEEE) of two runs of bytes laid end to end, given the CRC of each. It also works in
// reverse: if second is the CRC of the whole, it returns the CRC of the second run.
func Combine(first, second uint32, secondLength int64) uint32 {
	// Appending n bytes multiplies the first run's remainder by x^(8n).
	for powers, left := bytePowers(), uint64(secondLength); left != 0; left &= left - 1 {
		first = multiplyRemainders(first, powers[bits.TrailingZeros64(left)])
	}
	return first ^ second
}

// bytePowers holds x^(8·2^i) modulo the CRC's polynomial.
var bytePowers = sync.OnceValue(func() *[64]uint32 {
	powers := &[64]uint32{1 << (31 - 8)}
	for i := 1; i < len(powers); i++ {
		powers[i] = multiplyRemainders(powers[i-1], powers[i-1])
	}
	return powers
})

// multiplyRemainders multiplies polynomials modulo the CRC's. The top bit is the constant term.
func multiplyRemainders(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.IEEE&-(b&1)
	}
	return product
}
