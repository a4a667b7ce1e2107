package analysis

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// String is what print shows in NumPy. Records and other unknown elements are in hexadecimal.
func (c *Corners) String() string {
	if c.kept.Count() == 0 {
		return "[]"
	}
	words := c.words()
	if len(c.kept) == 0 {
		return c.scalar()
	}
	return c.layOut(words, 0)
}

func (c *Corners) scalar() string {
	word := plainText(c.typ, c.data)
	switch family := familyOf(c.typ); {
	case family == unicodeText:
		quoted := quoteText(c.typ, c.data) // control codes stay escaped
		return quoted[1 : len(quoted)-1]
	case family == byteText:
		return quoteText(c.typ, c.data)
	case c.typ == tensor.Bool:
		return strings.ToUpper(word[:1]) + word[1:]
	case c.typ.IsFloat() && !strings.ContainsAny(word, ".en"):
		return word + ".0"
	}
	return word
}

// words returns the text of each element. All have the same width, unless the elements are strings.
func (c *Corners) words() []string {
	switch familyOf(c.typ) {
	case complexNumber:
		return complexWords(c.typ, c.data)
	case unicodeText, byteText:
		return eachElement(c.typ, c.data, quoteText)
	case date, duration:
		return padded(eachElement(c.typ, c.data, timeWord))
	}
	words := eachElement(c.typ, c.data, kernels.FormatValue)
	if c.typ == tensor.Bool {
		for i, word := range words {
			words[i] = map[string]string{"true": " True", "false": "False"}[word]
		}
	}
	if c.typ.IsFloat() {
		alignFloats(words, floatsOf(c.typ, c.data), c.typ)
	}
	return padded(words)
}

func eachElement(t tensor.Type, data []byte, text func(tensor.Type, []byte) string) (words []string) {
	for element := range slices.Chunk(data, t.Size()) {
		words = append(words, text(t, element))
	}
	return words
}

// padded aligns words on the right, in place.
func padded(words []string) []string {
	width := 0
	for _, word := range words {
		width = max(width, len(word))
	}
	for i, word := range words {
		words[i] = strings.Repeat(" ", width-len(word)) + word
	}
	return words
}

func floatsOf(t tensor.Type, data []byte) []float64 {
	values := make([]float64, len(data)/t.Size())
	if cast, err := kernels.NewCast(t, tensor.Float64, kernels.CastOptions{}); err == nil {
		cast.Apply(tensor.AsBytes(values), data)
	}
	return values
}

// items gives the text of each entry along an axis, with gap in place of those left out.
func (c *Corners) items(words []string, axis int, gap string, inner func([]string, int) string) (items []string) {
	for i := range int(c.kept[axis]) {
		if i == edgeItems && c.kept[axis] < c.shape[axis] {
			items = append(items, gap)
		}
		each := len(words) / int(c.kept[axis])
		items = append(items, inner(words[i*each:][:each], axis+1))
	}
	return items
}

func (c *Corners) layOut(words []string, axis int) string {
	rank := len(c.kept)
	if axis == rank {
		return words[0]
	}
	items := c.items(words, axis, ellipsis, c.layOut)
	indent := strings.Repeat(" ", axis+1)
	if axis < rank-1 {
		return "[" + strings.Join(items, strings.Repeat("\n", rank-1-axis)+indent) + "]"
	}
	var lines []string
	line := ""
	for _, item := range items {
		// Each level has a bracket on either side.
		if line != "" && utf8.RuneCountInString(line+item) > lineWidth-2*rank {
			lines = append(lines, strings.TrimRight(line, " "))
			line = ""
		}
		line += item + " "
	}
	return "[" + strings.Join(append(lines, line[:len(line)-1]), "\n"+indent) + "]"
}

// MarshalJSON gives nested lists, with "..." for what is left out.
func (c *Corners) MarshalJSON() ([]byte, error) {
	if c.kept.Count() == 0 {
		return []byte("[]"), nil
	}
	words := eachElement(c.typ, c.data, plainText)
	for i, word := range words {
		if !c.typ.IsNumeric() || !json.Valid([]byte(word)) {
			quoted, _ := json.Marshal(word) // a string always encodes
			words[i] = string(quoted)
		}
	}
	return []byte(c.nest(words, 0)), nil
}

func (c *Corners) nest(words []string, axis int) string {
	if axis == len(c.kept) {
		return words[0]
	}
	return "[" + strings.Join(c.items(words, axis, `"`+ellipsis+`"`, c.nest), ",") + "]"
}
