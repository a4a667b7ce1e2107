package main

import (
	"fmt"
	"math"
)

// sumKernels compute in float64. Those that compute totals write them to dst, as rows of sumLanes partial results.
func sumKernels() (kernels []kernel) {
	for _, from := range []floats{single, double} {
		add := func(name string, emit func(machine, floats)) {
			name = fmt.Sprintf("%sFloat%d", name, 8*from.size)
			kernels = append(kernels, kernel{name: name, emit: func(m machine) { emit(m, from) }})
		}
		add("sumSquares", sumSquares)
		add("divide", divide)
		add("sumRowSquares", sumRowSquares)
		add("divideRows", divideRows)
		add("summarize", summarize)
		add("deviate", deviate)
		add("compare", compare)
		add("summarizeFinite", summarizeFinite)
		add("compareFinite", compareFinite)
		add("summarizeColumns", summarizeColumns)
	}
	return append(kernels, kernel{name: "norms", emit: norms})
}

// row is a running total. An ordered row has sumLanes lanes on every tier, so that its sum is added in the same order
// everywhere. An unordered row is a single vector, for counts and extremes, where order does not matter.
type row []vector

func orderedRow(m machine) (r row) {
	for range doubleVectors(m) {
		r = append(r, m.Variable(m.Constant(0)))
	}
	return r
}

func unorderedRow(m machine, start float64) row { return row{m.Variable(float64s(m, start))} }

func count(m machine, r row, holds mask) { m.Fold(double.add, r[0], m.Keep(holds, float64s(m, 1))) }

func addSquare(m machine, total, x vector) { m.Fold(double.add, total, m.Binary(double.mul, x, x)) }

// total visits n values of each source, a vector at a time, and then stores the rows.
func total(m machine, from floats, sources []scalar, rows []row, visit func(i int)) {
	m.Repeat(m.Argument(argN), sumLanes, func() {
		for i := range doubleVectors(m) {
			visit(i)
		}
		for _, p := range sources {
			m.Prefetch(p, sumLanes*from.size, near)
			m.Advance(p, sumLanes*from.size)
		}
	})
	dst := m.Argument(argDst)
	for index, r := range rows {
		for i, v := range r {
			m.Store(dst, 8*sumLanes*index+4*m.Lanes()*i, v)
		}
	}
}

func isFinite(m machine, x vector) mask {
	return m.Compare(double.equal, m.Binary(double.sub, x, x), m.Constant(0))
}

func sumSquares(m machine, from floats) {
	src := m.Argument(argSrc)
	sums := orderedRow(m)
	total(m, from, []scalar{src}, []row{sums}, func(i int) { addSquare(m, sums[i], loadDoubles(m, from, src, i)) })
}

func divide(m machine, from floats) {
	divisor := parameter(m, 0, 8)
	mapDoubles(m, from, from, func(x vector) vector { return m.Binary(double.div, x, divisor) })
}

// sumRowSquares writes the sum of squares of each of n rows of group values. It reads the first step values of a row in
// whole iterations, of which there is at least one. It then reads one more iteration's worth, masked by the lanes at
// first.
func sumRowSquares(m machine, from floats) {
	dst, rows, masks, length := m.Argument(argDst), m.Argument(argSrc), m.Argument(argFirst), m.Argument(argGroup)
	m.Repeat(m.Argument(argN), 1, func() {
		src := m.Copy(rows)
		sums := orderedRow(m)
		m.Repeat(m.Argument(argStep), sumLanes, func() {
			m.Prefetch(src, sumLanes*from.size, near)
			for i, sum := range sums {
				addSquare(m, sum, loadDoubles(m, from, src, i))
			}
			m.Advance(src, sumLanes*from.size)
		})
		m.Prefetch(src, 1, near)
		for i, sum := range sums {
			addSquare(m, sum, m.Binary(and, loadDoubles(m, from, src, i), loadDoubles(m, double, masks, i)))
		}
		for ; len(sums) > 1; sums = sums[:len(sums)/2] {
			for i, upper := range sums[len(sums)/2:] {
				m.Fold(double.add, sums[i], upper)
			}
		}
		m.StoreSum(dst, sums[0])
		m.Advance(dst, 8)
		m.AdvanceBy(rows, length, from.shift())
	})
}

// divideRows divides each of n rows of group values by its float64 at first. It reads and writes whole vectors.
func divideRows(m machine, from floats) {
	dstRow, srcRow, divisors, length := m.Argument(argDst), m.Argument(argSrc), m.Argument(argFirst), m.Argument(argGroup)
	m.Repeat(m.Argument(argN), 1, func() {
		dst := m.Copy(dstRow)
		src := m.Copy(srcRow)
		divisor := m.Broadcast(divisors, 0, 8)
		lanes := m.Lanes() / 2
		m.Repeat(m.Copy(length), lanes, func() {
			storeDoubles(m, from, dst, 0, m.Binary(double.div, loadDoubles(m, from, src, 0), divisor))
			m.Advance(dst, lanes*from.size)
			m.Advance(src, lanes*from.size)
		})
		m.Advance(divisors, 8)
		m.AdvanceBy(dstRow, length, from.shift())
		m.AdvanceBy(srcRow, length, from.shift())
	})
}

// norms takes the square roots of sums of squares. It gives 1 for a sum of 0, and flags a sum that is not finite.
func norms(m machine) {
	mapDoubles(m, double, double, func(sum vector) vector {
		m.Flag(m.Compare(double.unequal, m.Binary(double.sub, sum, sum), m.Constant(0)))
		return m.Unary(squareRoot64, m.Select(m.Compare(double.equal, sum, m.Constant(0)), float64s(m, 1), sum))
	})
}

func summarize(m machine, from floats) {
	src := m.Argument(argSrc)
	sums := orderedRow(m)
	low, high := unorderedRow(m, math.Inf(1)), unorderedRow(m, math.Inf(-1))
	finites, zeros, posInfs, negInfs := unorderedRow(m, 0), unorderedRow(m, 0), unorderedRow(m, 0), unorderedRow(m, 0)
	total(m, from, []scalar{src}, []row{sums, low, high, finites, zeros, posInfs, negInfs}, func(i int) {
		x := loadDoubles(m, from, src, i)
		zeroOrNaN := m.Binary(double.sub, x, x)
		finiteOrNaN := m.Binary(double.add, x, zeroOrNaN)
		m.Fold(double.min, low[0], finiteOrNaN)
		m.Fold(double.max, high[0], finiteOrNaN)
		finite := m.Compare(double.equal, zeroOrNaN, zeroOrNaN)
		m.Fold(double.add, sums[i], m.Keep(finite, x))
		count(m, finites, finite)
		count(m, zeros, m.Compare(double.equal, x, m.Constant(0)))
		count(m, posInfs, m.Compare(double.equal, x, float64s(m, math.Inf(1))))
		count(m, negInfs, m.Compare(double.equal, x, float64s(m, math.Inf(-1))))
	})
}

func deviate(m machine, from floats) {
	src := m.Argument(argSrc)
	mean := parameter(m, 0, 8)
	sums := orderedRow(m)
	total(m, from, []scalar{src}, []row{sums}, func(i int) {
		x := loadDoubles(m, from, src, i)
		addSquare(m, sums[i], m.Keep(isFinite(m, x), m.Binary(double.sub, x, mean)))
	})
}

func compare(m machine, from floats) {
	first, second := m.Argument(argFirst), m.Argument(argSecond)
	errors, signals, largest, closes := orderedRow(m), orderedRow(m), unorderedRow(m, 0), unorderedRow(m, 0)
	total(m, from, []scalar{first, second}, []row{errors, signals, largest, closes}, func(i int) {
		a, b := loadDoubles(m, from, first, i), loadDoubles(m, from, second, i)
		same := m.Either(m.Both(m.Compare(double.unequal, a, a), m.Compare(double.unequal, b, b)), m.Compare(double.equal, a, b))
		finite := m.Compare(double.equal, m.Binary(double.sub, a, a), m.Binary(double.sub, b, b))
		distance := m.Keep(finite, abs64(m, m.Binary(double.sub, a, b)))
		signal := m.Keep(finite, abs64(m, b))
		addSquare(m, errors[i], distance)
		addSquare(m, signals[i], signal)
		m.Fold(double.max, largest[0], distance)
		// The tolerances are read afresh because AVX2 has no registers left for them.
		allowed := m.Binary(double.add, m.Binary(double.mul, signal, parameter(m, 1, 8)), parameter(m, 0, 8))
		count(m, closes, m.Either(same, m.Both(finite, m.Compare(double.atLeast, allowed, distance))))
	})
}

// summarizeFinite is a faster summarize that assumes finite values, and so does not count them. If there is any other
// value, the sum is not finite, which tells the caller.
func summarizeFinite(m machine, from floats) {
	src := m.Argument(argSrc)
	sums := orderedRow(m)
	low, high := unorderedRow(m, math.Inf(1)), unorderedRow(m, math.Inf(-1))
	finites, zeros := unorderedRow(m, 0), unorderedRow(m, 0)
	total(m, from, []scalar{src}, []row{sums, low, high, finites, zeros}, func(i int) {
		x := loadDoubles(m, from, src, i)
		m.Fold(double.min, low[0], x)
		m.Fold(double.max, high[0], x)
		m.Fold(double.add, sums[i], x)
		count(m, zeros, m.Compare(double.equal, x, m.Constant(0)))
	})
}

// compareFinite is a faster compare that assumes finite values. If there is any other value, the squared error is not
// finite, which tells the caller.
func compareFinite(m machine, from floats) {
	first, second := m.Argument(argFirst), m.Argument(argSecond)
	errors, signals, largest, closes := orderedRow(m), orderedRow(m), unorderedRow(m, 0), unorderedRow(m, 0)
	total(m, from, []scalar{first, second}, []row{errors, signals, largest, closes}, func(i int) {
		b := loadDoubles(m, from, second, i)
		distance := abs64(m, m.Binary(double.sub, loadDoubles(m, from, first, i), b))
		signal := abs64(m, b)
		addSquare(m, errors[i], distance)
		addSquare(m, signals[i], signal)
		m.Fold(double.max, largest[0], distance)
		allowed := m.Binary(double.add, m.Binary(double.mul, signal, parameter(m, 1, 8)), parameter(m, 0, 8))
		count(m, closes, m.Compare(double.atLeast, allowed, distance))
	})
}
