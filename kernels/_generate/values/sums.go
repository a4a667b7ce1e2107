package main

import (
	"fmt"
	"math"
)

// sumKernels compute in float64. Those that total write rows of sumLanes float64s to dst.
func sumKernels() (kernels []kernel) {
	for _, from := range []floats{single, double} {
		add := func(name string, emit func(machine, floats)) {
			kernels = append(kernels, kernel{name: fmt.Sprintf("%sFloat%d", name, 8*from.size), emit: func(m machine) { emit(m, from) }})
		}
		add("sumSquares", sumSquares)
		add("divide", divide)
		add("divideByRoots", divideByRoots)
		add("summarize", summarize)
		add("deviate", deviate)
		add("compare", compare)
		add("summarizeFinite", summarizeFinite)
		add("compareFinite", compareFinite)
	}
	return kernels
}

// row is a running total. An ordered one has sumLanes lanes on every tier; any other has one vector.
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
			m.Prefetch(p, sumLanes*from.size)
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
	src, sums := m.Argument(argSrc), orderedRow(m)
	total(m, from, []scalar{src}, []row{sums}, func(i int) { addSquare(m, sums[i], loadDoubles(m, from, src, i)) })
}

func divide(m machine, from floats) {
	divisor := parameter(m, 0, 8)
	mapDoubles(m, from, from, func(x vector) vector { return m.Binary(double.div, x, divisor) })
}

// divideByRoots divides each value by the square root of its own float64 at first.
func divideByRoots(m machine, from floats) {
	squares := m.Argument(argFirst)
	mapDoubles(m, from, from, func(x vector) vector {
		root := m.Unary(squareRoot64, m.Load(squares, 0))
		m.Advance(squares, 4*m.Lanes())
		return m.Binary(double.div, x, root)
	})
}

func summarize(m machine, from floats) {
	src, sums := m.Argument(argSrc), orderedRow(m)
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
	src, mean, sums := m.Argument(argSrc), parameter(m, 0, 8), orderedRow(m)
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

// summarizeFinite is summarize for finite values, which it does not count. Any other leaves the sum not finite.
func summarizeFinite(m machine, from floats) {
	src, sums := m.Argument(argSrc), orderedRow(m)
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

// compareFinite is compare for finite values. Any other leaves the squared error not finite.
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
