package arrow

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

const (
	spoolBytes   = compressedBatchBytes + compressedBatchBytes/4
	encoderBytes = 2 << 20
)

// compressorCount is one more than the threads, so that a batch is being filled while the others compress.
func compressorCount(memory int64, batches int) int {
	return max(1, min(runtime.GOMAXPROCS(0)+1, batches, int(memory/(2*spoolBytes+encoderBytes))))
}

// spool holds a batch: in memory, but for the excess of one whose single row is larger than batches should be.
type spool struct {
	space    store.ScratchSpace
	head     []byte
	tail     store.Scratch
	tailSize int64
}

func (s *spool) size() int64 { return int64(len(s.head)) + s.tailSize }

func (s *spool) Write(p []byte) (int, error) {
	n := min(len(p), spoolBytes-len(s.head))
	if s.head = append(s.head, p[:n]...); n == len(p) {
		return n, nil
	}
	if s.tail == nil {
		s.tail = s.space.NewScratch()
	}
	rest, err := s.tail.WriteAt(p[n:], s.tailSize)
	s.tailSize += int64(rest)
	return n + rest, err
}

func (s *spool) reader() io.Reader {
	if s.tail == nil {
		return bytes.NewReader(s.head)
	}
	return io.MultiReader(bytes.NewReader(s.head), io.NewSectionReader(s.tail, 0, s.tailSize))
}

// reset empties the spool, and makes room for about size bytes.
func (s *spool) reset(size int64) {
	if s.tail != nil {
		_ = s.tail.Close() // it holds nothing that is still wanted
	}
	s.head, s.tail, s.tailSize = slices.Grow(s.head[:0], int(min(size, spoolBytes))), nil, 0
}

// slot takes one batch at a time through compression. The metadata comes first and has the compressed sizes,
// so a batch must be held until it is done.
type slot struct {
	body        *body
	raw, packed spool
	sizes       []int64
	compressor  compressor
	done        sync.WaitGroup
	err         error
}

func (s *slot) compress(ctx context.Context) {
	raw := s.raw.reader()
	s.sizes = s.sizes[:0]
	for _, piece := range s.body.pieces {
		start := s.packed.size()
		if piece.size > 0 {
			write(&s.packed, appendInt(nil, piece.size, 8))
			s.compressor.Reset(&s.packed)
			for left := piece.size; left > 0; left -= spoolBytes {
				check(ctx.Err())
				check(copyAll(s.compressor, io.LimitReader(raw, min(left, spoolBytes))))
			}
			check(s.compressor.Close())
		}
		s.sizes = append(s.sizes, s.packed.size()-start)
		pad(&s.packed, s.packed.size())
	}
}

func (s *slot) flush(to *sink) {
	s.done.Wait()
	check(s.err)
	if s.body != nil {
		to.begin(s.body, s.sizes, to.plan.codec)
		_, err := io.Copy(struct{ io.Writer }{to.w}, s.packed.reader())
		check(err)
		s.body = nil
	}
}

func (p *tablePlan) writeCompressed(ctx context.Context, to *sink, data format.Filler) {
	slots := make([]slot, p.compressors)
	defer func() {
		for i := range slots {
			slots[i].done.Wait()
			slots[i].raw.reset(0)
			slots[i].packed.reset(0)
		}
	}()
	next, w := 0, bufio.NewWriterSize(nil, writeBufferBytes)
	p.eachBody(ctx, func(b *body) {
		s := &slots[next%len(slots)]
		next++
		s.flush(to)
		if s.compressor == nil {
			s.raw.space, s.packed.space = p.options.Scratch, p.options.Scratch
			s.compressor, s.err = p.codec.newCompressor()
			check(s.err)
		}
		s.raw.reset(b.size)
		s.packed.reset(b.size + b.size/64 + 2*alignment*int64(len(b.pieces)))
		w.Reset(&s.raw)
		for i, piece := range b.pieces {
			b.writePiece(ctx, piece, w, data)
			b.pieces[i].write = nil // lets go of the input batches
		}
		check(w.Flush())
		if s.raw.size() != b.size {
			failf("an input changed while it was being read")
		}
		s.body = b
		s.done.Go(func() { s.err = try(func() { s.compress(ctx) }) })
	})
	for i := range slots {
		slots[(next+i)%len(slots)].flush(to)
	}
}
