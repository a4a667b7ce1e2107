package layout

import (
	"encoding/binary"
	"unsafe"
)

// transposeWords defines the transposing kernels: element c of the row at src+srcRows[r] becomes
// element r of the row at dst+dstRows[c]. It works on 64-bit words of elements 1 or 2 bytes wide.
// The last block each way overlaps the one before, so both tables must be a block long at least.
func transposeWords(width int, dst, src unsafe.Pointer, dstRows, srcRows []int) {
	block := 8 / width
	for r := 0; r < len(srcRows); r += block {
		r := min(r, len(srcRows)-block)
		for c := 0; c < len(dstRows); c += block {
			c := min(c, len(dstRows)-block)
			if width == 1 {
				transpose8x8(unsafe.Add(dst, r), unsafe.Add(src, c), (*[8]int)(dstRows[c:]), (*[8]int)(srcRows[r:]))
			} else {
				transpose4x4(unsafe.Add(dst, 2*r), unsafe.Add(src, 2*c), (*[4]int)(dstRows[c:]), (*[4]int)(srcRows[r:]))
			}
		}
	}
}

func transpose8x8(dst, src unsafe.Pointer, to, from *[8]int) {
	a, e := swap32(load(src, from[0]), load(src, from[4]))
	b, f := swap32(load(src, from[1]), load(src, from[5]))
	c, g := swap32(load(src, from[2]), load(src, from[6]))
	d, h := swap32(load(src, from[3]), load(src, from[7]))
	a, c = swap16(a, c)
	b, d = swap16(b, d)
	a, b = swap8(a, b)
	c, d = swap8(c, d)
	store(dst, to[0], a)
	store(dst, to[1], b)
	store(dst, to[2], c)
	store(dst, to[3], d)
	e, g = swap16(e, g)
	f, h = swap16(f, h)
	e, f = swap8(e, f)
	g, h = swap8(g, h)
	store(dst, to[4], e)
	store(dst, to[5], f)
	store(dst, to[6], g)
	store(dst, to[7], h)
}

func transpose4x4(dst, src unsafe.Pointer, to, from *[4]int) {
	a, c := swap32(load(src, from[0]), load(src, from[2]))
	b, d := swap32(load(src, from[1]), load(src, from[3]))
	a, b = swap16(a, b)
	c, d = swap16(c, d)
	store(dst, to[0], a)
	store(dst, to[1], b)
	store(dst, to[2], c)
	store(dst, to[3], d)
}

func swap8(a, b uint64) (uint64, uint64)  { return swap(a, b, 8, 0x00ff00ff00ff00ff) }
func swap16(a, b uint64) (uint64, uint64) { return swap(a, b, 16, 0x0000ffff0000ffff) }
func swap32(a, b uint64) (uint64, uint64) { return swap(a, b, 32, 0x00000000ffffffff) }

// swap exchanges the odd fields of a with the even fields of b.
func swap(a, b uint64, bits uint, even uint64) (uint64, uint64) {
	change := (a>>bits ^ b) & even
	return a ^ change<<bits, b ^ change
}

func load(base unsafe.Pointer, offset int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(base, offset))[:])
}

func store(base unsafe.Pointer, offset int, word uint64) {
	binary.LittleEndian.PutUint64((*[8]byte)(unsafe.Add(base, offset))[:], word)
}
