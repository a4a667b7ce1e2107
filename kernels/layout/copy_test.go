package layout

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tproc/tproc/kernels/tier"
	"github.com/tproc/tproc/tensor"
)

func naiveCopy(dst, src *tensor.View, axis int, to, from int64) {
	if axis == len(dst.Shape) {
		copy(dst.Data[to:to+int64(dst.Size)], src.Data[from:])
		return
	}
	for i := range dst.Shape[axis] {
		naiveCopy(dst, src, axis+1, to+i*dst.Strides[axis], from+i*src.Strides[axis])
	}
}

// tester compares every tier with naiveCopy. The output lies between guard bytes. The input is next to a page that
// faults when read, alternately at its start and at its end.
type tester struct {
	*testing.T
	input   []byte
	checks  int
	aligned bool // whether the output starts on a cache line
}

func newTester(t *testing.T) *tester {
	input := fenced(t, 2*coldSpan)
	_, _ = rand.NewChaCha8([32]byte{}).Read(input)
	return &tester{T: t, input: input}
}

func (t *tester) check(r copyCase) {
	t.Helper()
	const guard = 128
	t.checks++
	dst, src, dstSpan, srcSpan := r.views()
	src.Data = t.input[len(t.input)-srcSpan:]
	if t.checks%4 == 0 {
		src.Data = t.input[:srcSpan]
	}
	dst.Offset = int64(guard + t.checks%67)
	if t.aligned {
		dst.Offset = guard // large allocations start on a page
	}
	blank := bytes.Repeat([]byte{0xa5}, int(dst.Offset)+dstSpan+guard)
	want := slices.Clone(blank)
	dst.Data = want
	naiveCopy(&dst, &src, 0, dst.Offset, src.Offset)
	dst.Data = make([]byte, len(want))
	for _, kernels := range tier.Available() {
		copy(dst.Data, blank)
		copyWith(kernels, &dst, &src, t.checks%3 == 0)
		if !bytes.Equal(dst.Data, want) {
			t.Fatalf("%v: wrong bytes for %v", kernels, r)
		}
	}
}

func TestRandomViews(t *testing.T) {
	tester, random := newTester(t), rand.New(rand.NewPCG(1, 2))
	for i := range 12000 {
		limit := 1 << (4 + i%11)
		if i%100 == 0 {
			limit = 1 << 18
		}
		tester.check(randomCopyCase(random, limit+random.IntN(limit)))
	}
}

func TestTransposeEdges(t *testing.T) {
	tester := newTester(t)
	extents := []int64{2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 257}
	for _, size := range []int{1, 2, 3, 4, 6, 8, 12} {
		for _, rows := range extents {
			for _, columns := range extents {
				for _, steps := range [][]int64{nil, {-1, -1}} {
					tester.check(copyCase{size: size, shape: tensor.Shape{rows, columns}, steps: steps, order: []int{1, 0}})
				}
			}
		}
	}
}

func TestChannels(t *testing.T) {
	tester := newTester(t)
	for _, size := range []int{1, 2, 4, 8, 16} {
		for channels := int64(1); channels <= 9; channels++ {
			for pixels := int64(700); pixels < 708; pixels++ {
				for _, steps := range [][]int64{{1, 1}, {1, -1}, {-1, 1}, {2, 1}, {1, 0}} {
					tester.check(copyCase{size: size, shape: tensor.Shape{pixels, channels}, steps: steps})
					tester.check(copyCase{size: size, shape: tensor.Shape{pixels, channels}, steps: steps, order: []int{1, 0}})
					tester.check(copyCase{size: size, shape: tensor.Shape{channels, pixels}, steps: steps, order: []int{1, 0}})
				}
			}
		}
	}
}

func TestRanks(t *testing.T) {
	tester, random := newTester(t), rand.New(rand.NewPCG(3, 4))
	for rank := range MaxRank + 1 {
		for _, size := range []int{1, 2, 4, 5} {
			r := copyCase{size: size, order: random.Perm(rank)}
			for a := range rank {
				r.shape = append(r.shape, 2-min(1, int64(a/14)))
				r.steps = append(r.steps, pick[int64](random, 1, 1, -1))
			}
			tester.check(r)
		}
	}
}

func TestEmptyViewsNeedNoData(t *testing.T) {
	for _, empty := range []tensor.View{
		{Shape: tensor.Shape{3, 0, 2}, Strides: []int64{8, 8, 4}, Size: 4},
		{Shape: tensor.Shape{3}, Strides: []int64{0}, Size: 0},
	} {
		if panics(func() { Copy(empty, empty) }) {
			t.Errorf("shape %v of size %d panics", empty.Shape, empty.Size)
		}
	}
}

func panics(f func()) (did bool) {
	defer func() { did = recover() != nil }()
	f()
	return false
}

func TestViewsOutsideTheirDataPanic(t *testing.T) {
	view := func(length int, offset, stride int64) tensor.View {
		return tensor.View{Data: make([]byte, length), Offset: offset, Shape: tensor.Shape{4}, Strides: []int64{stride}, Size: 2}
	}
	for name, pair := range map[string][2]tensor.View{
		"short output":  {view(7, 0, 2), view(8, 0, 2)},
		"short input":   {view(8, 0, 2), view(8, 1, 2)},
		"before output": {view(8, -1, 2), view(8, 0, 2)},
		"before input":  {view(8, 0, 2), view(8, 5, -2)},
	} {
		if !panics(func() { Copy(pair[0], pair[1]) }) {
			t.Errorf("%s: no panic", name)
		}
	}
}

func TestNoAllocation(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 100 {
		r := randomCopyCase(random, 1<<14)
		dst, src, dstSpan, srcSpan := r.views()
		dst.Data, src.Data = make([]byte, dstSpan), make([]byte, srcSpan)
		if n := testing.AllocsPerRun(2, func() { Copy(dst, src) }); n != 0 {
			t.Fatalf("%v allocations for %v", n, r)
		}
	}
}

func TestRowsThatCollideInTheCacheOrHaveGaps(t *testing.T) {
	tester := newTester(t)
	for _, size := range []int{1, 2, 4} {
		for _, step := range []int64{1, -1, 2, -3} {
			for _, shape := range []tensor.Shape{{2, 65, 449}, {1, 130, 1024}, {3, 17, 300}} {
				for _, pad := range []int64{0, 4096 - shape[2]*max(step, -step)} {
					tester.check(copyCase{size: size, shape: shape, steps: []int64{1, -1, step}, order: []int{2, 0, 1}, srcPad: []int64{0, 0, pad}})
					tester.check(copyCase{size: size, shape: shape, steps: []int64{1, 1, step},
						order: []int{0, 2, 1}, dstPad: []int64{0, 0, 1024 - shape[1]}})
				}
			}
		}
	}
}

func TestBoxOfALargeInput(t *testing.T) {
	tester := newTester(t)
	for _, size := range []int{1, 2, 4, 8} {
		for _, rows := range []int64{33, 100, 300} {
			pad := (coldSpan+1<<20)/rows/int64(size) - 70
			tester.check(copyCase{size: size, shape: tensor.Shape{rows, 70}, order: []int{1, 0}, srcPad: []int64{0, pad}})
		}
	}
}

func TestRowsOfALargeInput(t *testing.T) {
	tester := newTester(t)
	for _, width := range []int64{64, 65, 127, 128, 129, 1000, 5000} {
		pad := (coldSpan+1<<20)/90 - width
		tester.check(copyCase{size: 1, shape: tensor.Shape{90, width}, order: []int{0, 1}, srcPad: []int64{0, pad}})
		tester.check(copyCase{size: 1, shape: tensor.Shape{30, 3, width}, order: []int{1, 0, 2}, srcPad: []int64{0, 0, pad}})
	}
}

func TestBoxOfALargeOutput(t *testing.T) {
	tester := newTester(t)
	tester.aligned = true
	// Chunks of these two axes end between cache lines.
	tester.check(copyCase{size: 4, shape: tensor.Shape{7, 64, 70}, order: []int{2, 1, 0}, dstPad: []int64{0, 8192 - 64, 0}})
	for _, size := range []int{1, 2, 4, 8} {
		for _, rows := range []int64{320, 100} {
			pad := streamSpan/64/int64(size) - rows
			tester.check(copyCase{size: size, shape: tensor.Shape{rows, 70}, steps: []int64{1, -1},
				order: []int{1, 0}, dstPad: []int64{0, pad}})
		}
	}
}
