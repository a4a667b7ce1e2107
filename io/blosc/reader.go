package blosc

import (
	"errors"
	"fmt"
	"io"

	"github.com/tproc/tproc/kernels/shuffle"
)

const (
	// usualBlock is the largest that c-blosc chooses by itself.
	usualBlock = 1 << 20
	// usualBuffer is the most that a buffer takes for such a block.
	usualBuffer = usualBlock + usualBlock/4
	// offsetsAtOnce is how many blocks' offsets a Reader holds. A chunk of tiny blocks can have millions.
	offsetsAtOnce = 4096

	// ReaderMemory is the most that a Reader holds, for the block sizes that c-blosc chooses by itself. Larger
	// blocks take a little over three times their size, until the next Reset.
	ReaderMemory = usualBuffer + 2*usualBlock + spareBytes + numberBytes*offsetsAtOnce + decompressorMemory
)

// Reader decodes a chunk as a stream, block by block. It can be reused, and then allocates nothing.
// The zero value is ready for Reset.
type Reader struct {
	header     header
	input      window
	position   int   // up to which the data has been decoded
	skip, left int   // how many bytes Read is yet to pass over, and to give
	err        error // of the chunk, once one is found

	firstOffset int    // the block at which offsets starts, or -1
	offsets     []byte // of a run of blocks that starts at a multiple of offsetsAtOnce, and of the block after it
	shuffled    []byte // a block before its shuffle is undone
	block       []byte // a block that the caller had no room for
	unread      []byte // the end of block

	decompressor decompressor
}

// Reset starts on the chunk in the first size bytes of source, and checks its header. If source has a method
// Bytes() []byte, the chunk is decoded from that memory. Like c-blosc, a Reader ignores bytes after the chunk's end.
func (r *Reader) Reset(source io.ReaderAt, size int64) error {
	for _, buffer := range []*[]byte{&r.input.buffer, &r.shuffled, &r.block} {
		if cap(*buffer) > usualBuffer {
			*buffer = nil
		}
	}
	r.input.reset(source, size)
	r.position, r.unread = 0, nil
	r.header, r.err = r.readHeader()
	if r.err != nil {
		r.header = header{}
	}
	r.skip, r.left, r.firstOffset = 0, r.header.length, -1
	return r.err
}

// Narrow, before the first Read, leaves only a range of the data to be read. Only the blocks that hold it are decoded.
func (r *Reader) Narrow(offset, length int64) {
	offset = min(offset, r.Len())
	r.left = int(min(length, r.Len()-offset))
	r.position = int(offset)
	if !r.header.stored && r.left > 0 {
		r.skip = r.position % r.header.blockSize
		r.position -= r.skip
	}
}

// BlockSize gives the bytes of data that can be decoded on their own, in the chunk in the first size bytes of source.
func BlockSize(source io.ReaderAt, size int64) (int64, error) {
	var r Reader
	if err := r.Reset(source, size); err != nil || r.header.stored {
		return 1, err
	}
	return int64(max(r.header.blockSize, 1)), nil
}

func (r *Reader) readHeader() (header, error) {
	if r.input.size < headerBytes {
		return header{}, fmt.Errorf("%w: it has %d bytes, and a header takes %d", errCutShort, r.input.size, headerBytes)
	}
	start, err := r.input.bytes(0, headerBytes)
	if err != nil {
		return header{}, err
	}
	return parseHeader(start, r.input.size)
}

// Len gives the length of the chunk's data.
func (r *Reader) Len() int64 { return int64(r.header.length) }

// Read fills p, unless the data ends first. Whole blocks are decoded straight into it.
func (r *Reader) Read(p []byte) (n int, err error) {
	if r.err == nil && r.left == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	p = p[:min(len(p), r.left)]
	for r.err == nil && n < len(p) {
		rest := p[n:len(p):len(p)] // decoding may overwrite spare capacity
		blockSize := min(r.header.blockSize, r.header.length-r.position)
		var count int
		switch {
		case len(r.unread) > 0:
			count = copy(rest, r.unread)
			r.unread = r.unread[count:]
		case r.header.stored:
			count = len(rest)
			r.err = r.readStored(rest[:count])
		case len(rest) >= blockSize && r.skip == 0:
			count = blockSize
			r.err = r.readBlock(rest[:count])
		default:
			r.block = resize(r.block, blockSize)
			r.err = r.readBlock(r.block)
			r.unread = r.block[r.skip:]
			r.skip = 0
		}
		if r.err == nil {
			n += count
			r.left -= count
		}
	}
	return n, r.err
}

// readStored reads the next bytes of a chunk without blocks.
func (r *Reader) readStored(dst []byte) error {
	offset := int64(headerBytes + r.position)
	r.position += len(dst)
	r.input.ahead = min(readAhead, r.left)
	if len(dst) >= readAhead {
		return r.input.read(dst, offset)
	}
	data, err := r.input.bytes(offset, len(dst))
	copy(dst, data)
	return err
}

// readBlock decodes the next block, which is as long as dst.
func (r *Reader) readBlock(dst []byte) error {
	h := &r.header
	index := r.position / h.blockSize
	r.position += len(dst)
	src, err := r.storedBlock(index, len(dst)+numberBytes*h.streams(len(dst)))
	if err != nil {
		return err
	}
	kind, shuffled := h.shuffleOf(len(dst)), dst
	if kind != NoShuffle {
		r.shuffled = resize(r.shuffled, len(dst)+spareBytes)
		shuffled = r.shuffled[:len(dst)]
	}
	if err := r.decodeStreams(shuffled, src); err != nil {
		return damaged("block %d: %w", index, err)
	}
	switch kind {
	case ByteShuffle:
		shuffle.JoinBytes(dst, shuffled, h.typeSize)
	case BitShuffle:
		shuffle.JoinBits(dst, shuffled, h.typeSize)
	}
	return nil
}

// storedBlock gives bytes that start with a block, and contain all of it if it takes no more than longest.
func (r *Reader) storedBlock(index, longest int) ([]byte, error) {
	h := &r.header
	if first := index - index%offsetsAtOnce; first != r.firstOffset {
		r.firstOffset = first
		r.offsets = resize(r.offsets, numberBytes*min(offsetsAtOnce+1, h.blocks()-first))
		if err := r.input.read(r.offsets, headerBytes+numberBytes*int64(first)); err != nil {
			return nil, err
		}
	}
	offsets := r.offsets[index%offsetsAtOnce*numberBytes:]
	start, end := number(offsets), h.size
	if int64(start) < h.firstBlock() || start >= end {
		return nil, damaged("block %d starts at byte %d, outside the range from %d to %d", index, start, h.firstBlock(), end)
	}
	// Threads store blocks in the order in which they finish, so the next one may lie anywhere.
	if next := offsets[numberBytes:]; len(next) > 0 && number(next) > start {
		end = min(end, number(next))
	}
	r.input.ahead = min(readAhead, r.left-h.blockSize)
	return r.input.bytes(int64(start), min(end-start, longest))
}

var errStreamCut = errors.New("a stream runs past the end of the block")

// decodeStreams fills dst from the streams of one block.
func (r *Reader) decodeStreams(dst, src []byte) error {
	plain := len(dst) / r.header.streams(len(dst))
	for ; len(dst) > 0; dst = dst[plain:] {
		if len(src) < numberBytes {
			return errStreamCut
		}
		size := number(src)
		src = src[numberBytes:]
		switch {
		case size <= 0 || size > plain:
			return fmt.Errorf("a stream of %d bytes gives its stored length as %d", plain, size)
		case size > len(src):
			return errStreamCut
		case size == plain:
			copy(dst, src[:size])
		default:
			if !r.decompressor.decompress(r.header.compressor, dst[:plain], src[:size]) {
				return fmt.Errorf("a stream is not %d bytes compressed with %v", plain, r.header.compressor)
			}
		}
		src = src[size:]
	}
	return nil
}
