package analysis

import (
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"math"

	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// sheet is a grid of images, like a contact sheet.
type sheet struct {
	*grid
	values    []float32
	low, high float64
}

// newSheet takes one range for all images and channels, so that they can be compared.
func newSheet(g *grid, values []float32) *sheet {
	s := &sheet{grid: g, values: values}
	summary := kernels.Summarize(values)
	switch {
	case summary.Count == 0 || summary.Min >= 0 && summary.Max <= 1:
		s.low, s.high = 0, 1
	case g.pixels.Type() == tensor.Uint8:
		s.low, s.high = 0, math.MaxUint8
	default:
		s.low, s.high = bulk(values, summary.Min, summary.Max)
	}
	return s
}

func (s *sheet) colorOf(pixel []float32) color.RGBA {
	var levels [3]uint8
	for i := range levels {
		v := float64(pixel[i%len(pixel)])
		if !isFinite(v) {
			return magenta
		}
		levels[i] = level(v, s.low, s.high)
	}
	return color.RGBA{levels[0], levels[1], levels[2], 255}
}

func (s *sheet) draw() image.Image {
	zoom := s.zoom()
	stepX, stepY := s.width*zoom+gap, s.height*zoom+gap
	canvas := image.NewRGBA(image.Rect(0, 0, s.columns*stepX-gap, (s.images+s.columns-1)/s.columns*stepY-gap))
	draw.Draw(canvas, canvas.Rect, image.White, image.Point{}, draw.Src)
	for i := range len(s.values) / s.channels {
		n, row, column := i/(s.height*s.width), i/s.width%s.height, i%s.width
		x, y := n%s.columns*stepX+column*zoom, n/s.columns*stepY+row*zoom
		fill(canvas, image.Rect(x, y, x+zoom, y+zoom), s.colorOf(s.values[i*s.channels:][:s.channels]))
	}
	return canvas
}

func (s *sheet) caption() string {
	return fmt.Sprintf("as %s, %d of %d images, from %v (black) to %v%s", s.layout, s.images, s.all, Float(s.low), Float(s.high), s.steps())
}
