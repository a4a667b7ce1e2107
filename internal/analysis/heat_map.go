package analysis

import (
	"fmt"
	"image"
	"image/color"
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"

	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Sizes in pixels.
const (
	margin         = 16
	barWidth       = 18
	leastBarHeight = 128
	tickLength     = 4
	leastPageWidth = 560
)

// heatMap is a matrix in colours, with a colour bar on its right and its title below.
// The matrix starts at the page's first pixel, so that a program finds a value without knowing the size of the text.
type heatMap struct {
	*grid
	file, name string
	stored     tensor.Type
	shape      tensor.Shape
	values     []float64
	summary    kernels.Summary
	low, high  float64 // the values at the ends of the colour bar
}

// chooseRange leaves out far outliers, which would take the contrast from the rest.
func (m *heatMap) chooseRange() {
	m.summary = kernels.Summarize64(m.values)
	m.low, m.high = bulk(m.values, m.summary.Min, m.summary.Max)
}

func (m *heatMap) colorOf(v float64) color.RGBA {
	if !isFinite(v) {
		return magenta
	}
	return viridis(level(v, m.low, m.high))
}

func viridis(level uint8) color.RGBA {
	heat := chartdraw.Viridis(float64(level), 0, math.MaxUint8)
	return color.RGBA{heat.R, heat.G, heat.B, math.MaxUint8}
}

func (m *heatMap) draw() (image.Image, error) {
	// A matrix has no aspect ratio to keep, so stretch a thin one until it is visible.
	zoom := image.Pt(max(m.zoom(), leastCell/m.width), max(m.zoom(), leastCell/m.height))
	matrix := image.Rect(0, 0, m.width*zoom.X, m.height*zoom.Y)
	bar := image.Rect(0, 0, barWidth, max(matrix.Dy()-2*margin, leastBarHeight)).Add(image.Pt(matrix.Dx()+margin, margin))
	top := max(matrix.Dy(), bar.Max.Y) + margin // of the title
	notes := m.notes()

	size := image.Pt(max(bar.Max.X+m.labelWidth()+margin, leastPageWidth), top+(1+len(notes))*lineHeight+margin)
	page := chartdraw.PNG(size.X, size.Y)
	chartdraw.Draw.Box(page, chartdraw.Box{Right: size.X, Bottom: size.Y}, chartdraw.Style{FillColor: drawing.ColorWhite})
	heading, small := newPen(page, titleSize, drawing.ColorBlack), newPen(page, noteSize, drawing.ColorBlack)
	heading.write(heading.title(m.file, m.name, size.X-2*margin), margin, top+titleSize)
	for i, note := range notes {
		small.write(note, margin, top+titleSize+(i+1)*lineHeight+2)
	}
	ticks := m.ticks()
	for _, tick := range ticks {
		small.write(tick.Label, bar.Max.X+2*tickLength, m.heightOf(tick.Value, bar)+noteSize/2)
	}

	var lettered chartdraw.ImageWriter
	if err := page.Save(&lettered); err != nil {
		return nil, err
	}
	text, err := lettered.Image()
	if err != nil {
		return nil, err
	}
	canvas := text.(*image.RGBA)
	for i, v := range m.values {
		corner := image.Pt(i%m.width*zoom.X, i/m.width*zoom.Y)
		fill(canvas, image.Rectangle{corner, corner.Add(zoom)}, m.colorOf(v))
	}
	m.drawBar(canvas, bar, ticks)
	return canvas, nil
}

// labelWidth is the room that the ticks and their labels take.
func (m *heatMap) labelWidth() (width int) {
	measuring := newPen(chartdraw.PNG(1, 1), noteSize, drawing.ColorBlack)
	for _, tick := range m.ticks() {
		width = max(width, measuring.width(tick.Label))
	}
	return 2*tickLength + width
}

func (m *heatMap) drawBar(canvas *image.RGBA, bar image.Rectangle, ticks []chartdraw.Tick) {
	for y := bar.Min.Y; y < bar.Max.Y; y++ {
		shade := viridis(level(float64(bar.Max.Y-1-y), 0, float64(bar.Dy()-1)))
		switch {
		case m.summary.Count == 0:
			shade = magenta
		case m.low == m.high:
			shade = m.colorOf(m.low)
		}
		fill(canvas, image.Rect(bar.Min.X, y, bar.Max.X, y+1), shade)
	}
	for _, tick := range ticks {
		y := m.heightOf(tick.Value, bar)
		fill(canvas, image.Rect(bar.Max.X, y, bar.Max.X+tickLength, y+1), color.RGBA{A: math.MaxUint8})
	}
}

// heightOf gives the row of the colour bar that stands for a value. A bar of one colour is labelled in its middle.
func (m *heatMap) heightOf(v float64, bar image.Rectangle) int {
	share := 0.5
	if m.low < m.high {
		share = shareOf(v, m.low, m.high)
	}
	return bar.Max.Y - 1 - int(math.Round(share*float64(bar.Dy()-1)))
}

// ticks gives up to five values to label, from low to high. An end that also stands for outliers says so.
func (m *heatMap) ticks() (ticks []chartdraw.Tick) {
	if m.summary.Count == 0 {
		return []chartdraw.Tick{{Label: "not finite"}}
	}
	if m.low == m.high {
		return []chartdraw.Tick{{Value: m.low, Label: m.label(m.low)}}
	}
	quarters := Histogram{Low: m.low, High: m.high, Counts: make([]int32, 4)}
	for i, label := range quarters.Labels() {
		v := quarters.Edge(i)
		if !m.pixels.Type().IsFloat() {
			v = math.Round(v)
			label = m.label(v)
		}
		if i == 0 || v != ticks[len(ticks)-1].Value {
			ticks = append(ticks, chartdraw.Tick{Value: v, Label: label})
		}
	}
	first, last := &ticks[0], &ticks[len(ticks)-1]
	if m.summary.Min < m.low {
		first.Label = "≤ " + first.Label
	}
	if m.summary.Max > m.high {
		last.Label = "≥ " + last.Label
	}
	return ticks
}

// label writes out an integer that float64 holds exactly, and gives six digits of any other value.
func (m *heatMap) label(v float64) string {
	if m.pixels.Type().IsFloat() || math.Abs(v) >= 1<<53 {
		return Float(v).String()
	}
	return strconv.FormatInt(int64(v), 10)
}

// notes gives the lines below the title. Their figures are those of the values drawn, since no others were read.
func (m *heatMap) notes() []string {
	what := fmt.Sprintf("%v %v", m.stored, m.shape)
	if m.pixels.Type() != m.stored {
		what += ", dequantized"
	}
	if len(m.shape) > 2 {
		what += ", the first matrix"
	}
	notes := []string{what + m.steps()}
	if m.summary.Count > 0 {
		least, greatest := m.label(m.summary.Min), m.label(m.summary.Max)
		if least == greatest && m.summary.Min < m.summary.Max {
			least, greatest = Number{Float: Float(m.summary.Min)}.Full(), Number{Float: Float(m.summary.Max)}.Full()
		}
		notes = append(notes, fmt.Sprintf("the values drawn run from %s to %s", least, greatest))
	}
	if s := m.summary; s.Count < int64(len(m.values)) {
		notes = append(notes, "in magenta: "+countNotFinite(s.NaN, s.PosInf, s.NegInf))
	}
	return notes
}

func countNotFinite(nan, positive, negative int64) string {
	return fmt.Sprintf("%s NaN, %s +inf, %s -inf", humanize.Comma(nan), humanize.Comma(positive), humanize.Comma(negative))
}

func (m *heatMap) caption() string {
	if m.summary.Count == 0 {
		return "as a heat map, with no finite value" + m.steps()
	}
	return fmt.Sprintf("as a heat map, from %v (purple) to %v (yellow)%s", Float(m.low), Float(m.high), m.steps())
}
