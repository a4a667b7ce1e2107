package ggml

import "math"

// q4_k and q5_k have 8 sub-blocks of 32 values. A value is scale*code - offset, with its sub-block's scale and offset.
// A block holds, in order:
//   - two float16s: the unit of the scales, and the unit of the offsets;
//   - 12 bytes with each sub-block's scale and offset, as 6-bit counts of those units;
//   - in q5_k, 32 bytes with the codes' fifth bits: bit s of byte j is for value j of sub-block s;
//   - the codes' low four bits: each byte has one code of an even sub-block and one of the next.

// affineSearch is the search for a sub-block's scale and offset. It maps the range of the values to [0, top+first],
// then to [0, top+first+0.1], and so on for steps trials. Top is the largest code.
type affineSearch struct {
	top   int32
	first float32
	steps int
}

// affineFit is the best scale and offset found for a sub-block. Its codes came from rounding (x+shift)*factor.
type affineFit struct{ scale, offset, shift, factor float32 }

func encodeQ4K(block []byte, x []float32) bool {
	var codes [256]uint8
	fits := affineSearch{top: 15, first: -1, steps: 21}.encode(block, &codes, x)
	putPairedNibbles(block[16:], &codes)
	return fits
}

func encodeQ5K(block []byte, x []float32) bool {
	var codes [256]uint8
	fits := affineSearch{top: 31, first: -0.5, steps: 16}.encode(block, &codes, x)
	clear(block[16:48])
	for i, code := range codes {
		block[16+i%32] |= code >> 4 << (i / 32)
	}
	putPairedNibbles(block[48:], &codes)
	return fits
}

func putPairedNibbles(field []byte, codes *[256]uint8) {
	for i := range field[:128] {
		at := i/32*64 + i%32
		field[i] = codes[at]&15 | codes[at+32]<<4
	}
}

// encode fills the first 16 bytes of a block, and the codes.
func (s affineSearch) encode(block []byte, codes *[256]uint8, x []float32) bool {
	var fits [8]affineFit
	var topScale, topOffset float32
	for sub := range fits {
		fit := s.fit((*[32]float32)(x[32*sub:]))
		if fit.scale > topScale {
			topScale = fit.scale
		}
		if fit.offset > topOffset {
			topOffset = fit.offset
		}
		fits[sub] = fit
	}
	if !putHalf(block, topScale/63) || !putHalf(block[2:], topOffset/63) {
		return false
	}
	for sub, fit := range fits {
		scaleCount, offsetCount := countOf63(fit.scale, topScale), countOf63(fit.offset, topOffset)
		putCounts(block[4:16], sub, scaleCount, offsetCount)
		scale, offset := getHalf(block)*float32(scaleCount), float32(getHalf(block[2:])*float32(offsetCount))
		for i := 32 * sub; i < 32*sub+32; i++ {
			if scale != 0 {
				codes[i] = uint8(s.code((x[i] + offset) / scale))
			} else {
				codes[i] = uint8(s.code(float32((x[i] + fit.shift) * fit.factor)))
			}
		}
	}
	return true
}

func (s affineSearch) code(v float32) int32 { return clamp(nearest(v), 0, s.top) }

func countOf63(v, top float32) uint8 {
	var factor float32
	if top > 0 {
		factor = 63 / top
	}
	return min(63, uint8(nearest(float32(factor*v))))
}

// fit runs the search. Each trial rounds the values to codes, and fits a scale and offset to those codes by weighted
// least squares. A trial starts from the offset of the best fit so far, so the order of the trials matters.
func (s affineSearch) fit(x *[32]float32) affineFit {
	low, high := bounds(x[:])
	if low > 0 {
		low = 0
	}
	if low == high {
		return affineFit{offset: -low}
	}
	var weights, codes [32]float32
	sumW, sumWX := weigh(&weights, x)
	best := affineFit{offset: -low, shift: -low, factor: float32(s.top) / (high - low)}
	best.scale = 1 / best.factor
	for i, v := range x {
		codes[i] = float32(s.code(float32((v - low) * best.factor)))
	}
	least := weightedError(x, &weights, &codes, best.scale, low)
	for step := range s.steps {
		factor := (s.first + float32(0.1*float32(step)) + float32(s.top)) / (high - low)
		var sumWC, sumWCC, sumWCX float32
		for i, v := range x {
			code := float32(s.code(float32((v - low) * factor)))
			codes[i] = code
			weighted := float32(weights[i] * code)
			sumWC += weighted
			sumWCC += float32(weighted * code)
			sumWCX += float32(weighted * v)
		}
		determinant := float32(sumW*sumWCC) - float32(sumWC*sumWC)
		if !(determinant > 0) {
			continue
		}
		scale := (float32(sumW*sumWCX) - float32(sumWX*sumWC)) / determinant
		base := (float32(sumWCC*sumWX) - float32(sumWC*sumWCX)) / determinant
		if base > 0 {
			scale, base = sumWCX/sumWCC, 0
		}
		if miss := weightedError(x, &weights, &codes, scale, base); miss < least {
			best = affineFit{scale: scale, offset: -base, shift: -low, factor: factor}
			least = miss
			low = base
		}
	}
	return best
}

// weigh sets each value's weight to its magnitude plus the root mean square of all the values.
func weigh(weights, x *[32]float32) (sumW, sumWX float32) {
	var squares float32
	for _, v := range x {
		squares += float32(v * v)
	}
	rms := float32(math.Sqrt(float64(squares / 32)))
	for i, v := range x {
		weights[i] = rms + abs(v)
		sumW += weights[i]
		sumWX += float32(weights[i] * v)
	}
	return sumW, sumWX
}

func weightedError(x, weights, codes *[32]float32, scale, base float32) (sum float32) {
	for i, v := range x {
		miss := float32(scale*codes[i]) + base - v
		sum += float32(weights[i] * float32(miss*miss))
	}
	return sum
}

// putCounts stores a sub-block's two 6-bit counts. It must be called for the sub-blocks in order, because the top two
// bits of the last four go in the bytes of the first four.
func putCounts(field []byte, sub int, scale, offset uint8) {
	if sub < 4 {
		field[sub], field[sub+4] = scale, offset
		return
	}
	field[sub+4] = scale&15 | offset<<4
	field[sub-4] |= scale >> 4 << 6
	field[sub] |= offset >> 4 << 6
}

func getCounts(field []byte, sub int) (scale, offset uint8) {
	if sub < 4 {
		return field[sub] & 63, field[sub+4] & 63
	}
	return field[sub+4]&15 | field[sub-4]>>6<<4, field[sub+4]>>4 | field[sub]>>6<<4
}

func decodeQ4K(x []float32, block []byte) { decodeAffine(x, block, &[32]byte{}, block[16:]) }

func decodeQ5K(x []float32, block []byte) {
	decodeAffine(x, block, (*[32]byte)(block[16:]), block[48:])
}

func decodeAffine(x []float32, block []byte, fifthBits *[32]byte, nibbles []byte) {
	scaleUnit, offsetUnit := getHalf(block), getHalf(block[2:])
	for sub := range 8 {
		scaleCount, offsetCount := getCounts(block[4:16], sub)
		scale, offset := scaleUnit*float32(scaleCount), float32(offsetUnit*float32(offsetCount))
		for i, pair := range nibbles[sub/2*32:][:32] {
			code := pair>>(sub%2*4)&15 | fifthBits[i]>>sub&1<<4
			x[32*sub+i] = float32(scale*float32(code)) - offset
		}
	}
}
