package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

// x86 is AVX2 at 16 or 32 bytes a vector, or AVX-512 at 64.
type x86 struct {
	avo   *build.Context
	bytes int
	pool  map[string]operand.Mem // the file's constants

	operands       []operand.Op // by handle
	prologue, body []ir.Node
	hoisted        map[string]vector
	arguments      scalar
	flag           operand.Op
}

// x86Assembly gives the file of one tier.
func x86Assembly(tier string, kernels []kernel) ([]byte, error) {
	avo := build.NewContext()
	pool := map[string]operand.Mem{}
	avo.ConstraintExpr("!purego")
	for _, k := range kernels {
		m := &x86{avo: avo, bytes: 32, pool: pool, hoisted: map[string]vector{}}
		if tier == "AVX512" {
			m.bytes = 64
		} else if k.narrow {
			m.bytes = 16
		}
		m.function(k.name+tier, k.emit)
	}
	file, err := avo.Result()
	if err != nil {
		return nil, err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return nil, err
	}
	text, err := printer.NewGoAsm(printer.Config{Name: generatorName}).Print(file)
	if tier == "AVX2" && regexp.MustCompile(`\b[XY](1[6-9]|[23]\d)\b`).Match(text) {
		return nil, errors.New("an AVX2 kernel needs more than 16 registers")
	}
	return []byte(strings.ReplaceAll(string(text), "*uintptr", "*arguments")), err
}

func (m *x86) function(name string, emit func(machine)) {
	m.avo.Function(name)
	m.avo.Attributes(attr.NOSPLIT)
	m.avo.SignatureExpr("func(a *uintptr) (flagged bool)")
	m.arguments = scalar(m.handle(m.avo.Load(m.avo.Param("a"), m.avo.GP64())))
	emit(m)
	for _, node := range slices.Concat(m.prologue, m.body) {
		switch node := node.(type) {
		case ir.Label:
			m.avo.Label(string(node))
		case *ir.Instruction:
			m.avo.Instruction(node)
		}
	}
	flagged := m.avo.GP8()
	switch {
	case m.flag == nil:
		m.avo.MOVB(operand.U8(0), flagged)
	case m.evex():
		m.avo.KORTESTW(m.flag, m.flag)
		m.avo.SETNE(flagged)
	default:
		m.avo.VPTEST(m.flag, m.flag)
		m.avo.SETNE(flagged)
	}
	m.avo.Store(flagged, m.avo.Return("flagged"))
	m.avo.VZEROUPPER()
	m.avo.RET()
}

func (m *x86) evex() bool { return m.bytes == 64 }

func (m *x86) Lanes() int { return m.bytes / 4 }

func (m *x86) handle(o operand.Op) int {
	m.operands = append(m.operands, o)
	return len(m.operands) - 1
}

func (m *x86) vector(o operand.Op) vector { return vector(m.handle(o)) }

func (m *x86) newRegister(bytes int) reg.VecVirtual {
	switch bytes {
	case 64:
		return m.avo.ZMM()
	case 32:
		return m.avo.YMM()
	}
	return m.avo.XMM()
}

// write emits an instruction that computes out from in, and returns out. The name may include a suffix, as in
// "VMOVAPS.Z", or an immediate, as in "VPERMQ $216".
func (m *x86) write(out operand.Op, name string, in ...operand.Op) operand.Op {
	if opcode, immediate, found := strings.Cut(name, " $"); found {
		value, _ := strconv.Atoi(immediate)
		name = opcode
		in = append([]operand.Op{operand.U8(value)}, in...)
	}
	fields := strings.Split(name, ".")
	m.body = append(m.body, &ir.Instruction{
		Opcode: fields[0], Suffixes: fields[1:], Operands: append(slices.Clone(in), out), Inputs: in, Outputs: []operand.Op{out},
	})
	return out
}

// update emits an instruction that also reads out.
func (m *x86) update(out operand.Op, name string, in ...operand.Op) {
	m.write(out, name, in...)
	m.body[len(m.body)-1].(*ir.Instruction).Inputs = append(slices.Clone(in), out)
}

func (m *x86) compute(name string, in ...operand.Op) operand.Op {
	return m.write(m.newRegister(m.bytes), name, in...)
}

// hoist moves what emit emits to the start of the function.
func (m *x86) hoist(emit func()) {
	body := m.body
	m.body = m.prologue
	emit()
	m.prologue, m.body = m.body, body
}

// register loads v if it is a constant in memory.
func (m *x86) register(v vector) operand.Op {
	if operand.IsMem(m.operands[v]) {
		return m.compute("VMOVUPS", m.operands[v])
	}
	return m.operands[v]
}

func (m *x86) at(p scalar, offset int) operand.Mem {
	return operand.Mem{Base: m.operands[p].(reg.Register), Disp: offset}
}

func (m *x86) Arguments() scalar { return m.arguments }

func (m *x86) Argument(offset int) scalar {
	return scalar(m.handle(m.write(m.avo.GP64(), "MOVQ", m.at(m.arguments, offset))))
}

func (m *x86) Copy(s scalar) scalar {
	return scalar(m.handle(m.write(m.avo.GP64(), "MOVQ", m.operands[s])))
}

func (m *x86) Set(s scalar, value int) { m.write(m.operands[s], "MOVQ", operand.I32(value)) }

func (m *x86) Assign(s, from scalar) { m.write(m.operands[s], "MOVQ", m.operands[from]) }

func (m *x86) Advance(s scalar, by int) { m.update(m.operands[s], "ADDQ", operand.I32(by)) }

func (m *x86) AdvanceBy(s, by scalar, shift int) {
	m.write(m.operands[s], "LEAQ", m.at(s, 0).Idx(m.operands[by].(reg.Register), 1<<shift))
}

func (m *x86) Repeat(count scalar, step int, body func()) { m.loop(count, operand.I32(step), body) }

func (m *x86) RepeatBy(count, step scalar, body func()) { m.loop(count, m.operands[step], body) }

func (m *x86) loop(count scalar, step operand.Op, body func()) {
	label := fmt.Sprintf("loop%d", len(m.body))
	m.body = append(m.body, ir.Label(label))
	body()
	m.update(m.operands[count], "SUBQ", step)
	m.body = append(m.body, &ir.Instruction{
		Opcode: "JGT", Operands: []operand.Op{operand.LabelRef(label)}, IsBranch: true, IsConditional: true,
	})
}

func (m *x86) Constant(bits uint64) vector {
	return m.pattern(fmt.Sprintf("repeat%016x", bits), uint32(bits), uint32(bits>>32))
}

// pattern returns a constant vector that repeats lanes. AVX-512 loads it once, at the start of the function. AVX2 has
// no registers to spare, and reads it from memory each time.
func (m *x86) pattern(name string, lanes ...uint32) vector {
	if _, known := m.pool[name]; !known {
		m.pool[name] = m.avo.StaticGlobal(name)
		m.avo.DataAttributes(attr.RODATA | attr.NOPTR)
		var data []byte
		for i := range max(8, m.Lanes()) {
			data = binary.LittleEndian.AppendUint32(data, lanes[i%len(lanes)])
		}
		for word := range slices.Chunk(data, 8) {
			m.avo.AppendDatum(operand.U64(binary.LittleEndian.Uint64(word)))
		}
	}
	if !m.evex() {
		return m.vector(m.pool[name])
	}
	if _, known := m.hoisted[name]; !known {
		m.hoist(func() { m.hoisted[name] = m.vector(m.compute("VMOVUPS", m.pool[name])) })
	}
	return m.hoisted[name]
}

func (m *x86) Variable(v vector) vector { return m.vector(m.compute("VMOVUPS", m.operands[v])) }

func (m *x86) Broadcast(p scalar, offset, size int) vector {
	return m.vector(m.compute(map[int]string{4: "VBROADCASTSS", 8: "VBROADCASTSD"}[size], m.at(p, offset)))
}

// Prefetch lets the arithmetic overlap with the wait for memory. That matters for a mapped file, whose bytes are not in
// the CPU's caches.
func (m *x86) Prefetch(p scalar, step int, ahead distance) {
	const line = 64
	opcode := "PREFETCHT0"
	if ahead > near {
		opcode = "PREFETCHT1" // so much would not stay in the first-level cache
	}
	for offset := 0; offset < step; offset += line {
		at := []operand.Op{m.at(p, int(ahead)+offset)}
		m.body = append(m.body, &ir.Instruction{Opcode: opcode, Operands: at, Inputs: at})
	}
}

func (m *x86) Load(p scalar, offset int) vector {
	return m.vector(m.compute("VMOVUPS", m.at(p, offset)))
}

func (m *x86) Store(p scalar, offset int, v vector) {
	m.write(m.at(p, offset), "VMOVUPS", m.register(v))
}

func (m *x86) LoadSingles(p scalar, offset int) vector {
	return m.vector(m.compute("VCVTPS2PD", m.at(p, offset)))
}

func (m *x86) StoreSingles(p scalar, offset int, v vector) {
	m.write(m.at(p, offset), "VMOVUPS", m.halfOfSingles(v))
}

// halfOfSingles rounds float64s to float32s, which fill a register of half the size.
func (m *x86) halfOfSingles(v vector) operand.Op {
	name := map[int]string{32: "VCVTPD2PSY", 64: "VCVTPD2PS"}[m.bytes]
	return m.write(m.newRegister(m.bytes/2), name, m.register(v))
}

func (m *x86) ToDoubles(a vector) [2]vector {
	low, high := m.halve(m.register(a).(reg.VecVirtual))
	return [2]vector{m.vector(m.compute("VCVTPS2PD", low)), m.vector(m.compute("VCVTPS2PD", high))}
}

func (m *x86) ToSingles(a [2]vector) vector {
	low, high := m.halfOfSingles(a[0]).(reg.VecVirtual), m.halfOfSingles(a[1])
	if m.evex() {
		return m.vector(m.compute("VINSERTF64X4 $1", high, low.AsZ()))
	}
	return m.vector(m.compute("VINSERTF128 $1", high, low.AsY()))
}

func (m *x86) LoadAs(p scalar, offset int, as memoryType) vector {
	name := map[memoryType]string{
		int8s: "VPMOVSXBD", uint8s: "VPMOVZXBD", int16s: "VPMOVSXWD", uint16s: "VPMOVZXWD", halves: "VCVTPH2PS", words: "VMOVUPS",
	}[as]
	return m.vector(m.compute(name, m.at(p, offset)))
}

func (m *x86) LoadStep(p scalar, as memoryType) (values []vector) {
	for i := 0; i < vectorStep; i += m.Lanes() {
		values = append(values, m.LoadAs(p, i*as.size, as))
	}
	return values
}

func (m *x86) StoreStep(p scalar, as memoryType, values []vector) {
	if as.size < 4 && !as.half && !m.evex() {
		m.storePacked(p, as.size, values)
		return
	}
	for i, v := range values {
		m.StoreAs(p, i*m.Lanes()*as.size, as, v)
	}
}

func (m *x86) StoreAs(p scalar, offset int, as memoryType, v vector) {
	to := m.at(p, offset)
	switch {
	case as.half:
		m.write(to, "VMOVUPS", m.write(m.newRegister(m.bytes/2), "VCVTPS2PH $0", m.register(v)))
	case as.size == 8:
		low, high := m.halve(m.register(v).(reg.VecVirtual))
		m.write(to, "VMOVUPS", m.compute("VPMOVSXDQ", low))
		m.write(to.Offset(m.bytes), "VMOVUPS", m.compute("VPMOVSXDQ", high))
	case as.size == 2 && !m.evex():
		low, high := m.halve(m.register(v).(reg.VecVirtual))
		m.write(to, "VMOVUPS", m.write(m.avo.XMM(), "VPACKUSDW", high, low))
	default:
		m.write(to, map[int]string{1: "VPMOVDB", 2: "VPMOVDW", 4: "VMOVUPS"}[as.size], m.register(v))
	}
}

// storePacked narrows and stores a step on AVX2. The pack instructions work on each half of a vector separately, so a
// permutation restores the order.
func (m *x86) storePacked(p scalar, size int, values []vector) {
	lowBits := m.Constant((1<<(8*size) - 1) * (1<<32 + 1))
	var pairs []operand.Op
	for pair := range slices.Chunk(values, 2) {
		a, b := m.Binary(and, pair[0], lowBits), m.Binary(and, pair[1], lowBits)
		pairs = append(pairs, m.compute("VPACKUSDW", m.operands[b], m.operands[a]))
	}
	if size == 1 {
		order := m.register(m.pattern("packOrder", 0, 4, 1, 5, 2, 6, 3, 7))
		m.write(m.at(p, 0), "VMOVUPS", m.compute("VPERMD", m.compute("VPACKUSWB", pairs[1], pairs[0]), order))
		return
	}
	for i, pair := range pairs {
		m.Store(p, i*m.bytes, m.inOrder(pair))
	}
}

func (m *x86) StoreLowBytes(p scalar, values []vector) {
	if m.evex() {
		m.write(m.at(p, 0), "VPMOVWB", m.register(values[0]))
		return
	}
	m.Store(p, 0, m.inOrder(m.compute("VPACKUSWB", m.operands[values[1]], m.register(values[0]))))
}

func (m *x86) halve(v reg.VecVirtual) (low, high operand.Op) {
	if v.Size() == 64 {
		return v.AsY(), m.write(m.avo.YMM(), "VEXTRACTF64X4 $1", v)
	}
	return v.AsX(), m.write(m.avo.XMM(), "VEXTRACTF128 $1", v)
}

func (m *x86) StorePositive(p scalar, values []vector) {
	order := m.register(m.pattern("reverseEights", 7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8))
	for i, v := range values {
		reversed := m.vector(m.compute("VPERMPS", m.operands[v], order))
		positive := m.operands[m.Compare(single.greater, reversed, m.Constant(0)).register]
		if m.evex() {
			m.write(m.at(p, 2*i), "KMOVW", positive)
			continue
		}
		bits := m.avo.GP32()
		m.write(bits, "VMOVMSKPS", positive)
		m.write(m.at(p, i), "MOVB", bits.As8())
	}
}

// reduce combines the lanes of v with o. It combines the two halves until 16 bytes are left, and then applies each of
// the shuffles in exchanges.
func (m *x86) reduce(o operation, v vector, exchanges ...string) operand.Op {
	total := m.register(v)
	for size := m.bytes; size > 16; size /= 2 {
		low, high := m.halve(total.(reg.VecVirtual))
		total = m.write(m.newRegister(size/2), o.x86, high, low)
	}
	for _, exchange := range exchanges {
		total = m.write(m.avo.XMM(), o.x86, m.write(m.avo.XMM(), exchange, total), total)
	}
	return total
}

func (m *x86) StoreSum(p scalar, v vector) {
	m.write(m.at(p, 0), "VMOVSD", m.reduce(double.add, v, "VPSHUFD $78"))
}

func (m *x86) StoreReduced(o operation, p scalar, v vector) {
	total := m.reduce(o, v, "VPSHUFD $78", "VPSHUFD $177")
	zero := m.operands[m.Constant(0)]
	if m.evex() {
		zero = zero.(reg.VecVirtual).AsX()
	}
	m.write(m.at(p, 0), "VMOVSS", m.write(m.avo.XMM(), "VADDSS", zero, total))
}

func (m *x86) Unary(o operation, a vector) vector {
	name := o.x86
	if m.evex() {
		name = strings.Replace(name, "VROUNDPS", "VRNDSCALEPS", 1)
	}
	return m.vector(m.compute(name, m.operands[a]))
}

func (m *x86) Binary(o operation, a, b vector) vector {
	return m.vector(m.compute(o.x86, m.operands[b], m.register(a)))
}

func (m *x86) Pairwise(o operation, a, b vector) vector {
	evens := m.compute("VSHUFPS $136", m.operands[b], m.register(a))
	odds := m.compute("VSHUFPS $221", m.operands[b], m.register(a))
	return m.inOrder(m.compute(o.x86, odds, evens))
}

// inOrder puts in order the result of an instruction that narrows two vectors to one. Such an instruction works on each
// 16 bytes separately, so its result has 8 bytes from each vector in turn.
func (m *x86) inOrder(interleaved operand.Op) vector {
	if !m.evex() {
		return m.vector(m.compute("VPERMQ $216", interleaved))
	}
	order := m.pattern("inOrder", 0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15)
	return m.vector(m.compute("VPERMD", interleaved, m.operands[order]))
}

func (m *x86) Fold(o operation, total, a vector) {
	m.write(m.operands[total], o.x86, m.operands[total], m.register(a))
}

func (m *x86) MultiplyAdd(total, a, b vector) {
	m.update(m.operands[total], "VFMADD231PD", m.operands[b], m.register(a))
}

func (m *x86) Shift(o operation, a vector, bits int) vector {
	return m.vector(m.compute(o.x86, operand.U8(bits), m.register(a)))
}

func (m *x86) ThroughHalf(a vector) vector {
	return m.vector(m.compute("VCVTPH2PS", m.write(m.newRegister(m.bytes/2), "VCVTPS2PH $0", m.register(a))))
}

func (m *x86) Table(p scalar) func(vector) vector {
	pick := func(entries, index vector) vector {
		return m.vector(m.compute("VPERMPS", m.operands[entries], m.operands[index]))
	}
	low := m.Load(p, 0)
	if m.evex() {
		return func(index vector) vector { return pick(low, index) }
	}
	high := m.Load(p, m.bytes)
	return func(index vector) vector {
		isHigh := mask{register: int(m.Shift(shiftLeft, index, 28))} // a blend reads only the top bit
		return m.Select(isHigh, pick(high, index), pick(low, index))
	}
}

func (m *x86) newMask() operand.Op {
	if m.evex() {
		return m.avo.K()
	}
	return m.newRegister(m.bytes)
}

func (m *x86) Compare(c comparison, a, b vector) mask {
	in := []operand.Op{m.operands[b], m.register(a)}
	if c.predicate >= 0 {
		in = append([]operand.Op{operand.U8(c.predicate)}, in...)
	}
	return mask{m.handle(m.write(m.newMask(), c.x86, in...)), c.wide}
}

func (m *x86) maskOperation(o operation) string {
	if m.evex() {
		return map[operation]string{and: "KANDW", or: "KORW"}[o]
	}
	return o.x86
}

func (m *x86) combine(o operation, a, b mask) mask {
	return mask{m.handle(m.write(m.newMask(), m.maskOperation(o), m.operands[a.register], m.operands[b.register])), a.wide}
}

func (m *x86) Both(a, b mask) mask { return m.combine(and, a, b) }

func (m *x86) Either(a, b mask) mask { return m.combine(or, a, b) }

func (k mask) suffix() string {
	if k.wide {
		return "PD"
	}
	return "PS"
}

func (m *x86) Select(k mask, yes, no vector) vector {
	if m.evex() {
		return m.vector(m.compute("VBLENDM"+k.suffix(), m.operands[yes], m.register(no), m.operands[k.register]))
	}
	return m.vector(m.compute("VBLENDV"+k.suffix(), m.operands[k.register], m.operands[yes], m.register(no)))
}

func (m *x86) Keep(k mask, a vector) vector {
	if m.evex() {
		return m.vector(m.compute("VMOVA"+k.suffix()+".Z", m.operands[a], m.operands[k.register]))
	}
	return m.Binary(and, vector(k.register), a)
}

func (m *x86) Flag(k mask) {
	if m.flag == nil {
		zero := m.Constant(0)
		m.hoist(func() { m.flag = m.operands[m.Compare(greaterInt, zero, zero).register] })
	}
	m.write(m.flag, m.maskOperation(or), m.operands[k.register], m.flag)
}
