package engine

import (
	"math"

	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// For blocks narrower than narrowBlock, it is faster to find the range of each column first, and then combine the columns.
const narrowBlock = 128

// widenRanges extends the range [low, high] of each block to include all of its values in the walk.
func widenRanges(b *blockWalk[float32], valueType tensor.Type, low, high []float32) {
	r := ranges{blockWalk: b, low: low, high: high, length: int(b.axes[0].extent), width: len(b.strip)}
	r.format, r.inPlace = kernels.FloatFormatOf(valueType)
	block := int(b.axes[0].block)
	if r.length > r.width && block < r.width {
		r.width = r.width / block * block
	}
	b.eachBand(func(rows band) int {
		switch {
		case rows.step != 0 || rows.rows < sharedRows || block >= narrowBlock:
			r.foldRows(rows)
		case block == 1 && (r.length <= r.width || r.inPlace):
			r.foldColumns(rows, 0, low[rows.block:][:r.length], high[rows.block:][:r.length])
		default:
			r.foldThroughColumns(rows)
		}
		return -1
	})
}

// ranges is the state of widenRanges. To fold values is to extend their blocks' ranges by them.
type ranges struct {
	*blockWalk[float32]
	low, high     []float32
	length, width int // of a row, and of the segment of a row that is converted at once
	format        kernels.FloatFormat
	inPlace       bool // the kernels read the values as they are stored, in format
}

// floats gives n values from a position.
func (r *ranges) floats(at, n int) kernels.Floats {
	if r.inPlace {
		return r.format.Floats(r.stored(at, n))
	}
	return kernels.Float32s(r.widened(at, n))
}

// fold folds x, which holds a row's values from column from on. The row starts in block firstBlock.
func (r *ranges) fold(x kernels.Floats, from, firstBlock int) {
	r.eachSegment(from, from+x.Len(), math.MaxInt32, func(column, n, block, group int) int {
		kernels.RangeGroups(r.low[firstBlock+block:], r.high[firstBlock+block:], x.Slice(column-from, column-from+n), group)
		return -1
	})
}

func (r *ranges) foldRows(rows band) {
	together := r.rowsAtOnce(r.length, rows.rows)
	width := r.width
	if r.inPlace {
		width = r.length
	}
	for row := 0; row < rows.rows; row += together {
		for from := 0; from < r.length; from += width {
			columns := min(r.length-from, width)
			count := min(together, rows.rows-row)
			x := r.floats(rows.at+row*r.length+from, count*columns)
			for i := range count {
				r.fold(x.Slice(i*columns, (i+1)*columns), from, rows.block+(row+i)*rows.step)
			}
		}
	}
}

// foldColumns finds the range of each of some columns.
func (r *ranges) foldColumns(rows band, from int, low, high []float32) {
	together := 1
	if len(low) == r.length {
		together = len(r.strip) / r.length
		if r.inPlace {
			together = max(together, sharedRows)
		}
	}
	for row := 0; row < rows.rows; row += together {
		kernels.RangeRows(low, high, r.floats(rows.at+row*r.length+from, min(together, rows.rows-row)*len(low)))
	}
}

func (r *ranges) foldThroughColumns(rows band) {
	for from := 0; from < r.length; from += r.width {
		columns := min(r.length-from, r.width)
		low, high := r.spare[0][:columns], r.spare[1][:columns]
		clear(low)
		clear(high)
		r.foldColumns(rows, from, low, high)
		r.fold(kernels.Float32s(low), from, rows.block)
		r.fold(kernels.Float32s(high), from, rows.block)
	}
}
