// Command shuffle generates the assembly of package shuffle.
package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	vectorBytes = 32
	laneBytes   = 16
)

// unpacks gives the instructions that interleave the low and the high halves of lanes, by the width of what they move.
var unpacks = map[int][2]func(...Op){
	1: {VPUNPCKLBW, VPUNPCKHBW},
	2: {VPUNPCKLWD, VPUNPCKHWD},
	4: {VPUNPCKLDQ, VPUNPCKHDQ},
	8: {VPUNPCKLQDQ, VPUNPCKHQDQ},
}

// interleave takes one item of width bytes from each vector in turn, in each lane on its own.
func interleave(vectors []reg.VecVirtual, width int) []reg.VecVirtual {
	low, high := unpacks[width][0], unpacks[width][1]
	half := len(vectors) / 2
	spare := YMM() // with a fresh register for each result, avo would use more than AVX2 has
	for done := 1; done < len(vectors); done *= 2 {
		var next []reg.VecVirtual
		for i := range half {
			first, second := vectors[i], vectors[half+i]
			low(second, first, spare)
			high(second, first, second)
			next = append(next, spare, second)
			spare = first
		}
		vectors = next
	}
	return vectors
}

// rows addresses up to 8 rows that lie a stride apart, with few registers.
type rows struct {
	bases         []reg.Register // of every fourth row
	stride, three reg.Register
}

func loadRows(pointer, stride string, count int) rows {
	r := rows{[]reg.Register{Load(Param(pointer), GP64())}, Load(Param(stride), GP64()), GP64()}
	if count > 2 {
		LEAQ(Mem{Base: r.stride, Index: r.stride, Scale: 2}, r.three)
	}
	if count > 4 {
		r.bases = append(r.bases, GP64())
		LEAQ(Mem{Base: r.bases[0], Index: r.stride, Scale: 4}, r.bases[1])
	}
	return r
}

func (r rows) at(row int) Mem {
	base := r.bases[row/4]
	switch row % 4 {
	case 0:
		return Mem{Base: base}
	case 3:
		return Mem{Base: base, Index: r.three, Scale: 1}
	}
	return Mem{Base: base, Index: r.stride, Scale: uint8(row % 4)}
}

func (r rows) load(count int) []reg.VecVirtual {
	vectors := make([]reg.VecVirtual, count)
	for i := range vectors {
		vectors[i] = YMM()
		VMOVDQU(r.at(i), vectors[i])
	}
	return vectors
}

func (r rows) store(vectors []reg.VecVirtual) {
	for i, vector := range vectors {
		VMOVDQU(vector, r.at(i))
	}
}

func (r rows) advance() {
	for _, base := range r.bases {
		ADDQ(U8(vectorBytes), base)
	}
}

func begin(name, parameters, doc string) {
	TEXT(name, NOSPLIT, "func("+parameters+")")
	Pragma("noescape")
	Doc(name + " " + doc)
}

// loop runs body once for each vector of the width, and ends the function.
func loop(body func()) {
	left := Load(Param("width"), GP64())
	Label("next")
	body()
	SUBQ(U8(vectorBytes), left)
	JGT(LabelRef("next"))
	VZEROUPPER()
	RET()
}

// byPlane gives the byte shuffle that sorts the elements in a lane into planes.
func byPlane(size int) reg.VecVirtual {
	var order []byte
	for plane := range size {
		for at := plane; at < laneBytes; at += size {
			order = append(order, byte(at))
		}
	}
	table := GLOBL(fmt.Sprint("byPlane", size), RODATA|NOPTR)
	DATA(0, String(order[:8]))
	DATA(8, String(order[8:]))
	vector := YMM()
	VBROADCASTI128(table, vector)
	return vector
}

func split(size int) {
	begin(fmt.Sprintf("split%dAVX2", size), "planes, elements *byte, stride, width int",
		"writes width bytes of each plane. The width is a positive multiple of 32.")
	planes := loadRows("planes", "stride", size)
	elements := Mem{Base: Load(Param("elements"), GP64())}
	order := byPlane(size)
	loop(func() {
		// The low lanes get the first 16 elements, and the high lanes the next 16.
		vectors := make([]reg.VecVirtual, size)
		for i := range vectors {
			v := YMM()
			VMOVDQU(elements.Offset(laneBytes*i), v.AsX())
			VINSERTI128(U8(1), elements.Offset(laneBytes*(size+i)), v, v)
			VPSHUFB(order, v, v)
			vectors[i] = v
		}
		planes.store(interleave(vectors, laneBytes/size))
		planes.advance()
		ADDQ(U32(vectorBytes*size), elements.Base)
	})
}

func join(size int) {
	const lowLanes, highLanes = 0x20, 0x31
	begin(fmt.Sprintf("join%dAVX2", size), "planes, elements *byte, stride, width int",
		"reads width bytes of each plane. The width is a positive multiple of 32.")
	planes := loadRows("planes", "stride", size)
	elements := Mem{Base: Load(Param("elements"), GP64())}
	loop(func() {
		vectors := interleave(planes.load(size), 1)
		for half, lanes := range []U8{lowLanes, highLanes} {
			for i := 0; i < size; i += 2 {
				v := YMM()
				VPERM2I128(lanes, vectors[i+1], vectors[i], v)
				VMOVDQU(v, elements.Offset(laneBytes*(half*size+i)))
			}
		}
		planes.advance()
		ADDQ(U32(vectorBytes*size), elements.Base)
	})
}

// transposeBits does what transposeWords does in package shuffle.
func transposeBits() {
	begin("transposeBitsAVX2", "dst, src *byte, dstStride, srcStride, width int", "takes a width that is a positive multiple of 32.")
	dst, src := loadRows("dst", "dstStride", 8), loadRows("src", "srcStride", 8)
	var masks []reg.VecVirtual
	for _, bits := range []U32{0x55555555, 0x33333333, 0x0f0f0f0f} {
		word, mask := GP32(), YMM()
		MOVL(bits, word)
		VMOVD(word, mask.AsX())
		VPBROADCASTD(mask.AsX(), mask)
		masks = append(masks, mask)
	}
	loop(func() {
		vectors := src.load(8)
		for round, mask := range masks {
			shift := 1 << round
			for i, a := range vectors {
				if i&shift != 0 {
					continue
				}
				b, differences := vectors[i+shift], YMM()
				VPSRLQ(U8(shift), a, differences)
				VPXOR(b, differences, differences)
				VPAND(mask, differences, differences)
				VPXOR(differences, b, b)
				VPSLLQ(U8(shift), differences, differences)
				VPXOR(differences, a, a)
			}
		}
		dst.store(vectors)
		dst.advance()
		src.advance()
	})
}

func main() {
	ConstraintExpr("!purego")
	for _, size := range []int{2, 4, 8} {
		split(size)
		join(size)
	}
	transposeBits()
	Generate()
}
