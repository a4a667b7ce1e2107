package analysis

import (
	"bytes"
	"encoding/json"
	"errors"
	"image/color"
	"image/png"
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/tensor"
)

// piped is a catalog of one raw tensor that arrives through a pipe.
func piped[T tensor.Number](t *testing.T, threads int, typ tensor.Type, shape tensor.Shape, values []T) *catalog.Catalog {
	j := job.Job{Input: job.Input{Format: "raw", Type: typ, Shape: shape, Reader: bytes.NewReader(tensor.AsBytes(values))}}
	j.Threads = threads
	if threads > 1 {
		j.Memory = job.LeastMemory
	}
	c := must.Get(catalog.Find(t.Context(), j))
	t.Cleanup(c.Close)
	return c
}

func statsOf(t *testing.T, c *catalog.Catalog) *Statistics {
	tensors, failures, err := Stats(t.Context(), c, 20)
	if err != nil || failures != nil {
		t.Fatal(err, failures)
	}
	return tensors[0]
}

func TestStatsKeepTheirDigitsFarFromZero(t *testing.T) {
	const count, offset = 1_000_000, 1e12
	values := make([]float64, count)
	for i, v := range rand.New(rand.NewPCG(1, 2)).Perm(count) {
		values[i] = offset + float64(v)
	}
	s := statsOf(t, piped(t, 1, tensor.Float64, tensor.Shape{1000, 1000}, values))
	mean, deviation := offset+(count-1)/2.0, math.Sqrt((count*count-1)/12.0)
	if math.Abs(float64(s.Mean)/mean-1) > 1e-14 || math.Abs(float64(s.Deviation)/deviation-1) > 1e-10 {
		t.Errorf("got %v and %v, want %v and %v", float64(s.Mean), float64(s.Deviation), mean, deviation)
	}
	for bin, got := range s.Histogram.Counts {
		if share := float64(got) / float64(s.Histogram.Total()); math.Abs(share-0.05) > 0.004 {
			t.Errorf("bin %d has a share of %v, want a twentieth", bin, share)
		}
	}
	again := statsOf(t, piped(t, 7, tensor.Float64, tensor.Shape{1000, 1000}, values))
	if got, want := must.Get(json.Marshal(again)), must.Get(json.Marshal(s)); !bytes.Equal(got, want) {
		t.Errorf("other threads and memory give\n%s\nwant\n%s", got, want)
	}
}

func TestStatsOfWideIntegersAreExact(t *testing.T) {
	s := statsOf(t, piped(t, 1, tensor.Int64, nil, []int64{math.MaxInt64 - 2, math.MinInt64 + 1, math.MaxInt64 - 1}))
	u := statsOf(t, piped(t, 1, tensor.Uint64, nil, []uint64{math.MaxUint64 - 1, math.MaxUint64 - 2}))
	want := "[-9223372036854775807,9223372036854775806,18446744073709551613,18446744073709551614]"
	if got := string(must.Get(json.Marshal([]Number{s.Min, s.Max, u.Min, u.Max}))); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTooManyResultsAreRefused(t *testing.T) {
	c := piped(t, 1, tensor.Uint8, nil, []uint8{1})
	if _, _, err := Stats(t.Context(), c, job.DefaultMemory/8); !errors.Is(err, ErrTooMany) {
		t.Errorf("got %v, want %v", err, ErrTooMany)
	}
}

func TestSampleFavoursNoChannel(t *testing.T) {
	values := make([]uint8, 4*SampleSize)
	for i := range values {
		values[i] = uint8(i % 4)
	}
	counts := statsOf(t, piped(t, 1, tensor.Uint8, tensor.Shape{SampleSize, 4}, values)).Histogram.Counts
	for _, count := range counts {
		if len(counts) != 4 || math.Abs(float64(count)/SampleSize-0.25) > 0.01 {
			t.Fatalf("got %v, want four equal bins", counts)
		}
	}
}

func TestNarrowTilesGiveTheSameSample(t *testing.T) {
	for _, test := range []struct{ shape, tile tensor.Shape }{
		{tensor.Shape{8 * SampleSize, 2}, tensor.Shape{100_000, 1}},
		{tensor.Shape{5001, 251}, tensor.Shape{5001, 2}},
		{tensor.Shape{2, 301, 70, 29}, tensor.Shape{1, 301, 32, 1}},
		{tensor.Shape{20, 101, 100, 3}, tensor.Shape{1, 101, 100, 1}},
	} {
		s := newSample(test.shape)
		clear(s.values)
		grid, strides := test.shape.Grid(test.tile), test.shape.Strides(1)
		for i := range grid.Count() {
			box := engine.Box{Start: grid.Unravel(i), Shape: test.tile.Clone()}
			for axis, extent := range test.tile {
				box.Start[axis] *= extent
				box.Shape[axis] = min(extent, test.shape[axis]-box.Start[axis])
			}
			positions := make([]int64, box.Shape.Count())
			for at := range positions {
				for axis, index := range box.Index(int64(at)) {
					positions[at] += index * strides[axis]
				}
			}
			if s.candidates(box) == nil {
				t.Fatalf("%v: every run of %v would be visited", test.shape, box)
			}
			takeSample(s, box, positions)
		}
		for stretch, got := range s.values {
			if want := pickIn(int64(stretch), s.stride, s.count); got != float64(want) {
				t.Fatalf("%v: stretch %d has element %v, want %d", test.shape, stretch, got, want)
			}
		}
		s.release()
	}
}

func TestWideComparisonIsExact(t *testing.T) {
	type element struct {
		typ   tensor.Type
		word  uint64
		value *big.Float
	}
	var elements []element
	for _, near := range []uint64{0, 1 << 53, 1 << 62, 1 << 63, 1<<63 + 1<<10} {
		for step := range uint64(5) {
			word := near + step - 2
			elements = append(elements,
				element{tensor.Uint64, word, new(big.Float).SetUint64(word)},
				element{tensor.Int64, word, new(big.Float).SetInt64(int64(word))},
				element{tensor.Float64, math.Float64bits(float64(word)), big.NewFloat(float64(word))})
		}
	}
	elements = append(elements, element{tensor.Float64, math.Float64bits(-1 + 0x1p-53), big.NewFloat(-1 + 0x1p-53)})
	for _, a := range elements {
		for _, b := range elements {
			got := compareWide(tensor.AsBytes([]uint64{a.word}), tensor.AsBytes([]uint64{b.word}), a.typ, b.typ, Tolerance{})
			want, _ := new(big.Float).SetPrec(200).Sub(a.value, b.value).Float64()
			if (got.Outside == 0) != (want == 0) || math.Abs(got.MaxError-math.Abs(want)) > 0x1p-51*math.Abs(want) {
				t.Fatalf("%v %v and %v %v: got %+v, want an error of %v", a.typ, a.value, b.typ, b.value, got, want)
			}
		}
	}
}

func TestRunsCoverABox(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		var shape tensor.Shape
		var box engine.Box
		for range random.IntN(5) {
			extent := 1 + random.Int64N(3)
			start := random.Int64N(extent)
			shape = append(shape, extent)
			box.Start = append(box.Start, start)
			box.Shape = append(box.Shape, 1+random.Int64N(extent-start))
		}
		seen := int64(0)
		eachRun(shape, box, func(position, at, length int64) {
			for i := range length {
				seen++
				if !shape.Unravel(position + i).Equal(box.Index(at + i)) {
					t.Fatalf("box %v of %v: element %d is not at %d", box, shape, at+i, position+i)
				}
			}
		})
		if seen != box.Shape.Count() {
			t.Fatalf("box %v of %v: saw %d elements", box, shape, seen)
		}
	}
}

func TestImagesAreDrawnAsStored(t *testing.T) {
	red, blue, grey := color.RGBA{255, 0, 0, 255}, color.RGBA{0, 0, 255, 255}, color.RGBA{128, 128, 128, 255}
	for _, test := range []struct {
		shape       tensor.Shape
		values      []float32
		left, right color.RGBA
	}{
		{tensor.Shape{1, 1, 2, 3}, []float32{1, 0, 0, 0, 0, 1}, red, blue},
		{tensor.Shape{1, 3, 1, 2}, []float32{0, 9, 0, 0, 9, 0}, blue, red},
		{tensor.Shape{1, 2, 1}, []float32{0.5, float32(math.NaN())}, grey, color.RGBA{255, 0, 255, 255}},
	} {
		file := must.Get(piped(t, 1, tensor.Float32, test.shape, test.values).Open(t.Context(), 0))
		picture := must.Get(png.Decode(bytes.NewReader(must.Get(Draw(t.Context(), file, "")).PNG)))
		file.Close()
		for x, want := range map[int]color.RGBA{0: test.left, picture.Bounds().Dx() - 1: test.right} {
			got := color.RGBAModel.Convert(picture.At(x, 0)).(color.RGBA)
			red, green, blue := float64(got.R)-float64(want.R), float64(got.G)-float64(want.G), float64(got.B)-float64(want.B)
			if math.Hypot(math.Hypot(red, green), blue) > 2 {
				t.Errorf("shape %v: pixel %d is %v, want %v", test.shape, x, got, want)
			}
		}
	}
}
