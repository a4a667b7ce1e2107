package engine_test

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"testing"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

func concatNaive(inputs []naive, axis int) naive {
	shape := inputs[0].shape.Clone()
	for _, input := range inputs[1:] {
		shape[axis] += input.shape[axis]
	}
	return tabulate(shape, func(index tensor.Shape) uint16 {
		rest := inputs
		for ; index[axis] >= rest[0].shape[axis]; rest = rest[1:] {
			index[axis] -= rest[0].shape[axis]
		}
		return rest[0].at(index)
	})
}

func pipeOf(data []byte, scratch store.ScratchSpace) *store.Stream {
	return store.NewStream(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }, -1, scratch)
}

// stored puts values in a file, an object or a pipe. A checksum or a pipe fails if the planner is wrong that each byte is read once.
func (r chance) stored(t *testing.T, n naive, scratch store.ScratchSpace) engine.Array {
	return r.storedAs(t, tensor.Uint16, n.shape, n.bytes(), scratch)
}

func (r chance) storedAs(t *testing.T, typ tensor.Type, shape tensor.Shape, elements []byte, scratch store.ScratchSpace) engine.Array {
	data := format.Data{Source: bytes.NewReader(elements)}
	if r.IntN(3) == 0 {
		pipe := pipeOf(elements, scratch)
		t.Cleanup(func() { must.OK(t, pipe.Close()) })
		data.Source = pipe
	}
	if r.IntN(2) == 0 {
		data.Check = &format.Check{Length: int64(len(elements)), CRC: crc32.ChecksumIEEE(elements),
			Mismatch: errors.New("wrong CRC")}
	}
	return engine.Stored(typ, shape, data, r.IntN(8) == 0)
}

// input gives the values through one of several kinds of graph.
func (r chance) input(t *testing.T, n naive, scratch store.ScratchSpace) engine.Array {
	switch r.IntN(5) {
	case 0:
		return engine.Convert(engine.Convert(r.stored(t, n, scratch), tensor.Float64), tensor.Uint16)
	case 1:
		axes := r.Perm(len(n.shape))
		back := make([]int, len(axes))
		for axis, from := range axes {
			back[from] = axis
		}
		return engine.Transpose(r.stored(t, n.transposed(axes), scratch), back)
	case 2:
		copyRuns := func(dst, src []byte, _, _ int) int {
			copy(dst, src)
			return -1
		}
		how := engine.Regrouping{In: 6, Out: 6, To: tensor.Uint16, Length: n.shape[len(n.shape)-1], Kernel: copyRuns}
		return engine.Regroup(r.stored(t, n, scratch), how)
	case 3:
		reversed := n.shape.Clone()
		slices.Reverse(reversed)
		return engine.Reshape(r.input(t, naive{reversed, n.values}, scratch), n.shape)
	}
	return r.stored(t, n, scratch)
}

func TestRandomConcatenationsEqualTheNaiveVersion(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := newChance(seed)
			scratch := store.NewScratchSpace(t.TempDir(), 64<<20)
			shape := oneOf(r, tensor.Shape{20_000}, tensor.Shape{130, 140}, tensor.Shape{3000, 5}, tensor.Shape{4, 3000},
				tensor.Shape{20, 33, 32})
			want := r.values(shape)
			a := r.input(t, want, scratch)
			for range 1 + r.IntN(2) {
				axis := r.IntN(len(shape))
				arrays, wants := []engine.Array{a}, []naive{want}
				for range 1 + r.IntN(3) {
					next := want.shape.Clone()
					next[axis] = oneOf(r, 0, 1, 2, shape[axis], 1+r.Int64N(shape[axis]))
					wants = append(wants, r.values(next))
					arrays = append(arrays, r.input(t, wants[len(wants)-1], scratch))
				}
				if r.IntN(6) == 0 {
					arrays, wants = append(arrays, arrays[1]), append(wants, wants[1])
				}
				a, want = engine.Concat(arrays, axis), concatNaive(wants, axis)
			}
			a, want = r.rearrange(a, want)
			r.check(t, r.session(t, scratch), a, want)
		})
	}
}

func TestConcatenationTakesNoScratchSpace(t *testing.T) {
	r := newChance(0)
	wants := []naive{r.values(tensor.Shape{700, 700}), r.values(tensor.Shape{700, 700}), r.values(tensor.Shape{700, 700})}
	computed := func() (arrays []engine.Array) {
		for _, want := range wants {
			piped := engine.Stored(tensor.Uint16, want.shape, format.Data{Source: pipeOf(want.bytes(), noScratch{t})}, false)
			arrays = append(arrays, engine.Convert(engine.Convert(piped, tensor.Float32), tensor.Uint16))
		}
		return arrays
	}
	session := newEngine(t, 0).NewSession(noScratch{t})
	for axis := range 2 {
		r.check(t, session, engine.Concat(computed(), axis), concatNaive(wants, axis))
	}
	stacked := naive{tensor.Shape{3, 700, 700}, concatNaive(wants, 0).values}
	r.check(t, session, engine.Join(computed(), stacked.shape), stacked)
}

func TestInputsThatEachNeedAPassAreNotCopied(t *testing.T) {
	const side = 1 << 13
	arrays := []engine.Array{engine.Convert(unread(side, side), tensor.Int8)}
	for range 3 {
		arrays = append(arrays, quantized(t, unread(side, side), tensor.Shape{side, side}))
	}
	session := newEngine(t, 1<<40).NewForecast()
	must.OK(t, session.Write(t.Context(), engine.Concat(arrays, 0), engine.Destination{At: &store.Buffer{}}))
	if got := session.Forecast(); got.Passes != 4 || got.Scratch > 100 || (got.Read+mib)/(4*side*side) != 7 {
		t.Errorf("it takes %+v, want three passes that measure and one that writes", got)
	}
}

func TestConcatenatedCodesAndScalesEqualThoseOfEachInput(t *testing.T) {
	quantizer := must.Get(kernels.NewQuantizer(kernels.QuantSpec{Code: tensor.Int8, Symmetric: true}))
	for seed := range uint64(60) {
		r := newChance(seed)
		scratch := store.NewScratchSpace(t.TempDir(), 8*mib)
		session, axis := r.session(t, scratch), r.IntN(2)
		shape := tensor.Shape{150, 200}
		block := oneOf(r, shape, tensor.Shape{1, 200}, tensor.Shape{150, 1}, tensor.Shape{16, 32})
		// Both results are given as uint16, for the naive version.
		quantize := func(a engine.Array) [2]engine.Array {
			measured := engine.Calibrate(a, block, quantizer, true, nil)
			how := engine.Blockwise[float32]{Block: block, First: measured.Scale, To: tensor.Int8, Kernel: quantizer.Apply}
			codes := engine.MapBlocks(measured.Values, how)
			return [2]engine.Array{engine.Convert(codes, tensor.Uint16), engine.Convert(measured.Scale, tensor.Uint16)}
		}
		var arrays [2][]engine.Array
		var wants [2][]naive
		for range 3 {
			values := r.values(shape)
			lazy := quantize(r.stored(t, values, scratch))
			for i, alone := range quantize(engine.FromBytes(tensor.Uint16, shape, values.bytes())) {
				arrays[i] = append(arrays[i], lazy[i])
				wants[i] = append(wants[i], naive{alone.Shape(), tensor.As[uint16](must.Get(session.Load(t.Context(), alone)))})
			}
		}
		r.check(t, session, engine.Concat(arrays[0], axis), concatNaive(wants[0], axis))
		r.check(t, session, engine.Concat(arrays[1], axis), concatNaive(wants[1], axis))
	}
}

func TestAJoinOfManyArrays(t *testing.T) {
	r := newChance(0)
	want := r.values(tensor.Shape{1000, 3})
	var plain, computed []engine.Array
	for row := range slices.Chunk(want.bytes(), 6) {
		a := engine.FromBytes(tensor.Uint16, tensor.Shape{3}, row)
		plain = append(plain, a)
		computed = append(computed, engine.Convert(engine.Convert(a, tensor.Float32), tensor.Uint16))
	}
	r.check(t, r.session(t, noScratch{t}), engine.Join(plain, want.shape), want)
	r.check(t, r.session(t, store.NewScratchSpace(t.TempDir(), mib)), engine.Join(computed, want.shape), want)
}
