package lz4

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

const (
	tableBits = 13
	// maxKey is how many bytes a hash reads. It also keeps matches from starting in the last 12 bytes, as the format demands.
	maxKey = 16
	// stepShift makes the step one byte longer after every 16 misses, so that noise takes little time.
	stepShift = 4
)

// table holds the low 16 bits of the last position with each hash. That is enough, since no offset is longer.
// An old or empty entry still leads to an earlier position, whose bytes may not match.
type table [1 << tableBits]uint16

// search goes through one block. The bytes at a position that are hashed are its key.
type search struct {
	table         *table
	low, high     uint64 // multiply the two halves of a key
	position      int
	skip, minSkip int // the step after a miss and its least value, both shifted left by stepShift
}

func newSearch(t *table, how strategy) search {
	return search{
		table: t,
		// A multiplier that is shifted left ignores the bytes past the key.
		low:      uint64(0x9e3779b185ebca87) << (8 * max(8-how.keyBytes, 0)),
		high:     uint64(0xc2b2ae3d27d4eb4f) << (8 * (maxKey - how.keyBytes)),
		position: 1,
		skip:     how.step << stepShift,
		minSkip:  how.step << stepShift,
	}
}

// writeMatches writes all sequences but the last, and reports whether they fit. The assembly takes the same steps, but
// stops short of the ends of src and dst.
func writeMatches(w *blockWriter, s *search) bool {
	src := w.src
	for {
		offset := s.findMatch(src)
		if offset == 0 {
			return true
		}
		end := matchEnd(src[:len(src)-lastLiterals], s.position, offset)
		s.shortenStep(end - s.position)
		start := matchStart(src, s.position, offset, w.read)
		if !w.writeSequence(start, end, offset) {
			return false
		}
		s.position = end
	}
}

// findMatch goes on to the next position with a match and gives its offset, or 0 at the end of src.
func (s *search) findMatch(src []byte) int {
	at, skip := s.position, s.skip
	for at <= len(src)-maxKey {
		key := (*[maxKey]byte)(src[at : at+maxKey])
		offset := s.lookUp(key, at)
		if load32(key[:], 0) == load32(src, at-offset) {
			s.position, s.skip = at, skip
			return offset
		}
		at += skip >> stepShift
		skip++
	}
	return 0
}

// lookUp gives the offset of the last position with the same hash, and puts the new one in its place.
func (s *search) lookUp(key *[maxKey]byte, at int) int {
	hash := binary.LittleEndian.Uint64(key[:])*s.low + binary.LittleEndian.Uint64(key[8:])*s.high
	entry := &s.table[hash>>(64-tableBits)]
	offset := uint16(at) - *entry
	*entry = uint16(at)
	return max(int(offset), 1)
}

// shortenStep takes one byte off the step for each byte of a match. Starting anew would let chance matches in noise
// keep the step short.
func (s *search) shortenStep(length int) {
	s.skip = max(s.skip-min(length, s.skip)<<stepShift, s.minSkip)
}

// matchEnd gives the first position from at on whose byte differs from the one offset bytes earlier, or else len(src).
func matchEnd(src []byte, at, offset int) int {
	const stride = 128
	for from := at; at+8 <= len(src); {
		if difference := load64(src, at) ^ load64(src, at-offset); difference != 0 {
			return at + bits.TrailingZeros64(difference)/8
		}
		at += 8
		// A long match is likely to go on, and bytes.Equal uses vectors on every processor.
		if at == from+stride {
			for at+stride <= len(src) && bytes.Equal(src[at:at+stride], src[at-offset:at-offset+stride]) {
				at += stride
			}
		}
	}
	for at < len(src) && src[at] == src[at-offset] {
		at++
	}
	return at
}

// matchStart extends a match backwards, at most to floor, over bytes that the search has skipped.
func matchStart(src []byte, at, offset, floor int) int {
	for at > floor && at-offset >= 8 {
		difference := load64(src, at-8) ^ load64(src, at-8-offset)
		same := min(bits.LeadingZeros64(difference)/8, at-floor)
		at -= same
		if same < 8 {
			break
		}
	}
	return at
}

func load32(src []byte, at int) uint32 { return binary.LittleEndian.Uint32(src[at : at+4]) }
func load64(src []byte, at int) uint64 { return binary.LittleEndian.Uint64(src[at : at+8]) }
