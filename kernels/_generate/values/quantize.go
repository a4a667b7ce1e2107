package main

import "math"

// precision rounds float32s that are not NaN to a shorter float.
type precision func(m machine, x vector) vector

func unrounded(_ machine, x vector) vector { return x }

func halfPrecision(m machine, x vector) vector { return m.ThroughHalf(x) }

func bfloatPrecision(m machine, x vector) vector {
	return m.Binary(and, roundTopHalf(m, x), word(m, 0xffff0000))
}

// formula computes a result from a value and its two parameters, such as a scale and a zero point.
type formula func(x, first, second vector) vector

// clampCounter counts the lanes that were clamped. It takes a function that emits the mask, so that a kernel that does
// not count emits no comparison.
type clampCounter func(clamped func() mask)

func uncounted(func() mask) {}

// mapping is a loop that applies a formula to n values.
type mapping func(m machine, from source, to memoryType, ahead distance, f formula)

func quantizeKernels() (kernels []kernel) {
	// addForms adds a kernel for each way in which values can share their parameters.
	addForms := func(name string, emit func(machine, mapping)) {
		kernels = append(kernels,
			kernel{name: name, emit: func(m machine) { emit(m, mapGroups) }},
			kernel{name: name + "Each", emit: func(m machine) { emit(m, mapEach) }})
	}
	// add adds a quantizer of float32s, and of any other sources.
	add := func(name string, to memoryType, prepare func(machine, clampCounter) formula, others ...source) {
		for _, from := range append([]source{fromFloat32}, others...) {
			addForms(name+from.suffix, func(m machine, loop mapping) { quantize(m, loop, from, to, prepare(m, uncounted)) })
		}
	}
	// addCounting is like add, and also adds a quantizer of float32s that counts the clamped values of each lane in
	// counts.
	addCounting := func(name string, to memoryType, prepare func(machine, clampCounter) formula, others ...source) {
		add(name, to, prepare, others...)
		addForms(name+"Counting", func(m machine, loop mapping) {
			total := m.Variable(m.Load(m.Argument(argCounts), 0))
			count := func(clamped func() mask) { m.Fold(addInt, total, m.Keep(clamped(), word(m, 1))) }
			quantize(m, loop, fromFloat32, to, prepare(m, count))
			m.Store(m.Argument(argCounts), 0, total)
		})
	}
	addCounting("quantizeInt8", int8s, quantizeInteger(unrounded, unrounded), fromFloat16, fromBFloat16)
	add("quantizeInt8Float16", int8s, quantizeInteger(unrounded, halfPrecision), fromFloat16)
	add("quantizeInt8BFloat16", int8s, quantizeInteger(unrounded, bfloatPrecision), fromBFloat16)
	addCounting("quantizeInt8Away", int8s, quantizeInteger(tiesAway, unrounded))
	addCounting("quantizeInt16", int16s, quantizeInteger(unrounded, unrounded))
	addCounting("quantizeInt16Away", int16s, quantizeInteger(tiesAway, unrounded))
	addCounting("quantizeE4M3", uint8s, e4m3.quantize(unrounded), fromFloat16, fromBFloat16)
	add("quantizeE4M3Float16", uint8s, e4m3.quantize(halfPrecision), fromFloat16)
	add("quantizeE4M3BFloat16", uint8s, e4m3.quantize(bfloatPrecision), fromBFloat16)
	addCounting("quantizeE5M2", uint8s, e5m2.quantize(unrounded))
	for _, from := range sources {
		kernels = append(kernels, kernel{name: "quantizeInt8" + from.suffix + "HalfSteps", emit: func(m machine) {
			quantize(m, mapHalfSteps, from, int8s, quantizeInteger(unrounded, unrounded)(m, uncounted))
		}})
	}
	addForms("dequantize", func(m machine, loop mapping) {
		loop(m, fromFloat32, words, near, func(x, scale, zero vector) vector {
			return m.Binary(single.mul, m.Binary(single.sub, x, zero), scale)
		})
	})
	addForms("normalize", func(m machine, loop mapping) {
		loop(m, fromFloat32, words, near, func(x, std, mean vector) vector {
			return m.Binary(single.div, m.Binary(single.sub, x, mean), std)
		})
	})
	return append(kernels,
		kernel{name: "calibrateSymmetric", emit: calibrateSymmetric(unrounded)},
		kernel{name: "calibrateFloat16", emit: calibrateSymmetric(halfPrecision)},
		kernel{name: "calibrateBFloat16", emit: calibrateSymmetric(bfloatPrecision)},
		kernel{name: "calibrateAsymmetric", emit: calibrateAsymmetric},
		kernel{name: "spreadWide", emit: spread},
		kernel{name: "spreadNarrow", emit: spread, narrow: true})
}

// mapGroups applies f to groups of values that share one entry of first and one of second. A group is a whole number of
// steps. After each group, second advances by step bytes.
func mapGroups(m machine, from source, to memoryType, ahead distance, f formula) {
	dst, src, first, second := m.Argument(argDst), m.Argument(argSrc), m.Argument(argFirst), m.Argument(argSecond)
	group, secondStep := m.Argument(argGroup), m.Argument(argStep)
	m.RepeatBy(m.Argument(argN), group, func() {
		a, b := nextParameters(m, first, second, secondStep)
		m.Repeat(m.Copy(group), vectorStep, func() {
			mapStep(m, dst, src, from.stored, to, ahead, func(_ int, x vector) vector { return f(from.widen(m, x), a, b) })
		})
	})
}

// mapHalfSteps is mapGroups for groups of half a step.
func mapHalfSteps(m machine, from source, to memoryType, ahead distance, f formula) {
	dst, src, first, second := m.Argument(argDst), m.Argument(argSrc), m.Argument(argFirst), m.Argument(argSecond)
	secondStep := m.Argument(argStep)
	m.Repeat(m.Argument(argN), vectorStep, func() {
		var a, b vector
		mapStep(m, dst, src, from.stored, to, ahead, func(i int, x vector) vector {
			if i*m.Lanes()%(vectorStep/2) == 0 {
				a, b = nextParameters(m, first, second, secondStep)
			}
			return f(from.widen(m, x), a, b)
		})
	})
}

// nextParameters loads the parameters of one group, and moves first and second on to the next.
func nextParameters(m machine, first, second, secondStep scalar) (a, b vector) {
	a, b = m.Broadcast(first, 0, 4), m.Broadcast(second, 0, 4)
	m.Advance(first, 4)
	m.AdvanceBy(second, secondStep, 0)
	return a, b
}

// mapEach applies f to values that each have their own entries in first and second. It always prefetches near: such
// scales are mostly those of columns, which a pass of their own measures, so the values come straight from memory.
func mapEach(m machine, from source, to memoryType, _ distance, f formula) {
	dst, src, first, second := m.Argument(argDst), m.Argument(argSrc), m.Argument(argFirst), m.Argument(argSecond)
	secondStep := m.Argument(argStep)
	m.Repeat(m.Argument(argN), vectorStep, func() {
		mapStep(m, dst, src, from.stored, to, near, func(i int, x vector) vector {
			return f(from.widen(m, x), m.Load(first, 4*m.Lanes()*i), m.Load(second, 4*m.Lanes()*i))
		})
		m.Advance(first, 4*vectorStep)
		m.AdvanceBy(second, secondStep, 0)
	})
}

// quantize runs loop over f, and flags any NaN among the inputs. It finds one by summing the inputs, which is half the
// work of comparing each. +Inf and -Inf together also flag, which is harmless.
func quantize(m machine, loop mapping, from source, to memoryType, f formula) {
	sums := [2]vector{m.Variable(word(m, 0)), m.Variable(word(m, 0))}
	seen := 0
	loop(m, from, to, nextTile, func(x, first, second vector) vector {
		seen++
		m.Fold(single.add, sums[seen%2], x)
		return f(x, first, second)
	})
	m.Flag(isNaN(m, m.Binary(single.add, sums[0], sums[1])))
}

func quotient(m machine, x, scale vector, round precision) vector {
	return round(m, m.Binary(single.div, x, scale))
}

// quantizeInteger rounds by adding an anchor, a float32 near which values are 1 apart. That rounds ties to even, and
// leaves the code in the low bits.
func quantizeInteger(round rounding, p precision) func(machine, clampCounter) formula {
	return func(m machine, count clampCounter) formula {
		anchored := func(x vector) vector { return m.Binary(single.add, x, float32s(m, 0x1.8p23)) }
		least, greatest := anchored(parameter(m, 0, 4)), anchored(parameter(m, 1, 4))
		return func(x, scale, zero vector) vector {
			code := m.Binary(single.add, anchored(round(m, quotient(m, x, scale, p))), zero)
			clamped := looseClamp(m, code, least, greatest)
			count(func() mask { return m.Compare(single.unequal, code, clamped) })
			return clamped
		}
	}
}

func (f float8) quantize(p precision) func(machine, clampCounter) formula {
	return func(m machine, count clampCounter) formula {
		greatest := parameter(m, 1, 4)
		return func(x, scale, _ vector) vector {
			q := quotient(m, x, scale, p)
			size := abs(m, q)
			count(func() mask { return m.Compare(greaterInt, size, greatest) })
			return withSign8(m, f.round(m, m.Binary(minInt32, size, greatest)), q)
		}
	}
}

// calibrate reads low from first and high from second, writes scales to dst and zero points to src,
// and flags a scale that is not finite.
func calibrate(m machine, scaleOf func(low, high, divisor vector) vector, zeroOf func(low, scale vector) vector) {
	scales, zeros, lows, highs := m.Argument(argDst), m.Argument(argSrc), m.Argument(argFirst), m.Argument(argSecond)
	divisor, emptyScale := parameter(m, 2, 4), parameter(m, 3, 4)
	m.Repeat(m.Argument(argN), m.Lanes(), func() {
		low := m.Load(lows, 0)
		scale := scaleOf(low, m.Load(highs, 0), divisor)
		m.Flag(m.Compare(greaterInt, abs(m, scale), float32s(m, math.MaxFloat32)))
		scale = m.Select(m.Compare(single.equal, scale, word(m, 0)), emptyScale, scale)
		m.Store(scales, 0, scale)
		m.Store(zeros, 0, zeroOf(low, scale))
		for _, p := range []scalar{scales, zeros, lows, highs} {
			m.Advance(p, 4*m.Lanes())
		}
	})
}

func calibrateSymmetric(round precision) func(machine) {
	return func(m machine) {
		middle := parameter(m, 4, 4)
		calibrate(m, func(low, high, divisor vector) vector {
			return round(m, m.Binary(single.div, m.Binary(looseMax, high, m.Binary(xor, low, word(m, signBit))), divisor))
		}, func(_, _ vector) vector { return middle })
	}
}

func calibrateAsymmetric(m machine) {
	least, greatest := parameter(m, 0, 4), parameter(m, 1, 4)
	calibrate(m, func(low, high, steps vector) vector {
		return m.Binary(single.div, m.Binary(single.sub, high, low), steps)
	}, func(low, scale vector) vector {
		zero := tiesToEven(m, m.Binary(single.sub, least, m.Binary(single.div, low, scale)))
		return unsignedZero(m, looseClamp(m, zero, least, greatest))
	})
}

// spread fills n rows, whose length is the first constant. A row gets step copies of its first entry of src, and then
// group copies of each following entry. The second constant is the distance between the first entries of consecutive
// rows. It writes whole groups and whole vectors, and so may write past the end of a row.
func spread(m machine) {
	dstRow, srcRow, group := m.Argument(argDst), m.Argument(argSrc), m.Argument(argGroup)
	columns, entries := m.Argument(argConstants), m.Argument(argConstants+8)
	m.Repeat(m.Argument(argN), 1, func() {
		dst := m.Copy(dstRow)
		src := m.Copy(srcRow)
		copies := m.Argument(argStep)
		done := m.Copy(group)
		m.RepeatBy(m.Copy(columns), done, func() {
			entry := m.Broadcast(src, 0, 4)
			to := m.Copy(dst)
			m.Repeat(m.Copy(copies), m.Lanes(), func() {
				m.Store(to, 0, entry)
				m.Advance(to, 4*m.Lanes())
			})
			m.Advance(src, 4)
			m.AdvanceBy(dst, copies, 2)
			m.Assign(done, copies)
			m.Assign(copies, group)
		})
		m.AdvanceBy(dstRow, columns, 2)
		m.AdvanceBy(srcRow, entries, 2)
	})
}
