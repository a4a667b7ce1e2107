package store

import (
	"cmp"
	"io"
	"maps"
	"slices"
)

const (
	// MinDirectWrite is the length of the shortest range that is written directly. The page cache can merge shorter ones
	// with their neighbours.
	MinDirectWrite = 128 << 10
	// maxRanges bounds the bookkeeping of a buffer that gets many scattered writes.
	maxRanges = 256
)

// writeBehind turns writes of any length and in any order into long, aligned, direct writes, which run in the
// background. Each aligned range of the file fills a buffer of its own. If a buffer is needed before it is full, the
// unaligned ends of what it holds go through the page cache.
type writeBehind struct {
	pool *WriteBuffers
	size int64 // of the file, or -1 if it is not known
	// write does the real writes. It may write directly only if aligned is set.
	write func(p []byte, offset int64, aligned bool) error

	// The pool's mutex guards these, and the buffers' fields.
	buffers map[int64]*writeBuffer // by offset in the file
	err     error                  // of the first write that failed
}

var _ io.WriterAt = (*writeBehind)(nil)

func newWriteBehind(pool *WriteBuffers, size int64, write func(p []byte, offset int64, aligned bool) error) *writeBehind {
	return &writeBehind{pool: pool, size: size, write: write, buffers: map[int64]*writeBuffer{}}
}

// writeBuffer holds the bytes of a file from offset on.
type writeBuffer struct {
	file    *writeBehind
	offset  int64
	data    []byte
	filled  []filledRange // in order, and none touches another
	users   int           // goroutines that are copying into data
	writing bool
}

// filledRange is the bytes [start, end) of a buffer.
type filledRange struct{ start, end int64 }

// WriteAt copies p. It may report the failure of an earlier write.
func (f *writeBehind) WriteAt(p []byte, offset int64) (done int, err error) {
	if offset < 0 {
		return 0, errNegativeOffset
	}
	for done < len(p) {
		at := offset + int64(done)
		start := at % writeBufferBytes
		buffer, err := f.borrow(at - start)
		if err != nil {
			return done, err
		}
		n := copy(buffer.data[start:], p[done:])
		buffer.giveBack(filledRange{start, start + int64(n)})
		done += n
	}
	return done, nil
}

// borrow waits for the buffer of an aligned offset. If that is being written it waits too, which keeps two writes of the
// same bytes in order.
func (f *writeBehind) borrow(offset int64) (*writeBuffer, error) {
	pool := f.pool
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if err := pool.reserve(); err != nil {
		return nil, err
	}
	for f.err == nil {
		buffer := f.buffers[offset]
		if buffer == nil {
			buffer = f.newBuffer(offset)
		}
		if buffer != nil && !buffer.writing {
			buffer.users++
			pool.touch(buffer)
			return buffer, nil
		}
		if buffer == nil {
			pool.evict()
		}
		pool.changed.Wait()
	}
	return nil, f.err
}

// newBuffer returns nil if none is free.
func (f *writeBehind) newBuffer(offset int64) *writeBuffer {
	data := f.pool.take()
	if data == nil {
		return nil
	}
	f.buffers[offset] = &writeBuffer{file: f, offset: offset, data: data}
	return f.buffers[offset]
}

// giveBack ends a borrow, during which a range was filled.
func (b *writeBuffer) giveBack(filled filledRange) {
	pool := b.file.pool
	pool.mu.Lock()
	defer pool.mu.Unlock()
	b.filled = withRange(b.filled, filled)
	b.users--
	switch {
	case b.users > 0:
	case b.isFull() || len(b.filled) >= maxRanges:
		b.startWriting()
	case pool.writing == 0:
		pool.changed.Broadcast() // no write will end, so those who wait must evict a buffer, perhaps this one
	}
}

// withRange adds a range to a sorted list, and merges it with those that it touches.
func withRange(ranges []filledRange, added filledRange) []filledRange {
	first, _ := slices.BinarySearchFunc(ranges, added.start, func(s filledRange, start int64) int { return cmp.Compare(s.end, start) })
	end := first
	for ; end < len(ranges) && ranges[end].start <= added.end; end++ {
		added = filledRange{min(added.start, ranges[end].start), max(added.end, ranges[end].end)}
	}
	return slices.Replace(ranges, first, end, added)
}

func (b *writeBuffer) isFull() bool {
	first := b.filled[0]
	return first.start == 0 && (first.end == writeBufferBytes || b.offset+first.end == b.file.size)
}

// startWriting is called with the pool's mutex held.
func (b *writeBuffer) startWriting() {
	file, pool := b.file, b.file.pool
	b.writing = true
	pool.unlist(b)
	pool.writing++
	go func() {
		err := b.writeRanges()
		pool.mu.Lock()
		defer pool.mu.Unlock()
		file.err = cmp.Or(file.err, err)
		pool.writing--
		b.free()
	}()
}

func (b *writeBuffer) free() {
	delete(b.file.buffers, b.offset)
	b.file.pool.give(b.data)
}

func (b *writeBuffer) writeRanges() (err error) {
	write := func(start, end int64, aligned bool) {
		if err == nil && start < end {
			err = b.file.write(b.data[start:end], b.offset+start, aligned)
		}
	}
	for _, s := range b.filled {
		start, end := AlignUp(s.start), AlignDown(s.end)
		if end-start < MinDirectWrite {
			write(s.start, s.end, false)
			continue
		}
		write(start, end, true)
		write(s.start, start, false)
		write(end, s.end, false)
	}
	return err
}

// flush writes all that has been copied, and waits for it. No WriteAt may be running.
func (f *writeBehind) flush() error { return f.drain((*writeBuffer).startWriting) }

// discard drops what has not begun to be written, and waits for the rest.
func (f *writeBehind) discard() {
	_ = f.drain(func(b *writeBuffer) { // nobody wants the content
		f.pool.unlist(b)
		b.free()
	})
}

func (f *writeBehind) drain(empty func(*writeBuffer)) error {
	f.pool.mu.Lock()
	defer f.pool.mu.Unlock()
	for _, offset := range slices.Sorted(maps.Keys(f.buffers)) {
		if buffer := f.buffers[offset]; !buffer.writing {
			empty(buffer)
		}
	}
	for len(f.buffers) > 0 {
		f.pool.changed.Wait()
	}
	return f.err
}
