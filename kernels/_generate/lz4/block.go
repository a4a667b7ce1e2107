package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// blockWriter writes sequences from the argument src to the argument dst. It stores whole vectors and counts only the
// bytes that it needs, since branches on the lengths would often be mispredicted.
type blockWriter struct {
	src  reg.GPVirtual
	out  reg.GPVirtual  // points to the next byte of dst
	read reg.GPVirtual  // where the next literals start
	ones reg.VecVirtual // bytes of 255
}

func newBlockWriter(read Op) blockWriter {
	w := blockWriter{copyOf(argument("src")), copyOf(argument("dst")), copyOf(read), YMM()}
	VPCMPEQB(w.ones, w.ones, w.ones)
	return w
}

func (w blockWriter) storeWritten() {
	SUBQ(argument("dst"), w.out)
	Store(w.out, Return("written"))
}

// writeSequence writes the literals before start, and the match from there to just before end. It changes start.
func (w blockWriter) writeSequence(start, end, offset reg.GPVirtual) {
	length := GP64()
	LEAQ(Mem{Base: end, Disp: -minMatch}, length)
	SUBQ(start, length)
	literals := start
	SUBQ(w.read, literals)

	token := atMost(literals, U32(tokenLimit))
	SHLQ(U8(4), token)
	ORQ(atMost(length, U32(tokenLimit)), token)
	count := w.storeExtraBytes("literals", literals, 1)
	MOVB(token.As8(), Mem{Base: w.out})
	LEAQ(at(w.out, count).Offset(1), w.out)

	from, vector := GP64(), YMM()
	LEAQ(at(w.src, w.read), from)
	eachVector("copy", literals, func(done reg.Register) {
		VMOVDQU(at(from, done), vector)
		VMOVDQU(vector, at(w.out, done))
	})
	ADDQ(literals, w.out)

	count = w.storeExtraBytes("length", length, 2)
	MOVW(offset.As16(), Mem{Base: w.out})
	LEAQ(at(w.out, count).Offset(2), w.out)
	MOVQ(end, w.read)
}

// storeExtraBytes stores the extra bytes of a length after a gap, and gives their count. If there are none, it spoils
// the last byte of the gap, so the caller fills the gap afterwards.
func (w blockWriter) storeExtraBytes(label string, length reg.GPVirtual, gap int) reg.GPVirtual {
	last, count := GP64(), GP64()
	LEAQ(Mem{Base: length, Disp: 255 - tokenLimit}, last)
	// This divides any 32-bit number by 255.
	MOVL(U32(0x80808081), count.As32())
	IMULQ(last, count)
	SHRQ(U8(39), count)
	// Modulo 256, adding count is the same as taking off count times 255.
	ADDQ(count, last)
	eachVector(label, count, func(done reg.Register) {
		VMOVDQU(w.ones, at(w.out, done).Offset(gap))
	})
	MOVB(last.As8(), at(w.out, count).Offset(gap-1))
	return count
}

// eachVector runs body once for each vector of count bytes, and at least once.
func eachVector(label string, count reg.GPVirtual, body func(done reg.Register)) {
	done := GP64()
	XORL(done.As32(), done.As32())
	Label(label)
	body(done)
	ADDQ(U8(vectorBytes), done)
	CMPQ(done, count)
	JLT(LabelRef(label))
}
