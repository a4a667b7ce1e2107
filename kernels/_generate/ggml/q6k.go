package main

// This file generates the kernels for q6_k. q6k.go in package ggml describes the type and the search.

const negligible = 1e-15

var (
	q6kNibbles = plane{offset: 0, run: 64, width: 4}
	q6kPairs   = plane{offset: 128, run: 32, width: 2, fromBit: 4}
)

// Offsets in a block: of the counts, and of the 16-byte window that ends with the float16 unit.
const (
	q6kCounts = 192
	q6kTail   = 194
)

// A record is an array of vectors in scratch space, one record per sub-block: the 16 values, and then these fields,
// which hold the best fit.
const (
	centredScale = 16 + iota
	centredFactor
	centredRecord
)

func encodeQ6K(e *encoder) {
	records := e.scratch(16 * centredRecord)
	top := e.cell(e.float(0))
	e.loop(16, func(at []address) {
		scale := e.fitCentred(at[0], at[1])
		top.setIf(e.less(e.abs(top.get()), e.abs(scale)), scale)
	}, e.vectors(records, centredRecord), cursor{e.values, 4 * 16})

	empty := e.less(e.abs(top.get()), e.float(negligible))
	unlessEmpty := func(v value) value { return e.pick(empty, e.float(0), v) }
	perUnit := unlessEmpty(e.div(e.float(-128), top.get()))
	unit := e.half(unlessEmpty(e.div(e.float(1), perUnit)))
	e.loop(16, func(at []address) {
		record := at[0]
		count := e.mask(e.do(opMinSigned, e.nearest(e.mul(perUnit, e.load(record, centredScale))), e.bits(127)), 0xff)
		e.store(record, centredScale, count)
		scale := e.mul(e.do(opFromHalf, unit), e.signedByte(count, 0))
		// Lanes whose scale is zero keep the search's codes, which are 0 where there was no search.
		scaled := e.positive(e.abs(scale))
		one := e.float(1)
		factor, divisor := e.pick(scaled, one, unlessEmpty(e.load(record, centredFactor))), e.pick(scaled, scale, one)
		round := e.rounding(-32, 31)
		round.high = e.pick(e.positive(e.abs(factor)), round.high, round.low)
		e.putCodes(at[1], record, 16, func(v value) value { return round.aboveLow(e.div(e.mul(v, factor), divisor)) })
	}, e.vectors(records, centredRecord), e.vectors(e.codes, 4))

	e.write(q6kTail, window{unit, unit, unit, e.left(unit, 16)})
	var counts window
	for word := range counts {
		counts[word] = e.packBytes(func(i int) value { return e.load(records, (4*word+i)*centredRecord+centredScale) })
	}
	e.write(q6kCounts, counts)
	e.writePlane(q6kNibbles)
	e.writePlane(q6kPairs)
}

// fitCentred fills a record from the values at from, and gives its scale.
func (e *encoder) fitCentred(record, from address) value {
	const square, cube = 16, 32 // where the squares and cubes start in the work area, after the values
	work := e.scratch(3 * 16)
	peak := e.cell(e.fetchPeak(record, from, 16))
	e.loop(16, func(at []address) {
		v := e.load(at[0], 0)
		weight := e.mul(v, v)
		e.store(at[1], 0, v)
		e.store(at[1], square, weight)
		e.store(at[1], cube, e.mul(weight, v))
	}, e.vectors(record, 1), e.vectors(work, 1))
	round := e.boundedRounding(-32, 31)
	sums := func(factor value) (wxc, wcc value) {
		wxc, wcc = e.float(0), e.float(0)
		e.each(work, 16, func(at address) {
			code := round.toFloat(e.mul(factor, e.load(at, 0)))
			e.accumulate(wxc, e.mul(e.load(at, cube), code))
			e.accumulate(wcc, e.mul(e.mul(e.load(at, square), code), code))
		})
		return wxc, wcc
	}

	factor := e.div(e.float(-32), peak.get())
	wxc, wcc := sums(factor)
	scale := e.pickOrZero(e.positive(wcc), e.div(wxc, wcc))
	best := e.mul(scale, wxc)
	step := e.float(-9)
	e.loop(2, func([]address) {
		e.loop(9, func([]address) {
			trial := e.div(e.negate(e.add(e.float(32), e.mul(e.float(0.1), step))), peak.get())
			e.accumulate(step, e.float(1))
			wxc, wcc := sums(trial)
			better := e.less(e.mul(best, wcc), e.pickOrZero(e.positive(wcc), e.mul(wxc, wxc)))
			fitted := e.div(wxc, wcc)
			e.set(factor, e.pick(better, trial, factor))
			e.set(scale, e.pick(better, fitted, scale))
			e.set(best, e.pick(better, e.mul(fitted, wxc), best))
		})
		e.accumulate(step, e.float(1)) // step 0 was the first fit
	})

	empty := e.less(e.abs(peak.get()), e.float(negligible))
	e.store(record, centredFactor, e.pick(empty, e.float(0), factor))
	kept := e.pick(empty, e.float(0), scale)
	e.store(record, centredScale, kept)
	return kept
}

func decodeQ6K(b *batch) {
	b.readPlane(q6kNibbles)
	b.readPlane(q6kPairs)
	unit := b.highHalf(b.read(q6kTail)[3])
	counts := b.read(q6kCounts)
	b.expandCentred(b.multiples(unit, counts[:], b.signedByte), 32)
}

// expandCentred decodes 16 sub-blocks.
func (b *batch) expandCentred(scales address, middle float32) {
	b.loop(16, func(at []address) {
		b.expandScaled(at[0], at[1], 16, b.load(at[2], 0), b.centredOn(middle))
	}, cursor{b.values, 4 * 16}, b.vectors(b.codes, 4), b.vectors(scales, 1))
}
