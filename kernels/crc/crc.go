// Package crc computes and combines CRC-32 (IEEE) checksums.
package crc

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

//go:generate go run -C ../_generate ./crc -out ../crc/fold_amd64.s -stubs ../crc/fold_amd64.go -pkg crc

// leastFolded is the length from which folding pays for finishing its result a byte at a time.
const leastFolded = 32 << 10

// Sum is crc32.ChecksumIEEE. That waits on one chain of products; with AVX-512 this keeps four going.
func Sum(data []byte) uint32 {
	if len(data) < leastFolded || !canFold() {
		return crc32.ChecksumIEEE(data)
	}
	// The folded block has the remainder of all the blocks.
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
