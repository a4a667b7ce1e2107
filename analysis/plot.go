package analysis

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/go-analyze/charts"
)

// MaxPanels is the most histograms in one plot.
const MaxPanels = 12

const (
	panelWidth, panelHeight = 520, 300
	maxTitle                = 60
)

// Plot draws the histograms of the first MaxPanels tensors that have one, as "png" or "svg".
// The caption says how many those are.
func Plot(tensors []*Statistics, format string) (data []byte, caption string, err error) {
	var shown []*Statistics
	for _, s := range tensors {
		if s.Spread != nil {
			shown = append(shown, s)
		}
	}
	if shown == nil {
		return nil, "", errors.New("there is nothing to plot: no tensor has a finite value")
	}
	caption = fmt.Sprintf("%d of %d histograms", min(len(shown), MaxPanels), len(shown))
	shown = shown[:min(len(shown), MaxPanels)]
	columns := min(3, int(math.Ceil(math.Sqrt(float64(len(shown))))))
	rows, width, height := (len(shown)+columns-1)/columns, panelWidth, panelHeight
	if len(shown) == 1 {
		width, height = width*3/2, height*3/2
	}
	page := charts.NewPainter(charts.PainterOptions{OutputFormat: format, Width: columns * width, Height: rows * height})
	page.FilledRect(0, 0, columns*width, rows*height, charts.ColorWhite, charts.ColorWhite, 0)
	for i, s := range shown {
		left, top := i%columns*width, i/columns*height
		if err := page.Child(charts.PainterBoxOption(charts.NewBox(left, top, left+width, top+height))).BarChart(s.chart()); err != nil {
			return nil, "", fmt.Errorf("cannot plot tensor %q: %w", s.Name, err)
		}
	}
	data, err = page.Bytes()
	return data, caption, err
}

func (s *Statistics) chart() charts.BarChartOption {
	h := &s.Histogram
	shares, labels := make([]float64, len(h.Counts)), h.Labels()
	for bin, count := range h.Counts {
		shares[bin] = 100 * float64(count) / float64(max(h.Total(), 1))
	}
	chart := charts.NewBarChartOptionWithData([][]float64{shares})
	title := []rune(strings.Trim(strconv.QuoteToASCII(s.Name), `"`))
	chart.Title = charts.TitleOption{
		Text:             string(title[max(0, len(title)-maxTitle):]),
		Subtext:          fmt.Sprintf("min %v, max %v, mean %v, std %v", s.Min, s.Max, s.Mean, s.Deviation),
		FontStyle:        charts.NewFontStyleWithSize(11),
		SubtextFontStyle: charts.NewFontStyleWithSize(9),
	}
	chart.CategoryAxis = charts.CategoryAxisOption{Labels: labels[:len(shares)], LabelCount: min(len(shares), 5), LabelFontStyle: charts.NewFontStyleWithSize(9)}
	chart.ValueAxis = []charts.ValueAxisOption{{
		Min: new(0.0), LabelCount: 5, PreferNiceIntervals: new(true), LabelFontStyle: charts.NewFontStyleWithSize(9),
		ValueFormatter: func(share float64) string { return fmt.Sprintf("%.3g%%", share) },
	}}
	return chart
}
