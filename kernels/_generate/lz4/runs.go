package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const edgeBytes = 4

func findEdges() {
	begin("findEdgesAVX2", "(edges *uint32, src *byte, from, to int) (count int)",
		"takes at least one window. It may write 4 edges more than it counts.")
	out, src, position := copyOf(argument("edges")), copyOf(argument("src")), copyOf(argument("from"))

	Label("window")
	mask := edgeMask(at(src, position))
	next := GP64()
	POPCNTQ(mask, next)
	LEAQ(Mem{Base: out, Index: next, Scale: edgeBytes}, next)
	// Few windows have more edges than these, so the branch is easy to predict.
	const atOnce = 4
	Label("edges")
	for i := range atOnce {
		edge := GP64()
		TZCNTQ(mask, edge)
		ADDQ(position, edge)
		MOVL(edge.As32(), Mem{Base: out, Disp: i * edgeBytes})
		BLSRQ(mask, mask)
	}
	LEAQ(Mem{Base: out, Disp: atOnce * edgeBytes}, out)
	JNE(LabelRef("edges"))
	MOVQ(next, out)
	ADDQ(U8(windowBytes), position)
	CMPQ(position, argument("to"))
	JLT(LabelRef("window"))

	SUBQ(argument("edges"), out)
	SHRQ(U8(2), out)
	Store(out, Return("count"))
	VZEROUPPER()
	RET()
}

func edgeMask(window Mem) reg.GPVirtual {
	mask, shifted := equalMask(window.Offset(-minRun), window.Offset(-minRun-1)), GP64()
	for shift := 1; shift < minRun; shift *= 2 {
		MOVQ(mask, shifted)
		SHLQ(U8(shift), shifted)
		ANDQ(shifted, mask)
	}
	LEAQ(at(mask, mask), shifted)
	XORQ(shifted, mask)
	SHRQ(U8(minRun), mask)
	return mask
}

func writeRuns() {
	begin("writeRunsAVX2", "(dst, src *byte, edges *uint32, runs, read int) (written int)",
		"takes at least one run. It reads src up to 32 bytes past the start of a run, and may write",
		"32 bytes more than it counts.")
	w := newBlockWriter(argument("read"))
	edges, left, offset := copyOf(argument("edges")), copyOf(argument("runs")), copyOf(U32(1))

	Label("run")
	start, end := GP64(), GP64()
	MOVL(Mem{Base: edges}, start.As32())
	SUBQ(U8(minRun-1), start)
	MOVL(Mem{Base: edges, Disp: edgeBytes}, end.As32())
	w.writeSequence(start, end, offset)
	ADDQ(U8(2*edgeBytes), edges)
	DECQ(left)
	JNE(LabelRef("run"))

	w.storeWritten()
	VZEROUPPER()
	RET()
}
