package blosc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

const (
	headerBytes = 16
	numberBytes = 4 // of a block's offset, and of a stream's length

	formatVersion     = 2
	lastBlosc2Version = 5
	streamVersion     = 1 // of every compressor

	// Only blocks within these limits are split, whatever the flags say.
	mostStreams      = 16
	leastStreamBytes = 128
)

// The flags. The three bits above them are the compressor.
const (
	flagByteShuffle = 1 << iota
	flagStored
	flagBitShuffle
	flagDelta // of Blosc2
	flagUnsplit
	compressorShift = iota
)

// header is the start of a chunk.
type header struct {
	compressor Compressor
	shuffle    Shuffle
	stored     bool // whether the data follows as it is, without blocks
	unsplit    bool // whether each block is one stream
	typeSize   int
	length     int // of the data
	blockSize  int
	size       int // of the whole chunk, as it is stored
}

func (h *header) blocks() int {
	return int((int64(h.length) + int64(h.blockSize) - 1) / int64(h.blockSize))
}

// firstBlock is the offset at which the blocks' offsets end.
func (h *header) firstBlock() int64 { return headerBytes + numberBytes*int64(h.blocks()) }

// streams gives the number of streams in a block of n bytes. A short last block is never split.
func (h *header) streams(n int) int {
	if h.unsplit || n < h.blockSize || h.typeSize > mostStreams || n/h.typeSize < leastStreamBytes {
		return 1
	}
	return h.typeSize
}

// shuffleOf gives the shuffle of a block of n bytes. Bits are only shuffled if they fill whole bytes.
func (h *header) shuffleOf(n int) Shuffle {
	if h.shuffle == ByteShuffle && h.typeSize == 1 || h.shuffle == BitShuffle && n/h.typeSize%8 != 0 {
		return NoShuffle
	}
	return h.shuffle
}

// put writes the header to the start of dst.
func (h *header) put(dst []byte) {
	flags := byte(h.compressor) << compressorShift
	switch h.shuffle {
	case ByteShuffle:
		flags |= flagByteShuffle
	case BitShuffle:
		flags |= flagBitShuffle
	}
	if h.stored {
		flags |= flagStored
	}
	if h.unsplit {
		flags |= flagUnsplit
	}
	dst[0], dst[1], dst[2], dst[3] = formatVersion, streamVersion, flags, byte(h.typeSize)
	putNumber(dst[4:], h.length)
	putNumber(dst[8:], h.blockSize)
	putNumber(dst[12:], h.size)
}

func putNumber(dst []byte, n int) { binary.LittleEndian.PutUint32(dst, uint32(n)) }

func number(src []byte) int { return int(int32(binary.LittleEndian.Uint32(src))) }

// parseHeader reads and checks the header of a chunk of which so many bytes are available.
func parseHeader(src []byte, available int64) (header, error) {
	version, flags := src[0], src[2]
	h := header{
		compressor: Compressor(flags >> compressorShift),
		stored:     flags&flagStored != 0,
		unsplit:    flags&flagUnsplit != 0,
		typeSize:   int(src[3]),
		length:     number(src[4:]),
		blockSize:  number(src[8:]),
		size:       number(src[12:]),
	}
	switch flags & (flagByteShuffle | flagBitShuffle | flagDelta) {
	case 0:
	case flagByteShuffle:
		h.shuffle = ByteShuffle
	case flagBitShuffle:
		h.shuffle = BitShuffle
	default:
		if version == formatVersion {
			return h, errBlosc2
		}
	}
	switch {
	case version > formatVersion && version <= lastBlosc2Version:
		return h, errBlosc2
	case version != formatVersion:
		return h, fmt.Errorf("not a Blosc chunk: its version is %d, and should be %d", version, formatVersion)
	case int64(h.size) > available:
		return h, fmt.Errorf("the Blosc chunk is cut short: it has %d of its %d bytes", available, h.size)
	case h.size < headerBytes || h.length < 0 || h.length > math.MaxInt32-headerBytes:
		return h, damaged("its header gives %d bytes for %d of data", h.size, h.length)
	case h.stored && h.size != headerBytes+h.length:
		return h, damaged("it stores %d bytes of data, but its header gives %d", h.size-headerBytes, h.length)
	case h.stored || h.length == 0:
		return h, nil
	}
	return h, h.checkBlocks(src[1])
}

// checkBlocks checks the fields that only matter to a chunk with blocks.
func (h *header) checkBlocks(version byte) error {
	switch {
	case h.compressor == snappy || h.compressor > Zstd:
		return fmt.Errorf("the Blosc chunk uses %v; only blosclz, lz4, lz4hc, zlib and zstd can be read", h.compressor)
	case version != streamVersion:
		return fmt.Errorf("the Blosc chunk uses version %d of %v; only version %d can be read", version, h.compressor, streamVersion)
	case h.typeSize == 0:
		return damaged("its elements have no size")
	case h.blockSize <= 0 || h.blockSize > h.length || h.blockSize%h.streams(h.blockSize) != 0:
		return damaged("its header gives blocks of %d bytes for %d of data, in elements of %d", h.blockSize, h.length, h.typeSize)
	case h.blockSize > MaxBlock:
		return fmt.Errorf("the Blosc chunk has blocks of %d bytes, past the limit of %d MiB; write it with a smaller blocksize",
			h.blockSize, MaxBlock>>20)
	case h.firstBlock() > int64(h.size):
		return damaged("its %d bytes cannot hold %d blocks", h.size, h.blocks())
	}
	return nil
}

var errBlosc2 = errors.New("the chunk is in the format of Blosc2; only Blosc 1 can be read")

func damaged(format string, values ...any) error {
	return fmt.Errorf("the Blosc chunk is damaged: "+format, values...)
}
