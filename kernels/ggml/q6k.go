package ggml

// q6_k has 16 sub-blocks of 16 values. A value is scale*(code-32), and a sub-block's scale is d*multiplier. A block holds
// 128 bytes with the codes' low four bits, 64 bytes with their top two bits, 16 int8 multipliers, and the float16 d.

// negligible is the magnitude below which a sub-block's values, or a block's scales, count as zero.
const negligible = 1e-15

func encodeQ6K(block []byte, x []float32) bool {
	var scales, factors [16]float32
	for sub := range scales {
		scales[sub], factors[sub] = fitCentred((*[16]float32)(x[16*sub:]))
	}
	clear(block)
	extreme := peak(scales[:])
	if abs(extreme) < negligible {
		return true
	}
	inverseD := -128 / extreme
	if !putHalf(block[208:], 1/inverseD) {
		return false
	}
	for sub, factor := range factors {
		multiplier := int8(min(127, nearest(float32(inverseD*scales[sub]))))
		block[192+sub] = byte(multiplier)
		scale := getHalf(block[208:]) * float32(multiplier)
		for i := 16 * sub; i < 16*sub+16; i++ {
			var code uint8
			if scale != 0 {
				code = uint8(sixBits(x[i]/scale) + 32)
			} else if factor != 0 {
				code = uint8(sixBits(float32(x[i]*factor)) + 32)
			}
			at, shift := sixBitNibble(i)
			block[at] |= code & 15 << shift
			at, shift = bitPair(i)
			block[128+at] |= code >> 4 << shift
		}
	}
	return true
}

func sixBits(v float32) int32 { return clamp(nearest(v), -32, 31) }

// fitCentred searches for a sub-block's scale. It maps the value of largest magnitude to -32, and then to -31.1 ...
// -32.9, and keeps the scale with the least error, weighting each value by its square. It also returns the factor from
// which the best codes were rounded.
func fitCentred(x *[16]float32) (scale, factor float32) {
	extreme := peak(x[:])
	if abs(extreme) < negligible {
		return 0, 0
	}
	factor = -32 / extreme
	sumWXC, sumWCC := centredSums(x, factor)
	if sumWCC != 0 {
		scale = sumWXC / sumWCC
	}
	best := scale * sumWXC
	for step := -9; step <= 9; step++ {
		if step == 0 {
			continue
		}
		trial := -(32 + float32(0.1*float32(step))) / extreme
		if sumWXC, sumWCC = centredSums(x, trial); sumWCC > 0 && sumWXC*sumWXC > best*sumWCC {
			scale, factor = sumWXC/sumWCC, trial
			best = scale * sumWXC
		}
	}
	return scale, factor
}

func centredSums(x *[16]float32, factor float32) (sumWXC, sumWCC float32) {
	for _, v := range x {
		code, weight := float32(sixBits(float32(factor*v))), v*v
		sumWXC += float32(weight * v * code)
		sumWCC += float32(weight * code * code)
	}
	return sumWXC, sumWCC
}

// sixBitNibble locates the low four bits of value i.
func sixBitNibble(i int) (at, shift int) { return i>>7<<6 | i&63, i >> 4 & 4 }

// bitPair locates value i in a field of two bits a value, as q2_k, q3_k and q6_k have.
func bitPair(i int) (at, shift int) { return i>>7<<5 | i&31, i >> 4 & 6 }

func decodeQ6K(x []float32, block []byte) {
	d := getHalf(block[208:])
	for sub := range 16 {
		scale := d * float32(int8(block[192+sub]))
		low, lowShift := sixBitNibble(16 * sub)
		high, highShift := bitPair(16 * sub)
		for i := range 16 {
			code := block[low+i]>>lowShift&15 | block[128+high+i]>>highShift&3<<4
			x[16*sub+i] = scale * float32(int32(code)-32)
		}
	}
}
