package decimal

import (
	"encoding/binary"
	"math/bits"
	"sync"

	"github.com/tproc/tproc/tensor"
)

// zeros is "00000000". Added to eight digits, it makes them ASCII.
const zeros = 0x3030303030303030

type unsigned interface {
	uint8 | uint16 | uint32 | uint64
}

type integer interface {
	unsigned | int8 | int16 | int32 | int64
}

func printBools(text, elements []byte, at Position) int {
	for i, element := range elements {
		text[2*i] = '0' + min(element, 1)
		text[2*i+1], at = at.advance()
	}
	return 2 * len(elements)
}

func printIntegers[T integer](text, elements []byte, at Position) (n int) {
	for _, v := range tensor.As[T](elements) {
		// Signs are hard to predict, so the minus is always stored, and kept only for a negative number.
		text[n] = '-'
		negative := uint64(oneIf(v < 0))
		n += int(negative)
		magnitude := (uint64(v) ^ -negative) + negative
		if magnitude < 1e8 {
			n += putShort(text[n:], magnitude)
		} else {
			n += putWhole(text[n:], magnitude)
		}
		text[n], at = at.advance()
		n++
	}
	return n
}

// putWhole writes a whole number, and returns its length.
func putWhole(text []byte, v uint64) int {
	if v < 1e8 {
		return putShort(text, v)
	}
	n := putWhole(text, v/1e8)
	binary.LittleEndian.PutUint64(text[n:], eightDigits(v%1e8)+zeros)
	return n + 8
}

// putShort is putWhole for a number under 1e8.
func putShort(text []byte, v uint64) int {
	digits := eightDigits(v)
	leading := bits.TrailingZeros64(digits|1<<56) / 8 // the last digit stays, even if it is 0
	binary.LittleEndian.PutUint64(text, (digits+zeros)>>(8*leading))
	return 8 - leading
}

// fourDigits holds the digits of each number under 1e4, one in each byte, with the first in the lowest.
// A lookup is faster than the multiplications that it saves. For fills it in.
var fourDigits [1e4]uint32

var fillFourDigits = sync.OnceFunc(func() {
	for v := range uint32(len(fourDigits)) {
		fourDigits[v] = v/1000 | v/100%10<<8 | v/10%10<<16 | v%10<<24
	}
})

// eightDigits is fourDigits for a number under 1e8.
func eightDigits(v uint64) uint64 {
	high := uint32(v) / 1e4
	return uint64(fourDigits[high]) | uint64(fourDigits[uint32(v)-high*1e4])<<32
}

// oneIf compiles to no branch.
func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
