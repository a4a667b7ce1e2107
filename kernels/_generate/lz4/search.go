package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// search holds the registers that live from one match to the next.
type search struct {
	blockWriter
	table, position, skip, offset reg.GPVirtual
	earlier                       reg.GPVirtual // src less offset
}

func writeMatches() {
	begin("writeMatchesAVX2", "(dst, src *byte, table *uint16, low, high uint64, "+
		"minSkip, lastTry, lastCompare int) (written, read, position, skip int)",
		"starts a block. It tries positions up to lastTry, which must be at most lastCompare, and",
		"reads src up to 64 bytes past lastCompare. It may write 32 bytes more than it counts.")
	s := search{
		blockWriter: newBlockWriter(U32(0)),
		table:       copyOf(argument("table")), position: copyOf(U32(1)), skip: copyOf(argument("minSkip")),
		offset: GP64(), earlier: GP64(),
	}
	s.findMatch()
	start := copyOf(s.position)
	s.matchEnd()
	s.shortenStep(start)
	s.matchStart(start)
	s.writeSequence(start, s.position, s.offset)
	JMP(LabelRef("try"))

	Label("done")
	s.storeWritten()
	Store(s.read, Return("read"))
	Store(s.position, Return("position"))
	Store(s.skip, Return("skip"))
	VZEROUPPER()
	RET()
}

// findMatch goes on to the next position with a match, or else to the label done.
func (s search) findMatch() {
	JMP(LabelRef("try"))
	Label("miss")
	step := copyOf(s.skip)
	SHRQ(U8(stepShift), step)
	ADDQ(step, s.position)
	INCQ(s.skip)
	Label("try")
	CMPQ(s.position, argument("lastTry"))
	JGT(LabelRef("done"))
	s.lookUp()
	word := GP32()
	MOVL(at(s.src, s.position), word)
	CMPL(at(s.earlier, s.position), word)
	JNE(LabelRef("miss"))
}

// lookUp sets offset and earlier from the table, and puts the position there.
func (s search) lookUp() {
	hash := copyOf(at(s.src, s.position))
	upper := copyOf(at(s.src, s.position).Offset(8))
	IMULQ(argument("low"), hash)
	IMULQ(argument("high"), upper)
	ADDQ(upper, hash)
	SHRQ(U8(64-tableBits), hash)
	entry := Mem{Base: s.table, Index: hash, Scale: 2}
	MOVWLZX(s.position.As16(), s.offset.As32())
	SUBW(entry, s.offset.As16())
	MOVW(s.position.As16(), entry)
	JNE(LabelRef("nonzero"))
	INCQ(s.offset)
	Label("nonzero")
	MOVQ(s.src, s.earlier)
	SUBQ(s.offset, s.earlier)
}

// matchEnd moves the position to the end of the match.
func (s search) matchEnd() {
	Label("compare")
	mask := equalMask(at(s.src, s.position), at(s.earlier, s.position))
	INCQ(mask) // the lowest bit that is set is now that of the first difference
	JNE(LabelRef("differs"))
	ADDQ(U8(compareBytes), s.position)
	CMPQ(s.position, argument("lastCompare"))
	JLE(LabelRef("compare"))

	end, value := copyOf(argument("lastCompare")), GP32()
	ADDQ(U8(compareBytes), end)
	Label("tail")
	CMPQ(s.position, end)
	JEQ(LabelRef("ended"))
	MOVBLZX(at(s.src, s.position), value)
	CMPB(at(s.earlier, s.position), value.As8())
	JNE(LabelRef("ended"))
	INCQ(s.position)
	JMP(LabelRef("tail"))

	Label("differs")
	TZCNTQ(mask, mask)
	ADDQ(mask, s.position)
	Label("ended")
}

// shortenStep takes one byte off the step for each byte from start to the position.
func (s search) shortenStep(start reg.GPVirtual) {
	change := copyOf(start)
	SUBQ(s.position, change)
	SHLQ(U8(stepShift), change)
	ADDQ(change, s.skip)
	CMPQ(s.skip, argument("minSkip"))
	CMOVQLT(argument("minSkip"), s.skip)
}

// matchStart moves start back to the start of the match.
func (s search) matchStart(start reg.GPVirtual) {
	Label("back")
	before := GP64()
	LEAQ(Mem{Base: s.offset, Disp: 8}, before)
	CMPQ(start, before)
	JLT(LabelRef("started"))
	same := copyOf(at(s.src, start).Offset(-8))
	XORQ(at(s.earlier, start).Offset(-8), same)
	BSWAPQ(same)
	TZCNTQ(same, same)
	SHRQ(U8(3), same)
	literals := copyOf(start)
	SUBQ(s.read, literals)
	same = atMost(same, literals)
	SUBQ(same, start)
	CMPQ(same, U8(8))
	JEQ(LabelRef("back"))
	Label("started")
}
