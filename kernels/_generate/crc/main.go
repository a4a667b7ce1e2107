// Command crc generates the assembly of package crc.
package main

import (
	"hash/crc32"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const vectors, blockBytes = 4, 256

// power returns x^n modulo the CRC's polynomial, bit-reflected as a carry-less multiplication needs it.
func power(n int) uint64 {
	remainder := uint32(1 << 31)
	for range n {
		remainder = remainder>>1 ^ crc32.IEEE&-(remainder&1)
	}
	return uint64(remainder) << 1
}

func main() {
	ConstraintExpr("!purego")
	factors := GLOBL("factors", RODATA|NOPTR)
	DATA(0, U64(power(8*blockBytes+32)))
	DATA(8, U64(power(8*blockBytes-32)))

	TEXT("foldBlocks", NOSPLIT, "func(folded *[256]byte, blocks []byte)")
	Pragma("noescape")
	Doc("foldBlocks moves folded on over one or more whole blocks, adding each to it.")
	folded := Mem{Base: Load(Param("folded"), GP64())}
	src := Mem{Base: Load(Param("blocks").Base(), GP64())}
	left := Load(Param("blocks").Len(), GP64())
	factor := ZMM()
	VBROADCASTI32X4(factors, factor)
	var sums [vectors]reg.VecVirtual
	for i := range sums {
		sums[i] = ZMM()
		VMOVDQU64(folded.Offset(64*i), sums[i])
	}
	Label("block")
	for i, sum := range sums {
		const xorOfThree = 0x96
		high := ZMM()
		PREFETCHT0(src.Offset(4096 + 64*i))
		VPCLMULQDQ(Imm(0x11), factor, sum, high)
		VPCLMULQDQ(Imm(0x00), factor, sum, sum)
		VPTERNLOGD(Imm(xorOfThree), src.Offset(64*i), high, sum)
	}
	ADDQ(U32(blockBytes), src.Base)
	SUBQ(U32(blockBytes), left)
	JGT(LabelRef("block"))
	for i, sum := range sums {
		VMOVDQU64(sum, folded.Offset(64*i))
	}
	VZEROUPPER()
	RET()
	Generate()
}
