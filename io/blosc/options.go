package blosc

import "fmt"

const (
	maxLevel = 9
	// planeBytes is the usual length of a stream, as in c-blosc at level 5. Shorter ones compress worse.
	planeBytes = 128 << 10
)

// Options say how chunks are encoded.
type Options struct {
	Compressor Compressor
	Level      int // from 0, which only stores, to 9
	Shuffle    Shuffle
	TypeSize   int // of one element, from 1 to 255
}

func (o Options) check() error {
	switch {
	case o.Compressor != LZ4 && o.Compressor != Zlib && o.Compressor != Zstd:
		return fmt.Errorf("cannot write Blosc chunks with %v; use lz4, zstd or zlib", o.Compressor)
	case o.Level < 0 || o.Level > maxLevel:
		return fmt.Errorf("the Blosc level is %d; it must be from 0 to 9", o.Level)
	case o.Shuffle > BitShuffle:
		return fmt.Errorf("the Blosc shuffle is %d; it must be 0, 1 or 2", o.Shuffle)
	case o.TypeSize < 1 || o.TypeSize > 255:
		return fmt.Errorf("the Blosc type size is %d; it must be from 1 to 255", o.TypeSize)
	}
	return nil
}

// blockSize is that of a long chunk, before it is cut to whole elements.
func (o Options) blockSize() int {
	return min(max(o.TypeSize, 2)*planeBytes, usualBlock)
}

// header gives that of a chunk with so much data, without its stored size.
func (o Options) header(length int) header {
	h := header{compressor: o.Compressor, shuffle: o.Shuffle, typeSize: max(o.TypeSize, 1), length: length}
	// Bits are only shuffled in blocks of a multiple of 8 elements.
	unit := h.typeSize
	if o.Shuffle == BitShuffle {
		unit *= 8
	}
	h.blockSize = min(o.blockSize(), length) / unit * unit
	h.stored = o.Level == 0 || h.blockSize < leastStreamBytes
	h.blockSize = max(h.blockSize, 1)
	h.unsplit = o.Shuffle == NoShuffle || h.streams(h.blockSize) < h.typeSize
	return h
}

// Bound gives the longest encoding of so much data.
func (o Options) Bound(length int64) int64 {
	h := o.header(int(min(length, MaxChunk)))
	if h.stored {
		return headerBytes + length
	}
	return h.firstBlock() + numberBytes*int64(h.blocks()*h.streams(h.blockSize)) + length
}

// WriterMemory gives the most that each further open Writer holds, for a chunk of a length.
func (o Options) WriterMemory(length int64) int64 {
	h := o.header(int(min(length, MaxChunk)))
	return int64(h.blockSize) + h.firstBlock()
}

// EncoderMemory gives the most that an Encoder holds, together with one Writer.
func (o Options) EncoderMemory() int64 {
	h := o.header(MaxChunk)
	const rounding = 4 * 8 << 10 // Go allocates each of the four buffers in whole pages
	return 3*int64(h.blockSize+slack) + h.firstBlock() + rounding + o.compressorMemory()
}
