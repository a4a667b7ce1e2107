package layout

import (
	"unsafe"

	"github.com/tproc/tproc/tensor"
)

// MaxRank is the most axes longer than 1 that a view may have.
const MaxRank = tensor.MaxRank + 2

// axis is a loop of n steps. Each step advances the output by `to` bytes and the input by `from` bytes.
type axis struct{ n, to, from int }

// slice returns the steps [start, start+n) of a, or fewer if a ends first.
func (a axis) slice(start, n int) axis { return axis{min(n, a.n-start), a.to, a.from} }

// above and below return how many bytes the axis reaches above and below its starting point in the input.
func (a axis) above() int { return max(0, (a.n-1)*a.from) }
func (a axis) below() int { return max(0, (1-a.n)*a.from) }

// nearness is the smaller of the two strides, not counting a broadcast. Loops with small strides should be the inner
// ones.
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
	to, from int  // offsets of the first element
	dstSpan  int  // from the first element of the output to the end of the last
	srcStart int  // of the lowest element of the input
	srcEnd   int  // just past the highest element of the input
	width    int  // bytes per element; an inner run that is contiguous in both buffers counts as one element
	count    int  // of such elements
	cold     bool // the input is in no cache
	rank     int
	axes     [MaxRank]axis // innermost first
}

// reduce fills in the job: it drops axes of extent 1, merges adjacent axes where it can, and checks bounds. It returns
// false if there is nothing to copy.
func (j *job) reduce(dst, src *tensor.View) bool {
	j.to, j.from = int(dst.Offset), int(src.Offset)
	j.width = dst.Size
	j.count = 1
	dstEnd := j.to + j.width
	srcStart, srcEnd := j.from, j.from+j.width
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
	j.dstSpan = dstEnd - j.to
	j.srcStart, j.srcEnd = srcStart, srcEnd
	return true
}

// add appends a as the job's new outermost axis, or merges it into the current one.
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

// pop returns the innermost loop and the remaining ones. If there is none, it returns a loop of a single step.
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
