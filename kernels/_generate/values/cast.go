package main

import (
	"fmt"
	"math"
)

// castKernels convert to and from float32. cast_vector.go in package kernels sets their constants.
func castKernels() []kernel {
	kernels := []kernel{
		{name: "decodeBool", emit: decodeBool},
		{name: "decodeInt8", emit: decodeInteger(int8s)},
		{name: "decodeUint8", emit: decodeInteger(uint8s)},
		{name: "decodeInt16", emit: decodeInteger(int16s)},
		{name: "decodeUint16", emit: decodeInteger(uint16s)},
		{name: "decodeInt32", emit: decodeInt32},
		{name: "decodeInt64", emit: decodeInt64},
		{name: "decodeE4M3", emit: e4m3.decode},
		{name: "decodeE5M2", emit: e5m2.decode},
		{name: "decodeFloat16", emit: func(m machine) { mapValues(m, halves, words, unchanged) }},
		{name: "decodeBFloat16", emit: decodeBFloat16},
		{name: "decodeFloat64", emit: decodeFloat64},
		{name: "encodeBool", emit: encodeBool},
		{name: "encodeE4M3", emit: e4m3.encode},
		{name: "encodeE5M2", emit: e5m2.encode},
		{name: "encodeFloat16", emit: encodeFloat16},
		{name: "encodeBFloat16", emit: encodeBFloat16},
		{name: "encodeFittingFloat16", emit: func(m machine) { mapValues(m, words, halves, unchanged) }},
		{name: "encodeFittingBFloat16", emit: encodeFittingBFloat16},
		{name: "encodeFloat64", emit: func(m machine) { mapDoubles(m, single, double, unchanged) }},
	}
	for _, to := range []memoryType{int8s, int16s, words, int64s} {
		name := fmt.Sprintf("encodeInt%d", 8*to.size)
		kernels = append(kernels,
			kernel{name: name + "Zero", emit: encodeInteger(to, towardZero)},
			kernel{name: name + "Even", emit: encodeInteger(to, tiesToEven)},
			kernel{name: name + "Away", emit: encodeInteger(to, tiesAway)})
	}
	return kernels
}

func decodeBool(m machine) {
	mapValues(m, uint8s, words, func(x vector) vector { return m.Keep(m.Compare(greaterInt, x, word(m, 0)), float32s(m, 1)) })
}

func encodeBool(m machine) {
	mapValues(m, words, uint8s, func(x vector) vector { return m.Binary(minUint32, abs(m, x), word(m, 1)) })
}

func decodeInteger(from memoryType) func(machine) {
	return func(m machine) { mapValues(m, from, words, func(x vector) vector { return m.Unary(toFloat, x) }) }
}

func decodeInt32(m machine) {
	low, high := parameter(m, 0, 4), parameter(m, 1, 4)
	mapValues(m, words, words, func(x vector) vector {
		m.Flag(m.Either(m.Compare(greaterInt, low, x), m.Compare(greaterInt, x, high)))
		return m.Unary(toFloat, x)
	})
}

func decodeInt64(m machine) {
	low, high := parameter(m, 0, 8), parameter(m, 1, 8)
	anchor := float64s(m, 0x1.8p52) // float64s near this are 1 apart, so adding to its bits adds to its value
	mapDoubles(m, double, single, func(x vector) vector {
		m.Flag(m.Either(m.Compare(greaterInt64, low, x), m.Compare(greaterInt64, x, high)))
		return m.Binary(double.sub, m.Binary(addInt64, x, anchor), anchor)
	})
}

func decodeFloat64(m machine) {
	sticky := parameter(m, 0, 8)
	kept := m.Binary(xor, sticky, m.Constant(math.MaxUint64))
	mapDoubles(m, double, single, func(x vector) vector {
		// Adding 1 to the exponent makes infinity and NaN negative, so one comparison finds the finite overflows.
		const lift = 1 << 52
		lifted := m.Binary(addInt64, abs64(m, x), m.Constant(lift))
		m.Flag(m.Compare(greaterInt64, lifted, m.Constant(math.Float64bits(math.MaxFloat32)+lift)))
		return roundToOdd(m, x, sticky, kept)
	})
}

// roundToOdd clears the low bits of float64s that sticky marks, and sets the next higher bit if any was set. kept is
// the complement of sticky.
func roundToOdd(m machine, x, sticky, kept vector) vector {
	carry := m.Binary(addInt64, m.Binary(and, x, sticky), sticky)
	return m.Binary(and, m.Binary(or, x, carry), kept)
}

func encodeInteger(to memoryType, round rounding) func(machine) {
	return func(m machine) {
		low, high := parameter(m, 0, 4), parameter(m, 1, 4)
		mapValues(m, words, to, func(x vector) vector {
			whole := round(m, x)
			clamped := looseClamp(m, m.Keep(m.Compare(single.equal, x, x), whole), low, high)
			m.Flag(m.Compare(single.unequal, whole, clamped))
			return m.Unary(toInt, clamped)
		})
	}
}

// overflows returns, and flags, the lanes whose magnitude is in [first, last]. Both bounds are float32 bits. It first
// adds an offset that makes everything above last negative, so that one comparison is enough.
func overflows(m machine, magnitude vector, first, last uint32) mask {
	lift := signBit - 1 - last
	over := m.Compare(greaterInt, m.Binary(addInt, magnitude, word(m, lift)), word(m, first+lift-1))
	m.Flag(over)
	return over
}

// replaceOverflows replaces each finite value whose magnitude is at least first with replacement, keeping its sign.
func replaceOverflows(m machine, x, replacement vector, first float32) vector {
	over := overflows(m, abs(m, x), math.Float32bits(first), infinityBits-1)
	return m.Select(over, m.Binary(or, sign(m, x), replacement), x)
}

func encodeFloat16(m machine) {
	replacement := parameter(m, 0, 4)
	mapValues(m, words, halves, func(x vector) vector { return replaceOverflows(m, x, replacement, 65520) })
}

// quieted adds -0, which changes nothing but a signalling NaN.
func quieted(m machine, x vector) vector { return m.Binary(single.add, x, word(m, signBit)) }

func decodeBFloat16(m machine) {
	mapValues(m, uint16s, words, func(x vector) vector { return quieted(m, m.Shift(shiftLeft, x, 16)) })
}

// roundTopHalf leaves the nearest bfloat16 in the top half of each lane that is not NaN.
// VCVTNEPS2BF16 is of no use here, since it flushes subnormals.
func roundTopHalf(m machine, x vector) vector {
	odd := m.Binary(and, m.Shift(shiftRight, x, 16), word(m, 1))
	return m.Binary(addInt, m.Binary(addInt, x, word(m, 0x7fff)), odd)
}

func encodeBFloat16(m machine) {
	replacement := parameter(m, 0, 4)
	mapValues(m, words, uint16s, func(x vector) vector {
		rounded := roundTopHalf(m, replaceOverflows(m, x, replacement, 0x1.ffp127))
		return m.Shift(shiftRight, m.Select(isNaN(m, x), m.Binary(or, x, word(m, quietBit)), rounded), 16)
	})
}

// encodeFittingBFloat16 is for values that are neither NaN nor too large.
func encodeFittingBFloat16(m machine) {
	mapValues(m, words, uint16s, func(x vector) vector { return m.Shift(shiftRight, roundTopHalf(m, x), 16) })
}

type float8 struct {
	mantissa      int
	bias, largest uint32
	hasInfinity   bool
	firstOverflow uint32 // the bits of the least float32 that rounds past the largest code
}

var (
	e4m3 = float8{3, 7, 0x7e, false, math.Float32bits(464) + 1}
	e5m2 = float8{2, 15, 0x7b, true, math.Float32bits(61440)}
)

func (f float8) decode(m machine) {
	mapValues(m, int8s, words, func(code vector) vector {
		magnitude := m.Binary(and, code, word(m, 0x7f))
		shifted := m.Shift(shiftLeft, magnitude, 23-f.mantissa)
		normal := m.Binary(addInt, shifted, word(m, (127-f.bias)<<23))
		// Read the code as a subnormal too: its value is then twice the normal reading, minus the smallest normal.
		// Whichever reading is right is the smaller of the two.
		subnormal := m.Binary(single.sub, m.Binary(addInt, normal, word(m, 1<<23)), word(m, (128-f.bias)<<23))
		special := word(m, infinityBits|quietBit)
		if f.hasInfinity {
			special = quieted(m, m.Binary(or, shifted, word(m, infinityBits)))
		}
		value := m.Select(m.Compare(greaterInt, magnitude, word(m, f.largest)), special, m.Binary(minInt32, normal, subnormal))
		return m.Binary(or, value, sign(m, code))
	})
}

// round leaves the code of a finite magnitude in the low byte of each lane.
func (f float8) round(m machine, magnitude vector) vector {
	shift := 23 - f.mantissa
	leastNormal := (128 - f.bias) << 23
	binade := m.Binary(maxInt32, m.Binary(and, magnitude, word(m, infinityBits)), word(m, leastNormal))
	// Add an anchor whose last mantissa bit is worth one step of the code. The addition rounds, and leaves the number
	// of steps in the low bits. The anchor's low byte is chosen to cancel the exponent's bias.
	anchor := m.Binary(addInt, binade, word(m, uint32(shift)<<23|-(leastNormal>>shift)&0xff))
	return m.Binary(addInt, m.Binary(single.add, magnitude, anchor), m.Shift(shiftRight, binade, shift))
}

func withSign8(m machine, code, x vector) vector {
	return m.Binary(or, code, m.Shift(shiftRight, sign(m, x), 24))
}

func (f float8) encode(m machine) {
	replacement := parameter(m, 0, 4)
	mapValues(m, words, uint8s, func(x vector) vector {
		magnitude := abs(m, x)
		lastNumber := uint32(infinityBits)
		special := word(m, 0x7f)
		if f.hasInfinity {
			lastNumber--
			special = m.Binary(and, m.Shift(shiftRight, quieted(m, x), 23-f.mantissa), special)
		}
		overflows(m, magnitude, f.firstOverflow, lastNumber)
		code := f.round(m, m.Binary(minInt32, magnitude, replacement))
		return withSign8(m, m.Select(m.Compare(greaterInt, magnitude, word(m, lastNumber)), special, code), x)
	})
}
