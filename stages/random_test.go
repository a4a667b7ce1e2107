package stages_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

var seeds = flag.Int("seeds", 300, "how many random pipelines to run")

type chance struct{ *rand.Rand }

func oneOf[T any](r chance, choices ...T) T { return choices[r.IntN(len(choices))] }

func (r chance) shape() tensor.Shape {
	shape := make(tensor.Shape, r.IntN(7))
	room := oneOf[int64](r, 300, 8000, 30000)
	for _, axis := range r.Perm(len(shape)) {
		shape[axis] = min(room, oneOf[int64](r, 1, 2, 3, 4, 5, 7, 8, 12, 16, 31, 64, 101, 300, 1025, 9001))
		room /= shape[axis]
	}
	if len(shape) > 0 && r.IntN(30) == 0 {
		shape[r.IntN(len(shape))] = 0
	}
	return shape
}

func permuted(n naive, axes []int) naive {
	shape := make(tensor.Shape, len(axes))
	for axis, from := range axes {
		shape[axis] = n.shape[from]
	}
	return n.gather(shape, func(index tensor.Shape) tensor.Shape {
		old := make(tensor.Shape, len(axes))
		for axis, from := range axes {
			old[from] = index[axis]
		}
		return old
	})
}

type mapped struct {
	*bytes.Reader
	bytes []byte
}

func (m *mapped) Mapped() []byte { return m.bytes }
func (*mapped) Unload([]byte)    {}

// batched lies in a mapped file with a gap after every 5000 bytes.
type batched struct {
	*bytes.Reader
	file *mapped
}

func inBatches(stored []byte) batched {
	file := bytes.Join(slices.Collect(slices.Chunk(stored, 5000)), []byte("gap"))
	return batched{bytes.NewReader(stored), &mapped{bytes.NewReader(file), file}}
}

var _ store.Scattered = batched{}

func (b batched) Locate(offset int64) (in io.ReaderAt, at, length int64) {
	return b.file, offset + offset/5000*3, 5000 - offset%5000
}

// input makes a tensor, stored in C or Fortran order, either byte order, and a file, a mapping or a pipe.
func (r chance) input(scratch store.ScratchSpace) (naive, engine.Array) {
	n := naive{typ: oneOf(r, tensor.Uint8, tensor.Int16, tensor.Float16, tensor.Float32, tensor.Float64), shape: r.shape()}
	for range n.shape.Count() {
		n.cells = append(n.cells, cell{value: saturate(n.typ, float64(float32(r.NormFloat64()*60)))})
	}
	data, stored := format.Data{Offset: int64(r.IntN(9))}, n.bytes()
	if r.IntN(4) == 0 {
		axes := make([]int, len(n.shape))
		for axis := range axes {
			axes[axis] = len(axes) - 1 - axis
		}
		fortran := permuted(n, axes)
		stored, data.Strides = fortran.bytes(), fortran.shape.Strides(n.typ.Size())
		slices.Reverse(data.Strides)
	}
	if r.IntN(4) == 0 {
		data.Swap = n.typ.Size()
		for element := range slices.Chunk(stored, data.Swap) {
			slices.Reverse(element)
		}
	}
	stored = append(make([]byte, data.Offset), stored...)
	data.Source = bytes.NewReader(stored)
	if r.IntN(3) == 0 {
		data.Source = store.NewStream(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(stored)), nil },
			-1, scratch)
	} else if r.IntN(2) == 0 {
		data.Source = oneOf[io.ReaderAt](r, &mapped{bytes.NewReader(stored), stored}, inBatches(stored))
	}
	if r.IntN(3) == 0 {
		data.Check = &format.Check{Length: int64(len(stored)), CRC: crc32.ChecksumIEEE(stored), Mismatch: errors.New("wrong CRC")}
	}
	return n, engine.Stored(n.typ, n.shape, data, r.IntN(8) == 0)
}

func (r chance) reverse(n naive) (stages.Stage, naive) {
	axes := r.Perm(len(n.shape))[:r.IntN(len(n.shape)+1)]
	return &stages.Reverse{Axes: axes}, n.gather(n.shape, func(index tensor.Shape) tensor.Shape {
		for _, axis := range axes {
			index[axis] = n.shape[axis] - 1 - index[axis]
		}
		return index
	})
}

func (r chance) transpose(n naive) (stages.Stage, naive) {
	axes := r.Perm(len(n.shape))
	return &stages.Transpose{Axes: axes}, permuted(n, axes)
}

func (r chance) slice(n naive) (stages.Stage, naive) {
	shape, starts, steps := n.shape.Clone(), make([]int64, len(n.shape)), slices.Repeat([]int64{1}, len(n.shape))
	items := slices.Repeat([]string{":"}, len(shape))
	for axis, extent := range n.shape {
		if extent == 0 || r.IntN(2) == 0 {
			continue
		}
		starts[axis], steps[axis], shape[axis] = r.Int64N(extent)&oneOf[int64](r, -1, -8), oneOf[int64](r, 1, 1, 2, 3, 8, -1, -2), 0
		for i := starts[axis]; i >= 0 && i < extent; i += steps[axis] {
			shape[axis]++
		}
		items[axis] = fmt.Sprintf("%d::%d", starts[axis], steps[axis])
	}
	return &stages.Slice{Index: strings.Join(append(items, "..."), ",")}, n.gather(shape, func(index tensor.Shape) tensor.Shape {
		for axis := range index {
			index[axis] = starts[axis] + index[axis]*steps[axis]
		}
		return index
	})
}

func (r chance) reshape(n naive) (stages.Stage, naive) {
	shape, left := tensor.Shape{}, n.shape.Count()
	for range r.IntN(4) {
		if factor := oneOf(r, append(n.shape.Clone(), 1, 2, 3, 4, 5)...); factor > 0 && left%factor == 0 {
			shape, left = append(shape, factor), left/factor
		}
	}
	n.shape = slices.Insert(shape, r.IntN(len(shape)+1), left)
	return &stages.Reshape{Shape: n.shape}, n
}

func (r chance) cast(n naive) (stages.Stage, naive) {
	to := oneOf(r, tensor.Uint8, tensor.Int16, tensor.Float16, tensor.Float32, tensor.Float64)
	if n.typ == tensor.Float64 && to == tensor.Float16 {
		to = tensor.Float32
	}
	stage := &stages.Cast{To: to, Overflow: tensor.OverflowSaturate}
	if to.IsInteger() {
		stage.Rounding = tensor.RoundZero // codes need one
	}
	return stage, n.values().each(to, func(_ int, x float64) float64 { return saturate(to, x) })
}

func (r chance) quantize(n naive) (stages.Stage, naive) {
	stage, block := &stages.Quantize{To: oneOf(r, tensor.Int8, tensor.Uint8, tensor.Int4, tensor.Uint4,
		tensor.Int16)}, n.shape.Clone()
	if kind := r.IntN(4); len(block) > 0 && kind == 0 {
		stage.Axis = new(r.IntN(len(block)))
		block[*stage.Axis] = 1
	} else if len(block) > 0 && kind < 3 {
		block = slices.Repeat(tensor.Shape{1}, len(block))
		stage.Block = block[r.IntN(len(block)):]
		for axis := range stage.Block {
			stage.Block[axis] = oneOf[int64](r, 1, 2, 3, 4, 8, 32, 100, 5000)
		}
	}
	return stage, n.values().quantize(stage.To, block)
}

func (r chance) normalize(n naive) (stages.Stage, naive) {
	n = n.values()
	stage, step, means := &stages.Normalize{Std: stages.Values(3)}, 1, []float64{0.25}
	if len(n.cells) > 0 && len(n.shape) > 0 {
		stage.Axis = new(r.IntN(len(n.shape)))
		step, means = int(n.shape[*stage.Axis+1:].Count()), make([]float64, n.shape[*stage.Axis])
		for i := range means {
			means[i] = float64(r.IntN(99))
		}
	}
	stage.Mean = stages.Values(means...)
	if n.typ == tensor.Float64 {
		return stage, n.each(n.typ, func(i int, x float64) float64 { return (x - means[i/step%len(means)]) / 3 })
	}
	return stage, n.each(tensor.Float32, func(i int, x float64) float64 {
		return float64((float32(x) - float32(means[i/step%len(means)])) / 3)
	})
}

// write computes an array in one of the ways that formats ask for it.
func (r chance) write(t *testing.T, session *engine.Session, a engine.Array, last bool) []byte {
	out, parts := &store.Buffer{Sequential: r.IntN(2) == 0}, []*engine.Box{nil}
	if shape := a.Shape(); len(shape) > 0 && shape[0] > 1 && r.IntN(3) == 0 {
		head, tail := engine.Whole(shape.Clone()), engine.Whole(shape.Clone())
		head.Shape[0] = 1 + r.Int64N(shape[0]-1)
		tail.Start[0], tail.Shape[0] = head.Shape[0], shape[0]-head.Shape[0]
		parts, a = []*engine.Box{&head, &tail}, oneOf(r, a, engine.InPieces(a))
	}
	sum := uint32(0)
	for _, part := range parts {
		to := engine.Destination{At: out, Box: part, CRC: new(uint32), Last: last}
		if out.Sequential {
			to.At, to.InOrder = nil, out
		}
		if err := session.Write(t.Context(), a, to); err != nil {
			t.Fatal(err)
		}
		sum ^= *to.CRC
	}
	if want := crc32.ChecksumIEEE(out.Data); sum != want {
		t.Fatalf("the CRC is %x, want %x", sum, want)
	}
	return out.Data
}

func run(stage stages.Stage, file *lazy.File) error {
	prepared, err := runner.Prepare(stage)
	if err != nil {
		return err
	}
	_, err = prepared.Run(runner.Step{File: file, Locate: func(_, _ string, err error) error { return err }}, func(*lazy.Tensor) {})
	return err
}

func TestRandomPipelinesEqualTheNaiveVersion(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := chance{rand.New(rand.NewPCG(seed, 1))}
			e := engine.New(engine.Limits{
				Threads: oneOf(r, 1, 2, 5), Arena: oneOf[int64](r, 24<<10, 60<<10, 200<<10), Slabs: oneOf[int64](r, 0, 8<<10,
					100<<10),
				Window: oneOf[int64](r, 0, 1<<10, 32<<10), Cache: int64(seed % 2),
			})
			defer e.Close()
			scratch := store.NewScratchSpace(t.TempDir(), 64<<20)
			session := e.NewSession(scratch)
			want, data := r.input(scratch)
			got := &lazy.Tensor{Data: data}
			t.Log(want.typ, want.shape)
			for range r.IntN(6) {
				stage, next := oneOf(r, r.reverse, r.transpose, r.transpose, r.slice, r.reshape, r.cast, r.quantize, r.quantize,
					r.normalize)(want)
				trial := *got
				err := run(stage, &lazy.File{Tensors: []*lazy.Tensor{&trial}})
				if err != nil && want.quantized && strings.Contains(err.Error(), "line up") {
					continue
				}
				t.Logf("%s %+v", stage.Name(), stage)
				if err != nil {
					t.Fatal(err)
				}
				got, want = &trial, next
			}
			if got.Type() != want.typ || !got.Shape().Equal(want.shape) || got.Quantized() != want.quantized {
				t.Fatalf("got %v %v, want %v %v", got.Type(), got.Shape(), want.typ, want.shape)
			}
			checks := []func(){func() {
				if !bytes.Equal(r.write(t, session, got.Data, true), want.bytes()) {
					t.Error("the elements differ")
				}
			}, func() { r.checkParameters(t, session, got.Quant, want) }}
			for _, i := range r.Perm(2) {
				checks[i]()
			}
			if err := session.Close(); err != nil {
				t.Error(err)
			}
		})
	}
}

func (r chance) checkParameters(t *testing.T, session *engine.Session, q *lazy.Quant, want naive) {
	if q == nil {
		return
	}
	if grid := want.shape.Grid(q.Block); !q.Scale.Shape().Equal(grid) {
		t.Fatalf("the scales have shape %v, want %v", q.Scale.Shape(), grid)
	}
	scales := tensor.As[float32](r.write(t, session, q.Scale, false))
	zeros := make([]float32, len(scales))
	if q.ZeroPoint != nil {
		zeros = tensor.As[float32](r.write(t, session, engine.Convert(q.ZeroPoint, tensor.Float32), false))
	}
	for i, c := range want.cells {
		if b := blockOf(want.shape, q.Block, i); float64(scales[b]) != c.scale || float64(zeros[b]) != c.zero {
			t.Fatalf("element %d has scale %v and zero point %v, want %v and %v", i, scales[b], zeros[b], c.scale, c.zero)
		}
	}
}
