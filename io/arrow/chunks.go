package arrow

import (
	"errors"
	"io"
	"sort"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/store"
)

// chunk is one batch's share of a tensor's bytes.
type chunk struct {
	end    int64 // in the tensor
	offset int64 // in the file, or in what packed inflates to
	packed *packedBuffer
}

type packedBuffer struct {
	codec                codec
	offset, stored, size int64
}

// chunks reads a tensor that lies in many batches. Unlike format.Segments, it reads small neighbours in one call.
type chunks struct {
	part *part
	list []chunk
}

func (c *chunks) size() int64 { return c.start(len(c.list)) }

func (c *chunks) start(i int) int64 {
	if i == 0 {
		return 0
	}
	return c.list[i-1].end
}

// add appends n bytes of a resolved buffer.
func (c *chunks) add(b *buffer, offset, n int64) {
	if n == 0 {
		return
	}
	next, cost := chunk{end: addCounts(c.size(), n), offset: b.offset + offset}, int64(32)
	if b.codec != uncompressed {
		next.offset, next.packed, cost = offset, &packedBuffer{b.codec, b.offset, b.stored, b.size}, 64
	}
	c.part.memory.spend(cost, "the list of batches")
	c.list = append(c.list, next)
}

// data locates the bytes. If any are compressed, the source is a stream.
func (c *chunks) data() format.Data {
	for _, chunk := range c.list {
		if chunk.packed != nil {
			open := func() (io.ReadCloser, error) { return &chunkReader{chunks: c}, nil }
			stream := store.NewStream(open, c.size(), c.part.options.Scratch)
			c.part.streams = append(c.part.streams, stream)
			return format.Data{Source: stream}
		}
	}
	if len(c.list) == 1 {
		return format.Data{Source: c.part.in, Offset: c.list[0].offset}
	}
	return format.Data{Source: c}
}

// ReadAt serves chunks that are not compressed.
func (c *chunks) ReadAt(p []byte, offset int64) (done int, err error) {
	if offset < 0 {
		return 0, errors.New("negative offset")
	}
	block := copyBuffers.Get().(*[256 << 10]byte)
	defer copyBuffers.Put(block)
	var window []byte // holds the file from windowAt
	var windowAt int64
	end := offset + int64(len(p))
	for i := sort.Search(len(c.list), func(i int) bool { return c.list[i].end > offset }); offset < end; i++ {
		if i == len(c.list) {
			return done, io.EOF
		}
		at, n := c.list[i].offset+offset-c.start(i), min(end, c.list[i].end)-offset
		to := p[done:][:n]
		if at < windowAt || at+n > windowAt+int64(len(window)) {
			window, windowAt = to, at
			if reach := c.reach(i, at, end, int64(len(block))); reach > at+n {
				window = block[:reach-at]
			}
			if err := format.ReadFull(c.part.in, window, at, "a batch"); err != nil {
				return done, err
			}
		}
		if &window[0] != &to[0] {
			copy(to, window[at-windowAt:])
		}
		done, offset = done+int(n), offset+n
	}
	return done, nil
}

// reach gives how far to read from at, in chunk i, to take in the close neighbours that start before end.
func (c *chunks) reach(i int, at, end, limit int64) (reach int64) {
	const near = 8 << 10 // copying this much costs about as much as a system call
	for j := i + 1; j < len(c.list) && c.start(j) < end; j++ {
		step, next := c.list[j].offset-c.list[j-1].offset, c.list[j].offset+c.list[j].end-c.start(j)
		if step < 0 || step > near || next-at > limit {
			break
		}
		reach = next
	}
	return reach
}

// chunkReader reads chunks in order, inflating them as it goes.
type chunkReader struct {
	*chunks
	next    int
	current io.Reader
	finish  func(drain bool) error
}

func (r *chunkReader) Read(p []byte) (int, error) {
	for {
		if r.current == nil {
			if r.next == len(r.list) {
				return 0, io.EOF
			}
			if err := r.open(r.list[r.next], r.list[r.next].end-r.start(r.next)); err != nil {
				return 0, err
			}
			r.next++
		}
		n, err := r.current.Read(p)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		if err := r.stop(true); n > 0 || err != nil {
			return n, err
		}
	}
}

func (r *chunkReader) open(c chunk, n int64) error {
	p := r.part
	if c.packed == nil {
		r.current = io.NewSectionReader(p.in, c.offset, n)
		return nil
	}
	source, err := p.inflate(c.packed.codec, c.packed.offset, c.packed.stored, c.packed.size)
	if err != nil {
		return err
	}
	// Many columns may be half read at once. Those past what the budget has decoders for wait in scratch space.
	if p.inflaters.Add(1) > max(1, p.options.Memory/inflaterCost) {
		p.inflaters.Add(-1)
		defer source.Close()
		scratch := p.options.Scratch.NewScratch()
		r.current, r.finish = io.NewSectionReader(scratch, c.offset, n), func(bool) error { return scratch.Close() }
		return copyAll(io.NewOffsetWriter(scratch, 0), source)
	}
	r.current = io.LimitReader(source, n)
	r.finish = func(drain bool) error {
		defer p.inflaters.Add(-1)
		defer source.Close()
		if drain {
			return copyAll(io.Discard, source)
		}
		return nil
	}
	_, err = io.CopyN(io.Discard, source, c.offset)
	return err
}

func (r *chunkReader) stop(drain bool) error {
	finish := r.finish
	r.current, r.finish = nil, nil
	if finish == nil {
		return nil
	}
	return finish(drain)
}

func (r *chunkReader) Close() error { return r.stop(false) }
