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

// writeBehind turns writes of any length and in any order into long, aligned writes, which run in the
// background and may be direct. Each aligned range of the file fills a buffer of its own. If a buffer is needed before it is full, the
// unaligned ends of what it holds are kept aside as leftovers, until the bytes next to them arrive.
type writeBehind struct {
	pool *WriteBuffers
	size int64 // of the file, or -1 if it is not known
	// write does the real writes. It may write directly only if aligned is set.
	write func(p []byte, offset int64, aligned bool) error

	// The pool's mutex guards these, and the buffers' fields.
	buffers   map[int64]*writeBuffer // by offset in the file
	leftovers map[int64][]leftover   // by the offset of their buffer, which is not in use
	err       error                  // of the first write that failed
}

var _ io.WriterAt = (*writeBehind)(nil)

func newWriteBehind(pool *WriteBuffers, size int64, write func(p []byte, offset int64, aligned bool) error) *writeBehind {
	return &writeBehind{pool: pool, size: size, write: write, buffers: map[int64]*writeBuffer{}, leftovers: map[int64][]leftover{}}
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

func (r filledRange) length() int64 { return r.end - r.start }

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
	buffer := &writeBuffer{file: f, offset: offset, data: data}
	for _, l := range f.takeLeftovers(offset) {
		copy(data[l.start:], l.data)
		buffer.filled = append(buffer.filled, filledRange{l.start, l.start + int64(len(l.data))})
	}
	f.buffers[offset] = buffer
	return buffer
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
	direct, buffered := b.divide()
	if !b.isFull() && len(b.filled) < maxRanges {
		buffered = slices.DeleteFunc(buffered, b.keepLeftover)
	}
	go func() {
		err := b.write(direct, true)
		if err == nil {
			err = b.write(buffered, false)
		}
		pool.mu.Lock()
		defer pool.mu.Unlock()
		file.err = cmp.Or(file.err, err)
		pool.writing--
		b.free()
	}()
}

// divide cuts the filled ranges into those that are worth a direct write, and the rest.
func (b *writeBuffer) divide() (direct, buffered []filledRange) {
	for _, whole := range b.filled {
		pages := filledRange{AlignUp(whole.start), AlignDown(whole.end)}
		// A range that the edge of the buffer has cut short may be a part of a long run.
		atEdge := whole.start == 0 || whole.end == writeBufferBytes
		if pages.length() <= 0 || pages.length() < MinDirectWrite && !atEdge {
			buffered = append(buffered, whole)
			continue
		}
		direct = append(direct, pages)
		buffered = append(buffered, filledRange{whole.start, pages.start}, filledRange{pages.end, whole.end})
	}
	return direct, slices.DeleteFunc(buffered, func(r filledRange) bool { return r.length() == 0 })
}

func (b *writeBuffer) write(ranges []filledRange, aligned bool) error {
	for _, r := range ranges {
		if err := b.file.write(b.data[r.start:r.end], b.offset+r.start, aligned); err != nil {
			return err
		}
	}
	return nil
}

func (b *writeBuffer) free() {
	delete(b.file.buffers, b.offset)
	b.file.pool.give(b.data)
}

// flush writes all that has been copied, and waits for it. No WriteAt may be running.
func (f *writeBehind) flush() error {
	leftovers, err := f.drain((*writeBuffer).startWriting)
	for _, l := range leftovers {
		if err == nil {
			err = f.write(l.data, l.start, false)
		}
	}
	return err
}

// discard drops what has not begun to be written, and waits for the rest.
func (f *writeBehind) discard() {
	_, _ = f.drain(func(b *writeBuffer) { // nobody wants the content
		f.pool.unlist(b)
		b.free()
	})
}

// drain empties all the file's buffers, and returns its leftovers with their offsets in the file.
func (f *writeBehind) drain(empty func(*writeBuffer)) (leftovers []leftover, _ error) {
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
	for _, offset := range slices.Sorted(maps.Keys(f.leftovers)) {
		for _, l := range f.takeLeftovers(offset) {
			leftovers = append(leftovers, leftover{offset + l.start, l.data})
		}
	}
	return leftovers, f.err
}
