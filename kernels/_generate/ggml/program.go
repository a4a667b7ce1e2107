package main

import "math"

// All kernels take these parameters, which start out in the first pointers.
const (
	parameters    = "(blocks *byte, values *float32, batches int)"
	encoderResult = " (refused bool)"
)

// pointer numbers a general register.
type pointer int

const (
	blocksPointer pointer = iota
	valuesPointer
	batchCounter
	scratchPointer
	firstFreePointer
)

// value is a vector of 32-bit lanes, or a mask of lanes. Zero is no value.
type value int

// address is a place in memory. In scratch space it starts an array of vectors.
type address struct {
	base   pointer
	offset int
}

func (a address) plus(bytes int) address { return address{a.base, a.offset + bytes} }

type opcode int

const (
	opAdd opcode = iota // on floats, down to opLess
	opSub
	opMul
	opDiv
	opSqrt
	opMin // a < b ? a : b
	opMax // a > b ? a : b
	opLess
	opAnd // on integers, down to opShiftSigned
	opOr
	opXor
	opAddInt
	opSubInt
	opMinSigned
	opMaxUnsigned
	opShiftLeft
	opShiftRight
	opShiftSigned
	opTruncate
	opToFloat
	opToHalf   // float16 bits, the rest of the lane zero
	opFromHalf // likewise
	opZipLow32 // zips work within each 128 bits
	opZipHigh32
	opZipLow64
	opZipHigh64
	opPick // mask ? a : b
	opMove
	opConstant
	opLoad
	opStore
	opLoadChunks // each 128 bits from its own place, number bytes apart
	opStoreChunks
	opPoint   // pointer = at
	opCount   // pointer = number
	opLoop    // the start of a loop
	opEndLoop // count the pointer down, and go back to instruction number unless it is zero
	opReturnAny
)

type instruction struct {
	op      opcode
	result  value
	args    []value
	number  int
	at      address
	pointer pointer
}

// program is a kernel under construction.
type program struct {
	target
	name         string
	code         []instruction
	lastValue    value
	freePointer  pointer
	scratchBytes int
}

func (p *program) returns() bool { return p.code[len(p.code)-1].op == opReturnAny }

func (p *program) emit(in instruction) { p.code = append(p.code, in) }

func (p *program) define(in instruction) value {
	p.lastValue++
	in.result = p.lastValue
	p.emit(in)
	return in.result
}

func (p *program) do(op opcode, args ...value) value {
	return p.define(instruction{op: op, args: args})
}

func (p *program) add(a, b value) value        { return p.do(opAdd, a, b) }
func (p *program) sub(a, b value) value        { return p.do(opSub, a, b) }
func (p *program) mul(a, b value) value        { return p.do(opMul, a, b) }
func (p *program) div(a, b value) value        { return p.do(opDiv, a, b) }
func (p *program) or(a, b value) value         { return p.do(opOr, a, b) }
func (p *program) less(a, b value) value       { return p.do(opLess, a, b) }
func (p *program) pick(mask, a, b value) value { return p.do(opPick, mask, a, b) }

func (p *program) bits(bits uint32) value {
	return p.define(instruction{op: opConstant, number: int(bits)})
}

func (p *program) float(v float32) value           { return p.bits(math.Float32bits(v)) }
func (p *program) mask(v value, bits uint32) value { return p.do(opAnd, v, p.bits(bits)) }
func (p *program) abs(v value) value               { return p.mask(v, 1<<31-1) }
func (p *program) negate(v value) value            { return p.do(opXor, v, p.bits(1<<31)) }
func (p *program) positive(v value) value          { return p.less(p.float(0), v) }

// pickOrZero is v in the lanes of mask.
func (p *program) pickOrZero(mask, v value) value { return p.pick(mask, v, p.float(0)) }

func (p *program) shift(op opcode, v value, count int) value {
	if count == 0 {
		return v
	}
	return p.define(instruction{op: op, args: []value{v}, number: count})
}

func (p *program) left(v value, count int) value  { return p.shift(opShiftLeft, v, count) }
func (p *program) right(v value, count int) value { return p.shift(opShiftRight, v, count) }

// set gives a value that was defined before a loop a new content. The last result is used up by it.
func (p *program) set(variable, content value) {
	if last := &p.code[len(p.code)-1]; last.result == content {
		last.result = variable
		return
	}
	p.emit(instruction{op: opMove, result: variable, args: []value{content}})
}

func (p *program) accumulate(sum, term value) { p.set(sum, p.add(sum, term)) }

func (p *program) vectorBytes(count int) int { return 4 * p.lanes * count }

// scratch reserves an array of vectors.
func (p *program) scratch(count int) address {
	at := address{scratchPointer, p.scratchBytes}
	p.scratchBytes += p.vectorBytes(count)
	return at
}

func (p *program) load(array address, index int) value {
	return p.define(instruction{op: opLoad, at: array.plus(p.vectorBytes(index))})
}

func (p *program) store(array address, index int, v value) {
	p.emit(instruction{op: opStore, args: []value{v}, at: array.plus(p.vectorBytes(index))})
}

// cell is a variable kept in scratch space, to spare a register.
type cell struct {
	p  *program
	at address
}

func (p *program) cell(v value) cell {
	c := cell{p, p.scratch(1)}
	c.set(v)
	return c
}

func (c cell) get() value          { return c.p.load(c.at, 0) }
func (c cell) set(v value)         { c.p.store(c.at, 0, v) }
func (c cell) setIf(mask, v value) { c.set(c.p.pick(mask, v, c.get())) }

// cursor is an address that moves on by stride bytes in each round of a loop.
type cursor struct {
	start  address
	stride int
}

// vectors walks an array in scratch space, count vectors a round.
func (p *program) vectors(array address, count int) cursor {
	return cursor{array, p.vectorBytes(count)}
}

// loop runs body a fixed number of times, giving it the cursors' places.
func (p *program) loop(rounds int, body func(at []address), cursors ...cursor) {
	at := make([]address, len(cursors))
	for i, c := range cursors {
		at[i] = c.start
	}
	if rounds == 1 {
		body(at)
		return
	}
	counter := p.freePointer
	p.freePointer += 1 + pointer(len(cursors))
	p.emit(instruction{op: opCount, pointer: counter, number: rounds})
	for i, c := range cursors {
		at[i] = address{base: counter + 1 + pointer(i)}
		p.emit(instruction{op: opPoint, pointer: at[i].base, at: c.start})
	}
	p.countDown(counter, func() {
		body(at)
		for i, c := range cursors {
			p.advance(at[i].base, c.stride)
		}
	})
	p.freePointer = counter
}

func (p *program) advance(moved pointer, bytes int) {
	p.emit(instruction{op: opPoint, pointer: moved, at: address{moved, bytes}})
}

func (p *program) countDown(counter pointer, body func()) {
	start := len(p.code)
	p.emit(instruction{op: opLoop, number: start})
	body()
	p.emit(instruction{op: opEndLoop, pointer: counter, number: start})
}

// each visits the first count vectors of an array in order. The body gets an address to index from.
func (p *program) each(array address, count int, body func(at address)) {
	const unroll = 4
	p.loop(count/unroll, func(at []address) {
		for i := range unroll {
			body(at[0].plus(p.vectorBytes(i)))
		}
	}, p.vectors(array, unroll))
}
