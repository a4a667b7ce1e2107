package main

import "math"

// This file generates the kernels for the types with 32 values per block, which small.go in package ggml describes.

func smallNibbles(offset int) plane { return plane{offset: offset, run: 16, width: 4} }

var smallBytes = plane{offset: 2, run: 32, width: 8}

// inverse returns 1/scale, and a mask of the lanes where that is finite. In the other lanes the factor is 0.
func (p *program) inverse(scale value) (factor, finite value) {
	factor = p.div(p.float(1), scale)
	finite = p.less(p.abs(factor), p.float(float32(math.Inf(1))))
	return p.pickOrZero(finite, factor), finite
}

func encodeQ80(e *encoder) {
	x := e.scratch(32)
	scale := e.div(e.fetch(x, e.values, 32, nil), e.float(127))
	factor, _ := e.inverse(scale)
	half := e.half(scale)
	e.write(0, window{half, half, half, half})
	sign := e.bits(1 << 31)
	underHalf := e.float(0.5 - 0x1p-25)
	lowByte := e.bits(0xff)
	e.putCodes(e.codes, x, 32, func(v value) value {
		nudge := e.or(e.do(opAnd, v, sign), underHalf)
		return e.do(opAnd, e.do(opTruncate, e.add(e.mul(v, factor), nudge)), lowByte)
	})
	e.writePlane(smallBytes)
}

// centre stores the codes and gives the float16 scale.
func (e *encoder) centre(middle float32) value {
	x := e.scratch(32)
	scale := e.div(e.fetchPeak(x, e.values, 32), e.float(-middle))
	factor, finite := e.inverse(scale)
	bias := e.float(middle + 0.5)
	top := e.bits(uint32(2*middle - 1))
	bias = e.pick(e.positive(e.abs(scale)), e.pickOrZero(finite, bias), bias)
	e.putCodes(e.codes, x, 32, func(v value) value {
		return e.do(opMinSigned, e.do(opTruncate, e.add(e.mul(v, factor), bias)), top)
	})
	return e.half(scale)
}

func encodeQ40(e *encoder) {
	half := e.centre(8)
	e.write(0, window{half, half, half, half})
	e.writePlane(smallNibbles(2))
}

func encodeQ50(e *encoder) {
	half := e.centre(16)
	fifths := e.fifthBits()
	e.write(0, window{e.or(half, e.left(fifths, 16)), e.right(fifths, 16), half, half})
	e.writePlane(smallNibbles(6))
}

func encodeQ51(e *encoder) {
	x := e.scratch(32)
	low, high := e.fetchBounds(x, e.values, 32)
	scale := e.div(e.sub(high, low), e.float(31))
	factor, _ := e.inverse(scale)
	bias := e.float(0.5)
	e.putCodes(e.codes, x, 32, func(v value) value {
		return e.do(opTruncate, e.add(e.mul(e.sub(v, low), factor), bias))
	})
	halves := e.or(e.half(scale), e.left(e.half(low), 16))
	e.write(0, window{halves, e.fifthBits(), halves, halves})
	e.writePlane(smallNibbles(8))
}

// fifthBits gives a word whose bit i is bit 4 of code i.
func (b *batch) fifthBits() value {
	all := b.bits(0)
	b.loop(8, func(at []address) {
		bits := b.bitsOfBytes(b.load(at[0], 0), 4, 1, 0)
		bits = b.or(bits, b.right(bits, 7))
		bits = b.or(bits, b.right(bits, 14))
		b.set(all, b.or(b.right(all, 4), b.left(bits, 28)))
	}, b.vectors(b.codes, 1))
	return all
}

// addFifthBits is the inverse of fifthBits. It overwrites its argument.
func (b *batch) addFifthBits(all value) {
	b.loop(8, func(at []address) {
		bits := b.mask(all, 15)
		bits = b.or(bits, b.left(bits, 14))
		bits = b.or(bits, b.left(bits, 7))
		b.store(at[0], 0, b.or(b.load(at[0], 0), b.bitsOfBytes(bits, 0, 1, 4)))
		b.set(all, b.right(all, 4))
	}, b.vectors(b.codes, 1))
}

func (b *batch) expandScaled(values, codes address, count int, scale value, code byteReader) {
	b.expand(values, codes, count, func(word value, i int) value { return b.mul(code(word, i), scale) })
}

func (b *batch) expandFrom(halves value) {
	scale, low := b.lowHalf(halves), b.highHalf(halves)
	b.expand(b.values, b.codes, 32, func(word value, i int) value {
		return b.add(b.mul(b.unsignedByte(word, i), scale), low)
	})
}

func decodeQ40(b *batch) {
	b.readPlane(smallNibbles(2))
	b.expandScaled(b.values, b.codes, 32, b.lowHalf(b.read(0)[0]), b.centredOn(8))
}

func decodeQ41(b *batch) {
	b.readPlane(smallNibbles(4))
	b.expandFrom(b.read(0)[0])
}

func decodeQ50(b *batch) {
	b.readPlane(smallNibbles(6))
	head := b.read(0)
	b.addFifthBits(b.or(b.right(head[0], 16), b.left(head[1], 16)))
	b.expandScaled(b.values, b.codes, 32, b.lowHalf(head[0]), b.centredOn(16))
}

func decodeQ51(b *batch) {
	b.readPlane(smallNibbles(8))
	head := b.read(0)
	b.addFifthBits(head[1])
	b.expandFrom(head[0])
}

func decodeQ80(b *batch) {
	b.readPlane(smallBytes)
	b.expandScaled(b.values, b.codes, 32, b.lowHalf(b.read(0)[0]), b.signedByte)
}
