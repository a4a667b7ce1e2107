package main

import "math"

// How many values a kernel handles per iteration: vectorStep for most, and sumLanes for those that compute in float64.
const vectorStep, sumLanes = 32, 16

// The offsets of the fields of arguments, which main.go declares.
const (
	argDst = 8 * iota
	argSrc
	argFirst
	argSecond
	argN
	argGroup
	argStep
	argConstants
	argCounts = argConstants + 5*8
)

const (
	signBit      = 1 << 31
	infinityBits = 0x7f800000
	quietBit     = 0x00400000
)

func word(m machine, bits uint32) vector { return m.Constant(uint64(bits)<<32 | uint64(bits)) }

func halfWords(m machine, bits uint16) vector { return word(m, uint32(bits)<<16|uint32(bits)) }

func float32s(m machine, v float32) vector { return word(m, math.Float32bits(v)) }

func float64s(m machine, v float64) vector { return m.Constant(math.Float64bits(v)) }

// parameter returns a vector filled with one of the arguments' constants, taking its low size bytes.
func parameter(m machine, index, size int) vector {
	return m.Broadcast(m.Arguments(), argConstants+8*index, size)
}

func abs(m machine, x vector) vector { return m.Binary(and, x, word(m, signBit-1)) }

func abs64(m machine, x vector) vector { return m.Binary(and, x, m.Constant(1<<63-1)) }

func sign(m machine, x vector) vector { return m.Binary(and, x, word(m, signBit)) }

func unsignedZero(m machine, x vector) vector { return m.Binary(single.add, x, word(m, 0)) }

func isNaN(m machine, x vector) mask { return m.Compare(single.unequal, x, x) }

// looseClamp clamps values that are not NaN. A zero may lose its sign.
func looseClamp(m machine, x, low, high vector) vector {
	return m.Binary(looseMin, m.Binary(looseMax, x, low), high)
}

// rounding rounds float32s to whole numbers.
type rounding func(m machine, x vector) vector

func towardZero(m machine, x vector) vector { return m.Unary(roundZero, x) }

func tiesToEven(m machine, x vector) vector { return m.Unary(roundEven, x) }

// tiesAway adds just under a half, because adding 0.5 would round up the largest float below 0.5.
func tiesAway(m machine, x vector) vector {
	return towardZero(m, m.Binary(single.add, x, m.Binary(or, sign(m, x), float32s(m, 0.5-0x1p-25))))
}

// mapStep applies f to one step of src, writes it to dst, and moves both on.
func mapStep(m machine, dst, src scalar, from, to memoryType, ahead distance, f func(i int, x vector) vector) {
	m.Prefetch(src, vectorStep*from.size, ahead)
	values := m.LoadStep(src, from)
	for i, x := range values {
		values[i] = f(i, x)
	}
	m.StoreStep(dst, to, values)
	m.Advance(src, vectorStep*from.size)
	m.Advance(dst, vectorStep*to.size)
}

// mapValues applies f to n values.
func mapValues(m machine, from, to memoryType, f func(x vector) vector) {
	dst, src := m.Argument(argDst), m.Argument(argSrc)
	m.Repeat(m.Argument(argN), vectorStep, func() {
		mapStep(m, dst, src, from, to, near, func(_ int, x vector) vector { return f(x) })
	})
}

// loadDoubles loads the index-th vector of the values at p, which have type f, as float64s.
func loadDoubles(m machine, f floats, p scalar, index int) vector {
	if f.size == 4 {
		return m.LoadSingles(p, index*2*m.Lanes())
	}
	return m.Load(p, index*4*m.Lanes())
}

func storeDoubles(m machine, f floats, p scalar, index int, v vector) {
	if f.size == 4 {
		m.StoreSingles(p, index*2*m.Lanes(), v)
	} else {
		m.Store(p, index*4*m.Lanes(), v)
	}
}

// doubleVectors is how many vectors hold sumLanes float64s.
func doubleVectors(m machine) int { return 2 * sumLanes / m.Lanes() }

// mapDoubles applies f to n values in 64-bit lanes.
func mapDoubles(m machine, from, to floats, f func(x vector) vector) {
	dst, src := m.Argument(argDst), m.Argument(argSrc)
	m.Repeat(m.Argument(argN), sumLanes, func() {
		m.Prefetch(src, sumLanes*from.size, near)
		for i := range doubleVectors(m) {
			storeDoubles(m, to, dst, i, f(loadDoubles(m, from, src, i)))
		}
		m.Advance(src, sumLanes*from.size)
		m.Advance(dst, sumLanes*to.size)
	})
}

func unchanged(x vector) vector { return x }
