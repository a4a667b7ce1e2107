package kernels

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tproc/tproc/kernels/tier"
	"github.com/tproc/tproc/tensor"
)

// lengths are on and next to multiples of the vector step and of the strip length.
var lengths = []int{0, 1, 3, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 257, stripLength + 33, 2*SumChunk + 19}

var groupSizes = []int{1, 2, 3, 4, 5, 7, 8, 9, 16, 31, 32, 33, 63, 64, 100, 128, 255, 257, 768, 1500, 5000, math.MaxInt}

func numericTypes() []tensor.Type {
	return slices.DeleteFunc(tensor.Types(), func(t tensor.Type) bool { return t == tensor.Bit })
}

// onEveryTier runs f with each tier active, plain Go first.
func onEveryTier(f func()) {
	defer func(before tier.Tier) { active = before }(active)
	for _, active = range tier.Available() {
		f()
	}
}

// tester compares every tier with plain Go. It gives a kernel unaligned slices between guard bytes, and then slices
// that end at a page that faults. Afterwards it compares all of that memory.
type tester struct {
	*testing.T
	*rand.Rand
	slots [][]byte
	lent  [][]byte
	gap   int
}

const guardBytes = 160

func newTester(t *testing.T) *tester {
	tt := &tester{T: t, Rand: rand.New(rand.NewPCG(1, 2))}
	for range 4 {
		tt.slots = append(tt.slots, fenced(t, 1<<20))
	}
	return tt
}

// lend copies values into the tester's memory.
func lend[T number](t *tester, values []T) []T {
	if values == nil {
		return nil
	}
	slot, size := t.slots[len(t.lent)], len(values)*sizeOf[T]()
	area := slot[len(slot)-t.gap-size-guardBytes:]
	for i := range guardBytes {
		area[i], area[len(area)-1-i] = 0xa5, 0xa5
	}
	t.lent = append(t.lent, area)
	inside := area[guardBytes : guardBytes+size : guardBytes+size]
	copy(inside, view[byte](values))
	return view[T](inside)
}

func blank[T number](t *tester, n int) []T { return lend(t, make([]T, n)) }

// same checks that run gives one result, and leaves the same memory, on every tier.
func same[R any](t *tester, name string, run func() R) {
	t.Helper()
	for _, t.gap = range []int{guardBytes - 1 - t.IntN(7), 0} {
		var wantResult string
		var want []byte
		onEveryTier(func() {
			t.lent = t.lent[:0]
			result, memory := fmt.Sprint(run()), bytes.Join(t.lent, nil)
			if active == tier.Generic {
				wantResult, want = result, memory
			} else if result != wantResult {
				t.Fatalf("%s on %v: got %s, want %s", name, active, result, wantResult)
			} else if i := firstDifference(memory, want); i >= 0 {
				t.Fatalf("%s on %v: at byte %d got % x, want % x",
					name, active, i-guardBytes, memory[i:][:min(8, len(want)-i)], want[i:][:min(8, len(want)-i)])
			}
		})
	}
}

// sameMemory is same for a kernel with no result.
func sameMemory(t *tester, name string, run func()) {
	t.Helper()
	same(t, name, func() bool { run(); return true })
}

// settled clears a destination whose content is unspecified because the kernel refused a value.
func settled[T number](bad int, dst ...[]T) int {
	for _, d := range dst {
		if bad >= 0 {
			clear(d)
		}
	}
	return bad
}

func firstDifference(a, b []byte) int {
	if bytes.Equal(a, b) {
		return -1
	}
	i := 0
	for a[i] == b[i] {
		i++
	}
	return i
}

func generate[T any](n int, f func() T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = f()
	}
	return values
}

func (t *tester) bytes(n int) []byte { return generate(n, func() byte { return byte(t.Uint32()) }) }

func ordinary[T float](t *tester, n int) []T {
	return generate(n, func() T { return T(t.NormFloat64() * 3) })
}

// awkward mixes ordinary values with zeros, subnormals, extremes, infinities and, if asked, NaNs.
func awkward[T float](t *tester, n int, withNaN bool) []T {
	specials := view[float32]([]uint32{0, 1, 0x7fffff, 0x800000, 0x3effffff, 0x3f000000,
		0x7f7fffff, infinityBits, 0x7f800001, 0x7fc12345})
	if !withNaN {
		specials = specials[:len(specials)-2]
	}
	values := ordinary[T](t, n)
	for range n / 4 {
		v := specials[t.IntN(len(specials))]
		values[t.IntN(n)] = T(math.Float32frombits(math.Float32bits(v) | t.Uint32()&signBit))
	}
	return values
}

// formatTypes are the types that have a FloatFormat.
var formatTypes = []tensor.Type{tensor.Float32, tensor.Float16, tensor.BFloat16}

// narrowed rounds x to one of formatTypes. Half of the 16-bit NaNs are signalling ones, which no cast gives.
func (t *tester) narrowed(x []float32, to tensor.Type) Floats {
	data := make([]byte, len(x)*to.Size())
	mustCast(t.T, tensor.Float32, to, CastOptions{Overflow: tensor.OverflowInf}).Apply(data, view[byte](x))
	for i, v := range x {
		if v != v && to.Size() == 2 && i%2 == 0 {
			view[uint16](data)[i] = uint16(minifloatOf(to).largest + 2)
		}
	}
	format, _ := FloatFormatOf(to)
	return format.Floats(data)
}

func lendFloats(t *tester, x Floats) Floats { return x.format.Floats(lend(t, x.data)) }

func groupsIn(n, group int) int { return n/group + min(1, n%group) }
