package main

// bitKernels move and limit values without converting them.
func bitKernels() []kernel {
	return []kernel{
		{name: "clipInt8", emit: clip(minInt8, maxInt8)},
		{name: "clipInt16", emit: clip(minInt16, maxInt16)},
		{name: "clipInt32", emit: clip(minInt32, maxInt32)},
		{name: "clipUint8", emit: clip(minUint8, maxUint8)},
		{name: "clipUint16", emit: clip(minUint16, maxUint16)},
		{name: "clipUint32", emit: clip(minUint32, maxUint32)},
		{name: "clipFloat32", emit: clip(single.min, single.max)},
		{name: "clipFloat64", emit: clip(double.min, double.max)},
		{name: "clipMini8", emit: clipMinifloats(int8s)},
		{name: "clipMini16", emit: clipMinifloats(int16s)},
		{name: "shuffleBytes", emit: shuffleBytes},
		{name: "packNibbles", emit: packNibbles},
		{name: "unpackNibbles", emit: unpackNibbles},
		{name: "packSigns", emit: packSigns},
		{name: "lookup", emit: func(m machine) { mapValues(m, uint8s, words, m.Table(m.Argument(argFirst))) }},
	}
}

// clip returns a kernel that clamps values between the first two constants. Its n counts 32-bit words, whatever the
// type.
func clip(lesser, greater operation) func(machine) {
	return func(m machine) {
		low, high := parameter(m, 0, 8), parameter(m, 1, 8)
		mapValues(m, words, words, func(x vector) vector { return m.Binary(lesser, high, m.Binary(greater, low, x)) })
	}
}

func clipMinifloats(as memoryType) func(machine) {
	return func(m machine) {
		low, high := parameter(m, 0, 4), parameter(m, 1, 4)
		lowRank, highRank := parameter(m, 2, 4), parameter(m, 3, 4)
		top := parameter(m, 4, 4)
		mapValues(m, as, as, func(code vector) vector {
			magnitude := m.Binary(and, code, word(m, 1<<(8*as.size-1)-1))
			negative := m.Shift(shiftSigned, code, 31)
			rank := m.Binary(subInt, m.Binary(xor, magnitude, negative), negative)
			clipped := m.Select(m.Compare(greaterInt, lowRank, rank), low, code)
			clipped = m.Select(m.Compare(greaterInt, rank, highRank), high, clipped)
			return m.Select(m.Compare(greaterInt, magnitude, top), code, clipped)
		})
	}
}

// shuffleBytes reorders the bytes of n 32-bit words, by the vector of indices at first.
func shuffleBytes(m machine) {
	order := m.Load(m.Argument(argFirst), 0)
	mapValues(m, words, words, func(x vector) vector { return m.Binary(shuffle, x, order) })
}

// eachRow emits a loop over n rows of group values each, rounded up to whole steps. In src the rows are step bytes
// apart. In dst the last constant gives their distance.
func eachRow(m machine, step func(dst, src scalar)) {
	dstRow, srcRow := m.Argument(argDst), m.Argument(argSrc)
	group, srcStride, dstStride := m.Argument(argGroup), m.Argument(argStep), m.Argument(argConstants+8*4)
	m.Repeat(m.Argument(argN), 1, func() {
		dst, src := m.Copy(dstRow), m.Copy(srcRow)
		m.Repeat(m.Copy(group), vectorStep, func() { step(dst, src) })
		m.AdvanceBy(dstRow, dstStride, 0)
		m.AdvanceBy(srcRow, srcStride, 0)
	})
}

// packNibbles packs two 4-bit codes into each byte. For it and for unpackNibbles, one value is a pair of codes.
func packNibbles(m machine) {
	flip := parameter(m, 0, 4)
	eachRow(m, func(dst, src scalar) {
		m.Prefetch(src, 2*vectorStep, near)
		var packed []vector
		for offset := 0; offset < 2*vectorStep; offset += 4 * m.Lanes() {
			pairs := m.Load(src, offset)
			low := m.Binary(and, pairs, halfWords(m, 0x0f))
			high := m.Binary(and, m.Shift(shiftRight, pairs, 4), halfWords(m, 0xf0))
			packed = append(packed, m.Binary(xor, m.Binary(or, low, high), flip))
		}
		m.StoreLowBytes(dst, packed)
		m.Advance(src, 2*vectorStep)
		m.Advance(dst, vectorStep)
	})
}

func unpackNibbles(m machine) {
	flip, signs := parameter(m, 0, 4), parameter(m, 1, 4)
	eachRow(m, func(dst, src scalar) {
		mapStep(m, dst, src, uint8s, uint16s, near, func(_ int, packed vector) vector {
			packed = m.Binary(xor, packed, flip)
			pair := m.Binary(and, m.Binary(or, packed, m.Shift(shiftLeft, packed, 4)), word(m, 0x0f0f))
			return m.Binary(subInt8, m.Binary(xor, pair, signs), signs)
		})
	})
}

func packSigns(m machine) {
	eachRow(m, func(dst, src scalar) {
		m.Prefetch(src, 4*vectorStep, near)
		values := m.LoadStep(src, words)
		for _, x := range values {
			m.Flag(isNaN(m, x))
		}
		m.StorePositive(dst, values)
		m.Advance(src, 4*vectorStep)
		m.Advance(dst, vectorStep/8)
	})
}
