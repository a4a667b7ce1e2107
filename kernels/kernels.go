// Package kernels computes on dense, little-endian slices: casts, quantization, norms, clipping and statistics.
//
// The kernels allocate nothing and are safe for concurrent use. Byte slices need no alignment. A destination may
// overlap its source only where a function says so.
//
// Each kernel is defined by plain Go code. Generated assembly for each tier (a family of vector instructions: see
// package tier) gives the same bits faster. The assembly works in steps of a fixed number of values, and leaves the
// tail of a slice to the Go code. It may also flag its input, which means that it met a rare value such as a NaN or an
// overflow. The Go code then redoes that stretch.
package kernels

import (
	"unsafe"

	"github.com/tproc/tproc/kernels/tier"
)

//go:generate go run -C _generate ./values ..

// active is a variable so that tests can run every tier.
var active = tier.Active()

// stripLength is how many values pass through an intermediate buffer at a time. It keeps the buffer in the L1 cache.
const stripLength = 2048

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	float  interface{ float32 | float64 }
	number interface{ integer | float }
)

// vectorPart rounds n down to a multiple of step, which is how many of n values the assembly can take. It returns 0 if
// there is no vector tier.
func vectorPart(n, step int) int {
	if active == tier.Generic {
		return 0
	}
	return n &^ (step - 1)
}

// view reads the memory of s as elements of another type.
func view[To, From number](s []From) []To {
	return unsafe.Slice((*To)(address(s)), len(s)*sizeOf[From]()/sizeOf[To]())
}

func address[T number](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }

func sizeOf[T number]() int { return int(unsafe.Sizeof(T(0))) }

// byWidth returns single if T is float32, and double if it is float64.
func byWidth[T float](single, double kernel) kernel {
	if sizeOf[T]() == 4 {
		return single
	}
	return double
}

// cacheLineSlack is how many extra float32s a buffer needs, so that onCacheLine can align it.
const cacheLineSlack = 16

// onCacheLine returns buffer from its first cache-line boundary on. A vector that spans two lines costs twice as much
// to load.
func onCacheLine(buffer []float32) []float32 {
	return buffer[-uintptr(address(buffer))%64/4:]
}

// firstNaN gives the index of the first NaN in x, or -1.
func firstNaN(x []float32) int {
	for i, v := range x {
		if v != v {
			return i
		}
	}
	return -1
}
