package main

// rangeKernels update the minimums at first, and the maximums at second, with the values of src. For groups, no
// minimum may be above zero, and no maximum below it.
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

// store writes bounds that are float32s.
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
	order := s.ordering()
	cover(m, vectorStep, func(move scalar) {
		m.Prefetch(src, vectorStep*s.stored.size, near)
		for i := range vectorStep / order.perVector(m) {
			order.include(m, chains[i%len(chains)], src, i)
		}
		m.AdvanceBy(src, move, s.shift())
	})
}

// rangeGroups finds the ranges of n groups, one at a time. next gives the bounds of the next group, as float32s.
func rangeGroups(m machine, next func(src scalar) bounds) {
	src, lows, highs := m.Argument(argSrc), m.Argument(argFirst), m.Argument(argSecond)
	m.Repeat(m.Argument(argN), 1, func() {
		b := next(src)
		m.StoreReduced(single.min, lows, m.Binary(looseMin, b.low, m.Broadcast(lows, 0, 4)))
		m.StoreReduced(single.max, highs, m.Binary(looseMax, b.high, m.Broadcast(highs, 0, 4)))
		m.Advance(lows, 4)
		m.Advance(highs, 4)
	})
}

func (s source) rangeGroupsWide(m machine) {
	order := s.ordering()
	lower, higher := order.merging()
	rangeGroups(m, func(src scalar) bounds {
		a, b := order.zero(m), order.zero(m)
		s.includeGroup(m, src, a, b)
		return order.floats(m, bounds{m.Binary(lower, a.low, b.low), m.Binary(higher, a.high, b.high)})
	})
}

// rangeGroupsNarrow reads four values at a time, and ORs them with the mask at dst, which turns those past the end of
// the group into NaN.
func (s source) rangeGroupsNarrow(m machine) {
	beyond := m.Load(m.Argument(argDst), 0)
	rangeGroups(m, func(src scalar) bounds {
		b := asFloat32s{s}.zero(m)
		cover(m, 4, func(move scalar) {
			m.Prefetch(src, 4*s.stored.size, near)
			b.includeFloat32s(m, m.Binary(or, s.load(m, src, 0), beyond))
			m.AdvanceBy(src, move, s.shift())
		})
		return b
	})
}

// rangeTogether finds the ranges of n groups, as many at a time as there are lanes. That takes fewer shuffles than
// reducing each group's lanes on their own. include extends bounds by the next perInclude groups.
func rangeTogether(m machine, order ordering, perInclude int, include func(src scalar, b bounds)) {
	src, lows, highs := m.Argument(argSrc), m.Argument(argFirst), m.Argument(argSecond)
	lower, higher := order.merging()
	// next gives the bounds of the next groups, which share the lanes evenly and in order.
	var next func(groups int) bounds
	next = func(groups int) bounds {
		if groups == perInclude {
			b := order.zero(m)
			include(src, b)
			return b
		}
		a, b := next(groups/2), next(groups/2)
		return bounds{m.Pairwise(lower, a.low, b.low), m.Pairwise(higher, a.high, b.high)}
	}
	m.Repeat(m.Argument(argN), m.Lanes(), func() {
		b := order.floats(m, next(m.Lanes()))
		m.Fold(looseMin, b.low, m.Load(lows, 0))
		m.Fold(looseMax, b.high, m.Load(highs, 0))
		b.store(m, lows, highs, 0)
		m.Advance(lows, 4*m.Lanes())
		m.Advance(highs, 4*m.Lanes())
	})
}

func (s source) rangeBatches(m machine) {
	rangeTogether(m, s.ordering(), 1, func(src scalar, b bounds) { s.includeGroup(m, src, b) })
}

// rangeHalfSteps is for groups of half a step.
func (s source) rangeHalfSteps(m machine) {
	const group = vectorStep / 2
	order := s.ordering()
	values := max(group, order.perVector(m))
	rangeTogether(m, order, values/group, func(src scalar, b bounds) {
		m.Prefetch(src, values*s.stored.size, near)
		for i := range values / order.perVector(m) {
			order.include(m, b, src, i)
		}
		m.Advance(src, values*s.stored.size)
	})
}

// rangeRows finds the range of each column of n values, in rows of group values. It goes down a step of columns at a
// time, keeping their ranges in registers.
func (s source) rangeRows(m machine) {
	columns, lows, highs := m.Argument(argSrc), m.Argument(argFirst), m.Argument(argSecond)
	n, row := m.Argument(argN), m.Argument(argGroup)
	// The values of the next call are prefetched in address order, in which main memory is fastest.
	nextCall := m.Copy(columns)
	m.AdvanceBy(nextCall, n, s.shift())
	cover(m, vectorStep, func(move scalar) {
		low, high := m.LoadStep(lows, words), m.LoadStep(highs, words)
		src := m.Copy(columns)
		m.RepeatBy(m.Copy(n), row, func() {
			m.Prefetch(nextCall, vectorStep*s.stored.size, near)
			for i := range low {
				bounds{low[i], high[i]}.includeFloat32s(m, s.load(m, src, i))
			}
			m.AdvanceBy(src, row, s.shift())
			m.Advance(nextCall, vectorStep*s.stored.size)
		})
		for i := range low {
			bounds{low[i], high[i]}.store(m, lows, highs, 4*m.Lanes()*i)
		}
		m.AdvanceBy(columns, move, s.shift())
		m.AdvanceBy(lows, move, 2)
		m.AdvanceBy(highs, move, 2)
	})
}
