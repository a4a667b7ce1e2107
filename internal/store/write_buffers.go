package store

import (
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/offheap"
)

// writeBufferBytes is the size of a write buffer. No page of the page cache is larger, so a direct write from one buffer never
// races with a buffered write from another for the same cached page.
const writeBufferBytes = HugePage

// LeastWriteBuffers is the memory that lets one buffer fill while another is written.
const LeastWriteBuffers = 2 * writeBufferBytes

// WriteBuffers is the memory in which a run's files collect their bytes for direct writes. The zero value has no
// memory, and files are then written through the page cache.
type WriteBuffers struct {
	mu      sync.Mutex
	changed sync.Cond
	count   int
	release func() // nil until the memory is reserved
	free    [][]byte
	filling []*writeBuffer // least recently used first
	writing int
	// leftoverRoom is how many more bytes of the heap leftovers may take.
	leftoverRoom int64
}

// SetSize comes before any file is created. About a sixth of the bytes is for leftovers.
func (b *WriteBuffers) SetSize(bytes int64) {
	b.changed.L = &b.mu
	forBuffers := max(bytes-bytes/6, min(bytes, LeastWriteBuffers))
	b.count = int(forBuffers / writeBufferBytes)
	b.leftoverRoom = bytes - int64(b.count)*writeBufferBytes
}

func (b *WriteBuffers) usable() bool {
	return b != nil && b.count >= LeastWriteBuffers/writeBufferBytes
}

// Close gives the memory back, once all files are finished or dropped.
func (b *WriteBuffers) Close() {
	if b.release != nil {
		b.release()
		b.release, b.free = nil, nil
	}
}

// reserve is called with the mutex held, as are all the methods below.
func (b *WriteBuffers) reserve() error {
	if b.release != nil {
		return nil
	}
	memory, release, err := offheap.Reserve(int64(b.count) * writeBufferBytes)
	if err == nil {
		b.release = release
		b.free = slices.Collect(slices.Chunk(memory, writeBufferBytes))
	}
	return err
}

// take returns nil if no buffer is free. It gives the one that was freed last, so that a run touches only as many as it
// needs.
func (b *WriteBuffers) take() []byte {
	last := len(b.free) - 1
	if last < 0 {
		return nil
	}
	data := b.free[last]
	b.free = b.free[:last]
	return data
}

func (b *WriteBuffers) give(data []byte) {
	b.free = append(b.free, data)
	b.changed.Broadcast()
}

// touch makes a buffer the most recently used.
func (b *WriteBuffers) touch(buffer *writeBuffer) {
	b.unlist(buffer)
	b.filling = append(b.filling, buffer)
}

func (b *WriteBuffers) unlist(buffer *writeBuffer) {
	b.filling = slices.DeleteFunc(b.filling, func(other *writeBuffer) bool { return other == buffer })
}

// evict writes the least recently used buffer before it is full, if too few writes are under way to keep the disk busy.
func (b *WriteBuffers) evict() {
	if b.writing > b.count/4 {
		return
	}
	if i := slices.IndexFunc(b.filling, func(buffer *writeBuffer) bool { return buffer.users == 0 }); i >= 0 {
		b.filling[i].startWriting()
	}
}
