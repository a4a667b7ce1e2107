package arrow

import (
	"bufio"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/inflate"
	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
)

const (
	pageBytes = 16 << 10
	pageCount = 64
)

// pageCache makes small reads at any offset cheap, both of files and of inflated buffers. It serves one goroutine.
//
// The methods that read arrays run once for each value, so they return no error. As in bufio.Scanner, the first
// failure is kept in err, and a read that fails gives zeros or an empty span. Those are safe to compute with,
// but a loop whose length comes from the file must stop when err is set, and a result means nothing until err is tested.
type pageCache struct {
	err error

	byKey    map[pageKey]*page
	ring     []*page
	extra    int   // how many pages it may hold beyond pageCount
	next     int   // the entry of ring to reuse next
	lastPage *page // the one that readFile used last

	// These spare an allocation for each read.
	word       [8]byte
	bufferHead [8 + frameHeaderBytes]byte
	cached     cachedFile
}

type pageKey struct {
	file     *ipcFile
	inflated int64 // the offset of a compressed buffer, or 0 for the file itself
	start    int64
}

type page struct {
	pageKey
	data []byte
}

// setErr records err, unless an earlier error is recorded. A nil err changes nothing.
func (c *pageCache) setErr(err error) {
	if c.err == nil {
		c.err = err
	}
}

// takeErr gives the recorded error and clears it, so that the cache can be used again.
func (c *pageCache) takeErr() error {
	err := c.err
	c.err = nil
	return err
}

// load gives a page of the file, or of the compressed buffer b.
func (c *pageCache) load(key pageKey, b *buffer) (*page, error) {
	if found := c.byKey[key]; found != nil {
		return found, nil
	}
	if c.byKey == nil {
		c.byKey = map[pageKey]*page{}
	}
	if c.next == len(c.ring) {
		c.ring = append(c.ring, &page{})
	}
	p := c.ring[c.next]
	c.next = (c.next + 1) % (pageCount + c.extra)
	delete(c.byKey, p.pageKey)
	p.pageKey = pageKey{} // so that nothing matches the page if the read fails
	var err error
	if key.inflated == 0 {
		p.data = resize(p.data, min(pageBytes, key.file.size-key.start))
		err = format.ReadFull(key.file.in, p.data, key.start, "a message")
	} else {
		p.data = resize(p.data, min(pageBytes, b.size-key.start))
		err = c.readUncached(b, p.data, key.start)
	}
	if err != nil {
		return nil, err
	}
	p.pageKey = key
	c.byKey[key] = p
	return p, nil
}

// readUncached reads from a resolved buffer, and keeps none of what it gives in the cache.
func (c *pageCache) readUncached(b *buffer, to []byte, offset int64) error {
	file := b.batch.file
	if b.codec == uncompressed {
		return format.ReadFull(file.in, to, b.offset+offset, "a batch")
	}
	stored := file.in
	if b.stored <= smallBufferBytes {
		// A decoder makes several reads of a few bytes, and the next small buffers lie in the same page.
		c.cached = cachedFile{c, file}
		stored = &c.cached
	}
	return file.readCompressed(stored, b.compressed(), b.batch.offset, to, offset)
}

// cachedFile reads a file through a page cache.
type cachedFile struct {
	cache *pageCache
	file  *ipcFile
}

func (f *cachedFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.cache.readFile(f.file, p, offset); err != nil {
		return 0, err
	}
	return len(p), nil
}

// dropPages empties the cache and zeroes each page, so that its data can be garbage collected. Emptying the cache is
// not enough: the dictionary buffers of a tablePlan still point to pages through buffer.lastPage, and a split output
// keeps a tablePlan for each of its files.
func (c *pageCache) dropPages() {
	for _, p := range c.byKey {
		*p = page{}
	}
	*c = pageCache{err: c.err}
}

func resize(b []byte, n int64) []byte { return slices.Grow(b[:0], int(n))[:n] }

// readFile fills to with the bytes of a file at offset.
func (c *pageCache) readFile(file *ipcFile, to []byte, offset int64) error {
	if offset < 0 || offset > file.size-int64(len(to)) {
		return fmt.Errorf("the file is cut short: it ends at byte %d, inside a message", file.size)
	}
	if len(to) > pageBytes {
		return format.ReadFull(file.in, to, offset, "a message")
	}
	for len(to) > 0 {
		if key := (pageKey{file, 0, offset &^ (pageBytes - 1)}); c.lastPage == nil || c.lastPage.pageKey != key {
			p, err := c.load(key, nil)
			if err != nil {
				return err
			}
			c.lastPage = p
		}
		n := copy(to, c.lastPage.data[offset%pageBytes:])
		to = to[n:]
		offset += int64(n)
	}
	return nil
}

// resolve finds the size of a buffer. In a compressed batch it reads the size that precedes the data, and chooses a decoder.
func (c *pageCache) resolve(b *buffer) error {
	const leftUncompressed = -1 // a writer may store this for the size, when compression gains nothing
	if b.batch.codec == uncompressed || b.stored == 0 {
		b.size = b.stored
		return nil
	}
	file := b.batch.file
	stored := b.stored - 8
	head := c.bufferHead[:8+max(0, min(stored, frameHeaderBytes))]
	if err := c.readFile(file, head, b.offset); err != nil {
		return err
	}
	size := integers.Signed(head[:8])
	if stored < 0 || size < leftUncompressed || size/b.batch.codec.maxRatio() > stored {
		return tables.Damaged("the buffer at byte %d cannot inflate to its declared %d bytes", b.offset, size)
	}
	b.offset += 8
	b.stored = stored
	if size == leftUncompressed {
		b.size = stored
		return nil
	}
	b.size = size
	b.codec = b.batch.codec
	maxWindow := min(max(inflate.UsualWindow, file.options.Memory/2), 1<<31) // the largest zstd window to accept
	b.decoder = b.codec.decoderFor(head[8:], size, maxWindow)
	return nil
}

// require reports whether b holds count items of width bytes. If not, it records an error.
func (c *pageCache) require(b *buffer, count, width int64) bool {
	if b.size == unresolved && c.err == nil {
		c.err = c.resolve(b)
	}
	if count < 0 || width > 0 && count > b.size/width {
		c.setErr(b.tooShortError())
	}
	return c.err == nil
}

// view gives the bytes [offset, offset+n) of b, or as many of them as lie in one page. They are valid until the next call.
// n must be positive. The result is empty only after a failure.
func (c *pageCache) view(b *buffer, offset, n int64) []byte {
	if b.size == unresolved && !c.require(b, 0, 0) {
		return nil
	}
	if offset < 0 || offset > b.size-n {
		c.setErr(b.tooShortError())
		return nil
	}
	key := pageKey{file: b.batch.file}
	if b.codec == uncompressed {
		offset += b.offset
	} else {
		key.inflated = b.offset
	}
	key.start = offset &^ (pageBytes - 1)
	if b.lastPage == nil || b.lastPage.pageKey != key {
		if c.err == nil {
			b.lastPage, c.err = c.load(key, b)
		}
		if c.err != nil {
			return nil
		}
	}
	data := b.lastPage.data[offset-key.start:]
	return data[:min(n, int64(len(data)))]
}

// read fills to with the bytes of b at offset.
func (c *pageCache) read(b *buffer, to []byte, offset int64) {
	for len(to) > 0 {
		n := copy(to, c.view(b, offset, int64(len(to))))
		if n == 0 {
			clear(to)
			return
		}
		to = to[n:]
		offset += int64(n)
	}
}

// int reads item i of a buffer of signed integers, in the file's byte order.
func (c *pageCache) int(b *buffer, i, width int64) int64 {
	word := c.view(b, i*width, width)
	if int64(len(word)) < width || b.batch.file.bigEndian {
		word = c.word[:width]
		c.read(b, word, i*width)
		if b.batch.file.bigEndian {
			slices.Reverse(word)
		}
	}
	return integers.Signed(word)
}

// bit reads bit i of a bitmap.
func (c *pageCache) bit(b *buffer, i int64) bool {
	data := c.view(b, i/8, 1)
	return len(data) > 0 && data[0]>>(i&7)&1 != 0
}

func (c *pageCache) isNull(a *array, i int64) bool {
	return a.nulls > 0 && !c.bit(&a.buffers[validityBuffer], i)
}

// copy writes the bytes [offset, offset+n) of b.
func (c *pageCache) copy(w *bufio.Writer, b *buffer, offset, n int64) {
	if n >= 4*pageBytes {
		c.copyUncached(w, b, offset, offset+n)
		return
	}
	for n > 0 && c.err == nil {
		data := c.view(b, offset, n)
		c.write(w, data)
		offset += int64(len(data))
		n -= int64(len(data))
	}
}

// copyUncached writes the bytes [start, end) of b in large blocks. It bypasses the cache,
// because caching that much data would evict useful pages.
func (c *pageCache) copyUncached(w *bufio.Writer, b *buffer, start, end int64) {
	if !c.require(b, end, 1) {
		return
	}
	block := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(block)
	for offset := start; offset < end && c.err == nil; offset += int64(len(block)) {
		data := block[:min(int64(len(block)), end-offset)]
		c.err = c.readUncached(b, data, offset)
		if c.err == nil {
			c.write(w, data)
		}
	}
}

// write records the error of a write, so that it stops a copy as the error of a read does.
func (c *pageCache) write(w *bufio.Writer, data []byte) {
	if _, err := w.Write(data); err != nil {
		c.setErr(err)
	}
}
