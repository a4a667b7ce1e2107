package layout

import (
	"unsafe"

	"github.com/tproc/tproc/tensor"
)

// MaxRank is the most axes longer than 1 that a view may have.
const MaxRank = tensor.MaxRank + 2

// axis is a loop of n steps, each moving to bytes in the output and from bytes in the input.
type axis struct{ n, to, from int }

// part is at most n steps of a, from step start on.
func (a axis) part(start, n int) axis { return axis{min(n, a.n-start), a.to, a.from} }

// above and below say how far from its start the axis goes in the input.
func (a axis) above() int { return max(0, (a.n-1)*a.from) }
func (a axis) below() int { return max(0, (1-a.n)*a.from) }

// nearness is the shorter of the strides. Loops that stay near should be the inner ones.
func (a axis) nearness() int {
	if a.from == 0 {
		return abs(a.to)
	}
	return min(abs(a.to), abs(a.from))
}

func abs(n int) int { return max(n, -n) }

// job is a copy reduced to its fewest axes. Positions are kept as offsets, so that no pointer
// ever leaves its buffer.
type job struct {
	dst, src unsafe.Pointer
	to, from int  // of the first element
	dstSpan  int  // from the first element of the output to the end of the last
	srcStart int  // of the lowest element of the input
	srcEnd   int  // just past the highest element of the input
	width    int  // of an element, which takes in any inner run that is contiguous on both sides
	count    int  // of such elements
	cold     bool // the input is in no cache
	rank     int
	axes     [MaxRank]axis // innermost first
}

// reduce drops axes of extent 1, merges neighbours and checks bounds. It is false for an empty copy.
func (j *job) reduce(dst, src *tensor.View) bool {
	j.to, j.from, j.width, j.count = int(dst.Offset), int(src.Offset), dst.Size, 1
	dstEnd, srcStart, srcEnd := j.to+j.width, j.from, j.from+j.width
	for i := len(dst.Shape) - 1; i >= 0; i-- {
		a := axis{int(dst.Shape[i]), int(dst.Strides[i]), int(src.Strides[i])}
		if a.n == 0 {
			return false
		}
		dstEnd += (a.n - 1) * a.to
		srcStart -= a.below()
		srcEnd += a.above()
		j.add(a)
	}
	if j.width == 0 {
		return false
	}
	if j.to < 0 || dstEnd > len(dst.Data) || srcStart < 0 || srcEnd > len(src.Data) {
		panic("layout: a view reaches outside its data")
	}
	j.dst, j.src = unsafe.Pointer(unsafe.SliceData(dst.Data)), unsafe.Pointer(unsafe.SliceData(src.Data))
	j.dstSpan, j.srcStart, j.srcEnd = dstEnd-j.to, srcStart, srcEnd
	return true
}

// add puts an axis outside those that the job has.
func (j *job) add(a axis) {
	if a.n == 1 {
		return
	}
	if j.rank == 0 && a.to == j.width && a.from == j.width {
		j.width *= a.n
		return
	}
	j.count *= a.n
	if j.rank > 0 {
		if last := &j.axes[j.rank-1]; a.to == last.n*last.to && a.from == last.n*last.from {
			last.n *= a.n
			return
		}
	}
	j.axes[j.rank] = a
	j.rank++
}

// loops is a nest of axes, innermost first.
type loops []axis

// nearestFirst orders the loops so that successive passes share cache lines and pages.
func (l loops) nearestFirst() loops {
	for i := 1; i < len(l); i++ {
		for k := i; k > 0 && l[k].nearness() < l[k-1].nearness(); k-- {
			l[k], l[k-1] = l[k-1], l[k]
		}
	}
	return l
}

// pop takes off the innermost loop, or makes one of a single step.
func (l loops) pop() (axis, loops) {
	if len(l) == 0 {
		return axis{n: 1}, nil
	}
	return l[0], l[1:]
}

// each visits every position of the nest.
func (l loops) each(to, from int, visit func(to, from int)) {
	if len(l) == 0 {
		visit(to, from)
		return
	}
	outer, inner := l[len(l)-1], l[:len(l)-1]
	for range outer.n {
		if len(inner) == 0 {
			visit(to, from)
		} else {
			inner.each(to, from, visit)
		}
		to += outer.to
		from += outer.from
	}
}

// repeat extends a table of offsets by an outer axis of n steps, as far as its capacity allows.
func repeat(table []int, n, stride int) []int {
	period := len(table)
	table = table[:min(cap(table), period*n)]
	for i, rest := 0, table[period:]; i < len(rest); i++ {
		rest[i] = table[i] + stride
	}
	return table
}
