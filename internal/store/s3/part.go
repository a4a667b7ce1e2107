package s3

import (
	"io"
	"sync"

	"github.com/tproc/tproc/internal/store"
)

// writeMemory is the memory for the parts that are being filled or sent.
type writeMemory struct {
	size int64

	mu       sync.Mutex
	returned sync.Cond
	pool     pagePool
	leaving  int // pages of parts that are being sent, and so will be freed without help from any writer
}

func newWriteMemory(pages int) *writeMemory {
	m := &writeMemory{size: int64(pages) * pageSize, pool: pagePool{available: pages}}
	m.returned.L = &m.mu
	return m
}

// extend adds a page to b, and reports whether it could. If none is free, it waits only while some part is being sent.
// Waiting for a part that is still being filled could deadlock.
func (m *writeMemory) extend(b pages) (pages, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.pool.available == 0 {
		if m.leaving == 0 {
			return b, false
		}
		m.returned.Wait()
	}
	return m.pool.extend(b, 1), true
}

// part is the body of one upload request. Its head is in memory, and its tail, if memory ran out, in scratch space.
type part struct {
	memory  *writeMemory
	size    int64
	head    pages
	tail    store.Scratch
	leaving bool
}

func (p *part) headSize() int64 { return int64(len(p.head)) * pageSize }

func (p *part) append(data []byte, space store.ScratchSpace) error {
	for len(data) > 0 && p.tail == nil {
		if p.size == p.headSize() {
			var ok bool
			if p.head, ok = p.memory.extend(p.head); !ok {
				p.tail = space.NewScratch()
				break
			}
		}
		n := copy(p.head.from(p.size), data)
		data = data[n:]
		p.size += int64(n)
	}
	if len(data) == 0 {
		return nil
	}
	n, err := p.tail.WriteAt(data, p.size-p.headSize())
	p.size += int64(n)
	return err
}

func (p *part) ReadAt(data []byte, offset int64) (int, error) {
	n, err := p.head.ReadAt(data, offset)
	if err != io.EOF {
		return n, err
	}
	rest, err := p.tail.ReadAt(data[n:], offset+int64(n)-p.headSize())
	return n + rest, err
}

func (p *part) body() io.ReadSeeker { return io.NewSectionReader(p, 0, p.size) }

// leave marks the part as being sent. Its pages are then sure to be freed, so writers may wait for them.
func (p *part) leave() {
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	p.leaving = true
	p.memory.leaving += len(p.head)
}

func (p *part) free() {
	if p.tail != nil {
		_ = p.tail.Close() // nobody wants its content
	}
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	if p.leaving {
		p.memory.leaving -= len(p.head)
	}
	p.memory.pool.put(p.head)
	p.memory.returned.Broadcast()
}
