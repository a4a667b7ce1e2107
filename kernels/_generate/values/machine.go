package main

// machine emits one kernel at a time for one tier. A kernel is written once, against this interface.
type machine interface {
	// Lanes is how many 32-bit values a vector holds.
	Lanes() int

	// Argument loads the pointer or count at an offset in the arguments. Arguments returns a pointer to the whole
	// struct.
	Argument(offset int) scalar
	Arguments() scalar
	Copy(s scalar) scalar
	Set(s scalar, value int)
	Assign(s, from scalar)
	Advance(s scalar, by int)
	// AdvanceBy adds by<<shift.
	AdvanceBy(s, by scalar, shift int)
	// Repeat emits a loop that runs body and subtracts step from count, for as long as count stays positive. The body
	// runs at least once.
	Repeat(count scalar, step int, body func())
	RepeatBy(count, step scalar, body func())

	// Constant repeats 64 bits across a vector.
	Constant(bits uint64) vector
	// Variable gives a copy of v that Fold may change.
	Variable(v vector) vector
	// Broadcast repeats the value of size bytes, 4 or 8, found in memory.
	Broadcast(p scalar, offset, size int) vector
	// Prefetch requests memory ahead of p, in a loop that advances p by step bytes.
	Prefetch(p scalar, step int, ahead distance)
	Load(p scalar, offset int) vector
	Store(p scalar, offset int, v vector)
	// LoadAs loads a vector of 16- or 32-bit values, widened to 32-bit lanes.
	LoadAs(p scalar, offset int, as memoryType) vector
	// StoreAs undoes LoadAs for halves, uint16s and words. The lanes of uint16s must fit 16 bits.
	StoreAs(p scalar, offset int, as memoryType, v vector)
	// LoadSingles widens float32s to a vector of float64s, and StoreSingles rounds them back.
	LoadSingles(p scalar, offset int) vector
	StoreSingles(p scalar, offset int, v vector)
	// LoadStep loads a step of values, widened to 32-bit lanes. StoreStep narrows them again, keeping an integer's low
	// bits.
	LoadStep(p scalar, as memoryType) []vector
	StoreStep(p scalar, as memoryType, values []vector)
	// StoreLowBytes writes the low byte of each 16-bit lane in a step of them. The high bytes must be zero.
	StoreLowBytes(p scalar, values []vector)
	// StorePositive writes a bit for each float32 of a step, high bit first: whether it is above zero.
	StorePositive(p scalar, values []vector)
	// StoreReduced writes the least or greatest float32 of v, which holds no NaN. Zero is written positive.
	StoreReduced(o operation, p scalar, v vector)
	// StoreSum writes the sum of the float64s of v, adding the upper half to the lower until one is left.
	StoreSum(p scalar, v vector)

	Unary(o operation, a vector) vector
	Binary(o operation, a, b vector) vector
	// Pairwise applies o to each pair of adjacent 32-bit lanes. The results from a come first, and then those from b.
	Pairwise(o operation, a, b vector) vector
	// Fold sets total to o(a, total).
	Fold(o operation, total, a vector)
	// MultiplyAdd sets the float64s of total to a*b + total, with one rounding.
	MultiplyAdd(total, a, b vector)
	// ToDoubles widens a vector of float32s to two of float64s, and ToSingles rounds them back.
	ToDoubles(a vector) [2]vector
	ToSingles(a [2]vector) vector
	Shift(o operation, a vector, bits int) vector
	// ThroughHalf rounds float32s to float16 and widens them again.
	ThroughHalf(a vector) vector
	// Table loads sixteen 32-bit entries, and returns a function that picks them by the low four bits of each lane.
	Table(p scalar) func(index vector) vector

	Compare(c comparison, a, b vector) mask
	Both(a, b mask) mask
	Either(a, b mask) mask
	Select(m mask, yes, no vector) vector
	// Keep zeroes the lanes in which m is not set.
	Keep(m mask, a vector) vector
	// Flag makes the kernel return true if m holds in any lane.
	Flag(m mask)
}

// Handles to a machine's registers.
type (
	scalar int
	vector int
	mask   struct {
		register int
		wide     bool // of 64-bit lanes
	}
)

// distance is how many bytes ahead a loop prefetches.
type distance int

const (
	near distance = 4 << 10
	// nextColumns is for a loop that goes down a few columns of a matrix, and will then go down those beside them.
	nextColumns distance = 128
	// nextStrip is the same for a loop that goes down a strip of a few hundred columns.
	nextStrip distance = 512
	// nextTile is the usual size of a tile that is quantized. A tile of a mapped file is first measured, which waits for
	// memory, and then quantized, which waits for divisions. Fetching the next tile meanwhile overlaps the two.
	nextTile distance = 256 << 10
)

// memoryType is how a step of values is stored.
type memoryType struct {
	size         int
	signed, half bool
}

var (
	int8s   = memoryType{size: 1, signed: true}
	uint8s  = memoryType{size: 1}
	int16s  = memoryType{size: 2, signed: true}
	uint16s = memoryType{size: 2}
	halves  = memoryType{size: 2, half: true}
	words   = memoryType{size: 4}
	int64s  = memoryType{size: 8, signed: true} // only stored
)

// instruction is a NEON instruction. In its text, D, N and M stand for the vector registers in those fields.
type instruction struct {
	word uint32
	text string
}

// operation is one lane-wise operation, as each architecture spells it.
type operation struct {
	x86  string
	neon instruction
	// choice marks a < b ? a : b, or a > b ? a : b. NEON has no such instruction, so neon is then a greater-than
	// comparison, which is followed by a select. mirrored swaps that comparison's operands.
	choice, mirrored bool
}

func lanewise(x86 string, word uint32, name, lanes string) operation {
	return operation{x86: x86, neon: instruction{word, name + " D." + lanes + ", N." + lanes + ", M." + lanes}}
}

func unary(x86 string, word uint32, name string) operation {
	return operation{x86: x86, neon: instruction{word, name + " D.4s, N.4s"}}
}

func choice(o operation, mirrored bool) operation {
	o.choice = true
	o.mirrored = mirrored
	return o
}

var (
	and      = lanewise("VANDPS", 0x4e201c00, "and", "16b")
	or       = lanewise("VORPS", 0x4ea01c00, "orr", "16b")
	xor      = lanewise("VXORPS", 0x6e201c00, "eor", "16b")
	addInt   = lanewise("VPADDD", 0x4ea08400, "add", "4s")
	subInt   = lanewise("VPSUBD", 0x6ea08400, "sub", "4s")
	addInt16 = lanewise("VPADDW", 0x4e608400, "add", "8h")
	addInt64 = lanewise("VPADDQ", 0x4ee08400, "add", "2d")
	subInt8  = lanewise("VPSUBB", 0x6e208400, "sub", "16b")
	// shuffle picks bytes of a, within each 16, by the indices in b.
	shuffle = operation{x86: "VPSHUFB", neon: instruction{0x4e000000, "tbl D.16b, {N.16b}, M.16b"}}

	minInt8, maxInt8     = lanewise("VPMINSB", 0x4e206c00, "smin", "16b"), lanewise("VPMAXSB", 0x4e206400, "smax", "16b")
	minInt16, maxInt16   = lanewise("VPMINSW", 0x4e606c00, "smin", "8h"), lanewise("VPMAXSW", 0x4e606400, "smax", "8h")
	minInt32, maxInt32   = lanewise("VPMINSD", 0x4ea06c00, "smin", "4s"), lanewise("VPMAXSD", 0x4ea06400, "smax", "4s")
	minUint8, maxUint8   = lanewise("VPMINUB", 0x6e206c00, "umin", "16b"), lanewise("VPMAXUB", 0x6e206400, "umax", "16b")
	minUint16, maxUint16 = lanewise("VPMINUW", 0x6e606c00, "umin", "8h"), lanewise("VPMAXUW", 0x6e606400, "umax", "8h")
	minUint32, maxUint32 = lanewise("VPMINUD", 0x6ea06c00, "umin", "4s"), lanewise("VPMAXUD", 0x6ea06400, "umax", "4s")

	// These give different results on different tiers for NaN, and for -0 against +0.
	looseMin, looseMax = lanewise("VMINPS", 0x4ea0f400, "fmin", "4s"), lanewise("VMAXPS", 0x4e20f400, "fmax", "4s")

	roundEven = unary("VROUNDPS $8", 0x4e218800, "frintn")
	roundZero = unary("VROUNDPS $11", 0x4ea19800, "frintz")
	toInt     = unary("VCVTTPS2DQ", 0x4ea1b800, "fcvtzs")
	toFloat   = unary("VCVTDQ2PS", 0x4e21d800, "scvtf")

	squareRoot64 = operation{x86: "VSQRTPD", neon: instruction{0x6ee1f800, "fsqrt D.2d, N.2d"}}

	shiftLeft   = unary("VPSLLD", 0x4f005400, "shl")
	shiftRight  = unary("VPSRLD", 0x6f000400, "ushr")
	shiftSigned = unary("VPSRAD", 0x4f000400, "sshr")
)

// comparison is a lane-wise comparison. It is false if an operand is NaN, unless it is negated.
type comparison struct {
	operation
	predicate     int // of VCMPPS; integer comparisons have none
	negated, wide bool
}

var (
	greaterInt   = comparison{operation: lanewise("VPCMPGTD", 0x4ea03400, "cmgt", "4s"), predicate: -1}
	greaterInt64 = comparison{operation: lanewise("VPCMPGTQ", 0x4ee03400, "cmgt", "2d"), predicate: -1, wide: true}
)

// floats holds the operations on floats of one width. min and max return their second operand unless the first is
// strictly less, or strictly greater.
type floats struct {
	size                             int
	add, sub, mul, div, min, max     operation
	greater, atLeast, equal, unequal comparison
}

// shift is the left shift that turns a count of values into bytes.
func (f floats) shift() int { return 1 + f.size/4 }

var single, double = floatsOf(4, "PS", 0, "4s"), floatsOf(8, "PD", 1<<22, "2d")

func floatsOf(size int, suffix string, sizeBit uint32, lanes string) floats {
	op := func(x86 string, word uint32, name string) operation {
		return lanewise(x86+suffix, word|sizeBit, name, lanes)
	}
	wide := size == 8
	return floats{
		size:    size,
		add:     op("VADD", 0x4e20d400, "fadd"),
		sub:     op("VSUB", 0x4ea0d400, "fsub"),
		mul:     op("VMUL", 0x6e20dc00, "fmul"),
		div:     op("VDIV", 0x6e20fc00, "fdiv"),
		min:     choice(op("VMIN", 0x6ea0e400, "fcmgt"), true),
		max:     choice(op("VMAX", 0x6ea0e400, "fcmgt"), false),
		greater: comparison{op("VCMP", 0x6ea0e400, "fcmgt"), 0x1e, false, wide},
		atLeast: comparison{op("VCMP", 0x6e20e400, "fcmge"), 0x1d, false, wide},
		equal:   comparison{op("VCMP", 0x4e20e400, "fcmeq"), 0x00, false, wide},
		unequal: comparison{op("VCMP", 0x4e20e400, "fcmeq"), 0x04, true, wide},
	}
}
