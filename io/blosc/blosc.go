// Package blosc reads and writes the chunks of Blosc 1, in which Zarr arrays are often stored.
//
// A chunk is a header, the offset of each block, and the blocks. A block is a piece of the data that is shuffled on
// its own. It is then compressed as one stream, or split into one stream for each byte of an element. Each stream
// follows its length, and one that did not shrink is stored as it is. A whole chunk can be stored too: its data then
// follows the header, unshuffled.
package blosc

import "fmt"

// Compressor is the format of a chunk's streams. What c-blosc calls lz4hc is LZ4.
type Compressor uint8

// The compressors, with the numbers that headers give them.
const (
	BloscLZ Compressor = 0
	LZ4     Compressor = 1
	snappy  Compressor = 2 // not supported, as in the usual builds of c-blosc
	Zlib    Compressor = 3
	Zstd    Compressor = 4
)

// String gives the name that Zarr's metadata uses.
func (c Compressor) String() string {
	if c > Zstd {
		return fmt.Sprintf("compressor %d", uint8(c))
	}
	return [...]string{"blosclz", "lz4", "snappy", "zlib", "zstd"}[c]
}

// Shuffle is how the elements of a block are regrouped before they are compressed.
type Shuffle uint8

// The shuffles, with the numbers that version 2 of Zarr gives them.
const (
	NoShuffle Shuffle = iota
	ByteShuffle
	BitShuffle
)

const (
	// MaxChunk is the most bytes that one chunk can be given. It leaves room for the offsets and lengths, which
	// are signed 32-bit numbers, if nothing shrinks.
	MaxChunk = 1<<31 - 1<<20
	// MaxBlock is the largest block that a Reader takes. c-blosc goes past 1 MiB only when it is told to.
	MaxBlock = 32 << 20
)

// resize gives a buffer of n bytes, and drops the old content if it has to allocate.
func resize(buffer []byte, n int) []byte {
	if cap(buffer) < n {
		return make([]byte, n)
	}
	return buffer[:n]
}
