package decimal

import (
	"bytes"

	"github.com/tproc/tproc/tensor"
)

// entry is the text of one float, with its length in the last byte.
type entry [Slack]byte

func (f *floatType) print8(text, elements []byte, at Position) int {
	return lookUp(f, text, elements, at)
}

func (f *floatType) print16(text, elements []byte, at Position) int {
	return lookUp(f, text, tensor.As[uint16](elements), at)
}

// lookUp is printFloats for a type that has so few values that its first call can print them all.
func lookUp[T uint8 | uint16](f *floatType, text []byte, patterns []T, at Position) (n int) {
	f.tabulate.Do(func() { f.texts = f.printMagnitudes() })
	table := f.texts
	for _, pattern := range patterns {
		magnitude := int(pattern) & (len(table) - 1)
		found := &table[magnitude]
		length := int(found[len(found)-1])
		text[n] = '-'
		n += oneIf(magnitude != int(pattern))
		*(*entry)(text[n:]) = *found
		n += length
		text[n], at = at.advance()
		n++
	}
	return n
}

// printMagnitudes gives the text of each pattern that has no sign.
func (f *floatType) printMagnitudes() []entry {
	table := make([]entry, 1<<f.sign)
	patterns := make([]uint16, len(table))
	for i := range patterns {
		patterns[i] = uint16(i)
	}
	text := make([]byte, len(table)*len(entry{})+Slack)
	n := printFloats(f, text, patterns, Position{Columns: 1})
	for i, word := range bytes.Fields(text[:n]) {
		copy(table[i][:], word)
		table[i][len(entry{})-1] = byte(len(word))
	}
	return table
}
