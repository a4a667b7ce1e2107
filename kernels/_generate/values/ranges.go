package main

// rangeKernels fold src into the least values at first and the greatest at second.
func rangeKernels() []kernel {
	return []kernel{
		{name: "rangeGroupsWide", emit: rangeGroupsWide},
		{name: "rangeGroupsNarrow", emit: rangeGroupsNarrow, narrow: true},
		{name: "rangeRows", emit: rangeRows},
	}
}

// cover visits group values, width at a time. The first move is by the step argument, so the first two visits
// overlap and the last ends with the group. Seeing a value twice does not change a range.
func cover(m machine, width int, pointers []scalar, visit func()) {
	move := m.Argument(argStep)
	m.Repeat(m.Argument(argGroup), width, func() {
		m.Prefetch(pointers[0], 4*width)
		visit()
		for _, p := range pointers {
			m.AdvanceBy(p, move, 2)
		}
		m.Set(move, width)
	})
}

// rangeGroups folds n groups. With several chains, a long group does not wait on each comparison.
func rangeGroups(m machine, width, chains int, load func(src scalar) []vector) {
	src, lows, highs := m.Argument(argSrc), m.Argument(argFirst), m.Argument(argSecond)
	m.Repeat(m.Argument(argN), 1, func() {
		var low, high []vector
		for range chains {
			low, high = append(low, m.Broadcast(lows, 0, 4)), append(high, m.Broadcast(highs, 0, 4))
		}
		cover(m, width, []scalar{src}, func() {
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

// rangeGroupsNarrow ORs each four values with the four at dst.
func rangeGroupsNarrow(m machine) {
	beyond := m.Load(m.Argument(argDst), 0)
	rangeGroups(m, 4, 1, func(src scalar) []vector { return []vector{m.Binary(or, m.Load(src, 0), beyond)} })
}

// rangeRows folds n values, in rows of group.
func rangeRows(m machine) {
	src := m.Argument(argSrc)
	m.RepeatBy(m.Argument(argN), m.Argument(argGroup), func() {
		lows, highs := m.Argument(argFirst), m.Argument(argSecond)
		cover(m, vectorStep, []scalar{src, lows, highs}, func() {
			for i, x := range m.LoadStep(src, words) {
				offset := 4 * m.Lanes() * i
				m.Store(lows, offset, unsignedZero(m, m.Binary(single.min, x, m.Load(lows, offset))))
				m.Store(highs, offset, unsignedZero(m, m.Binary(single.max, x, m.Load(highs, offset))))
			}
		})
	})
}
