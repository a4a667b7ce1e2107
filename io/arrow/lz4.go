package arrow

import (
	"io"

	"github.com/pierrec/lz4/v4"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/internal/store"
)

// This file reads the lz4 frames that pyarrow writes, which are the default in Feather files. lz4.Reader can read them too,
// but it allocates a new history for each block. Converting such a file to npy then takes 1.7 to 3 times as long,
// and about three times the memory.

// linkedHeader starts those frames. They have no checksums, and their blocks of 64 KiB are linked: each may refer to the one before.
const linkedHeader = "\x04\x22\x4d\x18\x40\x40\xc0"

const linkedBlockBytes = 64 << 10

// linkedBlocks is the store.Codec of such frames.
type linkedBlocks struct{}

func (linkedBlocks) Memory() int64 { return 7 * linkedBlockBytes }

func (linkedBlocks) NewDecoder() (store.Decoder, error) { return new(linkedReader), nil }

// linkedReader inflates each block right after the one before it in window, so that the history is rarely copied.
type linkedReader struct {
	source     io.Reader
	header     int64 // of the next block; -1 before the first
	start, end int   // window[start:end] has not been read yet
	window     [5 * linkedBlockBytes]byte
	block      [linkedBlockBytes + 4]byte
}

func (r *linkedReader) Reset(source io.Reader) error {
	r.source = source
	r.header = -1
	r.start, r.end = 0, 0
	return nil
}

func (r *linkedReader) Read(p []byte) (int, error) {
	for r.start == r.end {
		if err := r.nextBlock(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.window[r.start:r.end])
	r.start += n
	return n, nil
}

// fetch reads size bytes, and with them the header that follows.
func (r *linkedReader) fetch(size int64) ([]byte, error) {
	if _, err := io.ReadFull(r.source, r.block[:size+4]); err != nil {
		return nil, err
	}
	r.header = integers.Unsigned(r.block[size : size+4])
	return r.block[:size], nil
}

func (r *linkedReader) nextBlock() error {
	const storedFlag = 1 << 31 // the block is not compressed
	size, stored := r.header&^storedFlag, r.header&storedFlag != 0
	switch {
	case r.header < 0:
		_, err := r.fetch(int64(len(linkedHeader)))
		return err
	case r.header == 0:
		return io.EOF
	case size > linkedBlockBytes:
		return lz4.ErrInvalidSourceShortBuffer
	}
	block, err := r.fetch(size)
	if err != nil {
		return err
	}
	if r.end+linkedBlockBytes > len(r.window) {
		r.end = copy(r.window[:], r.window[r.end-linkedBlockBytes:r.end])
	}
	to := r.window[r.end : r.end+linkedBlockBytes]
	var n int
	if stored {
		n = copy(to, block)
	} else if n, err = lz4.UncompressBlockWithDict(block, to, r.window[:r.end]); err != nil {
		return err
	}
	r.start, r.end = r.end, r.end+n
	return nil
}
