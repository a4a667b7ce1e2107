package tensor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxRank is the most axes that a tensor may have.
	MaxRank = 32
	// MaxBytes is the largest tensor, 4 PiB. It leaves room to widen any tensor without overflow.
	MaxBytes = 1 << 52
	// MaxForEmpty limits what is made for a tensor without elements: its scales, the empty lists of its Arrow column, and
	// the rows that a split divides. A shape like [0, 1<<40] takes no bytes in its file, so without a limit a tiny input
	// could ask for a huge output.
	MaxForEmpty = 1 << 20
)

// Shape is a tensor's extent along each axis, or an index into one. Rank 0 holds one element.
type Shape []int64

// Count is the number of elements. It can overflow, so check an untrusted shape with Bytes first.
func (s Shape) Count() int64 {
	count := int64(1)
	for _, extent := range s {
		count *= extent
	}
	return count
}

// Bytes is the size of a tensor of this shape. It refuses a rank or size past the limits,
// a negative extent, and, for a block type such as q4_0, values that do not fill whole blocks.
func (s Shape) Bytes(t Type) (int64, error) {
	if len(s) > MaxRank {
		return 0, fmt.Errorf("rank %d is past the limit of %d", len(s), MaxRank)
	}
	bound := int64(max(1, t.Size()/max(1, t.BlockValues())))
	for _, extent := range s {
		if extent < 0 {
			return 0, fmt.Errorf("shape %v has a negative extent", s)
		}
		// An empty tensor's other extents are bounded too, since they become strides.
		if extent > MaxBytes/bound {
			return 0, fmt.Errorf("shape %v of %v is past the limit of 4 PiB", s, t)
		}
		bound *= max(1, extent)
	}
	values := int64(max(1, t.BlockValues()))
	if s.Count()%values != 0 {
		return 0, fmt.Errorf("shape %v does not fill whole %v blocks of %d values", s, t, values)
	}
	return s.Count() / values * int64(t.Size()), nil
}

// Last is the extent of the last axis, or 1 for a scalar.
func (s Shape) Last() int64 {
	if len(s) == 0 {
		return 1
	}
	return s[len(s)-1]
}

// FillsBlocks reports whether the last axis holds a whole number of the blocks of t.
func (s Shape) FillsBlocks(t Type) bool { return s.Last()%int64(t.BlockValues()) == 0 }

// Equal reports whether the shapes are the same.
func (s Shape) Equal(other Shape) bool { return slices.Equal(s, other) }

// Clone returns a copy.
func (s Shape) Clone() Shape { return append(Shape{}, s...) }

// Strides gives the byte strides of C order.
func (s Shape) Strides(size int) []int64 {
	strides := make([]int64, len(s))
	s.PutStrides(strides, size)
	return strides
}

// PutStrides is like Strides, but fills a slice that the caller provides.
func (s Shape) PutStrides(strides []int64, size int) {
	step := int64(size)
	for axis := len(s) - 1; axis >= 0; axis-- {
		strides[axis] = step
		step *= s[axis]
	}
}

// Axis turns an axis that may count from the end into an index of s.
func (s Shape) Axis(axis int) (int, error) {
	rank := len(s)
	if rank == 0 {
		return 0, fmt.Errorf("axis %d is out of range: a scalar has no axes", axis)
	}
	if axis < -rank || axis >= rank {
		return 0, fmt.Errorf("axis %d is out of range for shape %v; use %d to %d", axis, s, -rank, rank-1)
	}
	return (axis + rank) % rank, nil
}

// Grid cuts the shape into cells of one shape, and counts the cells along each axis. Cells at the far edges may be short.
// A cell extent of 0 stands for the whole of an empty axis, which counts as one cell.
func (s Shape) Grid(cell Shape) Shape {
	grid := make(Shape, len(s))
	for axis, extent := range s {
		grid[axis] = 1
		if cell[axis] > 0 {
			grid[axis] = CeilDiv(extent, cell[axis])
		}
	}
	return grid
}

// Unravel gives the index of the element at a position in C order.
func (s Shape) Unravel(position int64) Shape {
	index := make(Shape, len(s))
	for axis := len(s) - 1; axis >= 0; axis-- {
		index[axis] = position % s[axis]
		position /= s[axis]
	}
	return index
}

// String prints as [2, 3].
func (s Shape) String() string {
	parts := make([]string, len(s))
	for axis, extent := range s {
		parts[axis] = strconv.FormatInt(extent, 10)
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

// CeilDiv divides a count, rounding up.
func CeilDiv[T int | int64](n, by T) T { return (n + by - 1) / by }

// Range picks Count indices along one axis: Start, Start+Step and so on. Step may be negative.
type Range struct{ Start, Step, Count int64 }

// All is the range of a whole axis.
func All(extent int64) Range { return Range{Step: 1, Count: extent} }

// Pick gives the single range that is equivalent to picking r, and then inner from the result.
func (r Range) Pick(inner Range) Range {
	return Range{Start: r.Start + inner.Start*r.Step, Step: r.Step * inner.Step, Count: inner.Count}
}

// Within reports whether r picks distinct indices that all lie in [0, extent).
func (r Range) Within(extent int64) bool {
	switch {
	case r.Count <= 0:
		return r.Count == 0
	case r.Start < 0 || r.Start >= extent:
		return false
	case r.Count == 1:
		return true
	case r.Step > 0:
		return r.Count-1 <= (extent-1-r.Start)/r.Step
	}
	return r.Step < 0 && r.Count-1 <= -(r.Start/r.Step)
}
