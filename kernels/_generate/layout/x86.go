package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func function(name, signature, doc string) {
	TEXT(name, NOSPLIT, "func"+signature)
	Pragma("noescape")
	Doc(doc)
}

func argument(name string) reg.Register { return Load(Param(name), GP64()) }

// inMemory is an argument left on the stack.
func inMemory(name string) Mem {
	basic, err := Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return basic.Addr
}

func vector(size int) reg.VecVirtual {
	switch size {
	case 64:
		return ZMM()
	case 32:
		return YMM()
	}
	return XMM()
}

// cases emits a switch on selector, with one copy of body for each of values. Each copy returns from the function.
func cases(selector Op, name string, values []int, body func(label string, value int)) {
	for _, value := range values[1:] {
		CMPQ(selector, Imm(uint64(value)))
		JEQ(LabelRef(fmt.Sprint(name, value)))
	}
	for _, value := range values {
		label := fmt.Sprint(name, value)
		Label(label)
		body(label, value)
		VZEROUPPER()
		RET()
	}
}

func moveAheadAMD64() {
	function("moveAhead", "(dst, src *byte, width, rows, to, from int, ahead uintptr, aheadStep int)",
		"moveAhead copies rows of 64 bytes or more, and prefetches as many from ahead, which need not be valid.")
	dst, src, last, rows := argument("dst"), argument("src"), argument("width"), argument("rows")
	SUBQ(Imm(64), last)
	next := argument("ahead")
	at := GP64()
	Label("row")
	line := func(at reg.Register) {
		PREFETCHT1(Mem{Base: next, Index: at, Scale: 1})
		for offset := 0; offset < 64; offset += 32 {
			v := YMM()
			VMOVDQU(Mem{Base: src, Index: at, Scale: 1, Disp: offset}, v)
			VMOVDQU(v, Mem{Base: dst, Index: at, Scale: 1, Disp: offset})
		}
	}
	XORQ(at, at)
	Label("line")
	line(at)
	ADDQ(Imm(64), at)
	CMPQ(at, last)
	JLT(LabelRef("line"))
	line(last)
	PREFETCHT1(Mem{Base: next, Index: last, Scale: 1, Disp: 63})
	ADDQ(inMemory("from"), src)
	ADDQ(inMemory("to"), dst)
	ADDQ(inMemory("aheadStep"), next)
	DECQ(rows)
	JNZ(LabelRef("row"))
	VZEROUPPER()
	RET()
}

func gatherAMD64(size int) {
	function(fmt.Sprint("gather", size), gatherSignature, gatherDoc(size))
	pattern := Mem{Base: argument("pattern")}
	cases(pattern.Offset(patternWindows), "windows", []int{1, 2, 3, 4, 5, 6, 7, maxWindows}, func(label string, windows int) {
		shuffler := shuffleAVX2
		if size == 64 {
			shuffler = shuffleVBMI
		}
		shuffle := shuffler(pattern, windows)
		src := GP64()
		sources := []Mem{{Base: src}}
		for k := 1; k < windows; k++ {
			offset := GP64()
			MOVQ(pattern.Offset(patternOffsets+8*k), offset)
			sources = append(sources, Mem{Base: src, Index: offset, Scale: 1})
		}
		Load(Param("src"), src)
		dst, to, from, rows := argument("dst"), argument("to"), argument("from"), argument("rows")
		Label(label + "_row")
		steps := argument("steps")
		Label(label + "_step")
		shuffle(Mem{Base: dst}, sources)
		ADDQ(from, src)
		ADDQ(to, dst)
		DECQ(steps)
		JNZ(LabelRef(label + "_step"))
		ADDQ(inMemory("skipFrom"), src)
		ADDQ(inMemory("skipTo"), dst)
		DECQ(rows)
		JNZ(LabelRef(label + "_row"))
	})
}

// shuffleAVX2 emits the setup of a gather: for each window, a VPSHUFB control that zeroes the bytes of the other
// windows. It returns a function that emits one step.
func shuffleAVX2(pattern Mem, windows int) func(dst Mem, sources []Mem) {
	window, ones := XMM(), XMM()
	VMOVDQU(pattern.Offset(patternWindow), window)
	VPCMPEQB(window, window, ones)
	controls := make([]reg.VecVirtual, windows)
	for k := range controls {
		control := XMM()
		// Each round subtracts 1 from window, so the bytes of window k are now zero. All other bytes get a control of
		// -1.
		VPABSB(window, control)
		VPSIGNB(control, ones, control)
		VPOR(pattern.Offset(patternIndex), control, control)
		VPADDB(ones, window, window)
		controls[k] = control
	}
	return func(dst Mem, sources []Mem) {
		var result reg.VecVirtual
		for k, source := range sources {
			shuffled := XMM()
			VMOVDQU(source, shuffled)
			VPSHUFB(controls[k], shuffled, shuffled)
			if k > 0 {
				VPOR(result, shuffled, shuffled)
			}
			result = shuffled
		}
		VMOVDQU(result, dst)
	}
}

// shuffleVBMI emits the setup of a gather: a mask for each window after the first. It returns a function that emits one
// step.
func shuffleVBMI(pattern Mem, windows int) func(dst Mem, sources []Mem) {
	index := ZMM()
	VMOVDQU64(pattern.Offset(patternIndex), index)
	masks := make([]reg.OpmaskVirtual, windows)
	for k := 1; k < windows; k++ {
		number := GP32()
		numbers := ZMM()
		MOVL(U32(k), number)
		VPBROADCASTB(number, numbers)
		masks[k] = K()
		VPCMPEQB(pattern.Offset(patternWindow), numbers, masks[k])
	}
	return func(dst Mem, sources []Mem) {
		result := ZMM()
		VPERMB(sources[0], index, result)
		for k := 1; k < windows; k++ {
			VPERMB(sources[k], index, masks[k], result)
		}
		VMOVDQU64(result, dst)
	}
}

func transposeAMD64(size int, streams bool) {
	if streams {
		function("transposeStreaming", transposeSignature,
			"transposeStreaming is transpose64 with stores that bypass the caches. They must be aligned.")
	} else {
		function(fmt.Sprint("transpose", size), transposeSignature, transposeDoc(size))
	}
	var spill Mem
	if size == 16 || size == 32 {
		spill = AllocLocal(2 * size)
	}
	cases(argument("width"), "width", widths(size), func(label string, width int) {
		dst, src := argument("dst"), argument("src")
		dstRows, srcRows := Load(Param("dstRows").Base(), GP64()), Load(Param("srcRows").Base(), GP64())
		blocks(label+"_rows", "srcRows", size/width, func(row reg.Register) {
			if size >= 32 {
				prefetchRows(label, src, srcRows, row, size/width, width)
			}
			b := block{size: size, width: width, streams: streams, spill: spill, dst: GP64(), src: GP64()}
			LEAQ(Mem{Base: dst, Index: row, Scale: uint8(width)}, b.dst)
			b.srcRows = Mem{Base: srcRows, Index: row, Scale: 8}
			blocks(label+"_columns", "dstRows", min(size, 16)/width, func(column reg.Register) {
				LEAQ(Mem{Base: src, Index: column, Scale: uint8(width)}, b.src)
				b.dstRows = Mem{Base: dstRows, Index: column, Scale: 8}
				b.transpose()
			})
		})
		if streams {
			SFENCE()
		}
	})
}

// prefetchRows prefetches the next row of blocks, if the input is cold. The pieces are too short for the hardware
// prefetcher to follow.
func prefetchRows(label string, src, srcRows, first reg.Register, step, width int) {
	CMPB(inMemory("cold"), Imm(0))
	JEQ(LabelRef(label + "_prefetched"))
	next := GP64()
	end := GP64()
	bytes := Load(Param("dstRows").Len(), GP64())
	IMUL3Q(Imm(uint64(width)), bytes, bytes)
	LEAQ(Mem{Base: first, Disp: step}, next)
	LEAQ(Mem{Base: first, Disp: 2 * step}, end)
	rows := Load(Param("srcRows").Len(), GP64())
	CMPQ(end, rows)
	CMOVQGT(rows, end)
	JMP(LabelRef(label + "_prefetch_test"))
	Label(label + "_prefetch_row")
	line, stop := GP64(), GP64()
	MOVQ(Mem{Base: srcRows, Index: next, Scale: 8}, line)
	ADDQ(src, line)
	LEAQ(Mem{Base: line, Index: bytes, Scale: 1}, stop)
	ANDQ(I8(-64), line)
	Label(label + "_prefetch_line")
	PREFETCHT1(Mem{Base: line})
	ADDQ(Imm(64), line)
	CMPQ(line, stop)
	JCS(LabelRef(label + "_prefetch_line"))
	INCQ(next)
	Label(label + "_prefetch_test")
	CMPQ(next, end)
	JLT(LabelRef(label + "_prefetch_row"))
	Label(label + "_prefetched")
}

// blocks emits a loop over a table, step entries at a time. The last step is moved back so that it ends with the table.
func blocks(label, table string, step int, body func(start reg.Register)) {
	start := GP64()
	last := Load(Param(table).Len(), GP64())
	SUBQ(Imm(uint64(step)), last)
	XORQ(start, start)
	Label(label)
	body(start)
	CMPQ(start, last)
	JEQ(LabelRef(label + "_done"))
	ADDQ(Imm(uint64(step)), start)
	CMPQ(start, last)
	CMOVQGT(last, start)
	JMP(LabelRef(label))
	Label(label + "_done")
}

// block is one step of a transposition. Each 16-byte lane of the vectors holds its own square of elements, so no
// shuffle has to cross lanes.
type block struct {
	size, width      int
	dst, src         reg.Register
	dstRows, srcRows Mem
	spill            Mem
	stored           int
	streams          bool
}

func (b *block) transpose() {
	side := min(b.size, 16) / b.width
	low, high := make([]Op, side/2), make([]Op, side/2)
	for i := range low {
		first, second := b.load(i), b.load(side/2+i)
		if b.size == 8 {
			low[i] = b.unpack(unpackLow, first, second)
			continue
		}
		low[i], high[i] = b.zip(first, second)
		// Sixteen rows would fill all of AVX2's registers, so two go to the stack.
		if side == 16 && b.size < 64 && i < 2 {
			VMOVDQU(high[i], b.spill.Offset(i*b.size))
			high[i] = b.spill.Offset(i * b.size)
		}
	}
	zipAll(low, b.zip, b.store)
	if b.size > 8 {
		zipAll(high, b.zip, b.store)
	}
}

func row(base reg.Register, table Mem, i int) Mem {
	offset := GP64()
	MOVQ(table.Offset(8*i), offset)
	return Mem{Base: base, Index: offset, Scale: 1}
}

func (b *block) load(i int) Op {
	v := vector(b.size)
	source := func(lane int) Mem { return row(b.src, b.srcRows, i+lane*16/b.width) }
	switch b.size {
	case 8:
		VMOVQ(source(0), v)
	case 16:
		VMOVDQU(source(0), v)
	case 32:
		VBROADCASTI128(source(0), v)
		VINSERTI128(Imm(1), source(1), v, v)
	case 64:
		VBROADCASTI32X4(source(0), v)
		for lane := 1; lane < 4; lane++ {
			VINSERTI32X4(Imm(uint64(lane)), source(lane), v, v)
		}
	}
	return v
}

func (b *block) store(v Op) {
	target := func() Mem {
		b.stored++
		m := row(b.dst, b.dstRows, b.stored-1)
		if b.size >= 32 && !b.streams {
			// The hardware prefetcher cannot follow this many streams of writes.
			PREFETCHT0(m.Offset(64))
		}
		return m
	}
	switch {
	case b.streams:
		VMOVNTDQ(v, target())
	case b.size == 8:
		VMOVQ(v, target())
		VMOVHPS(v, target())
	case b.size == 64:
		VMOVDQU64(v, target())
	default:
		VMOVDQU(v, target())
	}
}

var (
	unpackLow  = map[int]func(...Op){1: VPUNPCKLBW, 2: VPUNPCKLWD, 4: VPUNPCKLDQ, 8: VPUNPCKLQDQ}
	unpackHigh = map[int]func(...Op){1: VPUNPCKHBW, 2: VPUNPCKHWD, 4: VPUNPCKHDQ, 8: VPUNPCKHQDQ}
)

func (b *block) unpack(instructions map[int]func(...Op), first, second Op) Op {
	v := vector(b.size)
	instructions[b.width](second, first, v)
	return v
}

func (b *block) zip(first, second Op) (low, high Op) {
	if IsMem(first) {
		v := vector(b.size)
		VMOVDQU(first, v)
		first = v
	}
	return b.unpack(unpackLow, first, second), b.unpack(unpackHigh, first, second)
}
