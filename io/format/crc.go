package format

import "hash/crc32"

// CombineCRC gives the CRC-32 (IEEE) of two runs of bytes laid end to end, from the CRC of each.
// It is its own inverse: given the CRC of the whole as second, it gives that of the second run.
func CombineCRC(first, second uint32, secondLength int64) uint32 {
	// Appending n bytes multiplies the first run's remainder by x^(8n).
	for power := uint32(1) << (31 - 8); secondLength > 0; secondLength >>= 1 {
		if secondLength&1 != 0 {
			first = multiplyRemainders(first, power)
		}
		power = multiplyRemainders(power, power)
	}
	return first ^ second
}

// multiplyRemainders multiplies polynomials modulo the CRC's. The top bit is the constant term.
func multiplyRemainders(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.IEEE&-(b&1)
	}
	return product
}
