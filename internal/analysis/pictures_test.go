package analysis

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/tensor"
)

// withOutliers is 1000 values from 0 to 9, but for the given first ones.
func withOutliers(first ...float64) []float64 {
	values := make([]float64, 1000)
	for i := range values {
		values[i] = float64(i / 100)
	}
	copy(values, first)
	return values
}

func TestHeatMapHasTheMatrixThenABarAndATitle(t *testing.T) {
	// The ends of the viridis colour map, as matplotlib has them.
	purple, yellow := color.RGBA{0x44, 0x01, 0x54, 255}, color.RGBA{0xfd, 0xe7, 0x25, 255}
	white := color.RGBA{255, 255, 255, 255}
	// float32 would overflow on the second pair, and could not tell the others apart.
	for _, pair := range [][]float64{{-3, 7}, {-1.7e308, 1.7e308}, {1, 1 + 1e-12}, {0, 5e-324}} {
		file := must.Get(piped(t, 1, tensor.Float64, tensor.Shape{1, 2}, pair).Open(t.Context(), 0))
		picture := must.Get(png.Decode(bytes.NewReader(must.Get(Draw(t.Context(), file, "")).PNG)))
		file.Close()
		for at, want := range map[image.Point]color.RGBA{
			{0, 0}: purple, {255, 255}: purple, {256, 0}: yellow, {511, 255}: yellow, {512, 0}: white, {0, 256}: white,
			{512 + margin, margin}: yellow, {512 + margin, 255 - margin}: purple,
		} {
			got := color.RGBAModel.Convert(picture.At(at.X, at.Y)).(color.RGBA)
			if math.Hypot(math.Hypot(float64(got.R)-float64(want.R), float64(got.G)-float64(want.G)), float64(got.B)-float64(want.B)) > 2 {
				t.Errorf("%v: pixel %v is %v, want %v", pair, at, got, want)
			}
		}
		ink := 0
		for i := range 200 * lineHeight {
			if red, _, _, _ := picture.At(i%200, 256+margin+i/200).RGBA(); red < 0x8000 {
				ink++
			}
		}
		if ink < 50 {
			t.Errorf("%v: the title has %d dark pixels", pair, ink)
		}
	}
}

func TestHeatMapSaysWhatItShows(t *testing.T) {
	nan := math.NaN()
	for _, test := range []struct {
		typ          tensor.Type
		values       []float64
		ticks, notes string
	}{
		{tensor.Float32, []float64{-1, 1}, "-1|-0.5|0|0.5|1", "float32 [1, 2]|the values drawn run from -1 to 1"},
		{tensor.Bool, []float64{0, 1}, "0|1", "from 0 to 1"},
		{tensor.Int64, []float64{1e15, 1e15 + 1}, "1000000000000000|1000000000000001", "from 1000000000000000 to 1000000000000001"},
		{tensor.Float64, []float64{1, 1.0000004}, "1|1.0000001|1.0000002|1.0000003|1.0000004", "from 1 to 1.0000004"},
		{tensor.Float32, []float64{2.5, 2.5}, "2.5", "from 2.5 to 2.5"},
		{tensor.Float32, []float64{nan, nan, math.Inf(-1)}, "not finite", "[1, 3]|in magenta: 2 NaN, 0 +inf, 1 -inf"},
		{tensor.Int32, withOutliers(-500, 900), "≤ -9|-2|5|11|≥ 18", "from -500 to 900"},
	} {
		shape := tensor.Shape{1, int64(len(test.values))}
		pixels := engine.FromBytes(test.typ, shape, make([]byte, len(test.values)*test.typ.Size()))
		m := &heatMap{grid: must.Get(planGrid(pixels, "hw")), stored: test.typ, shape: shape, values: test.values}
		m.chooseRange()
		var labels []string
		for _, tick := range m.ticks() {
			labels = append(labels, tick.Label)
		}
		if got := strings.Join(labels, "|"); got != test.ticks {
			t.Errorf("got the ticks %s, want %s", got, test.ticks)
		}
		if got := strings.Join(m.notes(), "|"); !strings.HasSuffix(got, test.notes) {
			t.Errorf("got the notes %s, want %s", got, test.notes)
		}
	}
}

func TestTitlesFitAndStayText(t *testing.T) {
	const width = 300
	p := newPen(chartdraw.PNG(1, 1), titleSize, drawing.ColorBlack)
	if got, want := p.title("a.npz", "é<&>\n\u202e权", width), `a.npz: é<&>\n\u202e\u6743`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	got := p.title("a.npz", strings.Repeat("W", 100_000)+".weight", width)
	if !strings.HasPrefix(got, ellipsis+"W") || !strings.HasSuffix(got, "W.weight") || p.width(got) > width || p.width(got+"WW") <= width {
		t.Errorf("got %s, which is %d pixels wide", got, p.width(got))
	}
}

func TestPlotCountsNaNAndTails(t *testing.T) {
	nan := math.NaN()
	unsampled := slices.Repeat(withOutliers(), 1000)
	unsampled[123_456] = 1e6
	for _, test := range []struct {
		values []float64
		want   []string
		tails  int
	}{
		{withOutliers(), []string{"count 1,000, with 0 NaN, 0 +inf, 0 -inf"}, 0},
		{withOutliers(nan, nan, math.Inf(1), -500, -600, 900), []string{"2 NaN, 1 +inf, 0 -inf", "tails: 2 (0.2%) below -9, 1 (0.1%) from 18 up"}, 2},
		{slices.Repeat(withOutliers(-500, -500, -500, -500, -500), 1000), []string{"tails: about 0.", "% below -9<"}, 1},
		{unsampled, []string{"tails: some (none in the sample) from 18 up"}, 1},
		{[]float64{nan, nan}, []string{"no value is finite", "count 2, with 2 NaN"}, 0},
	} {
		s := statsOf(t, piped(t, 1, tensor.Float64, tensor.Shape{int64(len(test.values))}, test.values))
		svg, _, err := Plot([]*Statistics{s}, "svg")
		if err != nil {
			t.Fatal(err)
		}
		for _, want := range test.want {
			if !bytes.Contains(svg, []byte(want)) {
				t.Errorf("the plot lacks %q; its tails are %q", want, s.describeTails())
			}
		}
		if s.Spread != nil && len(s.chart().Series) != 1+test.tails {
			t.Errorf("%q: got %d series, want the bins and %d tails", test.want, len(s.chart().Series), test.tails)
		}
	}
}
