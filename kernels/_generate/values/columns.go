package main

import "math"

// summarizeColumns describes sumLanes columns of n values each, in rows of group values. It writes five rows to dst: the
// sums, minimums, maximums, counts of zeros, and squared deviations from the mean. Constant 0 is n as a float64.
// Like summarizeFinite, it assumes finite values.
func summarizeColumns(m machine, from floats) {
	const together = 2 // vectors, whose four totals each fit in the registers of AVX2
	dst, top, rows, stride := m.Argument(argDst), m.Argument(argSrc), m.Argument(argN), m.Argument(argGroup)
	src, left := m.Copy(top), m.Copy(rows)
	for first := 0; first < doubleVectors(m); first += together {
		eachValue := func(visit func(i int, x vector)) {
			m.Assign(src, top)
			m.Assign(left, rows)
			m.Repeat(left, 1, func() {
				if first == 0 {
					m.Prefetch(src, 1, nextColumns)
				}
				for i := range together {
					visit(i, loadDoubles(m, from, src, first+i))
				}
				m.AdvanceBy(src, stride, from.shift())
			})
		}
		start := func(value float64) (r row) {
			for range together {
				r = append(r, m.Variable(float64s(m, value)))
			}
			return r
		}
		store := func(index int, r row) {
			for i, v := range r {
				m.Store(dst, 8*sumLanes*index+4*m.Lanes()*(first+i), v)
			}
		}

		sums, low, high, zeros := start(0), start(math.Inf(1)), start(math.Inf(-1)), start(0)
		eachValue(func(i int, x vector) {
			m.Fold(double.add, sums[i], x)
			m.Fold(double.min, low[i], x)
			m.Fold(double.max, high[i], x)
			count(m, zeros[i:], m.Compare(double.equal, x, m.Constant(0)))
		})
		for index, r := range []row{sums, low, high, zeros} {
			store(index, r)
		}
		var means row
		for _, sum := range sums {
			means = append(means, m.Variable(m.Binary(double.div, sum, parameter(m, 0, 8))))
		}
		squares := start(0)
		eachValue(func(i int, x vector) { addSquare(m, squares[i], m.Binary(double.sub, x, means[i])) })
		store(4, squares)
	}
}
