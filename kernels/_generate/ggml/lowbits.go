package main

// This file generates the kernels for q2_k and q3_k, which lowbits.go in package ggml describes.

func decodeQ2K(b *batch) {
	b.readPlane(plane{offset: 16, run: 32, width: 2})
	units := b.read(68)[3]
	counts := b.read(0)
	nibbles := func(from int) (words []value) {
		for _, word := range counts {
			words = append(words, b.bitsOfBytes(word, from, 4, 0))
		}
		return words
	}
	scales := b.multiples(b.lowHalf(units), nibbles(0), b.unsignedByte)
	b.expandAffine(16, scales, b.multiples(b.highHalf(units), nibbles(4), b.unsignedByte))
}

func decodeQ3K(b *batch) {
	b.readPlane(plane{offset: 32, run: 32, width: 2})
	b.readPlane(plane{offset: 0, run: 32, width: 1, fromBit: 2})
	unit := b.highHalf(b.read(94)[3])
	packed := b.read(92)
	nibbles, pairs := packed[1:3], packed[3]
	counts := make([]value, 4)
	for i := range counts {
		counts[i] = b.or(b.bitsOfBytes(nibbles[i%2], i/2*4, 4, 0), b.bitsOfBytes(pairs, 2*i, 2, 4))
	}
	b.expandCentred(b.multiples(unit, counts, b.centredOn(32)), 4)
}
