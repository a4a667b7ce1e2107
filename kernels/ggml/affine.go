package ggml

import "math"

// q4_k and q5_k have 8 sub-blocks of 32 values. A value is scale*code - offset, with its sub-block's scale and offset.
// A block holds, in order:
//   - two float16s, d and dmin;
//   - 12 bytes with two 6-bit multipliers for each sub-block: its scale is a multiple of d, and its offset of dmin;
//   - in q5_k, 32 bytes with the codes' fifth bits: bit s of byte j is for value j of sub-block s;
//   - the codes' low four bits: each byte has one code of an even sub-block and one of the next.

// maxMultiplier is the largest number that fits a multiplier's 6 bits.
const maxMultiplier = 63

// affineSearch is the search for a sub-block's scale and offset. Each trial maps the range of the values to
// [0, maxCode+stretch]. The stretch is firstStretch in the first trial, and 0.1 more in each later trial.
type affineSearch struct {
	maxCode      int32
	firstStretch float32
	trials       int
}

// affineFit is the best scale and offset found for a sub-block.
type affineFit struct {
	scale, offset float32 // for decoding: a value is scale*code - offset
	// The trial that won rounded (x+trialOffset)*trialFactor to get its codes.
	trialOffset, trialFactor float32
}

func encodeQ4K(block []byte, x []float32) bool {
	var codes [256]uint8
	ok := affineSearch{maxCode: 15, firstStretch: -1, trials: 21}.encode(block, &codes, x)
	putPairedNibbles(block[16:], &codes)
	return ok
}

func encodeQ5K(block []byte, x []float32) bool {
	var codes [256]uint8
	ok := affineSearch{maxCode: 31, firstStretch: -0.5, trials: 16}.encode(block, &codes, x)
	clear(block[16:48])
	for i, code := range codes {
		block[16+i%32] |= code >> 4 << (i / 32)
	}
	putPairedNibbles(block[48:], &codes)
	return ok
}

func putPairedNibbles(field []byte, codes *[256]uint8) {
	for i := range field[:128] {
		at := i/32*64 + i%32
		field[i] = codes[at]&15 | codes[at+32]<<4
	}
}

// encode fills the first 16 bytes of a block, and the codes. It reports whether d and dmin are finite as float16s.
func (s affineSearch) encode(block []byte, codes *[256]uint8, x []float32) bool {
	var fits [8]affineFit
	var maxScale, maxOffset float32
	for sub := range fits {
		fit := s.fit((*[32]float32)(x[32*sub:]))
		if fit.scale > maxScale {
			maxScale = fit.scale
		}
		if fit.offset > maxOffset {
			maxOffset = fit.offset
		}
		fits[sub] = fit
	}
	if !putHalf(block, maxScale/maxMultiplier) || !putHalf(block[2:], maxOffset/maxMultiplier) {
		return false
	}
	for sub, fit := range fits {
		scaleMultiplier, offsetMultiplier := multiplierFor(fit.scale, maxScale), multiplierFor(fit.offset, maxOffset)
		putMultipliers(block[4:16], sub, scaleMultiplier, offsetMultiplier)
		scale := getHalf(block) * float32(scaleMultiplier)
		offset := float32(getHalf(block[2:]) * float32(offsetMultiplier))
		for i := 32 * sub; i < 32*sub+32; i++ {
			if scale != 0 {
				codes[i] = uint8(s.code((x[i] + offset) / scale))
			} else {
				codes[i] = uint8(s.code(float32((x[i] + fit.trialOffset) * fit.trialFactor)))
			}
		}
	}
	return true
}

func (s affineSearch) code(v float32) int32 { return clamp(nearest(v), 0, s.maxCode) }

// multiplierFor gives the multiplier that stands for v, in a block where maxMultiplier stands for largest.
func multiplierFor(v, largest float32) uint8 {
	var factor float32
	if largest > 0 {
		factor = maxMultiplier / largest
	}
	return min(maxMultiplier, uint8(nearest(float32(factor*v))))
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
	best := affineFit{offset: -low, trialOffset: -low, trialFactor: float32(s.maxCode) / (high - low)}
	best.scale = 1 / best.trialFactor
	for i, v := range x {
		codes[i] = float32(s.code(float32((v - low) * best.trialFactor)))
	}
	bestError := weightedError(x, &weights, &codes, best.scale, low)
	for trial := range s.trials {
		factor := (s.firstStretch + float32(0.1*float32(trial)) + float32(s.maxCode)) / (high - low)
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
		// The intercept is the value of code 0, which is -offset. The format cannot store a positive one.
		intercept := (float32(sumWCC*sumWX) - float32(sumWC*sumWCX)) / determinant
		if intercept > 0 {
			scale, intercept = sumWCX/sumWCC, 0
		}
		trialError := weightedError(x, &weights, &codes, scale, intercept)
		if trialError < bestError {
			best = affineFit{scale: scale, offset: -intercept, trialOffset: -low, trialFactor: factor}
			bestError = trialError
			low = intercept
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

func weightedError(x, weights, codes *[32]float32, scale, intercept float32) (sum float32) {
	for i, v := range x {
		difference := float32(scale*codes[i]) + intercept - v
		sum += float32(weights[i] * float32(difference*difference))
	}
	return sum
}

// putMultipliers stores a sub-block's two 6-bit multipliers. It must be called for the sub-blocks in order, because the
// high two bits for sub-blocks 4 to 7 go in the bytes of sub-blocks 0 to 3.
func putMultipliers(field []byte, sub int, scale, offset uint8) {
	if sub < 4 {
		field[sub], field[sub+4] = scale, offset
		return
	}
	field[sub+4] = scale&15 | offset<<4
	field[sub-4] |= scale >> 4 << 6
	field[sub] |= offset >> 4 << 6
}

func getMultipliers(field []byte, sub int) (scale, offset uint8) {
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
	d, dmin := getHalf(block), getHalf(block[2:])
	for sub := range 8 {
		scaleMultiplier, offsetMultiplier := getMultipliers(block[4:16], sub)
		scale, offset := d*float32(scaleMultiplier), float32(dmin*float32(offsetMultiplier))
		for i, pair := range nibbles[sub/2*32:][:32] {
			code := pair>>(sub%2*4)&15 | fifthBits[i]>>sub&1<<4
			x[32*sub+i] = float32(scale*float32(code)) - offset
		}
	}
}
