package arrow

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"sync"
)

// chunkReader reads a tensor's chunks in order, inflating them as it goes. Small chunks are inflated
// ahead, several at once. Large ones are streamed.
type chunkReader struct {
	*chunks
	next     int
	current  io.ReadCloser
	reserved int64
	ahead    []aheadSlot // chunk i goes to slot i modulo their number
}

type aheadSlot struct {
	data []byte
	err  error
	done sync.WaitGroup
}

func (c *chunks) open() (io.ReadCloser, error) {
	r := &chunkReader{chunks: c}
	largest := int64(0)
	for i, chunk := range c.list {
		if largest = max(largest, chunk.end-c.start(i)); chunk.packed != nil {
			largest = max(largest, chunk.packed.size)
		}
	}
	const maxAheadBytes = 64 << 20
	slotCost := largest + min(inflaterCost, 2*largest+1<<20)
	for slots := min(runtime.GOMAXPROCS(0)+1, len(c.list), int(maxAheadBytes/slotCost)); slots > 1; slots-- {
		if r.reserve(int64(slots) * slotCost) {
			r.ahead = make([]aheadSlot, slots)
			for i := range slots - 1 {
				r.inflateAhead(i)
			}
			return r, nil
		}
	}
	r.reserve(slotCost - largest)
	return r, nil
}

// reserve takes memory from what the file's columns share. The first to ask gets a decoder whatever the budget.
func (r *chunkReader) reserve(size int64) bool {
	p := r.part
	if p.inflating.Add(size) > max(inflaterCost, p.memory.limit-p.memory.used) {
		p.inflating.Add(-size)
		return false
	}
	r.reserved = size
	return true
}

func (r *chunkReader) inflateAhead(i int) {
	if i >= len(r.list) {
		return
	}
	slot := &r.ahead[i%len(r.ahead)]
	slot.done.Go(func() {
		to := bytes.NewBuffer(resize(slot.data, r.list[i].end-r.start(i))[:0])
		slot.err = r.copyChunk(to, i)
		slot.data = to.Bytes()
	})
}

func (r *chunkReader) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if r.current == nil {
			if r.next == len(r.list) {
				return 0, io.EOF
			}
			if r.current, err = r.advance(r.next); err != nil {
				return 0, err
			}
			r.next++
		}
		if n, err = r.current.Read(p); errors.Is(err, io.EOF) {
			err, r.current = r.current.Close(), nil
		}
	}
	return n, err
}

func (r *chunkReader) advance(i int) (io.ReadCloser, error) {
	switch {
	case r.ahead != nil:
		r.inflateAhead(i + len(r.ahead) - 1)
		slot := &r.ahead[i%len(r.ahead)]
		slot.done.Wait()
		return io.NopCloser(bytes.NewReader(slot.data)), slot.err
	case r.reserved > 0:
		return r.openChunk(i)
	}
	// Many columns may be half read at once. Those that the budget has no decoder for wait in scratch space.
	scratch := r.part.options.Scratch.NewScratch()
	return readCloser{io.NewSectionReader(scratch, 0, r.list[i].end-r.start(i)), scratch}, r.copyChunk(io.NewOffsetWriter(scratch, 0), i)
}

func (r *chunkReader) Close() (err error) {
	for i := range r.ahead {
		r.ahead[i].done.Wait()
	}
	if r.current != nil {
		err = r.current.Close()
	}
	r.part.inflating.Add(-r.reserved)
	r.current, r.ahead, r.reserved = nil, nil, 0
	return err
}

type readCloser struct {
	io.Reader
	io.Closer
}

func (c *chunks) openChunk(i int) (io.ReadCloser, error) {
	chunk, n := c.list[i], c.list[i].end-c.start(i)
	if chunk.packed == nil {
		return io.NopCloser(io.NewSectionReader(c.part.in, chunk.offset, n)), nil
	}
	if c.sharesBuffers {
		return io.NopCloser(io.NewSectionReader(spilled{c.part, chunk.packed}, chunk.offset, n)), nil
	}
	source, err := c.part.inflate(chunk.packed.codec, chunk.packed.offset, chunk.packed.stored, chunk.packed.size)
	if err != nil {
		return nil, err
	}
	_, err = io.CopyN(io.Discard, source, chunk.offset)
	return readCloser{io.MultiReader(io.LimitReader(source, n), drain{source}), source}, err
}

// spilled reads a compressed buffer at any offset, and inflates it only once.
type spilled struct {
	part   *part
	packed *packedBuffer
}

func (s spilled) ReadAt(p []byte, offset int64) (int, error) {
	b := buffer{batch: &batch{part: s.part, offset: s.packed.offset}, offset: s.packed.offset, stored: s.packed.stored, size: s.packed.size, codec: s.packed.codec}
	if err := s.part.spill.read(&b, p, offset); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (c *chunks) copyChunk(to io.Writer, i int) error {
	source, err := c.openChunk(i)
	if err != nil {
		return err
	}
	defer source.Close() //nolint:errcheck // it only hands the decoder on
	return copyAll(to, source)
}

// drain gives no bytes. It reads its source to the end, where the length and checksum are verified.
type drain struct{ source io.Reader }

func (d drain) Read([]byte) (int, error) {
	if _, err := io.Copy(io.Discard, d.source); err != nil {
		return 0, err
	}
	return 0, io.EOF
}
