package analysis

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"

	"github.com/tproc/tproc/tensor"
)

var (
	binColor   = drawing.Color{R: 60, G: 100, B: 190, A: 255}
	tailColor  = drawing.Color{R: 200, G: 100, A: 255}
	alarmColor = drawing.Color{R: 200, A: 255}
)

// drawHeading writes the title of a panel, and below it what the bins do not show.
func (s *Statistics) drawHeading(page chartdraw.Renderer, left, top, width int) {
	baseline := top + 26
	heading := newPen(page, titleSize, drawing.ColorBlack)
	heading.write(heading.title(s.File, s.Name, width), left, baseline)
	note := func(text string, colour drawing.Color) {
		baseline += lineHeight
		newPen(page, noteSize, colour).write(text, left, baseline)
	}

	if s.Spread == nil {
		note("no value is finite", drawing.ColorBlack)
	} else {
		note(fmt.Sprintf("min %v, max %v, mean %v, std %v", s.Min, s.Max, s.Mean, s.Deviation), drawing.ColorBlack)
	}
	colour := drawing.ColorBlack
	if s.NaN+s.PosInf+s.NegInf > 0 {
		colour = alarmColor
	}
	note(fmt.Sprintf("count %s, with %s", humanize.Comma(s.Count), countNotFinite(s.NaN, s.PosInf, s.NegInf)), colour)
	if tails := s.describeTails(); tails != "" {
		note(tails, tailColor)
	}
}

// hasTails reports whether there are finite values below and above the bins. A sample may have missed them.
func (s *Spread) hasTails() (below, above bool) {
	h, greatest := &s.Histogram, float64(s.Max.Float)
	return float64(s.Min.Float) < h.Low, greatest > h.High || h.Whole && greatest == h.High
}

// describeTails says how many values lie outside the bins, or returns "" if none does.
func (s *Statistics) describeTails() string {
	if s.Spread == nil {
		return ""
	}
	h := &s.Histogram
	amount := func(count int32) string {
		switch {
		case !h.Sampled:
			return fmt.Sprintf("%s (%.2g%%)", humanize.Comma(int64(count)), h.percent(count))
		case count == 0:
			return "some (none in the sample)"
		}
		return fmt.Sprintf("about %.2g%%", h.percent(count))
	}
	var tails []string
	labels := h.Labels()
	below, above := s.hasTails()
	if below {
		tails = append(tails, fmt.Sprintf("%s below %s", amount(h.Below), labels[0]))
	}
	if above {
		tails = append(tails, fmt.Sprintf("%s from %s up", amount(h.Above), labels[len(h.Counts)]))
	}
	if tails == nil {
		return ""
	}
	return "tails: " + strings.Join(tails, ", ")
}

func (h *Histogram) percent(count int32) float64 {
	return 100 * float64(count) / float64(max(h.Total(), 1))
}

// chart draws the histogram, with a bar set apart for each tail.
// Its x axis counts bins rather than values, whose range may be empty or overflow float64.
func (s *Spread) chart() chartdraw.Chart {
	h := &s.Histogram
	chart := chartdraw.Chart{YAxisSecondary: chartdraw.HideYAxis()}
	chart.XAxis.Ticks = h.edgeTicks()
	chart.YAxis.Ticks = percentTicks(h.percent(max(slices.Max(h.Counts), h.Below, h.Above)))

	bins := newBars(binColor)
	for bin, count := range h.Counts {
		addBar(&bins, float64(bin), float64(bin+1), h.percent(count))
	}
	chart.Series = []chartdraw.Series{bins}

	end := float64(len(h.Counts))
	width := end / 24
	least := chart.YAxis.Ticks[len(chart.YAxis.Ticks)-1].Value / 100 // so that a single outlier is visible
	addTail := func(inner, outer float64, count int32) {
		tail := newBars(tailColor)
		addBar(&tail, min(inner, outer), max(inner, outer), max(h.percent(count), least))
		chart.Series = append(chart.Series, tail)
	}
	// The axis runs from its first tick to its last, so each tail gets one without a label.
	below, above := s.hasTails()
	if below {
		addTail(-width, -2*width, h.Below)
		chart.XAxis.Ticks = slices.Insert(chart.XAxis.Ticks, 0, chartdraw.Tick{Value: -2 * width})
	}
	if above {
		addTail(end+width, end+2*width, h.Above)
		chart.XAxis.Ticks = append(chart.XAxis.Ticks, chartdraw.Tick{Value: end + 2*width})
	}
	return chart
}

func newBars(colour drawing.Color) chartdraw.ContinuousSeries {
	return chartdraw.ContinuousSeries{Style: chartdraw.Style{StrokeColor: colour, StrokeWidth: 1, FillColor: colour.WithAlpha(110)}}
}

func addBar(bars *chartdraw.ContinuousSeries, left, right, height float64) {
	bars.XValues = append(bars.XValues, left, left, right, right)
	bars.YValues = append(bars.YValues, 0, height, height, 0)
}

// edgeTicks labels about five edges of the bins, or three if their labels are long.
func (h *Histogram) edgeTicks() (ticks []chartdraw.Tick) {
	const longLabel = 12
	labels := h.Labels()
	bins := len(h.Counts)
	step := int(tensor.CeilDiv(int64(bins), 4))
	if slices.ContainsFunc(labels, func(label string) bool { return len(label) > longLabel }) {
		step *= 2
	}
	for bin, label := range labels {
		if bin == 0 || bin == bins || bin%step == 0 && bins-bin > step/2 {
			ticks = append(ticks, chartdraw.Tick{Value: float64(bin), Label: label})
		}
	}
	return ticks
}

// percentTicks runs from 0 to at least highest, in round steps.
func percentTicks(highest float64) (ticks []chartdraw.Tick) {
	highest = max(highest, 1)
	var rise float64
	for _, rise = range []float64{0.2, 0.5, 1, 2, 5, 10, 20} {
		if highest <= 5*rise {
			break
		}
	}
	for i := range int(math.Ceil(highest/rise)) + 1 {
		share := float64(i) * rise
		ticks = append(ticks, chartdraw.Tick{Value: share, Label: fmt.Sprintf("%.3g%%", share)})
	}
	return ticks
}
