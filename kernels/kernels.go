// Package kernels computes on the values of dense, little-endian slices.
//
// The kernels allocate nothing and are safe for concurrent use. Byte slices need no alignment.
// A destination may overlap its source only where a function says so. Plain Go defines each
// kernel; the vector tiers give the same bits and leave short tails and rare values to it.
package kernels

import (
	"unsafe"

	"github.com/tproc/tproc/kernels/tier"
)

//go:generate go run -C _generate ./values ..

// active is a variable so that tests can run every tier.
var active = tier.Active()

// stripLength is how many values pass through scratch memory at a time, to stay in the L1 cache.
const stripLength = 2048

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	float  interface{ float32 | float64 }
	number interface{ integer | float }
)

// vectorPart is how many of n values a vector kernel that takes step values at a time can do.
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

// byWidth picks the kernel for T.
func byWidth[T float](single, double kernel) kernel {
	if sizeOf[T]() == 4 {
		return single
	}
	return double
}

// cacheLineSlack is the spare float32s that a buffer needs for onCacheLine.
const cacheLineSlack = 16

// onCacheLine skips to the first cache line of buffer, since a vector that spans two costs double.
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
