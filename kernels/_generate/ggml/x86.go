package main

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

var x86Pointers = []reg.GPPhysical{
	reg.RDI, reg.RSI, reg.RCX, reg.RBX, reg.RAX, reg.RDX, reg.R8, reg.R9, reg.R10, reg.R11, reg.R12, reg.R13, reg.R14,
}

// x86 assembles for AVX2 and AVX-512.
type x86 struct {
	*build.Context
	wide      bool
	constants []int
	pool      operand.Mem
	registers map[value]int
}

func assembleX86(t target, programs []*program) ([]byte, error) {
	a := &x86{Context: build.NewContext(), wide: t.lanes == 16, constants: constants(programs)}
	a.pool = a.StaticGlobal("constants")
	a.DataAttributes(attr.RODATA | attr.NOPTR)
	for _, bits := range a.constants {
		a.AppendDatum(operand.U32(bits))
	}
	for _, p := range programs {
		if err := a.function(p); err != nil {
			return nil, err
		}
	}
	file, err := a.Result()
	if err != nil {
		return nil, err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return nil, err
	}
	text, err := printer.NewGoAsm(printer.Config{}).Print(file)
	_, text, _ = bytes.Cut(text, []byte("\n\n")) // avo's banner
	return text, err
}

func (a *x86) function(p *program) (err error) {
	if a.registers, err = p.allocate(); err != nil {
		return err
	}
	a.Function(p.name)
	if p.returns() {
		a.SignatureExpr("func" + parameters + encoderResult)
	} else {
		a.SignatureExpr("func" + parameters)
	}
	for i := range scratchPointer {
		a.Load(a.ParamIndex(int(i)), x86Pointers[i])
	}
	a.LEAQ(a.AllocLocal(p.scratchBytes+64).Offset(63), x86Pointers[scratchPointer])
	a.ANDQ(operand.I8(-64), x86Pointers[scratchPointer])
	for _, in := range p.code {
		if !a.arithmetic(in) && !a.memory(in) {
			a.control(in)
		}
	}
	a.VZEROUPPER()
	a.RET()
	return nil
}

// low returns the low 512, 256 or 128 bits of a value's register.
func (a *x86) low(v value, bits int) operand.Op {
	spec := map[int]reg.Spec{512: reg.S512, 256: reg.S256, 128: reg.S128}[bits]
	return reg.Vector.Lookup(reg.Index(a.registers[v]), spec)
}

func (a *x86) bits() int { return either(a.wide, 512, 256) }

func (a *x86) vector(v value) operand.Op { return a.low(v, a.bits()) }

func (a *x86) mask(v value) operand.Op {
	if a.wide {
		return reg.Opmask.Lookup(reg.Index(1+a.registers[v]), reg.S64)
	}
	return a.vector(v)
}

func either[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}

func (a *x86) arithmetic(in instruction) bool {
	type emitter = func(...operand.Op)
	three := func(emit func(x, y, z operand.Op)) emitter {
		return func(ops ...operand.Op) { emit(ops[0], ops[1], ops[2]) }
	}
	plain := map[opcode]emitter{
		opAdd: a.VADDPS, opSub: a.VSUBPS, opMul: a.VMULPS, opDiv: a.VDIVPS, opSqrt: a.VSQRTPS,
		opMin: a.VMINPS, opMax: a.VMAXPS, opTruncate: a.VCVTTPS2DQ, opToFloat: a.VCVTDQ2PS, opMove: a.VMOVAPS,
		opAnd:    either(a.wide, a.VPANDD, three(a.VPAND)),
		opOr:     either(a.wide, a.VPORD, three(a.VPOR)),
		opXor:    either(a.wide, a.VPXORD, three(a.VPXOR)),
		opAddInt: a.VPADDD, opSubInt: a.VPSUBD, opMinSigned: a.VPMINSD, opMaxUnsigned: a.VPMAXUD,
		opShiftLeft: a.VPSLLD, opShiftRight: a.VPSRLD, opShiftSigned: a.VPSRAD,
		opZipLow32: a.VPUNPCKLDQ, opZipHigh32: a.VPUNPCKHDQ, opZipLow64: a.VPUNPCKLQDQ, opZipHigh64: a.VPUNPCKHQDQ,
	}
	result := a.vector(in.result)
	half := a.low(in.result, a.bits()/2)
	arg := func(i int) operand.Op { return a.vector(in.args[i]) }
	switch emit, isPlain := plain[in.op]; {
	case isPlain && in.number != 0:
		emit(operand.U8(in.number), arg(0), result)
	case isPlain && len(in.args) == 1:
		emit(arg(0), result)
	case isPlain:
		emit(arg(1), arg(0), result)
	case in.op == opLess:
		const lessOrdered = 0x11
		a.VCMPPS(operand.U8(lessOrdered), arg(1), arg(0), a.mask(in.result))
	case in.op == opPick && a.wide:
		a.VBLENDMPS(arg(1), arg(2), a.mask(in.args[0]), result)
	case in.op == opPick:
		a.VBLENDVPS(arg(0), arg(1), arg(2), result)
	case in.op == opToHalf:
		a.VCVTPS2PH(operand.U8(0), arg(0), half)
		a.VPMOVZXWD(half, result)
	case in.op == opFromHalf && a.wide:
		a.VPMOVDW(arg(0), half)
		a.VCVTPH2PS(half, result)
	case in.op == opFromHalf:
		a.VPACKUSDW(arg(0), arg(0), result)
		a.VPERMQ(operand.U8(0b1000), result, result)
		a.VCVTPH2PS(half, result)
	default:
		return false
	}
	return true
}

func x86Address(at address) operand.Mem {
	return operand.Mem{Base: x86Pointers[at.base], Disp: at.offset}
}

func (a *x86) memory(in instruction) bool {
	at := x86Address(in.at)
	result := a.vector(in.result)
	switch in.op {
	case opConstant:
		a.VBROADCASTSS(a.pool.Offset(4*slices.Index(a.constants, in.number)), result)
	case opLoad:
		a.VMOVAPS(at, result)
	case opStore:
		a.VMOVAPS(a.vector(in.args[0]), at)
	case opLoadChunks:
		a.VMOVUPS(at, a.low(in.result, 128))
		for chunk := 1; chunk < a.bits()/128; chunk++ {
			if a.wide {
				a.VINSERTF32X4(operand.U8(chunk), at.Offset(chunk*in.number), result, result)
			} else {
				a.VINSERTF128(operand.U8(chunk), at.Offset(chunk*in.number), result, result)
			}
		}
	case opStoreChunks:
		a.VMOVUPS(a.low(in.args[0], 128), at)
		for chunk := 1; chunk < a.bits()/128; chunk++ {
			if a.wide {
				a.VEXTRACTF32X4(operand.U8(chunk), a.vector(in.args[0]), at.Offset(chunk*in.number))
			} else {
				a.VEXTRACTF128(operand.U8(chunk), a.vector(in.args[0]), at.Offset(chunk*in.number))
			}
		}
	default:
		return false
	}
	return true
}

func (a *x86) control(in instruction) {
	label := fmt.Sprint("loop", in.number)
	switch in.op {
	case opPoint:
		a.LEAQ(x86Address(in.at), x86Pointers[in.pointer])
	case opCount:
		a.MOVQ(operand.U32(in.number), x86Pointers[in.pointer])
	case opLoop:
		a.Label(label)
	case opEndLoop:
		a.DECQ(x86Pointers[in.pointer])
		a.JNZ(operand.LabelRef(label))
	case opReturnAny:
		v := a.vector(in.args[0])
		if a.wide {
			a.VPTESTMD(v, v, reg.K1)
			a.KORTESTW(reg.K1, reg.K1)
		} else {
			a.VPTEST(v, v)
		}
		a.SETNE(reg.AL)
		a.Store(reg.AL, a.ReturnIndex(0))
	default:
		panic(fmt.Sprint("no x86 code for opcode ", in.op))
	}
}
