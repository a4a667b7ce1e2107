package shuffle

import "encoding/binary"

// tileBytes is how much is regrouped at a time, so that the steps in between stay in the L1 cache.
const tileBytes = 8 << 10

// tileElements gives a multiple of 8, and for the usual sizes one that fills whole vectors.
func tileElements(size int) int { return tileBytes / size &^ 7 }

// SplitBits writes the lowest bit of every element, then the next bit of every element, and so on. Each byte fills
// from its lowest bit. The number of elements is a multiple of 8, and size is at most 1024.
func SplitBits(dst, src []byte, size int) {
	var planes, rows [tileBytes]byte
	count := len(src) / size
	for start := 0; start < count; start += tileElements(size) {
		n := min(tileElements(size), count-start)
		SplitBytes(planes[:n*size], src[start*size:][:n*size], size)
		for i := range size {
			SplitBytes(rows[:n], planes[i*n:][:n], 8)
			transposeBits(dst[i*count+start/8:], rows[:], count/8, n/8, n/8)
		}
	}
	copy(dst[count*size:], src[count*size:])
}

// JoinBits undoes SplitBits.
func JoinBits(dst, src []byte, size int) {
	var planes, rows [tileBytes]byte
	count := len(src) / size
	for start := 0; start < count; start += tileElements(size) {
		n := min(tileElements(size), count-start)
		for i := range size {
			transposeBits(rows[:], src[i*count+start/8:], n/8, count/8, n/8)
			JoinBytes(planes[i*n:][:n], rows[:n], 8)
		}
		JoinBytes(dst[start*size:][:n*size], planes[:n*size], size)
	}
	copy(dst[count*size:], src[count*size:])
}

// transposeBits takes 8 rows of width bytes. In each column, bit i of row j becomes bit j of row i.
func transposeBits(dst, src []byte, dstStride, srcStride, width int) {
	column := 0
	for ; column+8 <= width; column += 8 {
		var words [8]uint64
		for i := range words {
			words[i] = binary.LittleEndian.Uint64(src[i*srcStride+column:])
		}
		transposeWords(&words)
		for i, word := range &words {
			binary.LittleEndian.PutUint64(dst[i*dstStride+column:], word)
		}
	}
	for ; column < width; column++ {
		var words [8]uint64
		for i := range words {
			words[i] = uint64(src[i*srcStride+column])
		}
		transposeWords(&words)
		for i, word := range &words {
			dst[i*dstStride+column] = byte(word)
		}
	}
}

// transposeWords transposes 8 squares of bits at once, by swapping ever larger corners across the diagonal.
func transposeWords(w *[8]uint64) {
	const ones, twos, fours = 0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f
	a, b := swapBits(w[0], w[1], 1, ones)
	c, d := swapBits(w[2], w[3], 1, ones)
	e, f := swapBits(w[4], w[5], 1, ones)
	g, h := swapBits(w[6], w[7], 1, ones)
	a, c = swapBits(a, c, 2, twos)
	b, d = swapBits(b, d, 2, twos)
	e, g = swapBits(e, g, 2, twos)
	f, h = swapBits(f, h, 2, twos)
	w[0], w[4] = swapBits(a, e, 4, fours)
	w[1], w[5] = swapBits(b, f, 4, fours)
	w[2], w[6] = swapBits(c, g, 4, fours)
	w[3], w[7] = swapBits(d, h, 4, fours)
}

// swapBits exchanges the bits of b under mask with those of a that lie shift places higher.
func swapBits(a, b uint64, shift uint, mask uint64) (uint64, uint64) {
	differences := (a>>shift ^ b) & mask
	return a ^ differences<<shift, b ^ differences
}
