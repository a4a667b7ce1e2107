package arrow

import (
	"errors"
	"io"
	"sort"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
)

// chunk is one batch's share of a tensor's bytes.
type chunk struct {
	end        int64 // the offset in the tensor at which it ends
	offset     int64 // where it starts in the file, or in the inflated buffer if it is compressed
	compressed *compressedBuffer
}

// chunks reads a tensor that lies in many batches. Unlike format.Segments, it reads small chunks that lie close together in one call.
type chunks struct {
	file *ipcFile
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

// add appends n bytes of a resolved buffer, from offset on.
func (c *chunks) add(b *buffer, offset, n int64) error {
	const plainCost, compressedCost = 32, 88
	if n == 0 {
		return nil
	}
	end, err := tables.AddCounts(c.size(), n)
	if err != nil {
		return err
	}
	next := chunk{end: end, offset: b.offset + offset}
	cost := int64(plainCost)
	if b.codec != uncompressed {
		next.offset = offset
		if last := len(c.list) - 1; last >= 0 && c.list[last].compressed != nil && *c.list[last].compressed == b.compressed() {
			next.compressed = c.list[last].compressed
			c.sharesBuffers = true
		} else {
			next.compressed = new(b.compressed())
			cost = compressedCost
		}
	}
	c.list = append(c.list, next)
	return c.file.memory.Spend(cost, batchList)
}

// data says where the tensor's bytes are. If any are compressed, the source is a stream that inflates them in order.
func (c *chunks) data() format.Data {
	for _, chunk := range c.list {
		if chunk.compressed != nil {
			data, closer := c.file.options.OpenChunks(format.Chunks{Frames: newFrames(c)})
			c.file.streams = append(c.file.streams, closer)
			return data
		}
	}
	if len(c.list) == 1 {
		return format.Data{Source: c.file.in, Offset: c.list[0].offset}
	}
	return format.Data{Source: c}
}

// holding gives the index of the chunk that holds a byte of the tensor.
func (c *chunks) holding(offset int64) int {
	return sort.Search(len(c.list), func(i int) bool { return c.list[i].end > offset })
}

// Locate implements store.Scattered.
func (c *chunks) Locate(offset int64) (in io.ReaderAt, at, length int64) {
	i := c.holding(offset)
	if i == len(c.list) {
		return nil, 0, 0
	}
	return c.file.in, c.list[i].offset + offset - c.start(i), c.list[i].end - offset
}

// ReadAt serves chunks that are not compressed.
func (c *chunks) ReadAt(p []byte, offset int64) (done int, err error) {
	if offset < 0 {
		return 0, errors.New("negative offset")
	}
	block := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(block)
	var window []byte // the file's bytes from windowAt on
	var windowAt int64
	end := offset + int64(len(p))
	for i := c.holding(offset); offset < end; i++ {
		if i == len(c.list) {
			return done, io.EOF
		}
		at := c.list[i].offset + offset - c.start(i)
		n := min(end, c.list[i].end) - offset
		to := p[done:][:n]
		if at < windowAt || at+n > windowAt+int64(len(window)) {
			window, windowAt = to, at
			if reach := c.reach(i, at, end, int64(len(block))); reach > at+n {
				window = block[:reach-at]
			}
			if err := format.ReadFull(c.file.in, window, at, "a batch"); err != nil {
				return done, err
			}
		}
		if &window[0] != &to[0] {
			copy(to, window[at-windowAt:])
		}
		done += int(n)
		offset += n
	}
	return done, nil
}

// reach gives the file offset up to which one read from at, in chunk i, should go to include the next chunks, or 0 if none is close.
// It considers the chunks that start before end in the tensor, and at most limit bytes of the file.
func (c *chunks) reach(i int, at, end, limit int64) (reach int64) {
	const near = 8 << 10 // copying this much costs about as much as a system call
	for j := i + 1; j < len(c.list) && c.start(j) < end; j++ {
		step := c.list[j].offset - c.list[j-1].offset
		next := c.list[j].offset + c.list[j].end - c.start(j)
		if step < 0 || step > near || next-at > limit {
			break
		}
		reach = next
	}
	return reach
}
