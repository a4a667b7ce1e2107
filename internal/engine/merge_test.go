package engine_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

var floatTypes = []tensor.Type{tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Float64}

// floats is a matrix in C order, whose values the type holds exactly.
type floats struct {
	typ    tensor.Type
	shape  tensor.Shape
	values []float64
}

func cast(from, to tensor.Type, src []byte) []byte {
	c, err := kernels.NewCast(from, to, kernels.CastOptions{})
	if err != nil {
		panic(err)
	}
	dst := make([]byte, len(src)/from.Size()*to.Size())
	c.Apply(dst, src)
	return dst
}

func (f floats) bytes() []byte { return cast(tensor.Float64, f.typ, tensor.AsBytes(f.values)) }

func (f floats) inMemory() engine.Array { return engine.FromBytes(f.typ, f.shape, f.bytes()) }

func (f floats) in(source io.ReaderAt) engine.Array {
	return engine.Stored(f.typ, f.shape, format.Data{Source: source}, false)
}

func (f floats) transposed() floats {
	turned := floats{f.typ, tensor.Shape{f.shape[1], f.shape[0]}, nil}
	for column := range f.shape[1] {
		for row := range f.shape[0] {
			turned.values = append(turned.values, f.values[row*f.shape[1]+column])
		}
	}
	return turned
}

func (r chance) floats(typ tensor.Type, rows, columns int64) floats {
	f := floats{typ, tensor.Shape{rows, columns}, make([]float64, rows*columns)}
	for i := range f.values {
		f.values[i] = r.NormFloat64()
	}
	f.values = tensor.As[float64](cast(typ, tensor.Float64, f.bytes()))
	return f
}

func flipped(a engine.Array) engine.Array { return engine.Transpose(a, []int{1, 0}) }

// floatInput gives a matrix through one of several kinds of graph and store.
func (r chance) floatInput(t *testing.T, f floats, scratch store.ScratchSpace) engine.Array {
	switch r.IntN(8) {
	case 0, 1:
		return flipped(r.floatInput(t, f.transposed(), scratch))
	case 2:
		backwards := floats{f.typ, f.shape, slices.Clone(f.values)}
		slices.Reverse(backwards.values)
		return engine.Pick(r.floatInput(t, backwards, scratch), []tensor.Range{
			{Start: f.shape[0] - 1, Step: -1, Count: f.shape[0]}, {Start: f.shape[1] - 1, Step: -1, Count: f.shape[1]},
		})
	case 3:
		return engine.Reshape(r.floatInput(t, floats{f.typ, tensor.Shape{f.shape[1], f.shape[0]}, f.values}, scratch), f.shape)
	}
	return r.storedAs(t, f.typ, f.shape, f.bytes(), scratch)
}

// laterStages applies random stages to a matrix.
func (r chance) laterStages(t *testing.T, a engine.Array) engine.Array {
	rows, columns := a.Shape()[0], a.Shape()[1]
	if rows*columns > 0 {
		switch r.IntN(6) {
		case 0:
			block := oneOf(r, tensor.Shape{1, columns}, tensor.Shape{rows, columns}, tensor.Shape{min(16, rows), min(16, columns)})
			a = quantized(t, a, block)
		case 1:
			a = engine.Take(a, engine.Shuffled(1, rows), 0)
		case 2:
			a = engine.Concat([]engine.Array{a, a}, r.IntN(2))
		}
	}
	a, _ = r.rearrange(a, naive{a.Shape(), make([]uint16, a.Shape().Count())})
	return a
}

// checkFloats applies the same random stages to an array and to the wanted values, and compares the results.
func (r chance) checkFloats(t *testing.T, a engine.Array, want floats, scratch store.ScratchSpace) {
	t.Helper()
	e := engine.New(engine.Limits{
		Threads: oneOf(r, 1, 2, 5), Arena: oneOf[int64](r, 200<<10, 300<<10),
		Slabs: oneOf[int64](r, 0, 16<<10, 100<<10, mib), Cache: oneOf[int64](r, 1, 1<<40),
	})
	defer e.Close()
	session := e.NewSession(scratch)
	seed := r.Uint64()
	a = newChance(seed).laterStages(t, a)
	wanted := newChance(seed).laterStages(t, want.inMemory())
	wantBytes, err := session.Load(t.Context(), wanted)
	must.OK(t, err)

	out := &store.Buffer{}
	to := oneOf(r, engine.Destination{At: out}, engine.Destination{InOrder: out})
	to.Last = true
	must.OK(t, session.Write(t.Context(), a, to))
	must.OK(t, session.Close())
	if a.Type() != wanted.Type() || !bytes.Equal(out.Data, wantBytes) {
		t.Errorf("a %v view %v of %v differs from the naive one", a.Type(), a.Shape(), want.shape)
	}
}

// naiveLowRank leaves its results unrounded. norms may be nil.
func naiveLowRank(w, left, right floats, scale float64, norms []float64) floats {
	rank, columns := left.shape[1], w.shape[1]
	sum := floats{w.typ, w.shape, slices.Clone(w.values)}
	for i := range w.shape[0] {
		row := sum.values[i*columns:][:columns]
		for j := range columns {
			product := 0.0
			for k := range rank {
				product = math.FMA(left.values[i*rank+k], right.values[k*columns+j], product)
			}
			row[j] += float64(scale * product)
		}
		if norms == nil {
			continue
		}
		squares := 0.0
		for chunk := range slices.Chunk(row, 256) {
			squares += kernels.SumSquares64(chunk)
		}
		for j := range row {
			row[j] *= norms[i] / math.Sqrt(squares)
		}
	}
	return sum
}

func (r chance) matrixShape() (rows, columns int64) {
	shape := oneOf(r, [2]int64{130, 141}, [2]int64{3000, 1}, [2]int64{700, 5}, [2]int64{3, 9000}, [2]int64{37, 600},
		[2]int64{1, 1}, [2]int64{0, 7}, [2]int64{7, 0}, [2]int64{1 + r.Int64N(200), 1 + r.Int64N(200)})
	return shape[0], shape[1]
}

func faultAt(index tensor.Shape, value string) error { return fmt.Errorf("%s at %v", value, index) }

func TestRandomLowRankUpdatesEqualTheNaiveVersion(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := newChance(seed)
			scratch := store.NewScratchSpace(t.TempDir(), 64*mib)
			rows, columns := r.matrixShape()
			want := r.floats(oneOf(r, floatTypes...), rows, columns)
			a := r.floatInput(t, want, scratch)
			for range oneOf(r, 1, 1, 2) {
				rank := oneOf[int64](r, 0, 1, 3, 7, 16)
				left, right := r.floats(oneOf(r, floatTypes...), rows, rank), r.floats(oneOf(r, floatTypes...), rank, columns)
				update := engine.LowRank{Left: r.floatInput(t, left, scratch), Right: r.floatInput(t, right, scratch),
					Scale: r.NormFloat64(), Fault: faultAt}
				var norms floats
				if r.IntN(2) == 0 {
					norms = r.floats(oneOf(r, floatTypes...), rows, 1)
					update.Norms = engine.Reshape(r.floatInput(t, norms, scratch), tensor.Shape{rows})
				}
				a = engine.AddLowRank(a, update)
				want = naiveLowRank(want, left, right, update.Scale, norms.values)
				want.values = tensor.As[float64](cast(want.typ, tensor.Float64, want.bytes()))
			}
			r.checkFloats(t, a, want, scratch)
		})
	}
}

func TestRandomMeansEqualTheNaiveVersion(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := newChance(seed)
			scratch := store.NewScratchSpace(t.TempDir(), 64*mib)
			rows, columns := r.matrixShape()
			want := floats{oneOf(r, floatTypes...), tensor.Shape{rows, columns}, make([]float64, rows*columns)}
			weighted := r.IntN(2) == 0
			var arrays []engine.Array
			var weights []float64
			for range oneOf(r, 1, 2, 3, 4, 5, 9) {
				input, weight := r.floats(want.typ, rows, columns), 1.0
				if weighted {
					weight = 3*r.Float64() - 0.5
				}
				arrays, weights = append(arrays, r.floatInput(t, input, scratch)), append(weights, weight)
				for i, v := range input.values {
					want.values[i] += float64(v * weight)
				}
			}
			for i := range want.values {
				want.values[i] /= kernels.SumWeights(weights)
			}
			if !weighted {
				weights = nil
			}
			r.checkFloats(t, engine.Mean(arrays, weights, faultAt), want, scratch)
		})
	}
}

func TestAMeanOfScalars(t *testing.T) {
	scalar := func(v float64) engine.Array { return floats{tensor.BFloat16, tensor.Shape{}, []float64{v}}.inMemory() }
	a := engine.Mean([]engine.Array{scalar(1), scalar(5)}, []float64{3, 1}, faultAt)
	got, err := newEngine(t, 0).NewSession(nil).Load(t.Context(), engine.Convert(a, tensor.Float64))
	if err != nil || !slices.Equal(tensor.As[float64](got), []float64{2}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestOverflowsOfMergesHaveTheirIndexAndValue(t *testing.T) {
	filled := func(rows, columns int64, v float64) floats {
		return floats{tensor.Float16, tensor.Shape{rows, columns}, slices.Repeat([]float64{v}, int(rows*columns))}
	}
	w := filled(300, 500, 1)
	w.values[200*500+301] = 60000
	zeroRow := filled(300, 500, 1)
	clear(zeroRow.values[7*500:][:500])
	update := engine.LowRank{Left: filled(300, 2, 1).inMemory(), Right: filled(2, 500, 1).inMemory(), Scale: 5000, Fault: faultAt}
	dora := update
	dora.Scale = 0
	dora.Norms = engine.Reshape(filled(300, 1, 1).inMemory(), tensor.Shape{300})
	for _, stored := range []func(floats) engine.Array{
		floats.inMemory, func(f floats) engine.Array { return flipped(f.transposed().inMemory()) },
	} {
		for want, a := range map[string]engine.Array{
			"70000 at [200, 301]":  engine.AddLowRank(stored(w), update),
			"nan at [7, 0]":        engine.AddLowRank(stored(zeroRow), dora),
			"119999 at [200, 301]": engine.Mean([]engine.Array{stored(w), stored(zeroRow)}, []float64{2, -1}, faultAt),
		} {
			if _, err := newEngine(t, 0).NewSession(nil).Load(t.Context(), a); err == nil || err.Error() != want {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
}

// unreadUpdate is a bfloat16 matrix with an update, for forecasts.
func unreadUpdate(rows, columns, rank int64, dora bool, view func(engine.Array) engine.Array) engine.Array {
	w := view(engine.Stored(tensor.BFloat16, tensor.Shape{rows, columns}, format.Data{}, false))
	update := engine.LowRank{Left: unread(w.Shape()[0], rank), Right: unread(rank, w.Shape()[1])}
	if dora {
		update.Norms = engine.Reshape(unread(w.Shape()[0], 1), w.Shape()[:1])
	}
	return view(engine.AddLowRank(w, update))
}

func asItIs(a engine.Array) engine.Array { return a }

func TestMergesReadTheirInputOnce(t *testing.T) {
	const rows, columns, size = 4096, 14336, 2 * 4096 * 14336
	merged := func() engine.Array { return unreadUpdate(rows, columns, 16, false, asItIs) }
	for name, a := range map[string]engine.Array{
		"an update":           merged(),
		"a transposed update": unreadUpdate(rows, columns, 16, false, flipped),
		"scales for rows":     quantized(t, merged(), tensor.Shape{1, columns}),
		"scales for groups":   quantized(t, merged(), tensor.Shape{1, 128}),
		"scales for blocks":   quantized(t, merged(), tensor.Shape{128, 128}),
		"norms of rows":       unreadUpdate(rows, columns, 16, true, asItIs),
		"norms and scales":    quantized(t, unreadUpdate(rows, columns, 16, true, asItIs), tensor.Shape{1, columns}),
	} {
		if got := forecastOf(t, newEngine(t, 1<<40), a); got.Passes != 1 || got.Read < size || got.Read > size+size/16 {
			t.Errorf("%s takes %+v, want one read of %d bytes", name, got, size)
		}
	}
}

func forecastOf(t *testing.T, e *engine.Engine, a engine.Array) engine.Forecast {
	t.Helper()
	session := e.NewForecast()
	must.OK(t, session.Write(t.Context(), a, engine.Destination{At: &store.Buffer{}}))
	return session.Forecast()
}

func TestNormsAcrossTheFileAreMeasuredWithoutCopyingIt(t *testing.T) {
	a := unreadUpdate(128256, 8192, 16, true, flipped)
	if got := forecastOf(t, newEngine(t, 1<<40), a); got.Scratch == 0 || got.Scratch > engine.Bytes(a)/32 {
		t.Errorf("it takes %+v", got)
	}
}

func TestLargeRanksAndManyInputsFitTheLeastMemory(t *testing.T) {
	e := engine.New(engine.Limits{Threads: 5, Arena: 2 * mib, Slabs: 8 * mib, Cache: 1 << 40})
	defer e.Close()
	var inputs []engine.Array
	for range 300 {
		inputs = append(inputs, unread(1024, 4096))
	}
	arrays := []engine.Array{engine.Mean(inputs, nil, nil)}
	for _, dora := range []bool{false, true} {
		arrays = append(arrays, unreadUpdate(8192, 28672, 512, dora, asItIs), unreadUpdate(128256, 8192, 512, dora, flipped),
			quantized(t, unreadUpdate(8192, 28672, 512, dora, asItIs), tensor.Shape{1, 28672}))
	}
	for i, a := range arrays {
		if got := forecastOf(t, e, a); got.Scratch > engine.Bytes(a) {
			t.Errorf("array %d of %d bytes takes %+v", i, engine.Bytes(a), got)
		}
	}
}

func TestTensorsInFlightShareTheSlabsAndReadColdFilesOnce(t *testing.T) {
	r := newChance(1)
	w, left, right := r.floats(tensor.BFloat16, 2000, 2100), r.floats(tensor.Float32, 2000, 2), r.floats(tensor.Float32, 2, 2100)
	weights, want := w.bytes(), naiveLowRank(w, left, right, 2, nil).bytes()
	for _, slabs := range []int64{6 * mib, 60 * mib} {
		session := diskSession(t, engine.Limits{Slabs: slabs}, &watchedScratch{})
		var tensors errgroup.Group
		for range 6 {
			tensors.Go(func() error {
				file, adapter, out := coldFile(weights), coldFile(right.bytes()), &directOutput{}
				a := engine.AddLowRank(w.in(file), engine.LowRank{Left: left.inMemory(), Right: right.in(adapter), Scale: 2})
				err := session.Write(t.Context(), a, engine.Destination{At: out, Last: true})
				if !bytes.Equal(out.Data, want) {
					t.Error("the elements differ")
				}
				if cached, factor := file.buffered.total(), adapter.buffered.total(); cached != 0 || factor != len(right.bytes()) {
					t.Errorf("%d bytes of the matrix and %d of the factor are read through the page cache", cached, factor)
				}
				return err
			})
		}
		must.OK(t, tensors.Wait())
	}
}
