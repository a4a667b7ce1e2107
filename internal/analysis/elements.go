package analysis

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode"

	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// The families of opaque types that can be printed, as the start of their NumPy descr.
const (
	complexNumber = "<c"
	unicodeText   = "<U"
	byteText      = "|S"
	date          = "<M"
	duration      = "<m"
)

// familyOf returns a type's family, or "" if it has none. It checks the size too, since a file may give an opaque type
// any name.
func familyOf(t tensor.Type) string {
	family := fmt.Sprintf("%.2s", t.String())
	size := t.Size()
	switch {
	case family == complexNumber && (size == 8 || size == 16), family == unicodeText && size%4 == 0,
		family == byteText, (family == date || family == duration) && size == 8:
		return family
	}
	return ""
}

// plainText is one element as Python's str gives it. Bytes are read as Latin-1.
func plainText(t tensor.Type, element []byte) string {
	switch familyOf(t) {
	case complexNumber:
		component := componentType(t)
		re := kernels.FormatValue(component, element)
		im := signed(kernels.FormatValue(component, element[component.Size():]))
		if re == "0" {
			return strings.TrimPrefix(im, "+") + "j"
		}
		return "(" + re + im + "j)"
	case unicodeText, byteText:
		return string(runesOf(t, element))
	case date, duration:
		return timeText(t, element)
	}
	return kernels.FormatValue(t, element)
}

func componentType(t tensor.Type) tensor.Type {
	if t.Size() == 8 {
		return tensor.Float32
	}
	return tensor.Float64
}

func signed(word string) string {
	if strings.HasPrefix(word, "-") {
		return word
	}
	return "+" + word
}

// complexWords aligns the real and the imaginary components separately, as NumPy does.
func complexWords(t tensor.Type, data []byte) []string {
	component := componentType(t)
	aligned := func(offset int) []string {
		var components []byte
		for at := offset; at < len(data); at += t.Size() {
			components = append(components, data[at:][:component.Size()]...)
		}
		words := eachElement(component, components, kernels.FormatValue)
		alignFloats(words, floatsOf(component, components), component)
		return words
	}
	words := padded(aligned(0))
	imaginary := aligned(component.Size())
	for i, word := range imaginary {
		imaginary[i] = signed(word)
	}
	for i, word := range padded(imaginary) {
		digits := strings.TrimRight(word, " ")
		words[i] += digits + "j" + word[len(digits):]
	}
	return words
}

// runesOf gives a string without the NULs that pad it.
func runesOf(t tensor.Type, element []byte) (runes []rune) {
	used := len(bytes.TrimRight(element, "\x00"))
	if familyOf(t) == byteText {
		for _, b := range element[:used] {
			runes = append(runes, rune(b))
		}
		return runes
	}
	for at := 0; at < used; at += 4 {
		runes = append(runes, rune(binary.LittleEndian.Uint32(element[at:])))
	}
	return runes
}

// quoteText is Python's repr of a string or of bytes, which escapes every control code.
func quoteText(t tensor.Type, element []byte) string {
	runes := runesOf(t, element)
	isBytes := familyOf(t) == byteText
	quote := '\''
	if text := string(runes); strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = '"'
	}
	var out strings.Builder
	if isBytes {
		out.WriteByte('b')
	}
	out.WriteRune(quote)
	for _, r := range runes {
		code := uint32(r)
		named := strings.IndexRune("\t\n\r", r)
		switch {
		case r == quote || r == '\\':
			out.WriteString(`\` + string(r))
		case named >= 0:
			out.WriteString(`\` + "tnr"[named:named+1])
		case unicode.IsPrint(r) && (!isBytes || r <= unicode.MaxASCII):
			out.WriteRune(r)
		case code <= 0xff:
			fmt.Fprintf(&out, `\x%02x`, code)
		case code <= 0xffff:
			fmt.Fprintf(&out, `\u%04x`, code)
		default:
			fmt.Fprintf(&out, `\U%08x`, code)
		}
	}
	out.WriteRune(quote)
	return out.String()
}
