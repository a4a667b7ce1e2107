package layout

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/tproc/tproc/tensor"
)

// copyCase describes a copy in NumPy's terms: slice a dense array, then transpose it.
type copyCase struct {
	size  int
	shape tensor.Shape // after slicing, before transposing
	steps []int64      // of the slice; 0 broadcasts; nil means all 1
	order []int        // nil keeps the order

	srcPad, dstPad []int64 // indices of each axis that lie outside the view; nil means none
}

func (r copyCase) String() string {
	return fmt.Sprintf("size %d shape %v steps %v order %v pads %v %v", r.size, r.shape, r.steps, r.order, r.srcPad, r.dstPad)
}

func entry[T int | int64](list []T, i int, otherwise T) T {
	if list == nil {
		return otherwise
	}
	return list[i]
}

// views gives views without Data, and the bytes from the lowest element to the highest of each.
func (r copyCase) views() (dst, src tensor.View, dstSpan, srcSpan int) {
	rank := len(r.shape)
	strides := make([]int64, rank)
	stride := int64(r.size)
	for a := rank - 1; a >= 0; a-- {
		step := entry(r.steps, a, 1)
		strides[a] = stride * step
		stride *= max(1, r.shape[a]*max(step, -step)) + entry(r.srcPad, a, 0)
	}
	shape := make(tensor.Shape, rank)
	dst = tensor.View{Shape: shape, Strides: make([]int64, rank), Size: r.size}
	src = tensor.View{Shape: shape, Strides: make([]int64, rank), Size: r.size}
	dstSpan, srcSpan, stride = r.size, r.size, int64(r.size)
	for a := rank - 1; a >= 0; a-- {
		from := entry(r.order, a, a)
		shape[a], src.Strides[a], dst.Strides[a] = r.shape[from], strides[from], stride
		stride *= shape[a] + entry(r.dstPad, a, 0)
		reach := (shape[a] - 1) * src.Strides[a]
		src.Offset -= min(0, reach)
		srcSpan += abs(int(reach))
		dstSpan += int((shape[a] - 1) * dst.Strides[a])
	}
	return dst, src, dstSpan, srcSpan
}

func pick[T int | int64](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

// randomCopyCase returns a random copy of between bytes/2 and bytes bytes, whose views span at most 8 times that.
func randomCopyCase(random *rand.Rand, bytes int) copyCase {
	for {
		r := drawCopyCase(random, bytes)
		if _, _, dstSpan, srcSpan := r.views(); max(dstSpan, srcSpan) <= 8*max(bytes, r.size) {
			return r
		}
	}
}

func drawCopyCase(random *rand.Rand, bytes int) copyCase {
	r := copyCase{size: pick(random, 1, 1, 1, 2, 2, 2, 4, 4, 4, 8, 8, 16, pick(random, 3, 6, 12), 1+random.IntN(80))}
	rank := pick(random, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6)
	left := int64(max(1, bytes/r.size))
	for range rank - 1 {
		extent := pick(random, 1+random.Int64N(7), 1+random.Int64N(20), 1+random.Int64N(100), 1+random.Int64N(700), 2<<random.IntN(10))
		extent = min(extent, left)
		r.shape = append(r.shape, extent)
		left /= extent
	}
	r.shape = slices.Insert(r.shape, random.IntN(rank), left)
	sometimes := func(draw func() int64) []int64 {
		if random.IntN(3) > 0 {
			return nil
		}
		list := make([]int64, rank)
		for a := range list {
			list[a] = draw()
		}
		return list
	}
	if r.steps = sometimes(func() int64 { return pick[int64](random, 1, -1) }); r.steps == nil {
		r.steps = sometimes(func() int64 { return pick[int64](random, 1, 1, 1, 1, -1, -1, 0, 2, -2, 3) })
	}
	pad := func() int64 { return pick[int64](random, 0, 0, 0, 1, 5) }
	r.srcPad, r.dstPad = sometimes(pad), sometimes(pad)
	if r.dstPad != nil && random.IntN(4) > 0 {
		r.dstPad[rank-1] = 0
	}
	if random.IntN(4) > 0 {
		r.order = random.Perm(rank)
	}
	return r
}
