package engine

import (
	"math"

	"github.com/tproc/tproc/kernels"
)

// For blocks narrower than narrowBlock, it is faster to find the range of each column first, and then combine the columns.
const narrowBlock = 128

// widenRanges extends the range [low, high] of each block to include all of its values in the walk.
func widenRanges(b *blockWalk[float32], low, high []float32) {
	r := ranges{b, low, high, int(b.axes[0].extent), len(b.strip)}
	block := int(b.axes[0].block)
	if r.length > r.width && block < r.width {
		r.width = r.width / block * block
	}
	b.eachBand(func(rows band) int {
		switch {
		case rows.step != 0 || rows.rows < sharedRows || block >= narrowBlock:
			r.foldRows(rows)
		case block == 1 && (r.length <= r.width || b.widen == nil):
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
}

// fold folds x, which holds a row's values from column from on. The row starts in block firstBlock.
func (r *ranges) fold(x []float32, from, firstBlock int) {
	r.eachSegment(from, from+len(x), math.MaxInt32, func(column, n, block, group int) int {
		kernels.RangeGroups(r.low[firstBlock+block:], r.high[firstBlock+block:], x[column-from:][:n], group)
		return -1
	})
}

func (r *ranges) foldRows(rows band) {
	together := r.rowsAtOnce(r.length, rows.rows)
	for row := 0; row < rows.rows; row += together {
		for from := 0; from < r.length; from += r.width {
			columns := min(r.length-from, r.width)
			x := r.widened(rows.at+row*r.length+from, min(together, rows.rows-row)*columns)
			for i := 0; len(x) > 0; i, x = i+1, x[columns:] {
				r.fold(x[:columns], from, rows.block+(row+i)*rows.step)
			}
		}
	}
}

// foldColumns finds the range of each of some columns.
func (r *ranges) foldColumns(rows band, from int, low, high []float32) {
	together := 1
	if len(low) == r.length {
		together = len(r.strip) / r.length
		if r.widen == nil {
			together = max(together, sharedRows)
		}
	}
	for row := 0; row < rows.rows; row += together {
		kernels.RangeRows(low, high, r.widened(rows.at+row*r.length+from, min(together, rows.rows-row)*len(low)))
	}
}

func (r *ranges) foldThroughColumns(rows band) {
	for from := 0; from < r.length; from += r.width {
		columns := min(r.length-from, r.width)
		low, high := r.spare[0][:columns], r.spare[1][:columns]
		clear(low)
		clear(high)
		r.foldColumns(rows, from, low, high)
		r.fold(low, from, rows.block)
		r.fold(high, from, rows.block)
	}
}
