// Package crc computes and combines CRC-32 (IEEE) checksums.
package crc

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

//go:generate go run -C ../_generate ./crc -out ../crc/fold_amd64.s -stubs ../crc/fold_amd64.go -pkg crc

// leastFolded is the shortest input for which the assembly is faster. Its 256-byte result has to be finished one byte
// at a time, which is a fixed cost.
const leastFolded = 32 << 10

// Sum returns the same as crc32.ChecksumIEEE. The library computes one chain of carry-less products, each of which waits
// for the last. With AVX-512, Sum runs four chains at once.
func Sum(data []byte) uint32 {
	if len(data) < leastFolded || !canFold() {
		return crc32.ChecksumIEEE(data)
	}
	// Folding reduces all the whole blocks to a single block that has the same CRC.
	folded := [256]byte(data)
	binary.LittleEndian.PutUint32(folded[:], binary.LittleEndian.Uint32(data)^math.MaxUint32)
	whole := len(data) / len(folded) * len(folded)
	foldBlocks(&folded, data[len(folded):whole])
	var remainder uint32
	for _, b := range &folded { // crc32.Update would move it to the heap
		remainder = crc32.IEEETable[byte(remainder)^b] ^ remainder>>8
	}
	return crc32.Update(^remainder, crc32.IEEETable, data[whole:])
}
