package zarr

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inflate"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/blosc"
	"github.com/tproc/tproc/tensor"
)

const inputBufferBytes = 32 << 10

// decoderKind is the store.Codec of an array's chunks.
type decoderKind struct {
	compressor compressor
	window     inflate.ZstdWindow
}

func (a *array) decoderKind() decoderKind {
	const highestUsualLevel, largestWindow = 19, 128 << 20
	kind := decoderKind{compressor: a.compressor}
	if a.compressor == zstdCompressor {
		window := int64(inflate.UsualWindow)
		if a.level > highestUsualLevel {
			window = largestWindow
		}
		kind.window = inflate.ZstdWindowFor(min(window, a.chunkBytes()+checksumBytes))
	}
	return kind
}

func (k decoderKind) Memory() int64 {
	switch k.compressor {
	case zstdCompressor:
		return inputBufferBytes + k.window.Memory()
	case bloscCompressor:
		return inputBufferBytes + blosc.ReaderMemory
	}
	return 4 * inputBufferBytes
}

func (k decoderKind) NewDecoder() (_ store.Decoder, err error) {
	d := &decoder{input: bufio.NewReaderSize(nil, inputBufferBytes)}
	if k.compressor == zstdCompressor {
		d.zstd, err = k.window.NewDecoder()
	}
	return d, err
}

// decoder reads one section after another. It gives exactly a section's bytes or an error, and then closes the chunk's file.
type decoder struct {
	chunks  *chunks
	element tensor.Shape // the section's first

	part     store.OpenPart
	decoded  io.Reader // nil for a missing chunk
	position int64
	crc      uint32 // of the decoded bytes so far, if they have a checksum

	plain io.SectionReader
	input *bufio.Reader
	zstd  store.Decoder
	gzip  gzip.Reader
	zlib  io.Reader
	blosc blosc.Reader
}

// Reset is not used, since chunks.Open knows more than the source.
func (*decoder) Reset(io.Reader) error { return errors.ErrUnsupported }

// start begins on a chunk, whose part is nil if it is missing.
func (d *decoder) start(part store.OpenPart) (err error) {
	d.part, d.decoded = part, nil
	d.position, d.crc = 0, 0
	if part == nil {
		return nil
	}
	size := part.Size()
	if d.chunks.checksum {
		size -= checksumBytes
		if err := d.verify(size); err != nil {
			return err
		}
	}
	if d.chunks.compressor == noCompressor {
		return d.startPlain(size)
	}
	d.input.Reset(io.NewSectionReader(part, 0, size))
	switch d.chunks.compressor {
	case zstdCompressor:
		d.decoded = d.zstd
		return d.zstd.Reset(d.input)
	case gzipCompressor:
		d.decoded = &d.gzip
		return d.gzip.Reset(d.input)
	case zlibCompressor:
		return d.startZlib()
	default:
		d.decoded = &d.blosc
		return d.startBlosc(size)
	}
}

func (d *decoder) startPlain(size int64) error {
	d.plain = *io.NewSectionReader(d.part, d.chunks.offsetOf(d.element), d.chunks.grid.ChunkBytes())
	d.decoded = &d.plain
	return d.checkLength(size)
}

// checkLength is for a chunk that says how long it is, since a section need not reach its end.
func (d *decoder) checkLength(length int64) error {
	switch {
	case length < d.chunks.chunkBytes():
		return io.ErrUnexpectedEOF
	case length > d.chunks.chunkBytes():
		return d.tooLong()
	}
	return nil
}

// startBlosc compares the lengths first, so that a damaged header cannot make the reader take much memory.
func (d *decoder) startBlosc(size int64) error {
	if err := d.blosc.Reset(d.part, size); err != nil {
		return err
	}
	if d.chunks.innerChecksum {
		return d.checkLength(d.blosc.Len() - checksumBytes)
	}
	d.blosc.Narrow(d.chunks.offsetOf(d.element), d.chunks.grid.ChunkBytes())
	return d.checkLength(d.blosc.Len())
}

func (d *decoder) tooLong() error {
	return fmt.Errorf("it holds more than the %d bytes of a chunk", d.chunks.chunkBytes())
}

func (d *decoder) startZlib() (err error) {
	if reusable, ok := d.zlib.(zlib.Resetter); ok {
		err = reusable.Reset(d.input, nil)
	} else {
		d.zlib, err = zlib.NewReader(d.input)
	}
	d.decoded = d.zlib
	return err
}

// verify compares the first bytes of the part with the checksum that follows them.
func (d *decoder) verify(size int64) error {
	if size < 0 {
		return io.ErrUnexpectedEOF
	}
	d.input.Reset(io.NewSectionReader(d.part, 0, size))
	sum := crc32.New(castagnoli())
	if _, err := d.input.WriteTo(sum); err != nil {
		return err
	}
	return compareChecksum(io.NewSectionReader(d.part, size, checksumBytes), sum.Sum32())
}

func compareChecksum(stored io.Reader, sum uint32) error {
	var bytes [checksumBytes]byte
	if _, err := io.ReadFull(stored, bytes[:]); err != nil {
		return err
	}
	if binary.LittleEndian.Uint32(bytes[:]) != sum {
		return errChecksum
	}
	return nil
}

func (d *decoder) Read(p []byte) (int, error) {
	left := d.chunks.grid.ChunkBytes() - d.position
	if left == 0 {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), left)]
	if d.decoded == nil {
		repeat(p, d.chunks.storedFill, d.position)
	} else if _, err := io.ReadFull(d.decoded, p); err != nil {
		return 0, d.fail(err)
	}
	if d.chunks.innerChecksum {
		d.crc = crc32.Update(d.crc, castagnoli(), p)
	}
	d.position += int64(len(p))
	if int64(len(p)) == left && d.decoded != nil {
		if err := d.checkEnd(); err != nil {
			return 0, d.fail(err)
		}
		d.close()
	}
	return len(p), nil
}

// checkEnd reads past the chunk's bytes, which also makes the decompressor compare any checksum of its own.
func (d *decoder) checkEnd() error {
	if d.chunks.innerChecksum {
		if err := compareChecksum(d.decoded, d.crc); err != nil {
			return err
		}
	}
	var extra [1]byte
	switch n, err := io.ReadFull(d.decoded, extra[:]); {
	case n > 0:
		return d.tooLong()
	case err == io.EOF: // a wrapped one is not a clean end
		return nil
	default:
		return err
	}
}

func (d *decoder) close() {
	if d.part != nil {
		_ = d.part.Close() // it was only read
	}
	d.part = nil
}

// fail closes the chunk, and adds its name to an error.
func (d *decoder) fail(err error) error {
	d.close()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it is cut short")
	}
	return &errs.Error{File: d.chunks.tree.Name(), Err: fmt.Errorf("%s: %w", d.chunks.nameOf(d.element), err)}
}
