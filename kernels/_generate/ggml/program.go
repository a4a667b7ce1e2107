package main

import "math"

// Every kernel takes these parameters. They are loaded into the first three pointers.
const (
	parameters    = "(blocks *byte, values *float32, batches int)"
	encoderResult = " (refused bool)"
)

// pointer is the number of a general-purpose register.
type pointer int

const (
	blocksPointer pointer = iota
	valuesPointer
	batchCounter
	scratchPointer
	firstFreePointer
)

// value identifies a vector of 32-bit lanes, or a mask of lanes, like a variable of the program. Zero means none.
type value int

// address is a place in memory. In scratch space it starts an array of vectors.
type address struct {
	base   pointer
	offset int
}

func (a address) plus(bytes int) address { return address{a.base, a.offset + bytes} }

type opcode int

const (
	opAdd opcode = iota // from here to opLess, on floats
	opSub
	opMul
	opDiv
	opSqrt
	opMin // a < b ? a : b
	opMax // a > b ? a : b
	opLess
	opAnd // from here to opShiftSigned, on integers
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
	opToHalf   // gives float16 bits in the low half of each lane, and zeros above
	opFromHalf // takes the same layout
	opZipLow32 // zips work within each 128 bits
	opZipHigh32
	opZipLow64
	opZipHigh64
	opPick // mask ? a : b
	opMove
	opConstant
	opLoad
	opStore
	opLoadChunks // loads each 128 bits from a separate address, number bytes apart
	opStoreChunks
	opPoint   // pointer = at
	opCount   // pointer = number
	opLoop    // the start of a loop
	opEndLoop // decrement pointer, and jump back to instruction number unless it is zero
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

// pickOrZero is v in the lanes where mask is set, and 0 in the others.
func (p *program) pickOrZero(mask, v value) value { return p.pick(mask, v, p.float(0)) }

func (p *program) shift(op opcode, v value, count int) value {
	if count == 0 {
		return v
	}
	return p.define(instruction{op: op, args: []value{v}, number: count})
}

func (p *program) left(v value, count int) value  { return p.shift(opShiftLeft, v, count) }
func (p *program) right(v value, count int) value { return p.shift(opShiftRight, v, count) }

// set assigns content to a variable that was defined before a loop. If content is the result of the last instruction,
// that instruction is changed to write the variable directly, and content must not be used again.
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

// cursor is an address that advances by stride bytes in each iteration of a loop.
type cursor struct {
	start  address
	stride int
}

// vectors returns a cursor that advances through an array in scratch space by count vectors per iteration.
func (p *program) vectors(array address, count int) cursor {
	return cursor{array, p.vectorBytes(count)}
}

// loop emits a loop that runs body a fixed number of times. The body gets the cursors' current addresses.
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
