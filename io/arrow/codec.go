package arrow

import (
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// codec is the compression of a batch's buffers.
type codec int8

// The codecs after uncompressed are in the order of Arrow's CompressionType.
const (
	uncompressed codec = iota
	lz4Codec
	zstdCodec
)

func parseCodec(name string) (codec, error) {
	switch name {
	case "", "none":
		return uncompressed, nil
	case "lz4":
		return lz4Codec, nil
	case "zstd":
		return zstdCodec, nil
	}
	return 0, fmt.Errorf("arrow has no compression %q; use lz4, zstd or none", name)
}

// maxRatio is the most bytes that one compressed byte can inflate to.
func (c codec) maxRatio() int64 {
	if c == lz4Codec {
		return 256
	}
	return 1 << 15
}

// compressor is what the lz4 and zstd writers share.
type compressor interface {
	io.WriteCloser
	Reset(w io.Writer)
}

func (c codec) newCompressor() (compressor, error) {
	if c == lz4Codec {
		w := lz4.NewWriter(nil)
		return w, w.Apply(lz4.BlockSizeOption(lz4.Block256Kb), lz4.ChecksumOption(false))
	}
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(512<<10), zstd.WithLowerEncoderMem(true), zstd.WithAllLitEntropyCompression(true))
}

type copyBuffer [256 << 10]byte

var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

// copyAll is io.Copy with a reused buffer. It hides ReadFrom and WriteTo, with which a compressor's blocks,
// and so the output's bytes, would depend on the kind of reader.
func copyAll(to io.Writer, from io.Reader) error {
	block := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(block)
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, block[:])
	return err
}
