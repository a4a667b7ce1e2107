package ggml

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

func abs(v float32) float32 { return math.Float32frombits(math.Float32bits(v) &^ (1 << 31)) }

// peak is the first value of the largest magnitude, or +0 if all are zero.
func peak(x []float32) float32 {
	var best, magnitude float32
	for _, v := range x {
		if abs(v) > magnitude {
			best, magnitude = v, abs(v)
		}
	}
	return best
}

// bounds returns the least and the greatest value. If both -0 and +0 qualify, it returns the one that comes first.
func bounds(x []float32) (low, high float32) {
	low, high = x[0], x[0]
	for _, v := range x {
		if v < low {
			low = v
		}
		if v > high {
			high = v
		}
	}
	return low, high
}

// nearest rounds to an integer, with ties to even, by adding a constant that leaves the integer in the mantissa. Beyond
// 2^22 the result is meaningless, but it is the same as llama.cpp's.
func nearest(v float32) int32 {
	return int32(math.Float32bits(v+3<<22)&(1<<23-1)) - 1<<22
}

func clamp(code, low, high int32) int32 { return min(max(code, low), high) }

func getHalf(field []byte) float32 {
	return float16.Frombits(binary.LittleEndian.Uint16(field)).Float32()
}

// putHalf stores v as a float16, and reports whether that is finite.
func putHalf(field []byte, v float32) bool {
	half := float16.Fromfloat32(v)
	binary.LittleEndian.PutUint16(field, half.Bits())
	return half.IsFinite()
}
