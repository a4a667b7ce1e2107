package blosc

import (
	"bytes"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	reference "github.com/pierrec/lz4/v4"

	"github.com/tproc/tproc/kernels/lz4"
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
	return o.newLZ4(), nil
}

// compressorMemory covers the library's tables and history, and a stream of a block that is not split.
func (o Options) compressorMemory() int64 {
	stream := int64(o.blockSize())
	switch {
	case o.Compressor == LZ4:
		return 96 << 10
	case o.Compressor == Zlib:
		return 1280<<10 + 2*stream
	case o.zstdLevel() == zstd.SpeedBetterCompression:
		return 6<<20 + 2*stream
	}
	return 3<<20 + 2*stream
}

// newLZ4 compresses long streams in the same fast way at every level up to c-blosc's usual one.
func (o Options) newLZ4() compressFunc {
	const usualLevel = 5
	compressReference := o.newReferenceLZ4()
	if o.Level > usualLevel {
		return compressReference
	}
	encoder := &lz4.Compressor{AllowRuns: o.Shuffle == ByteShuffle && o.TypeSize > 1}
	return func(dst, src []byte) int {
		if len(src) < lz4.ShortInput {
			return compressReference(dst, src)
		}
		return encoder.Compress(dst, src)
	}
}

// newReferenceLZ4 gives the streams that c-blosc gives at the same level.
func (o Options) newReferenceLZ4() compressFunc {
	encoder := reference.CompressorCCompat{Acceleration: maxLevel + 1 - o.Level}
	return func(dst, src []byte) int {
		n, _ := encoder.CompressBlock(src, dst) // its only failure is a length of 0
		return n
	}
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
	const window = 2 * planeBytes
	var stream []byte
	// A plane of noise has no matches, but often has few enough values for entropy coding.
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(o.zstdLevel()), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(window), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false),
		zstd.WithAllLitEntropyCompression(true))
	return func(dst, src []byte) int {
		stream = encoder.EncodeAll(src, stream[:0])
		return copyIfFits(dst, stream)
	}, err
}

// zstdLevel leaves out the library's best level, whose tables take tens of MiB for each worker.
func (o Options) zstdLevel() zstd.EncoderLevel {
	switch {
	case o.Level <= 2:
		return zstd.SpeedFastest
	case o.Level <= 5:
		return zstd.SpeedDefault
	}
	return zstd.SpeedBetterCompression
}

func copyIfFits(dst, src []byte) int {
	if len(src) > len(dst) {
		return 0
	}
	return copy(dst, src)
}
