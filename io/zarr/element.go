package zarr

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// This file turns single elements, such as fill values, into JSON and back. In memory they are little-endian.

const (
	maxElementBytes = 1 << 20
	notATime        = math.MinInt64
)

func isNull(text json.RawMessage) bool { return text == nil || string(text) == "null" }

func parseElement(t tensor.Type, text json.RawMessage) ([]byte, error) {
	if t.Size() > maxElementBytes {
		return nil, fmt.Errorf("elements of %v are past the limit of 1 MiB", t)
	}
	if isNull(text) {
		return nil, fmt.Errorf("null is no value of the type %v", t)
	}
	word := pyjson.Spelling(text)
	_ = json.Unmarshal([]byte(word), &word) // a number stays as it is
	var element []byte
	switch {
	case t.IsNumeric():
		element = parseNumber(t, word)
	case word == "0" && text[0] != '"':
		element = make([]byte, t.Size())
	case isComplex(t):
		element = parseComplex(t, text)
	case isTime(t):
		element = parseNumber(tensor.Int64, strings.Replace(word, "NaT", strconv.FormatInt(notATime, 10), 1))
	default:
		element = parseString(t, text)
	}
	if len(element) != t.Size() {
		return nil, fmt.Errorf("%.60s is no value of the type %v", pyjson.Spelling(text), t)
	}
	return element, nil
}

// parseNumber gives nil for a word that is not one.
func parseNumber(t tensor.Type, word string) []byte {
	if digits, isBits := strings.CutPrefix(word, "0x"); isBits {
		element, err := hex.DecodeString(digits)
		if err != nil {
			return nil
		}
		slices.Reverse(element)
		return element
	}
	word = strings.NewReplacer("true", "1", "false", "0").Replace(word)
	var element []byte
	var exact bool
	if n, err := strconv.ParseInt(word, 10, 64); err == nil && !t.IsFloat() {
		element, exact = cast(tensor.AsBytes([]int64{n}), tensor.Int64, t)
	} else if n, err := strconv.ParseUint(word, 10, 64); err == nil && !t.IsFloat() {
		element, exact = cast(tensor.AsBytes([]uint64{n}), tensor.Uint64, t)
	} else if x, err := strconv.ParseFloat(word, 64); err == nil {
		if math.IsNaN(x) {
			x = math.Float64frombits(0x7ff8 << 48) // Go's own NaN has a payload
		}
		element, exact = cast(tensor.AsBytes([]float64{x}), tensor.Float64, t)
	}
	if !exact && !t.IsFloat() {
		return nil
	}
	return element
}

func parseComplex(t tensor.Type, text json.RawMessage) (element []byte) {
	var parts []json.RawMessage
	if json.Unmarshal(text, &parts) != nil {
		parts = []json.RawMessage{text, []byte("0")}
	}
	for _, each := range parts {
		number, _ := parseElement(partOf(t), each) // the caller checks the length
		element = append(element, number...)
	}
	return element
}

// parseString reads text, or bytes that are given in base64 or as a list. It pads them with zeros.
func parseString(t tensor.Type, text json.RawMessage) (element []byte) {
	var characters string
	if kindOf(t) == 'U' && json.Unmarshal(text, &characters) == nil {
		element = tensor.AsBytes([]rune(characters))
	} else if json.Unmarshal(text, &element) != nil {
		return nil
	}
	return append(element, make([]byte, max(0, t.Size()-len(element)))...)
}

// cast converts a number as the cast stage would, except that one too large for a float type becomes infinity.
// It gives nil if the type has no such value, and reports whether nothing was lost.
func cast(element []byte, from, to tensor.Type) (result []byte, exact bool) {
	convert := func(element []byte, from, to tensor.Type) []byte {
		var options kernels.CastOptions
		if to.IsFloat() {
			options.Overflow = tensor.OverflowInf
		}
		converter, err := kernels.NewCast(from, to, options)
		result := make([]byte, to.Size())
		if err != nil || converter.Apply(result, element) >= 0 {
			return nil
		}
		return result
	}
	if from == to {
		return element, true
	}
	if !from.IsNumeric() || !to.IsNumeric() {
		return nil, false
	}
	if result = convert(element, from, to); result == nil {
		return nil, false
	}
	return result, bytes.Equal(convert(result, to, from), element)
}

func floatOf(t tensor.Type, element []byte) float64 {
	wide, _ := cast(element, t, tensor.Float64)
	return math.Float64frombits(binary.LittleEndian.Uint64(wide))
}

func isNaN(t tensor.Type, element []byte) bool { return t.IsFloat() && math.IsNaN(floatOf(t, element)) }

// numberText is the inverse of parseElement for a numeric type. Every NaN becomes the usual one.
func numberText(t tensor.Type, element []byte) json.RawMessage {
	if t == tensor.Bool {
		return pyjson.Encode(element[0] != 0)
	}
	if !t.IsFloat() {
		return []byte(kernels.FormatValue(t, element))
	}
	switch x := floatOf(t, element); {
	case math.IsNaN(x):
		return pyjson.Encode("NaN")
	case math.IsInf(x, 1):
		return pyjson.Encode("Infinity")
	case math.IsInf(x, -1):
		return pyjson.Encode("-Infinity")
	default:
		text := pyjson.Encode(x)
		if !bytes.ContainsAny(text, ".e") {
			text = append(text, ".0"...) // Python would read -0 as an integer, and lose the sign
		}
		return text
	}
}

// elementText is the inverse of parseElement. It gives null for nil.
func elementText(t tensor.Type, element []byte) json.RawMessage {
	switch {
	case element == nil:
		return []byte("null")
	case t.IsNumeric():
		return numberText(t, element)
	case isComplex(t):
		return complexText(t, element, numberText)
	case isTime(t):
		return numberText(tensor.Int64, element)
	case kindOf(t) == 'U':
		return pyjson.Encode(strings.TrimRight(string(tensor.As[rune](element)), "\x00"))
	case kindOf(t) == 'S':
		element = bytes.TrimRight(element, "\x00")
	}
	return pyjson.Encode(base64.StdEncoding.EncodeToString(element))
}

func complexText(t tensor.Type, element []byte, partText func(tensor.Type, []byte) json.RawMessage) json.RawMessage {
	part := partOf(t)
	return pyjson.Encode([]json.RawMessage{partText(part, element[:part.Size()]), partText(part, element[part.Size():])})
}

// repeat fills p with copies of an element, starting that many bytes into one. A nil element is zero.
func repeat(p, element []byte, into int64) {
	if len(element) == 0 {
		clear(p)
		return
	}
	into %= int64(len(element))
	n := copy(p, element[into:])
	n += copy(p[n:], element[:into])
	for n < len(p) {
		n += copy(p[n:], p[:n])
	}
}

// holdsOnly reports whether some elements all have the bits of one. None has those of nil.
func holdsOnly(elements, element []byte) bool {
	return element != nil && bytes.HasPrefix(elements, element) && bytes.HasPrefix(elements, elements[len(element):])
}
