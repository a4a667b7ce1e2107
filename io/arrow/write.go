package arrow

import (
	"bufio"
	"context"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
)

const writeBufferBytes = 64 << 10

// messageWriter writes the metadata of one message after another, and notes where they are for the footer.
// Its caller writes their bodies.
type messageWriter struct {
	to        *bufio.Writer // nil to measure the output without writing it
	hasFooter bool
	offset    int64 // of the next message

	dictionaryBlocks, batchBlocks []int64
}

func (w *messageWriter) put(data []byte) error {
	w.offset += int64(len(data))
	if w.to == nil {
		return nil
	}
	_, err := w.to.Write(data)
	return err
}

// start writes all that precedes the batches.
func (w *messageWriter) start(schema []byte) error {
	if w.hasFooter {
		return w.put(append([]byte(leader), frame(schema, leaderBytes)...))
	}
	return w.put(frame(schema, 0))
}

// startBatch writes the metadata of a batch whose buffers have the given stored sizes, and counts its body.
func (w *messageWriter) startBatch(b *body, sizes []int64, codec codec) error {
	metadata, bodyLength := encodeBatch(b, sizes, codec)
	framed := frame(metadata, w.offset)
	blocks := &w.batchBlocks
	if b.dictionary != nil {
		blocks = &w.dictionaryBlocks
	}
	*blocks = append(*blocks, w.offset, int64(len(framed)), bodyLength)
	err := w.put(framed)
	if err == nil {
		w.offset, err = tables.AddCounts(w.offset, bodyLength)
	}
	return err
}

// startPlain is startBatch for a batch that is not compressed.
func (w *messageWriter) startPlain(b *body) error {
	sizes := make([]int64, len(b.buffers))
	for i, buffer := range b.buffers {
		sizes[i] = buffer.size
	}
	return w.startBatch(b, sizes, uncompressed)
}

// finish writes all that follows the batches.
func (w *messageWriter) finish(schema []byte) error {
	if err := w.put([]byte(endMarker)); err != nil || !w.hasFooter {
		return err
	}
	return w.put(encodeFooter(schema, w.dictionaryBlocks, w.batchBlocks))
}

// outputWriter writes in order. With holes set it writes by offset, so that a caller can skip the ranges that tensors will fill.
type outputWriter struct {
	ctx    context.Context
	out    store.Output
	holes  bool
	offset int64
}

func (o *outputWriter) Write(p []byte) (n int, err error) {
	if err := o.ctx.Err(); err != nil {
		return 0, err
	}
	if o.holes {
		n, err = o.out.WriteAt(p, o.offset)
	} else {
		n, err = o.out.Write(p)
	}
	o.offset += int64(n)
	return n, err
}

// write is the plan's format.Layout.Write.
func (p *tablePlan) write(ctx context.Context, out store.Output, data format.Filler) error {
	schema, err := p.Schema(ctx, data)
	if err != nil {
		return err
	}
	encoded := encodeSchema(schema)
	to := &outputWriter{ctx: ctx, out: out, holes: out.Seekable() && p.codec == uncompressed}
	w := &messageWriter{to: bufio.NewWriterSize(to, writeBufferBytes), hasFooter: p.hasFooter}
	if err := w.start(encoded); err != nil {
		return err
	}
	var targets []format.Target
	if p.codec == uncompressed {
		targets, err = p.writePlain(ctx, w, to, data)
	} else {
		err = p.writeCompressed(ctx, w, data)
	}
	if err != nil {
		return err
	}
	if err := w.finish(encoded); err != nil {
		return err
	}
	if err := w.to.Flush(); err != nil || !to.holes {
		return err
	}
	return data.Fill(ctx, targets)
}

// writePlain writes the batches without compression. Where it can, it leaves holes for the tensors,
// and returns them so that they can be filled in parallel.
func (p *tablePlan) writePlain(ctx context.Context, w *messageWriter, to *outputWriter, data format.Filler) ([]format.Target, error) {
	var targets []format.Target
	holes := map[*format.Tensor]*format.Segments{}
	for _, o := range p.Outputs {
		if to.holes && o.Tensor != nil && !isWrittenInOrder(o) {
			holes[o.Tensor] = &format.Segments{}
			targets = append(targets, format.Target{Tensor: o.Tensor, To: holes[o.Tensor]})
		}
	}
	writeOrSkip := func(b *body, buffer bodyBuffer) error {
		segments := holes[buffer.tensor]
		if segments == nil {
			return b.writeBuffer(ctx, buffer, w.to, data)
		}
		if err := w.to.Flush(); err != nil {
			return err
		}
		segments.Add(format.Segment{To: to.out, Offset: to.offset, Length: buffer.size})
		to.offset += buffer.size
		return nil
	}
	err := p.eachBody(ctx, func(b *body) error {
		if err := w.startPlain(b); err != nil {
			return err
		}
		for _, buffer := range b.buffers {
			if err := writeOrSkip(b, buffer); err != nil {
				return err
			}
			if err := pad(w.to, buffer.size); err != nil {
				return err
			}
		}
		if to.offset+int64(w.to.Buffered()) != w.offset {
			return errInputChanged
		}
		return nil
	})
	return targets, err
}

var zeros [alignment]byte

// pad writes the zeros that follow a buffer of the given size.
func pad(w io.Writer, size int64) error {
	_, err := w.Write(zeros[:padding(size)])
	return err
}
