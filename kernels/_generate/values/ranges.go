package main

import "math"

// rangeKernels update the minimums at first, and the maximums at second, with the values of src.
func rangeKernels() (kernels []kernel) {
	for _, from := range sources {
		kernels = append(kernels,
			kernel{name: "rangeGroupsWide" + from.suffix, emit: from.rangeGroupsWide},
			kernel{name: "rangeGroupsNarrow" + from.suffix, emit: from.rangeGroupsNarrow, narrow: true},
			kernel{name: "rangeBatches" + from.suffix, emit: from.rangeBatches},
			kernel{name: "rangeHalfSteps" + from.suffix, emit: from.rangeHalfSteps},
			kernel{name: "rangeRows" + from.suffix, emit: from.rangeRows})
	}
	return kernels
}

// bounds are the least and the greatest value that each lane has seen. They are never NaN.
type bounds struct{ low, high vector }

// emptyBounds have seen no value.
func emptyBounds(m machine) bounds {
	infinity := float32(math.Inf(1))
	return bounds{m.Variable(float32s(m, infinity)), m.Variable(float32s(m, -infinity))}
}

func (b bounds) include(m machine, x vector) {
	m.Fold(single.min, b.low, x)
	m.Fold(single.max, b.high, x)
}

func (b bounds) merge(m machine, other bounds) {
	m.Fold(looseMin, b.low, other.low)
	m.Fold(looseMax, b.high, other.high)
}

func (b bounds) store(m machine, lows, highs scalar, offset int) {
	m.Store(lows, offset, unsignedZero(m, b.low))
	m.Store(highs, offset, unsignedZero(m, b.high))
}

// cover emits a loop over group values, width at a time. Each visit must end by advancing move values. The
// first move is only the step argument, so that the last visit ends exactly at the end of the group. The first two may
// overlap, but seeing a value twice does not change a range.
func cover(m machine, width int, visit func(move scalar)) {
	move := m.Argument(argStep)
	m.Repeat(m.Argument(argGroup), width, func() {
		visit(move)
		m.Set(move, width)
	})
}

// includeGroup extends chains by the group at src, and moves src past it. The chains take the vectors in turn, so that
// each comparison need not wait for the one before.
func (s source) includeGroup(m machine, src scalar, chains ...bounds) {
	cover(m, vectorStep, func(move scalar) {
		m.Prefetch(src, vectorStep*s.stored.size)
		for i := range vectorStep / m.Lanes() {
			chains[i%len(chains)].include(m, s.load(m, src, i))
		}
		m.AdvanceBy(src, move, s.shift())
	})
}

// rangeGroups finds the ranges of n groups, one at a time. include extends bounds by the next group.
func rangeGroups(m machine, include func(src scalar, b bounds)) {
	src, lows, highs := m.Argument(argSrc), m.Argument(argFirst), m.Argument(argSecond)
	m.Repeat(m.Argument(argN), 1, func() {
		b := bounds{m.Broadcast(lows, 0, 4), m.Broadcast(highs, 0, 4)}
		include(src, b)
		m.StoreReduced(single.min, lows, b.low)
		m.StoreReduced(single.max, highs, b.high)
		m.Advance(lows, 4)
		m.Advance(highs, 4)
	})
}

func (s source) rangeGroupsWide(m machine) {
	rangeGroups(m, func(src scalar, b bounds) {
		second := emptyBounds(m)
		s.includeGroup(m, src, b, second)
		b.merge(m, second)
	})
}

// rangeGroupsNarrow reads four values at a time, and ORs them with the mask at dst, which turns those past the end of
// the group into NaN.
func (s source) rangeGroupsNarrow(m machine) {
	beyond := m.Load(m.Argument(argDst), 0)
	rangeGroups(m, func(src scalar, b bounds) {
		cover(m, 4, func(move scalar) {
			m.Prefetch(src, 4*s.stored.size)
			b.include(m, m.Binary(or, s.load(m, src, 0), beyond))
			m.AdvanceBy(src, move, s.shift())
		})
	})
}

// rangeTogether finds the ranges of n groups, as many at a time as there are lanes. That takes fewer shuffles than
// reducing each group's lanes on their own. include extends bounds by the next group.
func rangeTogether(m machine, include func(src scalar, b bounds)) {
	src, lows, highs := m.Argument(argSrc), m.Argument(argFirst), m.Argument(argSecond)
	// next gives the bounds of the next groups, which share the lanes evenly and in order.
	var next func(groups int) bounds
	next = func(groups int) bounds {
		if groups == 1 {
			b := emptyBounds(m)
			include(src, b)
			return b
		}
		a, b := next(groups/2), next(groups/2)
		return bounds{m.Pairwise(looseMin, a.low, b.low), m.Pairwise(looseMax, a.high, b.high)}
	}
	m.Repeat(m.Argument(argN), m.Lanes(), func() {
		b := next(m.Lanes())
		m.Fold(single.min, b.low, m.Load(lows, 0))
		m.Fold(single.max, b.high, m.Load(highs, 0))
		b.store(m, lows, highs, 0)
		m.Advance(lows, 4*m.Lanes())
		m.Advance(highs, 4*m.Lanes())
	})
}

func (s source) rangeBatches(m machine) {
	rangeTogether(m, func(src scalar, b bounds) { s.includeGroup(m, src, b) })
}

// rangeHalfSteps is for groups of half a step.
func (s source) rangeHalfSteps(m machine) {
	const group = vectorStep / 2
	rangeTogether(m, func(src scalar, b bounds) {
		m.Prefetch(src, group*s.stored.size)
		for i := range group / m.Lanes() {
			b.include(m, s.load(m, src, i))
		}
		m.Advance(src, group*s.stored.size)
	})
}

// rangeRows finds the range of each column of n values, in rows of group values. It goes down a step of columns at a
// time, keeping their ranges in registers.
func (s source) rangeRows(m machine) {
	columns, lows, highs := m.Argument(argSrc), m.Argument(argFirst), m.Argument(argSecond)
	n, row := m.Argument(argN), m.Argument(argGroup)
	cover(m, vectorStep, func(move scalar) {
		low, high := m.LoadStep(lows, words), m.LoadStep(highs, words)
		src, nextCall := m.Copy(columns), m.Copy(columns)
		m.AdvanceBy(nextCall, n, s.shift())
		m.RepeatBy(m.Copy(n), row, func() {
			m.Prefetch(nextCall, vectorStep*s.stored.size)
			for i := range low {
				bounds{low[i], high[i]}.include(m, s.load(m, src, i))
			}
			m.AdvanceBy(src, row, s.shift())
			m.AdvanceBy(nextCall, row, s.shift())
		})
		for i := range low {
			bounds{low[i], high[i]}.store(m, lows, highs, 4*m.Lanes()*i)
		}
		m.AdvanceBy(columns, move, s.shift())
		m.AdvanceBy(lows, move, 2)
		m.AdvanceBy(highs, move, 2)
	})
}
