package analysis

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"
)

// MaxPanels is the most histograms in one plot.
const MaxPanels = 12

const (
	panelWidth, panelHeight = 560, 354
	// The room in a panel on the left of its chart, and above it for the title and three notes.
	indent, headingHeight = 30, 94
)

// Plot draws the histograms of the first MaxPanels tensors that have values, as "png" or "svg".
// The caption says how many those are.
func Plot(tensors []*Statistics, format string) (data []byte, caption string, err error) {
	shown := slices.DeleteFunc(slices.Clone(tensors), func(s *Statistics) bool { return s.Skipped != "" || s.Count == 0 })
	if len(shown) == 0 {
		return nil, "", errors.New("there is nothing to plot: no tensor has a value")
	}
	caption = fmt.Sprintf("%d of %d histograms", min(len(shown), MaxPanels), len(shown))
	shown = shown[:min(len(shown), MaxPanels)]
	columns := min(3, int(math.Ceil(math.Sqrt(float64(len(shown))))))
	width, height := panelWidth, panelHeight
	if len(shown) == 1 {
		caption = "1 histogram"
		width, height = width*3/2, height*3/2
	}
	whole := chartdraw.Box{Right: columns * width, Bottom: (len(shown) + columns - 1) / columns * height}
	newPage := chartdraw.PNG
	if format == "svg" {
		newPage = chartdraw.SVG
	}
	page := newPage(whole.Right, whole.Bottom)
	chartdraw.Draw.Box(page, whole, chartdraw.Style{FillColor: drawing.ColorWhite})
	for i, s := range shown {
		left, top := i%columns*width, i/columns*height
		s.drawHeading(page, left+indent, top, width-indent)
		if s.Spread == nil {
			continue
		}
		chart := s.chart()
		// Each chart spans the page, and its padding confines it to its panel.
		chart.Width, chart.Height = whole.Right, whole.Bottom
		chart.Background = chartdraw.Style{FillColor: unpainted, StrokeColor: unpainted, Padding: chartdraw.Box{
			Left: left + indent, Top: top + headingHeight, Right: whole.Right - left - width + 10, Bottom: whole.Bottom - top - height + 10,
		}}
		if err := chart.Render(func(int, int) chartdraw.Renderer { return unsaved{page} }, io.Discard); err != nil {
			return nil, "", fmt.Errorf("cannot plot tensor %q: %w", s.Name, err)
		}
	}
	var encoded bytes.Buffer
	err = page.Save(&encoded)
	return encoded.Bytes(), caption, err
}

// unpainted is transparent. It is not the zero colour, which the library would replace with its default.
var unpainted = drawing.Color{R: 1}

// unsaved is a page that ignores Save, so that more charts can be drawn on it.
type unsaved struct{ chartdraw.Renderer }

func (unsaved) Save(io.Writer) error { return nil }
