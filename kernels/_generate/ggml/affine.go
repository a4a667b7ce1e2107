package main

// This file generates the kernels for q4_k and q5_k. affine.go in package ggml describes the types and the search.

var (
	q4kNibbles   = plane{offset: 16, run: 32, width: 4}
	q5kFifthBits = plane{offset: 16, run: 32, width: 1, fromBit: 4}
	q5kNibbles   = plane{offset: 48, run: 32, width: 4}
)

// A record is an array of vectors in scratch space, one record per sub-block: the 32 values, and then these fields,
// which hold the best fit.
const (
	affineScale = 32 + iota
	affineOffset
	affineShift
	affineFactor
	affineRecord
)

// The search's work area is three consecutive arrays of 32 vectors, so that one pointer can walk them all. These are
// their starting indices.
const (
	workValue  = 0
	workWeight = 32
	workCode   = 64
)

type affineSearch struct {
	*encoder
	top, first float32
	steps      int
}

func encodeQ4K(e *encoder) {
	affineSearch{e, 15, -1, 21}.encode()
	e.writePlane(q4kNibbles)
}

func encodeQ5K(e *encoder) {
	affineSearch{e, 31, -0.5, 16}.encode()
	e.writePlane(q5kFifthBits)
	e.writePlane(q5kNibbles)
}

func (s affineSearch) encode() {
	records := s.scratch(8 * affineRecord)
	topScale, topOffset := s.cell(s.float(0)), s.cell(s.float(0))
	s.loop(8, func(at []address) {
		s.fit(at[0], at[1])
		topScale.set(s.do(opMax, s.load(at[0], affineScale), topScale.get()))
		topOffset.set(s.do(opMax, s.load(at[0], affineOffset), topOffset.get()))
	}, s.vectors(records, affineRecord), cursor{s.values, 4 * 32})

	scaleUnit, offsetUnit := s.half(s.div(topScale.get(), s.float(63))), s.half(s.div(topOffset.get(), s.float(63)))
	// count replaces a record's scale or offset with its count of units, and returns count*unit.
	count := func(record address, field int, top, unit value) value {
		factor := s.pickOrZero(s.positive(top), s.div(s.float(63), top))
		n := s.do(opMinSigned, s.mask(s.nearest(s.mul(factor, s.load(record, field))), 0xff), s.bits(63))
		s.store(record, field, n)
		return s.mul(s.do(opFromHalf, unit), s.do(opToFloat, n))
	}
	s.loop(8, func(at []address) {
		record := at[0]
		scale := count(record, affineScale, topScale.get(), scaleUnit)
		offset := count(record, affineOffset, topOffset.get(), offsetUnit)
		// Lanes whose scale is zero keep the search's codes. Multiplying or dividing by 1 changes no bit.
		scaled := s.positive(scale)
		one := s.float(1)
		shift := s.pick(scaled, offset, s.load(record, affineShift))
		factor, divisor := s.pick(scaled, one, s.load(record, affineFactor)), s.pick(scaled, scale, one)
		round := s.rounding(0, s.top)
		s.putCodes(at[1], record, 32, func(v value) value {
			return round.aboveLow(s.div(s.mul(s.add(v, shift), factor), divisor))
		})
	}, s.vectors(records, affineRecord), s.vectors(s.codes, 8))
	s.writeHead(s.or(scaleUnit, s.left(offsetUnit, 16)), records)
}

func (s affineSearch) writeHead(units value, records address) {
	counts := func(field, first int) value {
		return s.packBytes(func(i int) value { return s.load(records, (first+i)*affineRecord+field) })
	}
	lateScales, lateOffsets := counts(affineScale, 4), counts(affineOffset, 4)
	s.write(0, window{
		units,
		s.or(counts(affineScale, 0), s.bitsOfBytes(lateScales, 4, 2, 6)),
		s.or(counts(affineOffset, 0), s.bitsOfBytes(lateOffsets, 4, 2, 6)),
		s.or(s.bitsOfBytes(lateScales, 0, 4, 0), s.bitsOfBytes(lateOffsets, 0, 4, 4)),
	})
}

// fit fills a record from the values at from.
func (s affineSearch) fit(record, from address) {
	field := func(index int) cell { return cell{s.program, record.plus(s.vectorBytes(index))} }
	bestScale := field(affineScale)
	bestOffset := field(affineOffset)
	bestShift := field(affineShift)
	bestFactor := field(affineFactor)
	work := s.scratch(3 * 32)
	low, highest := s.fetchBounds(record, from, 32)
	low = s.do(opMin, s.float(0), low)
	high := s.cell(highest)
	firstLow := s.cell(low)
	sumW, sumWX := s.weigh(work, record)

	bestOffset.set(s.negate(low))
	bestShift.set(bestOffset.get())
	bestFactor.set(s.div(s.float(s.top), s.sub(high.get(), low)))
	bestScale.set(s.div(s.float(1), bestFactor.get()))
	s.round(work, low, bestFactor.get(), nil)
	least := s.cell(s.weightedError(work, bestScale.get(), low))

	step := s.cell(s.float(0))
	s.loop(s.steps, func([]address) {
		spread := s.add(s.add(s.float(s.first), s.mul(s.float(0.1), step.get())), s.float(s.top))
		step.set(s.add(step.get(), s.float(1)))
		factor := s.div(spread, s.sub(high.get(), low))
		scale, base, solved := s.solve(work, low, factor, sumW, sumWX)
		miss := s.pick(solved, s.weightedError(work, scale, base), least.get())
		better := s.less(miss, least.get())
		least.setIf(better, miss)
		bestScale.setIf(better, scale)
		bestOffset.setIf(better, s.negate(base))
		bestShift.setIf(better, s.negate(low))
		bestFactor.setIf(better, factor)
		s.set(low, s.pick(better, base, low))
	})

	varied := s.less(firstLow.get(), high.get())
	bestScale.set(s.pickOrZero(varied, bestScale.get()))
	bestFactor.set(s.pickOrZero(varied, bestFactor.get()))
	bestShift.set(s.pickOrZero(varied, bestShift.get()))
	bestOffset.set(s.pick(varied, bestOffset.get(), s.negate(firstLow.get())))
}

// weigh copies the values to the work area, and computes their weights there.
func (s affineSearch) weigh(work, x address) (sumW, sumWX cell) {
	squares := s.float(0)
	s.loop(32, func(at []address) {
		v := s.load(at[0], 0)
		s.store(at[1], workValue, v)
		s.accumulate(squares, s.mul(v, v))
	}, s.vectors(x, 1), s.vectors(work, 1))
	rms := s.do(opSqrt, s.div(squares, s.float(32)))
	w, wx := s.float(0), s.float(0)
	s.each(work, 32, func(at address) {
		v := s.load(at, workValue)
		weight := s.add(rms, s.abs(v))
		s.store(at, workWeight, weight)
		s.accumulate(w, weight)
		s.accumulate(wx, s.mul(weight, v))
	})
	return s.cell(w), s.cell(wx)
}

// round computes the codes in the work area. If visit is not nil, it is called for each one.
func (s affineSearch) round(work address, low, factor value, visit func(at address, v, code value)) {
	round := s.rounding(0, s.top)
	s.each(work, 32, func(at address) {
		v := s.load(at, workValue)
		code := round.toFloat(s.mul(s.sub(v, low), factor))
		s.store(at, workCode, code)
		if visit != nil {
			visit(at, v, code)
		}
	})
}

// solve rounds the values to codes, and fits a scale and base to them by least squares. The mask solved is set in the
// lanes that have a solution.
func (s affineSearch) solve(work address, low, factor value, sumW, sumWX cell) (scale, base, solved value) {
	wc, wcc, wcx := s.float(0), s.float(0), s.float(0)
	s.round(work, low, factor, func(at address, v, code value) {
		weighted := s.mul(s.load(at, workWeight), code)
		s.accumulate(wc, weighted)
		s.accumulate(wcc, s.mul(weighted, code))
		s.accumulate(wcx, s.mul(weighted, v))
	})
	w, wx := sumW.get(), sumWX.get()
	cross := func(a, b, c, d value) value { return s.sub(s.mul(a, b), s.mul(c, d)) }
	determinant := cross(w, wcc, wc, wc)
	base = s.div(cross(wcc, wx, wc, wcx), determinant)
	scale = s.pick(s.positive(base), s.div(wcx, wcc), s.div(cross(w, wcx, wx, wc), determinant))
	return scale, s.do(opMin, s.float(0), base), s.positive(determinant)
}

func (s affineSearch) weightedError(work address, scale, base value) value {
	sum := s.float(0)
	s.each(work, 32, func(at address) {
		miss := s.sub(s.add(s.mul(scale, s.load(at, workCode)), base), s.load(at, workValue))
		s.accumulate(sum, s.mul(s.load(at, workWeight), s.mul(miss, miss)))
	})
	return sum
}

func decodeQ4K(b *batch) {
	b.readPlane(q4kNibbles)
	b.decodeAffine()
}

func decodeQ5K(b *batch) {
	b.readPlane(q5kNibbles)
	b.readPlane(q5kFifthBits)
	b.decodeAffine()
}

func (b *batch) decodeAffine() {
	head := b.read(0)
	counts := func(early value, lateFrom int) []value {
		return []value{b.bitsOfBytes(early, 0, 6, 0), b.or(b.bitsOfBytes(head[3], lateFrom, 4, 0), b.bitsOfBytes(early, 6, 2, 4))}
	}
	scales := b.multiples(b.lowHalf(head[0]), counts(head[1], 0), b.unsignedByte)
	offsets := b.multiples(b.highHalf(head[0]), counts(head[2], 4), b.unsignedByte)
	b.expandAffine(8, scales, offsets)
}

// multiples gives an array of unit times each byte of the words.
func (b *batch) multiples(unit value, words []value, count byteReader) address {
	array := b.scratch(4 * len(words))
	for i := range 4 * len(words) {
		b.store(array, i, b.mul(unit, count(words[i/4], i%4)))
	}
	return array
}

func (b *batch) expandAffine(subBlocks int, scales, offsets address) {
	length := 256 / subBlocks
	b.loop(subBlocks, func(at []address) {
		scale, offset := b.load(at[2], 0), b.load(at[3], 0)
		b.expand(at[0], at[1], length, func(word value, i int) value {
			return b.sub(b.mul(scale, b.unsignedByte(word, i)), offset)
		})
	}, cursor{b.values, 4 * length}, b.vectors(b.codes, length/4), b.vectors(scales, 1), b.vectors(offsets, 1))
}
