//go:build exhaustive

package kernels

import (
	"math"
	"testing"

	"github.com/tproc/tproc/tensor"
)

// TestEveryFloat32 casts all 2^32 patterns to each small float on every tier. It finds the expected codes
// by walking up the float32s, and moving to the next code at each midpoint.
func TestEveryFloat32(t *testing.T) {
	const batch = 1 << 14
	options := CastOptions{Overflow: tensor.OverflowInf}
	src, want, got := make([]uint32, 2*batch), make([]uint16, 2*batch), make([]byte, 4*batch)
	for _, to := range []tensor.Type{tensor.Float16, tensor.BFloat16, tensor.Float8E4M3, tensor.Float8E5M2} {
		c, codeOf := mustCast(t, tensor.Float32, to, options), codeWalker(to)
		for first := uint32(0); first < signBit; first += batch {
			for i := range uint32(batch) {
				code := codeOf(first + i)
				src[i], src[batch+i] = first+i, first+i|signBit
				want[i], want[batch+i] = code, code|1<<(to.Bits()-1)
			}
			wanted := view[byte](want)
			if to.Size() == 1 {
				wanted = wanted[:len(want)]
				convert(wanted, want)
			}
			onEveryTier(func() {
				c.Apply(got, view[byte](src))
				if i := firstDifference(got[:len(wanted)], wanted); i >= 0 {
					i /= to.Size()
					t.Fatalf("%#x to %v on %v: got %#x, want %#x", src[i], to, active, bitsAt(got, to.Size(), i), bitsAt(wanted, to.Size(), i))
				}
			})
		}
	}
}

// codeWalker gives the codes of positive float32 patterns, which must come in rising order.
func codeWalker(to tensor.Type) func(bits uint32) uint16 {
	value := func(code uint64) float64 { v, _ := exactOf(to, code).Float64(); return v }
	overflow, _ := exactOf(tensor.Float32, infinityBits).as(to, CastOptions{Overflow: tensor.OverflowInf})
	code, midpoint := uint64(0), value(1)/2
	return func(bits uint32) uint16 {
		if bits > infinityBits {
			nan, _ := exactOf(tensor.Float32, uint64(bits)).as(to, CastOptions{})
			return uint16(nan)
		}
		if v := float64(math.Float32frombits(bits)); code < overflow && (v > midpoint || v == midpoint && code%2 == 1) {
			code++
			if code+1 < overflow {
				midpoint = (value(code) + value(code+1)) / 2
			} else if code < overflow {
				midpoint = value(code) + (value(code)-value(code-1))/2
			}
		}
		return uint16(code)
	}
}
