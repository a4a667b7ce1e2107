package stages_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

func newTensor[T tensor.Number](typ tensor.Type, shape tensor.Shape, values ...T) *lazy.Tensor {
	return &lazy.Tensor{Data: engine.FromBytes(typ, shape, tensor.AsBytes(values))}
}

func counting(shape ...int64) *lazy.Tensor {
	values := make([]float32, tensor.Shape(shape).Count())
	for i := range values {
		values[i] = float32(i)
	}
	return newTensor(tensor.Float32, shape, values...)
}

func apply(t *lazy.Tensor, list ...stages.Stage) error {
	for _, stage := range list {
		if err := run(stage, &lazy.File{Tensors: []*lazy.Tensor{t}}); err != nil {
			return err
		}
	}
	return nil
}

func load(t *testing.T, a engine.Array) ([]byte, error) {
	t.Helper()
	e := engine.New(engine.Limits{Threads: 3, Arena: 256 << 10, Slabs: 64 << 10})
	defer e.Close()
	return e.NewSession(store.NewScratchSpace(t.TempDir(), 64<<20)).Load(t.Context(), a)
}

func result[T tensor.Number](t *testing.T, x *lazy.Tensor, list ...stages.Stage) []T {
	t.Helper()
	err := apply(x, list...)
	var data []byte
	if err == nil {
		data, err = load(t, x.Data)
	}
	if err != nil {
		t.Fatal(err)
	}
	return tensor.As[T](data)
}

// The expected values are NumPy's for np.arange(12).reshape(3, 4).
func TestSliceIndexesAsNumPyDoes(t *testing.T) {
	for index, want := range map[string]struct {
		shape  tensor.Shape
		values []float32
	}{
		"[1]":                            {tensor.Shape{4}, []float32{4, 5, 6, 7}},
		"-1, -1":                         {tensor.Shape{}, []float32{11}},
		"[..., 1]":                       {tensor.Shape{3}, []float32{1, 5, 9}},
		"[::-2, None, 3:0:-2]":           {tensor.Shape{2, 1, 2}, []float32{11, 9, 3, 1}},
		"[-100:1, 2:1_000]":              {tensor.Shape{1, 2}, []float32{2, 3}},
		"[2:1]":                          {tensor.Shape{0, 4}, nil},
		"[0, ::99999999999999999999,]":   {tensor.Shape{1}, []float32{0}},
		"[0, :-99999999999999999999:-1]": {tensor.Shape{4}, []float32{3, 2, 1, 0}},
	} {
		x := counting(3, 4)
		if got := result[float32](t, x, &stages.Slice{Index: index}); !x.Shape().Equal(want.shape) ||
			!slices.Equal(got, want.values) {
			t.Errorf("%s gives %v %v, want %v", index, x.Shape(), got, want)
		}
	}
}

func TestWrongOptionsAreRefusedInThePlan(t *testing.T) {
	grouped := &stages.Quantize{To: tensor.Int8, Blocking: stages.Blocking{Group: new(int64(4))}}
	for want, list := range map[string][]stages.Stage{
		"out of range for axis 0": {&stages.Slice{Index: "3"}},
		"has 3 axes":              {&stages.Slice{Index: "0,0,0"}},
		"step cannot be zero":     {&stages.Slice{Index: "::0"}},
		"not a whole number":      {&stages.Slice{Index: "[[0, 1]]"}},
		"do not make shape":       {&stages.Reshape{Shape: []int64{4, -1}}},
		"given twice":             {&stages.Transpose{Axes: []int{1, -1}}},
		"positive and finite":     {&stages.Quantize{To: tensor.Int8, Scale: stages.Values(1e-60)}},
		"from -8 to 7":            {&stages.Quantize{To: tensor.Int4, Scale: stages.Values(1), ZeroPoint: stages.Values(8)}},
		"needs [3, 1]": {&stages.Quantize{To: tensor.Int8, Scale: stages.Values(1, 2),
			Blocking: stages.Blocking{Axis: new(0)}}},
		"no longer line up":       {grouped, &stages.Reverse{}},
		"[1, 4] would no longer":  {grouped, &stages.Reshape{Shape: []int64{-1}}},
		"finite and not zero":     {&stages.Normalize{Std: stages.Values(0)}},
		"cast to a float first":   {&stages.Cast{To: tensor.Uint8}, &stages.Clip{Min: "0.5"}},
		"min 300 does not fit":    {&stages.Cast{To: tensor.Uint8}, &stages.Clip{Min: "300"}},
		"is not quantized":        {&stages.Dequantize{}},
		"uses $2, and from has 1": {&stages.Rename{From: "(a)", To: new("$2")}},
	} {
		if err := apply(counting(3, 6), list...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestClipKeepsWideIntegersExact(t *testing.T) {
	const limit = 1<<62 + 1
	x := newTensor[int64](tensor.Int64, tensor.Shape{3}, math.MinInt64, limit-1, math.MaxInt64)
	got := result[int64](t, x, &stages.Clip{Min: "-inf", Max: "4611686018427387905"})
	if want := []int64{math.MinInt64, limit - 1, limit}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBitKeepsTheSignOfTinyValues(t *testing.T) {
	x := newTensor(tensor.Float64, tensor.Shape{9}, 1e-300, -1e-300, 0, 1, 0, 0, 0, 1e300, 2)
	if got := result[uint8](t, x, &stages.Quantize{To: tensor.Bit}); !slices.Equal(got, []uint8{0b10010001, 0b10000000}) {
		t.Errorf("got %08b", got)
	}
}

func TestOverflowNamesTheIndexThatTheStageSaw(t *testing.T) {
	values := make([]float32, 500*300)
	values[7*300+20] = 70000
	x := newTensor(tensor.Float32, tensor.Shape{500, 300}, values...)
	if err := apply(x, &stages.Reverse{Axes: []int{0}}, &stages.Transpose{}, &stages.Cast{To: tensor.Float16},
		&stages.Reverse{}); err != nil {
		t.Fatal(err)
	}
	_, err := load(t, x.Data)
	if overflow, ok := errors.AsType[*stages.OverflowError](err); !ok || !overflow.Index.Equal(tensor.Shape{20, 492}) ||
		overflow.Value != "70000" {
		t.Errorf("got %v", err)
	}
}

func TestRowsLongerThanATileHaveTheBitsOfWholeOnes(t *testing.T) {
	const row = 200_003
	random := rand.New(rand.NewPCG(1, 2))
	values := make([]float32, 3*row)
	for i := range 2 * row {
		values[i] = float32(random.NormFloat64())
	}
	want := make([]float32, len(values))
	kernels.UnitRows(want, values, row)
	if !slices.Equal(result[float32](t, newTensor(tensor.Float32, tensor.Shape{3, row}, values...),
		&stages.Normalize{Norm: stages.L2}), want) {
		t.Error("the rows differ")
	}
}

func TestJoinedCodesKeepTheirValues(t *testing.T) {
	for seed := range uint64(200) {
		r := chance{rand.New(rand.NewPCG(seed, 2))}
		stacking, rows := r.IntN(4) == 0, 1+r.Int64N(9)
		blocking := oneOf(r, stages.Blocking{}, stages.Blocking{Axis: new(0)}, stages.Blocking{Axis: new(1)},
			stages.Blocking{Block: []int64{4, 2}})
		var parts []*lazy.Tensor
		var want []float32
		for range 1 + r.IntN(4) {
			if !stacking {
				rows = r.Int64N(13)
			}
			part := counting(rows, 5)
			if err := apply(part, &stages.Normalize{Mean: stages.Values(r.Float64() * 9)},
				&stages.Quantize{To: tensor.Uint4, Blocking: blocking}); err != nil {
				t.Fatal(err)
			}
			want = append(want, result[float32](t, new(*part), &stages.Dequantize{})...)
			// The part's scales belong to the session that has just measured them, so it is made again from its bytes.
			parts = append(parts, frozen(t, part))
		}
		joined, err := lazy.Join(parts, stacking)
		if err != nil {
			t.Fatal(err)
		}
		if got := result[float32](t, joined, &stages.Dequantize{}); !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}

func frozen(t *testing.T, x *lazy.Tensor) *lazy.Tensor {
	freeze := func(a engine.Array) engine.Array {
		data, err := load(t, a)
		if err != nil {
			t.Fatal(err)
		}
		return engine.FromBytes(a.Type(), a.Shape(), data)
	}
	return &lazy.Tensor{Data: freeze(x.Data), Quant: &lazy.Quant{Block: x.Quant.Block, Scale: freeze(x.Quant.Scale),
		ZeroPoint: freeze(x.Quant.ZeroPoint)}}
}

func TestStagesPickAmongSeveralTensors(t *testing.T) {
	for _, c := range []struct {
		stage stages.Stage
		want  []tensor.Type
	}{
		{&stages.Cast{To: tensor.Float16}, []tensor.Type{tensor.Float16, tensor.Float16, tensor.Int64}},
		{&stages.Quantize{To: tensor.Int8}, []tensor.Type{tensor.Int8, tensor.Float32, tensor.Int64}},
		{&stages.Cast{To: tensor.Int8, Scope: stages.Scope{Only: []string{"*s"}}},
			[]tensor.Type{tensor.Float32, tensor.Int8, tensor.Int8}},
		{&stages.Cast{To: tensor.Float16, Scope: stages.Scope{Skip: []string{"*bias"}}},
			[]tensor.Type{tensor.Float16, tensor.Float32, tensor.Int64}},
	} {
		file := &lazy.File{Tensors: []*lazy.Tensor{counting(2, 2), counting(2),
			newTensor[int64](tensor.Int64, tensor.Shape{2}, 1, 2)}}
		for i, name := range []string{"fc/weight", "fc/bias", "steps"} {
			file.Tensors[i].Name = name
		}
		if err := run(c.stage, file); err != nil {
			t.Fatal(err)
		}
		for i, x := range file.Tensors {
			if x.Type() != c.want[i] {
				t.Errorf("%+v makes %s %v, want %v", c.stage, x.Name, x.Type(), c.want[i])
			}
		}
	}
}

func TestEveryColumnFollowsTheRows(t *testing.T) {
	file := &lazy.File{Tensors: []*lazy.Tensor{counting(4, 1), counting(4)}, Rows: new(tensor.All(4))}
	file.Tensors[0].Name, file.Tensors[1].Name = "a", "b"
	if err := run(&stages.Slice{Index: "::-2", Scope: stages.Scope{Only: []string{"a"}}}, file); err != nil {
		t.Fatal(err)
	}
	if got := result[float32](t, file.Tensors[1]); !slices.Equal(got, []float32{3, 1}) ||
		*file.Rows != (tensor.Range{Start: 3, Step: -2, Count: 2}) {
		t.Errorf("the other column is %v, and the rows are %v", got, *file.Rows)
	}
}
