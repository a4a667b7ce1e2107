package ggml

// decodeQ2K decodes a block of 16 sub-blocks. It holds 16 bytes with the 4-bit multipliers of each sub-block's scale and
// offset, 64 bytes of 2-bit codes, and the float16s d and dmin that they multiply.
func decodeQ2K(x []float32, block []byte) {
	d, dmin := getHalf(block[80:]), getHalf(block[82:])
	for sub, multipliers := range block[:16] {
		scale, offset := d*float32(multipliers&15), float32(dmin*float32(multipliers>>4))
		at, shift := bitPair(16 * sub)
		for i, pairs := range block[16+at:][:16] {
			x[16*sub+i] = float32(scale*float32(pairs>>shift&3)) - offset
		}
	}
}

// decodeQ3K decodes a block of 16 sub-blocks. It holds 32 bytes with the codes' third bits, 64 bytes with their low two
// bits, 12 bytes with the sub-blocks' 6-bit multipliers (the low four bits, then the top two), and the float16 d. A value
// is d*(multiplier-32)*(code-4).
func decodeQ3K(x []float32, block []byte) {
	d := getHalf(block[108:])
	for sub := range 16 {
		multiplier := block[96+sub%8]>>(sub/8*4)&15 | block[104+sub%4]>>(sub/4*2)&3<<4
		scale := d * float32(int32(multiplier)-32)
		at, shift := bitPair(16 * sub)
		for i, pairs := range block[32+at:][:16] {
			code := pairs>>shift&3 | block[sub%2*16+i]>>(sub/2)&1<<2
			x[16*sub+i] = scale * float32(int32(code)-4)
		}
	}
}
