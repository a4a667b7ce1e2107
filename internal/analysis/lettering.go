package analysis

import (
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"
)

// Font sizes in points, and the distance between two lines in pixels.
const (
	titleSize  = 11
	noteSize   = 9
	lineHeight = 17
)

// pen writes text on a page in one size and colour.
type pen struct {
	page  chartdraw.Renderer
	style chartdraw.Style
}

// newPen loads the font on its first call, so that a run which draws no text does not pay for it.
func newPen(page chartdraw.Renderer, size float64, colour drawing.Color) pen {
	return pen{page, chartdraw.Style{FontStyle: chartdraw.FontStyle{Font: chartdraw.GetDefaultFont(), FontSize: size, FontColor: colour}}}
}

func (p pen) write(text string, left, baseline int) {
	chartdraw.Draw.Text(p.page, text, left, baseline, p.style)
}

func (p pen) width(text string) int { return chartdraw.Draw.MeasureText(p.page, text, p.style).Width() }

// title names a tensor in at most width pixels. It cuts the start of a long name, since names differ most at their ends.
// A character that the font lacks, or that does not print, is escaped as in Go.
func (p pen) title(file, name string, width int) string {
	var characters []string
	runes := []rune(file + ": " + name)
	for _, r := range runes[max(0, len(runes)-width):] { // each takes a pixel at least
		if unicode.IsPrint(r) && !unicode.IsMark(r) && p.style.Font.Index(r) != 0 {
			characters = append(characters, string(r))
		} else {
			characters = append(characters, strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	without := func(cut int) string {
		if cut == 0 {
			return strings.Join(characters, "")
		}
		return strings.Join(slices.Concat([]string{ellipsis}, characters[cut:]), "")
	}
	if p.width(without(0)) <= width {
		return without(0)
	}
	return without(sort.Search(len(characters), func(cut int) bool { return p.width(without(cut)) <= width }))
}
