// Command rows generates the assembly of package rows.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	rounds  = 6
	vectors = 4 // worked on at once, so that their multiplications overlap
)

// constants has a value in every lane.
type constants struct{ mix1, mix2, lowBits, mask, highs reg.VecVirtual }

func broadcast(value reg.Register) reg.VecVirtual {
	all := ZMM()
	VPBROADCASTQ(value, all)
	return all
}

func constant(value uint64) reg.VecVirtual {
	word := GP64()
	MOVQ(U64(value), word)
	return broadcast(word)
}

// hash gives the 32 bits that network.hash scales or masks.
func (c constants) hash(half reg.VecVirtual, key Mem) reg.VecVirtual {
	x, shifted := ZMM(), ZMM()
	VPADDQ_BCST(key, half, x)
	VPMULLQ(c.mix1, x, x)
	VPSRLQ(Imm(32), x, shifted)
	VPXORQ(shifted, x, x)
	VPMULLQ(c.mix2, x, x)
	VPSRLQ(Imm(32), x, x)
	return x
}

func (c constants) round(number int, high, low reg.VecVirtual, keys Mem, inverse bool) {
	key := keys.Offset(8 * number)
	if number%2 == 1 {
		const xorWithAnd = 0x78
		VPTERNLOGQ(Imm(xorWithAnd), c.mask, c.hash(high, key), low)
		return
	}
	x := c.hash(low, key)
	VPMULUDQ(c.highs, x, x)
	VPSRLQ(Imm(32), x, x)
	if inverse {
		VPSUBQ(x, high, high)
		VPADDQ(c.highs, high, x)
	} else {
		VPADDQ(x, high, high)
		VPSUBQ(c.highs, high, x)
	}
	VPMINUQ(x, high, high) // of the two, only the remainder is below highs
}

func network(name string, inverse bool) {
	TEXT(name, NOSPLIT, "func(values []int64, keys *[6]uint64, lowBits, mask, highs uint64)")
	Pragma("noescape")
	Doc(name + " takes a multiple of 32 values, and at least that many.")
	values := Mem{Base: Load(Param("values").Base(), GP64())}
	left := Load(Param("values").Len(), GP64())
	keys := Mem{Base: Load(Param("keys"), GP64())}
	argument := func(name string) reg.VecVirtual { return broadcast(Load(Param(name), GP64())) }
	c := constants{constant(0xbf58476d1ce4e5b9), constant(0x94d049bb133111eb), argument("lowBits"), argument("mask"), argument("highs")}

	Label("block")
	var high, low [vectors]reg.VecVirtual
	for i := range vectors {
		high[i], low[i] = ZMM(), ZMM()
		VMOVDQU64(values.Offset(64*i), low[i])
		VPSRLVQ(c.lowBits, low[i], high[i])
		VPANDQ(c.mask, low[i], low[i])
	}
	for number := range rounds {
		if inverse {
			number = rounds - 1 - number
		}
		for i := range vectors {
			c.round(number, high[i], low[i], keys, inverse)
		}
	}
	for i := range vectors {
		VPSLLVQ(c.lowBits, high[i], high[i])
		VPORQ(low[i], high[i], high[i])
		VMOVDQU64(high[i], values.Offset(64*i))
	}
	ADDQ(U32(64*vectors), values.Base)
	SUBQ(U32(8*vectors), left)
	JGT(LabelRef("block"))
	VZEROUPPER()
	RET()
}

func main() {
	ConstraintExpr("!purego")
	network("encryptAVX512", false)
	network("decryptAVX512", true)
	Generate()
}
