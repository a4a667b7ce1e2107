package blosc

import (
	"slices"

	"github.com/tproc/tproc/kernels/shuffle"
)

// slack is the most by which the lengths of its streams make a block grow.
const slack = numberBytes * mostStreams

// Encoder encodes chunks, for one goroutine at a time. It gives the same bytes on every processor, and allocates
// nothing once its buffers have grown.
type Encoder struct {
	options  Options
	compress compressFunc
	shuffled []byte // a block
	encoded  []byte // a block that cannot go straight to its place
	closed   []*Writer
}

// NewEncoder checks the options. BloscLZ can only be read.
func NewEncoder(o Options) (*Encoder, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	compress, err := o.newCompressor()
	if err != nil {
		return nil, err
	}
	return &Encoder{options: o, compress: compress}, nil
}

// Append appends the encoding of a chunk of at most MaxChunk bytes to dst.
// It allocates if dst has less spare capacity than Bound gives.
func (e *Encoder) Append(dst, chunk []byte) []byte {
	if len(chunk) > MaxChunk {
		panic("blosc: the chunk is longer than MaxChunk")
	}
	h := e.options.header(len(chunk))
	bound := int(e.options.Bound(int64(len(chunk))))
	dst = slices.Grow(dst, bound)
	out := dst[len(dst):][:bound]
	if !h.stored {
		h.size = int(h.firstBlock())
		for i := range h.blocks() {
			block := chunk[i*h.blockSize:]
			putNumber(out[headerBytes+numberBytes*i:], h.size)
			h.size += e.encodeBlock(&h, out[h.size:], block[:min(len(block), h.blockSize)])
		}
	} else {
		h.size = headerBytes + copy(out[headerBytes:], chunk)
	}
	h.put(out)
	return dst[:len(dst)+h.size]
}

// encodeBlock gives the length of what it wrote to dst, which has room for the block even if no stream shrinks.
func (e *Encoder) encodeBlock(h *header, dst, block []byte) int {
	if kind := h.shuffleOf(len(block)); kind != NoShuffle {
		e.shuffled = resize(e.shuffled, len(block))
		if kind == ByteShuffle {
			shuffle.SplitBytes(e.shuffled, block, h.typeSize)
		} else {
			shuffle.SplitBits(e.shuffled, block, h.typeSize)
		}
		block = e.shuffled
	}
	plain := len(block) / h.streams(len(block))
	end := 0
	for ; len(block) > 0; block = block[plain:] {
		stream := dst[end+numberBytes:][:plain]
		// A stream as long as its data would be taken as stored.
		size := e.compress(stream[:plain-1], block[:plain])
		if size == 0 {
			size = copy(stream, block)
		}
		putNumber(dst[end:], size)
		end += numberBytes + size
	}
	return end
}
