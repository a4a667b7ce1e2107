package analysis

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"math"
	"slices"
	"strings"

	"github.com/go-analyze/charts/chartdraw"

	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Layout names the last axes of a tensor: n counts images, h rows, w columns and c channels.
// If the tensor has more axes, index 0 of each leading one is drawn.
type Layout string

// Layouts lists the layouts. The first is a matrix, which is drawn as a heat map.
func Layouts() []string { return []string{"hw", "nhw", "hwc", "chw", "nhwc", "nchw"} }

// Picture is a drawing of a tensor.
type Picture struct {
	PNG     []byte
	Caption string // says what was drawn, and how
}

const (
	sheetSide = 1024 // in pixels, without the gaps
	leastCell = 128  // images shrink no further to make room for more
	gap       = 4
)

// Draw shows the first tensor of a file that has two axes or more: a sheet of its first images,
// with the channels as red, green and blue in the order stored, or a heat map of a matrix.
// An empty layout is guessed from the shape.
func Draw(ctx context.Context, file *catalog.Contents, layout Layout) (*Picture, error) {
	first := slices.IndexFunc(file.Tensors, func(t *lazy.Tensor) bool {
		return len(t.Shape()) >= max(2, len(layout)) && t.Shape().Count() > 0
	})
	if first < 0 {
		err := fmt.Errorf("an image needs a tensor that has %d axes or more and is not empty", max(2, len(layout)))
		return nil, &errs.Error{Invalid: true, Err: err}
	}
	t := file.Tensors[first]
	values, err := t.Values()
	if err != nil {
		return nil, inTensor(file, t, err)
	}
	if layout == "" {
		layout = guessLayout(t.Shape())
	}
	s, err := planSheet(values, layout)
	if err != nil {
		return nil, &errs.Error{Tensor: t.Name, Invalid: true, Err: err}
	}
	data, err := file.Session.Load(ctx, s.pixels)
	if err != nil {
		return nil, inTensor(file, t, err)
	}
	s.values = tensor.As[float32](data)
	s.chooseRange(values.Type())
	var encoded bytes.Buffer
	err = png.Encode(&encoded, s.draw())
	return &Picture{encoded.Bytes(), fmt.Sprintf("%q %v %s", t.Name, t.Shape(), s.caption())}, err
}

func guessLayout(shape tensor.Shape) Layout {
	rank := len(shape)
	if rank == 2 {
		return "hw"
	}
	first, last := shape[rank-3], shape[rank-1]
	var layout Layout
	switch {
	case last == 3 || last == 1:
		layout = "hwc"
	case first == 3 || first == 1:
		layout = "chw"
	case last == 4:
		layout = "hwc"
	default:
		return "nhw"
	}
	if rank > 3 {
		return "n" + layout
	}
	return layout
}

// sheet is a grid of images, like a contact sheet.
type sheet struct {
	layout                          Layout
	pixels                          engine.Array // float32, as images, rows, columns and channels
	images, height, width, channels int
	all                             int64 // images in the tensor
	columns                         int
	rowStep, columnStep             int64
	values                          []float32
	low, high                       float64
}

func planSheet(values engine.Array, layout Layout) (*sheet, error) {
	if !slices.Contains(Layouts(), string(layout)) {
		return nil, errors.New("the layouts are " + strings.Join(Layouts(), ", "))
	}
	shape := values.Shape()
	before := len(shape) - len(layout)
	extent := func(letter string) int64 {
		if at := strings.Index(string(layout), letter); at >= 0 {
			return shape[before+at]
		}
		return 1
	}
	height, width, channels := extent("h"), extent("w"), extent("c")
	if channels > 4 || channels == 2 {
		return nil, fmt.Errorf("as %s, shape %v has %d channels, and an image has 1, 3 or 4; try another layout",
			layout, shape, channels)
	}
	s := &sheet{layout: layout, all: extent("n"), channels: int(min(channels, 3))}
	across := sheetSide / min(max(height, width, leastCell), 2*leastCell)
	s.images = int(min(s.all, across*across))
	s.columns = int(math.Ceil(math.Sqrt(float64(s.images))))
	cell := int64(sheetSide / s.columns)
	s.rowStep, s.columnStep = tensor.CeilDiv(height, cell), tensor.CeilDiv(width, cell)
	if layout != "hw" {
		s.rowStep = max(s.rowStep, s.columnStep)
		s.columnStep = s.rowStep
	}
	s.height, s.width = int(tensor.CeilDiv(height, s.rowStep)), int(tensor.CeilDiv(width, s.columnStep))

	wanted := []tensor.Range{
		tensor.All(int64(s.images)),
		{Step: s.rowStep, Count: int64(s.height)},
		{Step: s.columnStep, Count: int64(s.width)},
		tensor.All(int64(s.channels)),
	}
	ranges := make([]tensor.Range, len(shape))
	axes := make([]int, before, len(shape))
	for axis := range before {
		ranges[axis] = tensor.All(1)
		axes[axis] = axis
	}
	for i, letter := range "nhwc" {
		if at := strings.IndexRune(string(layout), letter); at >= 0 {
			ranges[before+at] = wanted[i]
			axes = append(axes, before+at)
		}
	}
	s.pixels = engine.Convert(engine.Transpose(engine.Pick(values, ranges), axes), tensor.Float32)
	return s, nil
}

// chooseRange takes one range for all images and channels, so that they can be compared.
func (s *sheet) chooseRange(t tensor.Type) {
	summary := kernels.Summarize(s.values)
	switch {
	case summary.Count == 0:
		s.low, s.high = 0, 1
	case s.layout != "hw" && summary.Min >= 0 && summary.Max <= 1:
		s.low, s.high = 0, 1
	case s.layout != "hw" && t == tensor.Uint8:
		s.low, s.high = 0, math.MaxUint8
	default:
		s.low, s.high = bulk(s.values, summary.Min, summary.Max)
	}
}

func (s *sheet) colorOf(pixel []float32) color.RGBA {
	var levels [3]uint8
	for i := range levels {
		v := float64(pixel[i%len(pixel)])
		if !isFinite(v) {
			return color.RGBA{R: 255, B: 255, A: 255}
		}
		if v > s.low {
			levels[i] = uint8(math.Round(255 * min((v-s.low)/(s.high-s.low), 1)))
		}
	}
	if s.layout == "hw" {
		heat := chartdraw.Viridis(float64(levels[0]), 0, 255)
		levels = [3]uint8{heat.R, heat.G, heat.B}
	}
	return color.RGBA{levels[0], levels[1], levels[2], 255}
}

func (s *sheet) draw() image.Image {
	cell := min(sheetSide/s.columns, sheetSide/2)
	zoomX := max(1, cell/max(s.height, s.width))
	zoomY := zoomX
	if s.layout == "hw" {
		// A matrix has no aspect ratio to keep, so stretch a thin one until it is visible.
		zoomX, zoomY = max(zoomX, leastCell/s.width), max(zoomY, leastCell/s.height)
	}
	stepX, stepY := s.width*zoomX+gap, s.height*zoomY+gap
	canvas := image.NewRGBA(image.Rect(0, 0, s.columns*stepX-gap, (s.images+s.columns-1)/s.columns*stepY-gap))
	draw.Draw(canvas, canvas.Rect, image.White, image.Point{}, draw.Src)
	for i := range len(s.values) / s.channels {
		n, row, column := i/(s.height*s.width), i/s.width%s.height, i%s.width
		shade := s.colorOf(s.values[i*s.channels:][:s.channels])
		for dot := range zoomX * zoomY {
			canvas.SetRGBA(n%s.columns*stepX+column*zoomX+dot%zoomX, n/s.columns*stepY+row*zoomY+dot/zoomX, shade)
		}
	}
	return canvas
}

func (s *sheet) caption() string {
	text := fmt.Sprintf("as %s, %d of %d images, from %v (black) to %v", s.layout, s.images, s.all, Float(s.low), Float(s.high))
	if s.layout == "hw" {
		text = fmt.Sprintf("as a heat map, from %v (purple) to %v (yellow)", Float(s.low), Float(s.high))
	}
	if s.rowStep > 1 || s.columnStep > 1 {
		text += fmt.Sprintf(", 1 row in %d and 1 column in %d", s.rowStep, s.columnStep)
	}
	return text
}
