package blosc

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// decompressorMemory covers the tables and buffers of zstd and zlib together.
const decompressorMemory = 752 << 10

// spareBytes is the capacity past its output with which zstd decodes faster, because it can copy whole vectors.
const spareBytes = 64

// decompressor decodes single streams. It makes each library's decoder when it is first needed.
type decompressor struct {
	zstd       *zstd.Decoder
	zlib       io.Reader
	zlibSource bytes.Reader
	extra      [1]byte // for finding that a zlib stream ends
}

// decompress reports whether src is a valid stream that fills dst exactly. It may overwrite spareBytes of
// dst's spare capacity.
func (d *decompressor) decompress(c Compressor, dst, src []byte) bool {
	switch c {
	case BloscLZ:
		return decompressBloscLZ(dst, src)
	case LZ4:
		n, err := lz4.UncompressBlock(src, dst)
		return err == nil && n == len(dst)
	case Zlib:
		return d.decompressZlib(dst, src)
	}
	return d.decompressZstd(dst, src)
}

func (d *decompressor) decompressZstd(dst, src []byte) bool {
	if d.zstd == nil {
		// These options are valid, and start no goroutine that would have to be closed.
		d.zstd, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
	}
	// The capacity also limits what a damaged stream can inflate to.
	room := min(cap(dst), len(dst)+spareBytes)
	data, err := d.zstd.DecodeAll(src, dst[:0:room])
	if err != nil || len(data) != len(dst) {
		return false
	}
	if &data[0] != &dst[0] { // DecodeAll appends, and does not promise to do so in place
		copy(dst, data)
	}
	return true
}

func (d *decompressor) decompressZlib(dst, src []byte) bool {
	d.zlibSource.Reset(src)
	if d.resetZlib() != nil {
		return false
	}
	if _, err := io.ReadFull(d.zlib, dst); err != nil {
		return false
	}
	// Reaching the end checks the checksum.
	n, err := d.zlib.Read(d.extra[:])
	return n == 0 && err == io.EOF
}

func (d *decompressor) resetZlib() (err error) {
	if d.zlib != nil {
		return d.zlib.(zlib.Resetter).Reset(&d.zlibSource, nil)
	}
	d.zlib, err = zlib.NewReader(&d.zlibSource)
	return err
}
