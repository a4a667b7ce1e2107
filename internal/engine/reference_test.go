package engine_test

import (
	"bytes"
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// naive is a uint16 array in C order, on which the tests repeat the engine's operations an element at a time.
type naive struct {
	shape  tensor.Shape
	values []uint16
}

func tabulate(shape tensor.Shape, value func(index tensor.Shape) uint16) naive {
	n := naive{shape, make([]uint16, shape.Count())}
	for i := range n.values {
		n.values[i] = value(shape.Unravel(int64(i)))
	}
	return n
}

func (n naive) at(index tensor.Shape) uint16 {
	position := int64(0)
	for axis, extent := range n.shape {
		position = position*extent + index[axis]
	}
	return n.values[position]
}

func (n naive) bytes() []byte { return tensor.AsBytes(n.values) }

func (n naive) transposed(axes []int) naive {
	shape, from := n.shape.Clone(), n.shape.Clone()
	for axis := range axes {
		shape[axis] = n.shape[axes[axis]]
	}
	return tabulate(shape, func(index tensor.Shape) uint16 {
		for axis := range axes {
			from[axes[axis]] = index[axis]
		}
		return n.at(from)
	})
}

func (n naive) picked(ranges []tensor.Range) naive {
	shape := n.shape.Clone()
	for axis, picked := range ranges {
		shape[axis] = picked.Count
	}
	return tabulate(shape, func(index tensor.Shape) uint16 {
		for axis, picked := range ranges {
			index[axis] = picked.Start + index[axis]*picked.Step
		}
		return n.at(index)
	})
}

// chance makes the random choices of one test.
type chance struct{ *rand.Rand }

func newChance(seed uint64) chance { return chance{rand.New(rand.NewPCG(seed, 16))} }

func oneOf[T any](r chance, choices ...T) T { return choices[r.IntN(len(choices))] }

func (r chance) values(shape tensor.Shape) naive {
	n := naive{shape, make([]uint16, shape.Count())}
	for i := range n.values {
		n.values[i] = uint16(r.Uint32())
	}
	return n
}

// session has so little memory that small arrays take many tiles.
func (r chance) session(t *testing.T, scratch store.ScratchSpace) *engine.Session {
	e := engine.New(engine.Limits{
		Threads: oneOf(r, 1, 2, 5), Arena: oneOf[int64](r, 24<<10, 60<<10, 200<<10),
		Slabs: oneOf[int64](r, 0, 8<<10, 100<<10), Cache: oneOf[int64](r, 1, 1<<40),
	})
	t.Cleanup(e.Close)
	session := e.NewSession(scratch)
	t.Cleanup(func() { must.OK(t, session.Close()) })
	return session
}

// rearrange applies up to two random transposes and slices.
func (r chance) rearrange(a engine.Array, want naive) (engine.Array, naive) {
	for range r.IntN(3) {
		if r.IntN(2) == 0 {
			axes := r.Perm(len(want.shape))
			a, want = engine.Transpose(a, axes), want.transposed(axes)
			continue
		}
		ranges := engine.AllOf(want.shape)
		for axis, extent := range want.shape {
			if extent == 0 || r.IntN(2) == 0 {
				continue
			}
			skipped, step := r.Int64N(extent/3+1), oneOf[int64](r, 1, 1, 2, 3)
			ranges[axis] = tensor.Range{Start: skipped, Step: step, Count: tensor.CeilDiv(extent-skipped, step)}
			if r.IntN(2) == 0 {
				ranges[axis].Start, ranges[axis].Step = extent-1-skipped, -step
			}
		}
		a, want = engine.Pick(a, ranges), want.picked(ranges)
	}
	return a, want
}

// check writes an array to a file or a pipe, and compares it with the naive one.
func (r chance) check(t *testing.T, session *engine.Session, a engine.Array, want naive) {
	t.Helper()
	out := &store.Buffer{}
	to := oneOf(r, engine.Destination{At: out}, engine.Destination{InOrder: out})
	to.Last = true
	to.CRC = new(uint32)
	must.OK(t, session.Write(t.Context(), a, to))
	if !a.Shape().Equal(want.shape) || !bytes.Equal(out.Data, want.bytes()) || *to.CRC != crc32.ChecksumIEEE(out.Data) {
		t.Errorf("an array of shape %v differs from the naive one of shape %v", a.Shape(), want.shape)
	}
}
