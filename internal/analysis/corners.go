package analysis

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// NumPy's print options.
const (
	threshold = 1000
	edgeItems = 3
	lineWidth = 75
)

const (
	maxCornerBytes = 256 << 10
	ellipsis       = "..."
)

// Corners is the elements of a tensor that NumPy would print: all of up to 1000, else three from each end of each axis.
type Corners struct {
	typ         tensor.Type
	shape, kept tensor.Shape
	data        []byte // in the C order of kept
}

func (d *Tensor) readCorners(ctx context.Context, session *engine.Session, t *lazy.Tensor, room *allowance) error {
	values, err := t.Values()
	if err != nil {
		values = t.Data // shown as bytes
	}
	c := &Corners{typ: values.Type(), shape: values.Shape(), kept: values.Shape().Clone()}
	if c.shape.Count() > threshold {
		for axis, extent := range c.shape {
			c.kept[axis] = min(extent, 2*edgeItems)
		}
	}
	size := c.kept.Count() * int64(c.typ.Size())
	if size > maxCornerBytes {
		d.NoValues = "the corners are too many to print"
		return nil
	}
	if err := room.spend(int(size)); err != nil {
		return err
	}
	d.Values, c.data = c, make([]byte, size)
	return c.read(ctx, session, values, engine.AllOf(c.shape), make(tensor.Shape, len(c.shape)), 0)
}

// read fetches the corners that differ from axis on. Along earlier axes, ranges and their place among the kept are settled.
func (c *Corners) read(ctx context.Context, session *engine.Session, values engine.Array, ranges []tensor.Range, place tensor.Shape, axis int) error {
	for axis < len(c.shape) && c.kept[axis] == c.shape[axis] {
		axis++
	}
	if axis < len(c.shape) {
		for end, start := range []int64{0, c.shape[axis] - edgeItems} {
			ranges[axis], place[axis] = tensor.Range{Start: start, Step: 1, Count: edgeItems}, int64(end)*edgeItems
			if err := c.read(ctx, session, values, ranges, place, axis+1); err != nil {
				return err
			}
		}
		return nil
	}
	corner, size := engine.Pick(values, ranges), int64(c.typ.Size())
	data, err := session.Load(ctx, corner)
	if err == nil && len(data) > 0 {
		eachRun(c.kept, engine.Box{Start: place, Shape: corner.Shape()}, func(position, at, length int64) {
			copy(c.data[position*size:], data[at*size:][:length*size])
		})
	}
	return err
}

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

// words gives the elements as text, which but for strings is of one width.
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
	items, indent := c.items(words, axis, ellipsis, c.layOut), strings.Repeat(" ", axis+1)
	if axis < rank-1 {
		return "[" + strings.Join(items, strings.Repeat("\n", rank-1-axis)+indent) + "]"
	}
	var lines []string
	line := ""
	for _, item := range items {
		// Each level has a bracket on either side.
		if line != "" && utf8.RuneCountInString(line+item) > lineWidth-2*rank {
			lines, line = append(lines, strings.TrimRight(line, " ")), ""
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
			quoted, _ := json.Marshal(word) // any string will do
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
