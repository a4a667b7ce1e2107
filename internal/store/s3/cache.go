package s3

import (
	"container/list"
	"context"
	"io/fs"
	"sync"
)

const (
	// smallRead is the longest isolated read that fetches single pages instead of large blocks.
	smallRead = 4 * pageSize
	// densePages is how many single pages must be cached in and next to a large block before the whole block is
	// fetched.
	densePages = 6
)

// cache holds blocks of the objects being read. Each block is fetched by one request. There are two sizes: a single
// page, for headers and other scattered reads, and a large block, for bulk reads. The first block of a part of a
// tree has a size of its own.
type cache struct {
	large    int64 // the size of a large block
	capacity int64 // in large blocks
	fetches  sync.WaitGroup

	mu       sync.Mutex
	released sync.Cond
	pool     pagePool
	blocks   map[blockKey]*block
	byAge    list.List // of *block, least recently used first
	sweeps   []*sweep
	served   int64 // bytes read so far, which serves as the clock for the age of sweeps
	closed   bool
}

type blockKey struct {
	in          *input
	size, index int64
}

func (k blockKey) start() int64 { return k.index * k.size }

func (k blockKey) end() int64 {
	if k.in.size < 0 {
		return k.size
	}
	return k.start() + min(k.size, k.in.size-k.start())
}

type block struct {
	blockKey
	data  pages
	ready chan struct{}
	err   error // valid once ready
	users int   // counts the readers, and the fetch while it runs
	place *list.Element
}

func newCache(pages int) *cache {
	c := &cache{large: 512 << 10, pool: pagePool{available: pages}, blocks: map[blockKey]*block{}}
	// Larger blocks mean fewer requests, but the cache must hold a few dozen, so that several sweeps can read ahead at
	// once.
	for c.large < 8<<20 && int64(pages)*pageSize >= 64*c.large {
		c.large *= 2
	}
	c.capacity = int64(pages) * pageSize / c.large
	c.released.L = &c.mu
	return c
}

// open fetches the first page of in.
func (c *cache) open(in *input) error {
	_, err := c.copyFrom(blockKey{in, pageSize, 0}, nil, 0)
	return err
}

// read fills p, which lies within the object.
func (c *cache) read(in *input, p []byte, offset int64) (done int, err error) {
	for done < len(p) {
		// All the blocks of one piece are fetched at once. Limit it to a quarter of the cache, to leave room for other
		// readers.
		end := done + int(min(int64(len(p)-done), c.capacity/4*c.large))
		size := c.prepare(in, offset+int64(done), offset+int64(end))
		for done < end {
			at := offset + int64(done)
			n, err := c.copyFrom(blockKey{in, size, at / size}, p[done:end], at)
			done += n
			if err != nil {
				return done, err
			}
		}
	}
	return done, nil
}

// prepare chooses the size of the blocks that serve a range, and starts to fetch them and those
// likely to be wanted next.
func (c *cache) prepare(in *input, start, end int64) (size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.served += end - start
	first, last := start/c.large, (end-1)/c.large
	if end-start <= smallRead && (c.hasPages(in, start, end) || !c.isDense(in, first, last)) {
		c.prefetchPages(in, start, end)
		return pageSize
	}
	s := c.follow(in, first, last)
	for index := first; index <= last; index++ {
		c.prefetch(blockKey{in, c.large, index})
	}
	for step := int64(1); step <= c.depth(s); step++ {
		if index := s.front() + step*s.direction; index >= 0 && index <= (in.size-1)/c.large {
			c.prefetch(blockKey{in, c.large, index})
		}
	}
	return c.large
}

// expect starts to fetch the pages of a short range, unless large blocks will serve it.
func (c *cache) expect(in *input, start, end int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if start < end && !c.isSwept(in, start/c.large, (end-1)/c.large) {
		c.prefetchPages(in, start, end)
	}
}

func (c *cache) prefetchPages(in *input, start, end int64) {
	for index := start / pageSize; index*pageSize < end; index++ {
		c.prefetch(blockKey{in, pageSize, index})
	}
}

func (c *cache) hasPages(in *input, start, end int64) bool {
	for index := start / pageSize; index*pageSize < end; index++ {
		if c.blocks[blockKey{in, pageSize, index}] == nil {
			return false
		}
	}
	return true
}

// isSwept reports whether the large blocks [first, last] are being read, or soon will be.
func (c *cache) isSwept(in *input, first, last int64) bool {
	return c.blocks[blockKey{in, c.large, first}] != nil || c.sweepNear(in, first, last) != nil
}

// isDense reports whether there have been enough reads near the large blocks [first, last] to fetch them whole.
func (c *cache) isDense(in *input, first, last int64) bool {
	if c.isSwept(in, first, last) {
		return true
	}
	cached := 0
	for index := (first - 1) * c.large / pageSize; index < (last+2)*c.large/pageSize; index++ {
		if c.blocks[blockKey{in, pageSize, index}] != nil {
			cached++
		}
	}
	return cached >= densePages
}

func (c *cache) prefetch(key blockKey) {
	if c.blocks[key] == nil && c.refusal(key.in) == nil {
		c.fetch(key, false)
	}
}

// refusal returns the reason why nothing more may be fetched for in, or nil.
func (c *cache) refusal(in *input) error {
	if c.closed {
		return fs.ErrClosed
	}
	return context.Cause(in.ctx)
}

// fetch starts to download a block, or returns nil if there is no room for it. Only an urgent fetch, one that a reader
// is waiting for, may evict blocks that a sweep still wants.
func (c *cache) fetch(key blockKey, urgent bool) *block {
	end := key.end()
	count := pagesFor(end - key.start())
	if !c.makeRoom(count, false) && (!urgent || !c.makeRoom(count, true)) {
		return nil
	}
	b := &block{blockKey: key, data: c.pool.extend(nil, count), ready: make(chan struct{}), users: 1}
	c.blocks[key] = b
	b.place = c.byAge.PushBack(b)
	c.fetches.Go(func() {
		b.err = key.in.download(b.data, key.start(), end)
		close(b.ready)
		c.release(b)
	})
	return b
}

func (c *cache) makeRoom(count int, evenWanted bool) bool {
	for e := c.byAge.Front(); e != nil && c.pool.available < count; {
		b := e.Value.(*block)
		e = e.Next()
		if b.users == 0 && (evenWanted || !c.isWanted(b.blockKey)) {
			c.evict(b)
		}
	}
	return c.pool.available >= count
}

func (c *cache) evict(b *block) {
	delete(c.blocks, b.blockKey)
	c.byAge.Remove(b.place)
	c.pool.put(b.data)
}

// copyFrom waits for a block, and copies its bytes to p, starting at the given offset in the object.
func (c *cache) copyFrom(key blockKey, p []byte, offset int64) (int, error) {
	b, err := c.hold(key)
	if err != nil {
		return 0, err
	}
	defer c.release(b)
	<-b.ready
	if b.err != nil {
		return 0, b.err
	}
	return b.data.ReadAt(p[:min(int64(len(p)), key.end()-offset)], offset-key.start())
}

func (c *cache) hold(key blockKey) (*block, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		if err := c.refusal(key.in); err != nil {
			return nil, err
		}
		b := c.blocks[key]
		if b == nil {
			b = c.fetch(key, true)
		}
		if b != nil {
			b.users++
			c.byAge.MoveToBack(b.place)
			return b, nil
		}
		c.released.Wait()
	}
}

// holdEarly is hold for a new block that nobody waits for yet. It returns nil if there is no room. Otherwise it calls
// done, from another goroutine, when the fetch has ended.
func (c *cache) holdEarly(key blockKey, done func()) *block {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refusal(key.in) != nil {
		return nil
	}
	b := c.fetch(key, false)
	if b != nil {
		b.users++
		c.fetches.Go(func() {
			<-b.ready
			done()
		})
	}
	return b
}

// touch makes a block that is held the last to be evicted.
func (c *cache) touch(b *block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byAge.MoveToBack(b.place)
}

func (c *cache) release(b *block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b.users--
	if b.users > 0 {
		return
	}
	if b.err != nil || b.in.ctx.Err() != nil {
		c.evict(b)
	}
	c.released.Broadcast()
}

// forget frees the blocks of a closed input. Blocks that are in use are freed when they are released.
func (c *cache) forget(in *input) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropSweeps(func(s *sweep) bool { return s.in == in })
	for key, b := range c.blocks {
		if key.in == in && b.users == 0 {
			c.evict(b)
		}
	}
}

func (c *cache) close() {
	c.mu.Lock()
	c.closed = true
	for key := range c.blocks {
		key.in.cancel(fs.ErrClosed)
	}
	c.mu.Unlock()
	c.fetches.Wait()
}
