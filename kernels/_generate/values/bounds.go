package main

import "math"

// bounds stand for the least and the greatest value that each lane has seen. They are never NaN.
type bounds struct{ low, high vector }

// ordering is a way to compare the values of a source.
type ordering interface {
	// perVector is how many values a vector holds.
	perVector(m machine) int
	// zero gives new bounds that hold only zero.
	zero(m machine) bounds
	// include extends b by the index-th vector of the values at p, skipping NaN.
	include(m machine, b bounds, p scalar, index int)
	// merging gives the operations that merge two lows, and two highs.
	merging() (low, high operation)
	// floats gives the bounds of each 32-bit lane as float32s.
	floats(m machine, b bounds) bounds
}

// ordering gives the fastest way to compare the values of a group.
func (s source) ordering() ordering {
	switch s {
	case fromFloat16:
		return asBits{infinity: 0x7c00, widenTop: widenTopFloat16}
	case fromBFloat16:
		return asBits{infinity: infinityBits >> 16, widenTop: widenTopBFloat16}
	}
	return asFloat32s{s}
}

// asFloat32s compares values after widening them.
type asFloat32s struct{ from source }

func (asFloat32s) perVector(m machine) int { return m.Lanes() }

func (asFloat32s) zero(m machine) bounds {
	return bounds{m.Variable(word(m, 0)), m.Variable(word(m, 0))}
}

func (o asFloat32s) include(m machine, b bounds, p scalar, index int) {
	b.includeFloat32s(m, o.from.load(m, p, index))
}

func (asFloat32s) merging() (low, high operation) { return looseMin, looseMax }

func (asFloat32s) floats(_ machine, b bounds) bounds { return b }

func (b bounds) includeFloat32s(m machine, x vector) {
	m.Fold(single.min, b.low, x)
	m.Fold(single.max, b.high, x)
}

// asBits compares 16-bit floats as integers, which takes twice as many at a time. The greatest float has the greatest
// bits when they are read as signed, and the least float when they are read as unsigned.
//
// An offset is added first, which takes +Inf to the greatest signed integer and -Inf to the greatest unsigned one. So
// every NaN wraps around, and loses to zero in both readings.
type asBits struct {
	infinity uint16
	widenTop func(m machine, x vector) vector // widens the float in the top half of each 32-bit lane, unless it is NaN
}

func (o asBits) offset() uint16 { return math.MaxInt16 - o.infinity }

func (asBits) perVector(m machine) int { return 2 * m.Lanes() }

func (o asBits) zero(m machine) bounds {
	const negativeZero = 0x8000
	return bounds{m.Variable(halfWords(m, negativeZero+o.offset())), m.Variable(halfWords(m, o.offset()))}
}

func (o asBits) include(m machine, b bounds, p scalar, index int) {
	x := m.Binary(addInt16, m.Load(p, 4*m.Lanes()*index), halfWords(m, o.offset()))
	m.Fold(maxUint16, b.low, x)
	m.Fold(maxInt16, b.high, x)
}

func (asBits) merging() (low, high operation) { return maxUint16, maxInt16 }

func (o asBits) floats(m machine, b bounds) bounds {
	widen := func(merge operation, x vector) vector {
		top := m.Binary(merge, x, m.Shift(shiftLeft, x, 16))
		return o.widenTop(m, m.Binary(addInt16, top, halfWords(m, -o.offset())))
	}
	return bounds{widen(maxUint16, b.low), widen(maxInt16, b.high)}
}

func widenTopBFloat16(m machine, x vector) vector { return m.Binary(and, x, word(m, 0xffff0000)) }

// widenTopFloat16 moves the exponent and mantissa into place, and corrects the bias by a multiplication, which also
// handles subnormals. That makes 65536 of infinity.
func widenTopFloat16(m machine, x vector) vector {
	moved := m.Binary(and, m.Shift(shiftSigned, x, 3), word(m, signBit|0x7fff<<13))
	value := m.Binary(single.mul, moved, float32s(m, 0x1p112))
	infinite := m.Compare(single.atLeast, abs(m, value), float32s(m, 65536))
	return m.Binary(or, value, m.Keep(infinite, word(m, infinityBits)))
}
