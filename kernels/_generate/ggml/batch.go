package main

// batch is the blocks that a kernel works on at once, one per lane. Its addresses are those of the first lane's block.
type batch struct {
	*program
	kind          blockType
	block, values address
	codes         address // in scratch space: one byte per code, four codes per 32-bit lane
}

func newBatch(t target, kind blockType, verb string) *batch {
	p := &program{target: t, name: verb + kind.name + t.name, freePointer: firstFreePointer}
	return &batch{p, kind, address{base: blocksPointer}, address{base: valuesPointer}, p.scratch(kind.values / 4)}
}

func (b *batch) forAllBatches(body func()) {
	b.countDown(batchCounter, func() {
		body()
		b.advance(blocksPointer, b.lanes*b.kind.size)
		b.advance(valuesPointer, b.lanes*b.kind.values*4)
	})
}

func decoderProgram(t target, kind blockType) *program {
	b := newBatch(t, kind, "decode")
	b.forAllBatches(func() { kind.decode(b) })
	return b.program
}

// window is 16 bytes of each lane's block, as four words.
type window [4]value

func (p *program) transpose(w window) window {
	low01, high01 := p.do(opZipLow32, w[0], w[1]), p.do(opZipHigh32, w[0], w[1])
	low23, high23 := p.do(opZipLow32, w[2], w[3]), p.do(opZipHigh32, w[2], w[3])
	return window{
		p.do(opZipLow64, low01, low23), p.do(opZipHigh64, low01, low23),
		p.do(opZipLow64, high01, high23), p.do(opZipHigh64, high01, high23),
	}
}

// gather loads a window: 16 bytes for each lane, from addresses that are stride bytes apart.
func (p *program) gather(at address, stride int) (rows window) {
	for i := range rows {
		rows[i] = p.define(instruction{op: opLoadChunks, at: at.plus(i * stride), number: 4 * stride})
	}
	return p.transpose(rows)
}

func (p *program) scatter(at address, stride int, w window) {
	for i, row := range p.transpose(w) {
		p.emit(instruction{op: opStoreChunks, args: []value{row}, at: at.plus(i * stride), number: 4 * stride})
	}
}

func (b *batch) read(offset int) window { return b.gather(b.block.plus(offset), b.kind.size) }

// write stores all 16 bytes of a window. To write a shorter field, write it first, and let the next field overwrite the
// excess.
func (b *batch) write(offset int, w window) { b.scatter(b.block.plus(offset), b.kind.size, w) }

func (p *program) lowHalf(word value) value  { return p.do(opFromHalf, p.mask(word, 0xffff)) }
func (p *program) highHalf(word value) value { return p.do(opFromHalf, p.right(word, 16)) }

// bitsOfBytes takes width bits from each byte of a word, starting at bit from, and puts them at bit to.
func (p *program) bitsOfBytes(word value, from, width, to int) value {
	if width == 8 {
		return word
	}
	word = p.left(p.right(word, max(0, from-to)), max(0, to-from))
	return p.mask(word, uint32(1<<width-1)<<to*0x01010101)
}

// packBytes packs four values in [0, 255] into one word, lowest byte first.
func (p *program) packBytes(byteAt func(i int) value) value {
	word := byteAt(0)
	for i := 1; i < 4; i++ {
		word = p.or(word, p.left(byteAt(i), 8*i))
	}
	return word
}

func (p *program) unsignedByte(word value, i int) value {
	if i == 3 {
		return p.do(opToFloat, p.right(word, 24))
	}
	return p.do(opToFloat, p.mask(p.right(word, 8*i), 0xff))
}

func (p *program) signedByte(word value, i int) value {
	return p.do(opToFloat, p.shift(opShiftSigned, p.left(word, 24-8*i), 24))
}

// byteReader gives the float that byte i of a word stands for.
type byteReader func(word value, i int) value

// centredOn returns a byteReader for codes in which middle stands for zero.
func (p *program) centredOn(middle float32) byteReader {
	return func(word value, i int) value { return p.sub(p.unsignedByte(word, i), p.float(middle)) }
}

// plane is a field of a block that holds some of the bits of every code. It consists of runs of bytes. In a run of 32
// bytes and a width of 4, for example, the low four bits of the bytes belong to 32 consecutive codes, and the high four
// bits to the next 32.
type plane struct {
	offset  int // of the field in the block, in bytes
	run     int // the length of a run, in bytes
	width   int // how many bits of each code the field holds
	fromBit int // the lowest of those bits
}

// walk calls body for each window of a plane, with the address of the codes that the window's lowest bits belong to.
func (b *batch) walk(f plane, body func(field, codes address)) {
	codesPerRun := f.run * 8 / f.width
	b.loop(b.kind.values/codesPerRun, func(run []address) {
		b.loop(f.run/16, func(at []address) { body(at[0], at[1]) }, cursor{run[0], 16}, b.vectors(run[1], 4))
	}, cursor{b.block.plus(f.offset), f.run}, b.vectors(b.codes, codesPerRun/4))
}

func (b *batch) writePlane(f plane) {
	b.walk(f, func(field, codes address) {
		var w window
		for i := range w {
			w[i] = b.bitsOfBytes(b.load(codes, i), f.fromBit, f.width, 0)
			for layer := 1; layer < 8/f.width; layer++ {
				w[i] = b.or(w[i], b.bitsOfBytes(b.load(codes, layer*f.run/4+i), f.fromBit, f.width, layer*f.width))
			}
		}
		b.scatter(field, b.kind.size, w)
	})
}

// readPlane ORs the plane's bits into the codes. The plane with the codes' lowest bits overwrites them, so it must be
// read first.
func (b *batch) readPlane(f plane) {
	b.walk(f, func(field, codes address) {
		for i, word := range b.gather(field, b.kind.size) {
			for layer := range 8 / f.width {
				bits := b.bitsOfBytes(word, layer*f.width, f.width, f.fromBit)
				index := layer*f.run/4 + i
				if f.fromBit > 0 {
					bits = b.or(bits, b.load(codes, index))
				}
				b.store(codes, index, bits)
			}
		}
	})
}

// expand turns count codes into values.
func (b *batch) expand(values, codes address, count int, meaning byteReader) {
	b.loop(count/4, func(at []address) {
		word := b.load(at[1], 0)
		var w window
		for i := range w {
			w[i] = meaning(word, i)
		}
		b.scatter(at[0], 4*b.kind.values, w)
	}, cursor{values, 16}, b.vectors(codes, 1))
}
