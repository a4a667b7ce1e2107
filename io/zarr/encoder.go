package zarr

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/tproc/tproc/io/blosc"
)

// zstdWindow is smaller than zstd's own, so that many threads have room for an encoder.
const zstdWindow = 512 << 10

// encoderKind is equal for two arrays that can share an encoder.
type encoderKind struct {
	compression
	blosc blosc.Options
}

func (a *array) encoderKind() encoderKind {
	if a.compressor == bloscCompressor {
		return encoderKind{a.compression, a.bloscOptions(a.typ)}
	}
	return encoderKind{compression: a.compression}
}

// zstdLevel stops short of the library's best, whose tables would take half the default budget.
func (k encoderKind) zstdLevel() zstd.EncoderLevel {
	if k.level == 0 {
		return zstd.SpeedDefault
	}
	return min(zstd.EncoderLevelFromZstd(k.level), zstd.SpeedBetterCompression)
}

// memory is about what the compressor holds.
func (k encoderKind) memory() int64 {
	switch {
	case k.compressor == noCompressor:
		return 0
	case k.compressor == bloscCompressor:
		return k.blosc.EncoderMemory()
	case k.compressor != zstdCompressor:
		return 1 << 20
	case k.zstdLevel() == zstd.SpeedBetterCompression:
		return 2*zstdWindow + 5<<20
	}
	return 2*zstdWindow + 2<<20
}

// encoder compresses chunks for one goroutine, and has that goroutine's buffers.
type encoder struct {
	encoderKind
	zstdEncoder  *zstd.Encoder
	bloscEncoder *blosc.Encoder
	deflater     interface {
		io.WriteCloser
		Reset(io.Writer)
	}
	padded, encoded []byte
	idleFiles       []*openFile // for their buffers
}

func (e *encoder) takeFile() *openFile {
	if len(e.idleFiles) == 0 {
		return &openFile{}
	}
	f := e.idleFiles[len(e.idleFiles)-1]
	e.idleFiles = e.idleFiles[:len(e.idleFiles)-1]
	return f
}

func (k encoderKind) newEncoder() (e *encoder, err error) {
	e = &encoder{encoderKind: k}
	switch k.compressor {
	case zstdCompressor:
		e.zstdEncoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(k.zstdLevel()), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(zstdWindow), zstd.WithEncoderCRC(k.frameChecksum), zstd.WithAllLitEntropyCompression(true))
	case bloscCompressor:
		e.bloscEncoder, err = blosc.NewEncoder(k.blosc)
	case gzipCompressor:
		e.deflater, err = gzip.NewWriterLevel(nil, k.level)
	case zlibCompressor:
		e.deflater, err = zlib.NewWriterLevel(nil, k.level)
	case noCompressor:
	}
	return e, err
}

// encode gives bytes that are valid until the next call.
func (e *encoder) encode(chunk []byte) []byte {
	if e.compressor == noCompressor {
		return chunk
	}
	e.encoded = withRoom(e.encoded, len(chunk)+len(chunk)/128+1<<10)[:0]
	switch e.compressor {
	case zstdCompressor:
		e.encoded = e.zstdEncoder.EncodeAll(chunk, e.encoded)
	case bloscCompressor:
		e.encoded = e.bloscEncoder.Append(e.encoded, chunk)
	default:
		out := bytes.NewBuffer(e.encoded)
		e.deflater.Reset(out)
		_, _ = e.deflater.Write(chunk) // both write to memory
		_ = e.deflater.Close()
		e.encoded = out.Bytes()
	}
	return e.encoded
}

// stream starts a chunk that comes in parts, at the end of a file.
func (e *encoder) stream(to *file, length int64) (io.WriteCloser, error) {
	switch e.compressor {
	case noCompressor:
		return unclosed{to}, nil
	case zstdCompressor:
		e.zstdEncoder.ResetContentSize(to, length) // some readers need the length
		return e.zstdEncoder, nil
	case bloscCompressor:
		end, err := to.end()
		return bloscStream{e.bloscEncoder.NewWriter(end, length), to}, err
	}
	e.deflater.Reset(to)
	return e.deflater, nil
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

type bloscStream struct {
	*blosc.Writer
	to *file
}

func (s bloscStream) Close() error {
	stored, err := s.Writer.Close()
	s.to.written += stored
	return err
}

// withRoom gives n bytes, which are those of the buffer if it has as many.
func withRoom(buffer []byte, n int) []byte {
	if cap(buffer) < n {
		return make([]byte, n)
	}
	return buffer[:n]
}
