package analysis

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"

	"github.com/tproc/tproc/tensor"
)

// MaxPanels is the most histograms in one plot.
const MaxPanels = 12

const (
	panelWidth, panelHeight = 560, 320
	maxTitle                = 64
)

// Plot draws the histograms of the first MaxPanels tensors that have one, as "png" or "svg".
// The caption says how many those are.
func Plot(tensors []*Statistics, format string) (data []byte, caption string, err error) {
	shown := slices.DeleteFunc(slices.Clone(tensors), func(s *Statistics) bool { return s.Spread == nil })
	if len(shown) == 0 {
		return nil, "", errors.New("there is nothing to plot: no tensor has a finite value")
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
		chart := s.chart()
		// Each chart spans the page, and its padding confines it to its panel.
		chart.Width, chart.Height = whole.Right, whole.Bottom
		chart.Background = chartdraw.Style{FillColor: unpainted, StrokeColor: unpainted, Padding: chartdraw.Box{
			Left: left + 30, Top: top + 60, Right: whole.Right - left - width + 10, Bottom: whole.Bottom - top - height + 10,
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

// chart draws the histogram. Its x axis counts bins rather than values, whose range may be empty or overflow float64.
func (s *Statistics) chart() chartdraw.Chart {
	h := &s.Histogram
	blue := drawing.Color{R: 60, G: 100, B: 190, A: 255}
	bars := chartdraw.ContinuousSeries{Style: chartdraw.Style{StrokeColor: blue, StrokeWidth: 1, FillColor: blue.WithAlpha(110)}}
	for bin, count := range h.Counts {
		share := 100 * float64(count) / float64(max(h.Total(), 1))
		bars.XValues = append(bars.XValues, float64(bin), float64(bin), float64(bin+1), float64(bin+1))
		bars.YValues = append(bars.YValues, 0, share, share, 0)
	}
	chart := chartdraw.Chart{Series: []chartdraw.Series{bars}, Elements: []chartdraw.Renderable{s.drawTitle}}
	chart.YAxisSecondary = chartdraw.HideYAxis()

	labels := h.Labels()
	bins := len(h.Counts)
	step := int(tensor.CeilDiv(int64(bins), 4))
	for bin, label := range labels {
		if bin == bins || bin%step == 0 && bins-bin > step/2 {
			chart.XAxis.Ticks = append(chart.XAxis.Ticks, chartdraw.Tick{Value: float64(bin), Label: label})
		}
	}
	highest := max(slices.Max(bars.YValues), 1)
	var rise float64 // between ticks
	for _, rise = range []float64{0.2, 0.5, 1, 2, 5, 10, 20} {
		if highest <= 5*rise {
			break
		}
	}
	for i := range int(math.Ceil(highest/rise)) + 1 {
		share := float64(i) * rise
		chart.YAxis.Ticks = append(chart.YAxis.Ticks, chartdraw.Tick{Value: share, Label: fmt.Sprintf("%.3g%%", share)})
	}
	return chart
}

func (s *Statistics) drawTitle(page chartdraw.Renderer, canvas chartdraw.Box, style chartdraw.Style) {
	title := strings.Trim(strconv.QuoteToASCII(s.File+": "+s.Name), `"`)
	if len(title) > maxTitle {
		title = ellipsis + title[len(title)-maxTitle:]
	}
	style.FontColor, style.FontSize = drawing.ColorBlack, 11
	chartdraw.Draw.Text(page, title, canvas.Left, canvas.Top-34, style)
	style.FontSize = 9
	summary := fmt.Sprintf("min %v, max %v, mean %v, std %v", s.Min, s.Max, s.Mean, s.Deviation)
	chartdraw.Draw.Text(page, summary, canvas.Left, canvas.Top-16, style)
}
