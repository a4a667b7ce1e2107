package arrow

import (
	"errors"
	"io"
	"sort"

	"github.com/tproc/tproc/io/format"
)

// chunk is one batch's share of a tensor's bytes.
type chunk struct {
	end    int64 // in the tensor
	offset int64 // in the file, or in what packed inflates to
	packed *packedBuffer
}

// chunks reads a tensor that lies in many batches. Unlike format.Segments, it reads small neighbours in one call.
type chunks struct {
	part *part
	list []chunk
	// sharesBuffers is set if some chunks lie in the same compressed buffer, as those of list views may.
	sharesBuffers bool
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
		next.offset, next.packed, cost = offset, new(b.packed()), 80
		if last := len(c.list) - 1; last >= 0 && c.list[last].packed != nil && *c.list[last].packed == *next.packed {
			next.packed, cost, c.sharesBuffers = c.list[last].packed, 32, true
		}
	}
	c.part.memory.spend(cost, "the list of batches")
	c.list = append(c.list, next)
}

// data locates the bytes. If any are compressed, the source is a stream.
func (c *chunks) data() format.Data {
	for _, chunk := range c.list {
		if chunk.packed != nil {
			data, closer := c.part.options.OpenChunks(format.Chunks{Frames: c})
			c.part.streams = append(c.part.streams, closer)
			return data
		}
	}
	if len(c.list) == 1 {
		return format.Data{Source: c.part.in, Offset: c.list[0].offset}
	}
	return format.Data{Source: c}
}

// holding gives the chunk of a byte.
func (c *chunks) holding(offset int64) int {
	return sort.Search(len(c.list), func(i int) bool { return c.list[i].end > offset })
}

// Locate implements store.Scattered.
func (c *chunks) Locate(offset, length int64) (io.ReaderAt, int64) {
	i := c.holding(offset)
	if i == len(c.list) || offset+length > c.list[i].end {
		return nil, 0
	}
	return c.part.in, c.list[i].offset + offset - c.start(i)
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
	for i := c.holding(offset); offset < end; i++ {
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
