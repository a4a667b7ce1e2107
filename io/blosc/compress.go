package blosc

import (
	"bytes"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// compressFunc compresses one stream into dst, and gives its length, or 0 if it does not fit.
type compressFunc func(dst, src []byte) int

func (o Options) newCompressor() (compressFunc, error) {
	switch o.Compressor {
	case Zlib:
		return o.newZlib()
	case Zstd:
		return o.newZstd()
	}
	var c lz4.Compressor
	return func(dst, src []byte) int {
		n, _ := c.CompressBlock(src, dst[:len(dst):len(dst)])
		return n
	}, nil
}

func (o Options) compressorMemory() int64 {
	return 8 << 20
}

func (o Options) newZlib() (compressFunc, error) {
	var stream bytes.Buffer
	encoder, err := zlib.NewWriterLevel(&stream, o.Level)
	return func(dst, src []byte) int {
		stream.Reset()
		encoder.Reset(&stream)
		// Writes to memory cannot fail.
		_, _ = encoder.Write(src)
		_ = encoder.Close()
		return copyIfFits(dst, stream.Bytes())
	}, err
}

func (o Options) newZstd() (compressFunc, error) {
	var stream []byte
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(o.zstdLevel()), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(o.blockSize()), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false),
		zstd.WithAllLitEntropyCompression(true))
	return func(dst, src []byte) int {
		stream = encoder.EncodeAll(src, stream[:0])
		return copyIfFits(dst, stream)
	}, err
}

func (o Options) zstdLevel() zstd.EncoderLevel {
	return zstd.SpeedDefault
}

func copyIfFits(dst, src []byte) int {
	if len(src) > len(dst) {
		return 0
	}
	return copy(dst, src)
}
