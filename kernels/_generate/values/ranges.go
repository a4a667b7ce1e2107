package main

// rangeKernels update the minimums at first, and the maximums at second, with the values of src.
func rangeKernels() []kernel {
	return []kernel{
		{name: "rangeGroupsWide", emit: rangeGroupsWide},
		{name: "rangeGroupsNarrow", emit: rangeGroupsNarrow, narrow: true},
		{name: "rangeRows", emit: rangeRows},
	}
}

// cover emits a loop over group values, width at a time. The first iteration advances by only the step argument, so
// that the last one ends exactly at the end of the group. The first two may overlap, but seeing a value twice does not
// change a range.
func cover(m machine, width int, pointers []scalar, visit func()) {
	move := m.Argument(argStep)
	m.Repeat(m.Argument(argGroup), width, func() {
		visit()
		for _, p := range pointers {
			m.AdvanceBy(p, move, 2)
		}
		m.Set(move, width)
	})
}

// rangeGroups finds the ranges of n groups. It keeps several independent minimums and maximums, called chains, so that
// each comparison need not wait for the one before.
func rangeGroups(m machine, width, chains int, load func(src scalar) []vector) {
	src, lows, highs := m.Argument(argSrc), m.Argument(argFirst), m.Argument(argSecond)
	m.Repeat(m.Argument(argN), 1, func() {
		var low, high []vector
		for range chains {
			low, high = append(low, m.Broadcast(lows, 0, 4)), append(high, m.Broadcast(highs, 0, 4))
		}
		cover(m, width, []scalar{src}, func() {
			m.Prefetch(src, 4*width)
			for i, x := range load(src) {
				m.Fold(single.min, low[i%chains], x)
				m.Fold(single.max, high[i%chains], x)
			}
		})
		for i := 1; i < chains; i++ {
			m.Fold(looseMin, low[0], low[i])
			m.Fold(looseMax, high[0], high[i])
		}
		m.StoreReduced(single.min, lows, low[0])
		m.StoreReduced(single.max, highs, high[0])
		m.Advance(lows, 4)
		m.Advance(highs, 4)
	})
}

func rangeGroupsWide(m machine) {
	rangeGroups(m, vectorStep, 2, func(src scalar) []vector { return m.LoadStep(src, words) })
}

// rangeGroupsNarrow reads four values at a time, and ORs them with the mask at dst, which turns those past the end of
// the group into NaN.
func rangeGroupsNarrow(m machine) {
	beyond := m.Load(m.Argument(argDst), 0)
	rangeGroups(m, 4, 1, func(src scalar) []vector { return []vector{m.Binary(or, m.Load(src, 0), beyond)} })
}

// rangeRows finds the range of each column of n values, in rows of group values. It goes down a step of columns at a
// time, keeping their ranges in registers.
func rangeRows(m machine) {
	columns, lows, highs := m.Argument(argSrc), m.Argument(argFirst), m.Argument(argSecond)
	n, row := m.Argument(argN), m.Argument(argGroup)
	cover(m, vectorStep, []scalar{columns, lows, highs}, func() {
		low, high := m.LoadStep(lows, words), m.LoadStep(highs, words)
		src, nextCall := m.Copy(columns), m.Copy(columns)
		m.AdvanceBy(nextCall, n, 2)
		m.RepeatBy(m.Copy(n), row, func() {
			m.Prefetch(nextCall, 4*vectorStep)
			for i := range low {
				x := m.Load(src, 4*m.Lanes()*i)
				m.Fold(single.min, low[i], x)
				m.Fold(single.max, high[i], x)
			}
			m.AdvanceBy(src, row, 2)
			m.AdvanceBy(nextCall, row, 2)
		})
		for i := range low {
			m.Store(lows, 4*m.Lanes()*i, unsignedZero(m, low[i]))
			m.Store(highs, 4*m.Lanes()*i, unsignedZero(m, high[i]))
		}
	})
}
