package main

import "math"

const (
	magnitudeLimit = 1 << 30 // as in package ggml
	outOfHalf      = 65520   // the least value that rounds to infinity in float16
	rounder        = 3 << 22 // adding it leaves the nearest integer in the mantissa
)

// encoder is a batch being encoded. It tracks whether any block must be refused as out of range.
type encoder struct {
	*batch
	worst cell // the bits of the largest magnitude so far
}

func encoderProgram(t target, kind blockType) *program {
	b := newBatch(t, kind, "encode")
	e := &encoder{b, b.cell(b.bits(0))}
	e.forAllBatches(func() { kind.encode(e) })
	allowed := e.bits(math.Float32bits(magnitudeLimit) - 1)
	excess := e.do(opSubInt, e.do(opMaxUnsigned, e.worst.get(), allowed), allowed)
	e.emit(instruction{op: opReturnAny, args: []value{excess}})
	return e.program
}

func (e *encoder) note(magnitude value) { e.worst.set(e.do(opMaxUnsigned, e.worst.get(), magnitude)) }

// half converts a scale, and refuses the block if that overflows.
func (e *encoder) half(v value) value {
	e.note(e.do(opAddInt, e.abs(v), e.bits(math.Float32bits(magnitudeLimit)-math.Float32bits(outOfHalf))))
	return e.do(opToHalf, v)
}

// fetch loads count values into the array x, and returns their largest magnitude. If visit is not nil, it is called for
// each value in order, with the value's magnitude and the largest magnitude before it.
func (e *encoder) fetch(x, from address, count int, visit func(v, magnitude, largest value)) value {
	largest := e.bits(0)
	signless := e.bits(1<<31 - 1)
	e.loop(count/8, func(at []address) {
		for first := 0; first < 8; first += 4 {
			for i, v := range e.gather(at[1].plus(4*first), 4*e.kind.values) {
				e.store(at[0], first+i, v)
				magnitude := e.do(opAnd, v, signless)
				if visit != nil {
					visit(v, magnitude, largest)
				}
				e.set(largest, e.do(opMaxUnsigned, largest, magnitude))
			}
		}
	}, e.vectors(x, 8), cursor{from, 32})
	e.note(largest)
	return largest
}

// fetchPeak is like fetch, but returns the first value that has the largest magnitude.
func (e *encoder) fetchPeak(x, from address, count int) value {
	peak := e.float(0)
	e.fetch(x, from, count, func(v, magnitude, largest value) {
		e.set(peak, e.pick(e.less(largest, magnitude), v, peak))
	})
	return peak
}

func (e *encoder) fetchBounds(x, from address, count int) (low, high value) {
	low, high = e.float(math.MaxFloat32), e.float(-math.MaxFloat32)
	e.fetch(x, from, count, func(v, _, _ value) {
		e.set(low, e.do(opMin, v, low))
		e.set(high, e.do(opMax, v, high))
	})
	return low, high
}

// putCodes stores the codes, each 0 to 255, of count values.
func (e *encoder) putCodes(codes, x address, count int, code func(v value) value) {
	e.loop(count/4, func(at []address) {
		e.store(at[0], 0, e.packBytes(func(i int) value { return code(e.load(at[1], i)) }))
	}, e.vectors(codes, 1), e.vectors(x, 4))
}

// rounding computes clamp(nearest(v), low, high) of package ggml, with its constants kept in registers. It adds rounder
// to each value and to the bounds. The sums are whole numbers whose bits sort as their values do, so integer
// instructions can clamp them.
type rounding struct {
	*program
	rounder, low, high value
	mantissa, exponent value // unset if all values are known to be below 2^22
}

func (p *program) boundedRounding(low, high float32) rounding {
	r := rounding{program: p, rounder: p.float(rounder), high: p.float(rounder + high)}
	r.low = r.rounder
	if low != 0 {
		r.low = p.float(rounder + low)
	}
	return r
}

func (p *program) rounding(low, high float32) rounding {
	r := p.boundedRounding(low, high)
	r.mantissa, r.exponent = p.bits(1<<23-1), p.float(1<<23)
	return r
}

func (r rounding) raised(v value) value {
	v = r.add(v, r.rounder)
	if r.mantissa != 0 {
		v = r.or(r.do(opAnd, v, r.mantissa), r.exponent)
	}
	return r.do(opMinSigned, r.do(opMaxUnsigned, v, r.low), r.high)
}

func (r rounding) toFloat(v value) value { return r.sub(r.raised(v), r.rounder) }

// aboveLow returns the rounded and clamped value minus low, as an integer.
func (r rounding) aboveLow(v value) value { return r.do(opSubInt, r.raised(v), r.low) }

// nearest rounds to an integer without clamping, as nearest in package ggml does.
func (p *program) nearest(v value) value {
	return p.do(opSubInt, p.mask(p.add(v, p.float(rounder)), 1<<23-1), p.bits(1<<22))
}
