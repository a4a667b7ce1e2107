package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// neon encodes vector instructions itself, since Go's assembler lacks most of them.
type neon struct {
	prologue, body []line
	vectors        int
	scalars        int
	constants      map[uint64]vector
	flag           vector
}

// line is Go assembly, or an instruction whose registers are yet to be chosen.
type line struct {
	instruction
	registers     [3]vector // D, N and M; zero where absent
	opens, closes bool      // a loop
}

const (
	// R0 points at the arguments and R1 is scratch. Handles to scalars are register numbers.
	scratch, lastScalar = 1, 15
	// A lookup table needs four consecutive registers, so the last four are reserved. A negative handle -r means
	// register r.
	firstTableRegister = 28
)

func neonAssembly(kernels []kernel) ([]byte, error) {
	var out bytes.Buffer
	fmt.Fprintf(&out, "%s\n//go:build !purego\n\n#include \"textflag.h\"\n", generatedLine)
	for _, k := range kernels {
		m := &neon{scalars: scratch, constants: map[uint64]vector{}}
		k.emit(m)
		m.returnFlag()
		fmt.Fprintf(&out, "\n// func %[1]sNEON(a *arguments) (flagged bool)\n"+
			"TEXT ·%[1]sNEON(SB), NOSPLIT, $0-9\n\tMOVD a+0(FP), R0\n", k.name)
		if err := m.print(&out); err != nil {
			return nil, fmt.Errorf("%s: %w", k.name, err)
		}
	}
	return out.Bytes(), nil
}

func (m *neon) returnFlag() {
	if m.flag == 0 {
		m.text("MOVB ZR, flagged+8(FP)")
	} else {
		top := m.compute(instruction{0x6eb0a800, "umaxv sD, N.4s"}, m.flag, 0)
		m.emit(instruction{0x1e260000 | scratch, "fmov w1, sN"}, 0, top, 0)
		m.text("AND $1, R1")
		m.text("MOVB R1, flagged+8(FP)")
	}
	m.text("RET")
}

// lastUses finds the last line that needs each vector. A vector that is defined before a loop and used in it is needed
// until the loop ends.
func lastUses(lines []line) map[vector]int {
	first, last := map[vector]int{}, map[vector]int{}
	var loops []int
	for i, l := range lines {
		for _, v := range l.registers {
			if _, seen := first[v]; !seen {
				first[v] = i
			}
			last[v] = i
		}
		if l.opens {
			loops = append(loops, i)
		}
		if l.closes {
			start := loops[len(loops)-1]
			loops = loops[:len(loops)-1]
			for v := range last {
				if first[v] < start && last[v] > start {
					last[v] = i
				}
			}
		}
	}
	return last
}

func (m *neon) print(out *bytes.Buffer) error {
	if m.scalars > lastScalar {
		return fmt.Errorf("needs %d general registers", m.scalars)
	}
	lines := slices.Concat(m.prologue, m.body)
	last := lastUses(lines)
	var holder [firstTableRegister]vector
	for i, l := range lines {
		if l.word == 0 {
			fmt.Fprintln(out, l.text)
			continue
		}
		for field, v := range l.registers {
			if v == 0 {
				continue
			}
			r := slices.Index(holder[:], v)
			if v < 0 {
				r = int(-v)
			} else if r < 0 {
				if r = slices.IndexFunc(holder[:], func(held vector) bool { return held == 0 || last[held] < i }); r < 0 {
					return fmt.Errorf("needs more than %d vector registers", len(holder))
				}
				holder[r] = v
			}
			name := "DNM"[field : field+1]
			l.word |= uint32(r) << []int{0, 5, 16}[field]
			l.text = strings.NewReplacer(name+".", fmt.Sprintf("v%d.", r), name, fmt.Sprint(r)).Replace(l.text)
		}
		fmt.Fprintf(out, "\tWORD $0x%08x // %s\n", l.word, l.text)
	}
	return nil
}

func (m *neon) text(format string, values ...any) {
	m.body = append(m.body, line{instruction: instruction{text: "\t" + fmt.Sprintf(format, values...)}})
}

func (m *neon) emit(in instruction, d, n, k vector) {
	m.body = append(m.body, line{instruction: in, registers: [3]vector{d, n, k}})
}

func (m *neon) compute(in instruction, n, k vector) vector {
	m.vectors++
	m.emit(in, vector(m.vectors), n, k)
	return vector(m.vectors)
}

func (m *neon) hoist(emit func()) {
	body := m.body
	m.body = m.prologue
	emit()
	m.prologue, m.body = m.body, body
}

func (m *neon) Lanes() int { return 4 }

func (m *neon) newScalar(from string) scalar {
	m.scalars++
	m.text("MOVD %s, R%d", from, m.scalars)
	return scalar(m.scalars)
}

func (m *neon) Arguments() scalar { return 0 }

func (m *neon) Argument(offset int) scalar { return m.newScalar(fmt.Sprintf("%d(R0)", offset)) }

func (m *neon) Copy(s scalar) scalar { return m.newScalar(fmt.Sprintf("R%d", s)) }

func (m *neon) Set(s scalar, value int) { m.text("MOVD $%d, R%d", value, s) }

func (m *neon) Assign(s, from scalar) { m.text("MOVD R%d, R%d", from, s) }

func (m *neon) Advance(s scalar, by int) { m.text("ADD $%d, R%d", by, s) }

func (m *neon) AdvanceBy(s, by scalar, shift int) { m.text("ADD R%d<<%d, R%d", by, shift, s) }

func (m *neon) Repeat(count scalar, step int, body func()) {
	m.loop(count, fmt.Sprintf("$%d", step), body)
}

func (m *neon) RepeatBy(count, step scalar, body func()) {
	m.loop(count, fmt.Sprintf("R%d", step), body)
}

func (m *neon) loop(count scalar, step string, body func()) {
	label := fmt.Sprintf("loop%d", len(m.body))
	m.body = append(m.body, line{instruction: instruction{text: label + ":"}, opens: true})
	body()
	m.text("SUBS %s, R%d", step, count)
	m.body = append(m.body, line{instruction: instruction{text: "\tBGT " + label}, closes: true})
}

func (m *neon) Constant(bits uint64) vector {
	if m.constants[bits] == 0 {
		m.hoist(func() {
			m.text("MOVD $%#x, R1", bits)
			m.constants[bits] = m.compute(instruction{0x4e080c00 | scratch<<5, "dup D.2d, x1"}, 0, 0)
		})
	}
	return m.constants[bits]
}

func (m *neon) Variable(v vector) vector { return m.Binary(or, v, v) }

func (m *neon) Broadcast(p scalar, offset, size int) vector {
	if offset != 0 {
		m.text("ADD $%d, R%d, R1", offset, p)
		p = scratch
	}
	in := map[int]instruction{4: {0x4d40c800, "ld1r {D.4s}"}, 8: {0x4d40cc00, "ld1r {D.2d}"}}[size]
	return m.compute(instruction{in.word | uint32(p)<<5, fmt.Sprintf("%s, [x%d]", in.text, p)}, 0, 0)
}

// access loads or stores the low size bytes of a vector.
func access(load bool, size int, p scalar, offset int) instruction {
	in := map[int]instruction{4: {0xbd000000, "s"}, 8: {0xfd000000, "d"}, 16: {0x3d800000, "q"}}[size]
	name := "str"
	if load {
		name = "ldr"
		in.word = in.word | 1<<22
	}
	encoded := in.word | uint32(offset/size)<<10 | uint32(p)<<5
	return instruction{encoded, fmt.Sprintf("%s %sD, [x%d, #%d]", name, in.text, p, offset)}
}

// Prefetch does nothing, because no gain from it has been measured on arm64.
func (*neon) Prefetch(scalar, int, distance) {}

func (m *neon) Load(p scalar, offset int) vector { return m.compute(access(true, 16, p, offset), 0, 0) }

func (m *neon) Store(p scalar, offset int, v vector) { m.emit(access(false, 16, p, offset), v, 0, 0) }

var (
	widenHalves   = instruction{0x0e217800, "fcvtl D.4s, N.4h"}
	narrowHalves  = instruction{0x0e216800, "fcvtn D.4h, N.4s"}
	widenSingles  = instruction{0x0e617800, "fcvtl D.2d, N.2s"}
	narrowDoubles = instruction{0x0e616800, "fcvtn D.2s, N.2d"}
)

func (m *neon) LoadSingles(p scalar, offset int) vector {
	return m.compute(widenSingles, m.compute(access(true, 8, p, offset), 0, 0), 0)
}

func (m *neon) StoreSingles(p scalar, offset int, v vector) {
	m.emit(access(false, 8, p, offset), m.compute(narrowDoubles, v, 0), 0, 0)
}

func (m *neon) ToDoubles(a vector) [2]vector {
	return [2]vector{m.compute(widenSingles, a, 0), m.compute(instruction{widenSingles.word | 1<<30, "fcvtl2 D.2d, N.4s"}, a, 0)}
}

func (m *neon) ToSingles(a [2]vector) vector {
	both := m.compute(narrowDoubles, a[0], 0)
	m.emit(instruction{narrowDoubles.word | 1<<30, "fcvtn2 D.4s, N.2d"}, both, a[1], 0)
	return both
}

// widenHalf doubles the size of the lanes in the lower (0) or upper (1) half of v.
func (m *neon) widenHalf(v vector, half int, from memoryType) vector {
	lanes := map[int][3]string{1: {"8h", "8b", "16b"}, 2: {"4s", "4h", "8h"}, 4: {"2d", "2s", "4s"}}[from.size]
	word, name := 0x2f00a400|uint32(from.size)<<19, "uxtl"
	if from.signed {
		word, name = word&^(1<<29), "sxtl"
	} else if from.half {
		word, name = widenHalves.word, "fcvtl"
	}
	if half == 1 {
		word, name = word|1<<30, name+"2"
	}
	return m.compute(instruction{word, fmt.Sprintf("%s D.%s, N.%s", name, lanes[0], lanes[1+half])}, v, 0)
}

// widen doubles the size of each lane, and so the number of vectors.
func (m *neon) widen(values []vector, from memoryType) (wider []vector) {
	for _, v := range values {
		wider = append(wider, m.widenHalf(v, 0, from), m.widenHalf(v, 1, from))
	}
	return wider
}

var evenHalfWords, evenBytes = lanewise("", 0x4e401800, "uzp1", "8h"), lanewise("", 0x4e001800, "uzp1", "16b")

// narrow keeps the low size bytes of each 32-bit lane.
func (m *neon) narrow(values []vector, size int) []vector {
	for _, evens := range []operation{evenHalfWords, evenBytes}[:2/size] {
		var narrower []vector
		for pair := range slices.Chunk(values, 2) {
			narrower = append(narrower, m.Binary(evens, pair[0], pair[1]))
		}
		values = narrower
	}
	return values
}

func (m *neon) LoadAs(p scalar, offset int, as memoryType) vector {
	loaded := m.compute(access(true, m.Lanes()*as.size, p, offset), 0, 0)
	if as == words {
		return loaded
	}
	return m.widenHalf(loaded, 0, as)
}

func (m *neon) StoreAs(p scalar, offset int, as memoryType, v vector) {
	switch as {
	case halves:
		v = m.compute(narrowHalves, v, 0)
	case uint16s:
		v = m.Binary(evenHalfWords, v, v)
	}
	m.emit(access(false, m.Lanes()*as.size, p, offset), v, 0, 0)
}

func (m *neon) LoadStep(p scalar, as memoryType) (values []vector) {
	for offset := 0; offset < vectorStep*as.size; offset += 16 {
		values = append(values, m.Load(p, offset))
	}
	for ; as.size < 4; as.size *= 2 {
		values = m.widen(values, as)
	}
	return values
}

func (m *neon) StoreStep(p scalar, as memoryType, values []vector) {
	var stored []vector
	switch {
	case as.half:
		for pair := range slices.Chunk(values, 2) {
			both := m.compute(narrowHalves, pair[0], 0)
			m.emit(instruction{narrowHalves.word | 1<<30, "fcvtn2 D.8h, N.4s"}, both, pair[1], 0)
			stored = append(stored, both)
		}
	case as.size == 8:
		stored = m.widen(values, memoryType{size: 4, signed: true})
	default:
		stored = m.narrow(values, as.size)
	}
	for i, v := range stored {
		m.Store(p, 16*i, v)
	}
}

func (m *neon) StoreLowBytes(p scalar, values []vector) {
	for i := range len(values) / 2 {
		m.Store(p, 16*i, m.Binary(evenBytes, values[2*i], values[2*i+1]))
	}
}

func (m *neon) StorePositive(p scalar, values []vector) {
	var masks []vector
	for _, v := range values {
		masks = append(masks, vector(m.Compare(single.greater, v, m.Constant(0)).register))
	}
	masks = m.narrow(masks, 1)
	weights := m.Constant(0x0102040810204080)
	addPairs := lanewise("", 0x4e20bc00, "addp", "16b")
	bits := m.Binary(addPairs, m.Binary(and, masks[0], weights), m.Binary(and, masks[1], weights))
	for range 2 {
		bits = m.Binary(addPairs, bits, bits)
	}
	m.emit(access(false, 4, p, 0), bits, 0, 0)
}

func (m *neon) StoreReduced(o operation, p scalar, v vector) {
	across := map[operation]instruction{
		single.min: {0x6eb0f800, "fminv sD, N.4s"}, single.max: {0x6e30f800, "fmaxv sD, N.4s"},
	}[o]
	m.emit(access(false, 4, p, 0), m.Binary(single.add, m.compute(across, v, 0), m.Constant(0)), 0, 0)
}

func (m *neon) StoreSum(p scalar, v vector) {
	m.emit(access(false, 8, p, 0), m.compute(instruction{0x7e70d800, "faddp dD, N.2d"}, v, 0), 0, 0)
}

func (m *neon) Unary(o operation, a vector) vector { return m.compute(o.neon, a, 0) }

// prefers returns a mask of the lanes in which the min or max operation o picks a.
func (m *neon) prefers(o operation, a, b vector) vector {
	if o.mirrored {
		a, b = b, a
	}
	return m.compute(o.neon, a, b)
}

var selectBits = lanewise("", 0x6e601c00, "bsl", "16b").neon

func (m *neon) Binary(o operation, a, b vector) vector {
	if !o.choice {
		return m.compute(o.neon, a, b)
	}
	chosen := m.prefers(o, a, b)
	m.emit(selectBits, chosen, a, b)
	return chosen
}

func (m *neon) Pairwise(o operation, a, b vector) vector {
	evens := m.Binary(lanewise("", 0x4e801800, "uzp1", "4s"), a, b)
	odds := m.Binary(lanewise("", 0x4e805800, "uzp2", "4s"), a, b)
	return m.Binary(o, evens, odds)
}

func (m *neon) Fold(o operation, total, a vector) {
	if o.choice {
		m.emit(lanewise("", 0x6ea01c00, "bit", "16b").neon, total, a, m.prefers(o, a, total))
	} else {
		m.emit(o.neon, total, a, total)
	}
}

func (m *neon) MultiplyAdd(total, a, b vector) {
	m.emit(lanewise("", 0x4e60cc00, "fmla", "2d").neon, total, a, b)
}

func (m *neon) Shift(o operation, a vector, bits int) vector {
	field := 64 - bits
	if o == shiftLeft {
		field = 32 + bits
	}
	return m.compute(instruction{o.neon.word | uint32(field)<<16, fmt.Sprintf("%s, #%d", o.neon.text, bits)}, a, 0)
}

func (m *neon) ThroughHalf(a vector) vector {
	return m.compute(widenHalves, m.compute(narrowHalves, a, 0), 0)
}

func (m *neon) Table(p scalar) func(vector) vector {
	for i := range 4 {
		m.emit(access(true, 16, p, 16*i), vector(-firstTableRegister-i), 0, 0)
	}
	pick := instruction{0x4e006000 | firstTableRegister<<5, "tbl D.16b, {v28.16b-v31.16b}, M.16b"}
	return func(index vector) vector {
		index = m.Binary(lanewise("", 0x4ea09c00, "mul", "4s"), m.Binary(and, index, word(m, 15)), word(m, 0x04040404))
		return m.compute(pick, 0, m.Binary(or, index, word(m, 0x03020100)))
	}
}

func (m *neon) Compare(c comparison, a, b vector) mask {
	holds := m.compute(c.neon, a, b)
	if c.negated {
		holds = m.compute(instruction{0x6e205800, "mvn D.16b, N.16b"}, holds, 0)
	}
	return mask{register: int(holds)}
}

func (m *neon) Both(a, b mask) mask { return mask{register: int(m.Keep(a, vector(b.register)))} }

func (m *neon) Either(a, b mask) mask {
	return mask{register: int(m.Binary(or, vector(a.register), vector(b.register)))}
}

func (m *neon) Select(k mask, yes, no vector) vector {
	chosen := m.Variable(vector(k.register))
	m.emit(selectBits, chosen, yes, no)
	return chosen
}

func (m *neon) Keep(k mask, a vector) vector { return m.Binary(and, vector(k.register), a) }

func (m *neon) Flag(k mask) {
	if m.flag == 0 {
		m.hoist(func() { m.flag = m.compute(instruction{0x6f00e400, "movi D.2d, #0"}, 0, 0) })
	}
	m.Fold(or, m.flag, vector(k.register))
}
