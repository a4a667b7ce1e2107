package ggml

import (
	"encoding/binary"
	"math"
)

// smallCodes holds the codes of a block of 32 values. Such a block stores a float16 scale, then a float16 minimum (in
// q4_1 and q5_1), then the codes' fifth bits (in q5_0 and q5_1), then the codes. In q8_0 each code is a byte. In the
// other types, byte j has the low four bits of values j and j+16.

type smallCodes [32]uint8

// inverse is 1/scale, or 0 if that is not finite.
func inverse(scale float32) float32 {
	if v := 1 / scale; abs(v) <= math.MaxFloat32 {
		return v
	}
	return 0
}

func encodeQ80(block []byte, x []float32) bool {
	scale := abs(peak(x)) / 127
	factor := inverse(scale)
	for i, v := range x {
		scaled := float32(v * factor)
		// Adding the float just under one half and truncating rounds ties away from zero.
		nudge := math.Float32frombits(math.Float32bits(0.5-0x1p-25) | math.Float32bits(scaled)&(1<<31))
		block[2+i] = byte(int32(scaled + nudge))
	}
	return putHalf(block, scale)
}

// centre computes the codes of a symmetric type, in which zero has the code middle and the value of largest magnitude
// has the code 0.
func (c *smallCodes) centre(x []float32, middle int32) (scale float32) {
	scale = peak(x) / -float32(middle)
	factor := inverse(scale)
	if factor == 0 && scale != 0 {
		return scale // llama.cpp multiplies by infinity here, which leaves the codes 0 on x86
	}
	for i, v := range x {
		c[i] = uint8(min(2*middle-1, int32(float32(v*factor)+(float32(middle)+0.5))))
	}
	return scale
}

func encodeQ40(block []byte, x []float32) bool {
	var codes smallCodes
	scale := codes.centre(x, 8)
	codes.putNibbles(block[2:])
	return putHalf(block, scale)
}

func encodeQ50(block []byte, x []float32) bool {
	var codes smallCodes
	scale := codes.centre(x, 16)
	codes.putFifthBits(block[2:])
	codes.putNibbles(block[6:])
	return putHalf(block, scale)
}

func encodeQ51(block []byte, x []float32) bool {
	low, high := bounds(x)
	scale := (high - low) / 31
	factor := inverse(scale)
	var codes smallCodes
	for i, v := range x {
		codes[i] = uint8(int32(float32((v-low)*factor) + 0.5))
	}
	codes.putFifthBits(block[4:])
	codes.putNibbles(block[8:])
	return putHalf(block, scale) && putHalf(block[2:], low)
}

func (c *smallCodes) putNibbles(field []byte) {
	for i := range field[:16] {
		field[i] = c[i]&15 | c[i+16]<<4
	}
}

func (c *smallCodes) putFifthBits(field []byte) {
	var bits uint32
	for i, code := range c {
		bits |= uint32(code>>4) << i
	}
	binary.LittleEndian.PutUint32(field, bits)
}

func unpackSmall(nibbles []byte, fifthBits uint32) (codes smallCodes) {
	for i, pair := range nibbles[:16] {
		codes[i] = pair&15 | uint8(fifthBits>>i&1)<<4
		codes[i+16] = pair>>4 | uint8(fifthBits>>(i+16)&1)<<4
	}
	return codes
}

func (c smallCodes) expandCentred(x []float32, scale float32, middle int32) {
	for i, code := range c {
		x[i] = float32(int32(code)-middle) * scale
	}
}

func (c smallCodes) expandFrom(x []float32, scale, low float32) {
	for i, code := range c {
		x[i] = float32(float32(code)*scale) + low
	}
}

func decodeQ40(x []float32, block []byte) {
	unpackSmall(block[2:], 0).expandCentred(x, getHalf(block), 8)
}

func decodeQ41(x []float32, block []byte) {
	unpackSmall(block[4:], 0).expandFrom(x, getHalf(block), getHalf(block[2:]))
}

func decodeQ50(x []float32, block []byte) {
	unpackSmall(block[6:], binary.LittleEndian.Uint32(block[2:])).expandCentred(x, getHalf(block), 16)
}

func decodeQ51(x []float32, block []byte) {
	unpackSmall(block[8:], binary.LittleEndian.Uint32(block[4:])).expandFrom(x, getHalf(block), getHalf(block[2:]))
}

func decodeQ80(x []float32, block []byte) {
	scale := getHalf(block)
	for i, code := range block[2:] {
		x[i] = float32(int8(code)) * scale
	}
}
