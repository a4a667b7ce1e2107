package parquet

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/internal/inflate"
)

// This file compresses pages in the background, and writes them in order.

// outputPage is a page on its way to the output, and the buffers for the next one.
type outputPage struct {
	pageContent
	chunk *chunkMetadata
	// then is called in place of writing, once all the pages before it are written.
	then func()

	stored  []byte // body once it is compressed
	encoder *zstd.Encoder
	ready   sync.WaitGroup
}

type pageContent struct {
	body           []byte // the levels and values
	kind           pq.PageType
	encoding       pq.Encoding
	entries, nulls int
	isCopy         bool // body is bytes of a chunk, with their headers
}

// bufferBytes is about what an outputPage holds.
func bufferBytes(codec pq.CompressionCodec) int64 {
	const zstdEncoder = 1 << 20
	if codec == pq.Zstd {
		return 5*pageBytes/2 + zstdEncoder
	}
	return 5 * pageBytes / 2
}

// bufferCount lets one page fill and one be written while each thread compresses another, if the budget allows.
func bufferCount(codec pq.CompressionCodec, memory int64) int {
	return max(2, min(runtime.GOMAXPROCS(0)+2, int(memory/bufferBytes(codec))))
}

// pageWriter takes pages from one goroutine. Without an output it only measures them, and does not compress them.
type pageWriter struct {
	out      *bufio.Writer
	codec    pq.CompressionCodec
	free     chan *outputPage
	queue    chan *outputPage
	failed   chan struct{} // closed once err is set
	err      error
	stopped  sync.WaitGroup
	offset   int64
	measured int64 // bytes that a measuring writer was told of, and not given
}

// newPageWriter starts a goroutine, which stop ends.
func newPageWriter(out io.Writer, codec pq.CompressionCodec, buffers int) *pageWriter {
	w := &pageWriter{
		out: bufio.NewWriterSize(out, 64<<10), codec: codec,
		free: make(chan *outputPage, buffers), queue: make(chan *outputPage, buffers), failed: make(chan struct{}),
	}
	for range buffers {
		w.free <- new(outputPage)
	}
	w.put([]byte(magic))
	w.stopped.Go(w.run)
	return w
}

// take waits for an empty page.
func (w *pageWriter) take(ctx context.Context) (*outputPage, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case <-w.failed:
		return nil, w.err
	case p := <-w.free:
		p.pageContent = pageContent{body: p.body[:0]}
		p.then = nil
		return p, nil
	}
}

// send hands over the next page of a chunk, whose metadata the caller must no longer touch.
func (w *pageWriter) send(p *outputPage, chunk *chunkMetadata) {
	p.chunk = chunk
	if w.compresses(p) && len(p.body) < 4<<10 {
		p.compress(w.codec)
	} else if w.compresses(p) {
		p.ready.Go(func() { p.compress(w.codec) })
	}
	w.queue <- p
}

func (w *pageWriter) compresses(p *outputPage) bool {
	return w.codec != pq.Uncompressed && !p.isCopy && p.then == nil
}

func (p *outputPage) compress(codec pq.CompressionCodec) {
	if codec == pq.Snappy {
		p.stored = appendSnappy(p.stored[:0], p.body)
		return
	}
	if p.encoder == nil {
		// These options are valid. The level is the one that pyarrow uses.
		p.encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(pageBytes), zstd.WithLowerEncoderMem(true), zstd.WithZeroFrames(true))
	}
	p.stored = p.encoder.EncodeAll(p.body, p.stored[:0])
}

// appendSnappy compresses a large body in parts, so that it can be inflated as a stream.
func appendSnappy(dst, body []byte) []byte {
	if len(body) <= inflate.History {
		return s2.EncodeSnappy(dst[:cap(dst)], body)
	}
	dst = binary.AppendUvarint(dst, uint64(len(body)))
	var block []byte
	for part := range slices.Chunk(body, inflate.History) {
		block = s2.EncodeSnappy(block[:cap(block)], part)
		_, lengthBytes := binary.Uvarint(block)
		dst = append(dst, block[lengthBytes:]...)
	}
	return dst
}

func (w *pageWriter) run() {
	for p := range w.queue {
		p.ready.Wait()
		switch {
		case w.err != nil:
		case p.then != nil:
			p.then()
		default:
			w.write(p)
		}
		if cap(p.body) > 4*pageBytes { // one long row has grown the buffers
			p.body, p.stored = nil, nil
		}
		w.free <- p
	}
}

func (w *pageWriter) write(p *outputPage) {
	c := p.chunk
	start := w.offset
	if p.kind == pq.DictionaryPage && c.DictionaryStart == 0 {
		c.DictionaryStart = start
	} else if p.kind != pq.DictionaryPage && c.DataStart == 0 {
		c.DataStart = start
	}
	stored := p.body
	if w.compresses(p) {
		stored = p.stored
	}
	if !p.isCopy {
		header, err := p.header(len(stored))
		w.fail(err)
		w.put(header)
		p.count(len(header))
	}
	w.put(stored)
	c.Stored += w.offset - start
}

func (p *outputPage) header(stored int) ([]byte, error) {
	if max(stored, len(p.body), p.entries) > math.MaxInt32 {
		return nil, fmt.Errorf("column %q has a row that is past the limit of 2 GiB for a page; write arrow", p.chunk.Path[0])
	}
	header := pq.PageHeader{Type: p.kind, UncompressedPageSize: int32(len(p.body)), CompressedPageSize: int32(stored)}
	if p.kind == pq.DictionaryPage {
		header.DictionaryPageHeader.Set(pq.DictionaryPageHeader{NumValues: int32(p.entries), Encoding: p.encoding})
	} else {
		header.DataPageHeader.Set(pq.DataPageHeader{
			NumValues: int32(p.entries), Encoding: p.encoding, DefinitionLevelEncoding: pq.RLE, RepetitionLevelEncoding: pq.RLE,
			Statistics: pq.Statistics{NullCount: int64(p.nulls)},
		})
	}
	return thrift.Marshal(compact, &header)
}

// count adds a page to the metadata of its chunk.
func (p *outputPage) count(headerBytes int) {
	c := p.chunk
	c.Bytes += int64(headerBytes + len(p.body))
	for _, encoding := range []pq.Encoding{pq.RLE, p.encoding} {
		if !slices.Contains(c.Encodings, encoding) {
			c.Encodings = append(c.Encodings, encoding)
		}
	}
	if p.kind != pq.DictionaryPage {
		c.Entries += int64(p.entries)
		c.Statistics.Nulls.Set(c.Statistics.Nulls.V + int64(p.nulls))
	}
}

func (w *pageWriter) put(data []byte) {
	_, err := w.out.Write(data)
	w.fail(err)
	w.offset += int64(len(data))
}

func (w *pageWriter) fail(err error) {
	if err != nil && w.err == nil {
		w.err = err
		close(w.failed)
	}
}

// stop waits until all the pages are written. After it, the caller may put more bytes itself.
func (w *pageWriter) stop() error {
	close(w.queue)
	w.stopped.Wait()
	return w.err
}
