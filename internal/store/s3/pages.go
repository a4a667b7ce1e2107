package s3

import "io"

// pageSize is the unit of all buffers. With a single size, any page can be reused, so the garbage collector has no
// work.
const pageSize = 64 << 10

// pages is one buffer, made of pages that need not be adjacent in memory.
type pages []*[pageSize]byte

func pagesFor(size int64) int { return int((size + pageSize - 1) / pageSize) }

// from returns the bytes from offset to the end of its page.
func (b pages) from(offset int64) []byte { return b[offset/pageSize][offset%pageSize:] }

func (b pages) ReadAt(p []byte, offset int64) (done int, err error) {
	for done < len(p) {
		if offset+int64(done) >= int64(len(b))*pageSize {
			return done, io.EOF
		}
		done += copy(p[done:], b.from(offset+int64(done)))
	}
	return done, nil
}

// pagePool lends a fixed number of pages. Its owner does the locking.
type pagePool struct {
	available int
	spare     pages
}

// extend adds count pages, which must be available, to b.
func (p *pagePool) extend(b pages, count int) pages {
	p.available -= count
	reused := min(count, len(p.spare))
	b = append(b, p.spare[len(p.spare)-reused:]...)
	p.spare = p.spare[:len(p.spare)-reused]
	for range count - reused {
		b = append(b, new([pageSize]byte))
	}
	return b
}

func (p *pagePool) put(b pages) {
	p.available += len(b)
	p.spare = append(p.spare, b...)
}
