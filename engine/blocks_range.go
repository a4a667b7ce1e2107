package engine

import (
	"math"

	"github.com/tproc/tproc/kernels"
)

// widenRanges folds every value of a walk into the low and high of its block.
func widenRanges(b *blockWalk[float32], low, high []float32) {
	length := int(b.axes[0].extent)
	// fold takes x for the columns of a row from from on.
	fold := func(x []float32, from, firstBlock int) {
		b.eachPiece(from, from+len(x), math.MaxInt32, func(column, n, block, group int) int {
			kernels.RangeGroups(low[firstBlock+block:], high[firstBlock+block:], x[column-from:][:n], group)
			return -1
		})
	}
	width := len(b.strip)
	if block := int(b.axes[0].block); length > width && block < width {
		width = width / block * block
	}
	b.eachBand(func(rows band) int {
		byColumns := rows.step == 0 && rows.rows >= sharedRows && b.axes[0].block < shortRow
		for from := 0; from < length; from += width {
			columns, together := min(length-from, width), 1
			if columns == length {
				together = b.rowsAtOnce(length, rows.rows)
			}
			columnLow, columnHigh := b.spare[0][:columns], b.spare[1][:columns]
			if byColumns {
				clear(columnLow)
				clear(columnHigh)
			}
			for row := 0; row < rows.rows; row += together {
				x := b.widened(rows.at+row*length+from, min(together, rows.rows-row)*columns)
				if byColumns {
					kernels.RangeRows(columnLow, columnHigh, x)
					continue
				}
				for i := 0; len(x) > 0; i, x = i+1, x[columns:] {
					fold(x[:columns], from, rows.block+(row+i)*rows.step)
				}
			}
			if byColumns {
				fold(columnLow, from, rows.block)
				fold(columnHigh, from, rows.block)
			}
		}
		return -1
	})
}
