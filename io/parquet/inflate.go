package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	pq "github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"

	"github.com/tproc/tproc/internal/inflate"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
)

// smallPage is the largest payload that is inflated into memory. Writers aim at 1 MiB, but DuckDB at 100 MiB.
const smallPage = 4 << 20

// inflater inflates the payloads of pages, one at a time. It keeps its decoders and buffers from one to the next.
type inflater struct {
	blocks     inflate.BlockReader
	gzip       gzip.Reader
	brotli     *brotli.Reader
	zstd       store.Decoder
	zstdWindow inflate.ZstdWindow
	stored     []byte
}

// inflaterBytes is about the most that an inflater holds for payloads of some size.
func inflaterBytes(codec pq.CompressionCodec, size int64) int64 {
	const brotliWindow = 16 << 20
	switch {
	case codec == pq.Uncompressed:
		return 0
	case codec == pq.Zstd:
		return zstdWindowFor(size).Memory()
	case codec == pq.Brotli:
		return min(2*size, brotliWindow) + 256<<10
	case size > smallPage && codec != pq.Lz4:
		return inflate.BlockMemory
	}
	return size + 64<<10
}

func zstdWindowFor(size int64) inflate.ZstdWindow {
	return inflate.ZstdWindowFor(min(size, inflate.UsualWindow))
}

// stream starts to inflate a payload, which is then done only as far as it is read.
func (z *inflater) stream(f *file, p *page) (_ io.Reader, err error) {
	stored := io.NewSectionReader(f.in, p.payloadStart(), p.end-p.payloadStart())
	var inflated io.Reader
	switch p.codec {
	case pq.Uncompressed:
		return stored, nil
	case pq.Snappy:
		inflated, err = &z.blocks, z.blocks.ResetSnappy(stored)
	case pq.Lz4Raw:
		z.blocks.ResetLZ4(stored)
		inflated = &z.blocks
	case pq.Gzip:
		inflated, err = &z.gzip, z.gzip.Reset(stored)
	case pq.Brotli:
		if z.brotli == nil {
			z.brotli = brotli.NewReader(nil)
		}
		inflated, err = z.brotli, z.brotli.Reset(stored)
	case pq.Zstd:
		inflated, err = z.resetZstd(stored, zstdWindowFor(int64(p.size)))
	case pq.Lz4:
		if err := f.options.Afford(int64(p.size)+stored.Size(), "a page of the old codec LZ4"); err != nil {
			return nil, err
		}
		payload, err := z.whole(f, p, nil)
		return bytes.NewReader(payload), err
	default:
		return nil, fmt.Errorf("it has the codec %v (%d), which tproc does not read", p.codec, p.codec)
	}
	return &payloadReader{inflated, p, int64(p.size)}, inflateError(p, err)
}

func (z *inflater) resetZstd(stored io.Reader, window inflate.ZstdWindow) (_ io.Reader, err error) {
	if z.zstdWindow < window {
		z.zstdWindow = window
		if z.zstd, err = window.NewDecoder(); err != nil {
			return nil, err
		}
	}
	return z.zstd, z.zstd.Reset(stored)
}

// inflateError blames a page for any error but a failed read of the file.
func inflateError(p *page, err error) error {
	if _, unreadable := errors.AsType[*fs.PathError](err); err == nil || unreadable {
		return err
	}
	return tables.Damaged("the page at byte %d cannot be inflated: %w", p.start, err)
}

var errWrongSize = errors.New("it does not have the size in its header")

// payloadReader holds an inflated payload to the size that its header declares.
type payloadReader struct {
	inflated io.Reader
	page     *page
	left     int64
}

func (r *payloadReader) Read(p []byte) (int, error) {
	n, err := r.inflated.Read(p)
	r.left -= int64(n)
	switch {
	case r.left < 0 || r.left > 0 && err == io.EOF:
		return 0, inflateError(r.page, errWrongSize)
	case err == io.EOF:
		return n, err
	}
	return n, inflateError(r.page, err)
}

// whole inflates a payload into a buffer, which it grows as needed.
func (z *inflater) whole(f *file, p *page, buffer []byte) ([]byte, error) {
	payload := slices.Grow(buffer[:0], int(p.size))[:p.size]
	if p.codec != pq.Snappy && p.codec != pq.Lz4Raw && p.codec != pq.Lz4 {
		inflated, err := z.stream(f, p)
		if err == nil {
			_, err = io.ReadFull(inflated, payload)
		}
		if err == nil {
			_, err = io.Copy(io.Discard, inflated) // a decoder compares its checksum at the end
		}
		return payload, p.explain(err)
	}
	length := p.end - p.payloadStart()
	if length > 2*int64(p.size)+1<<10 {
		return nil, inflateError(p, errWrongSize)
	}
	z.stored = slices.Grow(z.stored[:0], int(length))[:length]
	if err := format.ReadFull(f.in, z.stored, p.payloadStart(), "a page"); err != nil {
		return nil, err
	}
	switch {
	case p.codec == pq.Snappy:
		return payload, inflateError(p, inflateSnappy(payload, z.stored))
	case p.codec == pq.Lz4 && inflateHadoop(payload, z.stored):
		return payload, nil
	}
	// Old versions of pyarrow wrote a bare block under the codec LZ4 too.
	return payload, inflateError(p, inflateLZ4(payload, z.stored))
}

func inflateSnappy(payload, stored []byte) error {
	if size, err := snappy.DecodedLen(stored); err != nil || size != len(payload) {
		return errWrongSize
	}
	_, err := snappy.Decode(payload, stored)
	return err
}

func inflateLZ4(payload, stored []byte) error {
	size, err := lz4.UncompressBlock(stored, payload)
	if err == nil && size != len(payload) {
		return errWrongSize
	}
	return err
}

// inflateHadoop inflates LZ4 blocks that each follow their two lengths, and reports whether the payload is so framed.
func inflateHadoop(payload, stored []byte) bool {
	for len(stored) >= 8 {
		size := int64(binary.BigEndian.Uint32(stored))
		length := int64(binary.BigEndian.Uint32(stored[4:]))
		stored = stored[8:]
		if size > int64(len(payload)) || length > int64(len(stored)) || inflateLZ4(payload[:size], stored[:length]) != nil {
			return false
		}
		payload, stored = payload[size:], stored[length:]
	}
	return len(payload) == 0 && len(stored) == 0
}

// payload is the inflated payload of a page, with random access. It lies in memory, or else in scratch space.
type payload struct {
	size    int64
	data    []byte
	scratch store.Scratch
}

// load replaces the payload. One that is larger than inMemory goes to scratch space.
func (b *payload) load(z *inflater, f *file, p *page, inMemory int64) (err error) {
	b.close()
	b.size = int64(p.size)
	if err := f.verify(p); err != nil {
		return err
	}
	if b.size <= inMemory {
		b.data, err = z.whole(f, p, b.data)
		return err
	}
	inflated, err := z.stream(f, p)
	if err != nil {
		return err
	}
	b.scratch = f.options.Scratch.NewScratch()
	z.blocks.Earlier = b.scratch
	_, err = io.CopyBuffer(io.NewOffsetWriter(b.scratch, 0), inflated, make([]byte, min(b.size+1, 256<<10)))
	return err
}

// ReadAt must not be asked for bytes past the end.
func (b *payload) ReadAt(p []byte, offset int64) (int, error) {
	if b.scratch != nil {
		return b.scratch.ReadAt(p, offset)
	}
	return copy(p, b.data[offset:]), nil
}

// start puts a cursor at the start of the payload.
func (b *payload) start(c *cursor) {
	if b.scratch != nil {
		c.reset(nil, io.NewSectionReader(b.scratch, 0, b.size))
	} else {
		c.reset(b.data, nil)
	}
}

func (b *payload) close() {
	if b.scratch != nil {
		_ = b.scratch.Close() // nothing in it is still wanted
		b.scratch = nil
	}
}
