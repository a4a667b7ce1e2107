package arrow

import (
	"bufio"
	"context"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

const writeBufferBytes = 64 << 10

// sink lays messages one after another, and notes where they are for the footer. Without a writer it only counts.
type sink struct {
	plan                          *tablePlan
	w                             *bufio.Writer
	offset                        int64
	dictionaryBlocks, batchBlocks []int64
}

func (s *sink) put(data []byte) {
	if s.w != nil {
		write(s.w, data)
	}
	s.offset += int64(len(data))
}

func (s *sink) start(schema []byte) {
	if s.plan.isFile {
		s.put([]byte(magic + "\x00\x00"))
	}
	s.put(frame(schema, s.offset))
}

// begin writes a batch's metadata, and counts its body, which the caller then writes.
func (s *sink) begin(b *body, sizes []int64, codec codec) {
	metadata, bodyLength := encodeBatch(b, sizes, codec)
	framed := frame(metadata, s.offset)
	blocks := &s.batchBlocks
	if b.dictionary != nil {
		blocks = &s.dictionaryBlocks
	}
	*blocks = append(*blocks, s.offset, int64(len(framed)), bodyLength)
	s.put(framed)
	s.offset = addCounts(s.offset, bodyLength)
}

func (s *sink) skip(b *body) {
	sizes := make([]int64, len(b.pieces))
	for i, piece := range b.pieces {
		sizes[i] = piece.size
	}
	s.begin(b, sizes, uncompressed)
}

func (s *sink) finish(schema []byte) {
	s.put([]byte(endMarker))
	if s.plan.isFile {
		s.put(encodeFooter(schema, s.dictionaryBlocks, s.batchBlocks))
	}
}

// outputWriter writes in order, and can leave holes in an output that seeks.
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

func (p *tablePlan) write(ctx context.Context, out store.Output, data format.Filler) (err error) {
	defer catch(&err)
	to := &outputWriter{ctx: ctx, out: out, holes: out.Seekable() && p.codec == uncompressed}
	s := &sink{plan: p, w: bufio.NewWriterSize(to, writeBufferBytes)}
	schema := encodeSchema(p.schema(ctx, data))
	s.start(schema)
	var targets []format.Target
	if p.codec == uncompressed {
		targets = p.writePlain(ctx, s, to, data)
	} else {
		p.writeCompressed(ctx, s, data)
	}
	s.finish(schema)
	if err := s.w.Flush(); err != nil || !to.holes {
		return err
	}
	return data.Fill(ctx, targets)
}

// eachBody visits the dictionaries, then the batches.
func (p *tablePlan) eachBody(ctx context.Context, visit func(*body)) {
	cursor := p.newCursor()
	defer cursor.release()
	for _, d := range p.dictionaries {
		visit(cursor.dictionaryBody(d))
	}
	first := int64(0)
	for _, end := range p.ends {
		check(ctx.Err())
		visit(p.body(cursor, first, end-first))
		first = end
	}
}

// writePlain writes the batches. Where it can, it leaves holes for the tensors and returns those.
func (p *tablePlan) writePlain(ctx context.Context, s *sink, to *outputWriter, data format.Filler) (targets []format.Target) {
	holes := map[*format.Tensor]*format.Segments{}
	for _, o := range p.outputs {
		// Bits cannot be written in any order, since tiles may share a byte.
		if to.holes && o.tensor != nil && o.tensor.Type != tensor.Bool {
			holes[o.tensor] = &format.Segments{}
			targets = append(targets, format.Target{Tensor: o.tensor, To: holes[o.tensor]})
		}
	}
	p.eachBody(ctx, func(b *body) {
		s.skip(b)
		for _, piece := range b.pieces {
			if segments := holes[piece.tensor]; segments != nil {
				check(s.w.Flush())
				segments.Add(format.Segment{To: to.out, Offset: to.offset, Length: piece.size})
				to.offset += piece.size
			} else {
				b.writePiece(ctx, piece, s.w, data)
			}
			pad(s.w, piece.size)
		}
		if to.offset+int64(s.w.Buffered()) != s.offset {
			failf("an input changed while it was being read")
		}
	})
	return targets
}

func (b *body) writePiece(ctx context.Context, p piece, w *bufio.Writer, data format.Filler) {
	switch {
	case p.size == 0:
	case p.tensor == nil:
		p.write(w)
	case p.tensor.Type == tensor.Bool:
		bits := &bitWriter{to: w}
		check(data.StreamBox(ctx, p.tensor, p.tensor.Rows(b.firstRow, b.firstRow+b.rows), bits))
		check(bits.flush())
	default:
		check(data.StreamBox(ctx, p.tensor, p.tensor.Rows(b.firstRow, b.firstRow+b.rows), w))
	}
}

var zeros [alignment]byte

func pad(w io.Writer, size int64) { write(w, zeros[:padding(size)]) }
