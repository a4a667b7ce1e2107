// Command lz4 generates the assembly of package lz4. It takes the same steps as the plain Go there, and its
// functions have the names of those that they stand for.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These are copies from package lz4.
const (
	tableBits    = 13
	stepShift    = 4
	minMatch     = 4
	tokenLimit   = 15
	compareBytes = 64
	minRun       = 8
	windowBytes  = compareBytes - minRun
)

const vectorBytes = 32

// argument gives an argument's place on the stack. There are too few registers for all of them.
func argument(name string) Mem {
	basic, err := Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return basic.Addr
}

func copyOf(value Op) reg.GPVirtual {
	register := GP64()
	MOVQ(value, register)
	return register
}

func at(base, index reg.Register) Mem { return Mem{Base: base, Index: index, Scale: 1} }

// atMost gives the lesser of two numbers that are not negative.
func atMost(value reg.GPVirtual, limit Op) reg.GPVirtual {
	least := copyOf(limit)
	CMPQ(value, least)
	CMOVQLT(value, least)
	return least
}

// equalMask gives a bit for each of 64 bytes, which is set if they are the same in both places.
func equalMask(a, b Mem) reg.GPVirtual {
	halves := []reg.GPVirtual{GP64(), GP64()}
	for i, half := range halves {
		vector := YMM()
		VMOVDQU(a.Offset(i*vectorBytes), vector)
		VPCMPEQB(b.Offset(i*vectorBytes), vector, vector)
		VPMOVMSKB(vector, half.As32())
	}
	SHLQ(U8(vectorBytes), halves[1])
	ORQ(halves[1], halves[0])
	return halves[0]
}

func begin(name, signature string, doc ...string) {
	TEXT(name, NOSPLIT, "func"+signature)
	Pragma("noescape")
	doc[0] = name + " " + doc[0]
	Doc(doc...)
}

func main() {
	ConstraintExpr("!purego")
	writeMatches()
	findEdges()
	writeRuns()
	Generate()
}
