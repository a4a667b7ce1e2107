package arrow

import (
	"bufio"
	"context"
	"io"
	"runtime"
	"sync"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/format"
)

// encoderBytes is about what one lz4 or zstd encoder holds.
const encoderBytes = 2 << 20

// compressorCount is one more than the threads, if the budget allows, so that a batch is being filled while the others compress.
func compressorCount(memory int64, batches int) int {
	return max(1, min(runtime.GOMAXPROCS(0)+1, batches, int(memory/(2*spoolBytes+encoderBytes))))
}

// batchCompressor compresses one batch at a time, in the background.
// It holds the whole batch, because the metadata comes first in the output and has the compressed sizes.
type batchCompressor struct {
	body            *body // nil if it is idle
	raw, compressed spool
	sizes           []int64 // of the compressed buffers
	encoder         compressor
	done            sync.WaitGroup
	err             error // of the background work
}

// start reads the bytes of a batch through w, and starts to compress them.
func (c *batchCompressor) start(ctx context.Context, b *body, w *bufio.Writer, data format.Filler) error {
	c.raw.reset(b.size)
	c.compressed.reset(b.size + b.size/64 + 2*alignment*int64(len(b.buffers)))
	w.Reset(&c.raw)
	for i, buffer := range b.buffers {
		if err := b.writeBuffer(ctx, buffer, w, data); err != nil {
			return err
		}
		b.buffers[i].write = nil // lets go of the input batches
	}
	if err := w.Flush(); err != nil {
		return err
	}
	if c.raw.size() != b.size {
		return errInputChanged
	}
	c.body = b
	c.done.Go(func() { c.err = c.compress(ctx) })
	return nil
}

func (c *batchCompressor) compress(ctx context.Context) error {
	raw := c.raw.reader()
	c.sizes = c.sizes[:0]
	for _, buffer := range c.body.buffers {
		start := c.compressed.size()
		if err := c.compressBuffer(ctx, raw, buffer.size); err != nil {
			return err
		}
		c.sizes = append(c.sizes, c.compressed.size()-start)
		if err := pad(&c.compressed, c.compressed.size()); err != nil {
			return err
		}
	}
	return nil
}

// compressBuffer stores the size of a buffer, and then its bytes as one frame. An empty buffer is stored as nothing.
func (c *batchCompressor) compressBuffer(ctx context.Context, raw io.Reader, size int64) error {
	if size == 0 {
		return nil
	}
	if _, err := c.compressed.Write(integers.Append(nil, size, 8)); err != nil {
		return err
	}
	c.encoder.Reset(&c.compressed)
	for left := size; left > 0; left -= spoolBytes {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := copyAll(c.encoder, io.LimitReader(raw, min(left, spoolBytes))); err != nil {
			return err
		}
	}
	return c.encoder.Close()
}

// flush waits for the batch in progress, if there is one, and writes it.
func (c *batchCompressor) flush(w *messageWriter, codec codec) error {
	c.done.Wait()
	if c.err != nil || c.body == nil {
		return c.err
	}
	if err := w.startBatch(c.body, c.sizes, codec); err != nil {
		return err
	}
	c.body = nil
	_, err := io.Copy(struct{ io.Writer }{w.to}, c.compressed.reader())
	return err
}

// writeCompressed hands the batches to the compressors in turn, and writes them in the same order.
func (p *tablePlan) writeCompressed(ctx context.Context, w *messageWriter, data format.Filler) error {
	compressors := make([]batchCompressor, p.compressors)
	defer func() {
		for i := range compressors {
			compressors[i].done.Wait()
			compressors[i].raw.reset(0)
			compressors[i].compressed.reset(0)
		}
	}()
	turn := 0
	next := func() *batchCompressor {
		c := &compressors[turn%len(compressors)]
		turn++
		return c
	}
	buffered := bufio.NewWriterSize(nil, writeBufferBytes)
	err := p.eachBody(ctx, func(b *body) error {
		c := next()
		err := c.flush(w, p.codec)
		if err == nil && c.encoder == nil {
			c.raw.space = p.options.Scratch
			c.compressed.space = p.options.Scratch
			c.encoder, err = p.codec.newCompressor()
		}
		if err != nil {
			return err
		}
		return c.start(ctx, b, buffered, data)
	})
	for i := 0; i < len(compressors) && err == nil; i++ {
		err = next().flush(w, p.codec)
	}
	return err
}
