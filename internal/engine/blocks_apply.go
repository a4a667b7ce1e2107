package engine

import "github.com/tproc/tproc/kernels"

// stripKernel takes n values from position at on, of which value i has the parameters first[i/group] and second[i/group].
// It returns the index of a value that it refuses, or -1. It may get a value twice, unless blockWalk.once is set.
type stripKernel[T Float] func(at, n int, first, second []T, group int) (bad int)

// apply gives a kernel every value with its parameters, of which the second may be nil.
// It returns the position of a value that is refused, or -1.
func (b *blockWalk[T]) apply(parameters [2][]T, kernel stripKernel[T]) int {
	length, block := int(b.axes[0].extent), int(b.axes[0].block)
	ragged := block > 1 && block < shortRow && block%vectorValues != 0
	return b.eachBand(func(rows band) int {
		alike := rows.step == 0 && rows.rows >= sharedRows
		if length < shortRow && rows.rows > 1 || alike && (ragged || block == 1 && b.rowsAtOnce(length, rows.rows) > 1) {
			return b.applySpread(rows, parameters, kernel)
		}
		bad := -1
		for row := 0; row < rows.rows && bad < 0; row++ {
			bad = b.eachSegment(0, length, b.longest, func(column, n, block, group int) int {
				from := rows.block + row*rows.step + block
				count := (n + group - 1) / group
				return b.run(rows.at+row*length+column, n, subslice(parameters[0], from, count),
					subslice(parameters[1], from, count), group, kernel)
			})
		}
		return bad
	})
}

// applySpread copies the parameters out to one for each value, so that one kernel call can take several rows.
func (b *blockWalk[T]) applySpread(rows band, parameters [2][]T, kernel stripKernel[T]) int {
	length, block, phase := int(b.axes[0].extent), int(b.axes[0].block), int(b.axes[0].phase)
	for from := 0; from < length; from += len(b.strip) {
		columns := min(length-from, len(b.strip))
		together := 1
		if columns == length {
			together = b.rowsAtOnce(length, rows.rows)
		}
		for row := 0; row < rows.rows; row += together {
			count := min(together, rows.rows-row)
			var spread [2][]T
			for which, perBlock := range parameters {
				if perBlock == nil {
					continue
				}
				spread[which] = b.spare[which][:count*columns]
				if row == 0 || rows.step != 0 {
					how := kernels.Spreading{Rows: count, Columns: columns, Lead: block - (phase+from)%block, Group: block,
						Step: rows.step}
					kernels.Spread(b.spare[which], perBlock[rows.block+row*rows.step+(phase+from)/block:], how)
				}
			}
			if bad := b.run(rows.at+row*length+from, count*columns, spread[0], spread[1], 1, kernel); bad >= 0 {
				return bad
			}
		}
	}
	return -1
}

// run calls the kernel on n values from position at. It returns the position of a refused value, or -1.
func (b *blockWalk[T]) run(at, n int, first, second []T, group int, kernel stripKernel[T]) int {
	whole := n &^ (vectorValues - 1)
	if b.once || whole == 0 || whole == n || group != 1 && group != n {
		return positionOf(at, kernel(at, n, first, second, group))
	}
	// Repeating a few values in one more whole SIMD step is faster than doing the remainder one by one.
	for _, segment := range [2][2]int{{0, whole}, {n - vectorValues, vectorValues}} {
		from, count := segment[0], segment[1]
		first, second, group := first, second, min(group, count)
		if len(first) > 1 {
			first, second = subslice(first, from, count), subslice(second, from, count)
		}
		if bad := kernel(at+from, count, first, second, group); bad >= 0 {
			return at + from + bad
		}
	}
	return -1
}

func positionOf(at, bad int) int {
	if bad < 0 {
		return bad
	}
	return at + bad
}
