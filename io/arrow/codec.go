package arrow

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

type codec int8

// The codecs are in the order of Arrow's CompressionType.
const (
	uncompressed codec = iota
	lz4Codec
	zstdCodec
)

// inflaterCost is about what a decompressor holds for the largest lz4 block or a usual zstd window.
const inflaterCost = 10 << 20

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

// maxRatio is the most that the codec can expand a byte to.
func (c codec) maxRatio() int64 {
	if c == lz4Codec {
		return 256
	}
	return 1 << 15
}

var lz4Readers, zstdReaders sync.Pool

// inflater reads one compressed buffer, and checks its length.
type inflater struct {
	decoder io.Reader
	pool    *sync.Pool
	offset  int64
	left    int64
}

// inflate starts to read the stored bytes at offset, which must give size bytes.
func (p *part) inflate(c codec, offset, stored, size int64) (*inflater, error) {
	source := io.NewSectionReader(p.in, offset, stored)
	if c == lz4Codec {
		var header [len(linkedHeader)]byte
		if n, _ := source.ReadAt(header[:], 0); string(header[:n]) == linkedHeader {
			decoder := linkedReaders.Get().(*linkedReader)
			decoder.reset(io.NewSectionReader(source, int64(n), stored-int64(n)))
			return &inflater{decoder, &linkedReaders, offset, size}, nil
		}
		decoder, ok := lz4Readers.Get().(*lz4.Reader)
		if !ok {
			decoder = lz4.NewReader(nil)
		}
		decoder.Reset(source)
		return &inflater{decoder, &lz4Readers, offset, size}, nil
	}
	decoder, ok := zstdReaders.Get().(*zstd.Decoder)
	if !ok {
		var err error
		if decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true)); err != nil {
			return nil, err
		}
	}
	window := uint64(min(max(8<<20, p.options.Memory/2), 1<<31))
	return &inflater{decoder, &zstdReaders, offset, size}, decoder.ResetWithOptions(source, zstd.WithDecoderMaxWindow(window))
}

func (r *inflater) Read(p []byte) (int, error) {
	if r.left == 0 {
		// Reading past the end is what makes a decoder compare its checksum.
		if n, err := io.ReadFull(r.decoder, make([]byte, 1)); n > 0 || !errors.Is(err, io.EOF) {
			return 0, r.explain(err)
		}
		return 0, io.EOF
	}
	n, err := r.decoder.Read(p[:min(int64(len(p)), r.left)])
	r.left -= int64(n)
	if err != nil && (r.left > 0 || !errors.Is(err, io.EOF)) {
		return 0, r.explain(err)
	}
	return n, nil
}

func (r *inflater) explain(err error) error {
	switch {
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("the buffer at byte %d has a zstd window larger than the budget allows; raise memory", r.offset)
	case err == nil, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the file is damaged: the buffer at byte %d does not inflate to its declared size", r.offset)
	}
	return fmt.Errorf("inflating the buffer at byte %d: %w", r.offset, err)
}

// Close hands the decoder on, unless it stopped halfway.
func (r *inflater) Close() error {
	if r.left == 0 && r.decoder != nil {
		r.pool.Put(r.decoder)
	}
	r.decoder = nil
	return nil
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

var copyBuffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// copyAll is io.Copy with a reused buffer, and without the shortcuts that would make output depend on the source.
func copyAll(to io.Writer, from io.Reader) error {
	block := copyBuffers.Get().(*[256 << 10]byte)
	defer copyBuffers.Put(block)
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, block[:])
	return err
}
