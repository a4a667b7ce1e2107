package main

import (
	"fmt"
	"slices"
)

const (
	neonTemporary = 31 // a vector register that allocate never assigns
	neonPool      = "R17"
)

// neonWord is the encoding of an instruction that Go's assembler lacks, with its register fields set to zero.
type neonWord struct {
	text string
	bits int
}

var (
	neonWords = map[opcode]neonWord{
		opAdd: {"fadd", 0x4e20d400}, opSub: {"fsub", 0x4ea0d400}, opMul: {"fmul", 0x6e20dc00}, opDiv: {"fdiv", 0x6e20fc00},
		opSqrt: {"fsqrt", 0x6ea1f800}, opMinSigned: {"smin", 0x4ea06c00},
		opTruncate: {"fcvtzs", 0x4ea1b800}, opToFloat: {"scvtf", 0x4e21d800},
	}
	neonGreater    = neonWord{"fcmgt", 0x6ea0e400}
	neonToHalf     = neonWord{"fcvtn", 0x0e216800}
	neonFromHalf   = neonWord{"fcvtl", 0x0e217800}
	neonNarrow     = neonWord{"xtn", 0x0e612800}
	neonMaxOfLanes = neonWord{"umaxv", 0x6eb0a800}

	// neonNamed has the instructions that the assembler knows, with their arrangements.
	neonNamed = map[opcode][2]string{
		opAnd: {"VAND", "B16"}, opOr: {"VORR", "B16"}, opXor: {"VEOR", "B16"}, opMove: {"VMOV", "B16"},
		opAddInt: {"VADD", "S4"}, opSubInt: {"VSUB", "S4"}, opMaxUnsigned: {"VUMAX", "S4"},
		opShiftLeft: {"VSHL", "S4"}, opShiftRight: {"VUSHR", "S4"},
		opZipLow32: {"VZIP1", "S4"}, opZipHigh32: {"VZIP2", "S4"}, opZipLow64: {"VZIP1", "D2"}, opZipHigh64: {"VZIP2", "D2"},
	}
)

type neon struct {
	text      []byte
	constants []int
}

func assembleNEON(_ target, programs []*program) ([]byte, error) {
	a := &neon{constants: constants(programs)}
	a.printf("#include \"textflag.h\"\n\n")
	for i, bits := range a.constants {
		for half := range 2 {
			a.printf("DATA constants<>+%d(SB)/8, $0x%08x%08[2]x\n", 16*i+8*half, bits)
		}
	}
	a.printf("GLOBL constants<>(SB), RODATA|NOPTR, $%d\n", 16*len(a.constants))
	for _, p := range programs {
		if err := a.function(p); err != nil {
			return nil, err
		}
	}
	return a.text, nil
}

func (a *neon) printf(text string, args ...any) { a.text = fmt.Appendf(a.text, text, args...) }

func (a *neon) linef(text string, args ...any) { a.printf("\t"+text+"\n", args...) }

func (a *neon) word(w neonWord, result int, args ...int) {
	bits := w.bits | result
	text := fmt.Sprintf("%s v%d", w.text, result)
	for i, arg := range args {
		bits |= arg << []int{5, 16}[i]
		text += fmt.Sprintf(", v%d", arg)
	}
	a.linef("WORD $0x%08x // %s", bits, text)
}

func (a *neon) function(p *program) error {
	registers, err := p.allocate()
	if err != nil {
		return err
	}
	a.printf("\nTEXT ·%s(SB), 0, $%d-%d\n", p.name, p.scratchBytes+16, either(p.returns(), 25, 24))
	a.linef("MOVD blocks+0(FP), R%d", blocksPointer)
	a.linef("MOVD values+8(FP), R%d", valuesPointer)
	a.linef("MOVD batches+16(FP), R%d", batchCounter)
	a.linef("ADD $16, RSP, R%d", scratchPointer)
	a.linef("MOVD $constants<>(SB), %s", neonPool)
	for _, in := range p.code {
		args := make([]int, len(in.args))
		for i, arg := range in.args {
			args[i] = registers[arg]
		}
		if !a.arithmetic(in, registers[in.result], args) {
			a.memoryOrControl(in, registers[in.result], args)
		}
	}
	a.linef("RET")
	return nil
}

func (a *neon) arithmetic(in instruction, result int, args []int) bool {
	if w, found := neonWords[in.op]; found {
		a.word(w, result, args...)
		return true
	}
	if named, found := neonNamed[in.op]; found {
		operands := either(in.number != 0, fmt.Sprintf("$%d, ", in.number), "")
		for _, arg := range slices.Backward(args) {
			operands += fmt.Sprintf("V%d.%s, ", arg, named[1])
		}
		a.linef("%s %sV%d.%s", named[0], operands, result, named[1])
		return true
	}
	switch in.op {
	case opShiftSigned:
		a.word(neonWord{fmt.Sprintf("sshr #%d", in.number), 0x4f000400 | (64-in.number)<<16}, result, args[0])
	case opLess:
		a.word(neonGreater, result, args[1], args[0])
	case opMin: // not fmin or fmax, which treat zeros and NaN differently from x86
		a.word(neonGreater, neonTemporary, args[1], args[0])
		a.pick(result, args[0], args[1])
	case opMax:
		a.word(neonGreater, neonTemporary, args[0], args[1])
		a.pick(result, args[0], args[1])
	case opPick:
		a.linef("VMOV V%d.B16, V%d.B16", args[0], neonTemporary)
		a.pick(result, args[1], args[2])
	case opToHalf:
		a.word(neonToHalf, result, args[0])
		a.linef("VUXTL V%d.H4, V%[1]d.S4", result)
	case opFromHalf:
		a.word(neonNarrow, result, args[0])
		a.word(neonFromHalf, result, result)
	default:
		return false
	}
	return true
}

// pick chooses by the mask in the temporary register.
func (a *neon) pick(result, yes, no int) {
	if result == no {
		a.linef("VBIT V%d.B16, V%d.B16, V%d.B16", neonTemporary, yes, result)
		return
	}
	a.linef("VBSL V%d.B16, V%d.B16, V%d.B16", no, yes, neonTemporary)
	a.linef("VMOV V%d.B16, V%d.B16", neonTemporary, result)
}

func (a *neon) memoryOrControl(in instruction, result int, args []int) {
	switch in.op {
	case opConstant:
		a.linef("FMOVQ %d(%s), F%d", 16*slices.Index(a.constants, in.number), neonPool, result)
	case opLoad, opLoadChunks:
		a.linef("FMOVQ %d(R%d), F%d", in.at.offset, in.at.base, result)
	case opStore, opStoreChunks:
		a.linef("FMOVQ F%d, %d(R%d)", args[0], in.at.offset, in.at.base)
	case opPoint:
		a.linef("ADD $%d, R%d, R%d", in.at.offset, in.at.base, in.pointer)
	case opCount:
		a.linef("MOVD $%d, R%d", in.number, in.pointer)
	case opLoop:
		a.printf("\nloop%d:\n", in.number)
	case opEndLoop:
		a.linef("SUB $1, R%d", in.pointer)
		a.linef("CBNZ R%d, loop%d", in.pointer, in.number)
	case opReturnAny:
		a.word(neonMaxOfLanes, neonTemporary, args[0])
		a.linef("VMOV V%d.S[0], R0", neonTemporary)
		a.linef("CMPW $0, R0")
		a.linef("CSET NE, R0")
		a.linef("MOVB R0, refused+24(FP)")
	default:
		panic(fmt.Sprint("no NEON code for opcode ", in.op))
	}
}
