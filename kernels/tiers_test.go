package kernels

import (
	"fmt"
	"math"
	"testing"

	"github.com/tproc/tproc/tensor"
)

func TestTiersCast(test *testing.T) {
	t := newTester(test)
	for _, from := range numericTypes() {
		small := mustCast(test, tensor.Float32, from, CastOptions{Overflow: tensor.OverflowSaturate})
		for _, to := range numericTypes() {
			for o, c := range everyMode(from, to) {
				// First use values that every type holds, so that the vector kernels flag nothing. Then add one
				// arbitrary value.
				n := lengths[t.IntN(len(lengths)-1)]
				src := make([]byte, n*from.Size())
				small.Apply(src, view[byte](generate(n, func() float32 { return float32(t.IntN(57)) / 8 })))
				for range min(n, 1) + 1 {
					same(t, fmt.Sprint(from, to, o, n), func() int {
						dst := blank[byte](t, n*to.Size())
						return settled(c.Apply(dst, lend(t, src)), dst)
					})
					copy(src[t.IntN(max(n, 1))*from.Size():], t.bytes(from.Size()))
				}
			}
		}
	}
}

func everySpec() (specs []QuantSpec) {
	for _, code := range []tensor.Type{tensor.Int4, tensor.Uint4, tensor.Int8, tensor.Uint8, tensor.Int16, tensor.Uint16} {
		specs = append(specs, QuantSpec{Code: code}, QuantSpec{Code: code, Symmetric: true, Rounding: tensor.RoundAway})
	}
	for _, precision := range []tensor.Type{{}, tensor.Float16, tensor.BFloat16, tensor.Float32} {
		divisors := map[tensor.Type]float32{tensor.Int4: 7.5, tensor.Int8: 127.5, tensor.Float8E4M3: 448, tensor.Float8E5M2: 0}
		for code, divisor := range divisors {
			specs = append(specs, QuantSpec{Code: code, Symmetric: true, Divisor: divisor, Precision: precision})
		}
	}
	return specs
}

func TestTiersQuantize(test *testing.T) {
	t := newTester(test)
	for _, spec := range everySpec() {
		q := mustQuantizer(test, spec)
		for _, group := range groupSizes {
			for round, n := range []int{lengths[len(lengths)-2], lengths[t.IntN(len(lengths))], 300} {
				scale := generate(groupsIn(n, group), func() float32 {
					return []float32{0.25, 0x1p-140, 0x1p120, 0.001 + t.Float32(), 0.001 + t.Float32()/50}[t.IntN(5)]
				})
				var zero []float32
				if t.IntN(3) > 0 {
					zero = generate(len(scale), func() float32 { return q.least + float32(t.IntN(int(q.greatest-q.least))) })
				}
				x := awkward[float32](t, n, false)
				for i := 0; i < n; i += 3 { // on and beside ties
					tie := float32(t.IntN(80)-40) / 2 * scale[i/group]
					x[i] = []float32{tie, math.Nextafter32(tie, 0), math.Nextafter32(tie, 2*tie)}[t.IntN(3)]
				}
				if round == 2 {
					x[t.IntN(n)] = math.Float32frombits(math.MaxUint32)
				}
				for _, of := range formatTypes {
					if stored := t.narrowed(x, of); of == tensor.Float32 || q.Reads(stored.format) {
						same(t, fmt.Sprint(of, spec, group, n), func() int {
							dst := blank[byte](t, n*spec.Code.Size())
							return settled(q.ApplyFloats(dst, lendFloats(t, stored), lend(t, scale), lend(t, zero), group), dst)
						})
					}
				}
				same(t, fmt.Sprint("counting ", spec, group, n), func() [2]int {
					dst := blank[byte](t, n*spec.Code.Size())
					clamped, nan := q.ApplyCounting(dst, lend(t, x), lend(t, scale), lend(t, zero), group)
					return [2]int{clamped, settled(nan, dst)}
				})
			}
		}
	}
}

func TestTiersCalibrate(test *testing.T) {
	t := newTester(test)
	for _, spec := range everySpec() {
		q := mustQuantizer(test, spec)
		for _, n := range lengths[1 : len(lengths)-1] {
			extent := func() float32 {
				return []float32{0, 0x1p-149, 0x1p-130, 1e-6, 1, 1, 1000}[t.IntN(7)] * (1 + t.Float32())
			}
			low, high := generate(n, func() float32 { return -extent() }), generate(n, extent)
			for _, extreme := range []float32{1, math.MaxFloat32, float32(math.Inf(1))} {
				i := t.IntN(n)
				low[i], high[i] = -min(extreme, math.MaxFloat32), extreme
				same(t, fmt.Sprint(spec, n, extreme), func() int {
					scale, zero := blank[float32](t, n), blank[float32](t, n)
					return settled(q.Calibrate(scale, zero, lend(t, low), lend(t, high)), scale, zero)
				})
			}
		}
	}
}

func TestTiersGroups(test *testing.T) {
	t := newTester(test)
	for _, group := range groupSizes {
		for _, n := range lengths {
			name, x := fmt.Sprint(group, n), awkward[float32](t, n, true)
			first, second := ordinary[float32](t, groupsIn(n, group)), ordinary[float32](t, groupsIn(n, group))
			sameMemory(t, "Dequantize "+name, func() {
				codes := lend(t, x)
				Dequantize(codes, codes, lend(t, first), lend(t, second), group)
			})
			sameMemory(t, "Dequantize without zeros "+name, func() {
				Dequantize(blank[float32](t, n), lend(t, x), lend(t, first), nil, group)
			})
			sameMemory(t, "Normalize "+name, func() { Normalize(blank[float32](t, n), lend(t, x), lend(t, first), lend(t, second), group) })
		}
	}
}

func TestTiersRanges(test *testing.T) {
	t := newTester(test)
	for _, of := range formatTypes {
		for _, group := range groupSizes {
			for _, n := range lengths {
				for _, x := range [][]float32{awkward[float32](t, n, true), ordinary[float32](t, n)} {
					checkRanges(t, of, x, group)
				}
			}
		}
	}
}

func checkRanges(t *tester, of tensor.Type, x []float32, group int) {
	name, stored := fmt.Sprint(of, group, len(x)), t.narrowed(x, of)
	blocks := groupsIn(len(x), group)
	extent := func() float32 { return float32(t.IntN(2)) * 8 * t.Float32() }
	low, high := generate(blocks, func() float32 { return -extent() }), generate(blocks, extent)
	sameMemory(t, "RangeGroups "+name, func() { RangeGroups(lend(t, low), lend(t, high), lendFloats(t, stored), group) })
	if group <= len(x) {
		low, high = ordinary[float32](t, group), ordinary[float32](t, group)
		rows := stored.Slice(0, len(x)/group*group)
		sameMemory(t, "RangeRows "+name, func() { RangeRows(lend(t, low), lend(t, high), lendFloats(t, rows)) })
	}
}

func TestTiersSums(t *testing.T) {
	checkSums[float32](newTester(t))
	checkSums[float64](newTester(t))
}

func checkSums[T float](t *tester) {
	for _, n := range lengths {
		for _, a := range [][]T{ordinary[T](t, n), awkward[T](t, n, false), awkward[T](t, n, true), make([]T, n)} {
			same(t, fmt.Sprint("SumSquares ", n), func() float64 { return sumSquares(lend(t, a)) })
			same(t, fmt.Sprint("Summarize ", n), func() Summary { return summarize(lend(t, a)) })
			b := awkward[T](t, n, true)
			for i := range b {
				b[i] = []T{b[i], a[i], a[i], a[i] * 1.01, a[i] + 0.25}[t.IntN(5)]
			}
			for _, limit := range []tolerance{{}, {0.25, 0}, {1e-8, 0.01}, {math.Inf(1), 0}} {
				same(t, fmt.Sprint("Compare ", n, limit), func() Difference { return compare(lend(t, a), lend(t, b), limit) })
			}
			for _, row := range groupSizes {
				if whole := n / row * row; whole > 0 {
					sameMemory(t, fmt.Sprint("UnitRows ", n, row), func() { unitRows(blank[T](t, whole), lend(t, a[:whole]), row) })
				}
			}
		}
	}
}

func TestTiersBits(test *testing.T) {
	t := newTester(test)
	for _, n := range lengths {
		for _, width := range []int{1, 2, 3, 4, 8, 16} {
			src := t.bytes(n * width)
			sameMemory(t, fmt.Sprint("Swap ", n, width), func() { in := lend(t, src); Swap(in, in, width) })
		}
		for _, of := range numericTypes() {
			src, limits := t.bytes(n*of.Size()), [][]byte{nil, make([]byte, of.Size()), t.bytes(of.Size()), t.bytes(of.Size())}
			limits[2][of.Size()-1] &^= 0x40 // not NaN
			limits[3][of.Size()-1] &^= 0x40
			low, high := limits[t.IntN(4)], limits[t.IntN(4)]
			sameMemory(t, fmt.Sprintf("Clip %v %d to %x..%x", of, n, low, high), func() {
				Clip(of, blank[byte](t, len(src)), lend(t, src), low, high)
			})
			if of.IsFloat() {
				with := Replacements{t.bytes(of.Size()), t.bytes(of.Size()), t.bytes(of.Size())}
				sameMemory(t, fmt.Sprintf("NanToNum %v %d", of, n), func() { NanToNum(of, blank[byte](t, len(src)), lend(t, src), with) })
			}
		}
		codes, table := t.bytes(3*n), [16]float32(awkward[float32](t, 16, true))
		sameMemory(t, fmt.Sprint("Lookup ", n), func() { Lookup(blank[float32](t, 3*n), lend(t, codes), &table) })
	}
}

func TestTiersPack(test *testing.T) {
	t := newTester(test)
	for _, n := range append([]int{2, 5, 7, 8, 9, 101}, lengths[1:]...) {
		rows := 1 + t.IntN(2+2000/n)
		codes, packed := t.bytes(rows*n), (n+1)/2*rows
		for _, flip := range []byte{0, 0x88} {
			sameMemory(t, fmt.Sprint("PackNibbles ", n), func() { PackNibbles(blank[byte](t, packed), lend(t, codes), n, flip) })
			for _, signed := range []bool{false, true} {
				sameMemory(t, fmt.Sprint("UnpackNibbles ", n), func() {
					UnpackNibbles(blank[byte](t, rows*n), lend(t, codes[:packed]), n, signed, flip)
				})
			}
		}
		for _, withNaN := range []bool{false, true} {
			x := awkward[float32](t, rows*n, withNaN)
			same(t, fmt.Sprint("PackSigns ", n), func() int { return PackSigns(blank[byte](t, (n+7)/8*rows), lend(t, x), n) })
		}
	}
}

func TestNothingIsAllocated(t *testing.T) {
	c := mustCast(t, tensor.Int64, tensor.Float16, CastOptions{})
	q := mustQuantizer(t, QuantSpec{Code: tensor.Uint8})
	onEveryTier(func() {
		// These arrays stay on the stack only if no kernel lets a slice escape.
		if allocations := testing.AllocsPerRun(3, func() {
			var x, y, low, high [1001]float32
			var raw, out [8008]byte
			var table [16]float32
			c.Apply(out[:], raw[:])
			RangeGroups(low[:], high[:], formatFloat16.Floats(raw[:2000]), 3)
			RangeRows(low[:7], high[:7], Float32s(x[:]))
			q.Calibrate(y[:], nil, low[:], high[:])
			q.Apply(out[:], x[:], y[:], low[:], 7)
			Dequantize(x[:], x[:], y[:], nil, 32)
			Normalize(x[:], x[:], low[:], y[:], 1)
			UnitRows(x[:], y[:], 77)
			Summarize(x[:])
			Compare(x[:], y[:], 0, 0)
			Clip(tensor.Float16, out[:], raw[:], raw[:2], nil)
			Swap(out[:], raw[:], 4)
			PackNibbles(out[:], raw[:], 8, 0)
			UnpackNibbles(out[:], raw[:500], 8, true, 0)
			PackSigns(out[:], x[:], 77)
			Lookup(x[:], raw[:1001], &table)
		}); allocations != 0 {
			t.Errorf("%v allocations on %v", allocations, active)
		}
	})
}
