package main

// lowRankRows is how many rows share each load of the right factor.
const lowRankRows = 4

// mergeKernels add low-rank updates to matrices, and average arrays.
func mergeKernels() (kernels []kernel) {
	add := func(name string, emit func(machine)) { kernels = append(kernels, kernel{name: name, emit: emit}) }
	addLowRanks := func(suffix string, from, to widened) {
		add("lowRankRow"+suffix, func(m machine) { lowRank(m, from, to, 1) })
		add("lowRankRows"+suffix, func(m machine) { lowRank(m, from, to, lowRankRows) })
	}
	for _, t := range widenedTypes {
		addLowRanks(t.name, t, t)
		if t != wideFloat64 {
			addLowRanks(t.name+"Unrounded", t, wideFloat64)
		}
		add("addWeighted"+t.name, func(m machine) { addWeighted(m, t) })
		add("multiplyTo"+t.name, func(m machine) { applyAndRound(m, double.mul, t) })
		add("divideTo"+t.name, func(m machine) { applyAndRound(m, double.div, t) })
	}
	return kernels
}

// lowRank writes src + scale * (first.T @ second) for n columns of a few rows, which lie step values apart. The factors
// are group rows of float64s. The constants are the scale, the values from row to row of first and of second, and zero.
func lowRank(m machine, from, to widened, rows int) {
	// Sixteen running sums keep the multipliers busy. AVX2 has registers for only eight.
	pairs := 2
	if m.Lanes() == 8 && rows > 1 {
		pairs = 1
	}
	columns := pairs * m.Lanes()
	dst, src, right, step := m.Argument(argDst), m.Argument(argSrc), m.Argument(argSecond), m.Argument(argStep)
	m.Repeat(m.Argument(argN), columns, func() {
		products := multiplyFactors(m, right, rows, 2*pairs)
		dstRow, srcRow := m.Copy(dst), m.Copy(src)
		for _, sums := range products {
			m.Prefetch(srcRow, columns*from.size, nextStrip)
			for pair := range pairs {
				for half, x := range from.load(m, srcRow, pair) {
					m.Fold(double.add, sums[2*pair+half], x)
				}
				to.store(m, dstRow, pair, [2]vector(sums[2*pair:]))
			}
			m.AdvanceBy(dstRow, step, to.shift())
			m.AdvanceBy(srcRow, step, from.shift())
		}
		m.Advance(dst, columns*to.size)
		m.Advance(src, columns*from.size)
		m.Advance(right, columns*double.size)
	})
}

// multiplyFactors gives a block of lowRank's scaled product, as rows of vectors. Its columns start at right.
func multiplyFactors(m machine, right scalar, rows, vectors int) []row {
	zero := parameter(m, 3, double.size) // a Constant would hold a register throughout, and NEON has none left
	products := make([]row, rows)
	for i := range products {
		for range vectors {
			products[i] = append(products[i], m.Variable(zero))
		}
	}
	leftRow, rightRow := m.Argument(argFirst), m.Copy(right)
	leftStep, rightStep := m.Argument(argConstants+8), m.Argument(argConstants+16)
	m.Repeat(m.Argument(argGroup), 1, func() {
		var rights []vector
		for j := range vectors {
			rights = append(rights, loadDoubles(m, double, rightRow, j))
		}
		for i, sums := range products {
			left := m.Broadcast(leftRow, i*double.size, double.size)
			for j, sum := range sums {
				m.MultiplyAdd(sum, left, rights[j])
			}
		}
		m.AdvanceBy(leftRow, leftStep, double.shift())
		m.AdvanceBy(rightRow, rightStep, double.shift())
	})
	scale := parameter(m, 0, double.size)
	for _, sums := range products {
		for _, sum := range sums {
			m.Fold(double.mul, sum, scale)
		}
	}
	return products
}

// addWeighted writes first + src * weight for n values. dst and first are float64s, and the weight is the constant.
func addWeighted(m machine, from widened) {
	dst, src, sums := m.Argument(argDst), m.Argument(argSrc), m.Argument(argFirst)
	weight := parameter(m, 0, double.size)
	m.Repeat(m.Argument(argN), vectorStep, func() {
		m.Prefetch(src, vectorStep*from.size, near)
		for pair := range vectorStep / m.Lanes() {
			for half, x := range from.load(m, src, pair) {
				sum := loadDoubles(m, double, sums, 2*pair+half)
				storeDoubles(m, double, dst, 2*pair+half, m.Binary(double.add, sum, m.Binary(double.mul, x, weight)))
			}
		}
		m.Advance(dst, vectorStep*double.size)
		m.Advance(sums, vectorStep*double.size)
		m.Advance(src, vectorStep*from.size)
	})
}

// applyAndRound applies o to each of n float64s and the constant, and rounds the results.
func applyAndRound(m machine, o operation, to widened) {
	dst, src := m.Argument(argDst), m.Argument(argSrc)
	operand := parameter(m, 0, double.size)
	m.Repeat(m.Argument(argN), vectorStep, func() {
		for pair := range vectorStep / m.Lanes() {
			x := wideFloat64.load(m, src, pair)
			to.store(m, dst, pair, [2]vector{m.Binary(o, x[0], operand), m.Binary(o, x[1], operand)})
		}
		m.Advance(dst, vectorStep*to.size)
		m.Advance(src, vectorStep*double.size)
	})
}
