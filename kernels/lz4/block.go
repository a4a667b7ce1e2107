package lz4

import "encoding/binary"

// These come from the block format. A block is a list of sequences: a token, literals, and a match.
const (
	minMatch     = 4
	lastLiterals = 5  // a block ends with at least so many literals
	tokenLimit   = 15 // a length of this or more goes on in extra bytes
)

// blockWriter writes the sequences of one block. Its methods report whether dst had room.
type blockWriter struct {
	dst, src      []byte
	written, read int
}

// writeSequence writes the literals before start, and the match from there to just before end.
func (w *blockWriter) writeSequence(start, end, offset int) bool {
	literals := start - w.read
	length := end - start - minMatch
	if literals < tokenLimit && length < tokenLimit+255 && w.written+32 <= len(w.dst) {
		// The usual sequence needs no more branches: it writes too much, and counts only what it needs.
		out := (*[32]byte)(w.dst[w.written : w.written+32])
		out[0] = token(literals, length)
		*(*[maxKey]byte)(out[1:]) = [maxKey]byte(w.src[w.read : w.read+maxKey])
		out[1+literals] = byte(offset)
		out[2+literals] = byte(offset >> 8)
		out[3+literals] = byte(length - tokenLimit)
		w.written += 3 + literals + oneIf(length >= tokenLimit)
		w.read = end
		return true
	}
	if w.written+1+extraBytes(literals)+literals+2+extraBytes(length) > len(w.dst) {
		return false
	}
	w.writeLiterals(literals, length)
	binary.LittleEndian.PutUint16(w.dst[w.written:], uint16(offset))
	w.written += 2
	w.writeExtraBytes(length)
	w.read = end
	return true
}

func (w *blockWriter) writeLastLiterals() bool {
	literals := len(w.src) - w.read
	if w.written+1+extraBytes(literals)+literals > len(w.dst) {
		return false
	}
	w.writeLiterals(literals, 0)
	return true
}

// writeLiterals writes a sequence up to its offset.
func (w *blockWriter) writeLiterals(literals, length int) {
	w.dst[w.written] = token(literals, length)
	w.written++
	w.writeExtraBytes(literals)
	w.written += copy(w.dst[w.written:], w.src[w.read:][:literals])
}

func (w *blockWriter) writeExtraBytes(length int) {
	if length < tokenLimit {
		return
	}
	at := w.written
	for length -= tokenLimit; length >= 255; length -= 255 {
		w.dst[at] = 255
		at++
	}
	w.dst[at] = byte(length)
	w.written = at + 1
}

func extraBytes(length int) int { return (length + 255 - tokenLimit) / 255 }

func token(literals, length int) byte {
	return byte(min(literals, tokenLimit)<<4 | min(length, tokenLimit))
}

// oneIf compiles to no branch.
func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
