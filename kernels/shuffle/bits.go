package shuffle

import (
	"encoding/binary"
	"sync"

	"github.com/tproc/tproc/kernels/tier"
)

// tileBytes is how much is regrouped at a time, so that the steps in between stay in the L1 cache.
const tileBytes = 8 << 10

// tile holds those steps. It would escape from the stack through layout.Copy, so it comes from a pool.
type tile struct{ planes, rows [tileBytes]byte }

var tiles = sync.Pool{New: func() any { return new(tile) }}

// tileElements gives a multiple of 8, and for the usual sizes one that fills whole vectors.
func tileElements(size int) int { return tileBytes / size &^ 7 }

// SplitBits writes the lowest bit of every element, then the next bit of every element, and so on. Each byte fills
// from its lowest bit. The number of elements is a multiple of 8, and size is at most 1024.
func SplitBits(dst, src []byte, size int) { splitBits(tier.Active(), dst, src, size) }

// JoinBits undoes SplitBits.
func JoinBits(dst, src []byte, size int) { joinBits(tier.Active(), dst, src, size) }

// splitBits makes planes of bytes. It deals each into 8 rows, so that the bytes whose bits belong together form a column.
func splitBits(t tier.Tier, dst, src []byte, size int) {
	scratch := tiles.Get().(*tile)
	defer tiles.Put(scratch)
	planes, rows := &scratch.planes, &scratch.rows
	count := len(src) / size
	for start := 0; start < count; start += tileElements(size) {
		n := min(tileElements(size), count-start)
		splitBytes(t, planes[:n*size], src[start*size:][:n*size], size)
		for i := range size {
			splitBytes(t, rows[:n], planes[i*n:][:n], 8)
			transposeBits(t, dst[i*count+start/8:], rows[:], count/8, n/8, n/8)
		}
	}
	copy(dst[count*size:], src[count*size:])
}

func joinBits(t tier.Tier, dst, src []byte, size int) {
	scratch := tiles.Get().(*tile)
	defer tiles.Put(scratch)
	planes, rows := &scratch.planes, &scratch.rows
	count := len(src) / size
	for start := 0; start < count; start += tileElements(size) {
		n := min(tileElements(size), count-start)
		for i := range size {
			transposeBits(t, rows[:], src[i*count+start/8:], n/8, count/8, n/8)
			joinBytes(t, planes[i*n:][:n], rows[:n], 8)
		}
		joinBytes(t, dst[start*size:][:n*size], planes[:n*size], size)
	}
	copy(dst[count*size:], src[count*size:])
}

// transposeBits takes 8 rows of width bytes. In each column, bit i of row j becomes bit j of row i.
func transposeBits(t tier.Tier, dst, src []byte, dstStride, srcStride, width int) {
	done := transposeBitVectors(t, dst, src, dstStride, srcStride, width)
	for ; done+8 <= width; done += 8 {
		transposeWords(dst[done:], src[done:], dstStride, srcStride)
	}
	if done == width {
		return
	}
	var square [8 * 8]byte
	for row := range 8 {
		copy(square[8*row:], src[row*srcStride:][done:width])
	}
	transposeWords(square[:], square[:], 8, 8)
	for row := range 8 {
		copy(dst[row*dstStride:][done:width], square[8*row:])
	}
}

// transposeWords is transposeBits for 8 columns. It swaps ever larger corners across the diagonal.
func transposeWords(dst, src []byte, dstStride, srcStride int) {
	const ones, twos, fours = 0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f
	load := func(row int) uint64 { return binary.LittleEndian.Uint64(src[row*srcStride : row*srcStride+8]) }
	store := func(row int, word uint64) { binary.LittleEndian.PutUint64(dst[row*dstStride:row*dstStride+8], word) }
	a, b := swapBits(load(0), load(1), 1, ones)
	c, d := swapBits(load(2), load(3), 1, ones)
	e, f := swapBits(load(4), load(5), 1, ones)
	g, h := swapBits(load(6), load(7), 1, ones)
	a, c = swapBits(a, c, 2, twos)
	b, d = swapBits(b, d, 2, twos)
	e, g = swapBits(e, g, 2, twos)
	f, h = swapBits(f, h, 2, twos)
	a, e = swapBits(a, e, 4, fours)
	b, f = swapBits(b, f, 4, fours)
	c, g = swapBits(c, g, 4, fours)
	d, h = swapBits(d, h, 4, fours)
	store(0, a)
	store(1, b)
	store(2, c)
	store(3, d)
	store(4, e)
	store(5, f)
	store(6, g)
	store(7, h)
}

// swapBits exchanges the bits of b under mask with those of a that lie shift places higher.
func swapBits(a, b uint64, shift uint, mask uint64) (uint64, uint64) {
	differences := (a>>shift ^ b) & mask
	return a ^ differences<<shift, b ^ differences
}
