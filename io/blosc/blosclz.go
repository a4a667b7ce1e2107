package blosc

// decompressBloscLZ reports whether src, which is not empty, is a valid stream that fills dst exactly.
//
// The stream is a series of literals and of copies from earlier output. Each starts with a tag. If the tag's top
// three bits are 0, the other five give the length of a literal. Otherwise they start the length of a copy, and the
// other five start its distance.
func decompressBloscLZ(dst, src []byte) bool {
	const (
		lowBits     = 31
		longCopy    = 7       // more bytes of the length follow
		farDistance = 1 << 13 // two more bytes of the distance follow
		step        = 32      // moving this much is cheaper than a call, and what is too much is overwritten later
	)
	in, out := 0, 0
	for in < len(src) {
		tag := int(src[in])
		if in == 0 {
			tag &= lowBits // the first is always a literal, and its top bits mark the format
		}
		in++
		if tag <= lowBits {
			length := tag + 1
			switch room := min(len(src)-in, len(dst)-out); {
			case room >= step:
				move32(dst[out:], src[in:])
			case room >= length:
				copy(dst[out:], src[in:in+length])
			default:
				return false
			}
			in += length
			out += length
			continue
		}

		length := tag>>5 + 2
		for more := tag>>5 == longCopy; more && in < len(src) && length <= len(dst); in++ {
			length += int(src[in])
			more = src[in] == 255
		}
		if in == len(src) {
			return false
		}
		distance := tag&lowBits<<8 + int(src[in]) + 1
		in++
		if distance == farDistance {
			if in+2 > len(src) {
				return false
			}
			distance += int(src[in])<<8 + int(src[in+1])
			in += 2
		}
		from, end := out-distance, out+length
		switch {
		case from < 0 || length > len(dst)-out:
			return false
		case length <= min(step, distance) && len(dst)-out >= step:
			move32(dst[out:], dst[from:])
			out = end
		default:
			// A copy may overlap its own output, which then repeats.
			for out < end {
				out += copy(dst[out:end], dst[from:out])
			}
		}
	}
	return out == len(dst)
}

// move32 copies 32 bytes, in halves that the compiler moves without a call.
func move32(dst, src []byte) {
	low, high := [16]byte(src), [16]byte(src[16:])
	*(*[16]byte)(dst), *(*[16]byte)(dst[16:]) = low, high
}
