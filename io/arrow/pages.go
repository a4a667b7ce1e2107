package arrow

import (
	"io"
	"slices"

	"github.com/tproc/tproc/io/format"
)

const (
	pageBytes = 16 << 10
	pageCount = 64
)

// pages makes small reads at any offset cheap, of files and of inflated buffers alike. It serves one goroutine.
type pages struct {
	byKey map[pageKey]*page
	ring  [pageCount]*page
	next  int
	last  *page // that readFile used
	word  [8]byte
	start [8 + frameHeaderBytes]byte // of a compressed buffer
}

type pageKey struct {
	part     *part
	inflated int64 // the offset of a compressed buffer, or 0 for the file itself
	start    int64
}

type page struct {
	pageKey
	data []byte
}

// load gives a page of the file, or of the compressed buffer b.
func (c *pages) load(key pageKey, b *buffer) *page {
	if found := c.byKey[key]; found != nil {
		return found
	}
	if c.byKey == nil {
		c.byKey = map[pageKey]*page{}
	}
	if c.ring[c.next] == nil {
		c.ring[c.next] = &page{}
	}
	p := c.ring[c.next]
	c.next = (c.next + 1) % pageCount
	delete(c.byKey, p.pageKey)
	p.pageKey = pageKey{}
	if key.inflated == 0 {
		p.data = resize(p.data, min(pageBytes, key.part.size-key.start))
		check(format.ReadFull(key.part.in, p.data, key.start, "a message"))
	} else {
		p.data = resize(p.data, min(pageBytes, b.size-key.start))
		b.readAt(p.data, key.start)
	}
	p.pageKey = key
	c.byKey[key] = p
	return p
}

// release empties the pages. The buffers of a plan's dictionaries still point to them, and a split has many plans.
func (c *pages) release() {
	for _, p := range c.byKey {
		*p = page{}
	}
	*c = pages{}
}

func resize(b []byte, n int64) []byte { return slices.Grow(b[:0], int(n))[:n] }

// readFile fills to from the file.
func (c *pages) readFile(p *part, to []byte, offset int64) {
	if offset < 0 || offset > p.size-int64(len(to)) {
		failf("the file is cut short: it ends at byte %d, inside a message", p.size)
	}
	if len(to) > pageBytes {
		check(format.ReadFull(p.in, to, offset, "a message"))
		return
	}
	for len(to) > 0 {
		if key := (pageKey{p, 0, offset &^ (pageBytes - 1)}); c.last == nil || c.last.pageKey != key {
			c.last = c.load(key, nil)
		}
		n := copy(to, c.last.data[offset%pageBytes:])
		to, offset = to[n:], offset+int64(n)
	}
}

// resolve reads the inflated size that precedes a buffer of a compressed batch, and chooses its decoder.
func (c *pages) resolve(b *buffer) {
	if b.size >= 0 {
		return
	}
	if b.batch.codec == uncompressed || b.stored == 0 {
		b.size = b.stored
		return
	}
	p, stored := b.batch.part, b.stored-8
	start := c.start[:8+max(0, min(stored, frameHeaderBytes))]
	c.readFile(p, start, b.offset)
	size := signed(start[:8])
	if stored < 0 || size < -1 || size/b.batch.codec.maxRatio() > stored {
		damaged("the buffer at byte %d cannot inflate to its declared %d bytes", b.offset, size)
	}
	b.offset, b.stored, b.size = b.offset+8, stored, stored
	if size != -1 { // -1 marks a buffer that was left as it is
		b.size, b.codec = size, b.batch.codec
		b.decoder = b.codec.decoderFor(start[8:], size, min(max(usualWindow, p.options.Memory/2), 1<<31))
	}
}

// require fails unless b holds count items of width bytes.
func (c *pages) require(b *buffer, count, width int64) {
	c.resolve(b)
	if count < 0 || width > 0 && count > b.size/width {
		b.tooShort()
	}
}

func (b *buffer) tooShort() {
	damaged("a buffer of the batch at byte %d is shorter than its array", b.batch.offset)
}

func (b *buffer) readAt(to []byte, offset int64) {
	if b.codec == uncompressed {
		check(format.ReadFull(b.batch.part.in, to, b.offset+offset, "a batch"))
	} else {
		check(b.batch.part.readPacked(b.packed(), b.batch.offset, to, offset))
	}
}

// view gives from 1 to n bytes of b, which hold until the next call.
func (c *pages) view(b *buffer, offset, n int64) []byte {
	if b.size < 0 {
		c.resolve(b)
	}
	if offset < 0 || offset > b.size-n {
		b.tooShort()
	}
	key := pageKey{part: b.batch.part}
	if b.codec == uncompressed {
		offset += b.offset
	} else {
		key.inflated = b.offset
	}
	key.start = offset &^ (pageBytes - 1)
	if b.last == nil || b.last.pageKey != key {
		b.last = c.load(key, b)
	}
	data := b.last.data[offset-key.start:]
	return data[:min(n, int64(len(data)))]
}

func (c *pages) read(b *buffer, to []byte, offset int64) {
	for len(to) > 0 {
		n := copy(to, c.view(b, offset, int64(len(to))))
		to, offset = to[n:], offset+int64(n)
	}
}

// int reads item i of a buffer of signed integers, in the file's byte order.
func (c *pages) int(b *buffer, i, width int64) int64 {
	word := c.view(b, i*width, width)
	if int64(len(word)) < width || b.batch.part.bigEndian {
		word = c.word[:width]
		c.read(b, word, i*width)
		if b.batch.part.bigEndian {
			slices.Reverse(word)
		}
	}
	return signed(word)
}

func (c *pages) bit(b *buffer, i int64) bool { return c.view(b, i/8, 1)[0]>>(i%8)&1 != 0 }

func (c *pages) isNull(a *array, i int64) bool { return a.nulls > 0 && !c.bit(&a.buffers[0], i) }

// copy writes n bytes of b.
func (c *pages) copy(w io.Writer, b *buffer, offset, n int64) {
	if n >= 4*pageBytes {
		c.require(b, offset+n, 1)
		block := copyBuffers.Get().(*[256 << 10]byte)
		defer copyBuffers.Put(block)
		for end := offset + n; offset < end; offset += int64(len(block)) {
			data := block[:min(int64(len(block)), end-offset)]
			b.readAt(data, offset)
			write(w, data)
		}
		return
	}
	for n > 0 {
		data := c.view(b, offset, n)
		write(w, data)
		offset, n = offset+int64(len(data)), n-int64(len(data))
	}
}

func write(w io.Writer, data []byte) {
	_, err := w.Write(data)
	check(err)
}
