package main

import "math"

// widened is a float type on which a kernel computes in float64. It is loaded and stored a pair of vectors at a time,
// which is Lanes values.
type widened struct {
	name          string
	source        source // unused for float64
	size          int
	firstOverflow float32 // the least magnitude that rounds to infinity
}

var (
	wideFloat64  = widened{name: "Float64", size: 8}
	widenedTypes = []widened{
		{"Float32", fromFloat32, 4, float32(math.Inf(1))},
		{"Float16", fromFloat16, 2, 65520},
		{"BFloat16", fromBFloat16, 2, 0x1.ffp127},
		wideFloat64,
	}
)

// shift is the left shift that turns a count of values into bytes.
func (t widened) shift() int { return 1 + t.size/4 }

// load loads the index-th pair of vectors at p.
func (t widened) load(m machine, p scalar, index int) [2]vector {
	if t.size == 2 {
		return m.ToDoubles(t.source.load(m, p, index))
	}
	from := map[int]floats{4: single, 8: double}[t.size]
	return [2]vector{loadDoubles(m, from, p, 2*index), loadDoubles(m, from, p, 2*index+1)}
}

// store rounds once, and stores the index-th pair of vectors at p. It flags a result that is not finite, and may store
// anything in its place.
func (t widened) store(m machine, p scalar, index int, pair [2]vector) {
	if t == wideFloat64 {
		for half, x := range pair {
			m.Flag(m.Compare(greaterInt64, abs64(m, x), float64s(m, math.MaxFloat64)))
			storeDoubles(m, double, p, 2*index+half, x)
		}
		return
	}
	if t.size == 2 {
		const sticky = 1<<(53-16) - 1 // see Cast.stickyBits
		for half, x := range pair {
			pair[half] = roundToOdd(m, x, m.Constant(sticky), m.Constant(math.MaxUint64^sticky))
		}
	}
	x := m.ToSingles(pair)
	m.Flag(m.Compare(greaterInt, abs(m, x), word(m, math.Float32bits(t.firstOverflow)-1)))
	if t.source == fromBFloat16 {
		x = m.Shift(shiftRight, roundTopHalf(m, x), 16)
	}
	m.StoreAs(p, index*m.Lanes()*t.size, t.source.stored, x)
}
