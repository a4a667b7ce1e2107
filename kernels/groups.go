package kernels

import "unsafe"

// groups pairs each run of size values with one entry of first and of second. A nil second is all zero.
type groups[T float] struct {
	first, second []T
	size          int
}

// run gives the parameters of the group at index, which holds value start, and where it ends among n values.
func (g *groups[T]) run(index, start, n int) (first, second T, end int) {
	if g.second != nil {
		second = g.second[index]
	}
	return g.first[index], second, start + min(n-start, g.size-(start-index*g.size))
}

// groupKernels are the two forms of a vector kernel that takes parameters.
type groupKernels struct {
	shared kernel // a group of whole vector steps shares them
	each   kernel // each value has its own
}

// noSecond stands in for a nil second slice; the kernels stay in place on it.
var noSecond [vectorStep]float32

// run applies the kernels to a prefix of x, writing elements of dstSize bytes, and gives its length.
func (k groupKernels) run(dst []byte, dstSize int, x []float32, g groups[float32], c constants) (done int, flagged bool) {
	return k.runCounting(dst, dstSize, x, g, c, nil)
}

// laneCounts has a count for each lane of the widest vector.
type laneCounts [16]int32

// runCounting is run for kernels that add to counts.
func (k groupKernels) runCounting(dst []byte, dstSize int, x []float32, g groups[float32], c constants, counts *laneCounts) (done int, flagged bool) {
	n := vectorPart(len(x), vectorStep)
	if n == 0 || k.shared == noKernel {
		return 0, false
	}
	// The assembly checks no bounds.
	last := (n - 1) / g.size
	_, _ = dst[n*dstSize-1], g.first[last]
	if g.second != nil {
		_ = g.second[last]
	}
	call := groupCall{dst: dst, dstSize: dstSize, x: x[:n], constants: c, counts: counts}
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
	default:
		call.uneven(k, g)
	}
	return n, call.flagged
}

// groupCall is the progress of groupKernels.run.
type groupCall struct {
	dst           []byte
	x             []float32
	constants     constants
	counts        *laneCounts
	dstSize, done int
	flagged       bool
}

// next runs k on the next n values, with the parameters from index on.
func (c *groupCall) next(k kernel, n int, g groups[float32], index int) {
	a := arguments{
		dst: address(c.dst[c.done*c.dstSize:]), src: address(c.x[c.done:]), n: n, group: g.size,
		first: address(g.first[index:]), second: unsafe.Pointer(&noSecond), constants: c.constants, counts: unsafe.Pointer(c.counts),
	}
	if g.second != nil {
		a.second, a.step = address(g.second[index:]), 4
		if g.size == 1 {
			a.step *= vectorStep
		}
	}
	c.flagged = k.run(&a) || c.flagged
	c.done += n
}

// uneven handles groups that end inside a vector step, by giving the values there a parameter each.
func (c *groupCall) uneven(k groupKernels, g groups[float32]) {
	const strip, long = 1024, 256
	var buffers [2][strip + long + vectorStep + cacheLineSlack]float32
	for c.done < len(c.x) {
		index, rest := c.done/g.size, len(c.x)-c.done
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
