package kernels

// PackNibbles packs rows of row codes two to a byte, low nibble first. An odd row ends in a zero nibble.
// Each packed byte is then XORed with flip: 0, or 0x88 for offset binary.
func PackNibbles(dst, src []byte, row int, flip byte) {
	if row%2 == 0 {
		row = len(src)
	}
	for ; len(src) > 0; dst, src = dst[(row+1)/2:], src[row:] {
		in, out := src[:row], dst[:(row+1)/2]
		done := vectorPart(row/2, vectorStep)
		if done > 0 {
			packNibbles.run(&arguments{dst: address(out), src: address(in), n: done, constants: constants{uint64(flip)}})
		}
		for i := done; i < row/2; i++ {
			out[i] = (in[2*i]&15 | in[2*i+1]<<4) ^ flip
		}
		if row%2 == 1 {
			out[row/2] = in[row-1]&15 ^ flip
		}
	}
}

// UnpackNibbles undoes PackNibbles for all of src. Signed codes are extended to int8.
func UnpackNibbles(dst, src []byte, row int, signed bool, flip byte) {
	if row%2 == 0 {
		row = 2 * len(src)
	}
	sign := nibbleSign(signed)
	for ; len(src) > 0; dst, src = dst[row:], src[(row+1)/2:] {
		in, out := src[:(row+1)/2], dst[:row]
		done := vectorPart(row/2, vectorStep)
		if done > 0 {
			k := constants{uint64(flip), uint64(sign) * 0x0101}
			unpackNibbles.run(&arguments{dst: address(out), src: address(in), n: done, constants: k})
		}
		for i := done; i < row/2; i++ {
			pair := in[i] ^ flip
			out[2*i], out[2*i+1] = extendNibble(pair, sign), extendNibble(pair>>4, sign)
		}
		if row%2 == 1 {
			out[row-1] = extendNibble(in[row/2]^flip, sign)
		}
	}
}

func nibbleSign(signed bool) byte {
	if signed {
		return 8
	}
	return 0
}

// extendNibble widens the low four bits of code to a byte.
func extendNibble(code, sign byte) byte { return (code&15 ^ sign) - sign }

// PackSigns packs x > 0 eight to a byte, high bit first, each run of row values padded to a whole byte.
// It returns the index of the first NaN, or -1.
func PackSigns(dst []byte, x []float32, row int) (nan int) {
	if row%8 == 0 {
		row = len(x)
	}
	flagged := false
	for rest := x; len(rest) > 0; dst, rest = dst[(row+7)/8:], rest[row:] {
		in, out := rest[:row], dst[:(row+7)/8]
		done := vectorPart(row, vectorStep)
		if done > 0 && packSigns.run(&arguments{dst: address(out), src: address(in), n: done}) {
			flagged = true
		}
		for ; done < row; done += 8 {
			var packed byte
			for i, v := range in[done:min(done+8, row)] {
				var bit byte
				if v > 0 {
					bit = 0x80
				}
				packed |= bit >> (i & 7)
				if v != v {
					flagged = true
				}
			}
			out[done/8] = packed
		}
	}
	if flagged {
		return firstNaN(x)
	}
	return -1
}

// Lookup writes the table's entry for the low four bits of each code.
func Lookup(dst []float32, codes []byte, table *[16]float32) {
	dst = dst[:len(codes)]
	done := vectorPart(len(codes), vectorStep)
	if done > 0 {
		lookup.run(&arguments{dst: address(dst), src: address(codes), first: address(table[:]), n: done})
	}
	for i := done; i < len(codes); i++ {
		dst[i] = table[codes[i]&15]
	}
}
