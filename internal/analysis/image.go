package analysis

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/lazy"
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
	g, err := planGrid(values, layout)
	if err != nil {
		return nil, &errs.Error{Tensor: t.Name, Invalid: true, Err: err}
	}
	drawn, caption, err := g.draw(ctx, file, t)
	if err != nil {
		return nil, inTensor(file, t, err)
	}
	var encoded bytes.Buffer
	err = png.Encode(&encoded, drawn)
	return &Picture{encoded.Bytes(), fmt.Sprintf("%q %v %s", t.Name, t.Shape(), caption)}, err
}

// draw reads the values of the grid, and draws them as a sheet or as a heat map.
func (g *grid) draw(ctx context.Context, file *catalog.Contents, t *lazy.Tensor) (_ image.Image, caption string, err error) {
	if g.layout != "hw" {
		data, err := file.Session.Load(ctx, engine.Convert(g.pixels, tensor.Float32))
		if err != nil {
			return nil, "", err
		}
		s := newSheet(g, tensor.As[float32](data))
		return s.draw(), s.caption(), nil
	}
	// The colour bar gives figures, which float32 would round or overflow.
	data, err := file.Session.Load(ctx, engine.Convert(g.pixels, tensor.Float64))
	if err != nil {
		return nil, "", err
	}
	m := &heatMap{grid: g, file: file.Name, name: t.Name, stored: t.Type(), shape: t.Shape(), values: tensor.As[float64](data)}
	m.chooseRange()
	drawn, err := m.draw()
	return drawn, m.caption(), err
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

// grid is the part of a tensor that is drawn: some images side by side, or one matrix.
type grid struct {
	layout                          Layout
	pixels                          engine.Array // as images, rows, columns and channels
	images, height, width, channels int
	all                             int64 // images in the tensor
	columns                         int
	rowStep, columnStep             int64
}

func planGrid(values engine.Array, layout Layout) (*grid, error) {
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
	g := &grid{layout: layout, all: extent("n"), channels: int(min(channels, 3))}
	across := sheetSide / min(max(height, width, leastCell), 2*leastCell)
	g.images = int(min(g.all, across*across))
	g.columns = int(math.Ceil(math.Sqrt(float64(g.images))))
	cell := int64(sheetSide / g.columns)
	g.rowStep, g.columnStep = tensor.CeilDiv(height, cell), tensor.CeilDiv(width, cell)
	if layout != "hw" {
		g.rowStep = max(g.rowStep, g.columnStep)
		g.columnStep = g.rowStep
	}
	g.height, g.width = int(tensor.CeilDiv(height, g.rowStep)), int(tensor.CeilDiv(width, g.columnStep))

	wanted := []tensor.Range{
		tensor.All(int64(g.images)),
		{Step: g.rowStep, Count: int64(g.height)},
		{Step: g.columnStep, Count: int64(g.width)},
		tensor.All(int64(g.channels)),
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
	g.pixels = engine.Transpose(engine.Pick(values, ranges), axes)
	return g, nil
}

// zoom is how many pixels wide and high a value is drawn.
func (g *grid) zoom() int {
	cell := min(sheetSide/g.columns, sheetSide/2)
	return max(1, cell/max(g.height, g.width))
}

// steps ends a caption with the rows and columns that are drawn, unless all are.
func (g *grid) steps() string {
	if g.rowStep == 1 && g.columnStep == 1 {
		return ""
	}
	return fmt.Sprintf(", 1 row in %d and 1 column in %d", g.rowStep, g.columnStep)
}

// magenta stands for NaN and the infinities.
var magenta = color.RGBA{R: 255, B: 255, A: 255}

// level maps the values from low to high to the brightnesses from 0 to 255.
func level(v, low, high float64) uint8 {
	if v <= low {
		return 0
	}
	return uint8(math.Round(math.MaxUint8 * min(shareOf(v, low, high), 1)))
}

// shareOf gives how far v is on the way from low to high.
func shareOf(v, low, high float64) float64 {
	if !isFinite(high - low) {
		return (v/2 - low/2) / (high/2 - low/2)
	}
	return (v - low) / (high - low)
}

func fill(canvas *image.RGBA, area image.Rectangle, shade color.RGBA) {
	for y := area.Min.Y; y < area.Max.Y; y++ {
		for x := area.Min.X; x < area.Max.X; x++ {
			canvas.SetRGBA(x, y, shade)
		}
	}
}
