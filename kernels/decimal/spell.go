package decimal

import (
	"encoding/binary"
	"math/bits"
)

// spelling is the digits of a number, padded with zeros to 17.
type spelling struct {
	first        byte
	middle, last uint64 // as eightDigits gives them
	point        int    // how many digits come before the point; 0 or less for a number under 1
}

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17}

// spell fills in the spelling of each general number.
func spell(strip []number) {
	for i := range strip {
		x := &strip[i]
		if x.class != general {
			continue
		}
		count := bits.Len64(x.digits) * log10Of2 >> 20
		count += oneIf(x.digits >= powersOfTen[count])
		x.point = count + x.scale.k
		padded := x.digits * powersOfTen[17-count]
		nine := padded / 1e8
		first := uint32(nine) / 1e8
		x.first = byte(first)
		x.middle = eightDigits(nine - uint64(first)*1e8)
		x.last = 0
		if rest := padded - nine*1e8; rest != 0 { // only in float64
			x.last = eightDigits(rest)
		}
	}
}

// count is the number of digits without the zeros at their end.
func (s *spelling) count() int {
	if s.last != 0 {
		return 10 + int(uint(bits.Len64(s.last)-1)/8)
	}
	return 1 + int(uint(bits.Len64(s.middle<<1|1)+6)/8)
}

// putNumbers writes each number and its separator. It returns the length of the text, and the position after it.
func putNumbers(text []byte, strip []number, at Position) (n int, next Position) {
	for i := range strip {
		x := &strip[i]
		text[n] = '-'
		n += int(x.negative)
		to := (*cell)(text[n:])
		if x.class != general || x.point < -3 || x.point > 9 {
			n += x.putUnusual(to)
		} else {
			// Whether a number is under 1 is hard to predict, so the same stores serve 0.00123 and 12.3.
			leading := uint(max(1-x.point, 0)) & 7    // zeros before the first digit
			before := uint(x.point+int(leading)) & 15 // digits before the point, with such a zero
			start := leading + uint(oneIf(leading > 0))
			binary.LittleEndian.PutUint64(to[:], zeros)
			to[start] = '0' + x.first
			binary.LittleEndian.PutUint64(to[start+1:], x.middle+zeros)
			binary.LittleEndian.PutUint64(to[leading+before+1:], (x.middle+zeros)>>(8*(before-1)&63))
			binary.LittleEndian.PutUint64(to[leading+10:], x.last+zeros)
			to[before] = '.'
			n += int(leading) + x.count() + 1
		}
		text[n], at = at.advance()
		n++
	}
	return n, at
}

// putUnusual writes a number that is whole, large, small or not finite, and returns its length.
// It uses an exponent where Python does.
func (x *number) putUnusual(text *cell) int {
	switch x.class {
	case infinite:
		return copy(text[:], "inf")
	case notANumber:
		return copy(text[:], "NaN")
	case whole:
		n := putWhole(text[:], x.digits)
		text[n], text[n+1] = '.', '0'
		return n + 2
	}
	count := x.count()
	text[0], text[1] = '0'+x.first, '.'
	binary.LittleEndian.PutUint64(text[2:], x.middle+zeros)
	binary.LittleEndian.PutUint64(text[10:], x.last+zeros)
	if x.point > 0 && x.point <= 16 {
		copy(text[1:x.point], text[2:])
		text[x.point] = '.'
		return count + 1
	}
	n := count + oneIf(count > 1) // a single digit needs no point
	return n + putExponent(text[n:], x.point-1)
}

// putExponent writes an exponent with its sign and at least two digits, and returns its length.
func putExponent(text []byte, exponent int) int {
	copy(text, "e+0")
	if exponent < 0 {
		text[1] = '-'
		exponent = -exponent
	}
	n := len("e+") + oneIf(exponent < 10)
	return n + putShort(text[n:], uint64(exponent))
}
