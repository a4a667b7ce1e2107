package kernels

import (
	"math"
	"unsafe"
)

// groups holds the parameters of a slice: each run of size values has one entry in first and one in second, such as a
// scale and a zero point. A nil second means all zeros.
type groups[T float] struct {
	first, second []T
	size          int
}

// run returns the parameters of the group at index, and the index at which that group ends. Start is the index of some
// value in the group, and n is the number of values in all.
func (g *groups[T]) run(index, start, n int) (first, second T, end int) {
	if g.second != nil {
		second = g.second[index]
	}
	return g.first[index], second, start + min(n-start, g.size-(start-index*g.size))
}

// groupKernels are the two forms of a vector kernel that takes parameters.
type groupKernels struct {
	shared kernel // for groups that are whole vector steps, whose values share their parameters
	each   kernel // for values that each have their own parameters
}

// halfStepsOf gives a third form for some shared kernels. It is for groups of half a vector step.
var halfStepsOf = [math.MaxUint8 + 1]kernel{
	quantizeInt8:             quantizeInt8HalfSteps,
	quantizeInt8FromFloat16:  quantizeInt8FromFloat16HalfSteps,
	quantizeInt8FromBFloat16: quantizeInt8FromBFloat16HalfSteps,
}

// noSecond is the vector of zeros that stands in for a nil second slice. The kernels read it with a step of 0.
var noSecond [vectorStep]float32

// run applies the kernels to as long a prefix of x as they can take, and returns its length. The elements of dst are
// dstSize bytes each.
func (k groupKernels) run(dst []byte, dstSize int, x Floats, g groups[float32], c constants) (done int, flagged bool) {
	return k.runCounting(dst, dstSize, x, g, c, nil)
}

// laneCounts has a count for each lane of the widest vector.
type laneCounts [16]int32

// runCounting is like run, for kernels that also count the values that they clamp. They add to counts.
func (k groupKernels) runCounting(
	dst []byte, dstSize int, x Floats, g groups[float32], c constants, counts *laneCounts,
) (done int, flagged bool) {
	n := vectorPart(x.Len(), vectorStep)
	if n == 0 || k.shared == noKernel {
		return 0, false
	}
	// The assembly does not check bounds, so do that here.
	last := (n - 1) / g.size
	_, _ = dst[n*dstSize-1], g.first[last]
	if g.second != nil {
		_ = g.second[last]
	}
	call := groupCall{dst: dst, dstSize: dstSize, x: x.Slice(0, n), constants: c, counts: counts}
	switch {
	case g.size == 1:
		call.next(k.each, n, g, 0)
	case g.size >= n:
		g.size = n
		call.next(k.shared, n, g, 0)
	case g.size%vectorStep == 0:
		whole := n / g.size
		call.next(k.shared, whole*g.size, g, 0)
		if g.size = n - call.done; g.size > 0 {
			call.next(k.shared, g.size, g, whole)
		}
	case g.size == vectorStep/2 && halfStepsOf[k.shared] != noKernel:
		call.next(halfStepsOf[k.shared], n, g, 0)
	default:
		call.uneven(k, g)
	}
	return n, call.flagged
}

// groupCall is the progress of groupKernels.run.
type groupCall struct {
	dst           []byte
	x             Floats
	constants     constants
	counts        *laneCounts
	dstSize, done int
	flagged       bool
}

// next runs k on the next n values, with the parameters from index on.
func (c *groupCall) next(k kernel, n int, g groups[float32], index int) {
	a := arguments{
		dst: address(c.dst[c.done*c.dstSize:]), src: c.x.from(c.done).address(), n: n, group: g.size,
		first: address(g.first[index:]), second: unsafe.Pointer(&noSecond),
		constants: c.constants, counts: unsafe.Pointer(c.counts),
	}
	if g.second != nil {
		a.second = address(g.second[index:])
		a.step = 4
		if g.size == 1 {
			a.step *= vectorStep
		}
	}
	c.flagged = k.run(&a) || c.flagged
	c.done += n
}

// uneven handles groups that end in the middle of a vector step. For those steps it copies the parameters into buffers,
// one per value, and uses the kernel k.each.
func (c *groupCall) uneven(k groupKernels, g groups[float32]) {
	const strip, long = 1024, 256
	var buffers [2][strip + long + vectorStep + cacheLineSlack]float32
	for c.done < c.x.Len() {
		index := c.done / g.size
		rest := c.x.Len() - c.done
		left := g.size - c.done%g.size
		n := min(strip, rest)
		if g.size > long {
			if n = min(left, rest) &^ (vectorStep - 1); n > 0 {
				c.next(k.shared, n, groups[float32]{g.first, g.second, n}, index)
				continue
			}
			n = vectorStep
		}
		each := groups[float32]{size: 1}
		how := Spreading{Rows: 1, Columns: n, Lead: left, Group: g.size}
		each.first = Spread(onCacheLine(buffers[0][:]), g.first[index:], how)
		if g.second != nil {
			each.second = Spread(onCacheLine(buffers[1][:]), g.second[index:], how)
		}
		c.next(k.each, n, each, 0)
	}
}
